//! Implements `FixService`, which checks a patch or a revision. A check is cancelled when its caller disconnects.

use futures_util::stream::{self, BoxStream};
use inquest_platform::{Caller, blocking, failed_precondition, invalid_field};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::check_fix_request::Bug;
use inquest_proto::v1::fix_service_server::FixService;
use inquest_proto::v1::investigation_service_client::InvestigationServiceClient;
use inquest_proto::v1::token::Scope;
use inquest_proto::v1::{CheckFixRequest, FixCheck, GetInvestigationRequest, Investigation};
use tokio::sync::mpsc;
use tonic::{Request, Response, Status};

use crate::catalog::{self, BuildRecord};
use crate::fix::{self, Checker};
use crate::stage::{KnownBug, SymexJobs};
use crate::{Error, Service};

/// The largest patch that can be checked.
pub const MAX_PATCH_BYTES: usize = 2 << 20;
/// The most fix checks that run at once. Each occupies a thread, so further checks wait.
pub(crate) const MAX_FIX_CHECKS: usize = 16;

#[tonic::async_trait]
impl FixService for Service {
    type CheckFixStream = BoxStream<'static, Result<FixCheck, Status>>;

    async fn check_fix(
        &self,
        request: Request<CheckFixRequest>,
    ) -> Result<Response<Self::CheckFixStream>, Status> {
        let (caller, CheckFixRequest { parent, bug, patch, revision, reproducer_only }) =
            Caller::of(request)?;
        let (program, revision) = (ProgramName::parse(&parent)?, revision.trim().to_owned());
        caller.authorize(Scope::Write, program.project())?;
        if patch.len() > MAX_PATCH_BYTES {
            return Err(invalid_field("patch", "is larger than 2 MiB; commit it, and check that revision"));
        } else if patch.trim_ascii().is_empty() && revision.is_empty() {
            return Err(invalid_field("patch", "is empty, and there is no revision to check either"));
        }
        let investigation = investigation(self, &program, bug).await?;
        let (mut known, mut jobs) =
            (KnownBug::of(self, &investigation).await?, SymexJobs::new(self, &investigation)?);
        let address = self.repository(&program).await?;
        let build =
            self.store.get::<BuildRecord>(&catalog::build_key(&program, &revision))?.map(|it| it.build);
        if build.is_none() && !revision.is_empty() {
            self.repositories.fetch(&address).await?;
        }
        let bad = investigation.build.as_ref().map(|build| build.commit.clone()).unwrap_or_default();
        let base = build.as_ref().map_or(revision, |build| build.commit.clone());
        // A later build may need its own manifest and image. They are safe to use here, because a replay runs no other
        // commit.
        if let Some(build) = build.filter(|_| reproducer_only && known.reproducer.is_some()) {
            let target =
                known.reproducer.as_mut().map(|it| &mut it.target).filter(|_| build.manifest.is_some());
            target.into_iter().for_each(|target| target.manifest.clone_from(&build.manifest));
            if !build.image.is_empty() {
                jobs.registration.1 = build;
            }
        }

        let permit = self.fix_checks.clone().acquire_owned().await;
        let (sender, receiver) = mpsc::unbounded_channel();
        let cancel_on_drop = jobs.cancelled.clone().drop_guard();
        tokio::spawn(blocking(move || {
            let mut check = || -> Result<FixCheck, Error> {
                let repository = jobs.service.repositories.open(&address)?;
                let bad = repository.resolve(&bad)?;
                let base = if base.is_empty() { bad } else { repository.resolve(&base)? };
                let is_patch = !patch.trim_ascii().is_empty();
                let fixed = if is_patch { repository.apply_patch(base, &patch)? } else { base };
                let scope = if reproducer_only { fix::Scope::Reproducer } else { fix::Scope::All };
                let mut checker = Checker::new(known.bug(&repository, bad), &investigation, &mut jobs);
                let check = checker.check(fixed, scope, &mut |so_far| drop(sender.send(Ok(so_far.clone()))));
                Ok(FixCheck { commit: base.to_string(), ..check })
            };
            let check = check().map_err(Status::from);
            drop((sender.send(jobs.failed_call.map_or(check, Err)), permit));
        }));
        let next = async |(mut receiver, cancel_on_drop): (mpsc::UnboundedReceiver<_>, _)| {
            Some((receiver.recv().await?, (receiver, cancel_on_drop)))
        };
        Ok(Response::new(Box::pin(stream::unfold((receiver, cancel_on_drop), next))))
    }
}

async fn investigation(
    service: &Service,
    program: &ProgramName,
    bug: Option<Bug>,
) -> Result<Investigation, Status> {
    let bug = bug.ok_or_else(|| invalid_field("investigation", "is required"))?;
    let (Bug::Investigation(name) | Bug::SavedInvestigation(Investigation { name, .. })) = &bug;
    if ProgramName::parse_child(name, "investigations")?.0 != *program {
        return Err(invalid_field("investigation", "belongs to another program than `parent`"));
    }
    let investigation = match bug {
        Bug::SavedInvestigation(investigation) => investigation,
        Bug::Investigation(name) => {
            let mut investigations = InvestigationServiceClient::new(service.platform.connection());
            investigations.get_investigation(GetInvestigationRequest { name }).await?.into_inner()
        }
    };
    if !investigation.can_check_fixes() {
        let problem = "the investigation has no reproducer or test that shows the reported failure; investigate again with --test";
        return Err(failed_precondition("NO_REPRODUCER", problem));
    }
    Ok(investigation)
}
