//! Fetches a snapshot's submodules and Git LFS objects, but only from the hosts and directories that the operator
//! lists.

use std::path::PathBuf;
use std::sync::Arc;

use inquest_commitsearch_engine::{CommitId, LfsObject, Origin, Remote, Repository};

use super::{Address, Repositories, lfs};
use crate::Error;

#[derive(Clone)]
pub(super) struct ListedOrigin {
    repositories: Repositories,
    /// The program's own repository. Its credentials are used for other repositories on its host, and nowhere else.
    program: Address,
    address: Address,
}

impl ListedOrigin {
    /// Creates the origin for a repository. As in git, the origin of a local clone is its remote `origin`.
    pub(super) fn of(
        repositories: &Repositories,
        address: &Address,
        repository: &Repository,
    ) -> ListedOrigin {
        let program = match address.remote {
            Some(_) => address.clone(),
            None => {
                let remote = repository.origin_url().and_then(|url| address.sibling(&url).ok());
                let root =
                    || Address { path: repository.root().to_string_lossy().into_owned(), ..address.clone() };
                remote.filter(|remote| remote.remote.is_some()).unwrap_or_else(root)
            }
        };
        ListedOrigin { repositories: repositories.clone(), address: program.clone(), program }
    }

    fn fetch(&self, commit: CommitId) -> Result<Repository, Error> {
        let (repositories, Address { project, path, remote }) = (&self.repositories, &self.address);
        let Some(remote) = remote else { return repositories.open_path(project, path) };
        for refresh in [false, true] {
            let mirror = Repository::open(&repositories.mirror(project, remote, refresh)?)?;
            if mirror.commit(commit).is_ok() {
                return Ok(mirror);
            }
        }
        // A submodule may be pinned to a commit that is no longer on any branch.
        let mirror = repositories.mirror(project, remote, false)?;
        remote.fetch_commit(&mirror, commit)?;
        Ok(Repository::open(&mirror)?)
    }
}

impl Origin for ListedOrigin {
    fn submodule(&self, url: &str) -> Result<Arc<dyn Origin>, String> {
        let url = match url.starts_with("./") || url.starts_with("../") {
            true => resolve(self.address.public(), url).ok_or("its relative URL leads above the root")?,
            false => url.strip_prefix("file://").unwrap_or(url).to_owned(),
        };
        let address = self.program.sibling(&url).map_err(|error| error.explain())?;
        Ok(Arc::new(ListedOrigin { address, ..self.clone() }))
    }

    fn open(&self, commit: CommitId) -> Result<Repository, String> {
        self.fetch(commit).map_err(|error| error.explain())
    }

    fn may_read(&self, clone: &Repository) -> bool {
        let (repositories, project) = (&self.repositories, &self.address.project);
        clone.storage().iter().all(|storage| repositories.allows(project, storage))
            && repositories.check_owners_of_clone(project, self.address.public(), clone).is_ok()
    }

    fn download(
        &self,
        lfs_url: Option<&str>,
        objects: &[LfsObject],
    ) -> Result<Vec<Result<PathBuf, String>>, String> {
        let project = &self.address.project;
        let configured =
            lfs_url.map(|url| self.program.sibling(url)).transpose().map_err(|error| error.explain())?;
        let remote: &Remote = match (&configured, &self.address.remote) {
            (Some(configured), _) => {
                configured.remote.as_ref().ok_or("the URL in .lfsconfig names no host")?
            }
            (None, Some(own)) => own,
            (None, None) => {
                return Err("the clone lacks it and has no remote; `git lfs fetch --all` gets it".into());
            }
        };
        let client = lfs::Client {
            remote,
            is_configured: configured.is_some(),
            is_listed: &|url| self.repositories.lists_host(project, url),
            store: self.repositories.cache.join(project.id()).join("lfs"),
        };
        client.download(objects)
    }
}

/// Resolves a relative URL as git does: `../lib.git` replaces the last part of the repository's own URL or path.
fn resolve(base: &str, mut relative: &str) -> Option<String> {
    let path_start = match base.split_once("://") {
        Some((scheme, rest)) => scheme.len() + "://".len() + rest.find('/')? + 1,
        None if base.starts_with('/') => 1,
        None => base.find(':')? + 1,
    };
    let (root, path) = base.split_at(path_start);
    let mut parts: Vec<&str> = path.trim_end_matches('/').split('/').collect();
    while let Some((step @ ("." | ".."), rest)) = relative.split_once('/') {
        if step == ".." {
            parts.pop()?;
        }
        relative = rest;
    }
    parts.push(relative);
    Some(format!("{root}{}", parts.join("/")))
}
