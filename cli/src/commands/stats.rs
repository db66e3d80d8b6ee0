//! `inquest stats`: shows statistics about hits.

use anyhow::Result;
use inquest_client::all_pages;
use inquest_proto::{
    Timestamp, names,
    v1::{
        Correlations, Curve, GetCorrelationsRequest, GetCurveRequest, GetSeriesRequest,
        ListProgramSummariesRequest, ProgramSummary, Series, bucket_service_client::BucketServiceClient,
        series::Step, statistics_service_client::StatisticsServiceClient,
    },
};
use serde_json::json;

use crate::{
    args::{BucketFilterArgs, ServerArgs},
    output::{self, Output, Table, sparkline, with_numbers},
};

const BAR_WIDTH: f64 = 20.0;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    /// Only this program's hits
    #[arg(long, value_name = "NAME", global = true)]
    program: Option<String>,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the cumulative share of all hits that the top buckets have
    Curve {
        /// How many buckets to show
        #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(i32).range(1..=1000))]
        top: i32,
        #[command(flatten)]
        filter: BucketFilterArgs,
    },
    /// Show hits over time for each version, in one bucket or in all buckets
    Series {
        /// The bucket's id or full name [default: all buckets]
        bucket: Option<String>,
        /// Show daily counts for this many days
        #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(i32).range(1..))]
        days: i32,
        /// Show hourly counts for this many hours, up to a week
        #[arg(long, value_name = "N", conflicts_with = "days", value_parser = clap::value_parser!(i32).range(1..=169))]
        hours: Option<i32>,
        /// Only the hits of this version
        #[arg(long, value_name = "V")]
        version: Option<String>,
        /// Only the hits in this environment
        #[arg(long, value_name = "NAME")]
        environment: Option<String>,
    },
    /// Show the attributes that are more common on a bucket's machines than on the program's other machines
    Correlations {
        /// The bucket's id or full name
        bucket: String,
    },
    /// List the programs that have sent reports
    Programs,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let (program, statistics) = (args.program.as_deref(), || client.service(StatisticsServiceClient::new));
    let programs = client.programs(program)?.to_string();
    match args.command {
        Command::Curve { top, filter } => {
            let request = GetCurveRequest { parent: programs, filter: filter.into_message(), size: top };
            let answer = client.service(BucketServiceClient::new).get_curve(request).await?.into_inner();
            out.show(&with_numbers(&answer)?, || curve(&answer))
        }
        Command::Series { bucket, days, hours, version, environment } => {
            let name = bucket.map_or(Ok(programs), |bucket| client.name(program, "buckets", &bucket))?;
            let (step, size) = hours.map_or((Step::Day, days), |hours| (Step::Hour, hours));
            let answer = statistics()
                .get_series(GetSeriesRequest {
                    name,
                    step: step.into(),
                    size,
                    version: version.unwrap_or_default(),
                    environment: environment.unwrap_or_default(),
                    start_time: None,
                })
                .await?
                .into_inner();
            out.show(&with_numbers(&answer)?, || series(&answer))
        }
        Command::Correlations { bucket } => {
            let request = GetCorrelationsRequest { name: client.name(program, "buckets", &bucket)? };
            let answer = statistics().get_correlations(request).await?.into_inner();
            out.show(&answer, || correlations(&answer))
        }
        Command::Programs => {
            let mut all = all_pages(None, async |page_size, page_token| {
                let request =
                    ListProgramSummariesRequest { parent: client.project.to_string(), page_size, page_token };
                let page = statistics().list_program_summaries(request).await?.into_inner();
                Ok((page.programs, page.next_page_token))
            })
            .await?;
            all.retain(|summary| program.is_none_or(|program| summary.program == program));
            out.show(&json!({"programs": with_numbers(&all)?}), || summaries(&all))
        }
    }
}

fn curve(curve: &Curve) -> String {
    if curve.total_count == 0 {
        return "There are no hits.".to_owned();
    }
    let mut table = Table::new(["rank", "bucket", "count", "% so far", "", "signature"]);
    for (rank, point) in (1..).zip(&curve.points) {
        let (share, bar) = (
            percent(point.cumulative_share),
            "█".repeat((point.cumulative_share * BAR_WIDTH).round() as usize),
        );
        table.row([&rank, &names::id_of(&point.bucket), &point.count, &share, &bar, &point.signature]);
    }
    let Curve { total_count, bucket_count, buckets_for_half, buckets_for_nine_tenths, .. } = curve;
    format!(
        "{table}\nHalf of the {total_count} hits are in {buckets_for_half} of the {bucket_count} buckets, \
         and nine tenths in {buckets_for_nine_tenths}."
    )
}

fn series(series: &Series) -> String {
    let (unit, seconds) = if series.step() == Step::Hour { ("hour", 3600) } else { ("day", 24 * 3600) };
    let start_of = |step: usize| {
        output::time(
            series
                .start_time
                .map(|start| Timestamp { seconds: start.seconds + step as i64 * seconds, nanos: 0 }),
        )
    };
    let mut table = Table::new(["version", "count", &format!("by {unit}"), "peak", "at"]);
    let lines =
        series.versions.iter().map(|it| (if it.version.is_empty() { "-" } else { &it.version }, &it.counts));
    for (version, counts) in [("(all)", &series.counts)].into_iter().chain(lines) {
        let (step, peak) =
            counts.iter().copied().enumerate().max_by_key(|(_, count)| *count).unwrap_or_default();
        table.row([&version, &counts.iter().sum::<u64>(), &sparkline(counts), &peak, &start_of(step)]);
    }
    format!("{table}\nEach mark is one {unit}, from {} until now.", start_of(0))
}

fn correlations(all: &Correlations) -> String {
    let Correlations { correlations, machine_count, baseline_machine_count, test_count } = all;
    let basis = format!(
        "{machine_count} of its machines were compared with {baseline_machine_count} others, on {test_count} values."
    );
    if correlations.is_empty() {
        return format!("Nothing is over-represented. {basis}");
    }
    let mut table = Table::new(["attribute", "value", "% here", "% elsewhere", "p", "explained by"]);
    for it in correlations {
        let (share, baseline, p) =
            (percent(it.share), percent(it.baseline_share), format!("{:.0e}", it.p_value));
        table.row([&it.key, &it.value, &share, &baseline, &p, &it.explained_by]);
    }
    format!("{table}\n{basis}")
}

fn summaries(summaries: &[ProgramSummary]) -> Table {
    let mut table = Table::new(["program", "count", "users", "buckets", "latest version", "last seen"]);
    for it in summaries {
        let version = it.versions.first().map_or("-", String::as_str);
        table.row([
            &it.program,
            &it.count,
            &it.user_count,
            &it.bucket_count,
            &version,
            &output::time(it.last_seen_time),
        ]);
    }
    table
}

fn percent(share: f64) -> String {
    format!("{:.1}", 100.0 * share)
}
