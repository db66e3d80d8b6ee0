//! Admission control, which is the service's only protection against overload. Every request holds a [`Ticket`], and a
//! request that does not fit is refused at once.
//!
//! Both the number of requests in flight and their memory are bounded, and both are shared by one rule: an owner may
//! hold at most a multiple of what is still free. So a single owner can use nearly everything, some capacity is always
//! left for a newcomer, and owners that all want more end up with equal shares. The owners are projects and, within
//! them, senders. A sender is a token at a client address.
//!
//! While requests arrive faster than they are stored, each owner may have only a few waiting. The queue on the bus is
//! shared by the same rule as memory (`backlog`).

mod backlog;
mod overload;
mod owner;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

pub(crate) use backlog::Backlog;
use inquest_platform::lock;
pub(crate) use overload::Overload;
pub(crate) use owner::Owner;
use tokio::time::Instant;

/// The multiple of the free capacity that each kind of owner may hold. A multiple of N allows N/(N+1) of the total.
const SENDER_MULTIPLE: f64 = 8.0;
const PROJECT_MULTIPLE: f64 = 16.0;
/// The multiple for a project's slow requests. It is lower, so that they leave capacity for the quick ones.
const SLOW_PROJECT_MULTIPLE: f64 = 12.0;
const ANONYMOUS_MULTIPLE: f64 = 1.0 / 7.0;

/// The memory that a request uses in addition to its body.
const REQUEST_BYTES: usize = 8 << 10;
/// Up to this much of a body goes to the bus, and is also held decoded, encoded and in the bus's buffer. Anything
/// larger is stored as blobs.
const COPIED_BYTES: usize = 256 << 10;
const COPIES: usize = 3;
/// A request with more bytes counts as slow.
const QUICK_BYTES: usize = 1 << 20;

/// The server is congested while a quick request has waited for this long.
const CONGESTION_DELAY: Duration = Duration::from_secs(1);
/// How many quick requests may wait during congestion. They share each disk sync, so this keeps every core busy.
const CONGESTED_REQUESTS: usize = 512;
const MIN_CONGESTED_SHARE: usize = 16;
/// For this long after a failure of the bus, waiting requests do not count as congestion.
const OUTAGE_TIME: Duration = Duration::from_secs(6);
/// How long an upload or a stream waits for capacity. Meanwhile, slow requests that exceed their share are refused.
const CAPACITY_TIMEOUT: Duration = Duration::from_secs(2);
const CAPACITY_POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(crate) struct Admission(Arc<Shared>);

struct Shared {
    max_requests: usize,
    max_memory: usize,
    backlog: Backlog,
    state: Mutex<State>,
}

/// One request's share of the capacity, which is released when the ticket is dropped.
pub(crate) struct Ticket {
    admission: Admission,
    number: u64,
    claim: Claim,
}

#[derive(Clone, Copy)]
struct Claim {
    sender: Owner,
    /// The project, or `None` until the token has been checked.
    project: Option<Owner>,
    /// Whether the request waits for its client, is large or is part of a stream. The age of such a request is not a
    /// sign of congestion.
    is_slow: bool,
    bytes: usize,
}

#[derive(Default)]
struct State {
    total: Usage,
    /// A sender's slow and quick requests have separate shares.
    senders: HashMap<(Owner, bool), Usage>,
    projects: HashMap<Owner, Usage>,
    /// The arrival time of each quick request, by ticket number, so oldest first.
    arrivals: BTreeMap<u64, Instant>,
    /// The claims of large requests that are waiting for memory, by ticket number.
    wanted: HashMap<u64, Claim>,
    tickets: u64,
    last_outage: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    requests: usize,
    quick_requests: usize,
    memory: usize,
}

impl Admission {
    pub(crate) fn new(max_requests: usize, max_memory: usize) -> Self {
        Self(Arc::new(Shared {
            max_requests,
            max_memory,
            backlog: Backlog::default(),
            state: Mutex::default(),
        }))
    }

    pub(crate) fn backlog(&self) -> &Backlog {
        &self.0.backlog
    }

    /// The largest body that fits when no other request is in flight.
    pub(crate) fn max_body_bytes(&self) -> usize {
        let room = (self.0.max_memory as f64 * SENDER_MULTIPLE / (SENDER_MULTIPLE + 1.0)) as usize;
        let room = room.saturating_sub(REQUEST_BYTES + 1);
        room.saturating_sub(COPIES * COPIED_BYTES).max(room / (COPIES + 1))
    }

    /// Admits a request whose token is not yet checked.
    pub(crate) fn enter(&self, sender: Owner) -> Result<Ticket, Overload> {
        self.admit(Claim { sender, project: None, is_slow: false, bytes: 0 })
    }

    /// Admits one message of a stream. It waits briefly for capacity, which slows the stream's client down.
    pub(crate) async fn enter_stream(&self, sender: Owner, project: Owner) -> Result<Ticket, Overload> {
        retry_briefly(|| self.admit(Claim { sender, project: Some(project), is_slow: true, bytes: 0 })).await
    }

    /// Records that a call to the bus, made at `started`, has failed. Requests that wait out an outage are not a sign
    /// of congestion. But if other reports were stored in the meantime, the bus is only slow, and this is not an
    /// outage.
    pub(crate) fn note_bus_failure(&self, started: Instant) {
        if !self.0.backlog.has_queued_since(started) {
            lock(&self.0.state).last_outage = Some(Instant::now());
        }
    }

    fn admit(&self, claim: Claim) -> Result<Ticket, Overload> {
        self.0.backlog.check(claim.project)?;
        let mut state = lock(&self.0.state);
        state.add(&claim);
        let checked = self.check_congestion(&state, &claim).and_then(|()| self.check_shares(&state, &claim));
        checked.inspect_err(|_| state.remove(&claim))?;
        state.tickets += 1;
        let number = state.tickets;
        if !claim.is_slow {
            state.arrivals.insert(number, Instant::now());
        }
        Ok(Ticket { admission: self.clone(), number, claim })
    }

    /// Checks that the claim's owners are within their shares. `state` already includes the claim.
    fn check_shares(&self, state: &State, claim: &Claim) -> Result<(), Overload> {
        let free_requests =
            self.0.max_requests.checked_sub(state.total.requests).ok_or(Overload::Requests)?;
        let free_memory = self.0.max_memory.checked_sub(state.total.memory).ok_or(Overload::Memory)?;
        let project = claim.project.map(|project| {
            let multiple = if claim.is_slow { SLOW_PROJECT_MULTIPLE } else { PROJECT_MULTIPLE };
            (
                state.projects[&project],
                if project == Owner::ANONYMOUS { ANONYMOUS_MULTIPLE } else { multiple },
            )
        });
        let sender = (state.senders[&(claim.sender, claim.is_slow)], SENDER_MULTIPLE);
        for (usage, multiple) in project.into_iter().chain([sender]) {
            if usage.requests > 1 && usage.requests as f64 > multiple * free_requests as f64 {
                return Err(Overload::Requests);
            } else if usage.memory as f64 > multiple * free_memory as f64 {
                return Err(Overload::Memory);
            }
        }
        Ok(())
    }

    fn check_congestion(&self, state: &State, claim: &Claim) -> Result<(), Overload> {
        let share = (CONGESTED_REQUESTS / state.projects.len().max(1)).max(MIN_CONGESTED_SHARE);
        let is_past_share = state.senders[&(claim.sender, claim.is_slow)].quick_requests > share - share / 8
            || claim.project.is_some_and(|project| state.projects[&project].quick_requests > share);
        let is_congested = || {
            state.arrivals.first_key_value().is_some_and(|(_, oldest)| oldest.elapsed() >= CONGESTION_DELAY)
                && state.last_outage.is_none_or(|retry| retry.elapsed() >= OUTAGE_TIME)
        };
        if !claim.is_slow && is_past_share && is_congested() { Err(Overload::Requests) } else { Ok(()) }
    }
}

impl Ticket {
    /// The project that the request is charged to.
    pub(crate) fn project(&self) -> Owner {
        self.claim.project.unwrap_or(Owner::ANONYMOUS)
    }

    /// Charges the request to a project from now on.
    pub(crate) fn assign(&mut self, project: Owner) -> Result<(), Overload> {
        self.admission.0.backlog.check(Some(project))?;
        self.change(Claim { project: Some(project), ..self.claim })
    }

    /// Marks the request as slow, and fails once others need its capacity. Call this regularly while waiting for the
    /// client.
    pub(crate) fn note_waiting(&mut self) -> Result<(), Overload> {
        self.change(Claim { is_slow: true, ..self.claim })?;
        if lock(&self.admission.0.state).should_yield(&self.claim) { Err(Overload::Memory) } else { Ok(()) }
    }

    /// Reserves memory for the request to hold this many bytes.
    pub(crate) async fn grow_to(&mut self, bytes: usize) -> Result<(), Overload> {
        if bytes <= self.claim.bytes {
            return Ok(());
        }
        let claim = Claim { bytes, is_slow: self.claim.is_slow || bytes > QUICK_BYTES, ..self.claim };
        if !claim.is_slow {
            return self.change(claim);
        }
        let grown = retry_briefly(|| {
            let changed = self.change(claim);
            // An unauthenticated request must not be able to push others out.
            if changed == Err(Overload::Memory) && bytes > QUICK_BYTES && self.project() != Owner::ANONYMOUS {
                lock(&self.admission.0.state).wanted.insert(self.number, claim);
            }
            changed
        });
        let grown = grown.await;
        lock(&self.admission.0.state).wanted.remove(&self.number);
        grown
    }

    fn change(&mut self, claim: Claim) -> Result<(), Overload> {
        let mut state = lock(&self.admission.0.state);
        if claim.is_slow {
            state.arrivals.remove(&self.number);
        }
        state.add(&claim);
        state.remove(&self.claim);
        let mut checked = self.admission.check_shares(&state, &claim);
        if self.claim.project.is_none() {
            checked = checked.and_then(|()| self.admission.check_congestion(&state, &claim));
        }
        match checked {
            Ok(()) => self.claim = claim,
            Err(_) => {
                state.add(&self.claim);
                state.remove(&claim);
            }
        }
        checked
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = lock(&self.admission.0.state);
        state.remove(&self.claim);
        state.arrivals.remove(&self.number);
        state.wanted.remove(&self.number);
    }
}

impl State {
    /// Whether another owner is waiting for memory, and would still hold less than this claim's owner after getting it.
    fn should_yield(&self, claim: &Claim) -> bool {
        let of_project =
            |claim: &Claim| claim.project.and_then(|it| self.projects.get(&it)).map_or(0, |it| it.memory);
        let of_sender = |claim: &Claim| self.senders.get(&(claim.sender, true)).map_or(0, |it| it.memory);
        self.wanted.values().any(|other| match other.project == claim.project {
            true => of_sender(other) + other.memory() < of_sender(claim),
            false => of_project(other) + other.memory() < of_project(claim),
        })
    }

    fn add(&mut self, claim: &Claim) {
        let project = claim.project.map(|project| self.projects.entry(project).or_default());
        let sender = self.senders.entry((claim.sender, claim.is_slow)).or_default();
        for usage in project.into_iter().chain([sender, &mut self.total]) {
            usage.requests += 1;
            usage.quick_requests += usize::from(!claim.is_slow);
            usage.memory += claim.memory();
        }
    }

    fn remove(&mut self, claim: &Claim) {
        let is_last = |usage: &mut Usage| {
            usage.requests -= 1;
            usage.quick_requests -= usize::from(!claim.is_slow);
            usage.memory -= claim.memory();
            usage.requests == 0
        };
        is_last(&mut self.total);
        if self.senders.get_mut(&(claim.sender, claim.is_slow)).is_some_and(is_last) {
            self.senders.remove(&(claim.sender, claim.is_slow));
        }
        if let Some(project) = claim.project
            && self.projects.get_mut(&project).is_some_and(is_last)
        {
            self.projects.remove(&project);
        }
    }
}

impl Claim {
    fn memory(&self) -> usize {
        REQUEST_BYTES + self.bytes + COPIES * self.bytes.min(COPIED_BYTES)
    }
}

async fn retry_briefly<T>(mut attempt: impl FnMut() -> Result<T, Overload>) -> Result<T, Overload> {
    let mut first_failure = None;
    loop {
        match attempt() {
            Err(_) if first_failure.get_or_insert_with(Instant::now).elapsed() < CAPACITY_TIMEOUT => {
                tokio::time::sleep(CAPACITY_POLL_INTERVAL).await;
            }
            outcome => return outcome,
        }
    }
}

#[cfg(test)]
mod tests;
