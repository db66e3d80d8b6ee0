//! Tests the path from an Alertmanager alert to the suspects that are sent to a webhook.

use std::{
    process::{Child, Command, Stdio},
    time::Duration,
};

use inquest_tests::{Listener, Server, free_address};
use serde_json::{Value, json};

use crate::provenance::Pipeline;

const WAIT_TIMEOUT: Duration = Duration::from_secs(120);

struct Alertmanager(Child);

impl Drop for Alertmanager {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Posts JSON, and returns the response's status and body.
fn post(url: &str, token: &str, body: &str) -> (String, String) {
    let mut curl = Command::new("curl");
    curl.args([
        "-s",
        "--noproxy",
        "*",
        "--retry",
        "30",
        "--retry-delay",
        "1",
        "--retry-connrefused",
        "-w",
        "\n%{http_code}",
    ]);
    let output = curl.args(["-H", &format!("Authorization: Bearer {token}"), "--json", body, url]).output();
    let output = String::from_utf8(output.expect("curl is installed").stdout).unwrap();
    output.rsplit_once('\n').map(|(body, status)| (status.to_owned(), body.to_owned())).unwrap()
}

/// Deploys build 1 to the ring `world` on 1 March 2024, and build 2 a day later. Also returns the URL for alerts.
fn deployed(server: Server) -> (Pipeline, String) {
    let pipeline = Pipeline::new(server);
    pipeline.repo.commit("Cap the coupon <!channel>", &[("coupon.py", "coupon_cap = 0\n")]);
    pipeline.release("1", "basket", "");
    pipeline.release("2", "wallet", "");
    for (version, day) in [(1, 1), (2, 2)] {
        pipeline.call(&format!("builds promote {version} --ring world --at 2024-03-0{day}T00:00:00Z")).text();
    }
    let route = format!("http://{}/api/default/alertmanager", pipeline.server.processes[0].address("http"));
    (pipeline, route)
}

fn alert(labels: &Value) -> Value {
    json!({"labels": labels, "annotations": {"summary": "Coupons are refused"}, "startsAt": "2024-03-01T12:00:00Z"})
}

#[test]
fn a_repeated_alert_sends_its_suspects_only_once() {
    let mut answers = ["503 Service Unavailable"].into_iter();
    let webhook = Listener::start(move |_| (answers.next().unwrap_or("200 OK"), Vec::new()));
    let (pipeline, route) = deployed(Server::up(&["--webhook-hosts", &webhook.address]));
    let server = &pipeline.server;
    let update = |url: &str| server.client(["programs", "update", "shop", "--webhook", url]);
    assert!(update(&format!("http://{}/a", free_address())).fails_with(1).contains("--webhook-hosts"));
    assert!(!update(&format!("http://{}/secret", webhook.address)).text().contains("secret"));

    // A second receiver on the same route shows when Alertmanager has repeated the alert.
    let (witness, directory, address) =
        (Listener::start(|_| ("200 OK", Vec::new())), tempfile::tempdir().unwrap(), free_address());
    let hooks = json!([
        {"url": route, "http_config": {"authorization": {"credentials": server.token}}},
        {"url": format!("http://{}", witness.address)},
    ]);
    let timing =
        json!({"receiver": "inquest", "group_wait": "0s", "group_interval": "1s", "repeat_interval": "1s"});
    let config = json!({"route": timing, "receivers": [{"name": "inquest", "webhook_configs": hooks}]});
    std::fs::write(directory.path().join("config.yml"), config.to_string()).unwrap();
    let mut command = Command::new("prometheus-alertmanager");
    command.args([
        "--config.file=config.yml",
        "--storage.path=.",
        "--cluster.listen-address=",
        "--web.listen-address",
        &address,
    ]);
    let _alertmanager = Alertmanager(
        command.current_dir(&directory).stderr(Stdio::null()).spawn().expect("Alertmanager is installed"),
    );
    let firing = json!([alert(&json!({"alertname": "CheckoutErrors", "service": "shop", "env": "world"}))]);
    assert_eq!(post(&format!("http://{address}/api/v2/alerts"), "", &firing.to_string()).0, "200");

    let [refused, taken] = [(); 2].map(|()| webhook.requests.recv_timeout(WAIT_TIMEOUT).unwrap());
    assert_eq!(
        (&*taken.path, &taken.headers["idempotency-key"]),
        ("/secret", &refused.headers["idempotency-key"])
    );
    let sent: Value = serde_json::from_slice(&taken.body).unwrap();
    assert_eq!((&sent["alert"]["version"], &sent["alert"]["ring"]), (&"1".into(), &"world".into()));
    assert_eq!(sent["alert"]["ranking"]["suspects"][0]["subject"], "Cap the coupon <!channel>");
    assert!(sent["text"].as_str().unwrap().contains("`Cap the coupon &lt;!channel&gt;`"), "{sent}");

    for _ in 0..3 {
        witness.requests.recv_timeout(WAIT_TIMEOUT).unwrap();
    }
    let listed = server.await_json(&["alerts", "list"], |list| list["alerts"][0]["delivery"].is_object());
    assert_eq!(listed["alerts"].as_array().unwrap().len(), 1);
    assert!(webhook.requests.try_recv().is_err());
    let shown = server.client(["alerts", "show", &taken.headers["idempotency-key"]]).text();
    assert!(shown.contains("Cap the coupon") && shown.contains("Webhook: posted to"), "{shown}");
    let events =
        server.client(["events", "watch", "--type", "alert.ranked", "--from-oldest", "--limit", "1"]).json();
    assert_eq!(events["alertRanked"]["alert"]["name"], sent["alert"]["name"]);
}

#[test]
fn a_notification_that_cannot_be_used_is_answered_with_the_cause() {
    let (pipeline, route) = deployed(Server::up(&[]));
    let server = &pipeline.server;
    let notify = |query: &str, labels: Value| {
        post(&format!("{route}{query}"), &server.token, &json!({"alerts": [alert(&labels)]}).to_string())
    };
    assert_eq!(post(&route, "not-a-token", "{}").0, "401");
    assert_eq!(post(&route, &server.token, "{").0, "400");
    let (_, body) = post(&route, &server.token, r#"{"alerts": [], "truncatedAlerts": 7}"#);
    assert!(body.contains(r#""truncatedAlerts":7"#), "{body}");
    let (_, metrics) = server.processes[0].get("/metrics");
    assert!(
        metrics.contains(r#"inquest_drops_total{reason="truncated",source="alertmanager"} 7"#),
        "{metrics}"
    );
    let (status, body) = notify("", json!({"component": "shop"}));
    assert!(status == "422" && body.contains("names a registered program"), "{body}");

    assert_eq!(
        notify("?program_label=component&ring_label=zone", json!({"component": "shop", "zone": "moon"})).0,
        "200"
    );
    let listed = server.await_json(&["alerts", "list"], |list| list["alerts"][0]["ranking"].is_object());
    assert!(
        listed["alerts"][0]["ranking"]["outcome"].to_string().contains("its rings are world"),
        "{listed}"
    );
}
