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

    /// `git_directory` has no links in it.
    pub(super) fn of_directory(git_directory: &Path) -> Self {
        Self(git_directory.to_string_lossy().into_owned())
    }

    fn key(&self) -> String {
        format!("{KEY_PREFIX}{}", ids::derived(&[&self.0]))
    }
}

impl Record {
    fn allows(&self, project: &ProjectName) -> bool {
        let is_own =
            |name: &String| ProgramName::parse(name).is_ok_and(|program| program.project() == project);
        self.programs.is_empty() || self.programs.iter().any(is_own)
    }
}

impl Owners {
    pub(super) async fn allow(&self, project: &ProjectName, repository: &Identity) -> Result<bool> {
        Ok(self.0.get::<Record>(&repository.key()).await?.unwrap_or_default().allows(project))
    }

    /// Makes the program an owner, and says whether it is one. It joins other projects only if it `may_share`.
    pub(super) async fn add(
        &self,
        program: &ProgramName,
        repository: &Identity,
        may_share: bool,
    ) -> Result<bool> {
        let add = |record: &mut Record| {
            let is_allowed = may_share || record.allows(program.project());
            if is_allowed && !record.programs.contains(&program.to_string()) {
                record.programs.push(program.to_string());
            }
            is_allowed
        };
        self.0.update(&repository.key(), add).await
    }

    /// Takes a program off the owners of every repository but `kept`.
    pub(super) async fn remove(&self, program: &ProgramName, kept: Option<&Identity>) -> Result<()> {
        let name = program.to_string();
        self.remove_where(|key, owner| owner == name && kept.is_none_or(|kept| kept.key() != key)).await
    }

    /// Takes off each owner that `should_remove` accepts. That gets the repository's key and the program's name.
    pub(super) async fn remove_where(&self, should_remove: impl Fn(&str, &str) -> bool) -> Result<()> {
        for (key, record) in self.0.list::<Record>(KEY_PREFIX).await? {
            if record.programs.iter().any(|owner| should_remove(&key, owner)) {
                self.0
                    .update(&key, |it: &mut Record| it.programs.retain(|owner| !should_remove(&key, owner)))
                    .await?;
            }
        }
        Ok(())
    }
}
