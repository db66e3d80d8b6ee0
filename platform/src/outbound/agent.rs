//! The HTTP client for webhooks, issue trackers and Git LFS.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

/// How long a request may take, unless it sets its own timeout.
const TIMEOUT: Duration = Duration::from_secs(15);

/// The shared client. It trusts the system's certificates. It follows no redirects, because a redirect could lead to a
/// host that is not allowed.
pub static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but the NATS client links it already"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&roots))
        .unversioned_rustls_crypto_provider(provider);
    let config = Agent::config_builder().tls_config(tls.build()).timeout_global(Some(TIMEOUT));
    config.max_redirects(0).http_status_as_error(false).user_agent("Inquest").build().into()
});
