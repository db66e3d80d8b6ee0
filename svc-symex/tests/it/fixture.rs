//! Test fixtures: a running service, and a small program with bugs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use flate2::{Compression, write::GzEncoder};
use inquest_platform::{Connection, Running, Server, ServerConfig, testing::TEST_TIMEOUT};
use inquest_proto::names::ProjectName;
use inquest_proto::v1::symex_service_client::SymexServiceClient;
use inquest_proto::v1::*;
use inquest_symex::Config;
use tempfile::TempDir;

pub(crate) const PARENT: &str = "projects/shop/programs/share";

/// The program needs the fixed argument `split`. Input that starts with `by0` divides by zero, `ovf` reads past a
/// block, `abt` aborts and `zzz` sleeps.
const MAIN: &str = r#"#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int share(int total, int people);
int main(int argc, char **argv) {
    char *word = calloc(4, 1);
    if (argc < 2 || strcmp(argv[1], "split") != 0) return 2;
    if (fread(word, 1, 3, stdin) != 3) return 1;
    if (word[0] == 'b' && word[1] == 'y') return share(0, word[2] - '0');
    if (argc == 3 && strcmp(word, "ovf") == 0) return word[4] == 1;
    if (argc == 3 && strcmp(word, "abt") == 0) abort();
    if (argc == 3 && strcmp(word, "zzz") == 0) sleep(60);
    return 0;
}
"#;
const SHARE: &str = "int share(int total, int people) {\n    return total / people;\n}\n";

/// The path of `inquest-cc`. Cargo builds only a package's own executables for its tests, so it is built here unless
/// `INQUEST_BIN_DIR` is set.
pub(crate) static WRAPPER: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(directory) = std::env::var_os("INQUEST_BIN_DIR") {
        return PathBuf::from(directory).join("inquest-cc");
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["build", "--quiet", "--package", "inquest-cc"])
        .args((!cfg!(debug_assertions)).then_some("--release"));
    assert!(cargo.status().unwrap().success(), "inquest-cc builds");
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("inquest-cc")
});

pub(crate) fn manifest(build: &str) -> Manifest {
    let input = InputShape { stdin_bytes: 8, fixed_args: vec!["split".into()], ..InputShape::default() };
    Manifest {
        program: "share".into(),
        build: build.into(),
        binary: "share".into(),
        input: Some(input),
        ..Manifest::default()
    }
}

pub(crate) const BUILD: &str = "$CC -O2 main.c lib/share.c -o share";

pub(crate) fn header(kind: tar::EntryType, name: &str, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    // Bypass the tar library's checks, so that a test can use any path.
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(0o644);
    header.set_size(size);
    header.set_cksum();
    header
}

/// A snapshot with the program's source, followed by the entries that `add` appends.
pub(crate) fn snapshot_with(add: impl FnOnce(&mut tar::Builder<GzEncoder<Vec<u8>>>)) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, text) in [("main.c", MAIN), ("lib/share.c", SHARE)] {
        archive.append(&header(tar::EntryType::Regular, name, text.len() as u64), text.as_bytes()).unwrap();
    }
    add(&mut archive);
    archive.into_inner().unwrap().finish().unwrap()
}

pub(crate) fn snapshot() -> Vec<u8> {
    snapshot_with(|_| {})
}

/// The division by zero, as gdb shows it on another machine.
pub(crate) fn report() -> Trace {
    let frame = |function: &str, file: &str, line| Frame {
        function: function.into(),
        file: format!("/ci/work/{file}"),
        line,
        ..Frame::default()
    };
    let frames = vec![frame("share", "lib/share.c", 2), frame("main", "main.c", 10)];
    Trace { format: "gdb".into(), kind: "SIGFPE".into(), frames, ..Trace::default() }
}

/// The extra argument enables the faults that test generation must not find.
pub(crate) fn input(stdin: &str) -> TestInput {
    TestInput { args: vec![b"all".to_vec()], stdin: stdin.into(), ..TestInput::default() }
}

pub(crate) fn run_of(words: &[&str]) -> RunWork {
    RunWork { inputs: words.iter().map(|word| input(word)).collect(), ..RunWork::default() }
}

pub(crate) fn generate_for(budget: Duration) -> job::Work {
    job::Work::Generate(GenerateWork { budget: Some(budget.into()), ..GenerateWork::default() })
}

pub(crate) struct Service {
    pub(crate) running: Running,
    data: TempDir,
}

impl Service {
    pub(crate) async fn start() -> Self {
        Self::start_with(&WRAPPER).await
    }

    pub(crate) async fn start_with(wrapper: &Path) -> Self {
        Self::open(tempfile::tempdir().unwrap(), wrapper).await
    }

    pub(crate) async fn restart(self) -> Self {
        self.running.shutdown().await.unwrap();
        Self::open(self.data, &WRAPPER).await
    }

    async fn open(data: TempDir, wrapper: &Path) -> Self {
        let mut server = Server::bind(ServerConfig::embedded(data.path())).await.unwrap();
        inquest_symex::start(&mut server, Config { wrapper: Some(wrapper.into()), ..Config::default() })
            .unwrap();
        Self { running: server.serve().await.unwrap(), data }
    }

    pub(crate) fn client(&self) -> SymexServiceClient<Connection> {
        SymexServiceClient::new(self.running.platform.connection())
    }

    pub(crate) async fn upload(&self, content: Vec<u8>) -> Blob {
        self.running.platform.blobs().put(&project(), content, TEST_TIMEOUT).await.unwrap()
    }

    pub(crate) async fn download<M: prost::Message + Default>(&self, blob: &Option<Blob>) -> M {
        self.running.platform.blobs().get_message(&project(), blob.as_ref().unwrap()).await.unwrap()
    }

    pub(crate) async fn target(&self, build: &str) -> Target {
        let program = Some(target::Program::Snapshot(self.upload(snapshot()).await));
        Target { program, manifest: Some(manifest(build)), ..Target::default() }
    }

    pub(crate) async fn create(&self, target: &Target, work: job::Work) -> Job {
        self.client().create_job(request(target, work)).await.unwrap().into_inner()
    }

    /// Waits for the first state of the job that satisfies `wanted`.
    pub(crate) async fn watch_until(&self, name: &str, wanted: impl Fn(&Job) -> bool) -> Job {
        let mut changes =
            self.client().watch_job(WatchJobRequest { name: name.into() }).await.unwrap().into_inner();
        let found = async {
            loop {
                let job = changes.message().await.unwrap().unwrap();
                if wanted(&job) {
                    return job;
                }
                assert!(!job.has_ended(), "{job:#?}");
            }
        };
        tokio::time::timeout(TEST_TIMEOUT, found).await.unwrap()
    }

    pub(crate) async fn result(&self, target: &Target, work: job::Work) -> job::Result {
        self.watch_until(&self.create(target, work).await.name, Job::has_ended).await.result.unwrap()
    }

    pub(crate) async fn ran(&self, target: &Target, work: RunWork) -> RunResult {
        match self.result(target, job::Work::Run(work)).await {
            job::Result::Ran(result) => result,
            other => panic!("{other:#?}"),
        }
    }

    pub(crate) async fn failure(&self, target: &Target, work: RunWork) -> JobFailure {
        match self.result(target, job::Work::Run(work)).await {
            job::Result::Failure(failure) => failure,
            other => panic!("{other:#?}"),
        }
    }
}

pub(crate) fn request(target: &Target, work: job::Work) -> CreateJobRequest {
    let job = Job { target: Some(target.clone()), work: Some(work), ..Job::default() };
    CreateJobRequest { parent: PARENT.into(), job: Some(job), request_id: String::new() }
}

fn project() -> ProjectName {
    ProjectName::new("shop").unwrap()
}
