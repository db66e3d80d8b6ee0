//! `inquest rules`: manages a project's grouping rules.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};
use inquest_client::Client;
use inquest_proto::{
    names::id_of,
    v1::{
        ApplyRuleSetRequest, GetRuleSetRequest, RuleSet, TryRuleSetRequest, TryRuleSetResponse,
        UpdateRuleSetRequest, rule_service_client::RuleServiceClient,
    },
};

use crate::{
    args::ServerArgs,
    output::{Output, Table, plain_lines, with_numbers},
};

const PROGRESS_CHECK_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the rules that the project adds to the built-in ones
    Get,
    /// Show which buckets a set of rules would change, without changing anything
    Try {
        /// A TOML file of rules
        file: PathBuf,
        /// Only this program's buckets
        #[arg(long, value_name = "NAME")]
        program: Option<String>,
    },
    /// Replace the project's rules. They apply to future reports
    Set {
        /// A TOML file of rules. With an empty file, only the built-in rules remain
        file: PathBuf,
        /// Also reclassify past reports, as `inquest rules apply` does
        #[arg(long)]
        apply: bool,
    },
    /// Reclassify all past reports with the project's rules, and wait until that is done
    Apply,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let (mut service, name) = (client.service(RuleServiceClient::new), format!("{}/ruleSet", client.project));
    match args.command {
        Command::Get => {
            let set = service.get_rule_set(GetRuleSetRequest { name }).await?.into_inner();
            out.show(&with_numbers(&set)?, || match set.text.as_str() {
                "" => "# The project has no rules of its own.".to_owned(),
                text => plain_lines(text, ""),
            })
        }
        Command::Try { file, program } => {
            let request = TryRuleSetRequest {
                parent: client.programs(program.as_deref())?.to_string(),
                text: read(&file)?,
            };
            let tried = service.try_rule_set(request).await?.into_inner();
            out.show(&with_numbers(&tried)?, || effects(&tried))
        }
        Command::Set { file, apply: applies_to_past_reports } => {
            let request = UpdateRuleSetRequest { name: name.clone(), text: read(&file)?, revision: None };
            let set = service.update_rule_set(request).await?.into_inner();
            if applies_to_past_reports {
                return apply(&client, name, out).await;
            }
            out.show(&with_numbers(&set)?, || {
                format!(
                    "Revision {} applies to new reports. `inquest rules apply` reclassifies past reports with it.",
                    set.revision
                )
            })
        }
        Command::Apply => apply(&client, name, out).await,
    }
}

/// Reads rules and normalizes their line endings, so that saving the file on another system creates no new revision.
fn read(file: &Path) -> Result<String> {
    Ok(inquest_local::files::read_text(file, inquest_bucket_engine::MAX_RULES_BYTES)?.replace("\r\n", "\n"))
}

async fn apply(client: &Client, name: String, out: Output) -> Result<()> {
    let mut service = client.service(RuleServiceClient::new);
    let mut set = service.apply_rule_set(ApplyRuleSetRequest { name: name.clone() }).await?.into_inner();
    while set.application.is_some_and(|application| application.end_time.is_none()) {
        tokio::time::sleep(PROGRESS_CHECK_INTERVAL).await;
        set = service.get_rule_set(GetRuleSetRequest { name: name.clone() }).await?.into_inner();
    }
    let (RuleSet { revision, .. }, done) = (&set, set.application.unwrap_or_default());
    if done.revision != *revision {
        bail!(
            "the rules were changed while they were applied; apply revision {revision} with `inquest rules apply`"
        );
    }
    out.show(&with_numbers(&set)?, || {
        format!("Revision {revision} has changed {} of {} buckets.", done.changed_count, done.examined_count)
    })
}

fn effects(tried: &TryRuleSetResponse) -> String {
    let sum =
        format!("These rules would change {} of {} buckets.", tried.changed_count, tried.examined_count);
    let mut table = Table::new(["bucket", "count", "signature", "would be in", "new signature"]);
    for it in &tried.effects {
        let target = if it.new_bucket == it.bucket { "the same".to_owned() } else { id_of(&it.new_bucket) };
        table.row([&id_of(&it.bucket), &it.count, &it.signature, &target, &it.new_signature]);
    }
    if tried.effects.is_empty() { sum } else { format!("{table}\n{sum}") }
}
