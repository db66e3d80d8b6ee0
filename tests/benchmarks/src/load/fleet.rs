//! Generates the reports of a fleet. Each report depends only on its number, so a refused report can be generated
//! again.

use std::fmt::Write;

use fastrand::Rng;
use inquest_proto::v1::{Hit, Label, Report, report::Content};

pub(crate) const REPORT_BYTES: usize = 5000;
/// The programs. Each prints its traces in a different format.
pub(crate) const PROGRAMS: [&str; 4] = ["ledger", "viewer", "gateway", "importer"];
pub(crate) const VERSIONS: [&str; 5] = ["4.2.1", "4.2.0", "4.1.7", "4.3.0-rc1", "3.9.12"];
const REPORTS_PER_USER: u64 = 5;
/// The share of reports that reach their bug through a slightly different stack, and so are near duplicates.
const DETOUR_SHARE: f64 = 0.1;
const DETOURS: u64 = 3;

const VERBS: [&str; 16] = [
    "read", "write", "parse", "merge", "split", "scan", "pack", "load", "store", "sort", "find", "copy",
    "grow", "trim", "seal", "mark",
];
const NOUNS: [&str; 32] = [
    "row", "page", "cell", "node", "edge", "span", "glyph", "tile", "order", "price", "token", "frame",
    "chunk", "index", "entry", "batch", "field", "layer", "range", "queue", "route", "shard", "table",
    "block", "label", "image", "query", "event", "lease", "quota", "patch", "track",
];
/// Separate verbs for the names of callers, so that no caller has the name of a blamed function.
const CALLER_VERBS: [&str; 8] =
    ["handle", "process", "visit", "update", "render", "dispatch", "serve", "apply"];
const ATTRIBUTES: [(&str, &[&str]); 5] = [
    ("os", &["Debian 12", "Ubuntu 24.04", "Ubuntu 22.04", "Fedora 41", "Alpine 3.21"]),
    ("cpu", &["Xeon 8375C", "EPYC 7763", "Core i7-1260P", "Ryzen 7 5800X", "Neoverse V2", "Core i5-8250U"]),
    ("memory", &["16 GiB", "8 GiB", "32 GiB", "64 GiB"]),
    ("region", &["eu-west", "us-east", "us-west", "ap-south", "sa-east"]),
    ("environment", &["production", "staging"]),
];

#[derive(Clone, Copy)]
pub(crate) struct Fleet {
    pub(crate) reports: u64,
    pub(crate) bugs: u64,
}

/// One failure of one machine.
#[derive(Clone, Copy)]
pub(crate) struct Failure {
    number: u64,
    pub(crate) bug: u64,
    version: usize,
    user: u64,
}

/// Returns a number below `limit`, where the probability of `n` is roughly proportional to `1 / (n + 1)`.
fn skewed(rng: &mut Rng, limit: u64) -> u64 {
    (((limit + 1) as f64).powf(rng.f64()) as u64 - 1).min(limit - 1)
}

/// Returns a random generator for one purpose and number. The seed is scrambled, so that consecutive numbers give
/// unrelated values.
fn rng(purpose: u64, number: u64) -> Rng {
    Rng::with_seed(Rng::with_seed(number ^ purpose << 56).u64(..))
}

/// Returns the name of the function that is blamed for a bug. Each bug has a different function.
pub(crate) fn function(bug: u64) -> String {
    let (mut name, mut rest) = (VERBS[(bug % 16) as usize].to_owned(), bug / 16);
    loop {
        name.extend(["_", NOUNS[(rest % 32) as usize]]);
        rest /= 32;
        if rest == 0 {
            return name;
        }
    }
}

impl Fleet {
    /// Returns the failure with this number. New bugs appear at a constant rate, and the other failures follow Zipf's
    /// law over the bugs so far.
    pub(crate) fn failure(self, number: u64) -> Failure {
        let known = |number: u64| (number * self.bugs).div_ceil(self.reports);
        let first = (known(number + 1) > known(number)).then(|| known(number));
        let failure = self.failure_among(number, known(number + 1));
        Failure { bug: first.unwrap_or(failure.bug), ..failure }
    }

    /// Returns a failure of one of the first `bugs` bugs.
    pub(crate) fn failure_among(self, number: u64, bugs: u64) -> Failure {
        let rng = &mut rng(1, number);
        let (bug, version) = (skewed(rng, bugs), skewed(rng, VERSIONS.len() as u64) as usize);
        Failure { number, bug, version, user: rng.u64(..=self.reports / REPORTS_PER_USER) }
    }
}

impl Failure {
    pub(crate) fn request_id(self) -> String {
        format!("failure {}", self.number)
    }

    pub(crate) fn report(self) -> Report {
        let Hit { label, user, attributes, .. } = self.hit();
        let Label { program, version, build_id, .. } = label.unwrap_or_default();
        Report {
            program,
            version,
            build_id,
            user,
            attributes,
            content: Some(Content::Text(self.text().into())),
            ..Report::default()
        }
    }

    /// Returns the report that is sent after the crash key of [`Failure::hit`].
    pub(crate) fn labelled_report(self) -> Report {
        Report { label: self.hit().label, ..self.report() }
    }

    pub(crate) fn hit(self) -> Hit {
        let (program, version) = (self.bug as usize % PROGRAMS.len(), self.version as u64);
        let build = &mut rng(2, program as u64 * 100 + version);
        let label = Label {
            program: PROGRAMS[program].into(),
            version: VERSIONS[self.version].into(),
            build_id: format!("{:016x}{:016x}{:08x}", build.u64(..), build.u64(..), build.u32(..)),
            module: PROGRAMS[program].into(),
            offset: 0x1000 + self.bug * 0x140 + version * 8,
            ..Label::default()
        };
        let machine = &mut rng(3, self.user);
        let attributes = ATTRIBUTES
            .map(|(key, values)| (key.into(), values[skewed(machine, values.len() as u64) as usize].into()));
        Hit {
            label: Some(label),
            user: format!("user-{}", self.user),
            attributes: attributes.into(),
            event_time: None,
        }
    }

    /// Returns the envelope that Sentry's Python SDK would send, padded with breadcrumbs to the size of a report.
    pub(crate) fn envelope(self) -> String {
        let (run, id) = (&mut rng(6, self.number), self.number + 1);
        let (program, version) = (PROGRAMS[self.bug as usize % PROGRAMS.len()], VERSIONS[self.version]);
        let mut text = String::with_capacity(REPORT_BYTES + 1000);
        let _ = write!(
            text,
            "{{\"event_id\":\"{id:032x}\"}}\n{{\"type\":\"event\"}}\n{{\"platform\":\"python\",\"level\":\"error\",\
             \"release\":\"{program}@{version}\",\"user\":{{\"id\":\"user-{}\"}},\"tags\":{{",
            self.user
        );
        let machine = &mut rng(3, self.user);
        for (key, values) in ATTRIBUTES {
            let _ = write!(text, r#""{key}":"{}","#, values[skewed(machine, values.len() as u64) as usize]);
        }
        text.pop();
        text.push_str(r#"},"exception":{"values":[{"type":"KeyError","stacktrace":{"frames":["#);
        for (function, file, line) in self.stack(run).into_iter().rev() {
            let _ = write!(
                text,
                r#"{{"function":"{function}","module":"steps.{file}","abs_path":"/srv/{program}/steps/{file}.py","lineno":{line},"context_line":"step.run({file})","in_app":true}},"#
            );
        }
        text.pop();
        let _ = write!(text, r#"]}},"value":"{}"}}]}},"breadcrumbs":[{{}}"#, run.u32(..));
        while text.len() < REPORT_BYTES {
            let (noun, id, took) = (NOUNS[run.usize(..32)], run.u32(..), run.u32(1..400));
            let _ = write!(text, r#",{{"category":"worker","message":"finished {noun} {id} in {took} ms"}}"#);
        }
        text + "]}\n"
    }

    /// Returns the function, file stem and line of each frame, innermost first.
    fn stack(self, run: &mut Rng) -> Vec<(String, &'static str, u64)> {
        let code = &mut rng(4, self.bug);
        let caller = |code: &mut Rng| {
            let (verb, first, second) =
                (CALLER_VERBS[code.usize(..8)], NOUNS[code.usize(..32)], NOUNS[code.usize(..32)]);
            (format!("{verb}_{first}_{second}"), first, code.u64(20..900) + 3 * self.version as u64)
        };
        let mut stack: Vec<_> = (0..code.usize(18..32)).map(|_| caller(code)).collect();
        stack[0].0 = function(self.bug);
        if run.f64() < DETOUR_SHARE {
            stack[6] = caller(&mut rng(5, self.bug * DETOURS + run.u64(..DETOURS)));
        }
        stack
    }

    /// Returns a log that ends with the failure's trace.
    fn text(self) -> String {
        let run = &mut rng(6, self.number);
        let (stack, pid) = (self.stack(run), run.u32(300..4_000_000));
        let (base, heap) =
            (0x5500_0000_0000 + (run.u64(..1 << 28) << 12), 0x6020_0000_0000 + run.u64(..1 << 24) * 16);
        let frames =
            stack.iter().zip(0u64..).map(|((function, file, line), depth)| (depth, function, file, line));
        let mut trace = String::with_capacity(REPORT_BYTES);
        let mut line = |text: std::fmt::Arguments<'_>| {
            let _ = writeln!(trace, "{text}");
        };
        match self.bug as usize % PROGRAMS.len() {
            0 => {
                line(format_args!(
                    "=={pid}==ERROR: AddressSanitizer: heap-buffer-overflow on address {heap:#x} at pc {base:#x}"
                ));
                line(format_args!("READ of size 8 at {heap:#x} thread T0"));
                for (depth, function, file, number) in frames {
                    let address = base + number * 331;
                    line(format_args!(
                        "    #{depth} {address:#x} in {function} /build/ledger/src/core/{file}.c:{number}:17"
                    ));
                }
                line(format_args!(
                    "\n{heap:#x} is located 8 bytes after 64-byte region\nallocated by thread T0 here:"
                ));
                line(format_args!("    #0 {:#x} in malloc (/usr/bin/ledger+0xa31f2)", base + 0xa31f2));
                line(format_args!(
                    "    #1 {:#x} in new_buffer /build/ledger/src/core/buffer.c:41:9",
                    base + 0xd0c44
                ));
                line(format_args!("\n=={pid}==ABORTING"));
            }
            1 => {
                line(format_args!("Program received signal SIGSEGV, Segmentation fault."));
                for (depth, function, file, number) in frames {
                    let (address, size) = (base + number * 331, run.u32(..9000));
                    line(format_args!(
                        "#{depth:<2} {address:#018x} in {function} (context={heap:#x}, size={size}) at src/view/{file}.c:{number}"
                    ));
                }
            }
            2 => {
                line(format_args!(
                    "java.lang.IllegalStateException: order {} has no open lease",
                    run.u32(..)
                ));
                for (_, function, file, number) in frames {
                    line(format_args!(
                        "\tat com.example.gateway.{file}.Service.{function}(Service.java:{number})"
                    ));
                }
            }
            _ => {
                line(format_args!("Traceback (most recent call last):"));
                for (_, function, file, number) in frames.collect::<Vec<_>>().into_iter().rev() {
                    line(format_args!(
                        "  File \"/srv/importer/steps/{file}.py\", line {number}, in {function}"
                    ));
                    line(format_args!("    result = step.run({file}, options)"));
                }
                line(format_args!("KeyError: {}", run.u32(..)));
            }
        }
        let mut text = String::with_capacity(REPORT_BYTES + 100);
        while text.len() + trace.len() < REPORT_BYTES {
            let (second, noun, id, took) =
                (run.u32(10..60), NOUNS[run.usize(..32)], run.u32(..), run.u32(1..400));
            let _ = writeln!(
                text,
                "2026-03-01T12:04:{second}Z INFO worker[{pid}] finished {noun} {id} in {took} ms"
            );
        }
        text + &trace
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_bug_occurs_and_the_earliest_bugs_are_most_frequent() {
        let fleet = Fleet { reports: 5000, bugs: 700 };
        let bugs: Vec<u64> = (0..fleet.reports).map(|number| fleet.failure(number).bug).collect();
        assert_eq!(bugs.iter().map(|bug| function(*bug)).collect::<HashSet<_>>().len(), 700);
        assert!(bugs.iter().filter(|bug| **bug < 7).count() > bugs.len() / 4);
        assert!((0..20).all(|number| (5000..5100).contains(&fleet.failure(number).report().text().len())));
    }
}
