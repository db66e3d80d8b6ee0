//! A test repository, and a server that may read it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use inquest_commitsearch::Config;
use inquest_platform::{Connection, Running, Server, ServerConfig};
use inquest_proto::v1::commit_search_service_client::CommitSearchServiceClient;
use inquest_proto::v1::symex_service_server::SymexServiceServer;
use inquest_proto::v1::{Build, CreateBuildRequest, CreateProgramRequest, Program};
use tempfile::TempDir;
use tonic::Status;

use crate::symex::FakeSymex;

pub(crate) const PROJECT: &str = "projects/shop";
pub(crate) const PROGRAM: &str = "projects/shop/programs/ledger";
pub(crate) const MANIFEST: &str = "program = \"ledger\"\nbuild = \"make\"\nbinary = \"ledger\"\n";
const SOURCE: &str =
    "int lookup(int slot)\n{\n    if (slot >= SIZE) return -1;\n    return cells[slot];\n}\n";

/// A temporary directory for a repository, whose first commit is tagged `v1`, and for a server's data.
pub(crate) struct Site(TempDir);

impl Site {
    pub(crate) fn new() -> Site {
        let site = Site(TempDir::new().unwrap());
        site.write("table.c", SOURCE);
        site.write("inquest.toml", MANIFEST);
        site.git(&["init", "-q", "-b", "main"]);
        site.commit("Start");
        site.git(&["tag", "v1"]);
        site
    }

    pub(crate) fn path(&self, inside: &str) -> PathBuf {
        self.0.path().join(inside)
    }

    pub(crate) fn repository(&self) -> PathBuf {
        self.path("listed/ledger")
    }

    pub(crate) fn git(&self, arguments: &[&str]) -> String {
        let output = Command::new("git")
            .current_dir(self.repository())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .args(["-c", "user.name=Ledger team", "-c", "user.email=ledger@example.com"])
            .args(["-c", "maintenance.auto=false"])
            .args(arguments)
            .output()
            .expect("git is installed");
        assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.repository().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn commit(&self, message: &str) -> String {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "-m", message]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub(crate) fn edit(&self, from: &str, to: &str, message: &str) -> String {
        let text = fs::read_to_string(self.repository().join("table.c")).unwrap();
        assert!(text.contains(from), "table.c lacks {from:?}");
        self.write("table.c", text.replace(from, to));
        self.commit(message)
    }

    pub(crate) fn filler(&self, name: &str) -> String {
        self.write(&format!("notes/{name}.txt"), name);
        self.commit(name)
    }

    pub(crate) async fn serve(&self) -> Harness {
        let mut server = Server::bind(ServerConfig::embedded(self.path("data"))).await.unwrap();
        let config =
            Config { repository_roots: vec![self.path("listed")], history: 100, ..Config::default() };
        inquest_commitsearch::start(&mut server, config).unwrap();
        let symex = FakeSymex::new(server.platform().blobs().clone());
        server.add_service(SymexServiceServer::new(symex.clone()));
        let running = server.serve().await.unwrap();
        Harness { client: CommitSearchServiceClient::new(running.platform.connection()), running, symex }
    }

    /// Starts a server and registers the repository as the program `ledger`.
    pub(crate) async fn serve_ledger(&self) -> Harness {
        let mut harness = self.serve().await;
        harness.create_program("ledger", self.repository(), "").await.unwrap();
        harness
    }
}

pub(crate) struct Harness {
    pub(crate) running: Running,
    pub(crate) client: CommitSearchServiceClient<Connection>,
    pub(crate) symex: FakeSymex,
}

impl Harness {
    pub(crate) async fn create_program(
        &mut self,
        id: &str,
        path: PathBuf,
        request_id: &str,
    ) -> Result<Program, Status> {
        let request = CreateProgramRequest {
            parent: PROJECT.into(),
            program_id: id.into(),
            program: Some(Program { repository: path.to_str().unwrap().into(), ..Program::default() }),
            request_id: request_id.into(),
        };
        Ok(self.client.create_program(request).await?.into_inner())
    }

    pub(crate) async fn create_build(&mut self, build: Build, request_id: &str) -> Result<Build, Status> {
        let request = CreateBuildRequest {
            parent: PROGRAM.into(),
            build: Some(build),
            request_id: request_id.into(),
            ring: String::new(),
        };
        Ok(self.client.create_build(request).await?.into_inner())
    }

    pub(crate) async fn register(&mut self, version: &str, commit: &str) -> Build {
        self.create_build(build(version, commit), "").await.unwrap()
    }
}

pub(crate) fn build(version: &str, commit: &str) -> Build {
    Build { version: version.into(), commit: commit.into(), ..Build::default() }
}
