//! The options that select buckets.

use std::time::SystemTime;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use inquest_proto::{
    Timestamp, time,
    v1::{BucketFilter, ReportKind, bucket::State},
};

use super::values;

#[derive(clap::Args)]
#[command(next_help_heading = "Filter")]
pub(crate) struct BucketFilterArgs {
    /// Only buckets in one of these states
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',', value_parser = states())]
    states: Vec<State>,
    /// Only buckets with one of these kinds of failure
    #[arg(long = "kind", value_name = "KIND", value_delimiter = ',', value_parser = kinds())]
    kinds: Vec<ReportKind>,
    /// Count only the hits in this version
    #[arg(long, value_name = "V")]
    version: Option<String>,
    /// Count only the hits in this environment
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
    /// Only buckets that were hit with this attribute. May be repeated
    #[arg(long = "attribute", value_name = "KEY=VALUE", value_parser = values::attribute)]
    attributes: Vec<(String, String)>,
    /// Only buckets that this user has hit
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// Only the bucket that received the event or report with this id
    #[arg(long, value_name = "ID")]
    event_id: Option<String>,
    /// Only buckets that CODEOWNERS assigns to this team or person
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Only buckets that are assigned to this person
    #[arg(long, value_name = "NAME")]
    assignee: Option<String>,
    /// Only buckets with all of these words in their id, signature, message, first frames or tickets
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,
    /// Count only the hits since this time, such as 24h or 2026-03-01
    #[arg(long, value_name = "TIME", value_parser = date_or_time)]
    since: Option<Timestamp>,
    /// Only buckets that were first hit since this time
    #[arg(long, value_name = "TIME", value_parser = date_or_time)]
    new_since: Option<Timestamp>,
    /// Only buckets that have not been hit since this time
    #[arg(long, value_name = "TIME", value_parser = date_or_time)]
    quiet_since: Option<Timestamp>,
    /// Only buckets whose hits are spiking
    #[arg(long)]
    spiking: bool,
}

impl BucketFilterArgs {
    /// Returns the API's filter, or `None` if no option is given.
    pub(crate) fn into_message(self) -> Option<BucketFilter> {
        let filter = BucketFilter {
            states: self.states.into_iter().map(i32::from).collect(),
            kinds: self.kinds.into_iter().map(i32::from).collect(),
            version: self.version.unwrap_or_default(),
            text: self.search.unwrap_or_default(),
            start_time: self.since,
            new_since_time: self.new_since,
            quiet_since_time: self.quiet_since,
            spiking: self.spiking,
            environment: self.environment.unwrap_or_default(),
            user: self.user.unwrap_or_default(),
            event_id: self.event_id.unwrap_or_default(),
            owner: self.owner.unwrap_or_default(),
            assignee: self.assignee.unwrap_or_default(),
            attributes: self.attributes.into_iter().collect(),
        };
        (filter != BucketFilter::default()).then_some(filter)
    }
}

fn states() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(["open", "resolved", "ignored", "regressed"])
        .map(|word| State::from_str_name(&format!("STATE_{}", word.to_uppercase())).unwrap_or_default())
}

fn kinds() -> impl TypedValueParser<Value = ReportKind> {
    use inquest_stacktrace::ReportKind as Kind;
    PossibleValuesParser::new(Kind::ALL.map(Kind::name))
        .map(|word| Kind::from_name(&word).map(Into::into).unwrap_or_default())
}

/// Parses a duration before now, a date, or a time in UTC.
fn date_or_time(text: &str) -> Result<Timestamp, String> {
    let ago = humantime::parse_duration(text).ok().and_then(|ago| SystemTime::now().checked_sub(ago));
    let written = [text.to_owned(), format!("{text} 00:00:00")]
        .into_iter()
        .find_map(|it| humantime::parse_rfc3339_weak(&it).ok());
    let problem =
        "give a time ago such as 7d, a date such as 2026-03-01, or a time such as 2026-03-01T12:00:00Z";
    ago.or(written).map(time::timestamp).ok_or_else(|| problem.into())
}
