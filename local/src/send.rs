//! Sends the failures in users' files to a server, for `inquest report`.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use inquest_client::{Progress, UsageError, explain};
use inquest_ingest_engine::limits;
use inquest_native::{Analysis, DumpFormat};
use inquest_proto::v1::{Attachment, Report, SubmitReportRequest, attachment::Kind, report::Content};
use inquest_reporter::{Reporter, SendError, Sent, unsent};
use inquest_stacktrace::ReportKind;

use crate::{
    dumps,
    failures::{self, Body, Failure},
    files, inputs,
    symbolizer::Symbolizer,
};

const NO_PROGRAM: &str = "name the program that failed with --program NAME";

/// Sends reports that share the same options.
pub struct Sender<'a> {
    pub reporter: Reporter,
    pub symbolizer: Symbolizer<'a>,
    /// The fields that the user gave. They take precedence over the fields in each file.
    pub template: Report,
    /// The kind of every report. The default is the kind that each text shows.
    pub kind: Option<ReportKind>,
    /// Whether to send complete reports without sending their crash keys first.
    pub skips_crash_key: bool,
    /// The file to send if the server requests a full dump.
    pub full_dump: Option<PathBuf>,
    pub progress: &'a dyn Progress,
}

/// Fails if one of the files is a text, which does not name its program as a dump or an unsent report does.
pub fn check_program_is_known(paths: &[PathBuf]) -> Result<()> {
    let is_text = |path: &PathBuf| {
        path.is_file() && DumpFormat::of_file(path).is_none() && unsent::read(path).is_none()
    };
    ensure!(!paths.iter().any(is_text), UsageError(NO_PROGRAM.into()));
    Ok(())
}

impl Sender<'_> {
    /// Sends every failure in a file, and passes each failure's id and result to `on_result`. A stored unsent report
    /// is deleted once it has been sent.
    pub async fn send_file(
        &mut self,
        path: &Path,
        mut on_result: impl FnMut(&str, Result<Sent, SendError>) -> Result<()>,
    ) -> Result<()> {
        if let Some(SubmitReportRequest { report, request_id, .. }) = unsent::read(path) {
            let (name, full_dump) = (path.display().to_string(), || read_dump(self.full_dump.as_deref()));
            let result =
                self.reporter.send_with_id(request_id, report.unwrap_or_default(), None, full_dump).await;
            if result.is_ok()
                && let Err(error) = fs::remove_file(path)
            {
                self.progress.note(&format!("cannot remove {name}: {error}"));
            }
            return on_result(&name, result);
        }
        for Failure { id, body, report } in failures::read(path) {
            let report = with_options(report, &self.template);
            ensure!(
                !report.program.is_empty() || matches!(body, Body::Dump(_) | Body::Unreadable(_, None)),
                UsageError(NO_PROGRAM.into())
            );
            on_result(&id, self.send(&id, body, report).await)?;
        }
        Ok(())
    }

    async fn send(&mut self, id: &str, body: Body, report: Report) -> Result<Sent, SendError> {
        let Self { reporter, symbolizer, .. } = self;
        let full_dump = || read_dump(self.full_dump.as_deref());
        match body {
            Body::Dump(dump) => match symbolizer.prepare_dump(id, &dump) {
                Ok((content, analysis)) => {
                    let full_dump = || match self.full_dump {
                        Some(_) => full_dump(),
                        None => files::read_bytes(&*dump, limits::DUMP_BYTES),
                    };
                    let trace = Some(&analysis.trace).filter(|_| !self.skips_crash_key);
                    reporter.send(dump_report(report, content, &analysis), trace, full_dump).await
                }
                Err(error) => Err(SendError::Refused(explain(&error))),
            },
            Body::Trace(read, text) => {
                let symbolizes = symbolizer.has_files || text.is_none();
                let mut trace =
                    if symbolizes { symbolizer.symbolize((*read).clone()).trace } else { (*read).clone() };
                let content = match text.filter(|_| trace == *read) {
                    Some(text) => Content::Text(text.into()),
                    None => Content::Trace((&trace).into()),
                };
                trace.report_kind = self.kind.unwrap_or(trace.report_kind);
                let report = Report { content: Some(content), first_failure_only: true, ..report };
                reporter.send(report, Some(&trace).filter(|_| !self.skips_crash_key), full_dump).await
            }
            // Send the text anyway. It may be a kind of report that needs no stack, or the server may know more
            // formats.
            Body::Unreadable(_, Some(text)) => {
                let traces = inquest_ingest_engine::traces_of(&text, self.kind.unwrap_or_default());
                let trace = traces.as_ref().ok().and_then(|it| it.first()).filter(|_| !self.skips_crash_key);
                let report = Report { content: Some(Content::Text(text.into())), ..report };
                reporter.send(report, trace, full_dump).await
            }
            Body::Unreadable(cause, None) => Err(SendError::Refused(cause)),
        }
    }
}

/// Merges the user's options into a report that was read from a file. The options take precedence.
fn with_options(mut read: Report, options: &Report) -> Report {
    let either = |given: &String, read: String| if given.is_empty() { read } else { given.clone() };
    read.attributes.extend(options.attributes.clone());
    Report {
        version: either(&options.version, read.version),
        user: either(&options.user, read.user),
        attributes: read.attributes,
        breadcrumbs: read.breadcrumbs,
        ..options.clone()
    }
}

/// Returns the report for a dump. The dump supplies the fields that the user did not give.
fn dump_report(template: Report, content: Content, Analysis { trace, attributes, .. }: &Analysis) -> Report {
    let mut report = Report { content: Some(content), attributes: attributes.clone(), ..template.clone() };
    report.attributes.extend(template.attributes);
    let executable = trace.modules.first().cloned().unwrap_or_default();
    if report.program.is_empty() {
        report.program = dumps::program_name(&executable.path);
    }
    if report.build_id.is_empty() {
        report.build_id = executable.build_id;
    }
    report
}

fn read_dump(path: Option<&Path>) -> Result<Vec<u8>> {
    files::read_bytes(
        File::open(path.context("there is none; name it with --full-dump")?)?,
        limits::DUMP_BYTES,
    )
}

/// Reads the inputs and the other files to attach to each report, and checks their total size.
pub fn attachments(
    input_paths: &[PathBuf],
    others: &[PathBuf],
    progress: &dyn Progress,
) -> Result<Vec<Attachment>> {
    let mut all = Vec::from_iter(inputs::attachment(input_paths, progress)?);
    for path in others {
        let content = File::open(path)
            .map_err(Into::into)
            .and_then(|it| files::read_bytes(it, limits::ATTACHMENT_BYTES));
        all.push(inputs::attach(
            path,
            Kind::Unspecified,
            content.with_context(|| format!("cannot attach {}", path.display()))?,
        ));
    }
    let bytes: u64 = all.iter().map(Attachment::size_bytes).sum();
    ensure!(
        bytes <= limits::ATTACHMENT_BYTES as u64,
        "the attachments have {bytes} bytes; the limit is 8 MiB"
    );
    Ok(all)
}
