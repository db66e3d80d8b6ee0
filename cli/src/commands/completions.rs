//! `inquest completions`: prints a shell completion script.

use anyhow::Result;

use crate::output::Output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  inquest completions bash > ~/.local/share/bash-completion/completions/inquest
  inquest completions fish > ~/.config/fish/completions/inquest.fish")]
pub(crate) struct Args {
    /// The shell to generate the script for
    shell: clap_complete::Shell,
}

pub(crate) fn run(args: Args, mut definition: clap::Command, out: Output) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut definition, "inquest", &mut script);
    let script = String::from_utf8(script)?;
    out.show(&serde_json::json!({ "script": script }), || script.clone())
}
