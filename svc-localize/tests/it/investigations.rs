//! Tests the service's stages of an investigation.

use flate2::write::GzEncoder;
use inquest_platform::testing::{Events, TEST_TIMEOUT, publish};
use inquest_proto::names::ProjectName;
use inquest_proto::v1::{
    Blob, Build, Element, Frame, GenerateResult, GetSpectraSetRequest, Investigation, InvestigationFinished,
    JobFailure, Localization, Ranking, Reproduction, RunResult, Spectra, Target, Test, TestCoverage,
    TestsGenerated, Trace, UploadSpectraRequest, element_label::Judgement, event::Data, job,
    stage_outcome::Status,
};
use prost::Message;

use crate::sessions::{elements, tests};
use crate::{PROGRAM, Service, names};

const QUEUE: &str = "\
void grow(struct queue *q)
{
    visits++;
    q->limit = 9;
}
void clear(struct queue *q)
{
    q->slots[q->limit] = 0;
}
";
const CART: &str =
    "def mean(items):\r\n    count = len(items)\r\n    return sum(items) / count\r\n\r\nmean([])\r\n";

fn project() -> ProjectName {
    ProjectName::new("shop").unwrap()
}

fn frame(function: &str, file: &str, line: u32) -> Frame {
    Frame { function: function.into(), file: file.into(), line, ..Frame::default() }
}

impl Service {
    async fn blob(&self, content: Vec<u8>) -> Option<Blob> {
        Some(self.running.platform.blobs().put(&project(), content, TEST_TIMEOUT).await.unwrap())
    }

    /// An investigation of a crash with these frames, for which no reproducer was found.
    async fn investigation(&self, frames: Vec<Frame>) -> Investigation {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (path, text) in [("src/queue.c", QUEUE), ("shop/cart.py", CART), ("shop/runpy.py", CART)] {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            archive.append_data(&mut header, path, text.as_bytes()).unwrap();
        }
        let snapshot = self.blob(archive.into_inner().unwrap().finish().unwrap()).await;
        Investigation {
            name: format!("{PROGRAM}/investigations/i1"),
            revision: 1,
            build: Some(Build { snapshot, ..Build::default() }),
            trace: Some(Trace { frames, ..Trace::default() }),
            ..Investigation::default()
        }
    }

    async fn reproduced_crash(&self) -> Investigation {
        let frames = vec![frame("memset", "", 0), frame("clear", "/build/src/queue.c", 8)];
        let tests = GenerateResult { reproducer: Some(Test::default()), ..GenerateResult::default() };
        let reproduction =
            Reproduction { target: Some(Target::default()), tests: Some(tests), ..Default::default() };
        Investigation { reproduction: Some(reproduction), ..self.investigation(frames).await }
    }

    /// Makes the fake report one run of `grow` and `clear`, and a passing run of `clear` alone.
    async fn record_coverage(&self, first_fails: bool) {
        let element = |(line, function): (u32, &str)| Element {
            name: format!("src/queue.c:{line}"),
            file: "src/queue.c".into(),
            line,
            function: function.into(),
            ..Element::default()
        };
        let test = |failed, elements: &[u32]| TestCoverage {
            failed,
            elements: elements.into(),
            ..Default::default()
        };
        let spectra = Spectra {
            elements: [(3, "grow"), (4, "grow"), (8, "clear"), (9, "clear")].map(element).into(),
            tests: vec![test(first_fails, &[0, 1, 2]), test(false, &[2, 3])],
        };
        let ran = RunResult { spectra: self.blob(spectra.encode_to_vec()).await, ..RunResult::default() };
        *self.symex.0.result.lock().unwrap() = Some(job::Result::Ran(ran));
    }

    async fn announce(&self, investigation: Investigation) {
        let event = Data::TestsGenerated(TestsGenerated { investigation: Some(investigation) });
        publish(&self.running.platform, event).await;
    }

    /// The investigation as the `count`-th `fault.localized` carries it.
    async fn localized(&self, count: usize) -> (Investigation, Localization) {
        let mut events = Events::of(&self.running.platform, "shop").await;
        events.next("spectra.collected").await;
        for _ in 1..count {
            events.next("fault.localized").await;
        }
        let investigation = events.next("fault.localized").await.investigation().unwrap().clone();
        (investigation.clone(), investigation.localization.unwrap())
    }
}

#[tokio::test]
async fn tests_become_spectra_and_a_line_off_the_stack_follows_the_crash() {
    let directory = tempfile::tempdir().unwrap();
    let service = Service::start(directory.path()).await;
    service.record_coverage(true).await;
    service.announce(service.reproduced_crash().await).await;

    let (investigation, localization) = service.localized(1).await;
    assert_eq!(localization.outcome.unwrap().status(), Status::Succeeded);
    assert_eq!(names(&localization.lines), ["src/queue.c:8", "src/queue.c:4", "src/queue.c:3"]);
    let second = &localization.lines[1];
    assert_eq!(
        (&*second.source, second.line, second.failing_count, second.passing_count),
        ("q->limit = 9;", 4, 1, 0)
    );
    let blobs = service.running.platform.blobs();
    let ranking: Ranking = blobs.get_message(&project(), &localization.ranking.unwrap()).await.unwrap();
    assert_eq!(ranking.elements, localization.lines);

    let set = investigation.spectra_collection.unwrap().spectra_set.unwrap();
    let stored = service.client().get_spectra_set(GetSpectraSetRequest { name: set.name.clone() }).await;
    assert_eq!(stored.unwrap().into_inner(), set);
    let requests = service.symex.0.requests.lock().unwrap();
    assert!(
        requests[0] == requests[1] && !requests[0].request_id.is_empty(),
        "a retry must find the same job"
    );
}

#[tokio::test]
async fn each_label_and_each_undoing_starts_a_revision() {
    let directory = tempfile::tempdir().unwrap();
    let service = Service::start(directory.path()).await;
    service.record_coverage(true).await;
    service.announce(service.reproduced_crash().await).await;
    let first = service.localized(1).await.1;
    let session = first.session.clone();
    let service = service.restart(directory.path()).await;

    let round = service.label(&session, Judgement::Clean, &["src/queue.c:4"]).await.unwrap();
    assert_eq!(round.elements[0].source, "q->slots[q->limit] = 0;");
    assert_eq!(service.localized(2).await.1.clean_lines, ["src/queue.c:4"]);
    service.label(&session, Judgement::Faulty, &["src/queue.c:3"]).await.unwrap();
    let (investigation, localization) = service.localized(3).await;
    assert_eq!(investigation.revision, 3);
    assert_eq!(names(&localization.lines), ["src/queue.c:3", "src/queue.c:8"]);
    assert_eq!(localization.lines[0].reasons[0], "labelled faulty");

    service.undo(&session, "").await.unwrap();
    let (investigation, localization) = service.localized(4).await;
    assert_eq!((investigation.revision, names(&localization.lines)[0]), (4, "src/queue.c:8"));
    service.undo(&session, "").await.unwrap();
    let last = service.localized(5).await.1;
    assert_eq!((last.lines, last.clean_lines), (first.lines, Vec::new()));
}

#[tokio::test]
async fn without_a_reproducer_the_stack_alone_ranks_the_repository() {
    let directory = tempfile::tempdir().unwrap();
    let service = Service::start(directory.path()).await;
    let frames = vec![
        frame("run", "/usr/lib/python3.11/runpy.py", 3),
        frame("mean", "/srv/app/shop/cart.py", 3),
        frame("<module>", "/srv/app/shop/cart.py", 5),
        frame("gone", "/srv/app/shop/cart.py", 900),
    ];
    service.announce(service.investigation(frames).await).await;

    let (investigation, localization) = service.localized(1).await;
    assert_eq!(investigation.spectra_collection.unwrap().outcome.unwrap().status(), Status::Skipped);
    let outcome = localization.outcome.unwrap();
    assert!(outcome.status() == Status::Partial && outcome.summary.contains("from the stack alone"));
    assert_eq!(names(&localization.lines), ["shop/cart.py:3", "shop/cart.py:2", "shop/cart.py:5"]);
    assert_eq!(localization.lines[0].source, "return sum(items) / count");

    service.label(&localization.session, Judgement::Faulty, &["shop/cart.py:2"]).await.unwrap();
    assert_eq!(service.localized(2).await.1.lines[0].name, "shop/cart.py:2");
}

#[tokio::test]
async fn spectra_that_were_uploaded_for_the_build_rank_with_the_stack() {
    let directory = tempfile::tempdir().unwrap();
    let service = Service::start(directory.path()).await;
    let build = format!("{PROGRAM}/builds/1.0");
    let upload = async |build: &str, rows: &[&[u32]]| {
        let parts = [elements([3, 4, 8].map(|line| format!("/ci/src/queue.c:{line}"))), tests(false, rows)];
        let request = |part| UploadSpectraRequest {
            parent: PROGRAM.into(),
            build: build.into(),
            part: Some(part),
            ..Default::default()
        };
        service
            .client()
            .upload_spectra(futures_util::stream::iter(parts.map(request)))
            .await
            .unwrap()
            .into_inner()
    };
    let set = upload(&build, &[&[0, 1, 2], &[1, 2], &[0]]).await;
    upload(&build.replace("1.0", "2.0"), &[&[0, 2]]).await;
    let mut investigation = service.investigation(vec![frame("clear", "/app/src/queue.c", 8)]).await;
    investigation.build.as_mut().unwrap().name = build;
    service.announce(investigation).await;

    let (investigation, localization) = service.localized(1).await;
    assert_eq!(investigation.spectra_collection.unwrap().spectra_set, Some(set));
    assert_eq!(names(&localization.lines), ["src/queue.c:8", "src/queue.c:4"]);
    assert_eq!((localization.lines[1].passing_count, &*localization.lines[1].source), (2, "q->limit = 9;"));
    service.label(&localization.session, Judgement::Faulty, &["src/queue.c:3"]).await.unwrap();
    assert_eq!(service.localized(2).await.1.lines[0].judgement(), Judgement::Faulty);
}

#[tokio::test]
async fn a_failed_job_or_a_crash_that_does_not_repeat_falls_back_to_the_stack() {
    for cause in ["no sandbox", "did not repeat"] {
        let directory = tempfile::tempdir().unwrap();
        let service = Service::start(directory.path()).await;
        service.record_coverage(false).await;
        if cause == "no sandbox" {
            let failure = JobFailure { message: cause.into(), ..JobFailure::default() };
            *service.symex.0.result.lock().unwrap() = Some(job::Result::Failure(failure));
        }
        service.announce(service.reproduced_crash().await).await;

        let (investigation, localization) = service.localized(1).await;
        let outcome = investigation.spectra_collection.unwrap().outcome.unwrap();
        assert!(outcome.status() == Status::Failed && outcome.summary.contains(cause), "{outcome:?}");
        assert_eq!(names(&localization.lines), ["src/queue.c:8"]);
    }
}

#[tokio::test]
async fn with_nothing_to_rank_the_event_gives_the_reason() {
    for reason in ["no frame of the report names a line", "no source snapshot", "snapshot cannot be read"] {
        let directory = tempfile::tempdir().unwrap();
        let service = Service::start(directory.path()).await;
        let mut investigation = service.investigation(vec![frame("main", "other.c", 1)]).await;
        let snapshot = &mut investigation.build.as_mut().unwrap().snapshot;
        match reason {
            "no source snapshot" => *snapshot = None,
            "snapshot cannot be read" => *snapshot = service.blob(b"this is no archive".into()).await,
            _ => {}
        }
        service.announce(investigation).await;

        let localization = service.localized(1).await.1;
        let outcome = localization.outcome.unwrap();
        assert!(outcome.status() == Status::Failed && outcome.summary.contains(reason), "{outcome:?}");
        assert!(localization.lines.is_empty());
    }
}

#[tokio::test]
async fn an_investigation_that_ends_cancels_its_job() {
    let directory = tempfile::tempdir().unwrap();
    let service = Service::start(directory.path()).await;
    let investigation = service.reproduced_crash().await;
    service.announce(investigation.clone()).await;
    tokio::time::timeout(TEST_TIMEOUT, service.symex.0.watched.notified()).await.expect("the job is watched");

    let finished = Data::InvestigationFinished(InvestigationFinished { investigation: Some(investigation) });
    publish(&service.running.platform, finished).await;
    tokio::time::timeout(TEST_TIMEOUT, service.symex.0.cancelled.notified())
        .await
        .expect("the job is cancelled");
}
