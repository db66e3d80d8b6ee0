//! `inquest projects`: creates projects, and sets their quotas and privacy.

use anyhow::Result;
use inquest_client::all_pages;
use inquest_proto::{
    FieldMask,
    names::{ProjectName, id_of},
    v1::{
        self, CreateProjectRequest, GetProjectRequest, ListProjectsRequest, Project, UpdateProjectRequest,
        project_service_client::ProjectServiceClient,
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
    /// Create a project. This needs the administrator's token
    Create {
        /// The project's id, made of lower-case letters, digits and hyphens
        #[arg(value_parser = ProjectName::new)]
        id: ProjectName,
        /// Only hits in these environments, separated by commas, cause spikes, regressions and investigations. An empty
        /// value means all [default: all]
        #[arg(long, value_name = "NAMES", value_delimiter = ',')]
        watch_environments: Option<Vec<String>>,
        #[command(flatten)]
        quota: Quota,
        #[command(flatten)]
        privacy: Privacy,
    },
    /// Change a project's settings. Settings that are not given stay unchanged. This needs the administrator's token
    Update {
        /// The project's id
        #[arg(value_parser = ProjectName::new)]
        id: ProjectName,
        /// Only hits in these environments, separated by commas, cause spikes, regressions and investigations. An empty
        /// value means all [default: all]
        #[arg(long, value_name = "NAMES", value_delimiter = ',')]
        watch_environments: Option<Vec<String>>,
        #[command(flatten)]
        quota: Quota,
        #[command(flatten)]
        privacy: Privacy,
        /// Reset the quotas that are not given to the server's defaults
        #[arg(long)]
        reset: bool,
    },
    /// Show a project
    Show {
        /// The project's id
        #[arg(value_parser = ProjectName::new)]
        id: ProjectName,
    },
    /// List the projects that the token may read
    List {
        /// List at most this many entries
        #[arg(long, value_name = "N", value_parser = values::count)]
        limit: Option<usize>,
    },
}

#[derive(clap::Args)]
#[command(next_help_heading = "Quota")]
struct Quota {
    /// How many reports the project may send per minute to each replica [default: no limit]
    #[arg(long, value_name = "N")]
    reports_per_minute: Option<u32>,
    /// How many crash keys the project may send per minute to each replica [default: no limit]
    #[arg(long, value_name = "N")]
    labels_per_minute: Option<u32>,
    /// How many MiB of dumps and attachments the project may send per day to each replica. The same limit applies
    /// separately to blobs [default: the server's setting]
    #[arg(long, value_name = "N")]
    upload_mib_per_day: Option<u32>,
    /// How many investigations may open automatically per hour on each replica [default: the server's setting]
    #[arg(long, value_name = "N")]
    investigations_per_hour: Option<u32>,
    /// How many Kubernetes Jobs the project may have at once, across all replicas [default: the server's setting]
    #[arg(long, value_name = "N")]
    concurrent_jobs: Option<u32>,
}

impl From<Quota> for v1::Quota {
    fn from(
        Quota {
            reports_per_minute,
            labels_per_minute,
            upload_mib_per_day,
            investigations_per_hour,
            concurrent_jobs,
        }: Quota,
    ) -> Self {
        Self {
            reports_per_minute,
            labels_per_minute,
            upload_mib_per_day,
            investigations_per_hour,
            concurrent_jobs,
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Privacy")]
struct Privacy {
    /// Whether to drop the local variables that SDKs send [default: false]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", require_equals = true)]
    drop_variables: Option<bool>,
    /// Whether to drop the bodies of requests that SDKs send [default: false]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", require_equals = true)]
    drop_request_bodies: Option<bool>,
}

impl From<Privacy> for v1::Privacy {
    fn from(Privacy { drop_variables, drop_request_bodies }: Privacy) -> Self {
        Self { drop_variables, drop_request_bodies }
    }
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let mut service = args.server.connect()?.service(ProjectServiceClient::new);
    let project = match args.verb {
        Verb::Create { id, watch_environments, quota, privacy } => {
            let project = Some(Project {
                quota: Some(quota.into()),
                privacy: Some(privacy.into()),
                watched_environments: names(watch_environments),
                ..Project::default()
            });
            service
                .create_project(CreateProjectRequest {
                    project_id: id.id().into(),
                    project,
                    ..Default::default()
                })
                .await?
        }
        Verb::Update { id, watch_environments, quota, privacy, reset } => {
            let switches = [
                ("privacy.drop_variables", privacy.drop_variables),
                ("privacy.drop_request_bodies", privacy.drop_request_bodies),
            ];
            let limits = [
                ("quota.reports_per_minute", quota.reports_per_minute),
                ("quota.labels_per_minute", quota.labels_per_minute),
                ("quota.upload_mib_per_day", quota.upload_mib_per_day),
                ("quota.investigations_per_hour", quota.investigations_per_hour),
                ("quota.concurrent_jobs", quota.concurrent_jobs),
            ];
            let given = switches.into_iter().filter_map(|(path, value)| value.and(Some(path)));
            let given = given.chain(limits.into_iter().filter_map(|(path, value)| value.and(Some(path))));
            let given = given
                .chain(reset.then_some("quota"))
                .chain(watch_environments.as_ref().map(|_| "watched_environments"));
            let update_mask = Some(FieldMask { paths: given.map(String::from).collect() });
            let (quota, privacy, watched_environments) =
                (Some(quota.into()), Some(privacy.into()), names(watch_environments));
            let project = Some(Project {
                name: id.to_string(),
                quota,
                privacy,
                watched_environments,
                ..Project::default()
            });
            service.update_project(UpdateProjectRequest { project, update_mask }).await?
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

fn names(given: Option<Vec<String>>) -> Vec<String> {
    given.into_iter().flatten().filter(|name| !name.trim().is_empty()).collect()
}

fn table(projects: &[Project]) -> Table {
    let mut table = Table::new(["project", "number", "created", "quota", "drops", "watches"]);
    for project in projects {
        let quota = project.quota.unwrap_or_default();
        let limits = [
            (quota.reports_per_minute, "reports/min"),
            (quota.labels_per_minute, "crash keys/min"),
            (quota.upload_mib_per_day, "MiB/day"),
            (quota.investigations_per_hour, "investigations/h"),
            (quota.concurrent_jobs, "Jobs at once"),
        ];
        let limits: Vec<_> =
            limits.into_iter().filter_map(|(limit, unit)| Some(format!("{} {unit}", limit?))).collect();
        let privacy = project.privacy.unwrap_or_default();
        let dropped =
            [(privacy.drop_variables(), "variables"), (privacy.drop_request_bodies(), "request bodies")];
        let dropped: Vec<_> =
            dropped.into_iter().filter_map(|(is_dropped, part)| is_dropped.then_some(part)).collect();
        table.row([
            &id_of(&project.name),
            &project.number,
            &output::time(project.create_time),
            &limits.join(", "),
            &dropped.join(", "),
            &project.watched_environments.join(", "),
        ]);
    }
    table
}
