//! The text of a message, which is the same in every format.

use inquest_proto::v1::{Bucket, LeftOut, NotificationMessage, NotificationType};

use crate::present::counted;

/// With this limit, a line stays below Slack's 3,000 characters even if every character is escaped.
const MAX_QUOTED_CHARS: usize = 250;
const SHORT_SHA_BYTES: usize = 10;
const MAX_LISTED: usize = 10;

/// Escapes users' text for a format's markup. The input is one non-empty line.
pub(super) type Quote = fn(&str) -> String;

pub(super) struct Wording {
    pub(super) title: String,
    /// Names and their values.
    pub(super) facts: Vec<(&'static str, String)>,
}

impl Wording {
    pub(super) fn of(message: &NotificationMessage, quote: Quote) -> Self {
        let quote = |text: &str| match one_line(text) {
            line if line.is_empty() => line,
            line => quote(&line),
        };
        let Some(bucket) = &message.bucket else {
            return message.left_out.map_or_else(Self::of_test, Self::of_digest);
        };
        let heading = match message.r#type() {
            NotificationType::Regression => "Regression",
            NotificationType::Spike => "Spike",
            NotificationType::Verdict => "Verdict",
            _ => "New bug",
        };
        let commit = message.commit.as_ref().map(|commit| {
            let sha = quote(&commit.sha[..commit.sha.floor_char_boundary(SHORT_SHA_BYTES)]);
            let name = if commit.verified { "Verified commit" } else { "Suspect commit, not verified" };
            (name, format!("{sha} {} by {}", quote(&commit.subject), quote(&commit.author)))
        });
        let spike = bucket.spike.map(|spike| {
            format!(
                "{} within an hour, where {:.1} are usual",
                counted(spike.machine_count, "machine"),
                spike.usual_count
            )
        });
        let environments = if message.environment.is_empty() {
            listed(&bucket.environments)
        } else {
            message.environment.clone()
        };
        let facts = [
            ("Error", quote(bucket.trace.as_ref().map_or("", |trace| &trace.message))),
            ("Affected", affected(bucket)),
            ("Spike", spike.unwrap_or_default()),
            ("Environment", quote(&environments)),
            ("Latest version", quote(&bucket.last_version)),
            ("Owner", quote(&listed(&bucket.owners))),
            ("Line", quote(&message.line)),
            commit.unwrap_or_default(),
            ("Verdict", quote(&message.verdict)),
            ("Bucket", quote(&bucket.id)),
        ];
        Self {
            title: format!("{heading} in {}: {}", quote(&bucket.program), quote(&bucket.signature)),
            facts: facts.into_iter().filter(|(_, value)| !value.is_empty()).collect(),
        }
    }

    fn of_test() -> Self {
        Self {
            title: "A test from Inquest".into(),
            facts: vec![("Result", "This notification works.".into())],
        }
    }

    fn of_digest(left_out: LeftOut) -> Self {
        let counts = [
            ("New bugs", left_out.new_count),
            ("Regressions", left_out.regression_count),
            ("Spikes", left_out.spike_count),
            ("Verdicts", left_out.verdict_count),
        ];
        Self {
            title: format!(
                "Inquest left out {} to keep to the hourly limit",
                counted(left_out.total(), "message")
            ),
            facts: counts
                .into_iter()
                .filter(|(_, count)| *count > 0)
                .map(|(name, count)| (name, count.to_string()))
                .collect(),
        }
    }
}

fn affected(bucket: &Bucket) -> String {
    match (bucket.selected_user_count, bucket.selected_count) {
        (_, 0) if bucket.generated_count > 0 => "No user so far; generated tests found it".into(),
        (0, hits) => format!("{}; the reports name no user", counted(hits, "hit")),
        (users, hits) => format!("{}, {}", counted(users, "user"), counted(hits, "hit")),
    }
}

fn listed(names: &[String]) -> String {
    match names.split_at_checked(MAX_LISTED) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// Joins a text's lines, and cuts it short if it is long.
pub(super) fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut line = words.collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = line.char_indices().nth(MAX_QUOTED_CHARS) {
        line.replace_range(end.., "…");
    }
    line
}
