//! `inquest erase`.

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use anyhow::{Result, ensure};
use inquest_proto::{
    names::{ProjectName, id_of},
    v1::{
        EraseBucketRequest, EraseProgramRequest, EraseProjectRequest, EraseSampleRequest, EraseUserRequest,
        Erasure, GetErasureRequest, ListErasuresRequest, erase_user_request::Who,
        erasure_service_client::ErasureServiceClient,
    },
};
use serde_json::{Value, json};
use tonic::Code;

use crate::{
    WrongCall,
    client::{Client, ServerArgs, all_pages},
    output::{self, Output, Table, plain},
};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[command(
    after_help = "A user, a sample and a bucket need the scope write. A program and a project need the administrator's \
                        token. Nothing that is erased can be brought back."
)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
    /// Do not ask for confirmation
    #[arg(long, short, global = true)]
    yes: bool,
    /// Return once the request is stored; the server goes on by itself
    #[arg(long, global = true)]
    no_wait: bool,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Erase what one user's reports have left in the project; their hits stay counted
    User {
        /// The id that the user's reports gave
        user: String,
        /// USER is the hash that a sample shows
        #[arg(long)]
        hash: bool,
    },
    /// Erase what one report has left; its hit stays counted
    Sample {
        /// The sample's name, or the id of its report
        sample: String,
    },
    /// Erase a bucket with its samples and investigations
    Bucket {
        /// Its id or its name
        bucket: String,
        /// Its program, which need be given only while the bucket service is not running
        #[arg(long)]
        program: Option<String>,
    },
    /// Erase all that is stored about a program
    Program {
        /// Its name
        program: String,
    },
    /// Erase a project with its programs, symbols, rules and tokens
    Project {
        /// Its id
        #[arg(value_parser = ProjectName::new)]
        id: ProjectName,
    },
    /// Wait until an erasure has ended
    Wait {
        /// Its id or its name
        erasure: String,
    },
    /// List the project's erasures, newest first
    List,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let (mut api, project) = (client.of(ErasureServiceClient::new), &client.project);
    let confirm = |what: String| if args.yes { Ok(()) } else { ask(&what) };
    let name_in =
        |parent: String, id: String| if id.starts_with("projects/") { id } else { format!("{parent}/{id}") };
    let erasure = match args.verb {
        Verb::User { user, hash } => {
            confirm(format!("the data of the user {user} in the project {}", project.id()))?;
            let who = Some(if hash { Who::UserHash(user) } else { Who::User(user) });
            api.erase_user(EraseUserRequest { parent: project.to_string(), who }).await?
        }
        Verb::Sample { sample } => {
            confirm(format!("the sample {sample}"))?;
            let name = name_in(format!("{project}/programs/-/buckets/-/samples"), sample);
            api.erase_sample(EraseSampleRequest { name }).await?
        }
        Verb::Bucket { bucket, program } => {
            let name = client.name(program.as_deref(), "buckets", &bucket)?;
            confirm(format!("the bucket {bucket} with its samples and investigations"))?;
            api.erase_bucket(EraseBucketRequest { name }).await?
        }
        Verb::Program { program } => {
            let name = client.program(&program)?.to_string();
            confirm(format!("all data of the program {program} in the project {}", project.id()))?;
            api.erase_program(EraseProgramRequest { name }).await?
        }
        Verb::Project { id } => {
            confirm(format!("the project {} with all its data and tokens", id.id()))?;
            api.erase_project(EraseProjectRequest { name: id.to_string() }).await?
        }
        Verb::Wait { erasure } => {
            api.get_erasure(GetErasureRequest { name: name_in(format!("{project}/erasures"), erasure) })
                .await?
        }
        Verb::List => return list(&client, out).await,
    };
    let erasure = erasure.into_inner();
    let erasure = if args.no_wait { erasure } else { until_ended(&client, erasure).await? };
    out.show(&output::with_numbers(&erasure)?, || match (erasure.end_time, erasure.erased_count) {
        (None, _) => {
            format!("The erasure has begun. To wait for its end: inquest erase wait {}", erasure.name)
        }
        (Some(_), 0) => "Nothing matched, so nothing was erased.".into(),
        (Some(_), count) => format!("Erased. Records, messages and blobs removed: {count}."),
    })
}

fn ask(what: &str) -> Result<()> {
    if !io::stdin().is_terminal() {
        return Err(WrongCall(format!("this erases {what} for good; confirm it with --yes")).into());
    }
    write!(io::stderr(), "Erase {} for good? [y/N] ", plain(what))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was erased");
    Ok(())
}

/// The erasure outlasts a restart of the server, and so does this wait.
async fn until_ended(client: &Client, mut erasure: Erasure) -> Result<Erasure> {
    let (mut api, mut told) = (client.of(ErasureServiceClient::new), String::new());
    while erasure.end_time.is_none() {
        if erasure.waiting_for != told && !erasure.waiting_for.is_empty() {
            output::note(format!(
                "Waiting: {}. The erasure goes on if you stop this command.",
                erasure.waiting_for
            ));
            told.clone_from(&erasure.waiting_for);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        match api.get_erasure(GetErasureRequest { name: erasure.name.clone() }).await {
            Ok(now) => erasure = now.into_inner(),
            // A connection that breaks under a call shows as any of these.
            Err(status) if [Code::Unavailable, Code::Unknown, Code::Cancelled].contains(&status.code()) => {
                erasure.waiting_for = "the server cannot be reached".into();
            }
            Err(status) => return Err(status.into()),
        }
    }
    Ok(erasure)
}

async fn list(client: &Client, out: Output) -> Result<()> {
    let mut api = client.of(ErasureServiceClient::new);
    let erasures = all_pages(None, async |page_size, page_token| {
        let request = ListErasuresRequest { parent: client.project.to_string(), page_size, page_token };
        let page = api.list_erasures(request).await?.into_inner();
        Ok((page.erasures, page.next_page_token))
    });
    let erasures = erasures.await?;
    let values = erasures.iter().map(output::with_numbers).collect::<Result<Vec<Value>>>()?;
    out.show(&json!({ "erasures": values }), || {
        let mut table = Table::new(["id", "kind", "target", "asked", "ended", "waiting for"]);
        for it in &erasures {
            let (kind, asked, ended) = (
                output::enum_word(it.kind().as_str_name()),
                output::time(it.create_time),
                output::time(it.end_time),
            );
            table.row([&id_of(&it.name), &kind, &id_of(&it.target), &asked, &ended, &it.waiting_for]);
        }
        if erasures.is_empty() { "There are no erasures.".into() } else { table.to_string() }
    })
}
