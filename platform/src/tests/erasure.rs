//! Tests erasures in a service that has no eraser of its own.

use inquest_proto::{
    internal::v1::{AcceptedReport, Work},
    names::ProgramName,
    v1::{Report, erasure::Kind},
};

use super::TestEnv;
use crate::{Error, Key, Platform, consume::DeadLetter, testing::TEST_TIMEOUT};

async fn until(holds: impl AsyncFn() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(TEST_TIMEOUT, wait).await.unwrap();
}

async fn erase(platform: &Platform, of: &ProgramName, kind: Kind, target: String) {
    let name = platform.erasures().request(of.project(), kind, target, "test").await.unwrap().name;
    until(async || platform.erasures().get(&name).await.unwrap().end_time.is_some()).await;
}

#[tokio::test]
async fn erasure_deletes_records_dead_letters_and_quarantined_files_but_keeps_other_data() {
    for env in [TestEnv::embedded(), TestEnv::on_nats()] {
        let server = env.bind("sorter").await;
        let (platform, store) = (server.platform().clone(), server.host("sorter", 2).unwrap().unwrap());
        platform.consume_work(&store, |_, _: Work| Err(Error::Invalid("it is refused".into())));
        platform.coordinate_erasures(&store);
        let running = server.serve().await.unwrap();

        let programs = ["shop/programs/cart", "shop/programs/cart2", "mall/programs/cart"]
            .map(|name| ProgramName::parse(&format!("projects/{name}")).unwrap());
        for program in &programs {
            let mut txn = store.begin().await;
            txn.put(Key::new(program, "things").text("cart"), &true);
            txn.commit().await.unwrap();
            for user_hash in [1, 2] {
                let report = Some(Report { program: program.id().into(), ..Report::default() });
                let project = program.project().id().into();
                let work = Work::from(AcceptedReport { project, report, user_hash, ..Default::default() });
                platform.submit_work(program, "", &work).await.unwrap();
            }
        }
        let counts =
            || (store.scan::<()>(&DeadLetter::table()).count(), store.scan_table::<bool>("things").count());
        until(async || counts() == (6, 3)).await;
        let remains = platform.damage().quarantine_path("blob".as_ref()).unwrap();
        std::fs::write(&remains, "anything").unwrap();

        erase(&platform, &programs[0], Kind::User, "1".into()).await;
        assert_eq!((counts(), remains.exists()), ((4, 3), false));
        erase(&platform, &programs[0], Kind::Program, programs[0].to_string()).await;
        assert_eq!(counts(), (3, 2));
        erase(&platform, &programs[0], Kind::Project, "projects/shop".into()).await;
        assert_eq!(counts(), (2, 1));
        assert!(store.get::<bool>(&Key::new(&programs[2], "things").text("cart")).unwrap().is_some());
        running.shutdown().await.unwrap();
    }
}
