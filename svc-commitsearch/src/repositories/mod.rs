//! Opens the repositories that the operator allows, and reads them off the async threads.

mod lfs;
mod origin;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use inquest_commitsearch_engine::{Remote, Repository};
use inquest_platform::blocking;
use inquest_proto::names::ProjectName;
use origin::ListedOrigin;
use tokio::sync::Semaphore;
use url::Url;

use crate::{Config, Error, PROJECT_PLACEHOLDER};

/// How many pieces of work read repositories at once. The others wait.
const MAX_READERS: usize = 4;

#[derive(Clone)]
pub(crate) struct Repositories {
    config: Arc<Config>,
    /// Holds each project's mirrors and index. Projects share neither, since their credentials differ.
    cache: PathBuf,
    readers: Arc<Semaphore>,
}

/// Where a project's repository is. It may hold credentials, so it has no `Debug`.
#[derive(Clone)]
pub(crate) struct Address {
    project: ProjectName,
    path: String,
    remote: Option<Remote>,
}

impl Address {
    pub(crate) fn new(project: &ProjectName, text: &str) -> Result<Address, Error> {
        let remote = Remote::parse(text)?;
        let path = remote.as_ref().map_or_else(|| text.to_owned(), Remote::to_string);
        Ok(Address { project: project.clone(), path, remote })
    }

    /// Another repository of the same project, with this one's credentials if it is on the same server.
    pub(crate) fn sibling(&self, text: &str) -> Result<Address, Error> {
        let other = Address::new(&self.project, text)?;
        Ok(Address {
            remote: other.remote.map(|remote| remote.with_credentials_of(self.remote.as_ref())),
            ..other
        })
    }

    /// Without credentials.
    pub(crate) fn public(&self) -> &str {
        &self.path
    }
}

impl Repositories {
    pub(crate) fn new(config: &Config, cache: PathBuf) -> inquest_platform::Result<Repositories> {
        let find = |root: &PathBuf| root.canonicalize().map_err(inquest_platform::Error::io("find", root));
        let is_fixed = |root: &&PathBuf| !root.to_string_lossy().contains(PROJECT_PLACEHOLDER);
        config.repository_roots.iter().filter(is_fixed).try_for_each(|root| find(root).map(drop))?;
        let config = Arc::new(config.clone());
        Ok(Repositories { config, cache: find(&cache)?, readers: Arc::new(Semaphore::new(MAX_READERS)) })
    }

    /// Brings the mirror of a URL up to date. A path is its owner's to keep so.
    pub(crate) async fn fetch(&self, address: &Address) -> Result<(), Error> {
        let (this, project) = (self.clone(), address.project.clone());
        let Some(remote) = address.remote.clone() else { return Ok(()) };
        blocking(move || this.mirror(&project, &remote, true).map(drop)).await
    }

    /// Runs `work` on a repository. Its address is checked each time, since links and settings can change.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        address: &Address,
        work: impl FnOnce(&Repository) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (this, address) = (self.clone(), address.clone());
        let turn = self.readers.clone().acquire_owned().await;
        blocking(move || {
            let _turn = turn;
            // An investigation gets its answer even if one repository trips the engine.
            catch_unwind(AssertUnwindSafe(|| work(&this.open(&address)?))).unwrap_or(Err(Error::Panicked))
        })
        .await
    }

    /// It blocks, and is for work that [`Repositories::read`] runs.
    pub(crate) fn open(&self, address: &Address) -> Result<Repository, Error> {
        let repository = match &address.remote {
            Some(remote) => Repository::open(&self.mirror(&address.project, remote, false)?)?,
            None => self.open_path(&address.project, &address.path)?,
        };
        let own = || self.cache.join(address.project.id()).join("index");
        let origin = Arc::new(ListedOrigin::of(self, address, &repository));
        Ok(repository
            .with_origin(origin)
            .with_index(Some(self.config.shared_index.clone().unwrap_or_else(own))))
    }

    fn mirror(&self, project: &ProjectName, remote: &Remote, refresh: bool) -> Result<PathBuf, Error> {
        if !self.lists_host(project, remote.url()) {
            return Err(Error::HostNotListed(remote.to_string()));
        }
        Ok(remote.mirror(&self.cache.join(project.id()).join("mirrors"), refresh)?)
    }

    fn lists_host(&self, project: &ProjectName, url: &Url) -> bool {
        self.config.repository_hosts.iter().any(|host| host.for_project(project).allows(url))
    }

    fn open_path(&self, project: &ProjectName, text: &str) -> Result<Repository, Error> {
        let path = Path::new(text);
        if !path.is_absolute() {
            return Err(Error::RelativePath(text.to_owned()));
        }
        // Outside the roots, the answer must not tell whether a folder exists.
        let has_way_up = path.components().any(|part| part == Component::ParentDir);
        let existing = path.ancestors().take(if has_way_up { 1 } else { usize::MAX });
        if !existing
            .filter_map(|folder| folder.canonicalize().ok())
            .take(1)
            .any(|real| self.allows(project, &real))
        {
            return Err(Error::OutsideRoots(path.to_owned()));
        }
        let repository = Repository::open(path)?;
        match repository.storage().into_iter().find(|storage| !self.allows(project, storage)) {
            Some(storage) => Err(Error::StorageOutsideRoots { path: path.to_owned(), storage }),
            None => Ok(repository),
        }
    }

    fn allows(&self, project: &ProjectName, real_path: &Path) -> bool {
        let own = |root: &PathBuf| match root.to_str() {
            Some(text) => Path::new(&text.replace(PROJECT_PLACEHOLDER, project.id())).canonicalize(),
            None => root.canonicalize(),
        };
        // The data folder may lie below a root, and holds other projects' mirrors.
        !real_path.starts_with(&self.cache)
            && self.config.repository_roots.iter().flat_map(own).any(|root| real_path.starts_with(root))
    }
}
