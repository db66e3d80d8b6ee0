//! Turns a failure that the supervisor of `inquest run` has captured into a report.

use std::{fs::File, path::Path, time::SystemTime};

use anyhow::Result;
use inquest_ingest_engine::limits;
use inquest_native::{Analysis, LocalSymbols, Missing};
use inquest_proto::v1::{self, Report, report::Content};
use inquest_reporter::supervisor::{Capture, Failure};
use inquest_stacktrace::{ReportKind, Trace, file_name};

use crate::symbolizer::Symbolizer;

/// The maximum size of the memory in a full dump. It leaves room for the dump's tables within the server's limit.
pub const FULL_DUMP_BYTES: u32 = (limits::DUMP_BYTES - (32 << 20)) as u32;

/// A failure that is ready to be sent.
pub struct PreparedFailure {
    pub report: Report,
    pub trace: Trace,
    pub missing_symbols: Vec<Missing>,
    /// The file name of the executable that failed, or else the program's name.
    pub process_name: String,
    pub full_dump: Option<File>,
}

/// Symbolizes a failure and builds its report. `template` has the fields that the user gave.
pub fn prepare(failure: Failure, template: &Report, symbolizer: &mut Symbolizer) -> Result<PreparedFailure> {
    let (content, Analysis { mut trace, attributes, missing, .. }) = match failure.capture {
        Capture::Minidump(dump) => symbolizer.prepare_dump("the dump", &dump)?,
        // Only the trace is sent, and not the rest of the program's output.
        Capture::Trace(mut trace) => {
            if failure.is_hang {
                trace.report_kind = ReportKind::Hang;
            }
            LocalSymbols::identify_modules(&mut trace);
            let analysis = symbolizer.symbolize(*trace);
            (Content::Trace((&analysis.trace).into()), analysis)
        }
    };
    if !failure.message.is_empty() {
        trace.message.clone_from(&failure.message);
    }
    let executable = failure.executable.as_deref().and_then(Path::to_str);
    let own = trace.modules.iter().find(|module| Some(module.path.as_str()) == executable);
    let report = Report {
        content: Some(content),
        first_failure_only: true,
        message: failure.message,
        build_id: own.map(|module| module.build_id.clone()).unwrap_or_default(),
        kind: v1::ReportKind::from(trace.report_kind).into(),
        event_time: Some(inquest_proto::time::timestamp(SystemTime::now())),
        attributes,
        ..template.clone()
    };
    let process_name = executable.map_or(&*report.program, file_name).to_owned();
    Ok(PreparedFailure {
        report,
        trace,
        missing_symbols: missing,
        process_name,
        full_dump: failure.full_dump,
    })
}
