//! Measures the speed of ranking: the run time compared with FLITSR, and rounds on a very large matrix.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use inquest_localize_engine::{
    Formula, Label, LabelKind, Method, Rules, Session, Spectra, SpectraBuilder, Test,
};

use super::faults::Fault;
use crate::load::usage;
use crate::tools::time_process;

const OWN_RUNS: usize = 5;
const TESTS: usize = 10_000;
const LINES: u32 = 500_000;
const FUNCTION_LINES: u32 = 20;
const FILE_LINES: u32 = 500;
/// The number of functions that each test calls. A call covers ten lines on average, so a test covers 1% of all lines.
const CALLED_FUNCTIONS: usize = 500;
const FAILING_TESTS: usize = 100;
const ROUNDS: usize = 20;
const SHOWN_ROWS: usize = 50;

pub(super) fn compare_with_flitsr(mut faults: Vec<Fault>, flitsr: &Path, count: usize) -> Result<()> {
    faults.sort_by_key(|fault| Reverse(fault.spectra.names().len() * fault.spectra.tests().len()));
    faults.truncate(count);
    let inquest = std::env::current_exe()?.with_file_name("inquest");
    for Fault { name, spectra, .. } in faults {
        let directory = tempfile::tempdir()?;
        write_gzoltar(&spectra, directory.path())?;
        let own =
            || time_process(Command::new(&inquest).args(["localize", "--json", "."]).current_dir(&directory));
        let mut times = (0..OWN_RUNS).map(|_| own()).collect::<Result<Vec<_>>>()?;
        times.sort();
        let peer = |more: &[&str]| {
            time_process(Command::new(flitsr).arg(directory.path()).args(more).current_dir(&directory))
        };
        let (own, peer, plain) = (times[OWN_RUNS / 2], peer(&[])?, peer(&["--sbfl"])?);
        println!(
            "{name}, {} by {}: Inquest {own:.0?}; FLITSR {peer:.1?}, {:.0} times; its plain Ochiai {plain:.1?}, {:.0} times",
            spectra.tests().len(),
            spectra.names().len(),
            peer.div_duration_f64(own),
            plain.div_duration_f64(own)
        );
    }
    Ok(())
}

/// Writes spectra in GZoltar's format, uncompressed and with a list of tests, as FLITSR requires.
fn write_gzoltar(spectra: &Spectra, directory: &Path) -> Result<()> {
    fs::write(directory.join("spectra.csv"), format!("name\n{}\n", spectra.names().join("\n")))?;
    let mut tests = String::from("name,outcome,runtime,stacktrace\n");
    let mut matrix = BufWriter::new(File::create(directory.join("matrix.txt"))?);
    for (row, test) in (0..).zip(spectra.tests()) {
        let mut cells = b"0 ".repeat(spectra.names().len());
        spectra.covered_by(row).iter().for_each(|&element| cells[2 * element as usize] = b'1');
        let (sign, outcome) = if test.failed { (b"-\n", "FAIL") } else { (b"+\n", "PASS") };
        matrix.write_all(&[&cells[..], sign].concat())?;
        tests += &format!("Suite#test{row},{outcome},0,\n");
    }
    matrix.flush()?;
    Ok(fs::write(directory.join("tests.csv"), tests)?)
}

pub(super) fn large() -> Result<()> {
    for (name, method) in [("evidence", Method::Evidence), ("talk", Method::Talk(Rules::BOTH))] {
        let spectra = Arc::new(generate()?);
        let share = 100.0 * spectra.covered_cells() as f64 / (TESTS as f64 * f64::from(LINES));
        let started = Instant::now();
        let mut session = Session::new(spectra, Formula::Ochiai, method);
        let mut list = session.top(SHOWN_ROWS);
        let first = started.elapsed();
        let mut rounds = Vec::new();
        for round in 0..ROUNDS {
            let (started, element) = (Instant::now(), list[0].element);
            match round % 5 {
                3 => session.label(&[Label { element, kind: LabelKind::Faulty }])?,
                4 => session.undo(session.labels()[session.labels().len() - 2].element)?,
                _ => session.label(&[Label { element, kind: LabelKind::Clean }])?,
            };
            list = session.top(SHOWN_ROWS);
            rounds.push(started.elapsed());
        }
        rounds.sort();
        let (median, slowest) = (rounds[ROUNDS / 2], rounds[ROUNDS - 1]);
        println!(
            "{name}, {share:.2}% covered: the first list in {first:.0?}; a round in {median:.1?}, at most {slowest:.1?}"
        );
    }
    println!("Peak memory: {} MiB", usage::memory(std::process::id(), "VmHWM")?);
    Ok(())
}

/// Generates spectra in which each test covers the first lines of some random functions.
fn generate() -> Result<Spectra> {
    let mut rng = fastrand::Rng::with_seed(1);
    let name = |line| format!("src/file{}.c:{}", line / FILE_LINES, 1 + line % FILE_LINES);
    let mut builder = SpectraBuilder::new((0..LINES).map(name).collect())?;
    for test in 0..TESTS {
        let call = |_| {
            let start = rng.u32(..LINES / FUNCTION_LINES) * FUNCTION_LINES;
            start..start + rng.u32(1..=FUNCTION_LINES)
        };
        let covered = (0..CALLED_FUNCTIONS).flat_map(call).collect();
        builder.add_test(Test { name: format!("test {test}"), failed: test < FAILING_TESTS }, covered)?;
    }
    Ok(builder.finish()?)
}
