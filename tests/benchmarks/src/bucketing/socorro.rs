//! Computes the signatures of Mozilla's Socorro for comparison, with its `siggen` package and default rules.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use inquest_stacktrace::{Format, Frame, Trace, file_name};
use serde_json::{Value, json};

use super::server::json_lines;

const MAX_FRAMES: usize = 60;

/// Returns the signature of each report. `python` must have `siggen` installed.
pub(super) fn signatures(python: &Path, traces: &[Trace], texts: &[String]) -> Result<Vec<String>> {
    let mut crashes = tempfile::tempfile()?;
    for (trace, text) in traces.iter().zip(texts) {
        writeln!(crashes, "{}", crash(trace, text))?;
    }
    crashes.rewind()?;
    let output = Command::new(python)
        .args(["-c", include_str!("socorro.py")])
        .stdin(crashes)
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {}", python.display()))?;
    ensure!(output.status.success(), "Socorro has failed; is `siggen` installed?");
    json_lines(&output.stdout)
}

/// Converts a trace to siggen's input. gdb prints no offsets, so a frame has only a function and a library.
fn crash(trace: &Trace, text: &str) -> Value {
    if trace.format == Format::Java {
        return json!({ "java_stack_trace": text });
    }
    let known = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let frame = |it: &Frame| json!({"function": known(&it.function), "module": known(file_name(&it.module))});
    let frames: Vec<Value> = trace.frames.iter().take(MAX_FRAMES).map(frame).collect();
    json!({"os": "Linux", "crashing_thread": 0, "threads": [{"frames": frames}]})
}
