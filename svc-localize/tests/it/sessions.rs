//! Tests uploads of spectra and labelling sessions through the API.

use futures_util::{future::join_all, stream};
use inquest_localize_engine::{SpectraBuilder, Test};
use inquest_platform::{Access, Role, TokenRecord, connect};
use inquest_proto::v1::{
    CreateSessionRequest, Element, Formula, GetSessionRequest, ListSessionsRequest, ListSpectraSetsRequest,
    RankElementsRequest, Session, Spectra, SpectraSet, TestCoverage, UndoLabelRequest, UploadSpectraRequest,
    WatchSessionRequest, element_label::Judgement, localize_service_client::LocalizeServiceClient,
    token::Scope,
};
use tonic::{Code, Status};

use crate::{PROGRAM, Service, names};

const ALL_PROGRAMS: &str = "projects/shop/programs/-";

pub(crate) fn elements<S: ToString>(names: impl IntoIterator<Item = S>) -> Spectra {
    let element = |name: S| Element { name: name.to_string(), ..Element::default() };
    Spectra { elements: names.into_iter().map(element).collect(), tests: Vec::new() }
}

pub(crate) fn tests(failed: bool, rows: &[&[u32]]) -> Spectra {
    let test = |row: &&[u32]| TestCoverage { failed, elements: row.to_vec(), ..TestCoverage::default() };
    Spectra { elements: Vec::new(), tests: rows.iter().map(test).collect() }
}

/// `a` fails only together with `c`, which many passing tests cover too.
fn sample() -> Vec<Spectra> {
    let passing: [&[u32]; 7] = [&[1, 2], &[2], &[2], &[2], &[2], &[2], &[2]];
    vec![elements(["a", "b"]), elements(["c"]), tests(true, &[&[0, 2], &[0, 1, 2]]), tests(false, &passing)]
}

impl Service {
    async fn upload(&self, request_id: &str, parts: Vec<Spectra>) -> Result<SpectraSet, Status> {
        let first = UploadSpectraRequest {
            parent: PROGRAM.into(),
            request_id: request_id.into(),
            ..Default::default()
        };
        let rest =
            parts.into_iter().map(|part| UploadSpectraRequest { part: Some(part), ..Default::default() });
        let requests: Vec<_> = [first].into_iter().chain(rest).collect();
        Ok(self.client().upload_spectra(stream::iter(requests)).await?.into_inner())
    }

    async fn open(&self, request_id: &str, spectra_set: &str) -> Result<Session, Status> {
        let session = Some(Session {
            spectra_set: spectra_set.into(),
            method: inquest_proto::v1::session::Method::Talk.into(),
            ..Session::default()
        });
        let request = CreateSessionRequest { parent: PROGRAM.into(), session, request_id: request_id.into() };
        Ok(self.client().create_session(request).await?.into_inner())
    }

    async fn open_over(&self, parts: Vec<Spectra>) -> Session {
        self.open("", &self.upload("", parts).await.unwrap().name).await.unwrap()
    }
}

#[tokio::test]
async fn uploaded_spectra_are_listed_and_ranked_by_the_page() {
    let directory = tempfile::tempdir().unwrap();
    let service = Service::start(directory.path()).await;
    let set = service.upload("r1", sample()).await.unwrap();
    assert_eq!((set.element_count, set.failing_count, set.passing_count), (3, 2, 7));
    assert_eq!(service.upload("r1", sample()).await.unwrap(), set);
    let newer = service.upload("", sample()).await.unwrap();
    let request = ListSpectraSetsRequest { parent: ALL_PROGRAMS.into(), ..Default::default() };
    let listed = service.client().list_spectra_sets(request).await.unwrap().into_inner();
    assert_eq!(listed.spectra_sets, [newer, set.clone()]);

    let name = set.name.replace(PROGRAM, ALL_PROGRAMS);
    let mut request =
        RankElementsRequest { name, formula: Formula::Op2.into(), page_size: 2, ..Default::default() };
    let first = service.client().rank_elements(request.clone()).await.unwrap().into_inner();
    request.page_token = first.next_page_token;
    let second = service.client().rank_elements(request.clone()).await.unwrap().into_inner();
    assert_eq!((names(&first.elements), names(&second.elements)), (vec!["a", "c"], vec!["b"]));
    request.formula = 99;
    assert_eq!(service.client().rank_elements(request).await.unwrap_err().code(), Code::InvalidArgument);
}

#[tokio::test]
async fn spectra_larger_than_a_message_are_uploaded_in_parts() {
    let directory = tempfile::tempdir().unwrap();
    let service = Service::start(directory.path()).await;
    let mut builder = SpectraBuilder::new((0..1500).map(|index| format!("{index:04000}")).collect()).unwrap();
    builder.add_test(Test { name: "t".into(), failed: true }, vec![1499]).unwrap();
    let session =
        service.open_over(inquest_localize::upload_parts(builder.finish().unwrap().into()).collect()).await;
    assert!(session.elements[0].name.ends_with("1499"));
}

#[tokio::test]
async fn bad_spectra_are_refused_with_the_cause() {
    let directory = tempfile::tempdir().unwrap();
    let service = Service::start(directory.path()).await;
    let countless = vec![Spectra { elements: vec![], tests: vec![TestCoverage::default(); 500_001] }; 2];
    for (parts, cause) in [
        (vec![], "name no element"),
        (vec![elements(["a"]), tests(true, &[&[1]])], "only 1 elements"),
        (vec![elements(["a", "a"])], "two elements are named"),
        (countless, "limit of 1000000 tests"),
    ] {
        let error = service.upload("", parts).await.unwrap_err();
        assert!(error.code() == Code::InvalidArgument && error.message().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_session_learns_is_watched_and_outlives_a_restart() {
    let directory = tempfile::tempdir().unwrap();
    let service = Service::start(directory.path()).await;
    let set = service.upload("", sample()).await.unwrap();
    let start = service.open("r1", &set.name).await.unwrap();
    let name = start.name.clone();
    assert_eq!(names(&start.elements), ["a", "b", "c"]);
    let mut watch = service
        .client()
        .watch_session(WatchSessionRequest { name: name.clone() })
        .await
        .unwrap()
        .into_inner();
    assert_eq!(watch.message().await.unwrap().unwrap(), start);

    let labelled = service.label(&name, Judgement::Clean, &["a"]).await.unwrap();
    assert_eq!((labelled.round, names(&labelled.elements)), (1, vec!["c", "b"]));
    assert!(labelled.changes[1].starts_with("c is the likeliest cause"));
    assert_eq!(watch.message().await.unwrap().unwrap(), labelled);
    assert_eq!(service.label(&name, Judgement::Clean, &["a"]).await.unwrap(), labelled);
    assert_eq!(service.open("r1", &set.name).await.unwrap(), labelled);

    let service = service.restart(directory.path()).await;
    let request = GetSessionRequest { name: name.replace(PROGRAM, ALL_PROGRAMS), ..Default::default() };
    assert_eq!(service.client().get_session(request).await.unwrap().into_inner(), labelled);
    let request = ListSessionsRequest { parent: PROGRAM.into(), ..Default::default() };
    let listed = service.client().list_sessions(request).await.unwrap().into_inner().sessions;
    assert_eq!(listed, [Session { elements: Vec::new(), ..labelled }]);
    let undone = service.undo(&name, "a").await.unwrap();
    assert_eq!((undone.round, undone.elements), (2, start.elements));
}

#[tokio::test]
async fn people_who_label_at_once_lose_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let service = Service::start(directory.path()).await;
    let name = service.open_over(vec![elements(0..20), tests(true, &[&[0, 1, 2]])]).await.name;
    let label =
        async |element: i32| service.label(&name, Judgement::Clean, &[&element.to_string()]).await.unwrap();
    let last = join_all((0..20).map(label)).await.into_iter().max_by_key(|session| session.round).unwrap();
    assert_eq!((last.round, last.labels.len(), last.elements.len()), (20, 20, 0));
}

#[tokio::test]
async fn a_refused_label_changes_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let service = Service::start(directory.path()).await;
    let name = service.open_over(sample()).await.name;
    assert_eq!(service.undo(&name, "").await.unwrap_err().code(), Code::FailedPrecondition);
    service.label(&name, Judgement::Clean, &["a"]).await.unwrap();
    for (judgement, elements, code) in [
        (Judgement::Faulty, &["b", "a"][..], Code::FailedPrecondition),
        (Judgement::Clean, &["b", "z"], Code::InvalidArgument),
        (Judgement::Unspecified, &["b"], Code::InvalidArgument),
        (Judgement::Clean, &[], Code::InvalidArgument),
        (Judgement::Clean, &["b"; 2001], Code::FailedPrecondition),
    ] {
        assert_eq!(service.label(&name, judgement, elements).await.unwrap_err().code(), code);
    }
    assert!(service.undo(&name, "").await.unwrap().labels.is_empty());
    for program in [PROGRAM, ALL_PROGRAMS] {
        assert_eq!(
            service.undo(&format!("{program}/sessions/x"), "").await.unwrap_err().code(),
            Code::NotFound
        );
    }
    let foreign = service.open("", "projects/bank/programs/queue/spectraSets/x").await.unwrap_err();
    assert!(foreign.message().contains("does not belong to"));
}

#[tokio::test]
async fn a_token_reaches_only_its_project_and_scopes() {
    let directory = tempfile::tempdir().unwrap();
    let service = Service::start(directory.path()).await;
    let name = service.open_over(sample()).await.name;
    for (project, reads) in [("shop", true), ("bank", false)] {
        let mut record =
            TokenRecord { project: project.into(), ..TokenRecord::global(project, Role::Project) };
        record.token.push_scopes(Scope::Read);
        let secret = Access::new_secret();
        service.running.platform.access().install(&secret, &record).await.unwrap();
        let mut client =
            LocalizeServiceClient::new(connect(&service.running.grpc.to_string(), &secret).unwrap());
        assert_eq!(
            client.get_session(GetSessionRequest { name: name.clone(), ..Default::default() }).await.is_ok(),
            reads
        );
        let undo = client
            .undo_label(UndoLabelRequest { name: name.clone(), element: String::new(), ..Default::default() })
            .await;
        assert_eq!(undo.unwrap_err().code(), Code::PermissionDenied);
    }
}

#[tokio::test]
async fn spectra_that_pass_are_stored_and_not_ranked() {
    let directory = tempfile::tempdir().unwrap();
    let service = Service::start(directory.path()).await;
    let set = service.upload("", vec![elements(["a"]), tests(false, &[&[0]])]).await.unwrap();
    let error = service.open("", &set.name).await.unwrap_err();
    assert!(
        error.code() == Code::FailedPrecondition && error.message().contains("all 1 tests pass"),
        "{error}"
    );
}
