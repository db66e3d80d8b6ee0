//! Tests of the server's side of two-phase reporting, with a fake in place of ingest.

use inquest_bucket::Config;
use inquest_platform::Key;
use inquest_proto::internal::v1::{AdviceBatch, CountedHit, HitBatch, LabelAdvice, LabelHits};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{answer::Action, *};

use crate::{DAY, PROGRAM, Service, accepted, blamed_and_hits, eventually, report, report_of};

/// A fake ingest service that stores the latest advice on each crash key.
pub(crate) struct Ingest(inquest_platform::Store);

fn advice_key(label: &Label) -> Key {
    Key::new(&ProgramName::parse(PROGRAM).unwrap(), "advice").text(&format!("{label:?}"))
}

fn crash_key(report: &Report) -> Label {
    accepted(report.clone()).report.unwrap().label.unwrap()
}

impl Ingest {
    pub(crate) fn beside(service: &Service) -> Self {
        let store = inquest_platform::testing::store(&service.running.platform, "ingest");
        service.running.platform.consume_advice(&store, |txn, batch: AdviceBatch| {
            batch
                .labels
                .iter()
                .for_each(|advice| txn.put(advice_key(advice.label.as_ref().unwrap()), advice));
            Ok(())
        });
        Self(store)
    }

    fn advice(&self, report: &Report) -> Option<LabelAdvice> {
        self.0.get(&advice_key(&crash_key(report))).unwrap()
    }

    /// Waits for advice with this action. `Unspecified` is the advice to forget the crash key.
    pub(crate) async fn until(&self, report: &Report, action: Action) -> LabelAdvice {
        eventually(async || self.advice(report).filter(|advice| advice.action() == action)).await
    }
}

impl Service {
    async fn submit_crash_keys(&self, report: &Report, users: std::ops::Range<u64>) {
        let hits = users.map(|user_hash| CountedHit { user_hash, ..CountedHit::default() }).collect();
        let labels = vec![LabelHits { label: Some(crash_key(report)), hits }];
        self.queue(HitBatch { project: "shop".into(), program: "till".into(), labels, receive_time: None })
            .await;
    }
}

#[tokio::test]
async fn a_crash_key_is_counted_once_its_bucket_has_its_samples() {
    let service = Service::start(Config::default()).await;
    let ingest = Ingest::beside(&service);
    let (put, vague, last) =
        (report("put", "1.0"), report_of(&["memcpy", "copy", "main"], "1.0"), report("last", ""));
    service.submit_from(1..=4, &put).await;
    service.submit_from(1..=9, &vague).await;
    service.submit_from(1..=5, &last).await;
    ingest.until(&last, Action::Counted).await;
    assert_eq!((ingest.advice(&put), ingest.advice(&vague)), (None, None));

    service.submit_from([5], &put).await;
    ingest.until(&put, Action::Counted).await;
    service.submit_crash_keys(&put, 1..101).await;
    let bucket = service.all().await.remove(0);
    assert_eq!(
        (bucket.count, bucket.label_count, bucket.user_count, bucket.versions[0].count),
        (105, 100, 100, 105)
    );

    let newer = report("put", "1.10");
    service.submit(newer.clone()).await;
    ingest.until(&newer, Action::Counted).await;
    assert_eq!(service.samples(&bucket.name).await.len(), 6);
}

#[tokio::test]
async fn a_crash_key_of_two_buckets_needs_full_reports_until_they_are_merged() {
    let service = Service::start(Config::default()).await;
    let ingest = Ingest::beside(&service);
    let [sold, paid] = ["sell", "pay"].map(|caller| report_of(&["put", caller, "main"], "1.0"));
    service.submit_from(1..=5, &sold).await;
    ingest.until(&sold, Action::Counted).await;
    service.submit_crash_keys(&sold, 1..11).await;
    service.submit(paid).await;
    ingest.until(&sold, Action::Unspecified).await;
    service.submit_crash_keys(&sold, 1..3).await;
    let [first, second] = &service.all().await[..] else { panic!() };
    assert_eq!((first.count, first.uncertain_count, second.count), (17, 12, 1));
    assert_eq!(service.history(&first.name).await, ["created", "updated"]);

    service.merge(first, second).await.unwrap();
    ingest.until(&sold, Action::Counted).await;
    service.split(first, &second.id).await.unwrap();
    ingest.until(&sold, Action::Unspecified).await;
}

#[tokio::test]
async fn hits_of_an_unknown_crash_key_are_counted_for_the_program() {
    let service = Service::start(Config::default()).await;
    let ingest = Ingest::beside(&service);
    service.submit_crash_keys(&report("put", "1.0"), 1..4).await;
    ingest.until(&report("put", "1.0"), Action::Unspecified).await;
    let till = service.programs().await.remove(0);
    assert_eq!((till.count, till.unattributed_count, blamed_and_hits(&service.all().await)), (3, 3, vec![]));
}

#[tokio::test]
async fn a_request_for_data_ends_when_it_is_met_or_has_expired_and_a_solution_stays() {
    let config = Config::default();
    let service = Service::start(config.clone()).await;
    let (ingest, put) = (Ingest::beside(&service), report("put", "1.0"));
    service.submit_from(1..=5, &put).await;
    let name = service.all().await.remove(0).name;
    let solution = Some(Solution { text: "Update to 1.1.".into(), ..Solution::default() });
    let solve = SetSolutionRequest { name: name.clone(), solution: solution.clone(), ..Default::default() };
    service.buckets().set_solution(solve).await.unwrap();
    let wanted_data = Some(WantedData { full_dump: true, files: Vec::new() });
    let ask = RequestDataRequest {
        name: name.clone(),
        wanted_data,
        count: 2,
        duration: Some(DAY.into()),
        ..Default::default()
    };
    service.buckets().request_data(ask.clone()).await.unwrap();
    let advice = ingest.until(&put, Action::SendMore).await;
    assert_eq!((&advice.wanted_data, &advice.solution), (&ask.wanted_data, &solution));

    let dump = Attachment { kind: attachment::Kind::FullDump.into(), ..Attachment::default() };
    service.submit(put.clone()).await;
    service.submit_from(1..=3, &Report { attachments: vec![dump], ..put.clone() }).await;
    assert_eq!(ingest.until(&put, Action::Counted).await.solution, solution);
    assert_eq!(
        (service.all().await[0].data_request.is_none(), service.samples(&name).await.len()),
        (true, 7)
    );

    service.buckets().request_data(ask).await.unwrap();
    ingest.until(&put, Action::SendMore).await;
    config.clock.advance(DAY);
    ingest.until(&put, Action::Counted).await;
}

#[tokio::test]
async fn files_alone_do_not_end_a_request_for_a_dump() {
    let mut service = Service::start(Config::default()).await;
    let name = service.submit_new(report("put", "1.0")).await.name;
    let wanted_data = Some(WantedData { full_dump: true, files: vec!["app.log".into()] });
    let request = RequestDataRequest { name, wanted_data, count: 1, ..Default::default() };
    service.buckets().request_data(request).await.unwrap();
    let only_dump = Some(WantedData { full_dump: true, files: Vec::new() });
    for (kind, still_wanted) in
        [(attachment::Kind::WantedFile, only_dump), (attachment::Kind::FullDump, None)]
    {
        let attachments = vec![Attachment { kind: kind.into(), ..Attachment::default() }];
        service.submit(Report { attachments, ..report("put", "1.0") }).await;
        assert_eq!(service.all().await.remove(0).data_request.and_then(|it| it.wanted_data), still_wanted);
    }
}
