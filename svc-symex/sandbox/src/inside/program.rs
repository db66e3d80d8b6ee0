//! The last steps before the program is executed. Nothing here may allocate or lock.

use std::io;
use std::mem::zeroed;
use std::os::fd::{AsRawFd, OwnedFd};

use crate::handshake::{self, EXECUTE, Failure, Step};
use crate::plan::{Confinement, Plan};
use crate::sys::{call, check, owned, prctl};

/// Confines this process and executes the program. Returns only if a step fails.
pub(super) fn execute(plan: &Plan) -> Failure {
    if let Err(failure) = confine(plan) {
        return failure;
    }
    let mut cause = io::Error::from_raw_os_error(libc::ENOENT);
    for path in &plan.candidates {
        // SAFETY: the path is a C string, and both lists are C strings ended by a null pointer.
        unsafe { libc::execve(path.as_ptr(), plan.args.as_ptr(), plan.env.as_ptr()) };
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::NotFound {
            cause = error;
        }
    }
    Failure { step: EXECUTE, cause }
}

fn confine(plan: &Plan) -> Result<(), Failure> {
    call(libc::SYS_setpgid, [0, 0]).step("start a process group")?;
    place_descriptors(plan).step("pass descriptors")?;
    // SAFETY: the path is a C string.
    check(unsafe { libc::chdir(plan.current_dir.as_ptr()) }).step("enter the working directory")?;
    plan.identity.assume().step("give up its privileges")?;
    prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0).step("forbid new privileges")?;
    prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL.into(), 0).step("tie the program to its supervisor")?;
    call(libc::SYS_umask, [0o022]).step("set the file mode mask")?;
    lower_rlimits(plan).step("set resource limits")?;
    let listener = match &plan.confinement {
        Confinement::Namespaces(_) => install_filter(plan, 0).map(|_| None),
        Confinement::Landlock { rules } => {
            call(libc::SYS_landlock_restrict_self, [rules.as_raw_fd().into()]).step("enforce its rules")?;
            install_filter_with_listener(plan).map(Some)
        }
    };
    let listener = listener.step("install its seccomp filter")?;
    handshake::send_confined(&plan.handshake, listener.as_ref()).step("report to its caller")?;
    unblock_signals().step("unblock signals")
}

fn place_descriptors(plan: &Plan) -> io::Result<()> {
    // The supervisor's own descriptor may have taken a standard stream's number.
    call(libc::SYS_close_range, [0, libc::STDERR_FILENO.into()])?;
    for _ in 0..=libc::STDERR_FILENO {
        // SAFETY: the path is a C string.
        check(unsafe { libc::open(c"/dev/null".as_ptr(), libc::O_RDWR) })?;
    }
    for (fd, number) in &plan.fds {
        call(libc::SYS_dup3, [fd.as_raw_fd().into(), (*number).into()])?;
    }
    Ok(())
}

/// Applies the resource limits. A limit that is already lower is unchanged.
fn lower_rlimits(plan: &Plan) -> io::Result<()> {
    for &(resource, wanted) in &plan.rlimits {
        let mut limit = wanted;
        // SAFETY: `limit` outlives both calls.
        unsafe {
            check(libc::getrlimit(resource as _, &mut limit))?;
            limit.rlim_max = limit.rlim_max.min(wanted.rlim_max);
            limit.rlim_cur = limit.rlim_max.min(wanted.rlim_cur);
            check(libc::setrlimit(resource as _, &limit))?;
        }
    }
    Ok(())
}

fn install_filter(plan: &Plan, flags: libc::c_ulong) -> io::Result<i64> {
    let program = libc::sock_fprog { len: plan.filter.len() as u16, filter: plan.filter.as_ptr().cast_mut() };
    // SAFETY: the kernel copies `len` instructions from the plan, which outlives the call.
    check(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    })
}

fn install_filter_with_listener(plan: &Plan) -> io::Result<OwnedFd> {
    let listen = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // Since Linux 5.19 a call that the broker is working on can be kept from being interrupted.
    let listener = install_filter(plan, listen | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
        .or_else(|_| install_filter(plan, listen))?;
    // SAFETY: with this flag the call's result is a new descriptor.
    unsafe { owned(listener) }
}

fn unblock_signals() -> io::Result<()> {
    // SAFETY: a zeroed set is the empty set, and it outlives the call.
    check(unsafe { libc::sigprocmask(libc::SIG_SETMASK, &zeroed(), std::ptr::null_mut()) }).map(drop)
}
