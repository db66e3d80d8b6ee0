use std::time::{Duration, Instant};

use inquest_ingest_engine::pressure::{Pressure, Strain};

#[test]
fn a_full_bus_or_a_slow_crowd_starts_a_pause_that_ends_by_itself() {
    let (mut pressure, start) = (Pressure::default(), Instant::now());
    let at = |seconds| start + Duration::from_secs(seconds);
    pressure.note_stored(Duration::from_secs(9), 3, at(0));
    pressure.note_stored(Duration::from_millis(300), 5000, at(0));
    assert_eq!(pressure.pause(at(0)), None);

    pressure.note_stored(Duration::from_secs(3), 5000, at(0));
    assert_eq!((pressure.pause(at(0)), pressure.pause(at(1))), (Some((Strain::Slow, at(1))), None));
    pressure.note_full(at(5));
    assert_eq!((pressure.pause(at(5)), pressure.pause(at(6))), (Some((Strain::Full, at(6))), None));
}
