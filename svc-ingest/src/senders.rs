//! Resolves who is sending a report, and to which project.

use std::sync::Arc;

use inquest_platform::{Access, Caller, Platform, USER_KEYS, ids};
use inquest_proto::{names::ProjectName, v1::token::Scope};

use crate::{admission::Owner, refusal::Refusal};

/// A caller who may send reports to a project.
#[derive(Clone)]
pub(crate) struct Sender {
    pub(crate) project: ProjectName,
    /// The project's identity for admission control.
    pub(crate) owner: Owner,
    /// The program that the token is restricted to, if any.
    pub(crate) program: Option<String>,
    user_key: Arc<str>,
}

#[derive(Clone)]
pub(crate) struct Senders {
    platform: Platform,
}

impl Senders {
    pub(crate) fn new(platform: Platform) -> Self {
        Self { platform }
    }

    /// Resolves a sender to the project `parent`, which has the form `projects/{project}`.
    pub(crate) async fn to_parent(&self, caller: &Caller, parent: &str) -> Result<Sender, Refusal> {
        self.to(caller, ProjectName::parse(parent).map_err(|error| Refusal::malformed("parent", error))?)
            .await
    }

    /// Resolves a sender to `project`, which is the number at the end of a DSN or a project's id.
    pub(crate) async fn to_number_or_id(&self, caller: &Caller, project: &str) -> Result<Sender, Refusal> {
        // The number in a DSN that was taken over from Sentry may also be the number of another project here.
        if let Some(own) = caller.project().filter(|_| caller.dsn_project() == Some(project)) {
            return self.to_parent(caller, &format!("projects/{own}")).await;
        }
        self.to(caller, self.platform.projects().by_number_or_id(project).await?).await
    }

    async fn to(&self, caller: &Caller, project: ProjectName) -> Result<Sender, Refusal> {
        caller.authorize(Scope::Ingest, &project)?;
        let user_key = self.user_key(&project).await?;
        Ok(Sender {
            owner: Owner::project(project.id()),
            project,
            program: caller.program().map(Into::into),
            user_key,
        })
    }

    /// Returns the project's key for hashing user ids, and creates it if needed. If replicas race, the first key wins.
    pub(crate) async fn user_key(&self, project: &ProjectName) -> Result<Arc<str>, Refusal> {
        let (registry, name) = (self.platform.registry(), format!("{USER_KEYS}{}", project.id()));
        loop {
            if let Some(key) = registry.get::<String>(&name).await? {
                return Ok(key.into());
            }
            self.platform.projects().find(project).await?;
            registry.create(&name, &Access::new_secret()).await?;
        }
    }
}

impl Sender {
    /// Hashes a user's id, so that users can be counted but not identified. Returns 0 for no user. The hash is keyed,
    /// because a plain hash of an email address could be reversed by guessing.
    pub(crate) fn user_hash(&self, user: &str) -> u64 {
        ids::user_hash(&self.user_key, user)
    }
}
