//! TLS for gRPC, on both sides of a call.

use std::{
    fs,
    path::{Path, PathBuf},
};

use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

use crate::{Error, Result};

/// TLS settings. All files are in PEM format.
#[derive(Debug, Clone, Default)]
pub struct Tls {
    /// This side's certificate and key. A server also presents them when it calls another server.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The CA certificate for verifying servers, used instead of the system's roots.
    pub authority: Option<PathBuf>,
    /// The name that a server's certificate must have, used instead of the host name.
    pub name: Option<String>,
    /// The CA certificate with which a server verifies its clients' certificates.
    pub client_authority: Option<PathBuf>,
}

impl Tls {
    /// Whether an address without a scheme is called with TLS.
    pub(crate) fn is_configured(&self) -> bool {
        self.identity.is_some() || self.authority.is_some() || self.name.is_some()
    }

    pub(crate) fn for_client(&self) -> Result<ClientTlsConfig> {
        let mut config = match &self.authority {
            Some(path) => ClientTlsConfig::new().ca_certificate(certificates(path)?),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        if let Some(identity) = self.identity()? {
            config = config.identity(identity);
        }
        Ok(self.name.iter().fold(config, ClientTlsConfig::domain_name))
    }

    pub(crate) fn for_server(&self) -> Result<Option<ServerTlsConfig>> {
        match (self.identity()?.map(|it| ServerTlsConfig::new().identity(it)), &self.client_authority) {
            (Some(config), Some(path)) => Ok(Some(config.client_ca_root(certificates(path)?))),
            (None, _) if self.client_authority.is_some() || self.is_configured() => {
                Err(Error::Invalid("a server needs --tls-cert and --tls-key to use TLS".into()))
            }
            (config, _) => Ok(config),
        }
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let identity = self.identity.iter().flat_map(|(certificate, key)| [certificate, key]);
        identity.chain(&self.authority).chain(&self.client_authority)
    }

    fn identity(&self) -> Result<Option<Identity>> {
        let Some((certificate, key)) = &self.identity else { return Ok(None) };
        Ok(Some(Identity::from_pem(read(certificate, "CERTIFICATE")?, read(key, "PRIVATE KEY")?)))
    }
}

fn certificates(path: &Path) -> Result<Certificate> {
    read(path, "CERTIFICATE").map(Certificate::from_pem)
}

fn read(path: &Path, label: &str) -> Result<String> {
    let content = fs::read(path).map_err(Error::io("read", path))?;
    let text = inquest_text::decode(&content);
    if !text.contains(&format!("{label}-----")) {
        let problem = format!("{} holds no {} in PEM form", path.display(), label.to_lowercase());
        return Err(Error::Invalid(problem));
    }
    // A file that was pasted or saved on Windows may have indented lines.
    Ok(text.lines().flat_map(|line| [line.trim(), "\n"]).collect())
}
