//! Tests the answers to crash keys, and that a retried hit counts once.

use inquest_ingest::Config;
use inquest_proto::{
    internal::v1::{AdviceBatch, LabelAdvice, work::Item},
    names::ProgramName,
    v1::{
        Answer, BatchSubmitLabelsRequest, Hit, Label as CrashKey, ReportKind, Solution, SubmitLabelRequest,
        answer::Action::{self, Counted, SendMore, SendReport, Unspecified},
        refusal::Reason,
    },
};

use crate::{PARENT, Service, TRACE, eventually, request};

/// A crash key in `cart.py`. With offset 4, it is the key of [`TRACE`].
fn crash_key(offset: u64) -> CrashKey {
    CrashKey { program: "cart".into(), module: "cart.py".into(), offset, ..CrashKey::default() }
}

fn hit(offset: u64) -> Hit {
    Hit { label: Some(crash_key(offset)), ..Hit::default() }
}

impl Service {
    /// Publishes answers as the bucket service would, and waits until ingest returns the answer to a marker key.
    async fn set_answers(&self, answers: &[(u64, Action)]) {
        let marker = fastrand::u64(1000..);
        let labels =
            answers.iter().copied().chain([(marker, SendMore)]).map(|(offset, action)| LabelAdvice {
                label: Some(CrashKey { kind: ReportKind::Crash.into(), ..crash_key(offset) }),
                action: action.into(),
                wanted_data: None,
                solution: Some(Solution { text: "Update.".into(), uri: String::new() }),
            });
        let batch = AdviceBatch { project: "shop".into(), labels: labels.collect() };
        let mut txn = self.store.begin().await;
        txn.advise(&ProgramName::parse("projects/shop/programs/cart").unwrap(), &batch).unwrap();
        txn.commit().await.unwrap();
        eventually(async || self.one(marker, "").await.action() == SendMore).await;
    }

    async fn one(&self, offset: u64, request_id: &str) -> Answer {
        let request = SubmitLabelRequest {
            parent: PARENT.into(),
            hit: Some(hit(offset)),
            request_id: request_id.into(),
        };
        self.client().submit_label(request).await.unwrap().into_inner()
    }

    async fn many(&self, hits: Vec<Hit>, request_id: &str) -> Vec<Answer> {
        let request = BatchSubmitLabelsRequest { parent: PARENT.into(), hits, request_id: request_id.into() };
        self.client().batch_submit_labels(request).await.unwrap().into_inner().answers
    }

    async fn actions(&self, offsets: &[u64], request_id: &str) -> Vec<Action> {
        self.many(offsets.iter().copied().map(hit).collect(), request_id)
            .await
            .iter()
            .map(Answer::action)
            .collect()
    }

    /// How many failures were queued since the last call.
    async fn counted(&mut self) -> usize {
        let count = |item: &Item| match item {
            Item::Report(_) => 1,
            Item::Hits(batch) => batch.labels.iter().map(|label| label.hits.len()).sum(),
        };
        self.queued().await.iter().map(count).sum()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_key_and_its_report_count_once_in_whatever_order_they_are_retried() {
    let mut service = Service::start(Config::default()).await;
    assert_eq!(service.one(4, "a").await.action(), SendReport);
    assert_eq!(service.counted().await, 0);
    service.client().submit_report(request(TRACE, "a")).await.unwrap();
    service.set_answers(&[(4, Counted)]).await;
    assert_eq!(service.one(4, "a").await.action(), Counted);
    assert_eq!(service.counted().await, 1);

    let mut service = service.restart().await;
    let answer = service.one(4, "b").await;
    assert_eq!((answer.action(), &*answer.solution.unwrap().text), (Counted, "Update."));
    let receipt = service.client().submit_report(request(TRACE, "b")).await.unwrap().into_inner();
    assert_eq!((receipt.duplicate, &*receipt.solution.unwrap().text), (true, "Update."));
    assert_eq!(service.counted().await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retried_batch_gets_its_first_answers_although_the_cache_has_changed() {
    let mut service = Service::start(Config::default()).await;
    service.set_answers(&[(1, Counted)]).await;
    assert_eq!(service.actions(&[1, 2, 1], "mixed").await, [Counted, SendReport, Counted]);
    assert_eq!(service.actions(&[1, 1], "all").await, [Counted, Counted]);
    assert_eq!(service.counted().await, 4);

    let mut service = service.restart().await;
    service.set_answers(&[(1, Unspecified), (2, Counted)]).await;
    for _ in 0..2 {
        assert_eq!(service.actions(&[1, 2, 1], "mixed").await, [Counted, SendReport, Counted]);
        assert_eq!(service.actions(&[1, 1], "all").await, [Counted, Counted]);
    }
    assert_eq!(service.actions(&[1, 2], "new").await, [SendReport, Counted]);
    assert_eq!(service.counted().await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_batch_is_counted_but_for_spot_checks_and_malformed_hits() {
    let mut service = Service::start(Config::default()).await;
    service.set_answers(&[(1, Counted)]).await;
    let mut hits = vec![Hit { attributes: [("note".into(), "x".repeat(1000))].into(), ..hit(1) }; 2000];
    hits.insert(0, Hit::default());
    let answers = service.many(hits, "large").await;
    assert_eq!(answers[0].refusal.as_ref().unwrap().reason(), Reason::Malformed);
    let asked: Vec<_> = (0..answers.len()).filter(|at| answers[*at].action() == SendReport).collect();
    assert_eq!((asked, service.counted().await), (vec![100, 1100], 1998));

    let hits = vec![Hit::default(); 10_001];
    let request = BatchSubmitLabelsRequest { parent: PARENT.into(), hits, ..Default::default() };
    assert!(
        service.client().batch_submit_labels(request).await.unwrap_err().message().contains("limit of 10000")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_oldest_cached_answer_is_evicted() {
    let service = Service::start(Config { max_crash_keys: 3, ..Config::default() }).await;
    service.set_answers(&[(1, Counted), (2, Counted), (3, Counted)]).await;
    assert_eq!(service.actions(&[1, 2, 3], "").await, [SendReport, Counted, Counted]);
}
