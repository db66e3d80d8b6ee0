//! Runs NATS with the Helm chart's users, so that tests of separate services also check each service's permissions.

use std::{
    fs,
    ops::{Deref, DerefMut},
};

use inquest_platform::testing::NatsServer;
use inquest_tests::{NATS_PASSWORD, Server, in_repository, tool};
use tempfile::NamedTempFile;

const SERVICES: [&str; 6] = ["INGEST", "BUCKET", "SYMEX", "LOCALIZE", "COMMITSEARCH", "CONSOLE"];

/// One or more NATS servers. Dropping this value fails the test if NATS has logged a permission violation.
pub(crate) struct ChartNats<T> {
    servers: T,
    log: NamedTempFile,
}

/// Returns the NATS configuration of the chart's users, with a subscriber for each of two projects.
fn users() -> String {
    let values = "--set=nats.subscribers.default={tickets},nats.subscribers.other={tickets}";
    let call = tool("helm", ["template", "--show-only=templates/nats.yaml", values]);
    let rendered = call.arg(in_repository("deploy/helm/inquest")).text();
    let users = &rendered[rendered.find("\n    authorization {").unwrap()..];
    let names = ["", "_DEFAULT", "_OTHER"].map(|end| format!("PASSWORD{end}")).into_iter();
    let names = names.chain(SERVICES.map(|service| format!("SERVICE_{service}")));
    names.map(|name| format!("{name} = {NATS_PASSWORD}\n")).collect::<String>()
        + &users[..users.find("\n---").unwrap()]
}

/// Starts `inquest up` as the operator's NATS user. Permission violations do not fail the test, so it can provoke them.
pub(crate) fn with_server() -> (NatsServer, Server) {
    let nats = NatsServer::with_config(&users());
    let login = ["--nats", &nats.url, "--nats-user", "inquest_services", "--nats-password", NATS_PASSWORD];
    let server = Server::up(&login);
    (nats, server)
}

pub(crate) fn start() -> ChartNats<NatsServer> {
    ChartNats::new(NatsServer::with_config)
}

pub(crate) fn cluster() -> ChartNats<[NatsServer; 3]> {
    ChartNats::new(NatsServer::cluster_with_config)
}

impl<T> ChartNats<T> {
    fn new(start: impl FnOnce(&str) -> T) -> Self {
        let log = NamedTempFile::new().unwrap();
        Self { servers: start(&format!("log_file: {:?}\n{}", log.path(), users())), log }
    }
}

impl<T> Deref for ChartNats<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.servers
    }
}

impl<T> DerefMut for ChartNats<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.servers
    }
}

impl<T> Drop for ChartNats<T> {
    fn drop(&mut self) {
        let log = fs::read_to_string(self.log.path()).unwrap();
        let refusals: Vec<_> = log.lines().filter(|line| line.contains("Violation")).take(10).collect();
        match std::thread::panicking() {
            true => eprintln!("NATS has refused: {refusals:#?}"),
            false => assert!(log.contains("Server is ready") && refusals.is_empty(), "{refusals:#?}"),
        }
    }
}
