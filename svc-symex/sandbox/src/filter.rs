//! The seccomp filter, which decides which system calls are refused and which go to the broker.
//!
//! The BPF is assembled here because `seccompiler` supports neither notifications nor a separate action for each rule.
//! A call that no rule names is allowed without checking its arguments, so the kernel can skip the filter for it.

use libc::{c_long, sock_filter};

use crate::Backend;
use crate::network::Sockets;

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xC000_00B7;

/// The number of `fchmodat2`. It and all later calls fail as on an older kernel, and C libraries fall back.
const FIRST_UNKNOWN_CALL: u32 = 452;

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const ASK_BROKER: u32 = libc::SECCOMP_RET_USER_NOTIF;
const PRETEND_SUCCESS: u32 = fail(0);
const FORBID: u32 = fail(libc::EPERM);

const fn fail(errno: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

/// Calls that reach other processes, the kernel's state, or memory that no limit would count.
const FORBIDDEN: &[c_long] = &[
    libc::SYS_add_key,
    libc::SYS_bpf,
    libc::SYS_fanotify_init,
    libc::SYS_inotify_add_watch,
    libc::SYS_ioprio_set,
    libc::SYS_kcmp,
    libc::SYS_keyctl,
    libc::SYS_migrate_pages,
    libc::SYS_mount,
    libc::SYS_move_pages,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_msgctl,
    libc::SYS_msgget,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_open_by_handle_at,
    libc::SYS_perf_event_open,
    libc::SYS_pidfd_getfd,
    libc::SYS_pidfd_send_signal,
    libc::SYS_process_madvise,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_ptrace,
    libc::SYS_request_key,
    libc::SYS_semctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_setns,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_shmget,
    libc::SYS_syslog,
    libc::SYS_unshare,
    libc::SYS_userfaultfd,
];

/// Calls that fail with `ENOSYS`. A filter cannot see their arguments, or they evade a limit, and callers can do
/// without them.
const UNIMPLEMENTED: &[c_long] = &[
    libc::SYS_clone3,
    libc::SYS_io_uring_setup,
    libc::SYS_memfd_create,
    libc::SYS_memfd_secret,
    libc::SYS_openat2,
];

/// Calls that are allowed only on the calling process, which a first argument of 0 selects.
const ONLY_ON_SELF: &[c_long] = &[
    libc::SYS_prlimit64,
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setattr,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setscheduler,
];

const HARMLESS_IOCTLS: &[libc::Ioctl] =
    &[libc::FIOCLEX, libc::FIONBIO, libc::FIONCLEX, libc::FIONREAD, libc::TCGETS, libc::TIOCGWINSZ];

/// Requests that only read the network interfaces' settings. Java uses them to find the loopback interface.
const INTERFACE_IOCTLS: &[libc::c_ulong] = &[
    libc::SIOCGIFADDR,
    libc::SIOCGIFBRDADDR,
    libc::SIOCGIFCONF,
    libc::SIOCGIFFLAGS,
    libc::SIOCGIFHWADDR,
    libc::SIOCGIFINDEX,
    libc::SIOCGIFMTU,
    libc::SIOCGIFNAME,
    libc::SIOCGIFNETMASK,
];

const NEW_NAMESPACES: i32 = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWNET | libc::CLONE_NEWPID;
const F_SETOWN_EX: i32 = 15;

pub(crate) const SIGNAL_CALLS: &[c_long] = &[
    libc::SYS_kill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
    libc::SYS_tgkill,
    libc::SYS_tkill,
];

const BROKERED_FILE_CALLS: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_truncate,
    libc::SYS_utimensat,
];

/// Changes to files that Landlock does not see and that builds do not need.
const UNGUARDED_FILE_CALLS: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    libc::SYS_fchown,
    libc::SYS_fchownat,
];

/// Calls that fail as on a file system without the feature, so that `cp` and `install` continue without it.
const UNSUPPORTED: &[c_long] = &[
    libc::SYS_fallocate,
    libc::SYS_fremovexattr,
    libc::SYS_fsetxattr,
    libc::SYS_lremovexattr,
    libc::SYS_lsetxattr,
    libc::SYS_removexattr,
    libc::SYS_setxattr,
];

/// The calls that open a file, each with the position of its flags.
const OPEN_CALLS: &[(c_long, u32)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
    (libc::SYS_openat, 2),
];

pub(crate) fn compile(backend: Backend, sockets: Sockets) -> Vec<sock_filter> {
    let mut filter = Filter::new();
    filter.always(FORBIDDEN, FORBID);
    filter.always(UNIMPLEMENTED, fail(libc::ENOSYS));
    filter.always(UNSUPPORTED, fail(libc::EOPNOTSUPP));
    // The watchdog finds the sandbox's processes by their session, so no process may leave the session.
    filter.always(&[libc::SYS_setsid], PRETEND_SUCCESS);
    // These calls would wait for all of the host's pending writes, and slow the host down.
    filter.always(&[libc::SYS_sync, libc::SYS_syncfs], PRETEND_SUCCESS);
    for &call in ONLY_ON_SELF {
        filter.by_argument(call, 0, &[Case::equal(0, ALLOW)], FORBID);
    }
    filter.by_argument(libc::SYS_clone, 0, &[Case::masked(NEW_NAMESPACES, 0, ALLOW)], FORBID);
    let families: Vec<_> = sockets.families().iter().map(|&family| Case::equal(family, ALLOW)).collect();
    filter.by_argument(libc::SYS_socket, 0, &families, FORBID);
    if sockets == Sockets::Pairs {
        // A datagram socket from a pair could still send to any address.
        let connected = [libc::SOCK_STREAM, libc::SOCK_SEQPACKET].map(|kind| Case::masked(0xF, kind, ALLOW));
        filter.by_argument(libc::SYS_socketpair, 1, &connected, FORBID);
    } else {
        filter.by_argument(libc::SYS_socketpair, 0, &[Case::equal(libc::AF_UNIX, ALLOW)], FORBID);
    }
    let mut ioctls: Vec<_> =
        HARMLESS_IOCTLS.iter().map(|&request| Case::equal(request as i32, ALLOW)).collect();
    if sockets == Sockets::UnixAndLoopback {
        ioctls.extend(INTERFACE_IOCTLS.iter().map(|&request| Case::equal(request as i32, ALLOW)));
    }
    filter.by_argument(libc::SYS_ioctl, 1, &ioctls, fail(libc::ENOTTY));
    // These commands make the kernel signal or block another process.
    let owners = [libc::F_SETOWN, F_SETOWN_EX, libc::F_SETLEASE].map(|command| Case::equal(command, FORBID));
    filter.by_argument(libc::SYS_fcntl, 1, &owners, ALLOW);
    if backend == Backend::Landlock {
        add_landlock_rules(&mut filter);
    }
    filter.0.push(ret(ALLOW));
    filter.0
}

fn add_landlock_rules(filter: &mut Filter) {
    // With no PID namespace, one process group is the only way to kill everything at once.
    filter.always(&[libc::SYS_setpgid, libc::SYS_setpriority], PRETEND_SUCCESS);
    filter.always(SIGNAL_CALLS, ASK_BROKER);
    filter.always(BROKERED_FILE_CALLS, ASK_BROKER);
    filter.always(UNGUARDED_FILE_CALLS, FORBID);
    let opens = [
        // This is how sanitizers open `/proc/self/maps`.
        Case::equal(libc::O_RDONLY, ASK_BROKER),
        // Landlock does not check an open for neither reading nor writing. Before Linux 6.2 it does not check
        // truncation either.
        Case::masked(0b11, 0b11, FORBID),
        Case::masked(0b11 | libc::O_TRUNC, libc::O_RDONLY | libc::O_TRUNC, FORBID),
    ];
    for &(call, flags) in OPEN_CALLS {
        filter.by_argument(call, flags, &opens, ALLOW);
    }
}

/// An action that applies if an argument's low 32 bits, after masking, equal a value.
struct Case {
    mask: i32,
    value: i32,
    action: u32,
}

impl Case {
    fn equal(value: i32, action: u32) -> Self {
        Self::masked(!0, value, action)
    }

    fn masked(mask: i32, value: i32, action: u32) -> Self {
        Self { mask, value, action }
    }
}

/// A BPF program under construction. Between rules, its accumulator holds the call's number.
struct Filter(Vec<sock_filter>);

impl Filter {
    const NUMBER: u32 = 0;
    const ARCH: u32 = 4;
    const ARGUMENTS: u32 = 16;

    fn new() -> Self {
        Self(vec![
            load(Self::ARCH),
            jump(libc::BPF_JEQ, AUDIT_ARCH, 1, 0),
            ret(libc::SECCOMP_RET_KILL_PROCESS),
            load(Self::NUMBER),
            jump(libc::BPF_JGE, FIRST_UNKNOWN_CALL, 0, 1),
            ret(fail(libc::ENOSYS)),
        ])
    }

    fn always(&mut self, calls: &[c_long], action: u32) {
        for &call in calls {
            self.0.extend([jump(libc::BPF_JEQ, call as u32, 0, 1), ret(action)]);
        }
    }

    fn by_argument(&mut self, call: c_long, position: u32, cases: &[Case], otherwise: u32) {
        let mut body = Vec::new();
        for case in cases {
            body.extend([
                load(Self::ARGUMENTS + 8 * position),
                instruction(libc::BPF_ALU | libc::BPF_AND | libc::BPF_K, case.mask as u32),
                jump(libc::BPF_JEQ, case.value as u32, 0, 1),
                ret(case.action),
            ]);
        }
        body.push(ret(otherwise));
        self.0.push(jump(libc::BPF_JEQ, call as u32, 0, body.len() as u8));
        self.0.extend(body);
    }
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: u32) -> sock_filter {
    instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset)
}

fn ret(action: u32) -> sock_filter {
    instruction(libc::BPF_RET | libc::BPF_K, action)
}

fn jump(test: u32, value: u32, skip_if_true: u8, skip_if_false: u8) -> sock_filter {
    sock_filter {
        jt: skip_if_true,
        jf: skip_if_false,
        ..instruction(libc::BPF_JMP | test | libc::BPF_K, value)
    }
}
