//! Tests of symbol files and mappings, including those that arrive after their reports.

use inquest_bucket::Config;
use inquest_native::testing::{NULL_WRITE, Program};
use inquest_platform::Connection;
use inquest_proto::internal::v1::AcceptedReport;
use inquest_proto::names::ProjectName;
use inquest_proto::v1::{bucket::State, report::Content, symbol_service_client::SymbolServiceClient, *};
use tonic::{Code, Status};

use crate::{ALL_PROGRAMS, DAY, Service, accepted, blamed_and_hits, eventually, report};

const OLD_BUILD: &str = "11111111111111111111111111111111";
const NEW_BUILD: &str = "22222222222222222222222222222222";

/// A build in which `put` starts at this offset, and is followed by `get`.
fn breakpad(build: &str, put: u64) -> String {
    let function = |name, start: u64| format!("FUNC {start:x} 100 0 {name}\n{start:x} 100 7 0\n");
    let functions = [function("main", 0x100), function("put", put), function("get", put + 0x100)].concat();
    format!("MODULE Linux x86_64 {build}0 till\nFILE 0 till.c\n{functions}")
}

fn at_offset(build: &str, offset: u64) -> Report {
    let frame = |(number, offset)| {
        format!("    #{number} {:#x}  (/bin/till+{offset:#x}) (BuildId: {build})\n", 0x5000_0000 + offset)
    };
    let frames: String = [offset, 0x110, 0x120].into_iter().enumerate().map(frame).collect();
    let text = format!("==1==ERROR: AddressSanitizer: SEGV on unknown address 0x0\n{frames}");
    Report { content: Some(Content::Text(text.into())), ..report("", "1.0") }
}

impl Service {
    fn symbols(&self) -> SymbolServiceClient<Connection> {
        SymbolServiceClient::new(self.running.platform.connection())
    }

    async fn blob(&self, content: impl Into<Vec<u8>>) -> Blob {
        self.running
            .platform
            .blobs()
            .put(&ProjectName::new("shop").unwrap(), content.into(), DAY)
            .await
            .unwrap()
    }

    async fn upload(&self, content: impl Into<Vec<u8>>) -> Result<SymbolFile, Status> {
        let file = SymbolFile { blob: Some(self.blob(content).await), ..SymbolFile::default() };
        let request = CreateSymbolFileRequest { parent: "projects/shop".into(), symbol_file: Some(file) };
        Ok(self.symbols().create_symbol_file(request).await?.into_inner())
    }

    async fn missing(&self) -> Vec<u64> {
        let request = ListMissingSymbolsRequest { parent: ALL_PROGRAMS.into(), ..Default::default() };
        let missing =
            self.symbols().list_missing_symbols(request).await.unwrap().into_inner().missing_symbols;
        missing.iter().map(|missing| missing.report_count).collect()
    }

    async fn await_buckets(&self, wanted: &[(&str, u64)]) -> Vec<Bucket> {
        eventually(async || Some(self.all().await).filter(|all| blamed_and_hits(all) == wanted)).await
    }

    async fn submit_dump(&self, blob: Blob) {
        let mut accepted = AcceptedReport { trace: None, ..accepted(report("unused", "1.0")) };
        let report = accepted.report.as_mut().unwrap();
        report.content = Some(Content::Dump(Dump { data: Some(dump::Data::Blob(blob)), ..Dump::default() }));
        report.label = None;
        self.queue(accepted).await;
    }
}

#[tokio::test]
async fn late_symbols_merge_and_split_buckets_and_keep_their_counts_users_and_state() {
    let service = Service::start(Config::default()).await;
    // In the new build, `get` is at the offset where `put` was.
    service.submit_from(1..=9, &at_offset(OLD_BUILD, 0x310)).await;
    service.submit_from(8..=11, &at_offset(NEW_BUILD, 0x210)).await;
    service.submit_from(20..=21, &at_offset(NEW_BUILD, 0x310)).await;
    let before = service.all().await;
    assert_eq!(service.missing().await, [9, 6]);
    service.resolve(&before[1], &["2.0"]).await;

    service.upload(breakpad(OLD_BUILD, 0x300)).await.unwrap();
    assert_eq!(service.missing().await, [6]);
    service.upload(breakpad(NEW_BUILD, 0x200)).await.unwrap();
    let after = service.await_buckets(&[("put", 13), ("get", 2)]).await;
    assert_eq!((after[0].user_count, after[0].state()), (11, State::Resolved));
    assert!(service.history(&after[0].name).await.contains(&"merged".into()));
    for old in &before {
        let now = service.bucket(&old.name).await;
        assert!(after.iter().any(|bucket| bucket.id == now.id), "{} leads nowhere", old.name);
    }

    // The first report after a restart waits for its symbols to be converted, and the second does not.
    let service = service.restart(Config::default()).await;
    service.submit(at_offset(NEW_BUILD, 0x320)).await;
    service.await_buckets(&[("put", 13), ("get", 3)]).await;
    service.submit(at_offset(NEW_BUILD, 0x330)).await;
    assert_eq!(blamed_and_hits(&service.all().await), [("put", 13), ("get", 4)]);
}

#[tokio::test]
async fn a_variant_that_rules_have_renamed_still_gets_its_symbols() {
    let service = Service::start(Config::default()).await;
    service.submit_from(1..=3, &at_offset(OLD_BUILD, 0x310)).await;
    let variant = async || service.variants(&service.all().await[0].name).await.remove(0).id;
    let before = variant().await;
    service.set_rules("[similarity]\ndepth = 2\n").await.unwrap();
    service.apply_rules().await;
    assert_ne!(variant().await, before);
    service.upload(breakpad(OLD_BUILD, 0x300)).await.unwrap();
    service.await_buckets(&[("put", 3)]).await;
}

#[tokio::test]
async fn a_dump_is_unwound_again_when_its_symbols_come_and_counted_even_if_it_is_lost() {
    let (service, program) = (Service::start(Config::default()).await, Program::of_c(NULL_WRITE));
    let dump = service.blob(program.minidump(&[], &[])).await;
    service.submit_dump(dump.clone()).await;
    let unnamed = eventually(async || service.all().await.pop()).await;
    let attributes = service.samples(&unnamed.name).await.remove(0).report.unwrap().attributes;
    assert_eq!(attributes["os.type"], "linux");

    service.upload(std::fs::read(&program.path).unwrap()).await.unwrap();
    let named = service.bucket(&service.await_buckets(&[("store", 1)]).await[0].name).await;
    assert_eq!(named.id, unnamed.id);
    assert_eq!(named.trace.unwrap().frames[2].unwound(), frame::Unwound::CallFrameInfo);

    service.running.platform.blobs().delete(&ProjectName::new("shop").unwrap(), &dump).await.unwrap();
    service.submit_dump(dump).await;
    eventually(async || {
        service.all().await.into_iter().find(|it| it.signature.starts_with("unreadable dump"))
    })
    .await;
}

#[tokio::test]
async fn a_file_is_checked_kept_once_and_deleted_with_its_blob() {
    let service = Service::start(Config::default()).await;
    let refusal = service.upload("int main() {}").await.unwrap_err();
    assert_eq!(
        (refusal.code(), refusal.message().contains("not a symbol file")),
        (Code::InvalidArgument, true)
    );

    let mut files = Vec::new();
    for number in 0..8 {
        files.push(service.upload(breakpad(OLD_BUILD, 0x200 + number)).await.unwrap());
    }
    assert_eq!(service.upload(breakpad(OLD_BUILD, 0x200)).await.unwrap(), files[0]);
    assert_eq!(
        service.upload(breakpad(OLD_BUILD, 0x300)).await.unwrap_err().code(),
        Code::FailedPrecondition
    );

    let request = DeleteSymbolFileRequest { name: files[0].name.clone() };
    service.symbols().delete_symbol_file(request.clone()).await.unwrap();
    assert_eq!(service.symbols().delete_symbol_file(request).await.unwrap_err().code(), Code::NotFound);
    let project = ProjectName::new("shop").unwrap();
    assert!(service.running.platform.blobs().get(&project, files[0].blob.as_ref().unwrap()).await.is_err());
    let request =
        ListSymbolFilesRequest { parent: project.to_string(), id: OLD_BUILD.into(), ..Default::default() };
    assert_eq!(
        service.symbols().list_symbol_files(request).await.unwrap().into_inner().symbol_files,
        files[1..]
    );
}

#[tokio::test]
async fn late_symbols_show_a_regression() {
    let mut service = Service::start(Config::default()).await;
    service.upload(breakpad(OLD_BUILD, 0x300)).await.unwrap();
    service.submit(at_offset(OLD_BUILD, 0x310)).await;
    let fixed = service.await_buckets(&[("put", 1)]).await.remove(0);
    service.resolve(&fixed, &["2.0"]).await;
    service.submit(Report { version: "2.0".into(), ..at_offset(NEW_BUILD, 0x210) }).await;
    assert_eq!(service.all().await.len(), 2);

    service.upload(breakpad(NEW_BUILD, 0x200)).await.unwrap();
    assert_eq!(service.next_change("bucket.regressed").await.bucket.unwrap().id, fixed.id);
}

#[tokio::test]
async fn a_bucket_is_investigated_again_once_it_has_names() {
    let mut service = Service::start(Config::default()).await;
    service.register("1.0", &[]).await;
    service.submit(at_offset(OLD_BUILD, 0x310)).await;
    let top = |investigation: Investigation| investigation.trace.unwrap().frames.remove(0).function;
    assert_eq!(top(service.next("investigation.opened").await), "");
    service.upload(breakpad(OLD_BUILD, 0x300)).await.unwrap();
    assert_eq!(top(service.next("investigation.opened").await), "put");
}

/// A failure of this version in a method that ProGuard has named `a.a.a`.
fn obfuscated(version: &str, line: u32) -> Report {
    let text =
        format!("java.lang.Error: no\n\tat a.a.a(SourceFile:{line})\n\tat till.Main.main(SourceFile:1)\n");
    Report { content: Some(Content::Text(text.into())), ..report("", version) }
}

impl Service {
    async fn upload_mapping(&self, version: &str, content: &str) {
        let release = SymbolRelease { version: version.into(), ..SymbolRelease::default() };
        let file = SymbolFile {
            blob: Some(self.blob(content).await),
            release: Some(release),
            ..SymbolFile::default()
        };
        let request = CreateSymbolFileRequest { parent: "projects/shop".into(), symbol_file: Some(file) };
        self.symbols().create_symbol_file(request).await.unwrap();
    }
}

#[tokio::test]
async fn a_late_mapping_separates_the_bugs_that_one_obfuscated_name_has_joined() {
    let service = Service::start(Config::default()).await;
    service.submit_from(1..=3, &obfuscated("1.0", 1)).await;
    service.submit_from(4..=5, &obfuscated("1.0", 2)).await;
    eventually(async || (service.missing().await == [5]).then_some(())).await;
    service
        .upload_mapping(
            "1.0",
            "till.Cart -> a.a:\n    1:1:void put():10:10 -> a\n    2:2:int get(int):20:20 -> a\n",
        )
        .await;
    service.await_buckets(&[("till.Cart.put", 3), ("till.Cart.get", 2)]).await;
    assert_eq!(service.missing().await, [0; 0]);
}

#[tokio::test]
async fn a_variant_waits_for_the_mapping_of_each_of_its_builds_across_a_restart() {
    let service = Service::start(Config::default()).await;
    service.submit(obfuscated("1.0", 1)).await;
    service.submit(obfuscated("2.0", 1)).await;
    eventually(async || (service.missing().await == [1, 1]).then_some(())).await;
    let service = service.restart(Config::default()).await;
    service.upload_mapping("2.0", "till.Cart -> a.a:\n    1:1:void put():10:10 -> a\n").await;
    service.await_buckets(&[("till.Cart.put", 2)]).await;
    assert_eq!(service.missing().await, [1]);
}
