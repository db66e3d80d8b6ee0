//! Summarises the deliveries of a notification, on one replica and across all replicas.

use inquest_platform::{FanOut, Result, Routing, Store, listing, newest_first};
use inquest_proto::Timestamp;
use inquest_proto::names::Programs;
use inquest_proto::v1::notification_status::State;
use inquest_proto::v1::{
    Delivery, GetNotificationRequest, ListDeliveriesRequest, ListDeliveriesResponse,
    ListNotificationsRequest, ListNotificationsResponse, Notification, NotificationStatus, delivery,
};
use tonic::Status;

use super::records::DELIVERIES;

listing!(ListDeliveries: ListDeliveriesRequest => ListDeliveriesResponse, deliveries: Delivery,
    |_, delivery| newest_first(delivery.create_time), sum total_size);

pub(super) fn routing() -> Routing {
    Routing::default()
        .listed::<ListDeliveries>()
        .merged("GetNotification", get)
        .merged("ListNotifications", list)
}

/// This replica's deliveries, newest first.
pub(super) fn deliveries(store: &Store, programs: &Programs) -> Result<Vec<Delivery>> {
    let all = store.scan_programs::<Delivery>(programs, DELIVERIES).map(|entry| Ok(entry?.1));
    let mut all = all.collect::<Result<Vec<_>>>()?;
    all.sort_by_key(|delivery| newest_first(delivery.create_time));
    Ok(all)
}

/// Sets a notification's status from those of `deliveries` that belong to it.
pub(super) fn with_status(mut notification: Notification, deliveries: &[Delivery]) -> Notification {
    let mut status = NotificationStatus { state: State::Idle.into(), ..NotificationStatus::default() };
    for delivery in deliveries.iter().filter(|it| it.notification == notification.name) {
        let (state, time) = (delivery.state(), delivery.last_attempt_time);
        let is_delivered = state == delivery::State::Delivered;
        let part = NotificationStatus {
            last_delivery_time: time.filter(|_| is_delivered),
            last_error: delivery.last_error.clone(),
            last_error_time: time.filter(|_| !delivery.last_error.is_empty()),
            pending_count: (state == delivery::State::Pending).into(),
            failed_count: (state == delivery::State::Failed).into(),
            left_out_count: delivery.left_out.filter(|_| !is_delivered).map_or(0, |it| it.total()),
            ..NotificationStatus::default()
        };
        add(&mut status, part);
    }
    notification.status = Some(status);
    notification
}

fn add(sum: &mut NotificationStatus, part: NotificationStatus) {
    let order = |time: Option<Timestamp>| time.map(|time| (time.seconds, time.nanos));
    if order(part.last_delivery_time) > order(sum.last_delivery_time) {
        sum.last_delivery_time = part.last_delivery_time;
    }
    if order(part.last_error_time) > order(sum.last_error_time) {
        (sum.last_error, sum.last_error_time) = (part.last_error, part.last_error_time);
    }
    sum.pending_count += part.pending_count;
    sum.failed_count += part.failed_count;
    sum.left_out_count += part.left_out_count;
    sum.set_state(match (order(sum.last_delivery_time), order(sum.last_error_time)) {
        (None, None) => State::Idle,
        (delivered, failed) if failed > delivered => State::Failing,
        _ => State::Working,
    });
}

/// The first replica's notification, with every replica's deliveries in its status.
async fn get(fan_out: FanOut, request: GetNotificationRequest) -> Result<Notification, Status> {
    let mut parts = fan_out.call_all::<_, Notification>(&request).await?.into_iter();
    let mut whole = parts.next().unwrap_or_default();
    parts.filter_map(|part| part.status).for_each(|part| add(whole.status.get_or_insert_default(), part));
    Ok(whole)
}

async fn list(
    fan_out: FanOut,
    request: ListNotificationsRequest,
) -> Result<ListNotificationsResponse, Status> {
    let mut parts = fan_out.call_all::<_, ListNotificationsResponse>(&request).await?.into_iter();
    let mut whole = parts.next().unwrap_or_default();
    for part in parts.flat_map(|part| part.notifications) {
        if let Some(known) = whole.notifications.iter_mut().find(|known| known.name == part.name) {
            add(known.status.get_or_insert_default(), part.status.unwrap_or_default());
        }
    }
    Ok(whole)
}
