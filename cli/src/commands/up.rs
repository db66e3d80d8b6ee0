//! `inquest up`: runs all services and the console in one process.

use anyhow::Result;
use console::style;
use inquest_client::Credentials;
use inquest_server::{process, standalone};

use crate::{
    args::{AllServicesArgs, ProcessArgs},
    output::{Output, plain},
};

#[derive(clap::Args)]
#[command(
    after_help = "The addresses, the DSN and the administrator's token are saved in `credentials.json` in the data \
                        directory. Other commands on this machine use that file to find the server."
)]
pub(crate) struct Args {
    #[command(flatten)]
    process: ProcessArgs,
    #[command(flatten)]
    services: AllServicesArgs,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let (telemetry, config) = args.process.start_telemetry("inquest")?;
    let (data, mut services) = (config.data.clone(), args.services.into_config()?);
    if services.commit_search.repository_roots.is_empty() {
        services.commit_search.repository_roots.push(".".into());
    }
    let (running, credentials) = standalone::start(config, services).await?;
    let interrupted = process::interrupted()?;
    out.show(&credentials, || {
        let title = |text| style(text).dim();
        [
            format!("{}", style("Inquest is up.").bold()),
            format!("  {}  {}", title("Console"), running.platform.public_url()),
            format!("  {}  {}", title("gRPC   "), credentials.grpc),
            format!("  {}  {}", title("DSN    "), credentials.dsn),
            format!("  {}  in {}", title("Token  "), plain(&Credentials::path(&data).to_string_lossy())),
            "Send a first report: inquest report crash.txt --program NAME".into(),
        ]
        .join("\n")
    })?;
    process::serve(running, interrupted, telemetry).await
}
