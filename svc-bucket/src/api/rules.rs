//! Implements `RuleService`.

use inquest_bucket_engine::Rules;
use inquest_platform::{Caller, blocking, invalid_field};
use inquest_proto::names::ProjectName;
use inquest_proto::v1::rule_service_server::RuleService;
use inquest_proto::v1::{
    ApplyRuleSetRequest, GetRuleSetRequest, RuleSet, TryRuleSetRequest, TryRuleSetResponse,
    UpdateRuleSetRequest, token::Scope,
};
use tonic::{Request, Response, Status};

use crate::classifier::load_rule_set;
use crate::{Service, rules};

#[tonic::async_trait]
impl RuleService for Service {
    async fn get_rule_set(&self, request: Request<GetRuleSetRequest>) -> Result<Response<RuleSet>, Status> {
        let (caller, request) = Caller::of(request)?;
        Ok(Response::new(load_rule_set(&self.store, &project(&caller, Scope::Read, &request.name)?)?))
    }

    async fn update_rule_set(
        &self,
        request: Request<UpdateRuleSetRequest>,
    ) -> Result<Response<RuleSet>, Status> {
        let (caller, UpdateRuleSetRequest { name, text, revision }) = Caller::of(request)?;
        let project = project(&caller, Scope::Write, &name)?;
        compile(text.clone()).await?;
        let updated = self.write(move |service, txn| {
            let current = load_rule_set(txn, &project)?;
            if revision.is_some_and(|revision| revision != current.revision) && current.text != text {
                return Err(Status::aborted(format!(
                    "the rules have changed, and are at revision {}",
                    current.revision
                )));
            }
            Ok(rules::update(txn, &project, text, service.now())?)
        });
        updated.await.map(Response::new)
    }

    async fn try_rule_set(
        &self,
        request: Request<TryRuleSetRequest>,
    ) -> Result<Response<TryRuleSetResponse>, Status> {
        let (caller, request) = Caller::of(request)?;
        let programs = self.readable(&caller, &request.parent).await?;
        let rules = compile(request.text).await?;
        self.respond(move |service| rules::dry_run(service, &programs, rules)).await
    }

    async fn apply_rule_set(
        &self,
        request: Request<ApplyRuleSetRequest>,
    ) -> Result<Response<RuleSet>, Status> {
        let (caller, request) = Caller::of(request)?;
        let project = project(&caller, Scope::Write, &request.name)?;
        let started = self.write(move |service, txn| rules::start_applying(txn, &project, service.now()));
        Ok(Response::new(started.await?))
    }
}

fn project(caller: &Caller, scope: Scope, name: &str) -> Result<ProjectName, Status> {
    let project = name
        .strip_suffix("/ruleSet")
        .ok_or_else(|| invalid_field("name", "must be projects/{project}/ruleSet"))?;
    let project = ProjectName::parse(project)?;
    caller.authorize(scope, &project).map(|()| project)
}

async fn compile(text: String) -> Result<Rules, Status> {
    blocking(move || Rules::extended(&text)).await.map_err(|error| invalid_field("text", error))
}
