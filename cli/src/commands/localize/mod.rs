//! `inquest localize`: ranks the lines in spectra from files, without a server.

mod inputs;
mod line_input;
pub(super) mod ranking;
pub(super) mod terminal;

use anyhow::Result;
pub(super) use inputs::Inputs;
use inquest_client::UsageError;

use self::ranking::Ranking;
use crate::{
    args::RankingArgs,
    output::Output,
    present::listing::{Format, FormatArgs},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    ranking: RankingArgs,
    #[command(flatten)]
    format: FormatArgs,
    /// Accept labels, and rank again after each. In a terminal, each label is one key press. Otherwise, standard input
    /// takes the lines `clean NAME`, `faulty NAME`, `undo [NAME]` and `quit`
    #[arg(long)]
    interactive: bool,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let Args { inputs, ranking, format, interactive } = args;
    if interactive && inputs.inputs.iter().any(|input| inquest_local::files::is_stdin(input)) {
        return Err(UsageError(
            "--interactive reads labels from standard input, so no INPUT can be -".into(),
        )
        .into());
    }
    let (format, top) = format.choose(out)?;
    let checkout = inputs.source.checkout()?;
    let mut ranking = Ranking::new(inputs.read()?, &ranking, interactive, format, top)?;
    if interactive && format == Format::Table && terminal::has_terminal() {
        let first = ranking.round(&[]);
        return terminal::run(first, &checkout, async |edit| {
            ranking.edit(edit).map(|changes| ranking.round(&changes))
        })
        .await;
    }
    ranking.show(&[], None)?;
    if interactive { line_input::run(ranking) } else { Ok(()) }
}
