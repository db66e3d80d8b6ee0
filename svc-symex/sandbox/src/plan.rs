//! The data that the forked processes need. It is prepared before the fork, because they must not allocate.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString, c_char};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::identity::Identity;
use crate::inside::MountTable;
use crate::network::Sockets;
use crate::sys::{c_string, duplicate_above};
use crate::view::View;
use crate::{Backend, Command, Error, Limits, filter, scratch};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const MAX_OPEN_FILES: u64 = 1024;
/// Extra processes allowed when the kernel counts the caller's other processes together with the sandbox's.
const SHARED_USER_HEADROOM: u64 = 512;

pub(crate) enum Confinement {
    Namespaces(MountTable),
    Landlock { rules: OwnedFd },
}

pub(crate) struct Plan {
    pub(crate) identity: Identity,
    pub(crate) confinement: Confinement,
    pub(crate) filter: Vec<libc::sock_filter>,
    pub(crate) rlimits: Vec<(i32, libc::rlimit)>,
    /// The real path of the scratch directory.
    pub(crate) scratch: PathBuf,
    /// The real paths of the other writable directories.
    pub(crate) writable: Vec<PathBuf>,
    pub(crate) current_dir: CString,
    /// The possible paths of the program, in the order to try.
    pub(crate) candidates: Vec<CString>,
    pub(crate) args: CStrings,
    pub(crate) env: CStrings,
    /// The descriptors to pass, with their target numbers. Every descriptor of the plan is higher than every target
    /// number.
    pub(crate) fds: Vec<(OwnedFd, RawFd)>,
    /// Carries the program's [`handshake`](crate::handshake).
    pub(crate) handshake: OwnedFd,
    /// The supervisor ends the sandbox when the other end closes, and writes the program's status to it.
    pub(crate) lifeline: OwnedFd,
    /// All descriptors of the plan, in ascending order.
    pub(crate) kept_fds: Vec<RawFd>,
}

impl Plan {
    /// Prepares a run. `streams` are passed in addition to the command's descriptors, and take precedence.
    pub(crate) fn new(
        command: &Command,
        backend: Backend,
        streams: &[(RawFd, &OwnedFd)],
        handshake: &OwnedFd,
        lifeline: &UnixStream,
    ) -> Result<Self, Error> {
        let identity = Identity::choose();
        let unusable = |cause| Error::Path { path: command.scratch.clone(), cause };
        let home = std::path::absolute(&command.scratch).map_err(unusable)?;
        let scratch = scratch::prepare(&home, identity).map_err(unusable)?;

        let env = environment(command, &home);
        let cannot_start = |cause| Error::Start { program: command.program.clone(), cause };
        let has_path = command.program.as_os_str().as_bytes().contains(&b'/');
        let candidates = if has_path {
            command.program.metadata().map_err(cannot_start)?;
            vec![std::path::absolute(&command.program).map_err(cannot_start)?]
        } else {
            let directories = std::env::split_paths(&env[&OsString::from("PATH")]);
            directories.map(|directory| directory.join(&command.program)).collect()
        };
        let shown = command.read_only.iter().chain(has_path.then_some(&command.program));
        let view =
            View::new(&home, &command.writable, shown.map(PathBuf::as_path), command.hidden.as_deref())?;
        let writable = command.writable.iter().map(|path| path.canonicalize()).collect::<io::Result<_>>()?;

        let passed: BTreeMap<_, _> =
            command.fds.iter().map(|(&number, fd)| (number, fd)).chain(streams.iter().copied()).collect();
        let lowest = passed.keys().fold(libc::STDERR_FILENO, |highest, &number| highest.max(number)) + 1;
        let fds = passed.iter().map(|(&number, fd)| Ok((duplicate_above(*fd, lowest)?, number)));
        let fds = fds.collect::<io::Result<Vec<_>>>()?;
        let (handshake, lifeline) = (duplicate_above(handshake, lowest)?, duplicate_above(lifeline, lowest)?);
        let mut kept_fds: Vec<_> =
            fds.iter().map(|(fd, _)| fd).chain([&handshake, &lifeline]).map(AsRawFd::as_raw_fd).collect();
        let confinement = match backend {
            Backend::Namespaces => {
                Confinement::Namespaces(MountTable::new(&view, identity, &command.limits)?)
            }
            Backend::Landlock => {
                let failed = |cause| Error::Setup { backend, step: "make its rules".into(), cause };
                let rules = duplicate_above(&view.landlock_rules().map_err(failed)?, lowest)?;
                kept_fds.push(rules.as_raw_fd());
                Confinement::Landlock { rules }
            }
        };
        kept_fds.sort_unstable();

        let name = command.arg0.clone().unwrap_or_else(|| command.program.clone().into());
        let assignments = env.into_iter().map(|(name, value)| [name, value].join("=".as_ref()));
        Ok(Self {
            identity,
            confinement,
            filter: filter::compile(backend, Sockets::of(backend)),
            rlimits: rlimits(&command.limits, identity),
            scratch,
            writable,
            current_dir: c_string(std::path::absolute(command.current_dir.as_ref().unwrap_or(&home))?)?,
            candidates: candidates.iter().map(c_string).collect::<io::Result<_>>().map_err(cannot_start)?,
            args: CStrings::new([name].into_iter().chain(command.args.clone())).map_err(cannot_start)?,
            env: CStrings::new(assignments).map_err(cannot_start)?,
            fds,
            handshake,
            lifeline,
            kept_fds,
        })
    }
}

fn environment(command: &Command, home: &Path) -> BTreeMap<OsString, OsString> {
    let home = home.as_os_str();
    let defaults =
        [("PATH", DEFAULT_PATH.as_ref()), ("HOME", home), ("TMPDIR", home), ("LC_ALL", "C".as_ref())];
    let defaults = defaults.into_iter().map(|(name, value)| (name.into(), value.to_owned()));
    defaults.chain(command.env.clone()).collect()
}

fn rlimits(limits: &Limits, identity: Identity) -> Vec<(i32, libc::rlimit)> {
    // The watchdog enforces and reports the process limit. This rlimit only contains a fork bomb until the next check.
    let others = if identity.is_private() { 0 } else { threads_on_this_system() + SHARED_USER_HEADROOM };
    let mut caps = vec![
        (libc::RLIMIT_NPROC, 2 * u64::from(limits.processes) + others, 0),
        (libc::RLIMIT_FSIZE, limits.file_bytes, 0),
        (libc::RLIMIT_NOFILE, MAX_OPEN_FILES, 0),
        // A limit of one byte, unlike zero, also stops dumps that are piped to the host's crash handler.
        (libc::RLIMIT_CORE, 1, 0),
    ];
    if let Some(time) = limits.cpu_time {
        // The soft limit sends SIGXCPU, and a second later the hard one sends SIGKILL.
        caps.push((libc::RLIMIT_CPU, (time.as_secs_f64().ceil() as u64).max(1), 1));
    }
    let limit = |soft: u64, grace| libc::rlimit { rlim_cur: soft, rlim_max: soft.saturating_add(grace) };
    caps.into_iter().map(|(resource, soft, grace)| (resource as i32, limit(soft, grace))).collect()
}

/// An upper bound on the threads of the caller's user, including those in other containers with the same user id.
fn threads_on_this_system() -> u64 {
    let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let total = load.split_once('/').and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    total.unwrap_or(u32::MAX.into())
}

/// A list of C strings as `execve` takes it.
pub(crate) struct CStrings {
    _strings: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl CStrings {
    fn new(texts: impl Iterator<Item = OsString>) -> io::Result<Self> {
        let strings = texts.map(c_string).collect::<io::Result<Vec<_>>>()?;
        let pointers = strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect();
        Ok(Self { _strings: strings, pointers })
    }

    pub(crate) fn as_ptr(&self) -> *const *const c_char {
        self.pointers.as_ptr()
    }
}
