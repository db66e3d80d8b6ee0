//! Triage: the changes that people make to buckets. A call that would change nothing does nothing, which makes retries
//! safe.

use std::time::Duration;

use inquest_bucket_engine::{BucketId, VariantId};
use inquest_platform::{Caller, Txn, failed_precondition, invalid_field, not_found};
use inquest_proto::names::{ProgramName, Programs, checked_id};
use inquest_proto::v1::{
    self, DataRequest, MergeBucketsRequest, Solution, WantedData, bucket::State, event::Data, token::Scope,
};
use tonic::{Response, Status};

use super::access::FoundBucket;
use crate::buckets::history::{Author, Change};
use crate::buckets::{Followups, UnitOfWork, commit, merge};
use crate::config::days;
use crate::records::{self, BUCKETS, Bucket, Stored, digest, parse_bucket_id, parse_variant_id};
use crate::{Service, present};

const MAX_TEXT_BYTES: usize = 2000;
/// The limit for a ticket, a URL or a path.
const MAX_LINE_BYTES: usize = 512;
const MAX_MERGED: usize = 100;
const MAX_FIX_VERSIONS: usize = 8;
const MAX_TICKETS: usize = 16;
const MAX_COMMENTS: u64 = 1000;
const MAX_WANTED_FILES: usize = 8;
const DEFAULT_WANTED_REPORTS: u32 = 3;
const MAX_WANTED_REPORTS: u32 = 20;
const DEFAULT_REQUEST_DAYS: u32 = 7;
const MAX_REQUEST_DAYS: u32 = 90;
const MAX_IGNORE_DAYS: u32 = 3650;

type Done = Result<(), Status>;

/// One triage call on a bucket.
pub(super) struct Triage<'t> {
    work: UnitOfWork,
    followups: Followups,
    txn: &'t mut Txn,
    /// The bucket that the call returns.
    id: BucketId,
    author: Author,
}

impl Service {
    pub(super) async fn triage(
        &self,
        caller: &Caller,
        name: &str,
        note: String,
        change: impl FnOnce(&mut Triage<'_>) -> Done + Send + 'static,
    ) -> Result<Response<v1::Bucket>, Status> {
        let found = self.find_bucket(caller, Scope::Write, name).await?;
        check_size("note", &note, MAX_TEXT_BYTES)?;
        let author =
            Author { token: caller.name().to_owned(), description: caller.description().to_owned(), note };
        let missing = not_found("bucket", name);
        let decided = self.write(move |service, txn| {
            let mut work = UnitOfWork::open(txn, &found.program, service.now())?;
            let id = work.resolve(txn, found.id())?.ok_or(missing)?;
            let mut triage = Triage { work, followups: Followups::default(), txn, id, author };
            change(&mut triage)?;
            let Triage { work, followups, id, .. } = triage;
            commit(service, txn, work, followups)?;
            Ok::<_, Status>(FoundBucket {
                bucket: Bucket::require(txn, &found.program, id)?,
                program: found.program,
            })
        });
        self.bucket_details(&decided.await?)
    }
}

/// Resolves the buckets that a request asks to merge away.
pub(super) async fn others(
    service: &Service,
    caller: &Caller,
    request: &MergeBucketsRequest,
) -> Result<Vec<(ProgramName, BucketId)>, Status> {
    caller.authorize(Scope::Write, Programs::parse_child(&request.name, BUCKETS)?.0.project())?;
    if !(1..=MAX_MERGED).contains(&request.others.len()) {
        return Err(invalid_field("others", format!("must name 1 to {MAX_MERGED} buckets")));
    }
    let mut others = Vec::new();
    for name in &request.others {
        let FoundBucket { program, bucket } = service.find_bucket(caller, Scope::Write, name).await?;
        others.push((program, bucket.id));
    }
    Ok(others)
}

impl Triage<'_> {
    pub(super) fn merge(&mut self, others: &[(ProgramName, BucketId)]) -> Done {
        let mut ids = Vec::new();
        for (program, other) in others {
            if *program != self.work.name {
                let problem = format!(
                    "{} belongs to the program {}, not to {}",
                    other,
                    program.id(),
                    self.work.name.id()
                );
                return Err(invalid_field("others", problem));
            }
            let other = self.work.resolve(self.txn, *other)?;
            ids.extend(other.filter(|other| *other != self.id && !ids.contains(other)));
        }
        if !ids.is_empty() {
            merge::merge(&mut self.work, self.txn, &mut self.followups, self.id, &ids, &self.author)?;
        }
        Ok(())
    }

    pub(super) fn split(&mut self, named: &[String]) -> Done {
        let (id, own) = (self.id, self.bucket()?.variants.clone());
        let (mut variants, mut elsewhere) = (Vec::new(), Vec::new());
        let unknown =
            |name: &str| invalid_field("variants", format!("{name:?} is not a variant of bucket {id}"));
        for name in named {
            let id = parse_variant_id(name.trim()).ok_or_else(|| unknown(name))?;
            if own.contains(&id) {
                variants.push(id);
            } else {
                let moved = self.work.variants.find(self.txn, id)?.filter(|it| it.record.is_pinned);
                elsewhere.push((moved.ok_or_else(|| unknown(name))?.bucket, name));
            }
        }
        if let Some((bucket, name)) = elsewhere.first() {
            // A retried call finds all the variants in the bucket that the first call moved them to.
            let is_retry = variants.is_empty() && elsewhere.iter().all(|(other, _)| other == bucket);
            self.id = *bucket;
            return if is_retry { Ok(()) } else { Err(unknown(name)) };
        }
        let variants: Vec<_> = own.into_iter().filter(|it| variants.contains(it)).collect();
        if variants.is_empty() {
            return Err(invalid_field("variants", "must name at least one"));
        }
        self.split_off(&variants, None)
    }

    pub(super) fn unmerge(&mut self, merged_id: &str) -> Done {
        let id = self.id;
        let unknown = || invalid_field("merged_id", format!("{merged_id:?} was not merged into {id}"));
        let former = parse_bucket_id(merged_id.trim()).ok_or_else(unknown)?;
        if self.bucket()?.merged_ids.contains(&former) {
            let variants = self.variants_from(former)?;
            return self.split_off(&variants, Some(former));
        }
        // A retried call finds that the bucket is already separate again.
        let restored = self.work.buckets.find(self.txn, former)?;
        restored
            .filter(|it| it.record.has_pins && it.merged_into.is_none() && former != id)
            .ok_or_else(unknown)?;
        self.id = former;
        Ok(())
    }

    /// Runs `change`, unless this is a retry: the bucket's most recent request id is the same as this one.
    pub(super) fn once(&mut self, request_id: &str, change: impl FnOnce(&mut Self) -> Done) -> Done {
        let (request, last) = (Some(digest(&[request_id])), &mut self.bucket()?.record.last_request);
        if !request_id.is_empty() && std::mem::replace(last, request) == request {
            return Ok(());
        }
        change(self)
    }

    fn split_off(&mut self, variants: &[VariantId], former: Option<BucketId>) -> Done {
        if variants.len() == self.bucket()?.variants.len() {
            return Err(failed_precondition(
                "NOTHING_WOULD_REMAIN",
                "at least one variant must stay in the bucket",
            ));
        }
        self.id = merge::split(
            &mut self.work,
            self.txn,
            &mut self.followups,
            self.id,
            variants,
            former,
            &self.author,
        )?;
        Ok(())
    }

    pub(super) fn resolve(&mut self, versions: &[String]) -> Done {
        if versions.len() > MAX_FIX_VERSIONS {
            return Err(invalid_field("versions", format!("there may be at most {MAX_FIX_VERSIONS}")));
        }
        let versions = versions
            .iter()
            .map(|it| checked_id("a version", it.trim()).map_err(|it| invalid_field("versions", it)));
        let fix = self.work.program.releases.fix(versions.collect::<Result<_, _>>()?, self.work.now);
        let bucket = self.bucket()?;
        if bucket.record.state() == State::Resolved
            && bucket.fix.as_ref().is_some_and(|it| it.versions == fix.versions && it.after == fix.after)
        {
            return Ok(());
        }
        let summary = match (&fix.versions[..], fix.after.as_str()) {
            ([], "") => "Resolved.".to_owned(),
            ([], after) => format!("Resolved in the version after {after}."),
            (versions, _) => format!("Resolved in {}.", versions.join(" and ")),
        };
        self.set_state(State::Resolved)?.fix = Some(fix);
        self.announce(Change::new(Data::BucketResolved, summary))
    }

    pub(super) fn ignore(&mut self, duration: Option<inquest_proto::Duration>) -> Done {
        let duration = duration.map(|it| checked_duration(it, MAX_IGNORE_DAYS)).transpose()?;
        let end = duration.map(|it| self.work.now + it.as_secs());
        let record = &self.bucket()?.record;
        if (record.state(), record.ignore_end_time) == (State::Ignored, end) {
            return Ok(());
        }
        self.set_state(State::Ignored)?.record.ignore_end_time = end;
        let summary = duration
            .map_or("Ignored.".into(), |it| format!("Ignored for {}.", humantime::format_duration(it)));
        self.announce(Change::new(Data::BucketIgnored, summary))
    }

    pub(super) fn reopen(&mut self) -> Done {
        if self.bucket()?.record.state() == State::Open {
            return Ok(());
        }
        self.set_state(State::Open)?;
        self.followups.candidates.insert(self.id);
        self.announce(Change::new(Data::BucketReopened, "Reopened."))
    }

    pub(super) fn link(&mut self, ticket: &str) -> Done {
        check_line("ticket", ticket)?;
        let tickets = &mut self.bucket()?.record.tickets;
        if tickets.iter().any(|known| known == ticket) {
            return Ok(());
        } else if tickets.len() >= MAX_TICKETS {
            return Err(failed_precondition(
                "TOO_MANY_TICKETS",
                format!("a bucket may have {MAX_TICKETS} tickets"),
            ));
        }
        tickets.push(ticket.to_owned());
        self.announce(Change::new(Data::BucketLinked, format!("Linked {ticket}")))
    }

    pub(super) fn unlink(&mut self, ticket: &str) -> Done {
        if self.bucket()?.record.tickets.extract_if(.., |known| known == ticket).count() == 0 {
            return Ok(());
        }
        self.announce(Change::new(Data::BucketUpdated, format!("Unlinked {ticket}")))
    }

    pub(super) fn assign(&mut self, assignee: &str) -> Done {
        if !assignee.is_empty() {
            check_line("assignee", assignee)?;
        }
        if std::mem::replace(&mut self.bucket()?.record.assignee, assignee.to_owned()) == assignee {
            return Ok(());
        }
        let summary =
            if assignee.is_empty() { "Unassigned.".to_owned() } else { format!("Assigned to {assignee}.") };
        self.announce(Change::new(Data::BucketUpdated, summary))
    }

    pub(super) fn comment(&mut self, text: &str, author: &str) -> Done {
        check_size("text", text, MAX_TEXT_BYTES)?;
        if text.is_empty() {
            return Err(invalid_field("text", "must not be empty"));
        } else if !author.is_empty() {
            check_line("author", author)?;
        }
        if self.bucket()?.record.comment_count >= MAX_COMMENTS {
            return Err(failed_precondition(
                "TOO_MANY_COMMENTS",
                format!("a bucket may have {MAX_COMMENTS} comments"),
            ));
        }
        let (actor, create_time) = (self.author.token.clone(), present::time(self.work.now));
        let comment = v1::Comment {
            text: text.to_owned(),
            author: author.to_owned(),
            actor,
            create_time,
            actor_description: self.author.description.clone(),
        };
        let record = &mut self.work.buckets.edit(self.txn, self.id)?.record;
        self.txn.put(records::comments(&self.work.name, self.id).number(record.comment_count), &comment);
        record.comment_count += 1;
        text.clone_into(&mut self.author.note);
        self.announce(Change::new(Data::BucketUpdated, "Commented."))
    }

    pub(super) fn request_data(
        &mut self,
        wanted: Option<WantedData>,
        count: u32,
        duration: Option<inquest_proto::Duration>,
    ) -> Done {
        let Some(wanted) = wanted else {
            let was_asked = self.bucket()?.record.data_request.take().is_some();
            return if was_asked {
                self.announce_to_clients("The request for data was withdrawn.")
            } else {
                Ok(())
            };
        };
        if wanted.files.len() > MAX_WANTED_FILES || (wanted.files.is_empty() && !wanted.full_dump) {
            return Err(invalid_field(
                "wanted_data",
                format!("must name a full dump or 1 to {MAX_WANTED_FILES} files"),
            ));
        } else if count > MAX_WANTED_REPORTS {
            return Err(invalid_field("count", format!("may be at most {MAX_WANTED_REPORTS}")));
        }
        wanted.files.iter().try_for_each(|file| check_line("wanted_data.files", file))?;
        let duration = duration.map(|it| checked_duration(it, MAX_REQUEST_DAYS)).transpose()?;
        let expire_time =
            present::time(self.work.now + duration.map_or(days(DEFAULT_REQUEST_DAYS), |it| it.as_secs()));
        let remaining_count = if count == 0 { DEFAULT_WANTED_REPORTS } else { count };
        let parts = wanted
            .full_dump
            .then_some("a full dump")
            .into_iter()
            .chain(wanted.files.iter().map(String::as_str));
        let clients = present::counted(remaining_count.into(), "report");
        let summary = format!("Asked for {} with the next {clients}.", parts.collect::<Vec<_>>().join(", "));
        self.bucket()?.record.has_requested_dump = false;
        let request = Some(DataRequest { wanted_data: Some(wanted), remaining_count, expire_time });
        let has_changed =
            std::mem::replace(&mut self.bucket()?.record.data_request, request.clone()) != request;
        if has_changed { self.announce_to_clients(&summary) } else { Ok(()) }
    }

    pub(super) fn set_solution(&mut self, solution: Option<Solution>) -> Done {
        if let Some(Solution { text, uri }) = &solution {
            check_size("solution.text", text, MAX_TEXT_BYTES)?;
            check_size("solution.uri", uri, MAX_LINE_BYTES)?;
            // Clients show the URI as a link.
            let is_address = ["http://", "https://"].iter().any(|scheme| uri.starts_with(scheme))
                && !uri.contains(|c: char| c.is_whitespace() || c.is_control());
            if !uri.is_empty() && !is_address {
                return Err(invalid_field(
                    "solution.uri",
                    "must be an address that starts with http:// or https://",
                ));
            } else if uri.is_empty() && text.trim().is_empty() {
                return Err(invalid_field("solution", "needs a text or an address"));
            }
        }
        let summary = if solution.is_some() { "Attached a solution." } else { "Removed the solution." };
        let has_changed =
            std::mem::replace(&mut self.bucket()?.record.solution, solution.clone()) != solution;
        if has_changed { self.announce_to_clients(summary) } else { Ok(()) }
    }

    /// The bucket's variants that came from the merged bucket `former`.
    fn variants_from(&mut self, former: BucketId) -> Result<Vec<VariantId>, Status> {
        let mut found = Vec::new();
        for variant in self.bucket()?.variants.clone() {
            if self.work.variants.get(self.txn, variant)?.former_buckets.contains(&former) {
                found.push(variant);
            }
        }
        if found.is_empty() {
            let problem = format!("the reports of {former} can no longer be separated from the others");
            return Err(failed_precondition("NOT_SEPARABLE", problem));
        }
        Ok(found)
    }

    fn bucket(&mut self) -> Result<&mut Bucket, Status> {
        Ok(self.work.buckets.edit(self.txn, self.id)?)
    }

    fn set_state(&mut self, state: State) -> Result<&mut Bucket, Status> {
        let bucket = self.bucket()?;
        bucket.record.set_state(state);
        (bucket.fix, bucket.spike, bucket.record.ignore_end_time) = (None, None, None);
        Ok(bucket)
    }

    /// Announces a change that also affects how ingest answers the bucket's crash keys.
    fn announce_to_clients(&mut self, summary: &str) -> Done {
        self.followups.advice.refresh_bucket(&mut self.work, self.txn, self.id)?;
        self.announce(Change::new(Data::BucketUpdated, summary))
    }

    fn announce(&mut self, change: Change) -> Done {
        self.followups.history.announce(self.id, change.by(&self.author));
        Ok(())
    }
}

fn check_size(field: &str, text: &str, limit: usize) -> Done {
    if text.len() > limit {
        Err(invalid_field(field, format!("may have at most {limit} bytes")))
    } else {
        Ok(())
    }
}

fn check_line(field: &str, text: &str) -> Done {
    if text.is_empty() || text.contains(char::is_control) {
        return Err(invalid_field(field, "must be one line, and not empty"));
    }
    check_size(field, text, MAX_LINE_BYTES)
}

fn checked_duration(duration: inquest_proto::Duration, max_days: u32) -> Result<Duration, Status> {
    let duration =
        inquest_proto::time::duration(duration).filter(|it| (1..=days(max_days)).contains(&it.as_secs()));
    duration.ok_or_else(|| invalid_field("duration", format!("must be from a second to {max_days} days")))
}
