//! Decides which notifications an event should be delivered to.

use inquest_platform::{Result, Txn, ids};
use inquest_proto::Timestamp;
use inquest_proto::internal::v1::StoredNotification;
use inquest_proto::names::{ProgramName, id_of};
use inquest_proto::v1::{
    self, BucketChanged, Delivery, Notification, NotificationFilter, NotificationType, bucket, event::Data,
    investigation, notification::Format,
};

use super::records::{ANNOUNCEMENTS, Announcement, DELIVERIES, Issue, delivery_key, issue_key};
use super::{catalog, queue};
use crate::records::{Bucket, Stored, parse_bucket_id};
use crate::{Service, present};

/// An event that notifications may be sent for.
struct Notice<'e> {
    kind: NotificationType,
    bucket: &'e v1::Bucket,
    /// The environment of the hit that caused the event, if known.
    environment: &'e str,
    /// The event extends an earlier one to another environment or owner.
    has_spread: bool,
    investigation: &'e str,
    /// When the bucket regressed or began to spike.
    time: Option<Timestamp>,
}

/// Queues a delivery for each notification that wants this event.
pub(crate) fn handle_event(service: &Service, txn: &mut Txn, data: &Data) -> Result<()> {
    let Some(notice) = Notice::of(data) else { return Ok(()) };
    let program = ProgramName::of(&notice.bucket.name)?;
    let notifications = txn.scan::<StoredNotification>(&catalog::table(program.project()))?;
    let Some(id) = parse_bucket_id(&id_of(&notice.bucket.name)).filter(|_| !notifications.is_empty()) else {
        return Ok(());
    };
    let Some(stored) = Bucket::load(txn, &program, id)? else { return Ok(()) };
    let mut bucket = notice.bucket.clone();
    // An investigation holds the bucket as it was when it opened. The bucket may since have been merged, or gained
    // environments or owners.
    if notice.kind == NotificationType::Verdict {
        let survivor = stored.merged_into.map(|id| Bucket::require(txn, &program, id)).transpose()?;
        let current = present::bucket(txn, &program, survivor.as_ref().unwrap_or(&stored), &service.config)?;
        bucket.environments.extend(current.environments);
        bucket.owners.extend(current.owners);
        bucket.merged_ids = current.merged_ids;
        bucket.merged_ids.push(current.id);
    }
    let notice = Notice { bucket: &bucket, ..notice };
    for (_, notification) in notifications {
        queue_if_wanted(service, txn, &catalog::public(&notification), &notice, stored.record.create_time)?;
    }
    Ok(())
}

/// Queues a delivery if the notification's filter matches. `bucket_create_time` distinguishes the bucket from an
/// earlier one with the same id.
fn queue_if_wanted(
    service: &Service,
    txn: &mut Txn,
    notification: &Notification,
    notice: &Notice<'_>,
    bucket_create_time: u64,
) -> Result<()> {
    let (program, filter) =
        (ProgramName::of(&notice.bucket.name)?, notification.filter.clone().unwrap_or_default());
    let opens_issues = [Format::Github, Format::Gitlab].contains(&notification.format());
    let mut has_issue = false;
    if opens_issues {
        for id in [&id_of(&notice.bucket.name)].into_iter().chain(&notice.bucket.merged_ids) {
            has_issue |= txn.get::<Issue>(&issue_key(&program, id, &notification.destination))?.is_some();
        }
    }
    let completes_issue = has_issue && notice.kind == NotificationType::Verdict;
    if !completes_issue && !notice.matches(&filter, &program) {
        return Ok(());
    }

    // The same event always gives the same delivery id, so a repeated event is sent once. Notifications with the same
    // repository also share their ids, because they write to the same issue.
    let recipient = if opens_issues { &notification.destination } else { &notification.name };
    // A bucket is new only once, but may regress in two environments within a second.
    let environment = if notice.kind == NotificationType::New { "" } else { notice.environment };
    let occasion = format!(
        "{} {bucket_create_time} {} {environment}",
        notice.kind.word(),
        notice.time.unwrap_or_default().seconds
    );
    let id = ids::derived(&[recipient, &notice.bucket.name, &occasion, notice.investigation]);
    let name = program.child(DELIVERIES, &id);
    let announcement = delivery_key(ANNOUNCEMENTS, &name)?;
    if txn.get::<()>(&delivery_key(DELIVERIES, &name)?)?.is_some() || txn.get::<()>(&announcement)?.is_some()
    {
        return Ok(());
    }
    if notice.kind == NotificationType::New && !filter.environments.is_empty() {
        txn.put(announcement, &Announcement { bucket: notice.bucket.name.clone() });
    }
    // A verdict for an existing issue is exempt from the hourly limit, which has already limited the number of issues.
    if !completes_issue && !queue::admit(service, txn, notification, &program, notice.kind)? {
        return Ok(());
    }
    if opens_issues && !has_issue {
        let issue = Issue { bucket: notice.bucket.name.clone(), ..Issue::default() };
        txn.put(issue_key(&program, &id_of(&notice.bucket.name), &notification.destination), &issue);
    }
    let now = service.now();
    let delivery = Delivery {
        name,
        notification: notification.name.clone(),
        r#type: notice.kind.into(),
        bucket: notice.bucket.name.clone(),
        investigation: notice.investigation.to_owned(),
        environment: notice.environment.to_owned(),
        create_time: Some(Timestamp { seconds: now as i64, ..inquest_proto::time::now() }),
        ..Delivery::default()
    };
    queue::schedule(txn, delivery, now)?;
    queue::wake(txn, &notification.name)
}

impl<'e> Notice<'e> {
    fn of(data: &'e Data) -> Option<Self> {
        let plain = |kind| {
            Some(Self {
                kind,
                bucket: data.bucket()?,
                environment: "",
                has_spread: false,
                investigation: "",
                time: None,
            })
        };
        let changed = |kind, event: &'e BucketChanged| {
            let change = event.change.as_ref()?;
            Some(Self { environment: &change.environment, time: change.time, ..plain(kind)? })
        };
        match data {
            Data::BucketCreated(_) => plain(NotificationType::New),
            Data::BucketUpdated(event) => {
                let notice = match event.change.as_ref()?.extends.as_str() {
                    "bucket.created" => Self { time: None, ..changed(NotificationType::New, event)? },
                    "bucket.regressed" => changed(NotificationType::Regression, event)?,
                    "bucket.spiking" => changed(NotificationType::Spike, event)?,
                    _ => return None,
                };
                let is_open = matches!(notice.bucket.state(), bucket::State::Open | bucket::State::Regressed);
                is_open.then_some(Self { has_spread: true, ..notice })
            }
            Data::BucketRegressed(event) => changed(NotificationType::Regression, event),
            Data::BucketSpiking(event) => changed(NotificationType::Spike, event),
            Data::InvestigationFinished(event) => {
                let finished = event
                    .investigation
                    .as_ref()
                    .filter(|it| it.state() != investigation::State::Cancelled)?;
                Some(Self { investigation: &finished.name, ..plain(NotificationType::Verdict)? })
            }
            _ => None,
        }
    }

    fn matches(&self, filter: &NotificationFilter, program: &ProgramName) -> bool {
        let is_in = |wanted: &String| match self.environment {
            "" => self.bucket.environments.contains(wanted),
            environment => environment == wanted,
        };
        let is_owner = |wanted: &String| {
            let wanted = wanted.trim_start_matches('@');
            self.bucket.owners.iter().any(|owner| owner.trim_start_matches('@').eq_ignore_ascii_case(wanted))
        };
        // An extended event is delivered only if the filter could have rejected the original event.
        let part = if self.environment.is_empty() { &filter.owners } else { &filter.environments };
        (filter.types.is_empty() || filter.types().any(|kind| kind == self.kind))
            && (filter.programs.is_empty() || filter.programs.iter().any(|id| id == program.id()))
            && (filter.owners.is_empty() || filter.owners.iter().any(is_owner))
            && (filter.environments.is_empty() || filter.environments.iter().any(is_in))
            && !(self.has_spread && part.is_empty())
    }
}
