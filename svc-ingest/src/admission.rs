//! Bounds the requests and the bytes that are under way. What does not fit is refused at once, and
//! never queued.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use inquest_proto::v1::refusal::Reason;

use crate::refusal::Refusal;

#[derive(Clone)]
pub(crate) struct Admission(Arc<Gauges>);

struct Gauges {
    requests: Gauge,
    bytes: Gauge,
}

struct Gauge {
    used: AtomicUsize,
    limit: usize,
}

/// One request's share, which is given back when this is dropped.
pub(crate) struct Ticket {
    gauges: Arc<Gauges>,
    bytes: usize,
}

impl Admission {
    pub(crate) fn new(max_requests: usize, max_bytes: usize) -> Self {
        let gauge = |limit| Gauge { used: AtomicUsize::new(0), limit };
        Self(Arc::new(Gauges { requests: gauge(max_requests), bytes: gauge(max_bytes) }))
    }

    pub(crate) fn under_way(&self) -> usize {
        self.0.requests.used.load(Relaxed)
    }

    pub(crate) fn enter(&self) -> Result<Ticket, Refusal> {
        if !self.0.requests.take(1) {
            return Err(Refusal::new(
                Reason::TooManyRequests,
                "too many requests are under way; retry later",
            ));
        }
        Ok(Ticket { gauges: self.0.clone(), bytes: 0 })
    }
}

impl Ticket {
    pub(crate) fn charge(&mut self, bytes: usize) -> Result<(), Refusal> {
        let gauge = &self.gauges.bytes;
        if self.bytes + bytes > gauge.limit {
            let problem =
                format!("the request is larger than the {} bytes that this server holds", gauge.limit);
            return Err(Refusal::new(Reason::TooLarge, problem));
        }
        if !gauge.take(bytes) {
            return Err(Refusal::new(Reason::TooManyBytes, "too many bytes are under way; retry later"));
        }
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.gauges.requests.used.fetch_sub(1, Relaxed);
        self.gauges.bytes.used.fetch_sub(self.bytes, Relaxed);
    }
}

impl Gauge {
    fn take(&self, amount: usize) -> bool {
        let add = |used| Some(used + amount).filter(|sum| *sum <= self.limit);
        self.used.fetch_update(Relaxed, Relaxed, add).is_ok()
    }
}
