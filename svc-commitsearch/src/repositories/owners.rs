//! Records which programs have registered each repository. No project may read a repository that only other projects
//! have registered.
//!
//! The owners are stored in the registry, because each replica knows only its own programs.

use std::path::Path;

use inquest_platform::{Registry, Result, ids};
use inquest_proto::names::{ProgramName, ProjectName};
use url::Url;

const KEY_PREFIX: &str = "repositories.";

/// Identifies a repository, regardless of how its address is spelled.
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
    /// The identity of a URL. The scheme, port, user, letter case and a trailing `.git` are ignored.
    pub(super) fn of_url(url: &Url) -> Self {
        let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().to_lowercase();
        let parts = path
            .split('/')
            .map(|part| part.trim_end_matches(".git"))
            .filter(|part| !["", "."].contains(part));
        let host = url.host_str().unwrap_or_default().trim_end_matches('.').to_lowercase();
        Self(format!("{host}/{}", parts.collect::<Vec<_>>().join("/")))
    }

    /// The identity of a local repository. `git_directory` must be a canonical path.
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

    /// Makes the program an owner, and returns whether that is allowed. If only other projects own the repository, it
    /// is allowed only with `may_share`.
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

    /// Removes a program from the owners of every repository except `kept`.
    pub(super) async fn remove(&self, program: &ProgramName, kept: Option<&Identity>) -> Result<()> {
        let name = program.to_string();
        self.remove_where(|key, owner| owner == name && kept.is_none_or(|kept| kept.key() != key)).await
    }

    /// Removes each owner for which `should_remove` returns true. It is called with the repository's key and the
    /// program's name.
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
