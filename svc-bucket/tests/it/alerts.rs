//! Tests that spikes and correlations become events. The `alerts` benchmark measures the statistics on large fleets.

use std::time::Duration;

use inquest_bucket::Config;
use inquest_proto::v1::{investigation::Trigger, *};

use crate::{DAY, Service, accepted, blamed_and_hits, report};

#[tokio::test]
async fn an_outage_is_a_few_alerts_and_a_crash_loop_none() {
    let config = Config { alerts_per_hour: 2, ..Config::default() };
    let mut service = Service::start(config.clone()).await;
    service.register("1.0", &[]).await;
    service.register("1.1", &[]).await;
    service.submit(report("first", "1.0")).await;
    service.next("investigation.opened").await;
    config.clock.advance(2 * DAY);

    service.submit_from([1; 60], &report("looping", "")).await;
    service.submit(report("first", "1.1")).await;
    for function in ["first", "second", "third", "fourth"] {
        service.submit_from(1..=30, &report(function, if function == "first" { "1.1" } else { "" })).await;
        service.wait_until_counted().await;
    }
    let spike = service.next_change("bucket.spiking").await.bucket.unwrap();
    assert!(spike.signature.contains("first") && spike.spike.is_some());
    assert_eq!(service.next("investigation.opened").await.trigger(), Trigger::Spike);
    assert!(service.next_change("bucket.spiking").await.bucket.unwrap().signature.contains("second"));
    assert!(service.events.next("bucket.suppressed").await.bucket().unwrap().signature.contains("third"));
    let spiking = || BucketFilter { spiking: true, ..BucketFilter::default() };
    assert_eq!(service.filtered(spiking()).await.len(), 4);

    config.clock.advance(2 * DAY);
    service.submit_from(1..=30, &report("later", "")).await;
    assert!(service.next_change("bucket.spiking").await.bucket.unwrap().signature.contains("later"));
    assert_eq!(blamed_and_hits(&service.filtered(spiking()).await), [("later", 30)]);
}

#[tokio::test]
async fn a_processor_and_a_module_are_found_and_a_crash_loop_is_not_taken_for_one() {
    let config = Config::default();
    let mut service = Service::start(config.clone()).await;
    let mut reports = Vec::new();
    for machine in 1..=200u64 {
        let (cpu, has_hook) = (machine % 5, machine % 7 == 0);
        let loops = if machine == 1 { 100 } else { 0 };
        let bugs = [
            ("anywhere", 1),
            ("divide", usize::from(cpu == 3)),
            ("hooked", usize::from(has_hook)),
            ("anywhere", loops),
        ];
        for (function, count) in bugs {
            let attributes = [("cpu".to_owned(), format!("model {cpu}"))].into();
            let mut report =
                accepted(Report { user: machine.to_string(), attributes, ..report(function, "1.0") });
            let modules = ["/lib/libc.so.6"].into_iter().chain(has_hook.then_some("/opt/hook.so"));
            report.trace.as_mut().unwrap().modules =
                modules.map(|it| Module { path: it.into(), ..Module::default() }).collect();
            reports.extend(vec![report; count]);
        }
    }
    // Each machine's first report of the day represents it in the baseline.
    futures_util::future::join_all(reports.into_iter().map(|report| service.queue(report))).await;
    let mut statistics = service.statistics();
    let mut found = Vec::new();
    for bucket in service.all().await {
        let request = GetCorrelationsRequest { name: bucket.name };
        let correlations = statistics.get_correlations(request).await.unwrap().into_inner().correlations;
        found.push(
            correlations.iter().map(|it| format!("{}={}", it.key, it.value)).collect::<Vec<_>>().join(" "),
        );
    }
    assert_eq!(found, ["", "cpu=model 3", "module=hook.so"]);

    config.clock.advance(Duration::from_secs(60));
    for value in ["model 3", "hook.so"] {
        assert_eq!(
            service.next_change("bucket.correlated").await.change.unwrap().correlations[0].value,
            value
        );
    }
}

#[tokio::test]
async fn a_wrong_clock_does_not_end_a_programs_first_day() {
    let service = Service::start(Config::default()).await;
    service.submit(Report { event_time: Some(Default::default()), ..report("early", "") }).await;
    service.submit_from(1..=30, &report("busy", "")).await;
    assert_eq!(service.filtered(BucketFilter { spiking: true, ..BucketFilter::default() }).await, []);
}
