//! The ingest service's settings.

#[derive(Debug, Clone)]
pub struct Config {
    /// How many requests, and reports of streams, may be under way. More are told to retry.
    pub max_requests: usize,
    /// How much memory they may take. Half is for holding them and three eighths for working on them. The rest is
    /// left for what the allocator has not yet given back.
    pub max_bytes: usize,
    /// How many bytes of blobs a project may send in a day.
    pub blob_bytes_a_day: usize,
    /// For how many labels of a program the answer is kept. The oldest make room.
    pub max_crash_keys: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            max_requests: 16_384,
            max_bytes: 640 << 20,
            blob_bytes_a_day: 16 << 30,
            max_crash_keys: 250_000,
        }
    }
}
