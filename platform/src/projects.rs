//! The projects, in the registry that all services share.

use inquest_proto::{
    names::ProjectName,
    time,
    v1::{Project, Quota},
};
use tonic::Status;

use crate::{Registry, Result, not_found};

pub(crate) const PROJECTS: &str = "projects.";
pub(crate) const NUMBERS: &str = "project-numbers.";

#[derive(Clone)]
pub struct Projects(pub(crate) Registry);

#[derive(Clone, PartialEq, prost::Message)]
struct Record {
    #[prost(message, required, tag = "1")]
    project: Project,
    /// Tells a retry of the call that made it from another call.
    #[prost(string, tag = "2")]
    creation_id: String,
}

impl Projects {
    pub async fn find(&self, name: &ProjectName) -> Result<Project, Status> {
        self.require(name).await.map(|record| record.project)
    }

    /// A DSN names its project by number.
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

    /// By name.
    pub async fn list(&self) -> Result<Vec<Project>> {
        Ok(self.0.list::<Record>(PROJECTS).await?.into_iter().map(|(_, record)| record.project).collect())
    }

    /// A second call with the same `creation_id` returns what the first has made.
    pub async fn create(
        &self,
        name: &ProjectName,
        creation_id: &str,
        quota: Quota,
    ) -> Result<Project, Status> {
        if self.record(name).await?.is_none() {
            let (number, create_time) = (self.claim_number(name).await?, Some(time::now()));
            let project = Project { name: name.to_string(), number, create_time, quota: Some(quota) };
            self.0.create(&key(name), &Record { project, creation_id: creation_id.to_owned() }).await?;
        }
        match self.record(name).await? {
            Some(record) if record.creation_id == creation_id => Ok(record.project),
            _ => Err(Status::already_exists(format!("the project {} exists already", name.id()))),
        }
    }

    pub async fn set_quota(&self, name: &ProjectName, quota: Quota) -> Result<Project, Status> {
        let mut record = self.require(name).await?;
        record.project.quota = Some(quota);
        self.0.put(&key(name), &record).await?;
        Ok(record.project)
    }

    /// Whether this installation has the very project of a backup's record, and not just one of its name.
    pub(crate) async fn has_same(&self, key: &str, record: &[u8]) -> Result<bool> {
        let made = crate::store::decode::<Record>(record)?.project.create_time;
        Ok(self.0.get::<Record>(key).await?.is_some_and(|present| present.project.create_time == made))
    }

    async fn record(&self, name: &ProjectName) -> Result<Option<Record>> {
        self.0.get(&key(name)).await
    }

    async fn require(&self, name: &ProjectName) -> Result<Record, Status> {
        self.record(name).await?.ok_or_else(|| not_found("project", name.id()))
    }

    /// Replicas may race for a number, and the registry lets only one have it.
    async fn claim_number(&self, name: &ProjectName) -> Result<u32> {
        let mut number = self.0.list::<String>(NUMBERS).await?.len() as u32 + 1;
        while !self.0.create(&format!("{NUMBERS}{number}"), &name.id().to_owned()).await? {
            number += 1;
        }
        Ok(number)
    }
}

fn key(name: &ProjectName) -> String {
    format!("{PROJECTS}{}", name.id())
}
