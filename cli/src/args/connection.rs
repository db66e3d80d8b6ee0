//! The options with which a command finds and calls a server.

use anyhow::Result;
use inquest_client::{Client, Credentials, DEFAULT_PROJECT, address_and_token, data_directory};
use inquest_proto::names::ProjectName;

use super::tls::TlsArgs;

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub(crate) struct ServerArgs {
    /// The server's gRPC address [default: the address of `inquest up` on this machine]
    #[arg(long, env = "INQUEST_SERVER", value_name = "HOST:PORT", global = true)]
    server: Option<String>,
    /// The token to authenticate with [default: the administrator's token of `inquest up` on this machine]
    #[arg(long, env = "INQUEST_TOKEN", hide_env_values = true, global = true)]
    token: Option<String>,
    /// The project to work in
    #[arg(long, env = "INQUEST_PROJECT", default_value = DEFAULT_PROJECT, value_parser = ProjectName::new, global = true)]
    project: ProjectName,
    #[command(flatten)]
    tls: TlsArgs,
}

impl ServerArgs {
    /// Whether the user has named a server, or has run one on this machine.
    pub(crate) fn is_known(&self) -> bool {
        self.server.is_some() || data_directory(None).is_ok_and(|data| Credentials::path(&data).exists())
    }

    pub(crate) fn connect(self) -> Result<Client> {
        let (server, token) = address_and_token(self.server, self.token)?;
        Ok(Client {
            connection: inquest_platform::connect_with(&server, &token, &self.tls.into_tls()?)?,
            project: self.project,
        })
    }
}
