//! The one guard against overload. Every request holds a [`Ticket`], and what does not fit is refused at once.
//!
//! It bounds the requests and the memory that are under way, and shares both out by one rule: an owner may hold at
//! most a multiple of what is still free. So an owner that is alone gets nearly everything, room is always left for
//! another, and owners that all want more end up with equal parts. The owners are projects, and within them senders.
//! A sender is a token at an address.
//!
//! While requests come faster than they are stored, each owner may have only a few waiting. The queue on the bus is
//! shared out by the same rule as memory (`backlog`).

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

/// The multiples of what is free that each kind of owner may hold. With the multiple N, it gets N/(N+1) of all.
const SENDER_MULTIPLE: f64 = 8.0;
const PROJECT_MULTIPLE: f64 = 16.0;
/// For a project's slow requests, so that they leave room for its quick ones.
const SLOW_PROJECT_MULTIPLE: f64 = 12.0;
const ANONYMOUS_MULTIPLE: f64 = 1.0 / 7.0;

/// What a request takes beside its body.
const REQUEST_BYTES: usize = 8 << 10;
/// The part of a body that goes to the bus is also held decoded, encoded and in the bus's buffer. The rest is blobs.
const COPIED_BYTES: usize = 256 << 10;
const COPIES: usize = 3;
/// A request with more bytes counts as slow.
const QUICK_BYTES: usize = 1 << 20;

/// The server is congested while a quick request has waited for this long.
const CONGESTION_DELAY: Duration = Duration::from_secs(1);
/// How many quick requests may then wait. They share each sync of the disk, so this keeps every core busy.
const CONGESTED_REQUESTS: usize = 512;
const MIN_CONGESTED_SHARE: usize = 16;
/// For how long after a failure of the bus a wait does not count as congestion.
const OUTAGE_TIME: Duration = Duration::from_secs(6);
/// How long an upload or a stream waits for room. Meanwhile, slow requests that are past their share give way.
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

/// One request's share, which is given back when this is dropped.
pub(crate) struct Ticket {
    admission: Admission,
    number: u64,
    claim: Claim,
}

#[derive(Clone, Copy)]
struct Claim {
    sender: Owner,
    /// `None` until the token is checked.
    project: Option<Owner>,
    /// A slow request waits for its client, is large or is part of a stream. Its age is no sign of congestion.
    is_slow: bool,
    bytes: usize,
}

#[derive(Default)]
struct State {
    total: Usage,
    /// A sender's slow and quick requests have separate shares.
    senders: HashMap<(Owner, bool), Usage>,
    projects: HashMap<Owner, Usage>,
    /// When each quick request came, oldest first.
    arrivals: BTreeMap<u64, Instant>,
    /// What each large request that waits for memory asks for, by its ticket's number.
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

    /// The largest body that fits while nothing else is under way.
    pub(crate) fn max_body_bytes(&self) -> usize {
        let room = (self.0.max_memory as f64 * SENDER_MULTIPLE / (SENDER_MULTIPLE + 1.0)) as usize;
        let room = room.saturating_sub(REQUEST_BYTES + 1);
        room.saturating_sub(COPIES * COPIED_BYTES).max(room / (COPIES + 1))
    }

    /// Admits a request whose token is not yet checked.
    pub(crate) fn enter(&self, sender: Owner) -> Result<Ticket, Overload> {
        self.admit(Claim { sender, project: None, is_slow: false, bytes: 0 })
    }

    /// Admits a message of a stream. It waits a little for room, which slows the stream's client down.
    pub(crate) async fn enter_stream(&self, sender: Owner, project: Owner) -> Result<Ticket, Overload> {
        retry_briefly(|| self.admit(Claim { sender, project: Some(project), is_slow: true, bytes: 0 })).await
    }

    /// Notes that a call of the bus, made at `started`, has failed. Requests that wait for the bus to come back are
    /// not too many for the processor. But if other reports were stored meanwhile, the bus is only slow.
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

    /// `state` includes the claim.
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
    /// The project that it counts against.
    pub(crate) fn project(&self) -> Owner {
        self.claim.project.unwrap_or(Owner::ANONYMOUS)
    }

    /// Counts the request against a project from now on.
    pub(crate) fn assign(&mut self, project: Owner) -> Result<(), Overload> {
        self.admission.0.backlog.check(Some(project))?;
        self.change(Claim { project: Some(project), ..self.claim })
    }

    /// Call this regularly while the client keeps the request waiting. It fails once others need the room.
    pub(crate) fn note_waiting(&mut self) -> Result<(), Overload> {
        self.change(Claim { is_slow: true, ..self.claim })?;
        if lock(&self.admission.0.state).should_yield(&self.claim) { Err(Overload::Memory) } else { Ok(()) }
    }

    /// Makes room for the request to hold this many bytes.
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
            // A request without a key must not be able to push others out.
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
    /// Whether another owner waits for memory, and would hold less than this claim's owner even if it got that.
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
