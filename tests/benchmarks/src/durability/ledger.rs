//! Records what a server has acknowledged: reports, tokens, revocations and triage decisions.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use inquest_platform::{Connection, ids};
use inquest_proto::v1::{
    bucket_service_client::BucketServiceClient, operations_service_client::OperationsServiceClient,
    project_service_client::ProjectServiceClient, token::Scope, *,
};

use crate::{
    load::{
        fleet::{Failure, Fleet},
        send,
    },
    server::Server,
};

const FLEET: Fleet = Fleet { reports: 100_000, bugs: 200 };
const BATCH: usize = 20;
const MARKER_PROJECT: &str = "markers";

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) reports: Reports,
    pub(super) tokens: Tokens,
    pub(super) tickets: Tickets,
}

#[derive(Default)]
pub(super) struct Reports {
    acknowledged: Vec<Failure>,
    /// The reports that were sent but not acknowledged. They may or may not be stored.
    in_doubt: Vec<Failure>,
}

/// The secrets of the valid tokens and of the revoked tokens.
#[derive(Default)]
pub(super) struct Tokens {
    valid: Vec<String>,
    revoked: Vec<String>,
}

/// The tickets that were linked to buckets.
#[derive(Default)]
pub(super) struct Tickets(BTreeSet<String>);

/// How a server differs from its ledger.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Differences {
    pub(super) lost_reports: u64,
    pub(super) doubled_reports: u64,
    pub(super) lost_tokens: usize,
    pub(super) revived_tokens: usize,
    pub(super) lost_decisions: usize,
}

impl Reports {
    pub(super) fn count(&self) -> usize {
        self.acknowledged.len()
    }

    /// Resends the unacknowledged reports, as a client would. If there are none, sends a new batch.
    pub(super) async fn send(&mut self, connection: &Connection) -> Result<()> {
        if self.in_doubt.is_empty() {
            self.in_doubt =
                (self.count()..self.count() + BATCH).map(|number| FLEET.failure(number as u64)).collect();
        }
        send::reports(connection, self.in_doubt.clone(), Failure::report).await?;
        self.acknowledged.append(&mut self.in_doubt);
        Ok(())
    }
}

impl Tokens {
    /// Creates two tokens, and revokes the second.
    pub(super) async fn change(&mut self, connection: &Connection) -> Result<()> {
        let mut projects = ProjectServiceClient::new(connection.clone());
        let token = Some(Token { scopes: vec![Scope::Read.into()], ..Token::default() });
        let request = CreateTokenRequest { parent: send::PROJECT.into(), token, ..Default::default() };
        self.valid.push(projects.create_token(request.clone()).await?.into_inner().secret);
        let Token { name, secret, .. } = projects.create_token(request).await?.into_inner();
        projects.delete_token(DeleteTokenRequest { name }).await?;
        self.revoked.push(secret);
        Ok(())
    }
}

impl Tickets {
    /// Links a new ticket to a bucket that has none, if there is one.
    pub(super) async fn link(&mut self, connection: &Connection) -> Result<()> {
        let Some(bucket) = buckets(connection).await?.into_iter().find(|it| it.tickets.is_empty()) else {
            return Ok(());
        };
        let ticket = ids::random();
        let request = LinkTicketRequest { name: bucket.name, ticket: ticket.clone(), ..Default::default() };
        BucketServiceClient::new(connection.clone()).link_ticket(request).await?;
        self.0.insert(ticket);
        Ok(())
    }
}

impl Ledger {
    /// Waits until the server has counted all its reports, and compares its data with the ledger.
    pub(super) async fn compare(&mut self, server: &Server) -> Result<Differences> {
        let connection = server.connect()?;
        if !self.reports.in_doubt.is_empty() {
            self.reports.send(&connection).await?;
        }
        wait_for_earlier_reports(&connection).await?;
        let (buckets, mut differences) = (buckets(&connection).await?, Differences::default());
        let mut expected = send::expected_counts(self.reports.acknowledged.iter());
        for bucket in &buckets {
            let count =
                bucket.signature.split([' ', '.']).find_map(|word| expected.remove(word)).unwrap_or(0);
            differences.lost_reports += count.saturating_sub(bucket.count);
            differences.doubled_reports += bucket.count.saturating_sub(count);
        }
        differences.lost_reports += expected.values().sum::<u64>();
        let tickets: BTreeSet<_> = buckets.into_iter().flat_map(|bucket| bucket.tickets).collect();
        differences.lost_decisions = self.tickets.0.difference(&tickets).count();
        for secret in &self.tokens.valid {
            differences.lost_tokens += usize::from(!works(server, secret).await?);
        }
        for secret in &self.tokens.revoked {
            differences.revived_tokens += usize::from(works(server, secret).await?);
        }
        Ok(differences)
    }
}

/// Returns the damage that `inquest doctor` would show.
pub(super) async fn damage(server: &Server) -> Result<Vec<Damage>> {
    let listed =
        OperationsServiceClient::new(server.connect()?).list_services(ListServicesRequest {}).await?;
    let replica = listed.into_inner().services.into_iter().flat_map(|service| service.replicas).next();
    Ok(replica.context("the server lists no replica")?.damage)
}

async fn buckets(connection: &Connection) -> Result<Vec<Bucket>> {
    let request =
        ListBucketsRequest { parent: send::ALL_PROGRAMS.into(), page_size: 1000, ..Default::default() };
    let page = BucketServiceClient::new(connection.clone()).list_buckets(request).await?.into_inner();
    ensure!(page.next_page_token.is_empty(), "there are far more buckets than bugs");
    Ok(page.buckets)
}

/// Waits until all reports so far are counted. The server handles work in order, so it is enough to send a report to
/// another project and wait for that report.
pub(super) async fn wait_for_earlier_reports(connection: &Connection) -> Result<()> {
    let request =
        CreateProjectRequest { project_id: MARKER_PROJECT.into(), request_id: "once".into(), project: None };
    let project =
        ProjectServiceClient::new(connection.clone()).create_project(request).await?.into_inner().name;
    let report = Report { program: format!("p{}", ids::random()), ..FLEET.failure(0).report() };
    let listing =
        ListBucketsRequest { parent: format!("{project}/programs/{}", report.program), ..Default::default() };
    let request = SubmitReportRequest { parent: project, report: Some(report), request_id: String::new() };
    ingest_service_client::IngestServiceClient::new(connection.clone()).submit_report(request).await?;
    let counted = async {
        let mut client = BucketServiceClient::new(connection.clone());
        while client.list_buckets(listing.clone()).await?.into_inner().buckets.is_empty() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        anyhow::Ok(())
    };
    tokio::time::timeout(inquest_platform::testing::TEST_TIMEOUT, counted)
        .await
        .context("reports are not counted")?
}

async fn works(server: &Server, secret: &str) -> Result<bool> {
    let request = GetProjectRequest { name: send::PROJECT.into() };
    match ProjectServiceClient::new(server.connect_as(secret)?).get_project(request).await {
        Ok(_) => Ok(true),
        Err(status) if status.code() == tonic::Code::Unauthenticated => Ok(false),
        Err(status) => Err(status.into()),
    }
}
