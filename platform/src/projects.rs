//! The projects, in the registry that all services share.

use inquest_proto::{
    names::ProjectName,
    time,
    v1::{Privacy, Project, Quota},
};
use tonic::Status;

use crate::{Registry, Result, TokenRecord, access, not_found, store::decode};

pub(crate) const PROJECTS: &str = "projects.";
pub(crate) const NUMBERS: &str = "project-numbers.";
/// The registry prefix for the key with which each project hashes its users' ids.
pub const USER_KEYS: &str = "user-keys.";

#[derive(Clone)]
pub struct Projects(pub(crate) Registry);

#[derive(Clone, PartialEq, prost::Message)]
struct Record {
    #[prost(message, required, tag = "1")]
    project: Project,
    /// Identifies the call that created the project, so that a retry of that call succeeds.
    #[prost(string, tag = "2")]
    creation_id: String,
}

impl Projects {
    pub async fn find(&self, name: &ProjectName) -> Result<Project, Status> {
        self.require(name).await.map(|record| record.project)
    }

    /// Resolves a project's id, or its number as used in a DSN.
    pub async fn by_number_or_id(&self, text: &str) -> Result<ProjectName, Status> {
        let id = match text.parse::<u32>() {
            Ok(number) => self.0.get::<String>(&format!("{NUMBERS}{number}")).await?,
            Err(_) => None,
        };
        Ok(ProjectName::new(id.as_deref().unwrap_or(text))?)
    }

    pub async fn quota(&self, name: &ProjectName) -> Result<Quota> {
        Ok(self.record(name).await?.and_then(|record| record.project.quota).unwrap_or_default())
    }

    pub async fn privacy(&self, name: &ProjectName) -> Result<Privacy> {
        Ok(self.record(name).await?.and_then(|record| record.project.privacy).unwrap_or_default())
    }

    /// All projects, sorted by name.
    pub async fn list(&self) -> Result<Vec<Project>> {
        Ok(self.0.list::<Record>(PROJECTS).await?.into_iter().map(|(_, record)| record.project).collect())
    }

    /// Creates a project. A second call with the same `creation_id` returns the same project.
    pub async fn create(
        &self,
        name: &ProjectName,
        creation_id: &str,
        settings: Project,
    ) -> Result<Project, Status> {
        if self.record(name).await?.is_none() {
            let (number, create_time) = (self.claim_number(name).await?, Some(time::now()));
            let project = Project {
                name: name.to_string(),
                number,
                create_time,
                quota: Some(settings.quota.unwrap_or_default()),
                ..settings
            };
            self.0.create(&key(name), &Record { project, creation_id: creation_id.to_owned() }).await?;
        }
        match self.record(name).await? {
            Some(record) if record.creation_id == creation_id => Ok(record.project),
            _ => Err(Status::already_exists(format!("the project {} exists already", name.id()))),
        }
    }

    /// Changes a project's settings, unless `change` fails.
    pub async fn update(
        &self,
        name: &ProjectName,
        change: impl FnOnce(&mut Project) -> Result<(), Status>,
    ) -> Result<Project, Status> {
        let mut record = self.require(name).await?;
        change(&mut record.project)?;
        self.0.put(&key(name), &record).await?;
        Ok(record.project)
    }

    /// Deletes a project's registry records. The project record is deleted last, so that the name cannot be reused too
    /// early.
    pub(crate) async fn remove(&self, name: &ProjectName) -> Result<()> {
        for prefix in [access::KEY_PREFIX, NUMBERS, USER_KEYS, PROJECTS] {
            for (key, value) in self.0.list_encoded(prefix).await? {
                if is_record_of(name, &key, &value) {
                    self.0.delete(&key).await?;
                }
            }
        }
        Ok(())
    }

    /// Whether this installation has the same project as a backup's record, and not just a project with the same name.
    pub(crate) async fn has_same(&self, key: &str, record: &[u8]) -> Result<bool> {
        let made = decode::<Record>(record)?.project.create_time;
        Ok(self.0.get::<Record>(key).await?.is_some_and(|present| present.project.create_time == made))
    }

    async fn record(&self, name: &ProjectName) -> Result<Option<Record>> {
        self.0.get(&key(name)).await
    }

    async fn require(&self, name: &ProjectName) -> Result<Record, Status> {
        self.record(name).await?.ok_or_else(|| not_found("project", name.id()))
    }

    /// Reserves the next free project number. Replicas may race for a number, and the registry lets only one succeed.
    async fn claim_number(&self, name: &ProjectName) -> Result<u32> {
        let mut number = self.0.list::<String>(NUMBERS).await?.len() as u32 + 1;
        while !self.0.create(&format!("{NUMBERS}{number}"), &name.id().to_owned()).await? {
            number += 1;
        }
        Ok(number)
    }
}

/// Whether a record of the registry belongs to a project.
pub(crate) fn is_record_of(project: &ProjectName, key: &str, value: &[u8]) -> bool {
    let id = project.id();
    [PROJECTS, USER_KEYS].iter().any(|prefix| key.strip_prefix(prefix) == Some(id))
        || (key.starts_with(NUMBERS) && decode::<String>(value).is_ok_and(|owner| owner == id))
        || (key.starts_with(access::KEY_PREFIX)
            && decode::<TokenRecord>(value).is_ok_and(|it| it.project == id))
}

fn key(name: &ProjectName) -> String {
    format!("{PROJECTS}{}", name.id())
}
