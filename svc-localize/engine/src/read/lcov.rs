//! Reads LCOV tracefiles. A `TN:` line names the test of the records that follow it.

use super::coverage::{Coverage, has_run};
use super::{ReadError, TextFile};

pub(super) fn read(mut text: TextFile, coverage: &mut Coverage) -> Result<(), ReadError> {
    let (path, mut test) = (text.path.clone(), String::new());
    // The source file and the run of the record that is open, and the lines of the latest `FNL:`.
    let (mut record, mut span) = (None, None);
    while let Some(line) = text.next_line()? {
        let line = String::from_utf8_lossy(line).into_owned();
        let (key, value) = line.split_once(':').unwrap_or((&line, ""));
        let mut fields = value.split(',').map(str::trim);
        let number = |field: Option<&str>| field?.parse::<u32>().ok();
        match (key, record) {
            ("TN", _) => value.trim_end_matches(",diff").clone_into(&mut test),
            ("SF", _) => record = Some((coverage.file(value), coverage.run(&test, &path)?)),
            ("end_of_record", _) => record = None,
            ("DA", Some((file, run))) => {
                let (line, count) =
                    (number(fields.next()), fields.next().and_then(|it| it.parse::<f64>().ok()));
                match line.zip(count) {
                    Some((line, count)) => coverage.line(file, line, has_run(count).then_some(run))?,
                    None if text.next_line()?.is_none() => break,
                    None => {
                        return Err(text.malformed_before(format!("{value:.40} is not a line and its count")));
                    }
                }
            }
            ("DA", None) => return Err(text.malformed("DA comes before the SF that names its file".into())),
            ("FN", Some((file, _))) => {
                let (first, rest) = value.split_once(',').unwrap_or_default();
                let ended = rest.split_once(',').and_then(|(last, name)| Some((number(Some(last))?, name)));
                if let Some(first) = number(Some(first)) {
                    coverage.function(
                        file,
                        first,
                        ended.map(|it| it.0),
                        &readable(ended.map_or(rest, |it| it.1)),
                    );
                }
            }
            ("FNL", _) => span = number(fields.nth(1)).map(|first| (first, number(fields.next()))),
            ("FNA", Some((file, _))) => {
                if let Some(((first, last), name)) = span.zip(value.splitn(3, ',').nth(2)) {
                    coverage.function(file, first, last, &readable(name));
                }
            }
            _ => {}
        }
    }
    if record.is_some() {
        coverage.warn(super::text::truncation_warning(&path));
    }
    Ok(())
}

fn readable(symbol: &str) -> String {
    let demangled = rustc_demangle::try_demangle(symbol).map(|name| format!("{name:#}")).ok();
    // The prefix is checked because a short name such as `f` is also a valid mangled C++ type.
    let of_cpp =
        || cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?.demangle().ok();
    demangled.or_else(of_cpp).unwrap_or_else(|| symbol.to_owned())
}
