//! Creates or updates the projects and programs that a setup file lists, for `inquest apply`.

use std::{collections::BTreeMap, env};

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
use tonic::Code;

use crate::{Client, parse_toml};

/// The projects of a setup file, each with its programs.
pub struct Setup(Vec<(v1::Project, Vec<v1::Program>)>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    projects: BTreeMap<String, Project>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Project {
    /// If this is absent, an existing project's quota stays unchanged.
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Quota {
    reports_per_minute: Option<u32>,
    labels_per_minute: Option<u32>,
    upload_mib_per_day: Option<u32>,
    investigations_per_hour: Option<u32>,
    concurrent_jobs: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Privacy {
    drop_variables: Option<bool>,
    drop_request_bodies: Option<bool>,
}

impl Setup {
    /// Reads TOML or JSON, and checks the whole file, so that an error is found before anything is changed.
    pub fn parse(text: &str) -> Result<Self> {
        let file: Result<File, String> = match text.trim_start().starts_with('{') {
            true => serde_json::from_str(text).map_err(|error| error.to_string()),
            false => parse_toml(text),
        };
        Ok(Self(plan(file.map_err(|problem| anyhow!(problem))?)?))
    }

    /// Creates or updates every project and program, and returns their resource names in order.
    pub async fn apply(self, client: &Client) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for (project, programs) in self.0 {
            put_project(client, &project).await.with_context(|| format!("cannot set up {}", project.name))?;
            for program in programs {
                put_program(client, &project, &program)
                    .await
                    .with_context(|| format!("cannot set up {}", program.name))?;
                names.push(program.name);
            }
            names.push(project.name);
        }
        names.sort();
        Ok(names)
    }
}

fn plan(file: File) -> Result<Vec<(v1::Project, Vec<v1::Program>)>> {
    let mut plan = Vec::new();
    for (id, Project { quota, privacy, programs }) in file.projects {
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
            quota: quota.map(|it| v1::Quota {
                reports_per_minute: it.reports_per_minute,
                labels_per_minute: it.labels_per_minute,
                upload_mib_per_day: it.upload_mib_per_day,
                investigations_per_hour: it.investigations_per_hour,
                concurrent_jobs: it.concurrent_jobs,
            }),
            privacy: privacy.map(|it| v1::Privacy {
                drop_variables: it.drop_variables,
                drop_request_bodies: it.drop_request_bodies,
            }),
            ..Default::default()
        };
        plan.push((wanted, programs.collect::<Result<_>>()?));
    }
    Ok(plan)
}

/// Replaces each `${NAME}` with the value of that environment variable.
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
    let (mut projects, project) = (client.service(ProjectServiceClient::new), Some(wanted.clone()));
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
    let (mut programs, program) = (client.service(CommitSearchServiceClient::new), Some(wanted.clone()));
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
