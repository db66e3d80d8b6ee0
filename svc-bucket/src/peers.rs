//! What belongs to a whole project is changed on the first replica, which tells the others.

use inquest_platform::{Result, Txn};
use inquest_proto::internal::v1::{ProjectChange, project_change::Change};
use inquest_proto::names::ProjectName;

use crate::{notifications, rules, symbols};

pub(crate) fn publish(txn: &mut Txn, project: &ProjectName, change: Change) -> Result<()> {
    txn.tell_peers(&ProjectChange { project: project.id().into(), change: Some(change) })
}

pub(crate) fn handle_event(txn: &mut Txn, ProjectChange { project, change }: ProjectChange) -> Result<()> {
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
