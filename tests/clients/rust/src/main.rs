//! Reports a panic with Sentry's SDK. Usage: sentry-client DSN

fn last_reading(readings: &[u32]) -> u32 {
    *readings.last().expect("there is a reading")
}

fn main() {
    let dsn = std::env::args().nth(1).expect("a DSN is given");
    let mut options = sentry::ClientOptions::default();
    options.release = Some("meter@0.9.2".into());
    let _guard = sentry::init((dsn, options));
    println!("{}", last_reading(&[]));
}
