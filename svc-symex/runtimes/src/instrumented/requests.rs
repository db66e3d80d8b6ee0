//! Builds the HTTP requests that a search sends to an application: the reported request, or guesses.

use std::collections::BTreeMap;

use inquest_symex_calls::{TargetFailure, is_scrubbed};
use serde_json::Value;

const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
const MAX_ROUTES: usize = 12;

pub(crate) struct HttpRequest {
    pub method: &'static str,
    /// The path and query string.
    pub target: String,
    /// The headers, with lower-case names.
    pub headers: BTreeMap<String, String>,
    /// A string is sent as text, `null` means no body, and any other value is sent as JSON.
    pub body: Value,
    /// Whether this is the reported request with nothing scrubbed.
    pub is_replay: bool,
}

/// Returns the reported request, or else guesses from `tokens`: the production code's strings, some of which are
/// routes.
pub(crate) fn requests(target_failure: &TargetFailure, tokens: &[String]) -> Vec<HttpRequest> {
    let Some(reported) = &target_failure.report.context.request else {
        let routes =
            tokens.iter().filter_map(|token| regex!(r"^(?:[A-Z]+ )?(/[\w/:{}.-]*)$").captures(token));
        let targets = routes
            .take(MAX_ROUTES)
            .map(|found| regex!(r":\w+|\{.*?\}").replace_all(&found[1], "1").into_owned());
        let guessed_calls = |target: String| {
            let headers = [("content-type".to_owned(), "application/json".to_owned())].into();
            [
                HttpRequest {
                    method: "GET",
                    target: format!("{target}?a=1"),
                    headers: BTreeMap::new(),
                    body: Value::Null,
                    is_replay: false,
                },
                HttpRequest {
                    method: "POST",
                    target,
                    headers,
                    body: Value::Object(Default::default()),
                    is_replay: false,
                },
            ]
        };
        return targets.flat_map(guessed_calls).collect();
    };
    let path = regex!(r"^\w+://[^/]*").replace(&reported.url, "");
    let query = if reported.query.is_empty() { String::new() } else { format!("?{}", reported.query) };
    // These headers describe the request's transport, not its content.
    let is_left_out = regex!(
        r"^(host|content-length|connection|accept-encoding|transfer-encoding|sentry-.*|baggage|x-forwarded.*)$"
    );
    let headers = reported.headers.iter().map(|(name, value)| (name.to_lowercase(), value.clone()));
    let headers: BTreeMap<_, _> =
        headers.filter(|(name, value)| !is_left_out.is_match(name) && !is_scrubbed(value)).collect();
    let mut body = serde_json::from_str(&reported.body).unwrap_or(Value::Null);
    match (&body, headers.get("content-type").map_or("", String::as_str)) {
        (Value::String(text), kind) if kind.contains("json") => {
            body = serde_json::from_str(text).ok().filter(Value::is_object).unwrap_or(body)
        }
        (Value::Object(fields), kind) if kind.contains("urlencoded") => {
            let pairs = fields
                .iter()
                .map(|(name, value)| (name, value.as_str().map_or(value.to_string(), str::to_owned)));
            body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish().into();
        }
        _ => {}
    }
    vec![HttpRequest {
        method: METHODS.into_iter().find(|it| it.eq_ignore_ascii_case(&reported.method)).unwrap_or("GET"),
        target: format!("/{}{query}", path.trim_start_matches('/')),
        is_replay: ![&reported.url, &reported.query, &reported.body].iter().any(|part| is_scrubbed(part)),
        headers,
        body,
    }]
}
