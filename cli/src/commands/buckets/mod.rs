//! `inquest buckets`.

use std::{fmt::Write, path::PathBuf};

use anyhow::Result;
use console::style;
use inquest_proto::{
    names,
    v1::{
        Bucket, GetBucketRequest, ListBucketsRequest, ListSamplesRequest, Sample, attachment::Data,
        bucket_service_client::BucketServiceClient,
    },
};
use serde_json::{Value, json};

use crate::{
    client::{Client, ServerArgs, all_pages},
    given,
    output::{self, Output, Table, plain, plain_lines},
};

/// How many frames of a bucket's trace people are shown.
const SHOWN_FRAMES: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    /// Only this program's buckets
    #[arg(long, value_name = "NAME", global = true)]
    program: Option<String>,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List buckets, most hits first
    List {
        /// List at most this many
        #[arg(long, value_name = "N", value_parser = crate::input::count)]
        limit: Option<usize>,
    },
    /// Show a bucket, and why its reports are together
    Show {
        /// Its id or its whole name
        bucket: String,
    },
    /// Print the reports that a bucket has kept whole
    Samples {
        /// Its id or its whole name
        bucket: String,
        /// Also write the inputs that came with them into this folder of tests
        #[arg(long, value_name = "DIR")]
        inputs: Option<PathBuf>,
    },
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let program = args.program.as_deref();
    match args.command {
        Command::List { limit } => list(&client, program, limit, out).await,
        Command::Show { bucket } => {
            let request = GetBucketRequest { name: client.name(program, "buckets", &bucket)? };
            let bucket = client.of(BucketServiceClient::new).get_bucket(request).await?.into_inner();
            out.show(&to_json(&bucket)?, || describe(&bucket))
        }
        Command::Samples { bucket, inputs } => {
            samples(&client, client.name(program, "buckets", &bucket)?, inputs, out).await
        }
    }
}

async fn list(client: &Client, program: Option<&str>, limit: Option<usize>, out: Output) -> Result<()> {
    let parent = client.programs(program)?.to_string();
    let buckets = all_pages(limit, async |page_size, page_token| {
        let request =
            ListBucketsRequest { parent: parent.clone(), page_size, page_token, ..Default::default() };
        let page = client.of(BucketServiceClient::new).list_buckets(request).await?.into_inner();
        Ok((page.buckets, page.next_page_token))
    })
    .await?;
    let values: Vec<Value> = buckets.iter().map(to_json).collect::<Result<_>>()?;
    out.show(&json!({"buckets": values}), || {
        if buckets.is_empty() {
            return "No buckets yet. Send a crash with `inquest report FILE --program NAME`.".to_owned();
        }
        let mut table = Table::new(["bucket", "count", "program", "version", "last seen", "signature"]);
        for bucket in &buckets {
            let last_seen = output::time(bucket.last_seen_time);
            table.row([&bucket.id, &bucket.count, &bucket.program, &or_dash(&bucket.last_version), &last_seen, &bucket.signature]);
        }
        match buckets.iter().filter(|bucket| !bucket.match_command.is_empty()).count() {
            0 => table.to_string(),
            unmatched => format!(
                "{table}\nNo registered build matches {unmatched} of these; `inquest buckets show BUCKET` says what to do."
            ),
        }
    })
}

async fn samples(client: &Client, parent: String, inputs: Option<PathBuf>, out: Output) -> Result<()> {
    let samples = all_pages(None, async |page_size, page_token| {
        let request = ListSamplesRequest { parent: parent.clone(), page_size, page_token };
        let page = client.of(BucketServiceClient::new).list_samples(request).await?.into_inner();
        Ok((page.samples, page.next_page_token))
    })
    .await?;
    if let Some(folder) = inputs {
        given::save_attached(client, &samples, &folder).await?;
    }
    out.show(&json!({"samples": samples}), || {
        samples.iter().map(describe_sample).collect::<Vec<_>>().join("\n")
    })
}

/// Protobuf's JSON form writes a 64-bit number as a string, and leaves a zero out.
fn to_json(bucket: &Bucket) -> Result<Value> {
    let mut value = serde_json::to_value(bucket)?;
    value["count"] = bucket.count.into();
    value["generatedCount"] = bucket.generated_count.into();
    value["versions"] =
        bucket.versions.iter().map(|it| json!({"version": it.version, "count": it.count})).collect();
    Ok(value)
}

fn describe(bucket: &Bucket) -> String {
    let versions: Vec<_> =
        bucket.versions.iter().map(|it| format!("{} ({})", or_dash(&it.version), it.count)).collect();
    let trace = bucket.trace.as_ref().map(inquest_stacktrace::Trace::from).unwrap_or_default();
    let facts = [
        ("Bucket", bucket.id.clone()),
        ("Program", bucket.program.clone()),
        ("Reports", format!("{} from the field, {} generated", bucket.count, bucket.generated_count)),
        ("Versions", versions.join(", ")),
        ("First seen", output::time(bucket.first_seen_time)),
        ("Last seen", output::time(bucket.last_seen_time)),
        ("Message", trace.message),
        ("Investigation", names::id_of(&bucket.investigation)),
    ];
    let mut text = format!("{}\n{}\n\n", style(plain(&bucket.signature)).bold(), plain(&bucket.explanation));
    for (title, fact) in facts.iter().filter(|(_, fact)| !fact.is_empty()) {
        let _ = writeln!(text, "{} {}", style(format!("{title:14}")).dim(), plain(fact));
    }
    text.push('\n');
    for (depth, frame) in trace.frames.iter().take(SHOWN_FRAMES).enumerate() {
        let _ = writeln!(text, "  #{depth:<2} {}", plain(&frame.to_string()));
    }
    if trace.frames.len() > SHOWN_FRAMES {
        let _ = writeln!(text, "  and {} more frames", trace.frames.len() - SHOWN_FRAMES);
    }
    if !bucket.match_command.is_empty() {
        let _ = write!(
            text,
            "\nNo registered build matches its reports. To investigate it, run:\n  {}",
            plain(&bucket.match_command)
        );
    }
    text
}

fn describe_sample(sample: &Sample) -> String {
    let report = sample.report.clone().unwrap_or_default();
    let (id, time) = (names::id_of(&sample.name), output::time(report.event_time));
    let heading = format!("Report {id}, version {}, {time}", or_dash(&report.version));
    let body = plain_lines(&inquest_stacktrace::decode(report.text()), "  ");
    let rest = sample
        .full_text
        .as_ref()
        .map(|blob| format!("  The whole text is the blob {}.\n", plain(&blob.name)));
    let attached = report.attachments.iter().filter_map(|attachment| match &attachment.data {
        Some(Data::Blob(blob)) => {
            Some(format!("  Attached: {}, as the blob {}.\n", plain(&attachment.name), plain(&blob.name)))
        }
        _ => None,
    });
    format!(
        "{}\n{body}\n{}",
        style(plain(&heading)).bold(),
        rest.into_iter().chain(attached).collect::<String>()
    )
}

fn or_dash(text: &str) -> &str {
    if text.is_empty() { "-" } else { text }
}
