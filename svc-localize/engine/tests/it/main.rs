//! The tests of the localize engine, and the helpers that they share.

mod coverage;
mod crash;
mod locations;
mod model;
mod ranking;
mod read;
mod talk;

use std::sync::Arc;

use inquest_localize_engine::{Row, Spectra, SpectraBuilder, Test};

/// Spectra over the elements `a`, `b`, `c`..., from rows such as `"ac-"`: what a test covers, then its outcome.
fn spectra(elements: usize, rows: &[&str]) -> Arc<Spectra> {
    let mut builder = SpectraBuilder::new(('a'..='z').take(elements).map(String::from).collect()).unwrap();
    for (index, row) in rows.iter().enumerate() {
        let covered = row.bytes().filter(u8::is_ascii_lowercase).map(column).collect();
        builder.add_test(Test { name: format!("t{index}"), failed: row.ends_with('-') }, covered).unwrap();
    }
    Arc::new(builder.finish().unwrap())
}

fn column(letter: u8) -> u32 {
    u32::from(letter - b'a')
}

fn letters(rows: &[Row]) -> String {
    rows.iter().map(|row| char::from(b'a' + row.element as u8)).collect()
}

#[track_caller]
fn assert_close(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-12, "{actual} is not {expected}");
}
