//! Erases the service's data for a program or a project: its claims on repositories, its mirrors and its index.

use inquest_platform::{Eraser, Result};
use inquest_proto::internal::ErasureScope;
use inquest_proto::names::ProgramName;

use crate::{Service, catalog, knowledge};

#[tonic::async_trait]
impl Eraser for Service {
    async fn scrub(&self, scope: &ErasureScope) -> Result<Vec<String>> {
        let Some(programs) = scope.whole() else { return Ok(Vec::new()) };
        let mut remaining = catalog::all_programs(&self.store)?;
        remaining.retain(|program| *program.project() == scope.project);
        // A program with the same name may have been registered since the erasure began.
        let is_gone = |it: &ProgramName| {
            programs.contains(it) && self.store.replica().holds(it) && !remaining.contains(it)
        };
        self.repositories.release_all(is_gone).await?;

        // A project's programs share one index, which also contains their risk models.
        self.repositories.clear_cache(&scope.project).await?;
        let mut txn = self.store.begin().await;
        remaining.iter().try_for_each(|program| knowledge::queue_training(&mut txn, program))?;
        txn.commit().await.map(|()| Vec::new())
    }
}
