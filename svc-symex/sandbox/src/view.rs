//! The files that a program can see, as a tree to mount or as Landlock rules.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{fs, io};

use landlock::{
    ABI, Access as _, AccessFs, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope,
};

use crate::Error;

/// The paths that compilers and ordinary programs need. Paths that do not exist on this system are skipped.
pub const SYSTEM_PATHS: &[&str] = &[
    "/bin",
    "/etc/alternatives",
    "/etc/debian_version",
    "/etc/group",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/localtime",
    "/etc/mime.types",
    "/etc/os-release",
    "/etc/passwd",
    "/etc/protocols",
    "/etc/services",
    "/etc/timezone",
    "/lib",
    "/lib32",
    "/lib64",
    "/sbin",
    "/usr",
];
const DEVICES: &[&str] = &["/dev/full", "/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];
const DESCRIPTOR_LINKS: &[(&str, &str)] = &[
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Device,
    Write,
}

#[derive(Debug)]
pub(crate) enum Node {
    /// An empty directory that is an ancestor of another node.
    Directory,
    Link(PathBuf),
    Shared {
        access: Access,
        is_directory: bool,
    },
}

/// Nodes by their real path, which orders each directory before its contents.
pub(crate) struct View(pub(crate) BTreeMap<PathBuf, Node>);

impl View {
    pub(crate) fn new<'a>(
        scratch: &Path,
        writable: &[PathBuf],
        read_only: impl Iterator<Item = &'a Path>,
        hidden: Option<&Path>,
    ) -> Result<Self, Error> {
        let mut view = Self(BTreeMap::new());
        let unusable = |path: &Path, cause| Error::Path { path: path.to_owned(), cause };
        let mut roots = Vec::new();
        for path in [scratch].into_iter().chain(writable.iter().map(PathBuf::as_path)) {
            roots.push(view.share(path, Access::Write).map_err(|cause| unusable(path, cause))?);
        }
        for (paths, access) in [(SYSTEM_PATHS, Access::Read), (DEVICES, Access::Device)] {
            for path in paths.iter().map(Path::new).filter(|path| path.exists()) {
                view.share_except(path, access, hidden).map_err(|cause| unusable(path, cause))?;
            }
        }
        for path in read_only {
            view.share(path, Access::Read).map_err(|cause| unusable(path, cause))?;
        }
        view.0
            .extend(DESCRIPTOR_LINKS.iter().map(|&(path, target)| (path.into(), Node::Link(target.into()))));
        // Landlock cannot restrict a path inside a writable directory, so neither back end does.
        view.0.retain(|path, _| roots.iter().all(|root| path == root || !path.starts_with(root)));
        Ok(view)
    }

    /// Shares a path except for `hidden`. A directory that contains `hidden` is shared entry by entry.
    fn share_except(&mut self, path: &Path, access: Access, hidden: Option<&Path>) -> io::Result<()> {
        let Some(hidden) = hidden else { return self.share(path, access).map(drop) };
        match path.canonicalize() {
            Ok(real) if real.starts_with(hidden) => Ok(()),
            Ok(real) if !hidden.starts_with(&real) => self.share(path, access).map(drop),
            Ok(real) if real == path => entries_except(path, &[hidden.to_owned()])
                .iter()
                .try_for_each(|entry| self.share_except(entry, access, Some(hidden))),
            // The directory behind such a link is shared under its real path.
            Ok(_) => self.add_route(path),
            Err(_) => Ok(()),
        }
    }

    /// Adds a path with the directories and links that lead to it, and returns its real path.
    fn share(&mut self, path: &Path, access: Access) -> io::Result<PathBuf> {
        let real = path.canonicalize()?;
        if real.parent().is_none() {
            return Err(io::Error::other("it is the whole file system"));
        }
        self.add_route(&std::path::absolute(path)?)?;
        if !matches!(self.0.get(&real), Some(Node::Shared { .. })) {
            self.0.insert(real.clone(), Node::Shared { access, is_directory: real.is_dir() });
        }
        Ok(real)
    }

    /// Adds the directories and links that lead to a path. The path has been resolved once, so the kernel's limit on
    /// links bounds the recursion.
    fn add_route(&mut self, path: &Path) -> io::Result<()> {
        for step in path.ancestors() {
            let (Some(parent), Some(name)) = (step.parent(), step.file_name()) else { continue };
            let parent = parent.canonicalize()?;
            let entry = parent.join(name);
            let Ok(target) = fs::read_link(&entry) else {
                self.0.entry(entry).or_insert(Node::Directory);
                continue;
            };
            if self.0.insert(entry, Node::Link(target.clone())).is_none() {
                self.add_route(&parent.join(target))?;
            }
        }
        Ok(())
    }

    /// The access to `path`, if it is a shared path or is inside one.
    pub(crate) fn access_to(&self, path: &Path) -> Option<Access> {
        path.ancestors().find_map(|above| match self.0.get(above) {
            Some(Node::Shared { access, .. }) => Some(*access),
            _ => None,
        })
    }

    /// Builds the rule set, with the features that this kernel supports. The seccomp filter covers what old kernels
    /// lack.
    pub(crate) fn landlock_rules(&self) -> io::Result<OwnedFd> {
        let abi = ABI::V9;
        let mut rules = Ruleset::default()
            .handle_access(AccessFs::from_all(abi))
            .and_then(|rules| rules.scope(Scope::from_all(abi)))
            .and_then(Ruleset::create)
            .map_err(io::Error::other)?;
        for (path, node) in &self.0 {
            let Node::Shared { access, is_directory } = node else { continue };
            let rights = match access {
                Access::Read => AccessFs::from_read(abi),
                Access::Device => AccessFs::ReadFile | AccessFs::WriteFile,
                Access::Write => AccessFs::from_all(abi),
            };
            let rights = if *is_directory { rights } else { rights & AccessFs::from_file(abi) };
            let entry = PathFd::new(path).map_err(io::Error::other)?;
            rules = rules.add_rule(PathBeneath::new(entry, rights)).map_err(io::Error::other)?;
        }
        Option::from(rules).ok_or_else(|| io::Error::other("the kernel does not offer Landlock"))
    }
}

/// Lists the fewest paths that cover everything in `directory` except the `hidden` paths, in sorted order.
/// Symbolic links are listed but not followed. An unreadable directory counts as empty.
pub fn entries_except(directory: &Path, hidden: &[PathBuf]) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).filter(|path| !hidden.contains(path)).collect();
    paths.sort();
    let expand = |path: PathBuf| {
        let contains_hidden = !path.is_symlink() && hidden.iter().any(|it| it.starts_with(&path));
        if contains_hidden { entries_except(&path, hidden) } else { vec![path] }
    };
    paths.into_iter().flat_map(expand).collect()
}
