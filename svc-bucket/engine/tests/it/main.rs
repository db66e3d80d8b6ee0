//! Tests of which traces share a bucket, and of their signatures.

mod bundles;
mod causes;
mod exceptions;
mod index;
mod libraries;
mod rules;
mod runtimes;
mod stacks;
mod stats;
mod unnamed;

use std::collections::HashMap;

use inquest_bucket_engine::{Buckets, Classification, Rules};
use inquest_stacktrace::{Trace, parse};

/// A native trace of these functions, innermost first.
fn native(kind: &str, functions: &str) -> String {
    let frame = |(depth, name)| format!("#{depth}  0x40{depth:04x} in {name} () at shop.c:{}\n", depth + 1);
    let frames: String = functions.split(' ').enumerate().map(frame).collect();
    if kind.is_empty() { frames } else { format!("Program received signal {kind}, Fault.\n{frames}") }
}

fn segv(functions: &str) -> String {
    native("SIGSEGV", functions)
}

fn java(heading: &str, functions: &str) -> String {
    functions.split(' ').fold(heading.to_owned(), |text, name| format!("{text}\n\tat {name}(Shop.java:3)"))
}

/// Frames are `(file, line, function)`, innermost first.
fn python(last_line: &str, frames: &[(&str, u32, &str)]) -> String {
    let frame =
        |(file, line, name): &(&str, u32, &str)| format!("  File \"{file}\", line {line}, in {name}\n");
    format!(
        "Traceback (most recent call last):\n{}{last_line}",
        frames.iter().rev().map(frame).collect::<String>()
    )
}

fn classify(text: &str) -> Classification {
    Rules::built_in().classify(&parse(text).unwrap())
}

/// Checks the buckets of reports in this order, as letters: "aab" puts the first two together.
#[track_caller]
fn check(reports: &[String], expected: &str) {
    let traces: Vec<Trace> = reports.iter().map(|text| parse(text).unwrap()).collect();
    check_traces(Rules::built_in(), &traces, expected);
}

#[track_caller]
fn check_traces(rules: &Rules, traces: &[Trace], expected: &str) {
    let mut buckets = Buckets::new(rules, "shop");
    let mut letters = HashMap::new();
    let found: Vec<Classification> = traces.iter().map(|trace| rules.classify(trace)).collect();
    let letter = |report| {
        let next = char::from(b'a' + letters.len() as u8);
        *letters.entry(buckets.add(report).0).or_insert(next)
    };
    let signatures: Vec<&String> = found.iter().map(|report| &report.signature).collect();
    assert_eq!(found.iter().map(letter).collect::<String>(), expected, "{signatures:#?}");
}
