//! Decides whether a crash suggests memory corruption, in which case reproducing it needs a sanitizer.

use crate::{Cause, FaultKind, Format, Trace, short_name};

/// An access below this address is an access to a field through a null pointer.
const NULL_PAGE_BYTES: u64 = 64 << 10;
/// Functions in which the C library's allocator crashes or aborts when its metadata has been overwritten.
const ALLOCATOR: [&str; 10] = [
    "_int_free",
    "_int_malloc",
    "_int_realloc",
    "libc_free",
    "libc_malloc",
    "libc_realloc",
    "malloc_consolidate",
    "malloc_printerr",
    "munmap_chunk",
    "unlink_chunk",
];
/// The allocator's public functions. A trace shows only these names if the C library has no debug symbols.
const PUBLIC_ALLOCATOR: [&str; 5] = ["calloc", "cfree", "free", "malloc", "realloc"];
/// Functions that are called when a compiler-inserted overflow check fails.
const STACK_GUARD: &str = "stack_chk_fail";
const LENGTH_CHECK: &str = "chk_fail";

/// How strongly a crash suggests memory corruption.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Corruption {
    /// The crash is not a memory error, or it is a null pointer access.
    None,
    /// The crash is a bad access to an unknown address, or a sanitizer or Valgrind reported a crash that a plain build
    /// probably has too.
    Possible,
    /// The allocator or a length check detected corruption, or the crash accessed a wild address.
    Evident,
    /// The stack protector found a function's frame overwritten.
    SmashedStack,
    /// A sanitizer or Valgrind reported an error that may not crash a plain build.
    Named,
}

impl Trace {
    /// Estimates whether this crash was caused by memory corruption.
    pub fn corruption(&self) -> Corruption {
        let has_frame = |is_wanted: &dyn Fn(&str) -> bool| {
            self.frames.iter().any(|it| is_wanted(short_name(&it.function)))
        };
        let is_allocator =
            |name: &str| PUBLIC_ALLOCATOR.contains(&name) || ALLOCATOR.iter().any(|it| name.ends_with(it));
        let has_evidence = |cause| self.evidence.iter().any(|evidence| evidence.cause == cause);
        let fault = self.fault();
        if matches!(self.format, Format::Sanitizer | Format::Valgrind) {
            let is_null =
                fault == FaultKind::BadAccess && self.fault_address.is_some_and(|it| it < NULL_PAGE_BYTES);
            let is_plain =
                is_null || matches!(fault, FaultKind::Abort | FaultKind::Arithmetic | FaultKind::Trap);
            if is_plain { Corruption::Possible } else { Corruption::Named }
        } else if !self.format.is_native()
            || !matches!(fault, FaultKind::Abort | FaultKind::BadAccess)
            || has_evidence(Cause::StackOverflow)
        {
            Corruption::None
        } else if has_frame(&|name| name.ends_with(STACK_GUARD)) {
            Corruption::SmashedStack
        } else if has_frame(&|name| is_allocator(name) || name.ends_with(LENGTH_CHECK))
            || has_evidence(Cause::CorruptStack)
        {
            Corruption::Evident
        } else {
            match (fault, self.fault_address) {
                (FaultKind::BadAccess, Some(NULL_PAGE_BYTES..)) => Corruption::Evident,
                (FaultKind::BadAccess, None) => Corruption::Possible,
                _ => Corruption::None,
            }
        }
    }
}
