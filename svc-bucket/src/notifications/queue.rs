//! The queue of pending deliveries, and the hourly limit on new ones.
//!
//! A delivery waits as a record rather than as a task, so that a long backoff does not occupy a worker. A notification
//! has one task, and only while one of its deliveries is due.

use std::collections::HashMap;
use std::time::Duration;

use inquest_bucket_engine::stats::HOUR_SECONDS;
use inquest_platform::{Result, Store, TaskQueue, Txn, blocking, ids};
use inquest_proto::names::{ProgramName, Programs, id_of};
use inquest_proto::v1::{Delivery, Notification, NotificationType, delivery::State};

use super::metrics;
use super::records::{DELIVERIES, PENDING, Pending, Window, delivery_key, project_of, window_key};
use crate::{Service, present};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// A task's input is the name of a notification.
pub(super) static SEND_TASKS: TaskQueue<String> = TaskQueue::new("sendings");

/// Stores a delivery to be attempted at `due_time`.
pub(super) fn schedule(txn: &mut Txn, delivery: Delivery, due_time: u64) -> Result<()> {
    store_pending(txn, delivery, Pending { due_time, ..Pending::default() })
}

/// Like [`schedule`], but also holds back the notification's other deliveries until that time.
pub(super) fn pause(txn: &mut Txn, delivery: Delivery, due_time: u64) -> Result<()> {
    store_pending(txn, delivery, Pending { due_time, pauses_others: true, ..Pending::default() })
}

fn store_pending(txn: &mut Txn, mut delivery: Delivery, timing: Pending) -> Result<()> {
    let key = delivery_key(PENDING, &delivery.name)?;
    let number = match txn.get::<Pending>(&key)? {
        Some(earlier) => earlier.number,
        None => txn.next_number()?,
    };
    delivery.set_state(State::Pending);
    delivery.next_attempt_time = present::time(timing.due_time);
    txn.put(delivery_key(DELIVERIES, &delivery.name)?, &delivery);
    let is_digest = delivery.r#type() == NotificationType::Digest;
    let Delivery { name, notification, .. } = delivery;
    txn.put(key, &Pending { delivery: name, notification, number, is_digest, ..timing });
    Ok(())
}

/// Stores a delivery that will not be attempted again.
pub(super) fn end(txn: &mut Txn, mut delivery: Delivery, state: State) -> Result<()> {
    delivery.set_state(state);
    delivery.next_attempt_time = None;
    txn.delete(delivery_key(PENDING, &delivery.name)?);
    txn.put(delivery_key(DELIVERIES, &delivery.name)?, &delivery);
    Ok(())
}

/// Queues a task to send the notification's due deliveries, unless one is already queued.
pub(super) fn wake(txn: &mut Txn, notification: &str) -> Result<()> {
    let (project, id) = (project_of(notification)?, id_of(notification));
    if !SEND_TASKS.is_queued_for_project(txn, &project, &id)? {
        SEND_TASKS.enqueue_for_project(txn, &project, &id, &notification.to_owned())?;
    }
    Ok(())
}

pub(super) async fn wake_when_due(service: Service) -> Result<()> {
    let mut clock_changes = service.config.clock.clock_changes();
    loop {
        let (store, now) = (service.store.clone(), service.now());
        let due = blocking(move || due_notifications(&store, now)).await?;
        if !due.is_empty() {
            service.write(move |_, txn| due.iter().try_for_each(|name| wake(txn, name))).await?;
        }
        let _ = tokio::time::timeout(CHECK_INTERVAL, clock_changes.changed()).await;
    }
}

fn due_notifications(store: &Store, now: u64) -> Result<Vec<String>> {
    let mut by_notification = HashMap::<String, Vec<Pending>>::new();
    for entry in store.scan_table::<Pending>(PENDING) {
        let (_, pending) = entry?;
        by_notification.entry(pending.notification.clone()).or_default().push(pending);
    }
    Ok(by_notification.into_values().filter_map(|all| next(all, now)).map(|due| due.notification).collect())
}

/// A notification's pending deliveries on this replica.
pub(super) fn pending_of(store: &Store, notification: &str) -> Result<Vec<Pending>> {
    let programs = Programs::All(project_of(notification)?);
    let all = store.scan_programs::<Pending>(&programs, PENDING).collect::<Result<Vec<_>>>()?;
    Ok(all.into_iter().map(|(_, pending)| pending).filter(|it| it.notification == notification).collect())
}

/// The pending delivery to attempt now, which is the oldest one that is due.
pub(super) fn next(pending: Vec<Pending>, now: u64) -> Option<Pending> {
    if pending.iter().any(|it| it.pauses_others && it.due_time > now) {
        return None;
    }
    pending.into_iter().filter(|it| it.due_time <= now).min_by_key(|it| it.number)
}

/// The notification's current rate limit window, or a new one if that has ended.
pub(super) fn window(service: &Service, txn: &Txn, notification: &str) -> Result<Window> {
    let now = service.now();
    if let Some(window) = txn.get::<Window>(&window_key(notification)?)?.filter(|it| now < it.end_time) {
        return Ok(window);
    }
    // Pending deliveries count against the new hour. Otherwise a destination would be flooded after an outage.
    let waiting = pending_of(&service.store, notification)?.iter().filter(|it| !it.is_digest).count();
    Ok(Window { end_time: now + HOUR_SECONDS, messages: waiting as u32, ..Window::default() })
}

/// Returns whether the hourly limit allows another message. If it does not, the message is counted in the hour's
/// digest.
pub(super) fn admit(
    service: &Service,
    txn: &mut Txn,
    notification: &Notification,
    program: &ProgramName,
    kind: NotificationType,
) -> Result<bool> {
    let mut window = window(service, txn, &notification.name)?;
    let has_room = window.messages < notification.messages_per_hour;
    if has_room {
        window.messages += 1;
    } else {
        let mut digest = match open_digest(txn, &window)? {
            Some(digest) => digest,
            None => Delivery {
                name: program.child(DELIVERIES, &ids::random()),
                notification: notification.name.clone(),
                r#type: NotificationType::Digest.into(),
                create_time: present::time(service.now()),
                ..Delivery::default()
            },
        };
        let left_out = digest.left_out.get_or_insert_default();
        *match kind {
            NotificationType::Regression => &mut left_out.regression_count,
            NotificationType::Spike => &mut left_out.spike_count,
            NotificationType::Verdict => &mut left_out.verdict_count,
            _ => &mut left_out.new_count,
        } += 1;
        window.digest.clone_from(&digest.name);
        schedule(txn, digest, window.end_time)?;
        let format = notification.format();
        txn.on_apply(move || metrics::count(format, "left_out", 1));
    }
    txn.put(window_key(&notification.name)?, &window);
    Ok(has_room)
}

/// The hour's digest, unless it was sent early on request, was erased, or moved to another replica in a restore.
fn open_digest(txn: &Txn, window: &Window) -> Result<Option<Delivery>> {
    if window.digest.is_empty() {
        return Ok(None);
    }
    let digest = txn.get::<Delivery>(&delivery_key(DELIVERIES, &window.digest)?)?;
    Ok(digest.filter(|it| it.next_attempt_time == present::time(window.end_time)))
}
