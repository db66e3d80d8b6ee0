//! A cached copy of the projects' settings from the registry.

use std::collections::HashMap;
use std::sync::Mutex;

use inquest_platform::{Platform, lock};
use inquest_proto::names::ProjectName;
use inquest_proto::v1::Project;

/// The projects, by their names.
#[derive(Default)]
pub(crate) struct ProjectSettings(Mutex<HashMap<String, Project>>);

impl ProjectSettings {
    /// Reloads the settings. While the registry is unreachable, the previous settings stay in use.
    pub(crate) async fn refresh(&self, platform: &Platform) {
        if let Ok(projects) = platform.projects().list().await {
            *lock(&self.0) = projects.into_iter().map(|it| (it.name.clone(), it)).collect();
        }
    }

    /// The environments whose hits may raise alerts. Empty if all may.
    pub(crate) fn watched_environments(&self, project: &ProjectName) -> Vec<String> {
        lock(&self.0).get(&project.to_string()).map(|it| it.watched_environments.clone()).unwrap_or_default()
    }

    /// The project's own limit on automatic investigations, if it has one.
    pub(crate) fn investigations_per_hour(&self, project: &ProjectName) -> Option<u32> {
        lock(&self.0).get(&project.to_string())?.quota?.investigations_per_hour
    }
}
