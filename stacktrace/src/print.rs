//! Prints a native trace as text.

use crate::{HANG, Trace};

/// Prints a trace in the format of gdb or a sanitizer, so that it can be submitted as a report.
pub fn report_text(trace: &Trace) -> String {
    let is_signal = trace.kind.starts_with("SIG");
    let mut text = match trace.kind.as_str() {
        kind if is_signal => format!("Program terminated with signal {kind}, under Inquest.\n"),
        HANG => format!("==1==ERROR: Inquest: {HANG}\n"),
        kind => format!("==1==ERROR: AddressSanitizer: {kind}\n"),
    };
    for (index, frame) in trace.frames.iter().enumerate() {
        let line = frame.line.map(|line| format!(":{line}")).unwrap_or_default();
        text += &if is_signal {
            format!("#{index}  {} () at {}{line}\n", frame.function, frame.file)
        } else {
            format!("    #{index} 0x0 in {} {}{line}\n", frame.function, frame.file)
        };
    }
    text
}
