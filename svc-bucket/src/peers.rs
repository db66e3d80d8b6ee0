//! Publishes project-wide changes. The first replica makes such a change, and the other replicas copy it.

use inquest_platform::{Result, Txn};
use inquest_proto::internal::v1::{ProjectChange, project_change::Change};
use inquest_proto::names::ProjectName;

pub(crate) fn publish(txn: &mut Txn, project: &ProjectName, change: Change) -> Result<()> {
    txn.publish_to_peers(&ProjectChange { project: project.id().into(), change: Some(change) })
}
