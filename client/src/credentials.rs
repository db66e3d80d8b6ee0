//! The file in which `inquest up` stores its addresses and secrets, so that clients on the same machine find them.

use std::{
    env, fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use etcetera::{BaseStrategy, base_strategy::Xdg};
use serde::{Deserialize, Serialize};

/// The address on which a server listens for gRPC by default.
pub const DEFAULT_GRPC: &str = "127.0.0.1:7420";
const FILE_NAME: &str = "credentials.json";

/// The contents of `credentials.json` in a data directory.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub grpc: String,
    pub http: String,
    /// The DSN of the project `default`. Its key may only send reports.
    pub dsn: String,
    /// The administrator's token.
    pub token: String,
}

impl Credentials {
    pub fn path(data: &Path) -> PathBuf {
        data.join(FILE_NAME)
    }

    /// Reads the file, or returns `None` if no server has used this data directory.
    pub fn load(data: &Path) -> Result<Option<Self>> {
        let path = Self::path(data);
        match fs::read(&path) {
            Ok(json) => serde_json::from_slice(&json)
                .with_context(|| format!("{} is damaged; remove it to get new secrets", path.display())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    /// Returns the secret part of the DSN.
    pub fn dsn_key(&self) -> Option<&str> {
        Some(self.dsn.split_once("://")?.1.split_once('@')?.0)
    }

    pub fn save(&self, data: &Path) -> Result<()> {
        Ok(inquest_platform::write_atomically(&Self::path(data), &serde_json::to_vec_pretty(self)?)?)
    }
}

/// Returns the data directory: `given`, or else `INQUEST_DATA`, or else `inquest` in the user's data directory.
pub fn data_directory(given: Option<PathBuf>) -> Result<PathBuf> {
    given
        .or_else(|| env::var_os("INQUEST_DATA").filter(|value| !value.is_empty()).map(PathBuf::from))
        .or_else(|| Some(Xdg::new().ok()?.data_dir().join("inquest")))
        .context("there is no home directory to store data in; give --data DIR")
}

/// Returns the gRPC address and the token to connect with. The credentials of `inquest up` on this machine fill in
/// whatever the user did not give.
pub fn address_and_token(server: Option<String>, token: Option<String>) -> Result<(String, String)> {
    let given = |value: Option<String>| value.filter(|value| !value.trim().is_empty());
    Ok(match (given(server), given(token)) {
        (Some(server), Some(token)) => (server, token),
        (server, token) => {
            let local = Credentials::load(&data_directory(None)?)?;
            // The local token is never sent to another server.
            match local.filter(|local| server.as_ref().is_none_or(|server| *server == local.grpc)) {
                Some(local) => (local.grpc, token.unwrap_or(local.token)),
                None => (
                    server.unwrap_or_else(|| DEFAULT_GRPC.into()),
                    token.context(
                        "no token: start a server with `inquest up`, or set INQUEST_SERVER and INQUEST_TOKEN",
                    )?,
                ),
            }
        }
    })
}
