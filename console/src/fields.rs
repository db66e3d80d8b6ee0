//! The fields of queries and forms, and the addresses of pages.

use axum::{
    body::to_bytes,
    extract::{FromRequest, Request},
};
use url::form_urlencoded;

use crate::visit::Problem;

/// A symptom of 1 MiB may be three times as long in a form.
const MAX_FORM_BYTES: usize = 4 << 20;

#[derive(Default, Clone)]
pub(crate) struct Fields(Vec<(String, String)>);

impl Fields {
    pub(crate) fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().collect())
    }

    /// As it was sent; empty if it was not.
    pub(crate) fn exact(&self, name: &str) -> &str {
        self.0.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub(crate) fn get(&self, name: &str) -> &str {
        self.exact(name).trim()
    }

    /// A text area's content. Browsers send its lines with carriage returns.
    pub(crate) fn text(&self, name: &str) -> String {
        self.exact(name).replace("\r\n", "\n")
    }

    pub(crate) fn all(&self, name: &str) -> Vec<String> {
        self.0.iter().filter(|(key, _)| key == name).map(|(_, value)| value.clone()).collect()
    }

    /// The parts of a field between commas and line ends.
    pub(crate) fn list(&self, name: &str) -> Vec<String> {
        self.get(name)
            .split([',', '\n'])
            .map(str::trim)
            .filter(|part| !part.is_empty())
            .map(str::to_owned)
            .collect()
    }

    /// The same query with one field changed.
    pub(crate) fn with(&self, name: &str, value: &str) -> String {
        let others =
            self.0.iter().map(|(key, value)| (key.as_str(), value.as_str())).filter(|(key, _)| *key != name);
        let query = link("", others.chain([(name, value)]));
        if query.is_empty() { "?".into() } else { query }
    }
}

impl<S: Sync> FromRequest<S> for Fields {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let body = to_bytes(request.into_body(), MAX_FORM_BYTES).await;
        Ok(Self::parse(&body.map_err(|_| Problem::mistake("the form is cut off, or larger than 4 MiB"))?))
    }
}

/// Empty fields are left out.
pub(crate) fn link<'a>(path: &str, fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let given = fields.into_iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}

/// The page of a resource. A browser would read a program named `..` as a way up, and any program will do for it.
pub(crate) fn page_of(name: &str) -> String {
    format!("/{name}").replace("/programs/./", "/programs/-/").replace("/programs/../", "/programs/-/")
}
