//! `inquest investigations`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use inquest_commitsearch::Repository;
use inquest_proto::{
    names,
    v1::{
        CancelInvestigationRequest, CreateInvestigationRequest, GetInvestigationRequest, Investigation,
        InvestigationOptions, ListInvestigationsRequest, WatchInvestigationRequest,
        investigation_service_client::InvestigationServiceClient,
    },
};
use serde_json::json;

use crate::{
    WrongCall,
    client::{Client, ServerArgs, all_pages},
    given::{self, GivenArgs},
    output::{self, Output, Table, plain},
    own_test::TestArgs,
    verdict::{self, Record, Saved},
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
    Open(Opening),
    /// List investigations, newest first
    List {
        /// List at most this many
        #[arg(long, value_name = "N", value_parser = crate::input::count)]
        limit: Option<usize>,
    },
    /// Show an investigation as it stands
    Show(Named),
    /// Follow an investigation to its verdict
    Watch {
        #[command(flatten)]
        named: Named,
        /// Go on afterwards, and show each verdict that labels bring
        #[arg(long)]
        revisions: bool,
    },
    /// Save an investigation's reproducer and patch, and print the command that replays it
    Download {
        #[command(flatten)]
        named: Named,
        /// The directory to save it in
        #[arg(long, default_value = ".", value_name = "DIR")]
        out: PathBuf,
        /// Your clone of the program's repository, for that command
        #[arg(long, default_value = ".", value_name = "DIR")]
        repo: PathBuf,
    },
    /// Stop an investigation
    Cancel(Named),
}

#[derive(clap::Args)]
struct Named {
    /// Its id or its whole name
    investigation: String,
}

#[derive(clap::Args)]
struct Opening {
    /// The bucket's id or its whole name
    bucket: String,
    /// The registered version to investigate [default: the bucket's latest]
    #[arg(long)]
    version: Option<String>,
    /// The variant to investigate, by its id from `inquest buckets variants` [default: the version's first]
    #[arg(long, value_name = "ID")]
    variant: Option<String>,
    /// A version or revision without the bug [default: the previous build or tag]
    #[arg(long, value_name = "REV")]
    good: Option<String>,
    /// The time for generating tests, such as 90s [default: the server's]
    #[arg(long, value_name = "TIME", value_parser = crate::services::budget)]
    budget: Option<Duration>,
    /// Make the search for an input repeatable: the same seed makes the same choices again, on one core
    #[arg(long, visible_alias = "seed", value_name = "N")]
    random_seed: Option<u64>,
    #[command(flatten)]
    given: GivenArgs,
    #[command(flatten)]
    test: TestArgs,
    /// Look for no patch once the commit is verified
    #[arg(long)]
    no_fix: bool,
    /// Follow it to its verdict
    #[arg(long)]
    watch: bool,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let mut service = client.of(InvestigationServiceClient::new);
    let program = args.program.as_deref();
    let name = |named: Named| client.name(program, COLLECTION, &named.investigation);
    match args.command {
        Command::Open(opening) => open(&client, program, opening, out).await,
        Command::List { limit } => list(&client, program, limit, out).await,
        Command::Show(named) => {
            let request = GetInvestigationRequest { name: name(named)? };
            verdict::show(service.get_investigation(request).await?.get_ref(), out)
        }
        Command::Watch { named, revisions } => {
            let finished = verdict::follow(&client, &name(named)?).await?;
            verdict::show(&finished, out)?;
            if revisions { follow_revisions(&client, finished, out).await } else { Ok(()) }
        }
        Command::Download { named, out: directory, repo } => {
            let request = GetInvestigationRequest { name: name(named)? };
            let investigation = service.get_investigation(request).await?.into_inner();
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
        client.of(InvestigationServiceClient::new).watch_investigation(request).await?.into_inner();
    while let Some(changed) = changes.message().await? {
        if changed.verdict != shown.verdict && !changed.is_revising() {
            verdict::show(&changed, out)?;
            shown = changed;
        }
    }
    Ok(())
}

/// The root of the repository that a directory is in, since the paths of a server's manifest start there.
fn root_of(directory: &Path) -> PathBuf {
    let depth = Repository::open(directory).map_or(0, |it| Path::new(it.subdirectory()).components().count());
    (0..depth).fold(directory.to_owned(), |path, _| path.join(".."))
}

async fn open(client: &Client, program: Option<&str>, opening: Opening, out: Output) -> Result<()> {
    let bucket = client.name(program, "buckets", &opening.bucket)?;
    let (parent, _) =
        names::Programs::parse_child(&bucket, "buckets").map_err(|error| WrongCall(error.to_string()))?;
    let options = InvestigationOptions {
        budget: opening.budget.map(Into::into),
        good: opening.good.unwrap_or_default(),
        inputs: given::upload(client, opening.given.attachment()?).await?,
        test: opening.test.command(".".as_ref())?,
        random_seed: opening.random_seed,
        skip_fix: opening.no_fix,
    };
    let request = CreateInvestigationRequest {
        parent: parent.to_string(),
        bucket,
        version: opening.version.unwrap_or_default(),
        variant: opening.variant.unwrap_or_default(),
        options: Some(options),
        request_id: String::new(),
    };
    let opened = client.of(InvestigationServiceClient::new).create_investigation(request).await?.into_inner();
    if opening.watch {
        return verdict::show(&verdict::follow(client, &opened.name).await?, out);
    }
    let id = names::id_of(&opened.name);
    out.show(&opened, || format!("Opened. Follow it with: inquest investigations watch {}", plain(&id)))
}

async fn list(client: &Client, program: Option<&str>, limit: Option<usize>, out: Output) -> Result<()> {
    let parent = client.programs(program)?.to_string();
    let investigations = all_pages(limit, async |page_size, page_token| {
        let request = ListInvestigationsRequest { parent: parent.clone(), page_size, page_token };
        let page =
            client.of(InvestigationServiceClient::new).list_investigations(request).await?.into_inner();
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
    output::enum_word(investigation.state().as_str_name())
}
