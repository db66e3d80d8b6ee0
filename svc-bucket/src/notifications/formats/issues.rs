//! Opens one issue for each bucket in a repository, and adds later events to it as comments.

use inquest_platform::outbound::Failure;
use inquest_platform::{Error, Key, Txn};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::bucket_service_client::BucketServiceClient;
use inquest_proto::v1::{Bucket, LinkTicketRequest, NotificationMessage, NotificationType};

use tonic::Code;

use super::tracker::Tracker;
use crate::Service;
use crate::notifications::Notifier;
use crate::notifications::records::{DELIVERIES, Issue, issue_key};
use crate::notifications::wording::{Wording, one_line};
use crate::records::{digest, row};

/// GitLab allows 255 characters, and GitHub 256.
const MAX_TITLE_CHARS: usize = 255;

/// Opens or comments on the bucket's issue, and returns the issue's URL.
pub(super) async fn post(
    notifier: &Notifier,
    tracker: &Tracker,
    message: &NotificationMessage,
) -> Result<String, Failure> {
    let Some(bucket) = &message.bucket else {
        return match message.r#type() {
            NotificationType::Test => tracker.newest().await.map(|_| String::new()),
            _ => tracker.open(&title(message), &markdown(message)).await.map(|number| tracker.page(number)),
        };
    };
    let locks = &*notifier.issue_locks;
    let _guard = locks[digest(&[&tracker.repository, &bucket.name]) as usize % locks.len()].lock().await;
    let mut record = Record::load(&notifier.service, tracker, bucket, &message.id).map_err(storage)?;
    let number = match record.issue.number {
        Some(number) => number,
        None => open_once(tracker, &mut record, message).await?,
    };
    let page = tracker.page(number);
    if !record.issue.is_linked {
        link(&notifier.service, bucket, &page).await?;
        record.issue.is_linked = true;
        record.save().await?;
    }
    if message.r#type() != NotificationType::New && record.issue.opened_by != message.id {
        tracker.comment(number, &markdown(message)).await?;
    }
    Ok(page)
}

/// Opens an issue at most once. Neither API has idempotency keys, so the issue's text ends with a marker. If the
/// response to an earlier attempt was lost, the issue is found by that marker.
async fn open_once(
    tracker: &Tracker,
    record: &mut Record<'_>,
    message: &NotificationMessage,
) -> Result<u64, Failure> {
    let marker = |delivery: &str| format!("<!-- inquest:{delivery} -->");
    let mut found = None;
    if !record.issue.opened_by.is_empty() {
        let earlier = marker(&record.issue.opened_by);
        found = tracker.newest().await?.into_iter().rfind(|(_, text)| text.trim_end().ends_with(&earlier));
    }
    let number = match found {
        Some((number, _)) => number,
        None => {
            record.issue.opened_by.clone_from(&message.id);
            record.save().await?;
            tracker
                .open(&title(message), &format!("{}\n\n{}", markdown(message), marker(&message.id)))
                .await?
        }
    };
    record.issue.number = Some(number);
    record.save().await.map(|()| number)
}

async fn link(service: &Service, bucket: &Bucket, page: &str) -> Result<(), Failure> {
    let request =
        LinkTicketRequest { name: bucket.name.clone(), ticket: page.to_owned(), note: String::new() };
    match BucketServiceClient::new(service.platform.connection()).link_ticket(request).await {
        // If the bucket was deleted or has too many tickets, the issue stays unlinked.
        Err(status) if ![Code::NotFound, Code::FailedPrecondition].contains(&status.code()) => {
            Err(Failure::temporary(format!("{page} cannot be linked: {}", status.message())))
        }
        _ => Ok(()),
    }
}

/// The stored state of a bucket's issue while a delivery updates it.
struct Record<'s> {
    service: &'s Service,
    key: Key,
    delivery: Key,
    issue: Issue,
}

impl<'s> Record<'s> {
    /// Finds the bucket's issue. It may also be the issue of a bucket that was merged into this one, or a ticket that
    /// someone linked.
    fn load(service: &'s Service, tracker: &Tracker, bucket: &Bucket, delivery: &str) -> Result<Self, Error> {
        let program = ProgramName::of(&bucket.name)?;
        let key = |id| issue_key(&program, id, &tracker.repository);
        let mut known = Vec::new();
        for id in [&bucket.id].into_iter().chain(&bucket.merged_ids) {
            known.extend(service.store.get::<Issue>(&key(id))?);
        }
        let linked = bucket.tickets.iter().find_map(|ticket| tracker.number_of(ticket));
        known.extend(linked.map(|number| Issue {
            number: Some(number),
            is_linked: true,
            ..Issue::default()
        }));
        let best = known.into_iter().min_by_key(|issue| (issue.number.is_none(), issue.opened_by.is_empty()));
        let issue = Issue { bucket: bucket.name.clone(), ..best.unwrap_or_default() };
        Ok(Self { service, key: key(&bucket.id), delivery: row(&program, DELIVERIES, delivery), issue })
    }

    /// Stores nothing if the delivery has been erased with its program meanwhile.
    async fn save(&self) -> Result<(), Failure> {
        let (key, delivery, issue) = (self.key.clone(), self.delivery.clone(), self.issue.clone());
        let save = move |_: &Service, txn: &mut Txn| {
            if txn.get::<()>(&delivery)?.is_some() {
                txn.put(key, &issue);
            }
            Ok(())
        };
        self.service.write(save).await.map_err(storage)
    }
}

fn storage(error: Error) -> Failure {
    Failure::temporary(error.to_string())
}

/// The issue's title. Titles have no markup, but GitLab finds mentions in them, so a zero-width space is added after
/// each `@`.
fn title(message: &NotificationMessage) -> String {
    let title = match &message.bucket {
        Some(bucket) => one_line(&format!("{}: {}", bucket.program, bucket.signature)),
        None => Wording::of(message, str::to_owned).title,
    };
    title.replace('@', "@\u{200b}").chars().take(MAX_TITLE_CHARS).collect()
}

/// The message in Markdown. Users' text is formatted as code, in which neither service interprets markup, mentions,
/// references or commands.
fn markdown(message: &NotificationMessage) -> String {
    let Wording { title, facts } = Wording::of(message, |text| format!("`{}`", text.replace('`', "'")));
    let facts: Vec<_> = facts.iter().map(|(name, value)| format!("- **{name}:** {value}")).collect();
    match message.console_uri.as_str() {
        "" => format!("{title}\n\n{}", facts.join("\n")),
        page => format!("{title}\n\n{}\n\n[Open in Inquest](<{page}>)", facts.join("\n")),
    }
}
