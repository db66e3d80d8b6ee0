//! The options of a server process, whichever services it runs.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::Result;
use inquest_client::{DEFAULT_GRPC, UsageError, data_directory};
use inquest_platform::{
    ConnectionLimits, ServerConfig, Tls,
    telemetry::{Logging, Telemetry},
};
use inquest_server::process::ports_before_restart;

use super::{nats::NatsArgs, tls::TlsArgs, values};

const DEFAULT_HTTP: &str = "127.0.0.1:7421";

#[derive(clap::Args)]
pub(crate) struct ProcessArgs {
    /// A TOML file of settings, whose keys are the names of these options. Options and variables take precedence over
    /// it. One file may serve all services
    #[arg(long, global = true, env = "INQUEST_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The data directory. Its `cache` subdirectory may be emptied between runs [default: ~/.local/share/inquest]
    #[arg(long, global = true, env = "INQUEST_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// The address to serve gRPC on. Port 0 picks a free port
    #[arg(long, global = true, env = "INQUEST_GRPC", value_name = "ADDR", default_value = DEFAULT_GRPC, value_parser = values::address)]
    grpc: SocketAddr,
    /// The address to serve HTTP on. Port 0 picks a free port
    #[arg(long, global = true, env = "INQUEST_HTTP", value_name = "ADDR", default_value = DEFAULT_HTTP, value_parser = values::address)]
    http: SocketAddr,
    /// The URL at which SDKs and browsers reach the HTTP port. DSNs and links start with it [default: the address of
    /// --http]
    #[arg(long, global = true, env = "INQUEST_PUBLIC_URL", value_name = "URL", value_parser = public_url)]
    public_url: Option<String>,
    /// How long to keep serving after SIGTERM while reporting "not ready", so that load balancers can notice
    #[arg(long, global = true, env = "INQUEST_DRAIN_DELAY", value_name = "TIME", default_value = "0s", value_parser = humantime::parse_duration)]
    drain_delay: Duration,
    /// The maximum number of connections on each port [default: 4096]
    #[arg(long, global = true, env = "INQUEST_MAX_CONNECTIONS", value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000), hide_short_help = true)]
    max_connections: Option<u32>,
    /// Close a connection that has no request for this long. Keep it longer than a proxy's idle timeout [default: 75s]
    #[arg(long, global = true, env = "INQUEST_IDLE_TIMEOUT", value_name = "TIME", value_parser = values::duration, hide_short_help = true)]
    idle_timeout: Option<Duration>,
    /// The longest allowed pause in a request's body [default: 30s]
    #[arg(long, global = true, env = "INQUEST_BODY_TIMEOUT", value_name = "TIME", value_parser = values::duration, hide_short_help = true)]
    body_timeout: Option<Duration>,
    /// The filter for logs, which go to standard error
    #[arg(
        long,
        global = true,
        env = "INQUEST_LOG",
        value_name = "FILTER",
        default_value = "warn,inquest=info"
    )]
    log: String,
    /// The format of logs
    #[arg(long, global = true, env = "INQUEST_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    #[command(flatten)]
    tls: TlsArgs,
    /// Accept gRPC calls only from clients whose certificates are signed by an authority in this PEM file
    #[arg(long, global = true, env = "INQUEST_TLS_CLIENT_CA", value_name = "FILE", hide_short_help = true)]
    tls_client_ca: Option<PathBuf>,
    #[command(flatten)]
    nats: NatsArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl ProcessArgs {
    /// Starts telemetry under this name, and returns the configuration of a server with one replica.
    pub(crate) fn start_telemetry(self, name: &str) -> Result<(Telemetry, ServerConfig)> {
        let logging = Logging { filter: &self.log, json: self.log_format == LogFormat::Json };
        let telemetry = Telemetry::start(name, logging).map_err(|error| UsageError(error.to_string()))?;
        let (grpc_port, http_port) = ports_before_restart().unwrap_or((self.grpc.port(), self.http.port()));
        let defaults = ConnectionLimits::default();
        let config = ServerConfig {
            grpc: (self.grpc.ip(), grpc_port).into(),
            http: (self.http.ip(), http_port).into(),
            nats: self.nats.into_config()?,
            tls: Tls { client_authority: self.tls_client_ca, ..self.tls.into_tls()? },
            public_url: self.public_url,
            drain_delay: self.drain_delay,
            limits: ConnectionLimits {
                max_connections: self
                    .max_connections
                    .map_or(defaults.max_connections, |count| count as usize),
                idle_timeout: self.idle_timeout.unwrap_or(defaults.idle_timeout),
                body_timeout: self.body_timeout.unwrap_or(defaults.body_timeout),
            },
            ..ServerConfig::embedded(data_directory(self.data)?)
        };
        Ok((telemetry, config))
    }
}

fn public_url(text: &str) -> Result<String, &'static str> {
    let rest = ["http://", "https://"].into_iter().find_map(|scheme| text.trim().strip_prefix(scheme));
    let is_host = |host: &str| {
        !host.is_empty() && host.bytes().all(|it| it.is_ascii_alphanumeric() || b".-_:[]".contains(&it))
    };
    match rest.is_some_and(|rest| is_host(rest.trim_end_matches('/'))) {
        true => Ok(text.trim().to_owned()),
        false => Err("give a URL without a path, such as https://inquest.example.com"),
    }
}
