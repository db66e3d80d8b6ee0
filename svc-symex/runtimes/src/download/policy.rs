//! The setting that allows or restricts downloads.

use super::proxy::RegistryHost;

/// Whether dependencies may be downloaded, and from where.
#[derive(Clone, Debug, Default)]
pub enum Downloads {
    #[default]
    Off,
    /// From wherever the developer's package managers are set up to.
    Anywhere,
    Only(Vec<RegistryHost>),
}
