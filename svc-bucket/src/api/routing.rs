//! Declares which replica answers each call, and merges the responses of all replicas for calls about all programs.

use std::cmp::Reverse;
use std::iter::repeat_n;

use inquest_bucket_engine::stats::Releases;
use inquest_platform::{FanOut, Routing, Server, listing, newest_first};
use inquest_proto::Timestamp;
use inquest_proto::v1::{list_buckets_request::Order, series::Line, *};
use tonic::Status;

use super::limits::{self, DEFAULT_CURVE_SIZE, MAX_CURVE_SIZE};
use crate::{present, rules::MAX_EFFECTS};

listing!(ListBuckets: ListBucketsRequest => ListBucketsResponse, buckets: Bucket,
    |request, bucket| Reverse((score(request.order(), bucket), bucket.selected_count)), sum total_size);
listing!(ListProgramSummaries: ListProgramSummariesRequest => ListProgramSummariesResponse, programs: ProgramSummary,
    |_, program| Reverse(program.count));
listing!(ListMissingSymbols: ListMissingSymbolsRequest => ListMissingSymbolsResponse, missing_symbols: MissingSymbols,
    |_, missing| Reverse(missing.report_count));
listing!(ListInvestigations: ListInvestigationsRequest => ListInvestigationsResponse, investigations: Investigation,
    |_, investigation| newest_first(investigation.create_time));

pub(crate) fn declare_routing(server: &mut Server) {
    let defaults = Routing::default;
    server.route(
        bucket_service_server::SERVICE_NAME,
        defaults().listed::<ListBuckets>().merged("GetCurve", curve),
    );
    server.route(
        statistics_service_server::SERVICE_NAME,
        defaults().listed::<ListProgramSummaries>().merged("GetSeries", series),
    );
    server.route(
        rule_service_server::SERVICE_NAME,
        defaults().merged("GetRuleSet", rule_set).merged("TryRuleSet", trial),
    );
    server.route(symbol_service_server::SERVICE_NAME, defaults().listed::<ListMissingSymbols>());
    let by_bucket =
        defaults().by("CreateInvestigation", |request: CreateInvestigationRequest| Some(request.bucket));
    server.route(investigation_service_server::SERVICE_NAME, by_bucket.listed::<ListInvestigations>());
}

fn score(order: Order, bucket: &Bucket) -> u64 {
    match order {
        Order::Unspecified | Order::Hits => bucket.selected_count,
        Order::Users => bucket.selected_user_count,
        Order::LastSeen => seconds(bucket.last_seen_time),
        Order::FirstSeen => seconds(bucket.first_seen_time),
    }
}

fn seconds(time: Option<Timestamp>) -> u64 {
    time.map_or(0, |time| time.seconds as u64)
}

async fn curve(fan_out: FanOut, request: GetCurveRequest) -> Result<Curve, Status> {
    let (mut points, mut counts) = (Vec::new(), Vec::new());
    for part in fan_out.call_all::<_, Curve>(&request).await? {
        points.extend(part.points);
        counts
            .extend(part.tiers.into_iter().flat_map(|tier| repeat_n(tier.count, tier.bucket_count as usize)));
    }
    points.sort_by_key(|point| Reverse(point.count));
    points.truncate(limits::size(request.size, DEFAULT_CURVE_SIZE, MAX_CURVE_SIZE)?);
    Ok(present::curve(points, counts))
}

async fn series(fan_out: FanOut, request: GetSeriesRequest) -> Result<Series, Status> {
    let parts: Vec<Series> = fan_out.call_all(&request).await?;
    if parts.iter().any(|part| part.start_time != parts[0].start_time) {
        return Err(Status::unavailable("an hour has just ended for some replicas; retry"));
    }
    let add = |sum: &mut Vec<u64>, counts: &[u64]| {
        sum.resize(counts.len(), 0);
        sum.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
    };
    let (mut counts, mut releases) = (Vec::new(), Releases::default());
    let lines = || parts.iter().flat_map(|part| &part.versions);
    parts.iter().for_each(|part| add(&mut counts, &part.counts));
    lines().rev().for_each(|line| releases.record(&line.version, 0));
    let versions = releases.latest_first().into_iter().chain([""]).filter_map(|version| {
        let mut counts = Vec::new();
        lines().filter(|line| line.version == version).for_each(|line| add(&mut counts, &line.counts));
        (!counts.is_empty()).then(|| Line { version: version.to_owned(), counts })
    });
    Ok(Series { counts, versions: versions.collect(), start_time: parts[0].start_time, step: parts[0].step })
}

/// Returns the first replica's rules. Applying them has finished only when every replica has received them and done its
/// part.
async fn rule_set(fan_out: FanOut, request: GetRuleSetRequest) -> Result<RuleSet, Status> {
    let mut parts = fan_out.call_all::<_, RuleSet>(&request).await?.into_iter();
    let mut set = parts.next().unwrap_or_default();
    if let Some(whole) = &mut set.application {
        for own in parts.map(|part| part.application) {
            let own = own
                .filter(|it| (it.revision, it.start_time) == (whole.revision, whole.start_time))
                .unwrap_or_default();
            whole.examined_count += own.examined_count;
            whole.changed_count += own.changed_count;
            whole.end_time =
                whole.end_time.zip(own.end_time).map(|(a, b)| if a.seconds < b.seconds { b } else { a });
        }
    }
    Ok(set)
}

async fn trial(fan_out: FanOut, request: TryRuleSetRequest) -> Result<TryRuleSetResponse, Status> {
    let mut whole = TryRuleSetResponse::default();
    for part in fan_out.call_all::<_, TryRuleSetResponse>(&request).await? {
        whole.examined_count += part.examined_count;
        whole.changed_count += part.changed_count;
        whole.effects.extend(part.effects);
    }
    whole.effects.sort_by_key(|effect| Reverse(effect.count));
    whole.effects.truncate(MAX_EFFECTS);
    Ok(whole)
}
