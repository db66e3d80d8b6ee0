//! The setting that allows or restricts downloads.

use super::proxy::RegistryHost;

/// Whether dependencies may be downloaded, and from where.
#[derive(Clone, Debug, Default)]
pub enum Downloads {
    #[default]
    Off,
    /// Download from the registries that the developer's package managers are configured to use.
    Anywhere,
    Only(Vec<RegistryHost>),
}
