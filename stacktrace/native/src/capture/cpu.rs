//! The register layouts of each processor, in the kernel and in a minidump.

use super::thread::Thread;

/// A processor whose processes can be captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cpu {
    X86_64,
    Aarch64,
}

/// The kernel's indexes of `rax`, `rcx`, `rdx`, `rbx`, `rsp`, `rbp`, `rsi`, `rdi`, `r8` to `r15` and `rip`, which is
/// their order in a minidump.
const X86_64_ORDER: [usize; 17] = [10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0, 16];

impl Cpu {
    /// The processor that this program was built for.
    pub const HOST: Option<Self> = if cfg!(target_arch = "x86_64") {
        Some(Self::X86_64)
    } else if cfg!(target_arch = "aarch64") {
        Some(Self::Aarch64)
    } else {
        None
    };

    /// The number of registers that the kernel reports for a thread.
    pub fn register_count(self) -> usize {
        match self {
            Self::X86_64 => 27,
            Self::Aarch64 => 34,
        }
    }

    pub(super) fn stack_pointer(self, thread: &Thread) -> u64 {
        register(thread, if self == Self::X86_64 { 19 } else { 31 })
    }

    pub(super) fn program_counter(self, thread: &Thread) -> u64 {
        register(thread, if self == Self::X86_64 { 16 } else { 32 })
    }

    /// Returns the address that a thread waits on, if it is in the `futex` system call.
    pub(super) fn futex(self, thread: &Thread) -> Option<u64> {
        let (call, futex, first_argument) = if self == Self::X86_64 { (15, 202, 14) } else { (8, 98, 0) };
        (register(thread, call) == futex).then(|| register(thread, first_argument))
    }

    /// Returns the processor's architecture code in a minidump.
    pub(super) fn architecture(self) -> u16 {
        if self == Self::X86_64 { 9 } else { 12 }
    }

    /// Encodes a thread's registers as a minidump context.
    pub(super) fn context(self, thread: &Thread) -> Vec<u8> {
        let mut context = vec![0; if self == Self::X86_64 { 1232 } else { 912 }];
        let mut put = |offset: usize, bytes: &[u8]| context[offset..][..bytes.len()].copy_from_slice(bytes);
        let value = |position| register(thread, position).to_le_bytes();
        match self {
            Self::X86_64 => {
                put(48, &0x0010_0003_u32.to_le_bytes());
                put(68, &value(18)[..4]);
                (0..).zip(X86_64_ORDER).for_each(|(index, position)| put(120 + 8 * index, &value(position)));
            }
            Self::Aarch64 => {
                put(0, &0x0040_0003_u32.to_le_bytes());
                put(4, &value(33)[..4]);
                (0..33).for_each(|position| put(8 + 8 * position, &value(position)));
            }
        }
        context
    }
}

fn register(thread: &Thread, position: usize) -> u64 {
    thread.registers.get(position).copied().unwrap_or(0)
}
