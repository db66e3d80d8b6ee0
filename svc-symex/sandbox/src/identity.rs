//! Chooses and assumes the user that the program runs as.
//!
//! When the caller is root, the program gets a user id that nobody else has. It keeps only `CAP_DAC_OVERRIDE`, so that
//! it can reach its files inside directories that only root may enter. The capability grants nothing else, because
//! mounts or Landlock, and never file modes, decide what is visible and writable.
#![allow(unsafe_code)]

use std::hash::{BuildHasher, RandomState};
use std::{fs, io};

use crate::sys::{call, check, prctl};

/// The first id for sandbox users. It is above the ids of accounts and the usual container ranges.
const FIRST_PRIVATE_ID: u32 = 0x7100_0000;
const PRIVATE_IDS: u32 = 1 << 24;
const NOBODY: u32 = 65534;

const CAP_DAC_OVERRIDE: u32 = 1;
/// `CHOWN`, `DAC_OVERRIDE`, `FOWNER`, `KILL`, `SETGID`, `SETUID` and `SETPCAP`.
const CAPS_TO_SWITCH_USER: u32 = 0b1_1110_1011;
const CAPABILITY_VERSION: u32 = 0x2008_0522;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Identity {
    /// The caller's own ids, with no capability.
    Caller { uid: u32, gid: u32 },
    /// Another user, whose group has the same number.
    Other(u32),
}

impl Identity {
    pub(crate) fn choose() -> Self {
        // SAFETY: these calls take no arguments and cannot fail.
        let (uid, gid) = unsafe { (libc::geteuid(), libc::getegid()) };
        let may_switch = uid == 0
            && capabilities()
                .is_ok_and(|sets| sets[0].effective & CAPS_TO_SWITCH_USER == CAPS_TO_SWITCH_USER);
        let private = FIRST_PRIVATE_ID + RandomState::new().hash_one(()) as u32 % PRIVATE_IDS;
        let other = [private, NOBODY].into_iter().find(|&id| may_switch && is_mapped(id));
        other.map_or(Self::Caller { uid, gid }, Self::Other)
    }

    /// Whether only the sandbox uses this user, so that the kernel's process count covers nothing else.
    pub(crate) fn is_private(self) -> bool {
        matches!(self, Self::Other(id) if id != NOBODY)
    }

    /// Switches to this user permanently. Does not allocate.
    pub(crate) fn assume(self) -> io::Result<()> {
        let Self::Other(id) = self else {
            return set_capabilities([Sets::default(); 2]);
        };
        let id = i64::from(id);
        prctl(libc::PR_SET_SECUREBITS, libc::SECBIT_NO_SETUID_FIXUP.into(), 0)?;
        call(libc::SYS_setgroups, [0, 0])?;
        call(libc::SYS_setresgid, [id; 3])?;
        call(libc::SYS_setresuid, [id; 3])?;
        let kept = 1 << CAP_DAC_OVERRIDE;
        set_capabilities([Sets { effective: kept, permitted: kept, inheritable: kept }, Sets::default()])?;
        prctl(libc::PR_CAP_AMBIENT, libc::PR_CAP_AMBIENT_RAISE.into(), CAP_DAC_OVERRIDE.into()).map(drop)
    }

    /// Lets the calling thread inspect this user's processes in `/proc`. Root in a container usually lacks
    /// `CAP_SYS_PTRACE`, and then needs the same file system ids as those processes.
    pub(crate) fn inspect_from_this_thread(self) -> io::Result<()> {
        let Self::Other(id) = self else { return Ok(()) };
        let before = capabilities()?;
        call(libc::SYS_setfsgid, [id.into()])?;
        call(libc::SYS_setfsuid, [id.into()])?;
        set_capabilities(before)
    }
}

/// Whether `id` exists in the caller's user namespace, as a user and as a group.
fn is_mapped(id: u32) -> bool {
    ["/proc/self/uid_map", "/proc/self/gid_map"].iter().all(|map| {
        fs::read_to_string(map).unwrap_or_default().lines().any(|line| {
            let numbers: Vec<u64> = line.split_whitespace().filter_map(|word| word.parse().ok()).collect();
            matches!(numbers[..], [first, _, count] if (first..first + count).contains(&id.into()))
        })
    })
}

/// The kernel's record of 32 capabilities.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Sets {
    effective: u32,
    permitted: u32,
    inheritable: u32,
}

fn capabilities() -> io::Result<[Sets; 2]> {
    let mut header = [CAPABILITY_VERSION, 0];
    let mut sets = [Sets::default(); 2];
    // SAFETY: this version of the call takes a two-word header and fills two records.
    check(unsafe { libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()) })?;
    Ok(sets)
}

fn set_capabilities(sets: [Sets; 2]) -> io::Result<()> {
    let mut header = [CAPABILITY_VERSION, 0];
    // SAFETY: this version of the call takes a two-word header and reads two records.
    check(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) }).map(drop)
}
