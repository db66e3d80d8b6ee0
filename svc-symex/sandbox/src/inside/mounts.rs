//! The root file system of the namespace back end. Only [`MountTable::new`] may allocate.

use std::ffi::{CStr, CString};
use std::io;
use std::mem::size_of;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::ptr::null;

use crate::handshake::{Failure, Step};
use crate::identity::Identity;
use crate::sys::{c_string, check, owned};
use crate::view::{Access, Node, View};
use crate::{Limits, network};

/// Where the new root is assembled. This directory always exists, and nothing in it is shared.
const STAGING_DIRECTORY: &CStr = c"/proc";
const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;
const TEMPORARY_DIRECTORIES: [&str; 2] = ["/tmp", "/dev/shm"];
const PAGE_BYTES: u64 = 4096;
/// Extra inodes for the mount points of shared paths, however small the limits are.
const SPARE_INODES: u64 = 4096;

/// What to create at a path, which is relative to the new root.
enum Entry {
    Directory,
    File,
    Link {
        target: CString,
    },
    Bind {
        source: CString,
        attributes: u64,
    },
    /// A file with this text.
    Text(String),
    /// An empty file system in memory, with these mount options.
    Temporary(CString),
    /// Mounts `/dev/null` over a socket, because a program could connect to the socket even on a read-only mount.
    MaskSocket,
}

pub(crate) struct MountTable {
    /// The `/proc` files and contents that map the caller's ids to themselves in a new user namespace.
    id_maps: Vec<(&'static CStr, String)>,
    entries: Vec<(CString, Entry)>,
}

impl MountTable {
    pub(crate) fn new(view: &View, identity: Identity, limits: &Limits) -> io::Result<Self> {
        let mut entries = vec![(c"proc".to_owned(), Entry::Directory)];
        entries.extend([c"dev", c"etc"].map(|directory| (directory.to_owned(), Entry::Directory)));
        // Mount the temporary directories first, because shared paths may be inside them. The watchdog cannot see into
        // them, so they get a size limit of their own.
        let bytes = (limits.disk_bytes.min(limits.memory_bytes) / 2).max(PAGE_BYTES);
        let options =
            c_string(format!("mode=1777,size={bytes},nr_inodes={}", bytes / PAGE_BYTES + SPARE_INODES))?;
        for path in TEMPORARY_DIRECTORIES.map(Path::new) {
            if !matches!(view.0.get(path), Some(Node::Link(_))) {
                entries.push((mount_point_of(path)?, Entry::Directory));
                entries.push((mount_point_of(path)?, Entry::Temporary(options.clone())));
            }
        }
        entries.push((c"etc/hosts".to_owned(), Entry::Text(network::hosts_file())));
        entries.push((c"etc/nsswitch.conf".to_owned(), Entry::Text(network::NAME_SERVICES.to_owned())));
        for (path, node) in &view.0 {
            let mount_point = mount_point_of(path)?;
            let entry = match node {
                Node::Directory => Entry::Directory,
                Node::Link(target) => Entry::Link { target: c_string(target)? },
                Node::Shared { access, is_directory } => {
                    entries.push((
                        mount_point.clone(),
                        if *is_directory { Entry::Directory } else { Entry::File },
                    ));
                    let attributes = match access {
                        Access::Read => READ_ONLY,
                        Access::Device => READ_ONLY & !libc::MOUNT_ATTR_NODEV,
                        Access::Write => READ_ONLY & !libc::MOUNT_ATTR_RDONLY,
                    };
                    Entry::Bind { source: c_string(path)?, attributes }
                }
            };
            entries.push((mount_point, entry));
        }
        for socket in network::bound_sockets() {
            if view.access_to(&socket) == Some(Access::Read) {
                entries.push((mount_point_of(&socket)?, Entry::MaskSocket));
            }
        }
        let id_maps = match identity {
            Identity::Other(_) => Vec::new(),
            Identity::Caller { uid, gid } => vec![
                (c"/proc/self/setgroups", "deny".to_owned()),
                (c"/proc/self/uid_map", format!("{uid} {uid} 1")),
                (c"/proc/self/gid_map", format!("{gid} {gid} 1")),
            ],
        };
        Ok(Self { id_maps, entries })
    }

    /// Builds the new root, switches to it and detaches the old root.
    pub(super) fn enter(&self) -> Result<(), Failure> {
        for (file, text) in &self.id_maps {
            write_file(file, text.as_bytes()).step("map its user id")?;
        }
        let inert = libc::MS_NOSUID | libc::MS_NODEV | libc::MS_NOEXEC;
        mount(c"none", c"/", libc::MS_REC | libc::MS_PRIVATE, c"").step("make its mounts private")?;
        mount(c"tmpfs", STAGING_DIRECTORY, inert, c"mode=755").step("mount a new root")?;
        // SAFETY: the path is a C string.
        check(unsafe { libc::chdir(STAGING_DIRECTORY.as_ptr()) }).step("enter its new root")?;
        for (mount_point, entry) in &self.entries {
            match entry.create(mount_point) {
                // The path is inside a directory that is already shared.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                result => result.step("mount a shared path")?,
            }
        }
        // These options hide the supervisor and the kernel's own files.
        mount(c"proc", c"proc", inert | libc::MS_RDONLY, c"hidepid=ptraceable,subset=pid")
            .step("mount /proc")?;
        let here = c".".as_ptr();
        // SAFETY: every path is a C string.
        unsafe {
            check(libc::syscall(libc::SYS_pivot_root, here, here)).step("switch to its new root")?;
            check(libc::umount2(here, libc::MNT_DETACH)).step("detach the old root")?;
        }
        set_attributes(c"/", READ_ONLY, 0).step("make its root read-only")
    }
}

impl Entry {
    fn create(&self, mount_point: &CStr) -> io::Result<()> {
        match self {
            // SAFETY: the path is a C string.
            Self::Directory => check(unsafe { libc::mkdir(mount_point.as_ptr(), 0o755) }).map(drop),
            Self::File => {
                // SAFETY: the path is a C string.
                check(unsafe { libc::mknod(mount_point.as_ptr(), libc::S_IFREG | 0o644, 0) }).map(drop)
            }
            Self::Link { target } => {
                // SAFETY: both paths are C strings.
                check(unsafe { libc::symlink(target.as_ptr(), mount_point.as_ptr()) }).map(drop)
            }
            Self::Bind { source, attributes } => {
                mount(source, mount_point, libc::MS_BIND | libc::MS_REC, c"")?;
                set_attributes(mount_point, *attributes, libc::AT_RECURSIVE)
            }
            Self::Text(text) => {
                Self::File.create(mount_point).and_then(|()| write_file(mount_point, text.as_bytes()))
            }
            Self::Temporary(options) => {
                mount(c"tmpfs", mount_point, libc::MS_NOSUID | libc::MS_NODEV, options)
            }
            Self::MaskSocket => match mount(c"/dev/null", mount_point, libc::MS_BIND, c"") {
                // The socket has been deleted in the meantime.
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                result => result.and_then(|()| set_attributes(mount_point, READ_ONLY, 0)),
            },
        }
    }
}

fn mount_point_of(path: &Path) -> io::Result<CString> {
    c_string(Path::new(".").join(path.strip_prefix("/").unwrap_or(path)))
}

/// Calls `mount`. `source` is also passed as the file system type, which the kernel uses only for a new file system.
fn mount(source: &CStr, mount_point: &CStr, flags: libc::c_ulong, options: &CStr) -> io::Result<()> {
    let options = if options.is_empty() { null() } else { options.as_ptr().cast() };
    // SAFETY: every pointer is a C string or null.
    check(unsafe { libc::mount(source.as_ptr(), mount_point.as_ptr(), source.as_ptr(), flags, options) })
        .map(drop)
}

fn set_attributes(mount_point: &CStr, attributes: u64, flags: i32) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let size = size_of::<libc::mount_attr>();
    // SAFETY: the path is a C string, and the kernel reads `size` bytes of `change`.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            mount_point.as_ptr(),
            flags,
            &raw const change,
            size,
        )
    })
    .map(drop)
}

pub(super) fn write_file(path: &CStr, text: &[u8]) -> io::Result<()> {
    // SAFETY: the path is a C string, `open` makes a new descriptor, and `write` reads only `text`.
    unsafe {
        let file = owned(libc::open(path.as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC))?;
        check(libc::write(file.as_raw_fd(), text.as_ptr().cast(), text.len()) as i64).map(drop)
    }
}
