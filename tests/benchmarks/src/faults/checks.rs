//! Checks the server's state after all faults have been injected.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};
use inquest_platform::Connection;
use inquest_proto::v1::{
    ListDeadLettersRequest, ListInvestigationsRequest, WatchEventsRequest,
    event_service_client::EventServiceClient, investigation::State,
    investigation_service_client::InvestigationServiceClient,
    operations_service_client::OperationsServiceClient,
};

use crate::load::{fleet::Failure, send};

/// Runs all checks, and returns the number of investigations.
pub(super) async fn all(connection: &Connection, failures: &[Failure], unreadable: usize) -> Result<usize> {
    send::wait_until_counted(connection, failures.len()).await?;
    send::check_counts(connection, failures.iter()).await?;

    let request = ListDeadLettersRequest { parent: "services/-".into(), ..Default::default() };
    let letters =
        OperationsServiceClient::new(connection.clone()).list_dead_letters(request).await?.into_inner();
    ensure!(letters.dead_letters.len() == unreadable, "{unreadable} should be dead letters: {letters:?}");

    let request = ListInvestigationsRequest {
        parent: send::ALL_PROGRAMS.into(),
        page_size: 1000,
        ..Default::default()
    };
    let listed = InvestigationServiceClient::new(connection.clone()).list_investigations(request).await?;
    let investigations = listed.into_inner().investigations;
    ensure!(!investigations.is_empty(), "no investigation has opened");
    if let Some(running) = investigations.iter().find(|it| it.state() == State::Running) {
        anyhow::bail!("{} has not ended: {:?}", running.name, running.timeline);
    }
    let bugs = failures.iter().map(|failure| failure.bug).collect::<BTreeSet<_>>().len();
    check_one_event_each(connection, "inquest.bucket.created", bugs).await?;
    check_one_event_each(connection, "inquest.investigation.finished", investigations.len()).await?;
    Ok(investigations.len())
}

/// Checks that `count` resources each have exactly one event of type `kind`. A redelivered event has the same id, and
/// counts once.
async fn check_one_event_each(connection: &Connection, kind: &str, count: usize) -> Result<()> {
    let request = WatchEventsRequest {
        parent: send::ALL_PROGRAMS.into(),
        from_oldest: true,
        types: vec![kind.into()],
        ..Default::default()
    };
    let mut events = EventServiceClient::new(connection.clone()).watch_events(request).await?.into_inner();
    let mut ids = HashMap::new();
    loop {
        let wait = std::time::Duration::from_secs(if ids.len() < count { 30 } else { 1 });
        let Ok(event) = tokio::time::timeout(wait, events.message()).await else { break };
        let event = event?.context("the watch has ended")?;
        let first = ids.entry(event.subject.clone()).or_insert(event.id.clone());
        ensure!(*first == event.id, "{} has two events {kind}", event.subject);
    }
    ensure!(ids.len() == count, "{kind} was published for {} resources instead of {count}", ids.len());
    Ok(())
}
