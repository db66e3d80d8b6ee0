//! The lifecycle of a server process: termination signals, and restarting in place.

use std::{env, os::unix::process::CommandExt, process::Command};

use anyhow::{Context, Result};
use inquest_platform::{Running, ShutdownReason, telemetry::Telemetry};
use tokio::signal::unix::{SignalKind, signal};

/// Passes a process's gRPC and HTTP ports across a restart, since the process may have chosen free ports.
const PORTS_VARIABLE: &str = "INQUEST_RESTARTED_AT";

/// Returns the gRPC and HTTP ports that this process had before it restarted itself, if it did.
pub fn ports_before_restart() -> Option<(u16, u16)> {
    let ports = env::var(PORTS_VARIABLE).ok()?;
    let (grpc, http) = ports.split_once(' ')?;
    grpc.parse().ok().zip(http.parse().ok())
}

/// Returns a future that completes on SIGINT or SIGTERM. After this call, neither signal terminates the process.
pub fn interrupted() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Serves until the process is interrupted or a service fails. If a service needs a restart, such as after a restore,
/// the process executes itself again with the same arguments.
pub async fn serve(
    running: Running,
    interrupted: impl Future<Output = ()>,
    telemetry: Telemetry,
) -> Result<()> {
    let ports = format!("{} {}", running.grpc.port(), running.http.port());
    let ending = running.serve_until(interrupted).await;
    telemetry.stop().await;
    if ending? == ShutdownReason::Interrupted {
        return Ok(());
    }
    let mut arguments = env::args_os();
    let mut command = Command::new(env::current_exe()?);
    let failure =
        command.arg0(arguments.next().unwrap_or_default()).args(arguments).env(PORTS_VARIABLE, ports).exec();
    Err(failure).context("cannot restart")
}
