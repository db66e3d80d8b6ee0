//! The TLS options, which servers and clients share.

use std::path::PathBuf;

use anyhow::Result;
use inquest_client::UsageError;
use inquest_platform::Tls;

#[derive(Clone, clap::Args)]
pub(crate) struct TlsArgs {
    /// Call servers over TLS, and trust the authorities in this PEM file instead of the system's
    #[arg(long, env = "INQUEST_TLS_CA", value_name = "FILE", global = true, hide_short_help = true)]
    tls_ca: Option<PathBuf>,
    /// The name that a server's certificate must have [default: the server's host name]
    #[arg(long, env = "INQUEST_TLS_NAME", value_name = "NAME", global = true, hide_short_help = true)]
    tls_name: Option<String>,
    /// The PEM certificate for gRPC. A server serves TLS with it, and a client presents it to the server
    #[arg(long, env = "INQUEST_TLS_CERT", value_name = "FILE", global = true, hide_short_help = true)]
    tls_cert: Option<PathBuf>,
    /// The private key for --tls-cert
    #[arg(long, env = "INQUEST_TLS_KEY", value_name = "FILE", global = true, hide_short_help = true)]
    tls_key: Option<PathBuf>,
}

impl TlsArgs {
    pub(crate) fn into_tls(self) -> Result<Tls> {
        let identity = pair(self.tls_cert, self.tls_key, "--tls-cert and --tls-key")?;
        Ok(Tls { identity, authority: self.tls_ca, name: self.tls_name, client_authority: None })
    }
}

/// Checks that two options are either both given or both absent.
pub(crate) fn pair<T>(first: Option<T>, second: Option<T>, flags: &str) -> Result<Option<(T, T)>> {
    match first.is_some() == second.is_some() {
        true => Ok(first.zip(second)),
        false => Err(UsageError(format!("give both {flags}, or neither")).into()),
    }
}
