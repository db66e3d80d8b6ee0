//! A thread of a captured process.

/// A thread that is not running.
#[derive(Clone, Debug)]
pub struct Thread {
    pub id: u32,
    pub name: String,
    /// In the kernel's order, as `NT_PRSTATUS` has them.
    pub registers: Vec<u64>,
}
