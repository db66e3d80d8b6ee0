//! Writes spectra in formats that other tools also read: LCOV with a test name for each record, and JUnit XML.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::Path,
};

use inquest_localize_engine::Spectra;
use quick_xml::escape::escape;

/// Creates the directory with a `.gitignore`. An existing directory may be the user's own, so it is left as it is.
pub fn create(directory: &Path) -> io::Result<()> {
    if directory.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(directory)?;
    fs::write(directory.join(".gitignore"), "*\n")
}

/// Writes `coverage.info` and `results.xml` into the directory.
pub fn write(spectra: &Spectra, directory: &Path) -> io::Result<()> {
    let mut coverage = BufWriter::new(File::create(directory.join("coverage.info"))?);
    let mut results = BufWriter::new(File::create(directory.join("results.xml"))?);
    let (count, failures) = (spectra.tests().len(), spectra.failing_tests().len());
    writeln!(results, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(results, r#"<testsuite name="inquest" tests="{count}" failures="{failures}">"#)?;
    for (row, test) in (0..).zip(spectra.tests()) {
        let failure = if test.failed { "<failure/>" } else { "" };
        writeln!(results, r#"  <testcase name="{}">{failure}</testcase>"#, escape(&test.name))?;
        writeln!(coverage, "TN:{}", test.name)?;
        write_records(spectra, spectra.covered_by(row), &mut coverage)?;
    }
    writeln!(results, "</testsuite>")?;
    coverage.flush().and_then(|()| results.flush())
}

fn write_records(spectra: &Spectra, covered: &[u32], coverage: &mut impl Write) -> io::Result<()> {
    let location = |element: &u32| &spectra.locations()[*element as usize];
    for file in covered.chunk_by(|a, b| location(a).file == location(b).file) {
        writeln!(coverage, "SF:{}", location(&file[0]).file)?;
        for function in file.chunk_by(|a, b| location(a).function == location(b).function) {
            // The function's full range of lines is written, so that it is the same for every test.
            let is_same = |other: &u32| {
                (&location(other).file, &location(other).function)
                    == (&location(&function[0]).file, &location(&function[0]).function)
            };
            let first = (0..=function[0]).rev().take_while(is_same).last().unwrap_or_default();
            let last = (function[0]..spectra.elements().end).take_while(is_same).last().unwrap_or_default();
            let last = last.max(function[function.len() - 1]);
            if !location(&first).function.is_empty() {
                writeln!(
                    coverage,
                    "FN:{},{},{}",
                    location(&first).line,
                    location(&last).line,
                    location(&first).function
                )?;
            }
        }
        file.iter().try_for_each(|element| writeln!(coverage, "DA:{},1", location(element).line))?;
        writeln!(coverage, "end_of_record")?;
    }
    Ok(())
}
