//! The file in a data directory where `inquest up` keeps its addresses and secrets for its owner.

use std::{
    env, fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

const FILE_NAME: &str = "credentials.json";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Credentials {
    pub(crate) grpc: String,
    pub(crate) http: String,
    /// Holds a token that may only send reports to the project `default`.
    pub(crate) dsn: String,
    /// The administrator's.
    pub(crate) token: String,
}

impl Credentials {
    pub(crate) fn path(data: &Path) -> PathBuf {
        data.join(FILE_NAME)
    }

    pub(crate) fn load(data: &Path) -> Result<Option<Self>> {
        let path = Self::path(data);
        match fs::read(&path) {
            Ok(json) => serde_json::from_slice(&json)
                .with_context(|| format!("{} is damaged; remove it to get new secrets", path.display())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    pub(crate) fn dsn_key(&self) -> Option<&str> {
        Some(self.dsn.split_once("://")?.1.split_once('@')?.0)
    }

    pub(crate) fn save(&self, data: &Path) -> Result<()> {
        Ok(inquest_platform::write_atomically(&Self::path(data), &serde_json::to_vec_pretty(self)?)?)
    }
}

/// `--data` or `INQUEST_DATA` if given, or else `inquest` in the user's data directory.
pub(crate) fn data_directory(given: Option<PathBuf>) -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let of_user = || variable("XDG_DATA_HOME").or_else(|| Some(env::home_dir()?.join(".local/share")));
    given
        .or_else(|| variable("INQUEST_DATA"))
        .or_else(|| Some(of_user()?.join("inquest")))
        .context("there is no home directory to keep data in; give --data DIR")
}
