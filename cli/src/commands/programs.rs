//! `inquest programs`: registers programs and their repositories.

use std::path::PathBuf;

use anyhow::Result;
use inquest_client::{
    Client, all_pages,
    builds::{create_program_request, repository_address},
};
use inquest_proto::{
    FieldMask,
    v1::{
        GetProgramRequest, ListProgramsRequest, Program, UpdateProgramRequest,
        commit_search_service_client::CommitSearchServiceClient,
    },
};
use serde_json::json;

use crate::{
    args::{ServerArgs, values},
    output::{self, Output, Table},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Register a program with its repository
    #[command(alias = "create")]
    Register {
        /// The program's name, as its reports give it
        name: String,
        /// The program's git repository, as a path on the server or a URL
        #[arg(long, env = "INQUEST_REPO", hide_env_values = true, value_name = "DIR", default_value = ".")]
        repo: PathBuf,
        /// The URL to post the suspects for the program's alerts to
        #[arg(long, value_name = "URL")]
        webhook: Option<String>,
        /// On Kubernetes, the image in which the program's commits are built and run. It must have the compiler
        #[arg(long, value_name = "REF")]
        build_image: Option<String>,
    },
    /// List the registered programs
    List {
        /// List at most this many entries
        #[arg(long, value_name = "N", value_parser = values::count)]
        limit: Option<usize>,
    },
    /// Show a program
    Show {
        /// The program's name
        name: String,
    },
    /// Change a program's repository, webhook or build image
    Update {
        /// The program's name
        name: String,
        /// The program's git repository, as a path on the server or a URL
        #[arg(
            long,
            env = "INQUEST_REPO",
            hide_env_values = true,
            value_name = "DIR",
            required_unless_present_any = ["webhook", "build_image"]
        )]
        repo: Option<PathBuf>,
        /// The URL to post the suspects for the program's alerts to. An empty URL removes the webhook
        #[arg(long, value_name = "URL")]
        webhook: Option<String>,
        /// On Kubernetes, the image in which the program's commits are built and run. An empty value selects each
        /// build's own image
        #[arg(long, value_name = "REF")]
        build_image: Option<String>,
    },
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let mut service = client.service(CommitSearchServiceClient::new);
    let program = match args.verb {
        Verb::Register { name, repo, webhook, build_image } => {
            let mut request = create_program_request(&client, &name, &repo)?;
            let program = request.program.get_or_insert_default();
            (program.webhook_uri, program.build_image) =
                (webhook.unwrap_or_default(), build_image.unwrap_or_default());
            service.create_program(request).await?
        }
        Verb::Show { name } => {
            service.get_program(GetProgramRequest { name: resource_name(&client, name)? }).await?
        }
        Verb::Update { name, repo, webhook, build_image } => {
            let fields = [
                repo.as_ref().map(|_| "repository"),
                webhook.as_ref().map(|_| "webhook_uri"),
                build_image.as_ref().map(|_| "build_image"),
            ];
            let update_mask =
                Some(FieldMask { paths: fields.into_iter().flatten().map(str::to_owned).collect() });
            let program = Program {
                name: resource_name(&client, name)?,
                repository: repo.as_deref().map(repository_address).transpose()?.unwrap_or_default(),
                webhook_uri: webhook.unwrap_or_default(),
                build_image: build_image.unwrap_or_default(),
                ..Program::default()
            };
            service.update_program(UpdateProgramRequest { program: Some(program), update_mask }).await?
        }
        Verb::List { limit } => return list(&client, limit, out).await,
    };
    out.show(program.get_ref(), || table(std::slice::from_ref(program.get_ref())))
}

async fn list(client: &Client, limit: Option<usize>, out: Output) -> Result<()> {
    let mut service = client.service(CommitSearchServiceClient::new);
    let programs = all_pages(limit, async |page_size, page_token| {
        let request = ListProgramsRequest { parent: client.project.to_string(), page_size, page_token };
        let page = service.list_programs(request).await?.into_inner();
        Ok((page.programs, page.next_page_token))
    })
    .await?;
    out.show(&json!({ "programs": programs }), || match programs.is_empty() {
        true => "No program is registered. `inquest programs register NAME --repo DIR` adds one.".to_owned(),
        false => table(&programs).to_string(),
    })
}

fn resource_name(client: &Client, name: String) -> Result<String> {
    Ok(if name.starts_with("projects/") { name } else { client.program(&name)?.to_string() })
}

fn table(programs: &[Program]) -> Table {
    let mut table = Table::new(["program", "repository", "webhook", "registered", "build image"]);
    for program in programs {
        table.row([
            &program.id,
            &program.repository,
            &program.webhook_uri,
            &output::time(program.create_time),
            &program.build_image,
        ]);
    }
    table
}
