//! Tests TLS and mutual TLS for gRPC, and TLS and credentials for NATS.

use std::{fs, path::Path};

use inquest_platform::testing::NatsServer;
use inquest_tests::{Call, Server, eventually, inquest, tool};
use tempfile::TempDir;

use super::send;

/// Creates a directory with a CA certificate `ca.crt`, a certificate `tls.crt` that the CA has signed, and its
/// `tls.key`.
pub(super) fn certificates() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    tool("tests/cluster/certificates", ["DNS:inquest,IP:127.0.0.1"]).dir(&directory).text();
    directory
}

fn with_tls(call: Call, prefix: &str, directory: &Path) -> Call {
    let files = [("CA", "ca.crt"), ("CERT", "tls.crt"), ("KEY", "tls.key")];
    files
        .into_iter()
        .fold(call, |call, (name, file)| call.env(&format!("{prefix}_{name}"), directory.join(file)))
}

#[test]
fn a_cluster_speaks_mutual_tls_with_its_clients_its_peers_and_nats() {
    let (own, foreign) = (certificates(), certificates());
    let [ca, certificate, key] = ["ca.crt", "tls.crt", "tls.key"].map(|file| own.path().join(file));
    let nats = NatsServer::with_config(&format!(
        "tls {{ ca_file: {ca:?}, cert_file: {certificate:?}, key_file: {key:?}, verify: true }}
         authorization {{ user: inquest, password: 'p@ss, word' }}"
    ));
    let to_nats = |call: Call| {
        let call = with_tls(call, "INQUEST_NATS", own.path()).env("INQUEST_NATS", &nats.url);
        call.env("INQUEST_NATS_USER", "inquest").env("INQUEST_NATS_PASSWORD", "p@ss, word")
    };
    let server = Server::cluster_with(2, |call| {
        with_tls(to_nats(call), "INQUEST_TLS", own.path())
            .env("INQUEST_TLS_CLIENT_CA", &ca)
            .env("INQUEST_TLS_NAME", "inquest")
    });
    let list = || server.client(["buckets", "list"]);
    let secured = || with_tls(list(), "INQUEST_TLS", own.path());
    secured().text();
    for refused in [
        list(),
        list().env("INQUEST_TLS_CA", &ca),
        with_tls(list(), "INQUEST_TLS", foreign.path()).env("INQUEST_TLS_CA", &ca),
        secured().env("INQUEST_TLS_CA", foreign.path().join("ca.crt")),
        secured().env("INQUEST_TLS_NAME", "another"),
    ] {
        let error = refused.fails_with(1);
        assert!(error.contains("TLS"), "{error}");
    }
    let doctor = || to_nats(inquest(["doctor", "nats"]));
    doctor().text();
    for (name, value) in
        [("INQUEST_NATS_PASSWORD", "hunter2".into()), ("INQUEST_NATS_CA", foreign.path().join("ca.crt"))]
    {
        let ran = doctor().env(name, value).run();
        assert!(ran.code == Some(1) && !ran.stdout.contains("hunter2"), "{ran:?}");
    }
}

#[test]
fn a_renewed_certificate_is_reloaded_and_a_wrong_file_is_named() {
    let (first, renewed) = (certificates(), certificates());
    let [certificate, key] =
        ["tls.crt", "tls.key"].map(|file| first.path().join(file).to_str().unwrap().to_owned());
    let swapped = inquest(["up", "--tls-cert", &key, "--tls-key", &certificate]).fails_with(1);
    assert!(swapped.contains("tls.key holds no certificate"), "{swapped}");

    let server = Server::up(&["--tls-cert", &certificate, "--tls-key", &key]);
    let trusts = |directory: &TempDir| {
        server.client(["buckets", "list", "--tls-ca"]).arg(directory.path().join("ca.crt")).run().code
            == Some(0)
    };
    assert!(trusts(&first) && !trusts(&renewed));
    for file in ["tls.crt", "tls.key"] {
        let as_pasted = fs::read_to_string(renewed.path().join(file)).unwrap().replace('\n', "\r\n  ");
        fs::write(first.path().join(file), format!("\u{feff}{as_pasted}")).unwrap();
    }
    eventually(|| trusts(&renewed));
}

#[test]
fn a_server_logs_in_to_nats_with_a_credentials_file() {
    let directory = tempfile::tempdir().unwrap();
    let maker = inquest_tests::in_repository("tests/clients/nats_operator.py");
    let nats =
        NatsServer::with_config(&tool("target/tools/python/bin/python", [maker]).dir(&directory).text());
    inquest(["doctor", "nats", "--nats", &nats.url]).fails_with(1);
    let server = Server::up(&[
        "--nats",
        &nats.url,
        "--nats-creds",
        directory.path().join("user.creds").to_str().unwrap(),
    ]);
    send(&server, "cart", "pay");
    super::buckets(&server, 1);
}
