//! Tests of the merges and splits that investigations suggest.

use inquest_bucket::Config;
use inquest_proto::v1::{event::Data, verification::Finding, *};

use crate::{PROGRAM, Service, accepted, report, report_of};

fn verified(culprit: &str, file: &str) -> Verification {
    let passed = VerificationStep {
        sha: "old".into(),
        result: verification_step::Result::Passes.into(),
        ..Default::default()
    };
    Verification {
        finding: Finding::Culprit.into(),
        culprit: Some(Suspect { sha: culprit.into(), ..Default::default() }),
        culprit_lines: vec![RankedElement { file: file.into(), ..Default::default() }],
        steps: vec![passed],
        ..Default::default()
    }
}

impl Service {
    /// A service with two registered builds, in which no investigation opens automatically.
    async fn with_builds() -> Service {
        let service = Service::start(Config { investigations_per_hour: 0, ..Config::default() }).await;
        for (version, commit) in [("1.0", "old"), ("1.1", "new")] {
            let name = format!("{PROGRAM}/builds/{version}");
            let build = Build { name, version: version.into(), commit: commit.into(), ..Build::default() };
            service.publish(Data::BuildRegistered(BuildRegistered { build: Some(build) })).await;
        }
        service
    }

    /// Opens an investigation and publishes its stages' events. If `crash` is given, the reproducer fails like that
    /// report.
    async fn investigate(
        &mut self,
        bucket: &Bucket,
        variant: &str,
        crash: Option<Report>,
        verification: Verification,
    ) {
        let request = CreateInvestigationRequest {
            parent: PROGRAM.into(),
            bucket: bucket.name.clone(),
            variant: variant.into(),
            ..Default::default()
        };
        let mut so_far = self.investigations().create_investigation(request).await.unwrap().into_inner();
        let result = crash.map(|report| TestResult { crash: accepted(report).trace, ..Default::default() });
        let reproducer = Some(Test { result, ..Default::default() });
        let tests = Some(GenerateResult { reproducer, r#match: Match::Same.into(), ..Default::default() });
        so_far.reproduction = Some(Reproduction { tests, ..Default::default() });
        self.publish(Data::TestsGenerated(TestsGenerated { investigation: Some(so_far.clone()) })).await;
        so_far.verification = Some(verification);
        self.play_last_stages(so_far).await;
        self.next("investigation.finished").await;
    }

    async fn suggestions(&self, bucket: &Bucket) -> Vec<Suggestion> {
        self.bucket(&bucket.name).await.suggestions
    }
}

#[tokio::test]
async fn one_verified_commit_in_one_file_offers_a_merge_until_it_is_made() {
    let mut service = Service::with_builds().await;
    let mut buckets = Vec::new();
    for (function, culprit, file) in
        [("put", "abc", "a.c"), ("get", "abc", "a.c"), ("sum", "abc", "b.c"), ("pop", "def", "a.c")]
    {
        let bucket = service.submit_new(report(function, "1.1")).await;
        service.investigate(&bucket, "", None, verified(culprit, file)).await;
        buckets.push(bucket);
    }
    let [offer] = &service.suggestions(&buckets[0]).await[..] else { panic!("not one suggestion") };
    let (first, second) = (&buckets[0].id, &buckets[1].id);
    assert_eq!(
        offer.evidence,
        format!("Commit abc is verified as the cause of this bucket and of bucket {second}, in a.c.")
    );
    assert_eq!(
        offer.command,
        format!("inquest buckets merge {first} {second} --program till --project shop")
    );
    assert_eq!((&offer.merge_bucket, offer.investigations.len()), (&buckets[1].name, 2));
    assert_eq!(service.suggestions(&buckets[1]).await[0].merge_bucket, buckets[0].name);
    assert_eq!(service.history(&buckets[1].name).await.last().unwrap(), "updated");
    assert_eq!(
        (service.suggestions(&buckets[2]).await, service.suggestions(&buckets[3]).await),
        (vec![], vec![])
    );

    let request = MergeBucketsRequest {
        name: buckets[0].name.clone(),
        others: vec![offer.merge_bucket.clone()],
        ..Default::default()
    };
    assert_eq!(service.buckets().merge_buckets(request).await.unwrap().into_inner().suggestions, []);
}

#[tokio::test]
async fn reproducers_that_fail_alike_offer_a_merge() {
    let mut service = Service::with_builds().await;
    let cause = service.submit_new(report("overrun", "1.1")).await;
    let symptom = service.submit_new(report("put", "1.1")).await;
    service.investigate(&symptom, "", Some(report("overrun", "1.1")), Verification::default()).await;
    assert_eq!(
        service.suggestions(&symptom).await[0].evidence,
        format!("Its reproducer fails as the reports of bucket {} do.", cause.id)
    );
    assert_eq!(service.suggestions(&cause).await[0].merge_bucket, symptom.name);

    let other = service.submit_new(report("get", "1.1")).await;
    service.investigate(&other, "", Some(report("overrun", "1.1")), Verification::default()).await;
    let offered: Vec<String> =
        service.suggestions(&other).await.into_iter().map(|it| it.merge_bucket).collect();
    assert_eq!(offered, [cause.name, symptom.name]);
}

#[tokio::test]
async fn a_variant_that_is_older_than_the_verified_commit_or_has_another_offers_a_split() {
    for (version, evidence) in
        [("1.0", "from version 1.0, which is older than that commit."), ("1.1", "from commit def.")]
    {
        let mut service = Service::with_builds().await;
        let bucket = service.submit_new(report_of(&["put", "save", "run", "main"], "1.1")).await;
        service.submit(report_of(&["put", "save", "run", "work"], version)).await;
        service.wait_until_counted().await;
        let other =
            service.variants(&bucket.name).await.into_iter().find(|it| it.id != bucket.id).unwrap().id;
        service.investigate(&bucket, &bucket.id, None, verified("abc", "a.c")).await;
        if version == "1.1" {
            assert_eq!(service.suggestions(&bucket).await, []);
            service.investigate(&bucket, &other, None, verified("def", "a.c")).await;
        }
        let [offer] = &service.suggestions(&bucket).await[..] else { panic!("not one suggestion") };
        assert!(offer.evidence.ends_with(evidence) && offer.split_variant == other, "{offer:?}");

        let request =
            SplitBucketRequest { name: bucket.name.clone(), variants: vec![other], ..Default::default() };
        assert_eq!(service.buckets().split_bucket(request).await.unwrap().into_inner().suggestions, []);
    }
}
