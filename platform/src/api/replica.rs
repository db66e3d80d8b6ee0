//! Implements the internal `ReplicaService`, through which operations and erasures reach this process.

use inquest_proto::{
    Empty,
    internal::v1::{
        DescribeRequest, DescribeResponse, EraseRequest, Findings, Items, ListLettersRequest, ScrubRequest,
        ScrubResponse, SettleLetterRequest, SnapshotRequest, StageRequest, SwitchRequest,
        replica_service_server::ReplicaService,
    },
    v1::{self, ClearDamageRequest, ListDeadLettersResponse, replica::State},
};
use tonic::{Request, Response, Status, Streaming};

use crate::{
    Caller, Key, Platform, Result, ResultStream, backup, blocking,
    bus::TOPICS,
    consume::{DeadLetter, PUBLISHERS},
    erasure, failed_precondition,
    hosting::{self, Hosted},
    metrics, not_found,
    replica::PARTITIONS,
};

const MAX_REASON_BYTES: usize = 1000;
/// The most dead letters that one replica lists. Older letters appear once newer letters are replayed or deleted.
const MAX_LISTED_LETTERS: usize = 10_000;

type CallResult<T> = Result<Response<T>, Status>;

pub(super) struct ReplicaApi(pub(super) Platform);

#[tonic::async_trait]
impl ReplicaService for ReplicaApi {
    type SnapshotStream = ResultStream<Items>;

    async fn describe(&self, request: Request<DescribeRequest>) -> CallResult<DescribeResponse> {
        let (hosted, count) = (self.hosted(&from_service(request)?.service)?, self.0.replica().count());
        Ok(Response::new(blocking(move || describe(hosted, count)).await?))
    }

    async fn list_letters(
        &self,
        request: Request<ListLettersRequest>,
    ) -> CallResult<ListDeadLettersResponse> {
        let service = from_service(request)?.service;
        let (store, ordinal) = (self.hosted(&service)?.store, self.0.replica().ordinal());
        let present = move |(_, mut letter): (Key, DeadLetter)| {
            letter.reason.truncate(letter.reason.floor_char_boundary(MAX_REASON_BYTES));
            v1::DeadLetter {
                name: format!("services/{service}/deadLetters/{service}-{ordinal}-{}", letter.number),
                source: letter.source,
                subject: letter.message.subject,
                reason: letter.reason,
                create_time: letter.time,
                size_bytes: letter.message.payload.len() as u64,
            }
        };
        let listed = blocking(move || {
            store
                .scan(&DeadLetter::table())
                .rev()
                .take(MAX_LISTED_LETTERS)
                .map(|it| it.map(&present))
                .collect::<Result<_>>()
        });
        Ok(Response::new(ListDeadLettersResponse { dead_letters: listed.await?, ..Default::default() }))
    }

    async fn settle_letter(&self, request: Request<SettleLetterRequest>) -> CallResult<Empty> {
        let SettleLetterRequest { service, number, replay } = from_service(request)?;
        let (hosted, key) = (self.hosted(&service)?, DeadLetter::table().number(number));
        if let Some(reason) = hosted.suspension.map(|suspension| suspension.message) {
            return Err(Status::unavailable(reason));
        }
        let (mut txn, id) =
            (hosted.store.begin().await, format!("{service}-{}-{number}", self.0.replica().ordinal()));
        let letter: DeadLetter = txn.get(&key)?.ok_or_else(|| not_found("dead letter", &id))?;
        letter.remove(&mut txn)?;
        if replay {
            letter.replay(&mut txn)?;
        }
        txn.commit().await?;
        Ok(Response::new(Empty {}))
    }

    async fn clear_damage(&self, request: Request<ClearDamageRequest>) -> CallResult<Empty> {
        let damage = from_service(request).map(|_| self.0.damage())?;
        blocking(move || damage.clear()).await?;
        Ok(Response::new(Empty {}))
    }

    async fn snapshot(&self, request: Request<SnapshotRequest>) -> CallResult<Self::SnapshotStream> {
        Ok(Response::new(backup::snapshot(self.hosted(&from_service(request)?.service)?).await?))
    }

    async fn stage(&self, request: Request<Streaming<StageRequest>>) -> CallResult<Empty> {
        let mut requests = from_service(request)?;
        let first = requests.message().await?.unwrap_or_default();
        let hosted = self.hosted(first.part.as_ref().map_or("", |part| &part.service))?;
        backup::stage(&hosted, self.0.replica(), first, requests).await.map(|()| Response::new(Empty {}))
    }

    async fn erase(&self, request: Request<EraseRequest>) -> CallResult<Findings> {
        let EraseRequest { service, record } = from_service(request)?;
        let hosted = self.hosted_and_active(&service)?;
        Ok(Response::new(erasure::replica::erase(&self.0, &hosted, record.unwrap_or_default()).await?))
    }

    async fn scrub(&self, request: Request<ScrubRequest>) -> CallResult<ScrubResponse> {
        let ScrubRequest { service, record, blobs } = from_service(request)?;
        let (hosted, record) = (self.hosted_and_active(&service)?, record.unwrap_or_default());
        let blobs_in_use = erasure::replica::scrub(&self.0, &hosted, &record, blobs).await?;
        Ok(Response::new(ScrubResponse { blobs_in_use }))
    }

    async fn switch(&self, request: Request<SwitchRequest>) -> CallResult<Empty> {
        match hosting::switch(&self.hosted(&from_service(request)?.service)?.directory)? {
            true => Ok(Response::new(Empty {})),
            false => {
                Err(failed_precondition("NOT_STAGED", "the replica has lost its staged data; restore again"))
            }
        }
    }
}

impl ReplicaApi {
    fn hosted_and_active(&self, service: &str) -> Result<Hosted, Status> {
        let hosted = self.hosted(service)?;
        hosted
            .suspension
            .clone()
            .map_or(Ok(hosted), |suspension| Err(Status::unavailable(suspension.message)))
    }

    fn hosted(&self, service: &str) -> Result<Hosted, Status> {
        self.0
            .hosting
            .get(service)
            .ok_or_else(|| Status::unavailable(format!("{service} is no longer running on this replica")))
    }
}

fn from_service<T>(request: Request<T>) -> Result<T, Status> {
    let (caller, message) = Caller::of(request)?;
    caller.require_service().map(|()| message)
}

fn describe(
    Hosted { store, options, desired, suspension, .. }: Hosted,
    configured_count: u32,
) -> Result<DescribeResponse> {
    let (held, logs) = (store.replica(), TOPICS.map(|topic| [store.name(), topic.short_name()]));
    let replica = v1::Replica {
        state: if suspension.is_some() { State::Resting } else { State::Serving }.into(),
        rest_reason: suspension.as_ref().map(|suspension| suspension.reason).unwrap_or_default().into(),
        problem: suspension.map(|suspension| suspension.message).unwrap_or_default(),
        version: env!("CARGO_PKG_VERSION").into(),
        partition_count: (0..PARTITIONS).filter(|partition| held.owns(*partition)).count() as u32,
        handled_count: logs.iter().map(|labels| metrics::HANDLED.with_label_values(labels).get()).sum(),
        lag_count: logs.iter().map(|labels| metrics::LAG.with_label_values(labels).get() as u64).sum(),
        task_count: store.queue_lengths().into_iter().map(|(_, length)| length as u64).sum(),
        dead_letter_count: store.scan::<()>(&DeadLetter::table()).count() as u64,
        damage: options.damage.list()?,
        ..v1::Replica::default()
    };
    let (snapshot, mut has_data) = (store.snapshot(), false);
    for partition in 0..PARTITIONS {
        let is_watermark = |key: &Key| key.0.starts_with(&Key::in_partition(partition, PUBLISHERS).0);
        let mut keys = snapshot.scan(&Key(vec![partition])).map(|entry| entry.map(|(key, _)| key));
        has_data |= keys.find(|key| !key.as_ref().is_ok_and(is_watermark)).transpose()?.is_some();
    }
    let pause = desired.and_then(|desired| desired.pause).unwrap_or_default();
    Ok(DescribeResponse {
        replica: Some(replica),
        format_version: options.format_version,
        pause,
        configured_count,
        stored_count: held.count(),
        has_data,
    })
}
