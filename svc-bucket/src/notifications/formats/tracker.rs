//! A client for the issue APIs of GitHub and GitLab.

use std::time::Duration;

use http::Request;
use inquest_platform::invalid_field;
use inquest_platform::outbound::{self, Failure, Host};
use inquest_proto::v1::{Notification, notification::Format};
use serde_json::{Value, json};
use tonic::Status;
use url::Url;

use super::fields::{SECRET_FIELD, URI_FIELD};
use crate::notifications::wording::one_line;

const GITHUB_API_VERSION: &str = "2022-11-28";
const RATE_LIMIT_PAUSE: Duration = Duration::from_secs(60);

/// The names that differ between the two APIs.
struct Dialect {
    /// The JSON field for an issue's text.
    text: &'static str,
    /// The JSON field for an issue's number within its repository.
    number: &'static str,
    comments: &'static str,
    /// The path between a repository's URL and an issue's number.
    issue_pages: &'static str,
}

const GITHUB: Dialect =
    Dialect { text: "body", number: "number", comments: "comments", issue_pages: "/issues/" };
const GITLAB: Dialect =
    Dialect { text: "description", number: "iid", comments: "notes", issue_pages: "/-/issues/" };

/// The issues of one repository.
pub(in crate::notifications) struct Tracker {
    /// The repository's web URL.
    pub(super) repository: String,
    /// The API URL of the repository's issues.
    issues: Url,
    dialect: &'static Dialect,
    headers: Vec<(&'static str, String)>,
}

impl Tracker {
    pub(super) fn new(hosts: &[Host], notification: &Notification) -> Result<Self, Status> {
        let (url, token) = (outbound::parse_url(URI_FIELD, &notification.uri)?, &notification.secret);
        let (origin, path) = (outbound::origin(&url), url.path().trim_matches('/').trim_end_matches(".git"));
        let (is_github, parts) =
            (notification.format() == Format::Github, path.split('/').collect::<Vec<_>>());
        let is_name = |part: &&str| {
            !["", "-", ".", ".."].contains(part)
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        // GitLab allows nested groups.
        let is_repository =
            parts.iter().all(is_name) && (parts.len() == 2 || (parts.len() > 2 && !is_github));
        if !is_repository || url.authority().contains('@') || url.query().is_some() {
            return Err(invalid_field(
                URI_FIELD,
                "must be a repository's web address, such as https://github.com/acme/shop",
            ));
        }
        if token.is_empty() || !token.chars().all(|c| c.is_ascii_graphic()) {
            return Err(invalid_field(
                SECRET_FIELD,
                "must be a token that may write the repository's issues",
            ));
        }
        let (issues, dialect, headers) = if is_github {
            let api = match url.host_str() {
                Some("github.com") => "https://api.github.com".to_owned(),
                _ => format!("{origin}/api/v3"),
            };
            let headers = vec![
                ("Authorization", format!("Bearer {token}")),
                ("Accept", "application/vnd.github+json".into()),
                ("X-GitHub-Api-Version", GITHUB_API_VERSION.into()),
            ];
            (format!("{api}/repos/{path}/issues"), &GITHUB, headers)
        } else {
            let issues = format!("{origin}/api/v4/projects/{}/issues", parts.join("%2F"));
            (issues, &GITLAB, vec![("PRIVATE-TOKEN", token.clone())])
        };
        let issues = outbound::parse_url(URI_FIELD, &issues)?;
        outbound::check_listed(hosts, &issues)?;
        Ok(Self { repository: format!("{origin}/{path}"), issues, dialect, headers })
    }

    pub(super) fn page(&self, number: u64) -> String {
        format!("{}{}{number}", self.repository, self.dialect.issue_pages)
    }

    /// The issue number in a ticket's URL, if that is an issue of this repository.
    pub(super) fn number_of(&self, ticket: &str) -> Option<u64> {
        ticket.strip_prefix(&self.repository)?.strip_prefix(self.dialect.issue_pages)?.parse().ok()
    }

    /// Opens an issue, and returns its number.
    pub(super) async fn open(&self, title: &str, text: &str) -> Result<u64, Failure> {
        let issue = self.call(&self.issues, Some(json!({ "title": title, self.dialect.text: text }))).await?;
        issue[self.dialect.number].as_u64().ok_or_else(|| self.unexpected_response())
    }

    pub(super) async fn comment(&self, number: u64, text: &str) -> Result<(), Failure> {
        let mut url = self.issues.clone();
        url.set_path(&format!("{}/{number}/{}", self.issues.path(), self.dialect.comments));
        self.call(&url, Some(json!({ "body": text }))).await.map(drop)
    }

    /// The numbers and texts of the 100 newest issues, open or closed.
    pub(super) async fn newest(&self) -> Result<Vec<(u64, String)>, Failure> {
        let mut url = self.issues.clone();
        url.set_query(Some("state=all&per_page=100"));
        let response = self.call(&url, None).await?;
        let read = |issue: &Value| {
            Some((issue[self.dialect.number].as_u64()?, issue[self.dialect.text].as_str()?.to_owned()))
        };
        Ok(response.as_array().ok_or_else(|| self.unexpected_response())?.iter().filter_map(read).collect())
    }

    /// Sends a POST if there is a body, and otherwise a GET.
    async fn call(&self, url: &Url, body: Option<Value>) -> Result<Value, Failure> {
        let head = Request::builder().method(if body.is_some() { "POST" } else { "GET" });
        let head = self.headers.iter().fold(head, |head, (name, value)| head.header(*name, value));
        let reply = outbound::send(url, head, body.as_ref().map(Value::to_string)).await?;
        let response: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let Some(mut failure) = reply.failure() else { return Ok(response) };
        if let Some(cause) = response["message"].as_str().or(response["error"].as_str()) {
            // GitHub's secondary rate limit may come as a 403 without any header that says so.
            if cause.contains("rate limit") {
                failure.is_retryable = true;
                failure.retry_after.get_or_insert(RATE_LIMIT_PAUSE);
            }
            let token = self.headers[0].1.trim_start_matches("Bearer ");
            failure.message += &format!(": {}", one_line(&cause.replace(token, "…")));
        }
        Err(failure)
    }

    fn unexpected_response(&self) -> Failure {
        Failure::temporary(format!("{} sent an unexpected response", outbound::origin(&self.issues)))
    }
}
