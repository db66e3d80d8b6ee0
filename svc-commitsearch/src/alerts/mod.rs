//! Ranks commits for Alertmanager's alerts, which arrive through `alertmanager` and `intake`. Each alert's suspects are
//! sent once: as an event, and to the program's webhook (`webhook_sender`).

mod alertmanager;
mod intake;
mod tags;
mod webhook_sender;

use std::cmp::Reverse;

pub use alertmanager::routes;
use inquest_platform::{Key, Result, Store, Task, TaskQueue, Txn};
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::time::now;
use inquest_proto::v1::event::Data;
use inquest_proto::v1::{Alert, AlertRanked, CommitRanking, StageOutcome};
use tonic::Status;
pub(crate) use webhook_sender::WebhookSender;

use crate::lineage::time_key;
use crate::present::no_ranking;
use crate::search::Search;
use crate::{DEFAULT_SUSPECTS, Error, Service, catalog, knowledge};

const ALERTS: &str = "alerts";
/// The table that records when each alert was last received. Alertmanager repeats an alert for as long as it fires.
const LAST_RECEIVED: &str = "alerts-heard";
const RANKINGS: TaskQueue<Alert> = TaskQueue::new("alert-rankings").on_giving_up(|txn, alert, reason| {
    publish_ranking(txn, alert, no_ranking(format!("no commits were ranked: {reason}")))
});
const DELIVERIES: TaskQueue<Alert> = TaskQueue::new("alert-deliveries");
const RANKING_WORKERS: usize = 2;
const DELIVERY_WORKERS: usize = 4;
/// With the delays between attempts, delivery is retried for about five minutes.
const MAX_DELIVERY_ATTEMPTS: u32 = 60;
/// An alert is deleted when it has not been received for this long, or when `MAX_STORED_ALERTS` others have been
/// received since.
const RETENTION_SECONDS: i64 = 30 * 24 * 3600;
const MAX_STORED_ALERTS: usize = 2_000;

#[derive(Clone, PartialEq, prost::Message)]
struct LastReceived {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(int64, tag = "2")]
    seconds: i64,
}

pub(crate) fn start(service: &Service) {
    let (Service { platform, store, .. }, ranker, sender) = (service, service.clone(), service.clone());
    platform.run_tasks(store, &RANKINGS, RANKING_WORKERS, move |task| rank(ranker.clone(), task));
    platform.run_tasks(store, &DELIVERIES, DELIVERY_WORKERS, move |task| deliver(sender.clone(), task));
}

pub(crate) fn find(store: &Store, programs: &Programs, id: &str) -> Result<Option<Alert>> {
    for program in catalog::programs(store, programs)? {
        if let Some(alert) = store.get(&Key::new(&ProgramName::parse(&program.name)?, ALERTS).text(id))? {
            return Ok(Some(alert));
        }
    }
    Ok(None)
}

/// Lists alerts newest first, each with only its top suspect.
pub(crate) fn list(store: &Store, programs: &Programs) -> Result<Vec<Alert>> {
    let mut alerts = Vec::new();
    for record in store.scan_programs::<Alert>(programs, ALERTS) {
        let (_, mut alert) = record?;
        alert.ranking.iter_mut().for_each(|ranking| ranking.suspects.truncate(1));
        alerts.push(alert);
    }
    alerts.sort_by_key(|alert| Reverse(time_key(alert.create_time)));
    Ok(alerts)
}

/// Records that an alert was received. If the alert is new, queues its ranking and returns true.
fn receive(txn: &mut Txn, program: &ProgramName, id: &str, alert: &Alert) -> Result<bool> {
    let key = Key::new(program, LAST_RECEIVED).text(id);
    let is_new = txn.get::<LastReceived>(&key)?.is_none();
    txn.put(key, &LastReceived { id: id.to_owned(), seconds: now().seconds });
    if is_new {
        txn.put(Key::new(program, ALERTS).text(id), alert);
        RANKINGS.enqueue(txn, program, id, alert)?;
    }
    Ok(is_new)
}

fn delete_expired(txn: &mut Txn, program: &ProgramName) -> Result<()> {
    let mut received = txn.scan::<LastReceived>(&Key::new(program, LAST_RECEIVED))?;
    received.sort_by_key(|(_, received)| Reverse(received.seconds));
    let kept = received
        .partition_point(|(_, received)| received.seconds > now().seconds - RETENTION_SECONDS)
        .min(MAX_STORED_ALERTS);
    for (key, LastReceived { id, .. }) in received.split_off(kept) {
        txn.delete(key);
        txn.delete(Key::new(program, ALERTS).text(&id));
        RANKINGS.cancel(txn, program, &id);
        DELIVERIES.cancel(txn, program, &id);
    }
    Ok(())
}

async fn rank(service: Service, task: Task<Alert>) -> Result<(), Status> {
    let (program, mut alert) = (ProgramName::of(&task.input.name)?, task.input.clone());
    let symptom = tags::symptom(&alert);
    let search = Search {
        symptom: symptom.clone(),
        bad: alert.version.clone(),
        ring: alert.ring.clone(),
        time: alert.start_time,
        ..Search::default()
    };
    let ranking = match search.run(&service, &program).await {
        Ok(found) => {
            alert.version.clone_from(&found.version);
            found.present(DEFAULT_SUSPECTS)
        }
        Err(Error::Platform(error)) => return Err(error.into()),
        Err(error) => no_ranking(error.explain()),
    };
    let mut txn = service.store.begin().await;
    if task.finish(&mut txn)? {
        knowledge::record_symptom(&mut txn, &program, &symptom, None)?;
        publish_ranking(&mut txn, alert, ranking)?;
    }
    Ok(txn.commit().await?)
}

fn publish_ranking(txn: &mut Txn, alert: Alert, ranking: CommitRanking) -> Result<()> {
    let (program, id) = ProgramName::parse_child(&alert.name, ALERTS)?;
    let alert = Alert { ranking: Some(ranking), ..alert };
    txn.put(Key::new(&program, ALERTS).text(&id), &alert);
    DELIVERIES.enqueue(txn, &program, &id, &alert)?;
    txn.emit(Data::AlertRanked(AlertRanked { alert: Some(alert) }))
}

async fn deliver(service: Service, task: Task<Alert>) -> Result<(), Status> {
    let (program, id) = ProgramName::parse_child(&task.input.name, ALERTS)?;
    let posted = match service.webhook(&program).await {
        Ok(Some(webhook)) => Some(service.webhook_sender.post(webhook, &task.input).await),
        Ok(None) => None,
        Err(error @ crate::Error::SecretUnreadable { .. }) => Some(Ok(StageOutcome::failed(error.explain()))),
        Err(error) => return Err(error.into()),
    };
    let delivery = match posted {
        Some(Err(problem)) if task.attempt < MAX_DELIVERY_ATTEMPTS => {
            return Err(Status::unavailable(problem));
        }
        posted => posted.map(|posted| posted.unwrap_or_else(StageOutcome::failed)),
    };
    let mut txn = service.store.begin().await;
    if task.finish(&mut txn)? {
        txn.put(Key::new(&program, ALERTS).text(&id), &Alert { delivery, ..task.input });
    }
    Ok(txn.commit().await?)
}
