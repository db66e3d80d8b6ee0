//! Implements `StatisticsService`.

use inquest_bucket_engine::stats::{self, DAY_SECONDS, HOUR_SECONDS, KEPT_HOURS, Releases, Tally};
use inquest_platform::{Caller, Page};
use inquest_proto::names::{Programs, ProjectName};
use inquest_proto::v1::series::{Line, Step};
use inquest_proto::v1::statistics_service_server::StatisticsService;
use inquest_proto::v1::{
    Correlations, GetCorrelationsRequest, GetSeriesRequest, ListProgramSummariesRequest,
    ListProgramSummariesResponse, Series, token::Scope,
};
use tonic::{Request, Response, Status};

use super::{access::FoundBucket, limits};
use crate::correlations::Baseline;
use crate::records::{Program, Stored};
use crate::{Service, present, ranking};

const DEFAULT_HOURS: usize = 48;
const DEFAULT_DAYS: usize = 30;
/// Only this many of the most recently hit versions get their own line. The others appear only in the total.
const MAX_LINES: usize = 64;

#[tonic::async_trait]
impl StatisticsService for Service {
    async fn get_series(&self, request: Request<GetSeriesRequest>) -> Result<Response<Series>, Status> {
        let (caller, request) = Caller::of(request)?;
        let tally = if Programs::parse(&request.name).is_ok() {
            let mut sum = Tally::default();
            for program in self.ranking.programs(&self.readable(&caller, &request.name).await?) {
                sum.merge(&Program::load(&self.store, &program, Program::ID)?.unwrap_or_default().tally);
            }
            sum
        } else {
            self.find_bucket(&caller, Scope::Read, &request.name).await?.bucket.counts.tally
        };
        let (step, seconds, default, kept) = match request.step() {
            Step::Hour => (Step::Hour, HOUR_SECONDS, DEFAULT_HOURS, KEPT_HOURS),
            Step::Day | Step::Unspecified => {
                (Step::Day, DAY_SECONDS, DEFAULT_DAYS, self.config.retention.series_days)
            }
        };
        let end = (self.now() / seconds) as u32 + 1;
        let start = end.saturating_sub(limits::size(request.size, default, kept as usize)? as u32);
        let (breakdown, now) = (&tally.details.breakdown, self.now());
        let scope = ranking::scope(&request.version, &request.environment, request.start_time);
        let counts = |scope| breakdown.series(scope, seconds, start..end, now);

        let versions = breakdown.versions(scope, now);
        let mut releases = Releases::default();
        versions.iter().take(MAX_LINES).rev().for_each(|(version, _)| releases.record(version, 0));
        let line = |version| Line {
            counts: counts(stats::Scope { version: Some(version), ..scope }),
            version: String::from(version),
        };
        let unnamed = versions.iter().map(|it| it.0).filter(|version| version.is_empty());
        let lines = releases.latest_first().into_iter().chain(unnamed).map(line);
        Ok(Response::new(Series {
            start_time: present::time(u64::from(start) * seconds),
            step: step.into(),
            counts: counts(scope),
            versions: lines.filter(|line| line.counts.iter().any(|count| *count > 0)).collect(),
        }))
    }

    async fn get_correlations(
        &self,
        request: Request<GetCorrelationsRequest>,
    ) -> Result<Response<Correlations>, Status> {
        let (caller, request) = Caller::of(request)?;
        let FoundBucket { program, bucket } = self.find_bucket(&caller, Scope::Read, &request.name).await?;
        self.respond(move |service| {
            let comparison = Baseline::load(service, &program)?.compare(service, &bucket)?;
            Ok(Correlations {
                correlations: comparison
                    .findings
                    .iter()
                    .map(|it| present::correlation(it, &comparison))
                    .collect(),
                machine_count: comparison.machines as u32,
                baseline_machine_count: comparison.baseline_machines as u32,
                test_count: comparison.tests as u32,
            })
        })
        .await
    }

    async fn list_program_summaries(
        &self,
        request: Request<ListProgramSummariesRequest>,
    ) -> Result<Response<ListProgramSummariesResponse>, Status> {
        let (caller, request) = Caller::of(request)?;
        let project = ProjectName::parse(&request.parent)?;
        self.readable(&caller, &Programs::All(project.clone()).to_string()).await?;
        let page = Page::new(request.page_size, &request.page_token)?;
        self.respond(move |service| {
            service.program_lists.page(&service.store, &service.ranking, &project, page)
        })
        .await
    }
}
