//! `inquest projects`.

use anyhow::Result;
use inquest_proto::{
    names::{ProjectName, id_of},
    v1::{
        CreateProjectRequest, GetProjectRequest, ListProjectsRequest, Project,
        project_service_client::ProjectServiceClient,
    },
};
use serde_json::json;

use crate::{
    client::{ServerArgs, all_pages},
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
    /// Make a project. This needs the administrator's token
    Create {
        /// Lower-case letters, digits and hyphens
        #[arg(value_parser = ProjectName::new)]
        id: ProjectName,
    },
    /// Show a project
    Show {
        #[arg(value_parser = ProjectName::new)]
        id: ProjectName,
    },
    /// List the projects that the token may read
    List {
        /// List at most this many
        #[arg(long, value_name = "N", value_parser = crate::input::count)]
        limit: Option<usize>,
    },
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let mut service = args.server.connect()?.of(ProjectServiceClient::new);
    let project = match args.verb {
        Verb::Create { id } => {
            service
                .create_project(CreateProjectRequest { project_id: id.id().into(), ..Default::default() })
                .await?
        }
        Verb::Show { id } => service.get_project(GetProjectRequest { name: id.to_string() }).await?,
        Verb::List { limit } => {
            let projects = all_pages(limit, async |page_size, page_token| {
                let page =
                    service.list_projects(ListProjectsRequest { page_size, page_token }).await?.into_inner();
                Ok((page.projects, page.next_page_token))
            })
            .await?;
            return out.show(&json!({ "projects": projects }), || table(&projects));
        }
    };
    let project = project.into_inner();
    out.show(&project, || table(std::slice::from_ref(&project)))
}

fn table(projects: &[Project]) -> Table {
    let mut table = Table::new(["project", "number", "created"]);
    for project in projects {
        table.row([&id_of(&project.name), &project.number, &output::time(project.create_time)]);
    }
    table
}
