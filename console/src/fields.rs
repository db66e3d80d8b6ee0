//! Parses the fields of query strings and forms.

use axum::{
    body::to_bytes,
    extract::{FromRequest, Request},
};
use url::form_urlencoded;

use crate::{error::PageError, urls::link};

/// The maximum size of a form. URL encoding can triple the size of a symptom, which may have 1 MiB.
const MAX_FORM_BYTES: usize = 4 << 20;

#[derive(Default, Clone)]
pub(crate) struct Fields(Vec<(String, String)>);

impl Fields {
    pub(crate) fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().collect())
    }

    /// Returns a field's value exactly as it was sent, or an empty string if the field is absent.
    pub(crate) fn exact(&self, name: &str) -> &str {
        self.0.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    /// Returns a field's value without surrounding whitespace.
    pub(crate) fn get(&self, name: &str) -> &str {
        self.exact(name).trim()
    }

    /// Returns a text area's content, with the browser's CRLF line endings converted to LF.
    pub(crate) fn text(&self, name: &str) -> String {
        self.exact(name).replace("\r\n", "\n")
    }

    /// Returns every value of a repeated field.
    pub(crate) fn all(&self, name: &str) -> Vec<String> {
        self.0.iter().filter(|(key, _)| key == name).map(|(_, value)| value.clone()).collect()
    }

    /// Splits a field's value at commas and line breaks.
    pub(crate) fn list(&self, name: &str) -> Vec<String> {
        self.get(name)
            .split([',', '\n'])
            .map(str::trim)
            .filter(|part| !part.is_empty())
            .map(str::to_owned)
            .collect()
    }

    /// Returns this query string with one field replaced.
    pub(crate) fn with(&self, name: &str, value: &str) -> String {
        let others =
            self.0.iter().map(|(key, value)| (key.as_str(), value.as_str())).filter(|(key, _)| *key != name);
        let query = link("", others.chain([(name, value)]));
        if query.is_empty() { "?".into() } else { query }
    }
}

impl<S: Sync> FromRequest<S> for Fields {
    type Rejection = PageError;

    async fn from_request(request: Request, _: &S) -> Result<Self, PageError> {
        let body = to_bytes(request.into_body(), MAX_FORM_BYTES).await;
        Ok(Self::parse(
            &body.map_err(|_| PageError::bad_request("the form is cut off, or larger than 4 MiB"))?,
        ))
    }
}
