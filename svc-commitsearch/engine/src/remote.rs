//! Repositories that are specified by a URL. The `git` program maintains a bare mirror of each, which is then read like
//! a local repository.
//!
//! A password in the URL is passed to git only through the environment, so it appears in no command line, file or
//! message.

use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};
use url::Url;

use crate::CommitId;
use crate::error::{Error, Result};

const SCHEMES: [&str; 4] = ["https", "http", "ssh", "git"];
/// The settings for every git command. Redirects are off because one could lead to a host that the operator has not
/// listed. Pruning is off so that a forced push cannot delete a build's commit.
const SETTINGS: [&str; 7] = [
    "http.followRedirects=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
    "fetch.recurseSubmodules=no",
    "gc.pruneExpire=never",
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
];
const HELPER: &str = r#"credential.helper=!f() { printf 'username=%s\npassword=%s\n' "$INQUEST_GIT_USER" "$INQUEST_GIT_PASSWORD"; }; f"#;
const SSH: &str = "ssh -o BatchMode=yes -o ConnectTimeout=30 -o ServerAliveInterval=20";
const MAX_MESSAGE_BYTES: usize = 1024;

/// A remote repository. `Display` prints it without its credentials.
#[derive(Clone)]
pub struct Remote {
    url: Url,
    /// The address that is passed to git.
    address: String,
    credentials: Option<(String, String)>,
}

impl Remote {
    /// Parses a URL, or ssh's `USER@HOST:PATH`. Returns `None` if the text is a local path.
    pub fn parse(text: &str) -> Result<Option<Remote>> {
        let text = text.trim();
        let short = text
            .split_once(':')
            .filter(|(host, path)| host.contains('@') && !host.contains('/') && !path.starts_with("//"));
        let full = match short {
            Some((host, path)) => format!("ssh://{host}/{}", path.trim_start_matches('/')),
            None if text.contains("://") => text.to_owned(),
            None => return Ok(None),
        };
        let mut url = Url::parse(&full)
            .map_err(|_| Error::BadUrl("it is malformed; escape `/`, `#` and `?` in a password"))?;
        let host = url.host_str().unwrap_or_default();
        if !SCHEMES.contains(&url.scheme()) {
            return Err(Error::BadUrl(
                "it must start with https://, http://, ssh:// or git://, or be a plain path",
            ));
        } else if host.is_empty()
            || host.starts_with('-')
            || text.starts_with('-')
            || text.contains(char::is_control)
        {
            return Err(Error::BadUrl("it names no host"));
        } else if text.split(['/', ':']).any(|part| part == "..") {
            return Err(Error::BadUrl("it must have no `..`"));
        } else if url.query().is_some() || url.fragment().is_some() {
            return Err(Error::BadUrl("it must have no `?` or `#`"));
        }
        let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().replace(char::is_control, "");
        // Over HTTP, a user name without a password may be a token.
        let is_http = url.scheme().starts_with("http");
        let credentials = (is_http && url.authority().contains('@'))
            .then(|| (decode(url.username()), decode(url.password().unwrap_or_default())));
        let _ = url.set_password(None);
        if is_http {
            let _ = url.set_username("");
        }
        let address = if short.is_some() { text.to_owned() } else { url.to_string() };
        Ok(Some(Remote { url, address, credentials }))
    }

    /// The URL without its credentials.
    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn has_credentials(&self) -> bool {
        self.credentials.is_some()
    }

    /// The user and the password, if `url` has the same scheme, host and port as this repository.
    pub fn credentials_for(&self, url: &Url) -> Option<&(String, String)> {
        self.credentials.as_ref().filter(|_| url.origin() == self.url.origin())
    }

    /// Uses the credentials of `other`, if this repository has none and both are on the same server.
    #[must_use]
    pub fn with_credentials_of(self, other: Option<&Remote>) -> Remote {
        let shared = other.and_then(|other| other.credentials_for(&self.url)).cloned();
        Remote { credentials: self.credentials.or(shared), ..self }
    }

    /// Returns the path of the mirror below `directory`. A missing mirror is cloned. An existing mirror is updated only
    /// if `refresh` is set.
    pub fn mirror(&self, directory: &Path, refresh: bool) -> Result<PathBuf> {
        let path = directory.join(hex::encode(&Sha256::digest(&self.address)[..16]));
        if path.exists() && !refresh {
            return Ok(path);
        }
        let failed = |cause: std::io::Error| self.failure(format!("{}: {cause}", directory.display()));
        fs::create_dir_all(directory).map_err(failed)?;
        let lock = File::create(path.with_extension("lock")).map_err(failed)?;
        lock.lock().map_err(failed)?;
        if path.exists() {
            let refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
            self.git(
                &path,
                &[&["--git-dir=.", "fetch", "--quiet", "--prune", "--", &self.address][..], &refs].concat(),
            )?;
            self.follow_default_branch(&path)?;
        } else {
            let scratch = tempfile::tempdir_in(directory).map_err(failed)?;
            self.git(
                scratch.path(),
                &["clone", "--quiet", "--bare", "--template=", "--", &self.address, "clone"],
            )?;
            fs::rename(scratch.path().join("clone"), &path).map_err(failed)?;
        }
        Ok(path)
    }

    /// Points the mirror's `HEAD` at the remote's default branch. A fetch does not do that when the default branch
    /// changes.
    fn follow_default_branch(&self, mirror: &Path) -> Result<()> {
        let listing =
            self.git(mirror, &["--git-dir=.", "ls-remote", "--symref", "--", &self.address, "HEAD"])?;
        let named = listing.lines().find_map(|line| line.strip_prefix("ref: ")?.strip_suffix("\tHEAD"));
        match named.filter(|branch| branch.starts_with("refs/heads/")) {
            Some(branch) => self.git(mirror, &["--git-dir=.", "symbolic-ref", "HEAD", branch]).map(drop),
            None => Ok(()),
        }
    }

    /// Fetches a commit that is not on any branch or tag into the mirror at `path`.
    pub fn fetch_commit(&self, path: &Path, commit: CommitId) -> Result<()> {
        let failed = |cause: std::io::Error| self.failure(format!("{}: {cause}", path.display()));
        let lock = File::create(path.with_extension("lock")).map_err(failed)?;
        lock.lock().map_err(failed)?;
        let kept_as = format!("+{commit}:refs/pinned/{commit}");
        self.git(path, &["--git-dir=.", "fetch", "--quiet", "--", &self.address, &kept_as]).map(drop)
    }

    /// Asks an ssh server for its Git LFS endpoint, and returns the JSON response. Returns `None` if the URL is not an
    /// ssh URL or the server refuses.
    pub fn authenticate_lfs(&self) -> Option<Vec<u8>> {
        let (user, host) = (self.url.username(), self.url.host_str().filter(|_| self.url.scheme() == "ssh")?);
        let path =
            if self.address.contains("://") { self.url.path() } else { self.address.split_once(':')?.1 };
        // The server's shell interprets the path, which may come from a repository's `.gitmodules`.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-+~".contains(&byte);
        if path.starts_with('-') || !path.bytes().all(is_plain) {
            return None;
        }
        let program = std::env::var("GIT_SSH_COMMAND").unwrap_or_else(|_| SSH.to_owned());
        let mut ssh = Command::new("sh");
        ssh.args(["-c", &format!("{program} \"$@\""), "ssh"]);
        ssh.args(self.url.port().into_iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
        ssh.args([
            "--",
            format!("{user}@{host}").trim_start_matches('@'),
            &format!("git-lfs-authenticate {path} download"),
        ]);
        let output = ssh.stdin(Stdio::null()).output().ok()?;
        output.status.success().then_some(output.stdout)
    }

    /// Runs git and returns its standard output.
    fn git(&self, directory: &Path, arguments: &[&str]) -> Result<String> {
        let mut git = Command::new("git");
        git.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        if let Some((user, password)) = &self.credentials {
            // The empty helper disables the user's own credential helpers, so that they do not store these credentials.
            git.args(["-c", "credential.helper=", "-c", HELPER]);
            git.env("INQUEST_GIT_USER", user).env("INQUEST_GIT_PASSWORD", password);
        }
        if std::env::var_os("GIT_SSH_COMMAND").is_none() {
            git.env("GIT_SSH_COMMAND", SSH);
        }
        git.env("GIT_TERMINAL_PROMPT", "0").env("GIT_ALLOW_PROTOCOL", SCHEMES.join(":"));
        for variable in [
            "GIT_DIR",
            "GIT_WORK_TREE",
            "GIT_OBJECT_DIRECTORY",
            "GIT_TRACE",
            "GIT_TRACE_CURL",
            "GIT_CURL_VERBOSE",
        ] {
            git.env_remove(variable);
        }
        git.args(arguments).current_dir(directory).stdin(Stdio::null());
        let output = git.output().map_err(|cause| self.failure(format!("cannot run git: {cause}")))?;
        let stderr = String::from_utf8_lossy(&output.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let advice = match stderr.contains("returned error: 30") {
            true if !self.url.path().ends_with(".git") => {
                "; redirects are not followed, so add .git to the URL, or give the new one"
            }
            true => "; redirects are not followed, so give the repository's new URL",
            false => "",
        };
        Err(self.failure(stderr + advice))
    }

    fn failure(&self, mut cause: String) -> Error {
        if let Some((user, password)) = &self.credentials {
            let secret = if password.is_empty() { user } else { password };
            cause = if secret.is_empty() { cause } else { cause.replace(secret, "***") };
        }
        cause.truncate(cause.floor_char_boundary(MAX_MESSAGE_BYTES));
        Error::Fetch { url: self.to_string(), cause }
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address)
    }
}
