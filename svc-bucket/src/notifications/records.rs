//! The stored records of deliveries.
//!
//! All but [`Window`] are stored under a program's keys, so they move with the program's partition in a restore, and
//! are erased with the program.

use inquest_platform::{Key, Result};
use inquest_proto::names::{ProgramName, ProjectName};

use crate::records::row;

pub(super) const NOTIFICATIONS: &str = "notifications";
/// The table of `Delivery` messages, which are stored without their bucket signatures.
pub(super) const DELIVERIES: &str = "deliveries";
pub(super) const PENDING: &str = "pending-deliveries";
pub(super) const ANNOUNCEMENTS: &str = "announcements";
pub(super) const ISSUES: &str = "issues";

/// An index entry for a pending delivery, so that the timer does not have to read the finished ones.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Pending {
    #[prost(string, tag = "1")]
    pub(super) delivery: String,
    #[prost(string, tag = "2")]
    pub(super) notification: String,
    /// When to attempt the delivery, in seconds since 1970.
    #[prost(uint64, tag = "3")]
    pub(super) due_time: u64,
    /// A sequence number. Deliveries that were queued later have higher numbers.
    #[prost(uint64, tag = "4")]
    pub(super) number: u64,
    /// The destination has sent `Retry-After`, so the notification's other deliveries wait for this one.
    #[prost(bool, tag = "5")]
    pub(super) pauses_others: bool,
    #[prost(bool, tag = "6")]
    pub(super) is_digest: bool,
}

/// How much a notification has sent from this replica in the current hour.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Window {
    #[prost(uint64, tag = "1")]
    pub(super) end_time: u64,
    #[prost(uint32, tag = "2")]
    pub(super) messages: u32,
    #[prost(uint32, tag = "3")]
    pub(super) tests: u32,
    /// The name of the delivery that counts the messages over the limit. Empty until there is one.
    #[prost(string, tag = "4")]
    pub(super) digest: String,
}

/// Records that a notification with an environment filter has announced a bucket as new. It has the same id as the
/// delivery, and is stored for longer.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Announcement {
    #[prost(string, tag = "1")]
    pub(super) bucket: String,
}

/// A bucket's issue in one repository. It is stored as soon as the delivery that will open it is queued. The sweep
/// reads it as an [`Announcement`], so the two must have the same first field.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Issue {
    #[prost(string, tag = "1")]
    pub(super) bucket: String,
    /// Set once the issue is known to exist.
    #[prost(uint64, optional, tag = "2")]
    pub(super) number: Option<u64>,
    /// The id of the delivery that last tried to open the issue.
    #[prost(string, tag = "3")]
    pub(super) opened_by: String,
    /// The issue has been linked to the bucket as a ticket.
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
