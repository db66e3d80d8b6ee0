//! Tests of changing a project's rules and applying them to existing buckets.

use inquest_bucket::Config;
use inquest_platform::Connection;
use inquest_proto::v1::{bucket::State, rule_service_client::RuleServiceClient, *};
use tonic::Code;

use crate::{ALL_PROGRAMS, Service, blamed_and_hits, eventually, report, report_of};

const RULE_SET: &str = "projects/shop/ruleSet";
const TRUST_HELPERS: &str = "[[frames]]\nrole = 'trusted'\nfunctions = ['check_\\w+']\n";

impl Service {
    fn rules(&self) -> RuleServiceClient<Connection> {
        RuleServiceClient::new(self.running.platform.connection())
    }

    pub(crate) async fn set_rules(&self, text: &str) -> Result<RuleSet, tonic::Status> {
        let request = UpdateRuleSetRequest { name: RULE_SET.into(), text: text.into(), revision: None };
        Ok(self.rules().update_rule_set(request).await?.into_inner())
    }

    pub(crate) async fn apply_rules(&self) -> RuleApplication {
        self.rules().apply_rule_set(ApplyRuleSetRequest { name: RULE_SET.into() }).await.unwrap();
        eventually(async || {
            let set = self.rules().get_rule_set(GetRuleSetRequest { name: RULE_SET.into() }).await.unwrap();
            set.into_inner().application.filter(|application| application.end_time.is_some())
        })
        .await
    }
}

#[tokio::test]
async fn applying_rules_does_what_the_dry_run_predicted() {
    let service = Service::start(Config::default()).await;
    let [size, range] =
        ["check_size", "check_range"].map(|helper| report_of(&[helper, "put", "main"], "1.0"));
    service.submit_from(1..=4, &size).await;
    service.submit_from(4..=6, &range).await;
    service.submit_from(1..=2, &report("other", "1.0")).await;
    let before = service.all().await;

    let request = TryRuleSetRequest { parent: ALL_PROGRAMS.into(), text: TRUST_HELPERS.into() };
    let tried = service.rules().try_rule_set(request).await.unwrap().into_inner();
    let effects: Vec<_> = tried.effects.iter().map(|it| (&it.bucket, &it.new_bucket, it.count)).collect();
    assert_eq!(effects, [(&before[0].name, &before[0].name, 4), (&before[1].name, &before[0].name, 3)]);
    assert_eq!(blamed_and_hits(&service.all().await), blamed_and_hits(&before));

    assert_eq!(service.set_rules(TRUST_HELPERS).await.unwrap().revision, 1);
    let application = service.apply_rules().await;
    assert_eq!(
        (application.examined_count, application.changed_count),
        (tried.examined_count, tried.changed_count)
    );
    service.submit_from([7], &range).await;
    let after = service.all().await;
    assert_eq!(blamed_and_hits(&after), [("put", 8), ("other", 2)]);
    assert_eq!((&after[0].id, after[0].user_count, after[0].state()), (&before[0].id, 7, State::Open));
    assert_eq!(service.samples(&before[1].name).await.len(), 7);
    assert_eq!(service.history(&before[0].name).await, ["created", "updated", "merged"]);
    assert_eq!(service.apply_rules().await.changed_count, 0);
}

#[tokio::test]
async fn applying_rules_merges_old_reports_with_those_received_under_the_new_rules() {
    let service = Service::start(Config::default()).await;
    let size = report_of(&["check_size", "put", "main"], "1.0");
    service.submit_from(1..=2, &size).await;
    let old = service.all().await.remove(0);
    service.set_rules(TRUST_HELPERS).await.unwrap();
    service.submit(size).await;
    assert_eq!(blamed_and_hits(&service.all().await), [("check_size", 2), ("put", 1)]);
    service.apply_rules().await;
    assert_eq!(
        (blamed_and_hits(&service.all().await), service.bucket(&old.name).await.count),
        (vec![("put", 3)], 3)
    );
}

#[tokio::test]
async fn a_persons_merge_outlasts_new_rules() {
    let mut service = Service::start(Config::default()).await;
    let size = report_of(&["check_size", "put", "main"], "1.0");
    let kept = service.submit_new(report("other", "1.0")).await;
    let merged = service.submit_new(size.clone()).await;
    service.merge(&kept, &merged).await.unwrap();
    service.set_rules(TRUST_HELPERS).await.unwrap();
    service.next_change("bucket.updated").await;
    service.submit(size).await;
    assert_eq!(blamed_and_hits(&service.all().await), [("other", 3)]);
    assert_eq!(service.unmerge(&kept, &merged).await.unwrap().count, 2);
}

#[tokio::test]
async fn rules_that_are_wrong_or_out_of_date_are_refused() {
    let service = Service::start(Config::default()).await;
    let refusal = service.set_rules("[[frames]]\nrole = 'trusted'\nfunctions = ['(']").await.unwrap_err();
    assert_eq!(refusal.code(), Code::InvalidArgument);
    service.set_rules(TRUST_HELPERS).await.unwrap();
    let stale = UpdateRuleSetRequest { name: RULE_SET.into(), text: String::new(), revision: Some(0) };
    assert_eq!(service.rules().update_rule_set(stale).await.unwrap_err().code(), Code::Aborted);
}

#[tokio::test]
async fn an_ignored_bucket_does_not_silence_a_larger_one_that_it_joins() {
    let service = Service::start(Config::default()).await;
    service.submit_from(1..=4, &report_of(&["check_size", "put", "main"], "1.0")).await;
    service.submit(report_of(&["check_range", "put", "main"], "1.0")).await;
    let request = IgnoreBucketRequest { name: service.all().await.remove(1).name, ..Default::default() };
    service.buckets().ignore_bucket(request).await.unwrap();
    service.set_rules(TRUST_HELPERS).await.unwrap();
    service.apply_rules().await;
    let after = service.all().await;
    assert_eq!((blamed_and_hits(&after), after[0].state()), (vec![("put", 5)], State::Open));
}

#[tokio::test]
async fn a_decision_holds_for_reports_that_come_under_new_rules() {
    let mut service = Service::start(Config::default()).await;
    let [size, range] =
        ["check_size", "check_range"].map(|helper| report_of(&[helper, "put", "main"], "1.0"));
    service.submit_from(1..=3, &range).await;
    let resolved = service.submit_new(size.clone()).await;
    service.resolve(&resolved, &["2.0"]).await;
    service.set_rules(TRUST_HELPERS).await.unwrap();
    service.next_change("bucket.updated").await;
    service.submit(size).await;
    assert_eq!(blamed_and_hits(&service.all().await), [("check_range", 3), ("put", 2)]);

    service.apply_rules().await;
    let after = service.all().await;
    assert_eq!(
        (blamed_and_hits(&after), &after[0].id, after[0].state()),
        (vec![("put", 5)], &resolved.id, State::Resolved)
    );
}

#[tokio::test]
async fn a_crash_key_needs_a_full_report_again_when_the_rules_change() {
    let service = Service::start(Config::default()).await;
    let ingest = crate::crash_keys::Ingest::beside(&service);
    let size = report_of(&["check_size", "put", "main"], "1.0");
    service.submit_from(1..=5, &size).await;
    ingest.until(&size, answer::Action::Counted).await;
    service.set_rules(TRUST_HELPERS).await.unwrap();
    ingest.until(&size, answer::Action::Unspecified).await;
}
