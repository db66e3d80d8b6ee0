//! The flags for TLS, which a server and its clients share.

use std::path::PathBuf;

use anyhow::Result;
use inquest_platform::Tls;

use crate::WrongCall;

#[derive(Clone, clap::Args)]
pub(crate) struct TlsArgs {
    /// Call with TLS, and trust this PEM file in place of the system's authorities
    #[arg(long, env = "INQUEST_TLS_CA", value_name = "FILE", global = true, hide_short_help = true)]
    tls_ca: Option<PathBuf>,
    /// The name that a server's certificate must have [default: the host that is called]
    #[arg(long, env = "INQUEST_TLS_NAME", value_name = "NAME", global = true, hide_short_help = true)]
    tls_name: Option<String>,
    /// This side's certificate for gRPC
    #[arg(long, env = "INQUEST_TLS_CERT", value_name = "FILE", global = true, hide_short_help = true)]
    tls_cert: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, env = "INQUEST_TLS_KEY", value_name = "FILE", global = true, hide_short_help = true)]
    tls_key: Option<PathBuf>,
}

impl TlsArgs {
    pub(crate) fn into_tls(self) -> Result<Tls> {
        let identity = pair(self.tls_cert, self.tls_key, "--tls-cert and --tls-key")?;
        Ok(Tls { identity, authority: self.tls_ca, name: self.tls_name, client_authority: None })
    }
}

/// Two settings that only go together.
pub(crate) fn pair<T>(first: Option<T>, second: Option<T>, flags: &str) -> Result<Option<(T, T)>> {
    match first.is_some() == second.is_some() {
        true => Ok(first.zip(second)),
        false => Err(WrongCall(format!("give both {flags}, or neither")).into()),
    }
}
