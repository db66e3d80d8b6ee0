//! A thread of a captured process.

/// A stopped thread.
#[derive(Clone, Debug)]
pub struct Thread {
    pub id: u32,
    pub name: String,
    /// The registers in the order of the kernel's `NT_PRSTATUS`.
    pub registers: Vec<u64>,
}
