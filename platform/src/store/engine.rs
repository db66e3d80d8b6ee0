//! The choice between the two storage engines.

use std::{fmt, path::Path, str::FromStr};

use super::{
    fjall_engine,
    records::Records,
    salvage::{Opened, Recovery},
    sled_engine,
};
use crate::Result;

/// The library that keeps a store's records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Sled,
    /// A log-structured merge tree, for very many records that are rewritten all the time.
    Fjall,
}

impl Engine {
    pub(super) fn create(self, directory: &Path) -> Result<Box<dyn Records>> {
        match self {
            Self::Sled => sled_engine::create(directory),
            Self::Fjall => fjall_engine::create(directory),
        }
    }

    /// Checks every record, and repairs and reports any damage.
    pub(super) fn open(self, recovery: Recovery<'_>) -> Result<Opened> {
        match self {
            Self::Sled => sled_engine::open(recovery),
            Self::Fjall => fjall_engine::open(recovery),
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Sled => "sled",
            Self::Fjall => "fjall",
        })
    }
}

impl FromStr for Engine {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        [Self::Sled, Self::Fjall].into_iter().find(|it| it.to_string() == name).ok_or("must be sled or fjall")
    }
}
