//! Validates a notification that a caller wants to add.

use inquest_platform::invalid_field;
use inquest_proto::v1::{Notification, NotificationFilter, NotificationType, notification::Format};
use tonic::Status;

use super::{NotificationConfig, formats::Destination};

const DEFAULT_MESSAGES_PER_HOUR: u32 = 30;
const MAX_MESSAGES_PER_HOUR: u32 = 1000;
const MAX_FILTER_VALUES: usize = 50;
const MAX_TEXT_BYTES: usize = 200;
const MAX_SECRET_BYTES: usize = 1024;

/// Returns the notification with its defaults and its destination filled in.
pub(super) fn notification(config: &NotificationConfig, given: Notification) -> Result<Notification, Status> {
    if Format::try_from(given.format).is_err() {
        return Err(invalid_field("notification.format", "is not one that this server knows"));
    }
    if given.messages_per_hour > MAX_MESSAGES_PER_HOUR {
        return Err(invalid_field(
            "notification.messages_per_hour",
            format!("may be at most {MAX_MESSAGES_PER_HOUR}"),
        ));
    }
    line("notification.description", &given.description, MAX_TEXT_BYTES)?;
    line("notification.secret", given.secret.trim(), MAX_SECRET_BYTES)?;
    let mut notification = Notification {
        format: given.implied_format().into(),
        secret: given.secret.trim().to_owned(),
        filter: Some(filter(given.filter.clone().unwrap_or_default())?),
        status: None,
        ..given
    };
    if notification.messages_per_hour == 0 {
        notification.messages_per_hour = DEFAULT_MESSAGES_PER_HOUR;
    }
    notification.destination = Destination::of(config, &notification)?.to_string();
    Ok(notification)
}

fn filter(filter: NotificationFilter) -> Result<NotificationFilter, Status> {
    let NotificationFilter { programs, environments, owners, types } = &filter;
    for (field, values) in [("programs", programs), ("environments", environments), ("owners", owners)] {
        let field = format!("notification.filter.{field}");
        if values.len() > MAX_FILTER_VALUES || values.iter().any(|value| value.trim().is_empty()) {
            return Err(invalid_field(
                &field,
                format!("must be at most {MAX_FILTER_VALUES} names, none of them empty"),
            ));
        }
        values.iter().try_for_each(|value| line(&field, value, MAX_TEXT_BYTES))?;
    }
    let is_selectable = |number: &i32| NotificationType::SELECTABLE.map(i32::from).contains(number);
    if types.len() > MAX_FILTER_VALUES || !types.iter().all(is_selectable) {
        return Err(invalid_field(
            "notification.filter.types",
            "may name only new, regression, spike and verdict",
        ));
    }
    Ok(filter)
}

fn line(field: &str, text: &str, max_bytes: usize) -> Result<(), Status> {
    match text.len() > max_bytes || text.contains(char::is_control) {
        true => Err(invalid_field(field, format!("must be one line of at most {max_bytes} bytes"))),
        false => Ok(()),
    }
}
