//! Tests how admission control shares capacity between owners.

use futures_util::FutureExt;

use super::*;

const MIB: usize = 1 << 20;

fn enter(admission: &Admission, project: u64, sender: u64) -> Result<Ticket, Overload> {
    let mut ticket = admission.enter(Owner(sender))?;
    ticket.assign(Owner(project)).map(|()| ticket)
}

/// Takes tickets until one is refused.
fn flood(admission: &Admission, project: u64, sender: u64) -> Vec<Ticket> {
    std::iter::from_fn(|| enter(admission, project, sender).ok()).collect()
}

/// Simulates the passing of time by moving all recorded instants into the past.
fn pass_time(admission: &Admission, time: Duration) {
    let state = &mut *lock(&admission.0.state);
    state.arrivals.values_mut().chain(&mut state.last_outage).for_each(|instant| *instant -= time);
}

#[test]
fn a_flood_leaves_room_for_another_sender_and_another_project() {
    let admission = Admission::new(900, 320 * MIB);
    let floods =
        [flood(&admission, 1, 1), flood(&admission, 1, 2), flood(&admission, 1, 3), flood(&admission, 2, 4)];
    assert_eq!(floods.each_ref().map(Vec::len), [800, 47, 0, 47]);
    drop(floods);
    let state = lock(&admission.0.state);
    assert_eq!(
        (state.total.memory, state.senders.len() + state.projects.len() + state.arrivals.len()),
        (0, 0)
    );
}

#[test]
fn two_floods_end_up_with_equal_parts() {
    let admission = Admission::new(1700, 320 * MIB);
    let (mut first, mut second) = (flood(&admission, 1, 1), Vec::new());
    for _ in 0..2000 {
        first.pop();
        second.pop();
        first.extend(flood(&admission, 1, 1));
        second.extend(flood(&admission, 2, 2));
    }
    assert!(first.len().abs_diff(second.len()) <= 16, "{} and {}", first.len(), second.len());
}

#[tokio::test]
async fn a_stalled_upload_gives_way_once_another_needs_its_room() {
    let admission = Admission::new(100, 320 * MIB);
    assert!(admission.max_body_bytes() >= inquest_ingest_engine::limits::UPLOAD_BYTES);
    let mut stalled = enter(&admission, 1, 1).unwrap();
    stalled.grow_to(admission.max_body_bytes()).await.unwrap();
    assert_eq!((stalled.note_waiting(), stalled.grow_to(290 * MIB).await), (Ok(()), Err(Overload::Memory)));

    let mut other = enter(&admission, 2, 2).unwrap();
    other.grow_to(20 * MIB).await.unwrap();
    assert_eq!((stalled.note_waiting(), other.note_waiting()), (Err(Overload::Memory), Ok(())));
}

#[tokio::test]
async fn a_slow_upload_gives_way_to_a_smaller_one_of_another_owner_only() {
    for (project, sender, mib, gives_way) in
        [(2, 2, 150, true), (1, 2, 150, true), (1, 1, 150, false), (2, 2, 200, false)]
    {
        let admission = Admission::new(100, 320 * MIB);
        let (mut slow, mut other) =
            (enter(&admission, 1, 1).unwrap(), enter(&admission, project, sender).unwrap());
        slow.grow_to(200 * MIB).await.unwrap();
        assert_eq!(other.grow_to(mib * MIB).now_or_never(), None);
        assert_eq!(slow.note_waiting().is_err(), gives_way, "{project} {sender} {mib}");
        drop(other);
        assert_eq!(slow.note_waiting(), Ok(()));
    }
}

#[test]
fn congestion_limits_only_the_flooding_sender_and_an_outage_is_not_congestion() {
    let admission = Admission::new(16_384, 320 * MIB);
    let mut waiting = Vec::from_iter((0..2000).map(|_| enter(&admission, 1, 1).unwrap()));
    pass_time(&admission, CONGESTION_DELAY);
    assert_eq!(enter(&admission, 1, 1).err(), Some(Overload::Requests));
    assert!(enter(&admission, 2, 2).is_ok());

    let timed_out = Instant::now();
    admission.backlog().note_queued(Owner(1), 1);
    admission.note_bus_failure(timed_out);
    assert_eq!(enter(&admission, 1, 1).err(), Some(Overload::Requests));

    admission.note_bus_failure(Instant::now() + Duration::from_millis(1));
    assert!(enter(&admission, 1, 1).is_ok());
    pass_time(&admission, OUTAGE_TIME);
    waiting.truncate(100);
    assert_eq!(flood(&admission, 1, 1).len(), 348);
}

#[test]
fn one_project_cannot_fill_the_queue_and_a_full_queue_pauses_all() {
    let backlog = Backlog::default();
    let has_room = |project| backlog.check(Some(Owner(project))).is_ok();
    backlog.note_size(0, 9000);
    backlog.note_queued(Owner(2), 10);
    backlog.note_queued(Owner(1), 8000);
    assert_eq!([has_room(1), has_room(2)], [false, true]);
    backlog.note_size(7000, 9000);
    assert!(has_room(1));

    backlog.note_full();
    assert!(!has_room(2));
}
