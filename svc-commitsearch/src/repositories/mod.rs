//! Controls access to repositories: which ones the operator allows, which project owns each, and where their mirrors
//! are.

mod lfs;
mod origin;
mod owners;
mod read;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use inquest_commitsearch_engine::{Remote, Repository};
use inquest_platform::{Registry, blocking};
use inquest_proto::names::{ProgramName, ProjectName};
use owners::{Identity, Owners};
use tokio::{runtime::Handle, sync::Semaphore};
use url::Url;

use crate::{Config, Error, PROJECT_PLACEHOLDER};

/// The most tasks that read repositories at once. Further tasks wait.
const MAX_READERS: usize = 4;

#[derive(Clone)]
pub(crate) struct Repositories {
    config: Arc<Config>,
    /// The directory with each project's mirrors and index. Projects share neither, because their credentials differ.
    cache: PathBuf,
    readers: Arc<Semaphore>,
    owners: Owners,
    /// Lets code on a blocking thread look up a repository's owners.
    runtime: Handle,
}

/// The path or URL of a project's repository. It may contain credentials, so it does not implement `Debug`.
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

    /// The address of another repository of the same project. It gets this address's credentials if it is on the same
    /// server.
    pub(crate) fn sibling(&self, text: &str) -> Result<Address, Error> {
        let other = Address::new(&self.project, text)?;
        Ok(Address {
            remote: other.remote.map(|remote| remote.with_credentials_of(self.remote.as_ref())),
            ..other
        })
    }

    /// The path or URL without credentials.
    pub(crate) fn public(&self) -> &str {
        &self.path
    }
}

impl Repositories {
    pub(crate) fn new(
        config: &Config,
        cache: PathBuf,
        registry: Registry,
    ) -> inquest_platform::Result<Repositories> {
        let find = |root: &PathBuf| root.canonicalize().map_err(inquest_platform::Error::io("find", root));
        let is_fixed = |root: &&PathBuf| !root.to_string_lossy().contains(PROJECT_PLACEHOLDER);
        config.repository_roots.iter().filter(is_fixed).try_for_each(|root| find(root).map(drop))?;
        let config = Arc::new(config.clone());
        Ok(Repositories {
            config,
            cache: find(&cache)?,
            readers: Arc::new(Semaphore::new(MAX_READERS)),
            owners: Owners(registry),
            runtime: Handle::current(),
        })
    }

    /// Makes a program an owner of its new repository. Fails if only other projects own that repository and sharing is
    /// off.
    pub(crate) async fn claim(&self, program: &ProgramName, address: &Address) -> Result<(), Error> {
        let identity = self.identify(address).await?;
        match self.owners.add(program, &identity, self.config.shares_repositories).await? {
            true => Ok(()),
            false => Err(Error::OwnedByOthers(address.public().to_owned())),
        }
    }

    /// Records a program as an owner of a repository that it has already registered, even if other projects own it too.
    pub(crate) async fn add_owner(&self, program: &ProgramName, address: &Address) -> Result<(), Error> {
        Ok(self.owners.add(program, &self.identify(address).await?, true).await.map(drop)?)
    }

    /// Removes a program's ownership of all repositories except `kept`.
    pub(crate) async fn release(&self, program: &ProgramName, kept: Option<&Address>) -> Result<(), Error> {
        let kept = match kept {
            Some(address) => Some(self.identify(address).await?),
            None => None,
        };
        Ok(self.owners.remove(program, kept.as_ref()).await?)
    }

    /// Removes all ownerships of each program for which `is_gone` returns true.
    pub(crate) async fn release_all(
        &self,
        is_gone: impl Fn(&ProgramName) -> bool,
    ) -> inquest_platform::Result<()> {
        self.owners.remove_where(|_, owner| ProgramName::parse(owner).is_ok_and(|it| is_gone(&it))).await
    }

    /// Waits for all readers to finish, then deletes a project's mirrors and commit index. They are recreated on
    /// demand.
    pub(crate) async fn clear_cache(&self, project: &ProjectName) -> inquest_platform::Result<()> {
        let permits = self.readers.clone().acquire_many_owned(MAX_READERS as u32).await;
        let directory = self.cache.join(project.id());
        blocking(move || {
            let _permits = permits;
            match directory.exists() {
                true => std::fs::remove_dir_all(&directory)
                    .map_err(inquest_platform::Error::io("remove", &directory)),
                false => Ok(()),
            }
        })
        .await
    }

    async fn identify(&self, address: &Address) -> Result<Identity, Error> {
        if let Some(remote) = &address.remote {
            return Ok(Identity::of_url(remote.url()));
        }
        let (this, address) = (self.clone(), address.clone());
        let repository =
            move || this.open_listed_path(&address.project, &address.path).map(|it| it.storage());
        // The last entry is the directory that all work trees of a repository share.
        Ok(Identity::of_directory(&blocking(repository).await?.pop().unwrap_or_default()))
    }

    async fn check_owners(
        &self,
        project: &ProjectName,
        shown: &str,
        identity: &Identity,
    ) -> Result<(), Error> {
        match self.config.shares_repositories || self.owners.allow(project, identity).await? {
            true => Ok(()),
            false => Err(Error::OwnedByOthers(shown.to_owned())),
        }
    }

    /// Checks the owners of a clone and of its parent directories. A clone inside another project's repository, such as
    /// a submodule, also belongs to that project. This function blocks.
    fn check_owners_of_clone(
        &self,
        project: &ProjectName,
        shown: &str,
        clone: &Repository,
    ) -> Result<(), Error> {
        let mut storage = clone.storage();
        storage.dedup();
        let mut directories = storage.iter().flat_map(|directory| directory.ancestors());
        directories.try_for_each(|directory| {
            self.runtime.block_on(self.check_owners(project, shown, &Identity::of_directory(directory)))
        })
    }

    /// Updates the mirror of a remote repository. Does nothing for a local path, which its owner must keep up to date.
    pub(crate) async fn fetch(&self, address: &Address) -> Result<(), Error> {
        let (this, project) = (self.clone(), address.project.clone());
        let Some(remote) = address.remote.clone() else { return Ok(()) };
        blocking(move || this.mirror(&project, &remote, true).map(drop)).await
    }

    fn mirror(&self, project: &ProjectName, remote: &Remote, refresh: bool) -> Result<PathBuf, Error> {
        if !self.lists_host(project, remote.url()) {
            return Err(Error::HostNotListed(remote.to_string()));
        }
        self.runtime.block_on(self.check_owners(
            project,
            &remote.to_string(),
            &Identity::of_url(remote.url()),
        ))?;
        Ok(remote.mirror(&self.cache.join(project.id()).join("mirrors"), refresh)?)
    }

    fn lists_host(&self, project: &ProjectName, url: &Url) -> bool {
        self.config.repository_hosts.iter().any(|host| host.for_project(project).allows(url))
    }

    fn open_path(&self, project: &ProjectName, text: &str) -> Result<Repository, Error> {
        let repository = self.open_listed_path(project, text)?;
        self.check_owners_of_clone(project, text, &repository).map(|()| repository)
    }

    fn open_listed_path(&self, project: &ProjectName, text: &str) -> Result<Repository, Error> {
        let path = Path::new(text);
        if !path.is_absolute() {
            return Err(Error::RelativePath(text.to_owned()));
        }
        // For a path outside the roots, the error must not reveal whether the directory exists.
        let has_way_up = path.components().any(|part| part == Component::ParentDir);
        let existing = path.ancestors().take(if has_way_up { 1 } else { usize::MAX });
        if !existing
            .filter_map(|directory| directory.canonicalize().ok())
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
        // The data directory may be below a root, and contains other projects' mirrors.
        !real_path.starts_with(&self.cache)
            && self.config.repository_roots.iter().flat_map(own).any(|root| real_path.starts_with(root))
    }
}
