//! The options that select buckets.

use std::time::SystemTime;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use inquest_proto::{
    Timestamp, time,
    v1::{BucketFilter, ReportKind, bucket::State},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Filter")]
pub(crate) struct Filter {
    /// Only those in one of these states
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',', value_parser = states())]
    states: Vec<State>,
    /// Only these kinds of failure
    #[arg(long = "kind", value_name = "KIND", value_delimiter = ',', value_parser = kinds())]
    kinds: Vec<ReportKind>,
    /// Only the hits of this version
    #[arg(long, value_name = "V")]
    version: Option<String>,
    /// Only the hits in this environment
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
    /// Only those that were hit with this attribute; repeat it for more
    #[arg(long = "attribute", value_name = "KEY=VALUE", value_parser = crate::input::attribute)]
    attributes: Vec<(String, String)>,
    /// Only those that this user has hit
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// Only the one that got this event or report
    #[arg(long, value_name = "ID")]
    event_id: Option<String>,
    /// Only those that CODEOWNERS gives to this team or person
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Only those that are assigned to this person
    #[arg(long, value_name = "NAME")]
    assignee: Option<String>,
    /// Only those with all of these words in their id, signature, message, first frames or tickets
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,
    /// Only the hits since a time, such as 24h or 2026-03-01
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only those that were first hit since then
    #[arg(long, value_name = "TIME", value_parser = moment)]
    new_since: Option<Timestamp>,
    /// Only those that were not hit since then
    #[arg(long, value_name = "TIME", value_parser = moment)]
    quiet_since: Option<Timestamp>,
    /// Only those in a spike
    #[arg(long)]
    spiking: bool,
}

impl Filter {
    /// `None` if it lets all pass.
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

/// Reads a time ago, a date or a time in UTC.
fn moment(text: &str) -> Result<Timestamp, String> {
    let ago = humantime::parse_duration(text).ok().and_then(|ago| SystemTime::now().checked_sub(ago));
    let written = [text.to_owned(), format!("{text} 00:00:00")]
        .into_iter()
        .find_map(|it| humantime::parse_rfc3339_weak(&it).ok());
    let problem =
        "give a time ago such as 7d, a date such as 2026-03-01, or a time such as 2026-03-01T12:00:00Z";
    ago.or(written).map(time::timestamp).ok_or_else(|| problem.into())
}
