//! `inquest runner`, which symex starts inside the pod of a Kubernetes Job.

use std::io::Write;

use anyhow::Result;
use inquest_platform::Tls;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The URL of symex's port for runners
    #[arg(long, env = "INQUEST_RUNNER_SERVER")]
    server: String,
    /// The pod's token
    #[arg(long, env = "INQUEST_RUNNER_TOKEN", hide_env_values = true)]
    token: String,
    /// The PEM certificate of the authority that has signed symex's certificate
    #[arg(long, env = "INQUEST_RUNNER_TLS_CA")]
    authority: Option<String>,
    /// The name that symex's certificate must have
    #[arg(long, env = "INQUEST_RUNNER_TLS_NAME")]
    name: Option<String>,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new()?;
    let authority =
        args.authority.map(|text| file.write_all(text.as_bytes()).map(|()| file.path().to_owned()));
    let tls = Tls { authority: authority.transpose()?, name: args.name, ..Tls::default() };
    Ok(inquest_symex::run_in_pod(inquest_platform::connect_with(&args.server, &args.token, &tls)?).await?)
}
