//! Downloads a commit's dependencies when downloads are enabled. Each language's `download.rs` builds on this module.
//!
//! A package manager needs the network, so it runs outside the sandbox. It never sees the commit: it gets a directory
//! with only the dependency lists, and options that stop it from running scripts or building anything. The result is
//! cached by the content of those lists, and is read-only in the sandbox.

mod policy;
mod proxy;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use inquest_sandbox::{Exit, Limit};

use crate::cache::short_hash;
use crate::source::{read_text, write_below};
use crate::{Error, Workspace};
pub use policy::Downloads;
use proxy::Proxy;
pub use proxy::RegistryHost;

const TIMEOUT: Duration = Duration::from_secs(20 * 60);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const LOG_LINES: usize = 40;
/// The file that stores the package manager's standard output.
pub(crate) const OUTPUT: &str = "output.txt";
/// Name prefixes of the server's variables that configure package managers.
const SERVER_VARIABLES: &[&str] = &[
    "CARGO_",
    "GONOSUMDB",
    "GOPROXY",
    "GOSUMDB",
    "HOME",
    "JAVA_HOME",
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_",
    "PIP_",
    "RUSTUP_HOME",
    "SSL_CERT_",
    "YARN_REGISTRY",
];
const PROXY_VARIABLES: &[&str] = &[
    "CARGO_HTTP_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "PIP_PROXY",
    "YARN_HTTPS_PROXY",
    "YARN_PROXY",
    "http_proxy",
    "https_proxy",
    "npm_config_https_proxy",
    "npm_config_proxy",
];

/// One run of a package manager.
pub(crate) struct Download<'a> {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub variables: Vec<(&'a str, String)>,
    /// The initial files of the download directory. The non-empty files are part of the cache key.
    pub files: BTreeMap<String, String>,
}

impl Download<'_> {
    /// A placeholder, in a variable or a file, for the download directory.
    pub(crate) const DIRECTORY: &'static str = "@INQUEST_DIRECTORY@";
    /// A placeholder, in a variable or a file, for the port of the proxy that allows only the listed hosts.
    pub(crate) const PROXY_PORT: &'static str = "@INQUEST_PROXY_PORT@";

    pub(crate) fn new(program: PathBuf, args: &str, files: BTreeMap<String, String>) -> Self {
        Self {
            program,
            args: args.split_whitespace().map(str::to_owned).collect(),
            variables: Vec::new(),
            files,
        }
    }

    /// Runs the download unless it is cached, and returns its directory. After a failure it returns `None`, and the
    /// commit uses the host's packages.
    pub(crate) fn fetch(
        &self,
        workspace: &mut Workspace,
        cancel: &AtomicBool,
    ) -> Result<Option<PathBuf>, Error> {
        let lists: Vec<_> = self.files.iter().filter(|(_, text)| !text.is_empty()).collect();
        let key = short_hash(&format!("{:?}", (&self.program, &self.args, lists)));
        let cache = workspace.private_cache("downloads")?;
        let entry = cache.join(key);
        if !entry.is_dir() {
            let draft = tempfile::tempdir_in(&cache).map_err(Error::io("create a directory in", &cache))?;
            let downloaded = self.run(workspace, draft.path(), cancel);
            if !workspace.tolerate(downloaded)? {
                return Ok(None);
            }
            // A concurrent build may have created the entry first.
            let renamed = fs::rename(draft.path(), &entry);
            renamed
                .or_else(|error| if entry.is_dir() { Ok(()) } else { Err(error) })
                .map_err(Error::io("create", &entry))?;
        }
        Ok(Some(entry))
    }

    fn run(&self, workspace: &Workspace, directory: &Path, cancel: &AtomicBool) -> Result<(), Error> {
        let mut command = workspace.host.command(&self.program);
        let proxy = match &workspace.host.downloads {
            Downloads::Only(hosts) => {
                Some(Proxy::start(hosts.clone()).map_err(Error::io("start a proxy for", &self.program))?)
            }
            _ => None,
        };
        if let Some(proxy) = &proxy {
            let is_setting =
                |name: &str| SERVER_VARIABLES.iter().any(|start| name.to_uppercase().starts_with(start));
            command.envs(env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_setting)));
            command.envs(
                PROXY_VARIABLES.iter().map(|name| (name, format!("http://127.0.0.1:{}", proxy.port()))),
            );
        }
        let port = proxy.as_ref().map(|proxy| proxy.port().to_string()).unwrap_or_default();
        let filled = |text: &str| {
            text.replace(Self::DIRECTORY, &directory.to_string_lossy()).replace(Self::PROXY_PORT, &port)
        };
        for (path, text) in &self.files {
            write_below(directory, path, filled(text).as_bytes())?;
        }
        command.args(&self.args).current_dir(directory);
        command.envs(self.variables.iter().map(|(name, value)| (name, filled(value))));
        let logs = [OUTPUT, "errors.txt"].map(|name| directory.join(name));
        let status = wait(&mut command, &logs, cancel).map_err(Error::io("run", &self.program))?;
        if status.is_some_and(|status| status.success()) {
            return Ok(());
        }
        let output: String = logs.iter().filter_map(|log| read_text(log)).collect();
        let output = regex!(r"\x1b\[\d*m").replace_all(&output, "");
        let lines: Vec<_> = output.lines().collect();
        let log = lines[lines.len().saturating_sub(LOG_LINES)..].join("\n");
        if status.is_none() {
            let exit = if cancel.load(Ordering::Relaxed) {
                Exit::Cancelled
            } else {
                Exit::Exceeded(Limit::WallTime)
            };
            return Err(Error::Build {
                exit,
                log,
                advice: Some("It was downloading dependencies".to_owned()),
            });
        }
        let tool = self.program.file_name().unwrap_or_default().display();
        let cause = match proxy.and_then(|proxy| proxy.refused()) {
            Some(host) => format!("{host} is not among the server's --download-hosts"),
            None => lines
                .iter()
                .find(|line| line.to_lowercase().contains("err"))
                .or(lines.last())
                .unwrap_or(&"")
                .trim()
                .to_owned(),
        };
        Err(Error::Download { problem: format!("{tool} could not download the dependencies: {cause}"), log })
    }
}

/// Runs a command to completion. Returns `None` if it was cancelled or timed out.
fn wait(
    command: &mut Command,
    [output, errors]: &[PathBuf; 2],
    cancel: &AtomicBool,
) -> io::Result<Option<ExitStatus>> {
    let mut child = command.stdout(File::create(output)?).stderr(File::create(errors)?).spawn()?;
    let started = Instant::now();
    while started.elapsed() < TIMEOUT && !cancel.load(Ordering::Relaxed) {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        thread::sleep(POLL_INTERVAL);
    }
    child.kill()?;
    child.wait().map(|_| None)
}

/// Finds a package manager if downloads are enabled. If it is not installed, this records the reason for the user.
pub(crate) fn package_manager(workspace: &mut Workspace, name: &str) -> Option<PathBuf> {
    if matches!(workspace.host.downloads, Downloads::Off) {
        return None;
    }
    workspace.host.find(name).or_else(|| refuse(workspace, &format!("`{name}` is not installed")))
}

pub(crate) fn is_restricted(workspace: &Workspace) -> bool {
    matches!(workspace.host.downloads, Downloads::Only(_))
}

/// Records why nothing is downloaded, and returns `None`.
pub(crate) fn refuse<T>(workspace: &mut Workspace, reason: &str) -> Option<T> {
    let problem = format!("no dependencies were downloaded, because {reason}");
    workspace.tolerated.get_or_insert(Error::Download { problem, log: String::new() });
    None
}
