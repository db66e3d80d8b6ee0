//! The console's settings, and the state that all pages share.

use std::sync::{Arc, OnceLock};

use inquest_platform::Platform;

#[derive(Clone, Default)]
pub struct Config {
    /// The DSN of the project `default`, if this process knows it. It may be set after the console has started.
    pub default_dsn: Arc<OnceLock<String>>,
}

#[derive(Clone)]
pub(crate) struct Console {
    pub(crate) platform: Platform,
    pub(crate) config: Config,
}
