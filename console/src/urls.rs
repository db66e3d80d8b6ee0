//! Builds the URLs of pages.

use url::form_urlencoded;

/// Returns a path with a query string. Fields with empty values are omitted.
pub(crate) fn link<'a>(path: &str, fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let given = fields.into_iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}

/// Returns the path of a resource's page. A browser would treat a program named `.` or `..` as a relative path, so such
/// a name is replaced by the wildcard `-`.
pub(crate) fn page_of(name: &str) -> String {
    format!("/{name}").replace("/programs/./", "/programs/-/").replace("/programs/../", "/programs/-/")
}
