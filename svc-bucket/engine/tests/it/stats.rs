//! Tests of counting and of alerts. The `alerts` benchmark tests alerts on whole simulated fleets.

use inquest_bucket_engine::stats::{
    Comparison, Curve, DAY_SECONDS, HOUR_SECONDS, Hit, Panel, Profile, Releases, Scope, Tally, Users,
};

const START: u64 = 20_000 * DAY_SECONDS;

fn users(range: std::ops::Range<u64>) -> Users {
    let mut users = Users::default();
    range.clone().chain(range).for_each(|user| users.insert(user));
    users
}

#[test]
fn few_users_are_counted_exactly_and_many_nearly() {
    for count in [0, 1, 100, 256] {
        assert_eq!(users(0..count).count(), count);
    }
    for count in [257, 1000, 5000, 20_000, 300_000] {
        let error = users(0..count).count() as f64 / count as f64 - 1.0;
        assert!(error.abs() < 0.06, "{count}: {error}");
    }
    for (middle, end) in [(50, 100), (200, 400), (100, 3000), (2900, 3000)] {
        let mut union = users(0..middle + 20);
        union.merge(&users(middle..end));
        assert_eq!(union, users(0..end));
    }
}

#[test]
fn tallies_add_up_to_that_of_all_their_hits() {
    let (mut parts, mut whole) = ([Tally::default(), Tally::default()], Tally::default());
    for number in 0..3000u64 {
        let version = format!("1.{}", number / 100);
        let hit =
            Hit { time: START + number * 100, version: &version, user: Some(number % 700), ..Hit::default() };
        parts[usize::from(number % 3 == 0)].add(&hit);
        whole.add(&hit);
    }
    let [mut sum, other] = parts;
    sum.merge(&other);
    assert_eq!(sum, whole);
    assert_eq!((sum.builds.len(), sum.builds[0].version.as_str()), (16, "1.29"));
    let now = START + 32 * DAY_SECONDS;
    let dated =
        |tally: &Tally| tally.details.breakdown.count(Scope { since: Some(0), ..Scope::default() }, now);
    assert_eq!(dated(&sum), 3000);
    sum.trim(30, now);
    assert!(sum.count == 3000 && (1..=864).contains(&dated(&sum)), "{}", dated(&sum));
}

#[test]
fn a_large_version_outlasts_any_number_of_small_ones() {
    let mut tally = Tally::default();
    let hit = |version, user| Hit {
        time: START + user,
        version,
        environment: "production",
        user: Some(user),
        ..Hit::default()
    };
    (0..50).for_each(|user| _ = tally.add(&hit("3.0", user)));
    let versions: Vec<String> = (0..1000).map(|number| format!("2.{number}")).collect();
    for (version, user) in versions.iter().zip(100..) {
        tally.add(&hit(version, user));
        tally.trim(90, START + DAY_SECONDS);
    }
    let (breakdown, of_version) =
        (&tally.details.breakdown, Scope { version: Some("3.0"), ..Scope::default() });
    assert_eq!((breakdown.count(of_version, START), breakdown.users(of_version)), (50, 50));
    assert_eq!(breakdown.count(Scope { environment: Some("production"), ..Scope::default() }, START), 1050);
    assert!(breakdown.versions(Scope::default(), START).len() <= 256);
}

#[test]
fn the_users_of_any_period_are_exact_while_few_and_close_when_many() {
    let mut tally = Tally::default();
    let now = START + 200_000;
    for user in 0..200_000 {
        tally.add(&Hit {
            time: START + user,
            version: ["1", "2"][user as usize % 2],
            user: Some(user),
            ..Hit::default()
        });
        if user % 1000 == 999 {
            tally.trim(90, START + user);
        }
    }
    let breakdown = &tally.details.breakdown;
    let since = |seconds: u64| Scope { since: Some(now - seconds), ..Scope::default() };
    assert_eq!([1, 100, 256].map(|it| breakdown.users(since(it))), [1, 100, 256]);
    for seconds in [1000, 20_000, 200_000] {
        let ratio = breakdown.users(since(seconds)) as f64 / seconds as f64;
        assert!((0.8..1.2).contains(&ratio), "{seconds}: {ratio}");
    }
    assert!(breakdown.count(since(DAY_SECONDS), now).abs_diff(DAY_SECONDS) < 60);
    assert!(postcard::to_stdvec(&tally.details).unwrap().len() < 60_000);
}

#[test]
fn the_curve_says_how_few_buckets_matter() {
    let curve = Curve::new([10, 50, 5, 30, 5]);
    assert_eq!(
        (curve.total(), curve.share(1), curve.buckets_for(50), curve.buckets_for(91)),
        (100, 0.8, 1, 4)
    );
    assert_eq!(Curve::new([]).buckets_for(50), 0);
}

/// The hours in which a spike is announced. `machines` returns each hour's number of machines and the hits per machine.
fn announcements(hours: u64, machines: impl Fn(u64) -> (u64, u64)) -> Vec<u64> {
    let (mut tally, mut spike, mut announced) = (Tally::default(), None, Vec::new());
    for hour in 0..hours {
        let (time, (machines, hits)) = (START + hour * HOUR_SECONDS, machines(hour));
        for user in (0..machines).flat_map(|user| std::iter::repeat_n(user, hits as usize)) {
            tally.add(&Hit { time, user: Some(user), ..Hit::default() });
            if tally.hourly_machines.check(&mut spike, START, time) {
                announced.push(hour);
            }
        }
    }
    announced
}

#[test]
fn a_spike_is_announced_once_and_again_when_it_has_grown_tenfold() {
    let rise = |hour| match hour {
        50..55 | 150 => (100, 1),
        55 => (600, 1),
        _ => (5, 1),
    };
    assert_eq!(announcements(160, rise), [50, 55, 150]);
}

#[test]
fn mornings_crash_loops_and_a_programs_first_day_are_no_spikes() {
    let office = |hour| (if (9..17).contains(&(hour % 24)) { 60 } else { 1 }, 1);
    assert_eq!(announcements(120, office), [0u64; 0]);
    assert_eq!(announcements(60, |hour| (3, if hour == 50 { 2000 } else { 1 })), [0u64; 0]);
}

#[test]
fn a_panel_is_the_same_however_often_and_wherever_its_machines_fail() {
    let fill = |machines: &mut dyn Iterator<Item = u64>| {
        let mut panel = Panel::<20>::default();
        for machine in machines {
            if panel.wants(machine, START) {
                panel.insert(machine, machine, START);
            }
        }
        panel
    };
    let mut union = fill(&mut (0..300).chain([7; 1000]));
    union.merge(&fill(&mut (200..500).rev()));
    assert_eq!(union, fill(&mut (0..500)));
    let member = union.positions().next().unwrap();
    assert!(
        union.positions().len() == 20
            && !union.wants(member, START)
            && union.wants(member, START + DAY_SECONDS)
    );
}

fn profiles(
    ids: std::ops::Range<u64>,
    features: impl Fn(u64) -> Vec<(&'static str, &'static str)>,
) -> Vec<Profile<'static>> {
    ids.map(|id| Profile { user: Some(id), features: features(id) }).collect()
}

#[test]
fn the_p_value_is_fishers_times_the_number_of_tests() {
    let cpu = |is_odd| vec![("cpu", if is_odd { "odd" } else { "plain" })];
    let comparison =
        Comparison::new(&profiles(0..12, |id| cpu(id < 11)), &profiles(12..24, |id| cpu(id < 15)));
    // Of the 1,961,256 ways to place 14 carriers, 2,640 give the bucket 11, and 66 give it 12.
    let [finding] = &comparison.findings[..] else { panic!("{comparison:?}") };
    assert!((finding.p_value - 2.0 * 2706.0 / 1_961_256.0).abs() < 1e-9, "{finding:?}");
    assert_eq!((finding.value.as_str(), finding.baseline_share, finding.is_alarming()), ("odd", 0.25, false));
}

#[test]
fn a_value_that_only_accompanies_the_cause_is_explained_by_it() {
    let machine = |model: u64| {
        vec![
            ("cpu", ["a1", "a2", "b1", "b2", "b3"][model as usize]),
            ("vendor", if model < 2 { "a" } else { "b" }),
        ]
    };
    let found =
        Comparison::new(&profiles(0..60, |_| machine(0)), &profiles(100..600, |id| machine(id % 5))).findings;
    let found: Vec<_> =
        found.iter().map(|it| (it.value.as_str(), it.explained_by, it.is_alarming())).collect();
    assert_eq!(found, [("a1", None, true), ("a", Some(0), false)]);
}

#[test]
fn reports_that_list_no_modules_say_nothing_about_them() {
    let loaded = vec![(Profile::MODULE, "libc.so.6")];
    let baseline = profiles(100..600, |id| if id < 120 { loaded.clone() } else { vec![("os", "linux")] });
    assert!(Comparison::new(&profiles(0..60, |_| loaded.clone()), &baseline).findings.is_empty());
}

#[test]
fn an_anonymous_crash_loop_is_one_machine() {
    let pids: Vec<String> = (0..200).map(|pid| pid.to_string()).collect();
    let looping: Vec<_> = pids
        .iter()
        .map(|pid| Profile { user: None, features: vec![("cpu", "rare"), ("pid", pid)] })
        .collect();
    let comparison = Comparison::new(&looping, &profiles(0..500, |_| vec![("cpu", "common")]));
    assert_eq!((comparison.machines, comparison.findings.len()), (1, 0));
}

/// Which of `later` are regressions of a bug that was resolved in `fixed` when `earlier` had been seen.
fn regressions<'v>(earlier: &[&str], fixed: &[&str], later: &[&'v str]) -> Vec<&'v str> {
    let mut releases = Releases::default();
    earlier.iter().for_each(|version| releases.record(version, START));
    let fix = releases.fix(fixed.iter().map(|it| (*it).to_owned()).collect(), START);
    let is_regression = |version: &&str| {
        releases.record(version, START + 1);
        releases.has_fix(&fix, version, START + 1)
    };
    later.iter().copied().filter(is_regression).collect()
}

#[test]
fn only_versions_with_the_fix_regress() {
    let versions =
        ["1.9", "1.2", "", "dev", "1.10-rc1", "1.10b2", "1.10.0", "v1.10+7", "1.10-2", "app@1.11", "2"];
    assert_eq!(regressions(&["1.9"], &["1.10"], &versions), versions[6..]);
    let backported = ["1.9.4", "1.10.0", "2.0.3", "1.9.5", "1.9.12", "2.1", "3.0"];
    assert_eq!(regressions(&[], &["2.1.0", "1.9.5"], &backported), backported[3..]);
    assert_eq!(regressions(&[], &["1.1.1b"], &["1.1.1", "1.1.1a", "1.1.1c"]), ["1.1.1c"]);
}

#[test]
fn without_a_version_the_fix_is_in_the_next() {
    assert_eq!(regressions(&["1.10", "1.9"], &[], &["1.10", "1.8", "", "1.10.1"]), ["1.10.1"]);
    assert_eq!(regressions(&[], &[], &[""]), [""]);
}

#[test]
fn a_developers_build_is_not_taken_for_the_latest_release() {
    for stray in ["99.0", "9999-dev", "dev"] {
        let earlier = [["1.9"; 20].as_slice(), &["2.0", stray]].concat();
        assert_eq!(regressions(&earlier, &[], &[stray, "1.8", "2.0", "2.1"]), ["2.1"], "{stray}");
    }
}

#[test]
fn commits_are_in_the_order_in_which_they_came() {
    let earlier = ["9f3c61d", "0a47be8"];
    assert_eq!(regressions(&earlier, &[], &["9f3c61d", "0a47be8", "1c2d3e4"]), ["1c2d3e4"]);
    assert_eq!(
        regressions(&earlier, &["0a47be8"], &["9f3c61d", "0a47be8", "1c2d3e4"]),
        ["0a47be8", "1c2d3e4"]
    );
}
