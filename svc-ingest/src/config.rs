//! The ingest service's settings.

#[derive(Debug, Clone)]
pub struct Config {
    /// How many requests and streamed reports may be in flight. Further clients are told to retry.
    pub max_requests: usize,
    /// How much memory the requests in flight may use. Half is for holding them, and three eighths are for processing
    /// them. The rest allows for memory that the allocator has not yet released.
    pub max_bytes: usize,
    /// How many bytes of blobs a project may send in a day.
    pub blob_bytes_per_day: usize,
    /// How many crash keys of one program have a cached answer. The oldest are evicted.
    pub max_crash_keys: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            max_requests: 16_384,
            max_bytes: 640 << 20,
            blob_bytes_per_day: 16 << 30,
            max_crash_keys: 250_000,
        }
    }
}
