//! Dispatches the events of other services, and the changes that other replicas publish.

use inquest_platform::{Result, Txn};
use inquest_proto::internal::v1::{ProjectChange, project_change::Change};
use inquest_proto::names::{ProgramName, ProjectName};
use inquest_proto::v1::{Build, event::Data};

use crate::{Service, builds, investigations, notifications, owners, regrouping, replays, rules, symbols};

pub(crate) fn handle(service: &Service, txn: &mut Txn, data: Data) -> Result<()> {
    match data {
        Data::BuildRegistered(event) => handle_new_build(service, txn, &event.build.unwrap_or_default()),
        Data::BuildDeployed(event) => builds::record_deployments(txn, event.build.unwrap_or_default()),
        data => {
            notifications::handle_event(service, txn, &data)?;
            investigations::handle_event(service, txn, data)
        }
    }
}

/// Applies a change that the first replica has made to a project.
pub(crate) fn handle_project_change(
    txn: &mut Txn,
    ProjectChange { project, change }: ProjectChange,
) -> Result<()> {
    let project = ProjectName::new(&project)?;
    match change {
        Some(Change::RuleSet(set)) => rules::adopt(txn, &project, &set),
        Some(Change::AddedSymbols(file)) => symbols::add(txn, &project, file).map(drop),
        Some(Change::RemovedSymbols(name)) => symbols::remove(txn, &project, &name).map(drop),
        Some(Change::AddedNotification(stored)) => notifications::add(txn, &stored),
        Some(Change::RemovedNotification(name)) => notifications::remove(txn, &name),
        None => Ok(()),
    }
}

/// Stores a build, starts the tasks that it leads to, and investigates the buckets that were waiting for it.
fn handle_new_build(service: &Service, txn: &mut Txn, build: &Build) -> Result<()> {
    let program = ProgramName::of(&build.name)?;
    builds::store(txn, &program, build);
    owners::adopt_build(txn, &program, build)?;
    replays::queue(txn, &program, build)?;
    regrouping::add_packages(txn, &program, &build.packages)?;
    investigations::open_for_waiting(service, txn, &[program])
}
