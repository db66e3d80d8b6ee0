//! `inquest investigations`: opens, follows and downloads a server's investigations.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use inquest_client::{Client, UsageError, all_pages, investigations, json::enum_word};
use inquest_local::{inputs, record::Record, repository::root_of, saved::Saved};
use inquest_proto::{
    names,
    v1::{
        CancelInvestigationRequest, CreateInvestigationRequest, Investigation, InvestigationOptions,
        ListInvestigationsRequest, WatchInvestigationRequest,
        investigation_service_client::InvestigationServiceClient,
    },
};
use serde_json::json;

use crate::{
    args::{InputArgs, ServerArgs, UserTestArgs, values},
    output::{self, Output, PROGRESS, Table, plain, progress},
    present,
};

const COLLECTION: &str = "investigations";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    /// Only this program's buckets and investigations
    #[arg(long, value_name = "NAME", global = true)]
    program: Option<String>,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Investigate a bucket
    Open(OpenArgs),
    /// List investigations, newest first
    List {
        /// List at most this many entries
        #[arg(long, value_name = "N", value_parser = values::count)]
        limit: Option<usize>,
    },
    /// Show the current state of an investigation
    Show(Named),
    /// Follow an investigation until it has a verdict
    Watch {
        #[command(flatten)]
        named: Named,
        /// Keep watching, and show each new verdict that results from labelling lines
        #[arg(long)]
        revisions: bool,
    },
    /// Save an investigation's reproducer and patch, and print the command that replays it
    Download {
        #[command(flatten)]
        named: Named,
        /// The directory to save the files in
        #[arg(long, default_value = ".", value_name = "DIR")]
        out: PathBuf,
        /// Your clone of the program's repository, for the printed command
        #[arg(long, default_value = ".", value_name = "DIR")]
        repo: PathBuf,
    },
    /// Stop an investigation
    Cancel(Named),
}

#[derive(clap::Args)]
struct Named {
    /// The investigation's id or full name
    investigation: String,
}

#[derive(clap::Args)]
struct OpenArgs {
    /// The bucket's id or full name
    bucket: String,
    /// The registered version to investigate [default: the bucket's latest]
    #[arg(long)]
    version: Option<String>,
    /// The variant to investigate, by its id from `inquest buckets variants` [default: the first variant in that
    /// version]
    #[arg(long, value_name = "ID")]
    variant: Option<String>,
    /// A version or revision without the bug [default: the previous build or tag]
    #[arg(long, value_name = "REV")]
    good: Option<String>,
    /// How long to spend on generating tests, such as 90s [default: the server's --budget]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    budget: Option<Duration>,
    /// Make the search for an input repeatable. The same seed gives the same choices, and the search uses one core
    #[arg(long, visible_alias = "seed", value_name = "N")]
    random_seed: Option<u64>,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    test: UserTestArgs,
    /// Do not look for a patch after the commit is verified
    #[arg(long)]
    no_fix: bool,
    /// Follow the investigation until it has a verdict
    #[arg(long)]
    watch: bool,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let mut service = client.service(InvestigationServiceClient::new);
    let program = args.program.as_deref();
    let name = |named: Named| client.name(program, COLLECTION, &named.investigation);
    match args.command {
        Command::Open(args) => open(&client, program, args, out).await,
        Command::List { limit } => list(&client, program, limit, out).await,
        Command::Show(named) => present::investigation::show(
            &investigations::get(&client, program, &named.investigation).await?,
            out,
        ),
        Command::Watch { named, revisions } => {
            let finished = follow(&client, &name(named)?).await?;
            present::investigation::show(&finished, out)?;
            if revisions { follow_revisions(&client, finished, out).await } else { Ok(()) }
        }
        Command::Download { named, out: directory, repo } => {
            let investigation = investigations::get(&client, program, &named.investigation).await?;
            let manifest = investigation.replay_manifest().map(inquest_manifest::write);
            let record = Record::download(&client, investigation).await;
            let saved = Saved::new(&record, Some(&directory), &root_of(&repo), manifest.as_deref())?;
            let Saved { path, replay, check, patch } =
                saved.context("this investigation has no reproducer")?;
            let (command, patch) =
                (replay.or(check).unwrap_or_default(), patch.as_deref().map(Path::to_string_lossy));
            out.show(&json!({"path": path.to_string_lossy(), "command": command, "patch": patch}), || {
                plain(&command).into_owned()
            })
        }
        Command::Cancel(named) => {
            let request = CancelInvestigationRequest { name: name(named)? };
            let stopped = service.cancel_investigation(request).await?.into_inner();
            out.show(&stopped, || {
                format!("Investigation {} has ended: {}.", names::id_of(&stopped.name), state(&stopped))
            })
        }
    }
}

async fn follow_revisions(client: &Client, mut shown: Investigation, out: Output) -> Result<()> {
    let request = WatchInvestigationRequest { name: shown.name.clone(), follow_revisions: true };
    let mut changes =
        client.service(InvestigationServiceClient::new).watch_investigation(request).await?.into_inner();
    while let Some(changed) = changes.message().await? {
        if changed.verdict != shown.verdict && !changed.is_revising() {
            present::investigation::show(&changed, out)?;
            shown = changed;
        }
    }
    Ok(())
}

/// Shows the investigation's stages until it ends.
async fn follow(client: &Client, name: &str) -> Result<Investigation> {
    let investigation = investigations::follow(client, name, PROGRESS).await?;
    progress::print_line("");
    Ok(investigation)
}

async fn open(client: &Client, program: Option<&str>, args: OpenArgs, out: Output) -> Result<()> {
    let bucket = client.name(program, "buckets", &args.bucket)?;
    let (parent, _) =
        names::Programs::parse_child(&bucket, "buckets").map_err(|error| UsageError(error.to_string()))?;
    let options = InvestigationOptions {
        budget: args.budget.map(Into::into),
        good: args.good.unwrap_or_default(),
        inputs: inputs::upload(client, args.inputs.attachment()?).await?,
        test: args.test.command(".".as_ref())?,
        random_seed: args.random_seed,
        skip_fix: args.no_fix,
    };
    let request = CreateInvestigationRequest {
        parent: parent.to_string(),
        bucket,
        version: args.version.unwrap_or_default(),
        variant: args.variant.unwrap_or_default(),
        options: Some(options),
        request_id: String::new(),
    };
    let opened =
        client.service(InvestigationServiceClient::new).create_investigation(request).await?.into_inner();
    if args.watch {
        return present::investigation::show(&follow(client, &opened.name).await?, out);
    }
    let id = names::id_of(&opened.name);
    out.show(&opened, || format!("Opened. Follow it with: inquest investigations watch {}", plain(&id)))
}

async fn list(client: &Client, program: Option<&str>, limit: Option<usize>, out: Output) -> Result<()> {
    let parent = client.programs(program)?.to_string();
    let investigations = all_pages(limit, async |page_size, page_token| {
        let request = ListInvestigationsRequest { parent: parent.clone(), page_size, page_token };
        let page =
            client.service(InvestigationServiceClient::new).list_investigations(request).await?.into_inner();
        Ok((page.investigations, page.next_page_token))
    })
    .await?;
    out.show(&json!({"investigations": investigations}), || {
        if investigations.is_empty() {
            return "No investigations yet. One opens for each new bucket whose build is registered."
                .to_owned();
        }
        let mut table =
            Table::new(["investigation", "state", "opened", "program", "line", "commit", "signature"]);
        for investigation in &investigations {
            let bucket = investigation.bucket.clone().unwrap_or_default();
            let verdict = investigation.verdict.clone().unwrap_or_default();
            let line = verdict.lines.first().map_or("-", |line| &line.name);
            let commit = verdict.commits.first().map_or("-".into(), |commit| format!("{:.10}", commit.sha));
            let (id, opened) = (names::id_of(&investigation.name), output::time(investigation.create_time));
            table.row([
                &id,
                &state(investigation),
                &opened,
                &bucket.program,
                &line,
                &commit,
                &bucket.signature,
            ]);
        }
        table.to_string()
    })
}

fn state(investigation: &Investigation) -> String {
    enum_word(investigation.state().as_str_name())
}
