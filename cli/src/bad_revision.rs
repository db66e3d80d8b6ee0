//! Chooses the bad revision for the commands that read a repository without a server.

use inquest_commitsearch_engine::{Report, Repository};

use crate::output::{note, plain};

const DEFAULT: &str = "HEAD";

/// Returns the revision that the user gave, or else the one that the report names, or else HEAD. It explains a
/// choice on standard error, and warns there if the report's lines do not fit the revision.
///
/// An unknown revision or an unreadable repository is left for the command itself to report.
pub(crate) fn choose(
    repository: &Repository,
    report: Report,
    given: Option<&str>,
    good: Option<&str>,
) -> String {
    let reported =
        given.is_none().then(|| repository.reported_revision(report, good).ok()).flatten().flatten();
    if let Some(reported) = &reported {
        note(format_args!("{} Use --bad to name another.", plain(&reported.to_string())));
    }
    let bad = given.or(reported.as_ref().and_then(|it| it.revision())).unwrap_or(DEFAULT);
    if let Ok(Some(misfit)) = repository.resolve(bad).and_then(|commit| repository.misfit(report, commit)) {
        note(format_args!(
            "warning: {} Name the revision that failed with --bad.",
            plain(&misfit.describe(bad).to_string())
        ));
    }
    bad.to_owned()
}
