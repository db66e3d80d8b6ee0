//! `inquest apply`.

use std::{collections::BTreeMap, env, path::PathBuf};

use anyhow::{Context, Result, anyhow};
use inquest_proto::{
    FieldMask,
    names::ProjectName,
    v1::{
        self, CreateProgramRequest, CreateProjectRequest, UpdateProgramRequest, UpdateProjectRequest,
        commit_search_service_client::CommitSearchServiceClient,
        project_service_client::ProjectServiceClient,
    },
};
use serde::Deserialize;
use serde_json::json;
use tonic::Code;

use super::projects::{Privacy, Quota};
use crate::{
    client::{Client, ServerArgs},
    config_file::read_toml,
    input,
    output::{Output, plain_lines},
};

const MAX_BYTES: usize = 1 << 20;
const EXAMPLE: &str = "\
This needs the administrator's token. Nothing is ever removed. An example:

  [projects.shop]
  quota.reports_per_minute = 6000
  programs.ledger.repository = \"https://ci:${GIT_TOKEN}@git.example.com/shop/ledger\"

${NAME} in a repository or a webhook is replaced by that variable.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Args {
    /// TOML or JSON, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Setup {
    projects: BTreeMap<String, Project>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Project {
    /// Without one, the project keeps its own.
    quota: Option<Quota>,
    privacy: Option<Privacy>,
    #[serde(default)]
    programs: BTreeMap<String, Program>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Program {
    repository: String,
    #[serde(default)]
    webhook: String,
    #[serde(default)]
    build_image: String,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let text = input::read_text(&args.file, MAX_BYTES)?;
    let setup: Result<Setup, String> = match text.trim_start().starts_with('{') {
        true => serde_json::from_str(&text).map_err(|error| error.to_string()),
        false => read_toml(&text),
    };
    let plan = setup
        .map_err(|problem| anyhow!(problem))
        .and_then(plan)
        .with_context(|| input::describe(&args.file))?;
    let (client, mut names) = (args.server.connect()?, Vec::new());
    for (project, programs) in plan {
        put_project(&client, &project).await.with_context(|| format!("cannot set up {}", project.name))?;
        for program in programs {
            put_program(&client, &project, &program)
                .await
                .with_context(|| format!("cannot set up {}", program.name))?;
            names.push(program.name);
        }
        names.push(project.name);
    }
    names.sort();
    out.show(&json!({ "names": names }), || format!("Set up:\n{}", plain_lines(&names.join("\n"), "  ")))
}

/// All is checked before anything is changed.
fn plan(setup: Setup) -> Result<Vec<(v1::Project, Vec<v1::Program>)>> {
    let mut plan = Vec::new();
    for (id, Project { quota, privacy, programs }) in setup.projects {
        let project = ProjectName::new(&id)?;
        let programs = programs.into_iter().map(|(id, Program { repository, webhook, build_image })| {
            let (repository, webhook_uri) = (expand(&repository)?, expand(&webhook)?);
            Ok(v1::Program {
                name: project.program(&id)?.to_string(),
                id,
                repository,
                webhook_uri,
                build_image,
                create_time: None,
            })
        });
        let wanted = v1::Project {
            name: project.to_string(),
            quota: quota.map(Into::into),
            privacy: privacy.map(Into::into),
            ..Default::default()
        };
        plan.push((wanted, programs.collect::<Result<_>>()?));
    }
    Ok(plan)
}

fn expand(text: &str) -> Result<String> {
    let Some((before, (name, after))) =
        text.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?)))
    else {
        return Ok(text.to_owned());
    };
    let value = env::var(name).ok().with_context(|| format!("the variable {name} is not set"))?;
    Ok(format!("{before}{}{}", value.trim(), expand(after)?))
}

fn mask(path: &str) -> Option<FieldMask> {
    Some(FieldMask { paths: vec![path.to_owned()] })
}

async fn put_project(client: &Client, wanted: &v1::Project) -> Result<()> {
    let (mut projects, project) = (client.of(ProjectServiceClient::new), Some(wanted.clone()));
    let project_id = inquest_proto::names::id_of(&wanted.name);
    match projects
        .create_project(CreateProjectRequest { project_id, project: project.clone(), ..Default::default() })
        .await
    {
        Err(status) if status.code() == Code::AlreadyExists => {
            let given = [wanted.quota.and(Some("quota")), wanted.privacy.and(Some("privacy"))];
            let update_mask =
                Some(FieldMask { paths: given.into_iter().flatten().map(String::from).collect() });
            projects.update_project(UpdateProjectRequest { project, update_mask }).await?
        }
        created => created?,
    };
    Ok(())
}

async fn put_program(client: &Client, project: &v1::Project, wanted: &v1::Program) -> Result<()> {
    let (mut programs, program) = (client.of(CommitSearchServiceClient::new), Some(wanted.clone()));
    let (parent, program_id) = (project.name.clone(), wanted.id.clone());
    match programs
        .create_program(CreateProgramRequest {
            parent,
            program_id,
            program: program.clone(),
            ..Default::default()
        })
        .await
    {
        Err(status) if status.code() == Code::AlreadyExists => {
            programs.update_program(UpdateProgramRequest { program, update_mask: mask("*") }).await?
        }
        created => created?,
    };
    Ok(())
}
