//! What is stored for deliveries. All but a [`Window`] lies under a program's keys, so it moves with its partition in a
//! restore, and goes with its program in an erasure.

use inquest_platform::{Key, Result};
use inquest_proto::names::{ProgramName, ProjectName};

use crate::records::row;

pub(super) const NOTIFICATIONS: &str = "notifications";
/// Holds `Delivery` messages, without their signatures.
pub(super) const DELIVERIES: &str = "deliveries";
pub(super) const PENDING: &str = "pending-deliveries";
pub(super) const ANNOUNCEMENTS: &str = "announcements";
pub(super) const ISSUES: &str = "issues";

/// Stands for a pending delivery, so that the timer need not read those that have ended.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Pending {
    #[prost(string, tag = "1")]
    pub(super) delivery: String,
    #[prost(string, tag = "2")]
    pub(super) notification: String,
    /// In seconds since 1970.
    #[prost(uint64, tag = "3")]
    pub(super) due_time: u64,
    /// Higher for one that was queued later.
    #[prost(uint64, tag = "4")]
    pub(super) number: u64,
    /// The destination has asked for a pause, so the notification's other deliveries wait for this one.
    #[prost(bool, tag = "5")]
    pub(super) pauses_others: bool,
    #[prost(bool, tag = "6")]
    pub(super) is_digest: bool,
}

/// What a notification has sent from this replica in the present hour.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Window {
    #[prost(uint64, tag = "1")]
    pub(super) end_time: u64,
    #[prost(uint32, tag = "2")]
    pub(super) messages: u32,
    #[prost(uint32, tag = "3")]
    pub(super) tests: u32,
    /// The name of the delivery that counts what is left out, once something is.
    #[prost(string, tag = "4")]
    pub(super) digest: String,
}

/// Says that a notification with a filter of environments has told of a bucket as new. Its key is that of the delivery,
/// which it outlasts.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Announcement {
    #[prost(string, tag = "1")]
    pub(super) bucket: String,
}

/// A bucket's issue in one repository. It is stored as soon as a delivery is queued that will open it. The sweep reads it
/// as an [`Announcement`], so the two share their first field.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Issue {
    #[prost(string, tag = "1")]
    pub(super) bucket: String,
    /// Set once it is known to be open.
    #[prost(uint64, optional, tag = "2")]
    pub(super) number: Option<u64>,
    /// The id of the delivery that last tried to open it.
    #[prost(string, tag = "3")]
    pub(super) opened_by: String,
    /// It has been made the bucket's ticket.
    #[prost(bool, tag = "4")]
    pub(super) is_linked: bool,
}

/// The key of a delivery's record in one of the tables.
pub(super) fn delivery_key(table: &str, delivery: &str) -> Result<Key> {
    let (program, id) = ProgramName::parse_child(delivery, DELIVERIES)?;
    Ok(row(&program, table, &id))
}

pub(super) fn notification_key(notification: &str) -> Result<Key> {
    project_key(NOTIFICATIONS, notification)
}

pub(super) fn window_key(notification: &str) -> Result<Key> {
    project_key("notification-windows", notification)
}

pub(super) fn issue_key(program: &ProgramName, bucket_id: &str, repository: &str) -> Key {
    row(program, ISSUES, bucket_id).text(repository)
}

pub(super) fn project_of(notification: &str) -> Result<ProjectName> {
    Ok(ProjectName::parse_child(notification, NOTIFICATIONS)?.0)
}

fn project_key(table: &str, notification: &str) -> Result<Key> {
    let (project, id) = ProjectName::parse_child(notification, NOTIFICATIONS)?;
    Ok(Key::of_project(&project, table).text(&id))
}
