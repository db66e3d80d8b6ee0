//! Tests the submission of reports over gRPC.

use futures_util::{StreamExt, stream};
use inquest_ingest::Config;
use inquest_proto::v1::{
    Attachment, DeleteTokenRequest, Dump, Frame, Report, ReportKind, SubmitReportRequest, Trace,
    attachment::{Data, Kind},
    dump,
    refusal::Reason,
    report::Content,
    stream_reports_response::Outcome,
};
use tonic::Code;
use tonic_types::StatusExt;

use crate::{Service, TRACE, request};

fn with(change: impl FnOnce(&mut Report)) -> SubmitReportRequest {
    let mut request = request(TRACE, "");
    change(request.report.as_mut().unwrap());
    request
}

fn attachment(kind: Kind, content: &str) -> Attachment {
    Attachment { name: "a".into(), kind: kind.into(), data: Some(Data::Content(content.into())) }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_answers_each_report_in_order_and_goes_on_after_a_bad_one() {
    let mut service = Service::start(Config { max_bytes: 1 << 20, ..Config::default() }).await;
    let mut requests = vec![
        request("It broke.", ""),
        request(&TRACE.repeat(20_000), ""),
        SubmitReportRequest { parent: "projects/other".into(), ..request(TRACE, "") },
        with(|report| report.program.clear()),
    ];
    requests.extend((0..600).map(|number| request(TRACE, &(number % 500).to_string())));
    let answers = service.client().stream_reports(stream::iter(requests)).await.unwrap().into_inner();
    let outcomes: Vec<_> = answers.map(|answer| answer.unwrap().outcome.unwrap()).collect().await;

    let (mut reasons, mut receipts) = (Vec::new(), Vec::new());
    for outcome in outcomes {
        match outcome {
            Outcome::Refusal(refusal) => reasons.push((receipts.len(), refusal.reason())),
            Outcome::Receipt(receipt) => receipts.push(receipt),
        }
    }
    assert_eq!(
        reasons,
        [Reason::NoTrace, Reason::TooLarge, Reason::Forbidden, Reason::Malformed].map(|it| (0, it))
    );
    assert_eq!((receipts.len(), receipts.iter().filter(|receipt| receipt.duplicate).count()), (600, 100));
    assert!((0..100).all(|number| receipts[number].report_id == receipts[500 + number].report_id));
    assert_eq!(service.reports().await.len(), 500);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_is_answered_as_it_goes_and_does_not_outlive_its_token() {
    let mut service = Service::start(Config::default()).await;
    let token = service.token("till").await;
    let original = std::mem::replace(&mut service.key, token.secret);
    let (sender, mut waiting) = tokio::sync::mpsc::unbounded_channel();
    let requests = stream::poll_fn(move |context| waiting.poll_recv(context));
    let mut answers = service.client().stream_reports(requests).await.unwrap().into_inner();
    let mut send = async || {
        sender.send(request(TRACE, "")).unwrap();
        answers.message().await.unwrap().unwrap().outcome.unwrap()
    };
    assert!(matches!(send().await, Outcome::Receipt(_)));
    service.projects().delete_token(DeleteTokenRequest { name: token.name }).await.unwrap();
    assert!(matches!(send().await, Outcome::Refusal(it) if it.reason() == Reason::Unauthenticated));

    service.key = original;
    assert_eq!(service.reports().await[0].report.as_ref().unwrap().program, "till");
    service.running.shutdown().await.unwrap();
    assert_eq!(answers.message().await.unwrap_err().code(), Code::Unavailable);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_report_is_scrubbed_and_gets_a_crash_key_but_its_input_is_unchanged() {
    let mut service = Service::start(Config::default()).await;
    let send = async |service: &Service, user: &str| {
        let request = with(|report| {
            report.content = Some(Content::Text(TRACE.replace("zero", "ada@example.com").into()));
            report.attachments =
                [Kind::Input, Kind::Unspecified].map(|kind| attachment(kind, "password=x")).into();
            (report.user, report.fingerprint) = (user.into(), vec!["of 10.1.2.3".into()]);
        });
        service.client().submit_report(request).await.unwrap();
    };
    send(&service, "ada").await;
    let first = service.reports().await.remove(0);
    let (report, trace) = (first.report.unwrap(), first.trace.unwrap());
    assert_eq!(report.text(), TRACE.replace("zero", "[email]").as_bytes());
    assert_eq!((&*trace.message, &*trace.fingerprint[0]), ("by [email]", "of [ip]"));
    assert_eq!(report.user, format!("{:016x}", first.user_hash));
    let crash_key = report.label.unwrap();
    assert_eq!((&*crash_key.module, crash_key.offset, crash_key.kind()), ("cart.py", 4, ReportKind::Crash));
    let project = inquest_proto::names::ProjectName::new("shop").unwrap();
    for (attachment, left) in report.attachments.iter().zip(["password=x", "password=[secret]"]) {
        let Some(Data::Blob(blob)) = &attachment.data else { panic!("{attachment:?}") };
        assert_eq!(service.running.platform.blobs().get(&project, blob).await.unwrap(), left);
    }

    let mut service = service.restart().await;
    for user in ["ada", "bob", " "] {
        send(&service, user).await;
    }
    let hashes: Vec<_> = service.reports().await.iter().map(|report| report.user_hash).collect();
    assert!(hashes[0] == first.user_hash && ![0, hashes[0]].contains(&hashes[1]) && hashes[2] == 0);
    let mut other = Service::start(Config::default()).await;
    send(&other, "ada").await;
    assert_ne!(other.reports().await[0].user_hash, first.user_hash);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_past_a_limit_or_malformed_is_refused_with_its_reason() {
    let mut service = Service::start(Config::default()).await;
    let frames = Trace { frames: vec![Frame::default(); 600_000], ..Trace::default() };
    let dump = Dump { data: Some(dump::Data::Content(b"MDMP".repeat(9))), ..Dump::default() };
    let large = attachment(Kind::WantedFile, &"x".repeat((8 << 20) + 1));
    for (request, reason, cause) in [
        (with(|it| it.content = Some(Content::Trace(frames))), "TOO_LARGE", "limit of 1 MiB"),
        (with(|it| it.content = Some(Content::Dump(dump))), "MALFORMED", "report.dump"),
        (with(|it| it.content = None), "NO_TRACE", "empty"),
        (with(|it| it.attachments = vec![large]), "TOO_LARGE", "limit of 8 MiB"),
        (with(|it| it.attachments = vec![attachment(Kind::Input, ""); 17]), "TOO_LARGE", "limit of 16"),
        (with(|it| it.fingerprint = vec![String::new(); 17]), "TOO_LARGE", "report.fingerprint"),
        (with(|it| it.attributes = [("cpu".into(), "x".repeat(1025))].into()), "TOO_LARGE", "\"cpu\""),
    ] {
        let status = service.client().submit_report(request).await.unwrap_err();
        assert_eq!(
            (status.code(), &*status.get_details_error_info().unwrap().reason),
            (Code::InvalidArgument, reason)
        );
        assert!(status.message().contains(cause) && status.get_details_retry_info().is_none(), "{status}");
    }
    assert_eq!(service.queued().await, []);
}

#[tokio::test(flavor = "multi_thread")]
async fn past_the_daily_blob_quota_only_reports_without_blobs_are_accepted() {
    let service = Service::start(Config { blob_bytes_per_day: 10, ..Config::default() }).await;
    let logged = || with(|report| report.attachments.push(attachment(Kind::Unspecified, "a log")));
    for _ in 0..2 {
        service.client().submit_report(logged()).await.unwrap();
    }
    let refusal = service.client().submit_report(logged()).await.unwrap_err();
    assert_eq!(refusal.code(), tonic::Code::ResourceExhausted, "{refusal}");
    service.client().submit_report(request(TRACE, "")).await.unwrap();
}

#[tokio::test]
async fn a_full_bus_tells_clients_to_retry_and_takes_reports_again_once_it_is_read() {
    let nats = inquest_platform::testing::NatsServer::start();
    nats.size_work_stream(100_000).await;
    let service =
        Service::start_on(Some(nats.url.clone()), tempfile::tempdir().unwrap(), Config::default()).await;
    let long = format!("{TRACE}{}", "a line of the log\n".repeat(3000));
    let submit = async || service.client().submit_report(request(&long, "")).await;
    let refusal = loop {
        if let Err(refusal) = submit().await {
            break refusal;
        }
    };
    assert_eq!(refusal.code(), Code::ResourceExhausted);
    assert!(tonic_types::StatusExt::get_details_retry_info(&refusal).is_some());
    let recovery = async {
        while submit().await.is_err() {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    };
    tokio::time::timeout(inquest_platform::testing::TEST_TIMEOUT, recovery).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn each_failure_of_a_log_is_a_report_and_a_retry_adds_none() {
    let mut service = Service::start(Config::default()).await;
    let log =
        format!("{TRACE}\nserving again\njava.io.IOException: full\n\tat shop.Disk.sync(Disk.java:3)\n");
    let receipt = service.client().submit_report(request(&log, "log")).await.unwrap().into_inner();
    service.client().submit_report(request(&log, "log")).await.unwrap();
    let reports = service.reports().await;
    let kinds: Vec<_> = reports.iter().map(|it| &it.trace.as_ref().unwrap().kind).collect();
    assert_eq!(kinds, ["ZeroDivisionError", "java.io.IOException"]);
    assert_eq!(receipt.further_report_ids, [reports[1].report_id.clone()]);

    let mut first_only = request(&log, "");
    first_only.report.as_mut().unwrap().first_failure_only = true;
    service.client().submit_report(first_only).await.unwrap();
    assert_eq!(service.reports().await.len(), 1);
    let too_many = request(&format!("{TRACE}\n").repeat(1001), "");
    let refusal = service.client().submit_report(too_many).await.unwrap_err();
    assert!(refusal.message().contains("failures"), "{refusal}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fingerprints_variables_are_filled_from_the_attributes() {
    let mut service = Service::start(Config::default()).await;
    let request = with(|report| {
        report.attributes = [("transaction", "/pay"), ("tenant", "acme")]
            .map(|(key, value)| (key.into(), value.into()))
            .into();
        report.fingerprint = ["{{ transaction }}", "{{tags.tenant}}", "{{ logger }}"].map(Into::into).into();
    });
    service.client().submit_report(request).await.unwrap();
    assert_eq!(
        service.reports().await[0].trace.as_ref().unwrap().fingerprint,
        ["/pay", "acme", "{{ logger }}"]
    );
}
