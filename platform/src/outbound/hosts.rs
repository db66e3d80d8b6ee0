//! The allowlist of hosts that a service may connect to.

use std::str::FromStr;

use inquest_proto::names::ProjectName;
use url::Url;

/// An allowlist entry: `HOST` or `HOST:PORT`, optionally followed by a path that URLs must be under.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    name: String,
    /// The allowed port. If it is `None`, only each scheme's default port is allowed.
    port: Option<u16>,
    path: String,
}

impl FromStr for Host {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Host, Self::Err> {
        let text = text.trim();
        // Parse with a made-up scheme, because `Url` drops the default port of a known scheme.
        let url =
            Url::parse(&format!("listed://{}", text.split_once("://").map_or(text, |(_, rest)| rest))).ok();
        let url = url.filter(|url| !url.authority().is_empty() && !url.authority().contains(['@', '*']));
        let url = url.ok_or("give HOST, HOST:PORT or HOST/PATH, such as github.com/acme")?;
        let name = url.host_str().unwrap_or_default().to_ascii_lowercase();
        Ok(Host { name, port: url.port(), path: url.path().trim_end_matches('/').to_owned() })
    }
}

impl Host {
    /// Replaces `{project}` in the path with the project's id. `Url` has percent-encoded the braces.
    pub fn for_project(&self, project: &ProjectName) -> Host {
        Host { path: self.path.replace("%7Bproject%7D", project.id()), ..self.clone() }
    }

    pub fn allows(&self, url: &Url) -> bool {
        let own_port = match url.scheme() {
            "http" => 80,
            "https" => 443,
            "ssh" => 22,
            _ => 9418,
        };
        let below = url
            .path()
            .strip_prefix(&self.path)
            .filter(|rest| ["", ".git"].contains(rest) || rest.starts_with('/'));
        // A server may decode an escaped slash, which would let a URL escape from the allowed path.
        let may_leave = |rest: &str| !self.path.is_empty() && rest.contains('%');
        url.host_str().is_some_and(|name| name.eq_ignore_ascii_case(&self.name))
            && url.port().unwrap_or(own_port) == self.port.unwrap_or(own_port)
            && below.is_some_and(|rest| !may_leave(rest))
    }
}
