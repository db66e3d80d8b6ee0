//! Tests that buckets keep receiving their reports when a build reveals which packages are the program's own.

use inquest_bucket::Config;
use inquest_proto::v1::{Build, BuildRegistered, Report, event::Data, report::Content};

use crate::{PROGRAM, Service, eventually};

/// Without the repository's packages, the framework at the bottom of this stack is mistaken for the application.
fn thrown_in(method: &str) -> Report {
    let text =
        format!("a.Boom\n\tat com.shop.Cart.{method}(Cart.java:3)\n\tat io.kite.Server.main(Server.java:9)");
    Report { program: "till".into(), content: Some(Content::Text(text.into())), ..Report::default() }
}

#[tokio::test]
async fn a_builds_packages_blame_new_reports_and_leave_old_buckets_theirs() {
    let service = Service::start(Config::default()).await;
    service.submit(thrown_in("save")).await;
    let before = service.all().await.remove(0);
    assert_eq!(before.signature, "a.Boom in io.kite.Server.main");

    let packages = vec!["java:com.shop".into()];
    let build =
        Build { name: format!("{PROGRAM}/builds/1"), version: "1".into(), packages, ..Build::default() };
    service.publish(Data::BuildRegistered(BuildRegistered { build: Some(build) })).await;
    let mut probes = 0;
    eventually(async || {
        probes += 1;
        service.submit(thrown_in(&format!("probe{probes}"))).await;
        service.all().await.into_iter().find(|it| it.signature.starts_with("a.Boom in com.shop.Cart.probe"))
    })
    .await;

    let service = service.restart(Config::default()).await;
    service.submit(thrown_in("save")).await;
    service.submit(thrown_in("probe1")).await;
    assert_eq!(service.all().await.len(), 1 + probes);
    let after = service.bucket(&before.name).await;
    assert_eq!((after.count, after.signature), (2, before.signature));
    assert!(
        service
            .variants(&before.name)
            .await
            .iter()
            .any(|it| it.reason.contains("before the grouping changed"))
    );
}
