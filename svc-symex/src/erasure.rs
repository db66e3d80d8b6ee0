//! The service's part of an erasure: deletes the jobs of erased investigations and the builds of erased programs.

use std::collections::BTreeSet;

use inquest_platform::{Eraser, ErasureTxn, Error, Result, blocking};
use inquest_proto::internal::ErasureScope;

use crate::jobs::Jobs;
use crate::{Builder, feedback};

pub(crate) struct SymexEraser {
    pub(crate) jobs: Jobs,
    pub(crate) builder: Builder,
}

#[tonic::async_trait]
impl Eraser for SymexEraser {
    fn erase_dependents(&self, erasing: &mut ErasureTxn<'_>) -> Result<()> {
        for program in erasing.scope.dependents.iter().map(|(program, _)| program).collect::<BTreeSet<_>>() {
            self.jobs.erase(erasing, program)?;
            feedback::erase(&self.jobs, erasing, program)?;
        }
        Ok(())
    }

    /// A project's programs share their caches, so the remaining programs must rebuild once.
    async fn scrub(&self, scope: &ErasureScope) -> Result<Vec<String>> {
        if scope.whole().is_some() {
            let builder = self.builder.clone().for_project(scope.project.to_string());
            let cleared = blocking(move || builder.clear_caches()).await;
            cleared.map_err(|cause| Error::Io { action: "clear the caches of builds".into(), cause })?;
        }
        Ok(Vec::new())
    }
}
