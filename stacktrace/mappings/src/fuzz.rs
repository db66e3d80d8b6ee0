//! Entry points for fuzzers and property tests, which exercise all code that reads a mapping. Any panic is a bug.

use std::sync::Arc;

use inquest_stacktrace::{Format, Frame, MAX_FRAMES, Trace};

use crate::{Found, Mapping, MappingError, MappingFormat, ZipFile, apply, needs};

/// Converts a mapping and applies it to a synthetic stack. Returns whether the stack changed.
pub fn mapping(bytes: &[u8]) -> Result<bool, MappingError> {
    let mapping = Arc::new(Mapping::convert(bytes)?);
    let (format, function, file) = match mapping.format() {
        MappingFormat::SourceMap => (Format::Node, "t", "/app/main.js"),
        MappingFormat::Proguard => (Format::Java, "a.a.a", "SourceFile"),
    };
    let frame = |(line, column)| Frame {
        function: function.into(),
        file: file.into(),
        line: Some(line),
        column: Some(column),
        ..Frame::default()
    };
    let positions = (1..40).map(|step| (1 + step % 3, 7 * step)).chain([(u32::MAX, u32::MAX)]);
    let trace =
        Trace { format, kind: "a".into(), frames: positions.map(frame).collect(), ..Trace::default() };
    let found: Vec<_> =
        needs(&trace).into_iter().map(|need| Found { need, mapping: mapping.clone() }).collect();
    let mapped = apply(trace.clone(), &found);
    assert!((1..=MAX_FRAMES).contains(&mapped.frames.len()), "the stack is lost, or has grown without bound");
    Ok(mapped != trace)
}

/// Reads an artifact bundle, and returns the number of usable mappings in it.
pub fn bundle(bytes: &[u8]) -> Result<usize, MappingError> {
    let (artifacts, _) = ZipFile::open(bytes.to_vec())?.into_artifacts()?;
    Ok(artifacts.filter(|(_, file)| file.as_ref().is_ok_and(|file| mapping(&file.content).is_ok())).count())
}
