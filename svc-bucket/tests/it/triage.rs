//! Tests of merging, splitting, resolving and ignoring buckets.

use inquest_bucket::Config;
use inquest_proto::v1::{bucket::State, investigation::Trigger, *};
use tonic::{Code, Status};

use crate::{DAY, Service, blamed_and_hits, report, report_of};

impl Service {
    pub(crate) async fn merge(&self, into: &Bucket, other: &Bucket) -> Result<Bucket, Status> {
        let request = MergeBucketsRequest {
            name: into.name.clone(),
            others: vec![other.name.clone()],
            note: "one bug".into(),
        };
        Ok(self.buckets().merge_buckets(request).await?.into_inner())
    }

    pub(crate) async fn split(&self, bucket: &Bucket, variant: &str) -> Result<Bucket, Status> {
        let request = SplitBucketRequest {
            name: bucket.name.clone(),
            variants: vec![variant.into()],
            ..Default::default()
        };
        Ok(self.buckets().split_bucket(request).await?.into_inner())
    }

    pub(crate) async fn unmerge(&self, bucket: &Bucket, merged: &Bucket) -> Result<Bucket, Status> {
        let request = SplitBucketRequest {
            name: bucket.name.clone(),
            merged_id: merged.id.clone(),
            ..Default::default()
        };
        Ok(self.buckets().split_bucket(request).await?.into_inner())
    }

    pub(crate) async fn resolve(&self, bucket: &Bucket, versions: &[&str]) -> Bucket {
        let versions = versions.iter().map(|it| (*it).to_owned()).collect();
        let request = ResolveBucketRequest { name: bucket.name.clone(), versions, ..Default::default() };
        self.buckets().resolve_bucket(request).await.unwrap().into_inner()
    }

    async fn link(&self, bucket: &Bucket, ticket: &str) -> Result<Bucket, Status> {
        let request =
            LinkTicketRequest { name: bucket.name.clone(), ticket: ticket.into(), ..Default::default() };
        Ok(self.buckets().link_ticket(request).await?.into_inner())
    }
}

#[tokio::test]
async fn a_merge_holds_for_later_reports_and_can_be_undone_exactly() {
    let mut service = Service::start(Config::default()).await;
    let [put, get] = [report("put", "1.0"), report("get", "2.0")];
    service.submit_from(1..=6, &put).await;
    service.submit_from(5..=8, &get).await;
    let [a, b] = &service.all().await[..] else { panic!() };
    service.link(b, "SHOP-7").await.unwrap();
    let solution = Some(Solution { text: "Update.".into(), ..Solution::default() });
    let solve = SetSolutionRequest { name: b.name.clone(), solution: solution.clone(), ..Default::default() };
    service.buckets().set_solution(solve).await.unwrap();

    let merged = service.merge(a, b).await.unwrap();
    assert_eq!((merged.count, merged.user_count, merged.versions.len()), (10, 8, 2));
    assert_eq!((&merged.id, &merged.tickets[0][..], &merged.merged_ids[0]), (&a.id, "SHOP-7", &b.id));
    let change = service.next_change("bucket.merged").await.change.unwrap();
    assert_eq!(
        (&change.other_buckets[0], change.note.as_str(), change.actor.is_empty()),
        (&b.name, "one bug", false)
    );
    assert_eq!(service.merge(a, b).await.unwrap(), merged);
    assert_eq!((service.bucket(&b.name).await, service.samples(&b.name).await.len()), (merged, 9));

    let service = service.restart(Config::default()).await;
    service.submit_from([9], &get).await;
    assert_eq!(blamed_and_hits(&service.all().await), [("put", 11)]);
    let restored = service.unmerge(a, b).await.unwrap();
    assert_eq!(
        (&restored.id, restored.count, restored.user_count, &restored.tickets[0][..]),
        (&b.id, 5, 5, "SHOP-7")
    );
    assert_eq!(service.unmerge(a, b).await.unwrap(), restored);
    let rest = service.bucket(&a.name).await;
    assert_eq!((rest.count, rest.user_count, &rest.versions, rest.merged_ids.len()), (6, 6, &a.versions, 0));
    assert_eq!((rest.tickets.len(), rest.solution, restored.solution), (0, None, solution));
    assert_eq!(service.samples(&b.name).await.len(), 4);
    assert_eq!(service.history(&a.name).await, ["created", "merged", "split"]);
}

#[tokio::test]
async fn ids_lead_through_a_chain_of_merges_and_back() {
    let mut service = Service::start(Config::default()).await;
    let mut buckets = Vec::new();
    for function in ["a", "b", "c"] {
        buckets.push(service.submit_new(report(&format!("only_{function}"), "")).await);
    }
    let [a, b, c] = &buckets[..] else { panic!() };
    service.merge(b, a).await.unwrap();
    service.merge(c, a).await.unwrap();
    assert_eq!(service.bucket(&a.name).await.id, c.id);
    assert_eq!(service.unmerge(c, b).await.unwrap().count, 2);
    assert_eq!(service.bucket(&a.name).await.id, b.id);
    assert_eq!(service.unmerge(b, a).await.unwrap().id, a.id);
    assert_eq!(service.all().await.len(), 3);
}

#[tokio::test]
async fn an_automatic_join_is_undone_for_good_even_for_the_first_variant() {
    let mut service = Service::start(Config::default()).await;
    let first = report_of(&["put", "add", "sell", "serve", "main"], "");
    let second = report_of(&["put", "add", "sell", "retry", "serve", "main"], "");
    let bucket = service.submit_new(first.clone()).await;
    service.submit_from(1..=2, &second).await;
    service.wait_until_counted().await;

    let parted = service.split(&bucket, &bucket.id).await.unwrap();
    assert_eq!((parted.count, parted.id == bucket.id), (1, false));
    assert_eq!(
        service.next_change("bucket.split").await.change.unwrap().other_buckets,
        [parted.name.as_str()]
    );
    service.submit(first).await;
    service.submit(second).await;
    let counts: Vec<_> = service.all().await.into_iter().map(|it| (it.id, it.count)).collect();
    assert_eq!(counts, [(bucket.id, 3), (parted.id, 2)]);
}

#[tokio::test]
async fn wrong_decisions_are_refused_and_change_nothing() {
    let mut service = Service::start(Config::default()).await;
    let bucket = service.submit_new(report("put", "")).await;
    let foreign = service.submit_new(Report { program: "safe".into(), ..report("get", "") }).await;
    let solution = Some(Solution { uri: "javascript:run()".into(), ..Solution::default() });
    let solve = SetSolutionRequest { name: bucket.name.clone(), solution, ..Default::default() };
    for (refusal, code, words) in [
        (service.merge(&bucket, &foreign).await, Code::InvalidArgument, "to the program safe"),
        (service.split(&bucket, &bucket.id).await, Code::FailedPrecondition, "must stay"),
        (service.split(&bucket, &foreign.id).await, Code::InvalidArgument, "is not a variant"),
        (service.unmerge(&bucket, &foreign).await, Code::InvalidArgument, "was not merged"),
        (service.link(&bucket, "two\nlines").await, Code::InvalidArgument, "one line"),
        (
            service.buckets().set_solution(solve).await.map(|it| it.into_inner()),
            Code::InvalidArgument,
            "https://",
        ),
    ] {
        let refusal = refusal.unwrap_err();
        assert!(refusal.code() == code && refusal.message().contains(words), "{refusal}");
    }
    assert_eq!(service.history(&bucket.name).await, ["created"]);
}

#[tokio::test]
async fn only_a_version_with_the_fix_is_a_regression_and_that_one_is_investigated() {
    let mut service = Service::start(Config::default()).await;
    service.register("1.9", &[]).await;
    service.register("1.11", &[]).await;
    let bucket = service.submit_new(report("put", "1.9")).await;
    assert_eq!(service.next("investigation.opened").await.trigger(), Trigger::NewBucket);
    service.resolve(&bucket, &["1.10"]).await;
    service.resolve(&bucket, &["1.10"]).await;
    for version in ["1.9", "1.2", "1.10-rc1", ""] {
        service.submit(report("put", version)).await;
    }
    assert_eq!(service.all().await[0].state(), State::Resolved);

    for version in ["1.11", "1.11", "1.9"] {
        service.submit(report("put", version)).await;
    }
    assert_eq!(service.next_change("bucket.regressed").await.change.unwrap().version, "1.11");
    let opened = service.next("investigation.opened").await;
    assert_eq!((opened.trigger(), opened.build.unwrap().version.as_str()), (Trigger::Regression, "1.11"));
    assert_eq!(service.all().await[0].state(), State::Regressed);
    assert_eq!(service.resolve(&bucket, &[]).await.resolution.unwrap().after_version, "1.11");
    assert_eq!(service.history(&bucket.name).await, ["created", "resolved", "regressed", "resolved"]);
}

#[tokio::test]
async fn an_ignored_bucket_is_counted_and_not_investigated_until_its_time_is_up() {
    let config = Config::default();
    let mut service = Service::start(config.clone()).await;
    let bucket = service.submit_new(report("put", "1.0")).await;
    let request =
        IgnoreBucketRequest { name: bucket.name.clone(), duration: Some(DAY.into()), ..Default::default() };
    service.buckets().ignore_bucket(request).await.unwrap();
    service.submit(report("put", "1.0")).await;
    service.submit(report("other", "1.0")).await;
    service.register("1.0", &[]).await;
    assert!(service.next("investigation.opened").await.bucket.unwrap().signature.contains("other"));
    let ignored = service.bucket(&bucket.name).await;
    assert_eq!((ignored.count, ignored.state(), ignored.investigation.as_str()), (2, State::Ignored, ""));

    config.clock.advance(DAY);
    service.submit(report("put", "1.0")).await;
    assert_eq!(service.next_change("bucket.reopened").await.bucket.unwrap().state(), State::Open);
    assert_eq!(service.next("investigation.opened").await.bucket.unwrap().id, bucket.id);
}

#[tokio::test]
async fn a_retry_does_not_move_the_end_of_being_ignored() {
    let config = Config::default();
    let mut service = Service::start(config.clone()).await;
    let name = service.submit_new(report("put", "")).await.name;
    let request = IgnoreBucketRequest {
        name,
        duration: Some((7 * DAY).into()),
        request_id: "a".into(),
        ..Default::default()
    };
    let first = service.buckets().ignore_bucket(request.clone()).await.unwrap().into_inner();
    config.clock.advance(DAY);
    service.buckets().ignore_bucket(request).await.unwrap();
    assert_eq!(service.history(&first.name).await, ["created", "ignored"]);
}
