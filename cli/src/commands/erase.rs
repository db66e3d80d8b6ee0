//! `inquest erase`: permanently deletes data.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use inquest_client::{Client, UsageError, all_pages, json::enum_word};
use inquest_proto::{
    names::{ProjectName, id_of},
    v1::{
        EraseBucketRequest, EraseProgramRequest, EraseProjectRequest, EraseSampleRequest, EraseUserRequest,
        GetErasureRequest, ListErasuresRequest, erase_user_request::Who,
        erasure_service_client::ErasureServiceClient,
    },
};
use serde_json::{Value, json};

use crate::{
    args::ServerArgs,
    output::{self, Output, PROGRESS, Table, plain},
};

#[derive(clap::Args)]
#[command(
    after_help = "Erasing a user's data, a sample or a bucket needs the scope `write`. Erasing a program or a \
                  project needs the administrator's token. An erasure cannot be undone."
)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
    /// Do not ask for confirmation
    #[arg(long, short, global = true)]
    yes: bool,
    /// Return as soon as the server has stored the request, without waiting for the erasure to end
    #[arg(long, global = true)]
    no_wait: bool,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Erase the data from one user's reports in the project. Their hits stay counted
    User {
        /// The user's id, as the reports gave it
        user: String,
        /// Treat USER as the hash that a sample shows, and not as an id
        #[arg(long)]
        hash: bool,
    },
    /// Erase the data from one report. Its hit stays counted
    Sample {
        /// The sample's name, or the id of its report
        sample: String,
    },
    /// Erase a bucket with its samples and investigations
    Bucket {
        /// The bucket's id or full name
        bucket: String,
        /// The bucket's program. It is needed only while the bucket service is not running
        #[arg(long)]
        program: Option<String>,
    },
    /// Erase everything that is stored about a program
    Program {
        /// The program's name
        program: String,
    },
    /// Erase a project with its programs, symbols, rules and tokens
    Project {
        /// The project's id
        #[arg(value_parser = ProjectName::new)]
        id: ProjectName,
    },
    /// Wait until an erasure has ended
    Wait {
        /// The erasure's id or full name
        erasure: String,
    },
    /// List the project's erasures, newest first
    List,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let (mut api, project) = (client.service(ErasureServiceClient::new), &client.project);
    let confirm = |what: String| if args.yes { Ok(()) } else { ask_for_confirmation(&what) };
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
    let erasure = if args.no_wait {
        erasure
    } else {
        inquest_client::erasure::wait(&client, erasure, PROGRESS).await?
    };
    out.show(&output::with_numbers(&erasure)?, || match (erasure.end_time, erasure.erased_count) {
        (None, _) => {
            format!("The erasure has begun. To wait for its end: inquest erase wait {}", erasure.name)
        }
        (Some(_), 0) => "Nothing matched, so nothing was erased.".into(),
        (Some(_), count) => format!("Erased. Records, messages and blobs removed: {count}."),
    })
}

fn ask_for_confirmation(what: &str) -> Result<()> {
    if !io::stdin().is_terminal() {
        return Err(UsageError(format!("this erases {what} permanently; confirm it with --yes")).into());
    }
    write!(io::stderr(), "Erase {} permanently? [y/N] ", plain(what))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was erased");
    Ok(())
}

async fn list(client: &Client, out: Output) -> Result<()> {
    let mut api = client.service(ErasureServiceClient::new);
    let erasures = all_pages(None, async |page_size, page_token| {
        let request = ListErasuresRequest { parent: client.project.to_string(), page_size, page_token };
        let page = api.list_erasures(request).await?.into_inner();
        Ok((page.erasures, page.next_page_token))
    });
    let erasures = erasures.await?;
    let values = erasures.iter().map(output::with_numbers).collect::<Result<Vec<Value>>>()?;
    out.show(&json!({ "erasures": values }), || {
        let mut table = Table::new(["id", "kind", "target", "requested", "ended", "waiting for"]);
        for it in &erasures {
            let (kind, requested, ended) =
                (enum_word(it.kind().as_str_name()), output::time(it.create_time), output::time(it.end_time));
            table.row([&id_of(&it.name), &kind, &id_of(&it.target), &requested, &ended, &it.waiting_for]);
        }
        if erasures.is_empty() { "There are no erasures.".into() } else { table.to_string() }
    })
}
