//! Helpers for reports and their crash keys, which the API calls `Label`.

use std::collections::BTreeMap;

use crate::{
    internal::v1::{AcceptedReport, HitBatch, Work, work::Item},
    v1::{Blob, Dump, Label, Report, ReportKind, Trace, dump, report::Content},
};

impl Report {
    /// The report's text, or an empty slice if it has other content.
    pub fn text(&self) -> &[u8] {
        match &self.content {
            Some(Content::Text(text)) => text,
            _ => &[],
        }
    }

    /// The environment that a report's or a hit's attributes name. It is empty if they name none.
    pub fn environment_in(attributes: &BTreeMap<String, String>) -> &str {
        const KEYS: [&str; 4] =
            ["environment", "deployment.environment.name", "deployment.environment", "ring"];
        const MAX_BYTES: usize = 64;
        let mut values = KEYS.iter().filter_map(|key| attributes.get(*key)).map(|value| value.trim());
        values
            .find(|value| !value.is_empty())
            .map_or("", |value| &value[..value.floor_char_boundary(MAX_BYTES)])
    }

    /// Replaces a fingerprint's variables with values from the report. Variables without a value are unchanged.
    pub fn expand_fingerprint(&self, fingerprint: &[String]) -> Vec<String> {
        let value = |variable: &str| match variable {
            "transaction" | "level" | "logger" => self.attributes.get(variable).cloned(),
            "release" => Some(self.version.clone()).filter(|version| !version.is_empty()),
            _ => self.attributes.get(variable.strip_prefix("tags.")?).cloned(),
        };
        fingerprint.iter().map(|part| inquest_stacktrace::fill_variables(part, value)).collect()
    }

    /// The blob that holds the report's dump. Only an accepted report has one.
    pub fn dump_blob(&self) -> Option<&Blob> {
        match &self.content {
            Some(Content::Dump(Dump { data: Some(dump::Data::Blob(blob)), .. })) => Some(blob),
            _ => None,
        }
    }
}

impl Label {
    /// The maximum length of a module's name.
    pub const MAX_MODULE_BYTES: usize = 255;

    /// The crash key of a report with this trace, which holds the location of the innermost frame.
    pub fn of(report: &Report, trace: &Trace) -> Self {
        let (location, offset) = match trace.frames.first() {
            Some(top) if top.offset.is_some() || top.file.is_empty() => {
                (top.module.as_str(), top.offset.unwrap_or(0))
            }
            Some(top) => (top.file.as_str(), top.line.into()),
            None => ("", 0),
        };
        let module = inquest_stacktrace::file_name(location);
        let kind = [report.kind(), trace.report_kind()].into_iter().find(|it| *it != ReportKind::Unspecified);
        Self {
            program: report.program.clone(),
            version: report.version.clone(),
            build_id: report.build_id.clone(),
            module: module[..module.floor_char_boundary(Self::MAX_MODULE_BYTES)].to_owned(),
            offset,
            kind: kind.unwrap_or(ReportKind::Crash).into(),
            stack_digest: String::new(),
        }
    }
}

impl From<AcceptedReport> for Work {
    fn from(report: AcceptedReport) -> Self {
        Self { item: Some(Item::Report(report)) }
    }
}

impl From<HitBatch> for Work {
    fn from(hits: HitBatch) -> Self {
        Self { item: Some(Item::Hits(hits)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_key_names_the_failure_location() {
        let location = |text: &str| {
            let label = Label::of(&Report::default(), &(&inquest_stacktrace::parse(text).unwrap()).into());
            (label.module, label.offset)
        };
        assert_eq!(location("#0 0x5f in memcpy (/lib/libc.so.6+0x40)"), ("libc.so.6".into(), 64));
        assert_eq!(location("#0  put () at src/shop.c:7"), ("shop.c".into(), 7));
    }
}
