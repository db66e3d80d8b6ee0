//! Formats frames, missing symbols and the result of sending a report, for `analyze`, `report` and `run`.

use inquest_native::Missing;
use inquest_proto::v1::Solution;
use inquest_reporter::Sent;
use inquest_stacktrace::Frame;
use serde_json::{Value, json};

use crate::output::{plain, plain_lines};

/// Describes the result of sending a report.
pub(crate) fn describe_sent(sent: &Sent) -> String {
    let mut lines =
        vec![sent.report_id.as_ref().map_or("counted".into(), |id| format!("stored as {}", plain(id)))];
    lines.extend(sent.shared.iter().map(|what| format!("  Also sent, on request: {}", plain(what))));
    lines.extend(sent.withheld.iter().map(|what| format!("  Asked for, and not sent: {}", plain(what))));
    if let Some(Solution { text, uri }) = &sent.solution {
        lines.push("  There is a solution:".into());
        lines.extend([text, uri].into_iter().filter(|it| !it.is_empty()).map(|it| plain_lines(it, "    ")));
    }
    lines.join("\n")
}

/// Returns the value of the JSON key `missingSymbols`.
pub(crate) fn missing_json(missing: &[Missing]) -> Vec<Value> {
    let describe = |Missing { module, id }: &Missing| json!({"module": module.path, "buildId": module.build_id, "debugId": id.map(|id| id.to_string())});
    missing.iter().map(describe).collect()
}

/// Returns the value of the JSON key `frames`.
pub(crate) fn frames_json(frames: &[Frame]) -> Vec<Value> {
    let describe = |Frame { function, file, line, module, offset, inlined, unwound, .. }: &Frame| {
        json!({
            "function": function, "file": file, "line": line, "module": module,
            "offset": offset, "inlined": inlined, "unwound": unwound,
        })
    };
    frames.iter().map(describe).collect()
}
