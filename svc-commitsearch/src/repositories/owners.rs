//! Which programs have registered a repository. No project may read one that only other projects have registered.
//!
//! The owners are kept in the registry, since the replicas each know only their own programs.

use std::path::Path;

use inquest_platform::{Registry, Result, ids};
use inquest_proto::names::{ProgramName, ProjectName};
use url::Url;

const KEY_PREFIX: &str = "repositories.";

/// Names a repository, however it is spelt.
#[derive(Clone, PartialEq)]
pub(crate) struct Identity(String);

#[derive(Clone)]
pub(super) struct Owners(pub(super) Registry);

#[derive(Clone, PartialEq, prost::Message)]
struct Record {
    #[prost(string, repeated, tag = "1")]
    programs: Vec<String>,
}

impl Identity {
    /// The scheme, the port, the user, the case and a final `.git` make no other repository.
    pub(super) fn of_url(url: &Url) -> Self {
        let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().to_lowercase();
        let parts = path
            .split('/')
            .map(|part| part.trim_end_matches(".git"))
            .filter(|part| !["", "."].contains(part));
        let host = url.host_str().unwrap_or_default().trim_end_matches('.').to_lowercase();
        Self(format!("{host}/{}", parts.collect::<Vec<_>>().join("/")))
    }

    /// `git_folder` has no links in it.
    pub(super) fn of_folder(git_folder: &Path) -> Self {
        Self(git_folder.to_string_lossy().into_owned())
    }

    fn key(&self) -> String {
        format!("{KEY_PREFIX}{}", ids::derived(&[&self.0]))
    }
}

impl Owners {
    pub(super) async fn allow(&self, project: &ProjectName, repository: &Identity) -> Result<bool> {
        let Record { programs } = self.0.get(&repository.key()).await?.unwrap_or_default();
        let is_own =
            |name: &String| ProgramName::parse(name).is_ok_and(|program| program.project() == project);
        Ok(programs.is_empty() || programs.iter().any(is_own))
    }

    /// Makes the program the first owner, and says whether it did. Of two that race, only one can win.
    pub(super) async fn add_first(&self, program: &ProgramName, repository: &Identity) -> Result<bool> {
        self.0.create(&repository.key(), &Record { programs: vec![program.to_string()] }).await
    }

    pub(super) async fn add(&self, program: &ProgramName, repository: &Identity) -> Result<()> {
        let mut record: Record = self.0.get(&repository.key()).await?.unwrap_or_default();
        if !record.programs.contains(&program.to_string()) {
            record.programs.push(program.to_string());
            self.0.put(&repository.key(), &record).await?;
        }
        Ok(())
    }

    /// Takes a program off the owners of every repository but `kept`.
    pub(super) async fn remove(&self, program: &ProgramName, kept: Option<&Identity>) -> Result<()> {
        let name = program.to_string();
        for (key, mut record) in self.0.list::<Record>(KEY_PREFIX).await? {
            if record.programs.contains(&name) && kept.is_none_or(|kept| kept.key() != key) {
                record.programs.retain(|owner| *owner != name);
                match record.programs.is_empty() {
                    true => self.0.delete(&key).await?,
                    false => self.0.put(&key, &record).await?,
                }
            }
        }
        Ok(())
    }
}
