//! Reads the frame that Linux pushes on an x86-64 stack before it runs a signal handler. Unwind tables describe it with
//! expressions that symbol files cannot represent, so it is recognized by its layout.

use crate::bytes::Fields;

/// The saved registers that unwinding needs, with their offsets in `ucontext_t`.
const REGISTERS: [(&str, u64); 8] = [
    ("r12", 72),
    ("r13", 80),
    ("r14", 88),
    ("r15", 96),
    ("rbp", 120),
    ("rbx", 128),
    ("rsp", 160),
    ("rip", 168),
];
const USER_CODE_SEGMENT: u16 = 0x33;

/// The state of the code that a signal interrupted.
pub(crate) struct SignalFrame<'a>(&'a [u8]);

impl<'a> SignalFrame<'a> {
    /// Recognizes a signal frame at the start of `stack`, which must be the stack pointer of a handler's caller.
    pub(crate) fn at(stack: &'a [u8]) -> Option<Self> {
        let (flags, link) = (stack.u64_at(0)?, stack.u64_at(8)?);
        (flags < 8 && link == 0 && stack.u16_at(184)? == USER_CODE_SEGMENT).then_some(Self(stack))
    }

    pub(crate) fn registers(&self) -> impl Iterator<Item = (&'static str, u64)> {
        REGISTERS.into_iter().filter_map(|(name, offset)| Some((name, self.0.u64_at(offset)?)))
    }

    pub(crate) fn stack_pointer(&self) -> u64 {
        self.registers().find(|(name, _)| *name == "rsp").map_or(0, |(_, value)| value)
    }
}
