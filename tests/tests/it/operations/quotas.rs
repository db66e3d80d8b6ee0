//! Tests the quotas of projects.

use inquest_tests::{Server, curl};

use super::token;
use crate::reports::TRACE;

#[test]
fn a_project_past_its_quota_is_told_to_retry_and_the_others_are_not() {
    let server = Server::up(&[]);
    server
        .client(["projects", "create", "shop", "--reports-per-minute", "1", "--upload-mib-per-day", "0"])
        .text();
    let post = |project: &str| {
        let url = format!("http://{}/api/{project}/report?program=cart", server.processes[0].address("http"));
        curl(&url, &["--oauth2-bearer", &token(&server, project, "ingest"), "--data-binary", TRACE])
    };
    assert_eq!(post("shop").status, 200);
    let refusal = post("shop");
    assert!(
        refusal.status == 429 && refusal.head.contains("retry-after") && refusal.body.contains("QUOTA"),
        "{refusal:?}"
    );
    assert_eq!([post("default").status, post("default").status], [200, 200]);
    assert!(
        server.processes[0]
            .get("/metrics")
            .1
            .contains("inquest_drops_total{reason=\"quota\",source=\"http\"} 1")
    );
    let upload = || server.client(["blobs", "upload", "Cargo.toml", "--project", "shop"]);
    assert!(upload().fails_with(1).contains("may upload 0 MiB a day"));

    let updated = server.client(["projects", "update", "shop", "--labels-per-minute", "9"]).json();
    assert_eq!(
        updated["quota"],
        serde_json::json!({"reportsPerMinute": 1, "labelsPerMinute": 9, "uploadMibPerDay": 0})
    );
    server.client(["projects", "update", "shop", "--reset"]).text();
    assert_eq!(post("shop").status, 200);
    upload().text();
}
