//! The hosts that an operator lets a service reach.

use std::str::FromStr;

use inquest_proto::names::ProjectName;
use url::Url;

/// `HOST`, `HOST:PORT`, or either with a path below which a URL must lie.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    name: String,
    /// Without one, only each scheme's own is allowed.
    port: Option<u16>,
    path: String,
}

impl FromStr for Host {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Host, Self::Err> {
        let text = text.trim();
        // A scheme of no meaning keeps every port as it is written.
        let url =
            Url::parse(&format!("listed://{}", text.split_once("://").map_or(text, |(_, rest)| rest))).ok();
        let url = url.filter(|url| !url.authority().is_empty() && !url.authority().contains(['@', '*']));
        let url = url.ok_or("give HOST, HOST:PORT or HOST/PATH, such as github.com/acme")?;
        let name = url.host_str().unwrap_or_default().to_ascii_lowercase();
        Ok(Host { name, port: url.port(), path: url.path().trim_end_matches('/').to_owned() })
    }
}

impl Host {
    /// With the project's id in the place of `{project}`, whose braces a URL escapes.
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
        // A server may take an escaped slash for a real one, and so be led out of the path.
        let may_leave = |rest: &str| !self.path.is_empty() && rest.contains('%');
        url.host_str().is_some_and(|name| name.eq_ignore_ascii_case(&self.name))
            && url.port().unwrap_or(own_port) == self.port.unwrap_or(own_port)
            && below.is_some_and(|rest| !may_leave(rest))
    }
}
