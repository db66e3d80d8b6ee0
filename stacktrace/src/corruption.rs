//! Whether a crash points to damaged memory, and so needs a sanitizer to be found.

use crate::{Cause, FaultKind, Format, Trace, short_name};

/// An address below this is a field of a null pointer.
const NULL_PAGE_BYTES: u64 = 64 << 10;
/// The C library's allocator crashes or aborts in these when its own records have been overwritten.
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
/// Without the C library's debug symbols, only its public names show.
const PUBLIC_ALLOCATOR: [&str; 5] = ["calloc", "cfree", "free", "malloc", "realloc"];
/// The checks that compilers add against overflows.
const STACK_GUARD: &str = "stack_chk_fail";
const LENGTH_CHECK: &str = "chk_fail";

/// What a crash shows of damaged memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Corruption {
    /// It is no memory error, or its address is null.
    None,
    /// It is a bad access, and the report does not say where to. Or a checker saw a crash that a plain build most
    /// likely has too.
    Possible,
    /// The allocator or a check of a length noticed damage, or the address is wild.
    Evident,
    /// A function found its own frame overwritten when it returned.
    SmashedStack,
    /// A sanitizer or Valgrind has found an error that a plain build may well survive.
    Named,
}

impl Trace {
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
