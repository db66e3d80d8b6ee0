//! The settings and the life of a server's process, whichever services it runs.

use std::{
    env, net::SocketAddr, os::unix::process::CommandExt, path::PathBuf, process::Command, time::Duration,
};

use anyhow::{Context, Result};
use inquest_platform::{
    ConnectionLimits, Ending, NatsConfig, Running, ServerConfig, Tls,
    telemetry::{Logging, Telemetry},
};

use crate::{
    WrongCall,
    client::DEFAULT_GRPC,
    credentials, services,
    tls::{TlsArgs, pair},
};

const DEFAULT_HTTP: &str = "127.0.0.1:7421";
/// Hands the addresses of a process on to its next start, since it may have chosen free ports.
const ADDRESSES_VARIABLE: &str = "INQUEST_RESTARTED_AT";

#[derive(clap::Args)]
pub(crate) struct ProcessArgs {
    /// A TOML file whose keys are these flags' names; flags and variables go before it
    #[arg(long, global = true, env = "INQUEST_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The directory for data [default: ~/.local/share/inquest]
    #[arg(long, global = true, env = "INQUEST_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to serve gRPC; port 0 picks a free one
    #[arg(long, global = true, env = "INQUEST_GRPC", value_name = "ADDR", default_value = DEFAULT_GRPC, value_parser = services::address)]
    grpc: SocketAddr,
    /// Where to serve HTTP; port 0 picks a free one
    #[arg(long, global = true, env = "INQUEST_HTTP", value_name = "ADDR", default_value = DEFAULT_HTTP, value_parser = services::address)]
    http: SocketAddr,
    /// Where SDKs and browsers reach HTTP, for DSNs and links [default: the address of --http]
    #[arg(long, global = true, env = "INQUEST_PUBLIC_URL", value_name = "URL", value_parser = public_url)]
    public_url: Option<String>,
    /// How long to go on answering after SIGTERM while no longer ready, for balancers to notice
    #[arg(long, global = true, env = "INQUEST_DRAIN_DELAY", value_name = "TIME", default_value = "0s", value_parser = humantime::parse_duration)]
    drain_delay: Duration,
    /// How many connections each port may have [default: 4096]
    #[arg(long, global = true, env = "INQUEST_MAX_CONNECTIONS", value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000), hide_short_help = true)]
    max_connections: Option<u32>,
    /// How long a connection may go without a request [default: 75s]
    #[arg(long, global = true, env = "INQUEST_IDLE_TIMEOUT", value_name = "TIME", value_parser = services::budget, hide_short_help = true)]
    idle_timeout: Option<Duration>,
    /// How long a request's body may pause [default: 30s]
    #[arg(long, global = true, env = "INQUEST_BODY_TIMEOUT", value_name = "TIME", value_parser = services::budget, hide_short_help = true)]
    body_timeout: Option<Duration>,
    /// What to log, on standard error
    #[arg(
        long,
        global = true,
        env = "INQUEST_LOG",
        value_name = "FILTER",
        default_value = "warn,inquest=info"
    )]
    log: String,
    /// How to log
    #[arg(long, global = true, env = "INQUEST_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    #[command(flatten)]
    tls: TlsArgs,
    /// Take gRPC calls only from clients whose certificates this PEM file has signed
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

#[derive(clap::Args)]
pub(crate) struct NatsArgs {
    /// NATS servers with JetStream, with commas [default: for `up`, the embedded bus]
    #[arg(long, global = true, env = "INQUEST_NATS", value_name = "URL", hide_env_values = true)]
    nats: Option<String>,
    /// The user for NATS
    #[arg(long, global = true, env = "INQUEST_NATS_USER", value_name = "NAME", hide_short_help = true)]
    nats_user: Option<String>,
    /// That user's password
    #[arg(
        long,
        global = true,
        env = "INQUEST_NATS_PASSWORD",
        value_name = "TEXT",
        hide_env_values = true,
        hide_short_help = true
    )]
    nats_password: Option<String>,
    /// A credentials file of NATS, with a user's JWT and key
    #[arg(long, global = true, env = "INQUEST_NATS_CREDS", value_name = "FILE", hide_short_help = true)]
    nats_creds: Option<PathBuf>,
    /// Reach NATS with TLS, and trust this PEM file
    #[arg(long, global = true, env = "INQUEST_NATS_CA", value_name = "FILE", hide_short_help = true)]
    nats_ca: Option<PathBuf>,
    /// A client's certificate for NATS
    #[arg(long, global = true, env = "INQUEST_NATS_CERT", value_name = "FILE", hide_short_help = true)]
    nats_cert: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, global = true, env = "INQUEST_NATS_KEY", value_name = "FILE", hide_short_help = true)]
    nats_key: Option<PathBuf>,
    /// On how many NATS servers a new stream is kept
    #[arg(long, global = true, env = "INQUEST_NATS_COPIES", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=5), hide_short_help = true)]
    nats_copies: u8,
    /// How many MiB all blobs together may take on NATS, so that they leave room for reports [default: any number]
    #[arg(long, global = true, env = "INQUEST_NATS_BLOB_MIB", value_name = "N", value_parser = clap::value_parser!(u32).range(1..), hide_short_help = true)]
    nats_blob_mib: Option<u32>,
    /// How long a start waits for NATS
    #[arg(long, global = true, env = "INQUEST_NATS_WAIT", value_name = "TIME", default_value = "0s", value_parser = humantime::parse_duration, hide_short_help = true)]
    nats_wait: Duration,
}

impl NatsArgs {
    pub(crate) fn into_config(self) -> Result<Option<NatsConfig>> {
        let Some(urls) = self.nats.filter(|urls| !urls.trim().is_empty()) else { return Ok(None) };
        Ok(Some(NatsConfig {
            urls,
            login: pair(self.nats_user, self.nats_password, "--nats-user and --nats-password")?,
            credentials: self.nats_creds,
            authority: self.nats_ca,
            identity: pair(self.nats_cert, self.nats_key, "--nats-cert and --nats-key")?,
            copies: self.nats_copies.into(),
            patience: self.nats_wait,
            max_blob_bytes: self.nats_blob_mib.map(|mib| u64::from(mib) << 20),
        }))
    }
}

impl ProcessArgs {
    /// Starts telemetry under this name, and gives the settings of the only replica.
    pub(crate) fn begin(self, name: &str) -> Result<(Telemetry, ServerConfig)> {
        let logging = Logging { filter: &self.log, json: self.log_format == LogFormat::Json };
        let telemetry = Telemetry::start(name, logging).map_err(|error| WrongCall(error.to_string()))?;
        let earlier = env::var(ADDRESSES_VARIABLE).ok().and_then(|text| {
            let (grpc, http) = text.split_once(' ')?;
            grpc.parse().ok().zip(http.parse().ok())
        });
        let (grpc_port, http_port) = earlier.unwrap_or((self.grpc.port(), self.http.port()));
        let usual = ConnectionLimits::default();
        let config = ServerConfig {
            grpc: (self.grpc.ip(), grpc_port).into(),
            http: (self.http.ip(), http_port).into(),
            nats: self.nats.into_config()?,
            tls: Tls { client_authority: self.tls_client_ca, ..self.tls.into_tls()? },
            public_url: self.public_url,
            drain_delay: self.drain_delay,
            limits: ConnectionLimits {
                max_connections: self.max_connections.map_or(usual.max_connections, |count| count as usize),
                idle_timeout: self.idle_timeout.unwrap_or(usual.idle_timeout),
                body_timeout: self.body_timeout.unwrap_or(usual.body_timeout),
            },
            ..ServerConfig::embedded(credentials::data_directory(self.data)?)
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

/// Serves until the process is interrupted or a part fails. If it needs a new start, it becomes that.
pub(crate) async fn serve(
    running: Running,
    interrupted: impl Future<Output = ()>,
    telemetry: Telemetry,
) -> Result<()> {
    let ports = format!("{} {}", running.grpc.port(), running.http.port());
    let ending = running.serve_until(interrupted).await;
    telemetry.stop().await;
    if ending? == Ending::Interrupted {
        return Ok(());
    }
    let mut arguments = env::args_os();
    let mut again = Command::new(env::current_exe()?);
    let failure = again
        .arg0(arguments.next().unwrap_or_default())
        .args(arguments)
        .env(ADDRESSES_VARIABLE, ports)
        .exec();
    Err(failure).context("cannot start anew")
}
