//! libFuzzer targets for every reader of untrusted input. `scripts/fuzz` links this library with clang's
//! libFuzzer, and the variable [`TARGET_VARIABLE`] chooses the target.

mod targets;

use std::sync::LazyLock;

pub use targets::{TARGETS, Target};

pub const TARGET_VARIABLE: &str = "INQUEST_FUZZ_TARGET";

pub fn find(name: &str) -> Option<&'static Target> {
    TARGETS.iter().find(|target| target.name == name)
}

/// libFuzzer's entry point. A panic cannot unwind out of it, and so aborts, which libFuzzer reports.
///
/// # Safety
///
/// `data` must point to `size` readable bytes.
#[allow(unsafe_code, reason = "libFuzzer calls this by its name, with a pointer")]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn LLVMFuzzerTestOneInput(data: *const u8, size: usize) -> i32 {
    static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
        std::env::var(TARGET_VARIABLE).ok().and_then(|name| find(&name)).expect("the variable names a target")
    });
    // SAFETY: the caller promises it, and an empty input is not read.
    let input = if size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data, size) } };
    (CHOSEN.run)(input);
    0
}

#[cfg(test)]
mod tests {
    /// If a target rejected its seeds, the fuzzer would never get past the first checks.
    #[test]
    fn every_target_accepts_its_seeds() {
        for target in super::TARGETS {
            let seeds = (target.seeds)();
            assert!(!seeds.is_empty() && seeds.iter().all(|seed| (target.run)(seed)), "{}", target.name);
        }
    }
}
