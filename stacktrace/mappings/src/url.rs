//! Compares the URL or path from which a script was loaded with the URL under which its map was uploaded.
//!
//! An uploaded URL may start with `~/`, which stands for any scheme and host, as it does in Sentry.

use percent_encoding::percent_decode_str;

const SCRIPT_EXTENSIONS: [&str; 3] = ["js", "mjs", "cjs"];
/// The extensions of React Native bundles. Their frames may name a script without any directory.
const BUNDLE_EXTENSIONS: [&str; 3] = ["bundle", "jsbundle", "hbc"];
pub(crate) const PACKAGES_DIRECTORY: &str = "node_modules";

/// A URL or a path, without its query and fragment.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Location {
    /// The host, for `http` and `https` URLs only.
    host: Option<String>,
    pub(crate) is_absolute: bool,
    /// The percent-decoded path segments, with `.` and `..` resolved.
    pub(crate) segments: Vec<String>,
}

/// Scores how well an uploaded URL matches a script. Higher is better, and `None` is no match. On the web, the whole
/// path must be equal. A program on disk may be installed in any directory, so the uploaded path only has to be a
/// suffix of the script's path.
pub fn fit(script: &str, uploaded: &str) -> Option<usize> {
    let (script, uploaded) = (Location::parse(script), Location::parse(uploaded));
    let is_same_path = match script.host {
        Some(_) => script.segments == uploaded.segments,
        None => script.segments.ends_with(&uploaded.segments) && !uploaded.segments.is_empty(),
    };
    let is_same_host = uploaded.host.is_none() || uploaded.host == script.host;
    (is_same_path && is_same_host).then(|| uploaded.segments.len() + usize::from(uploaded.host.is_some()))
}

/// Returns the last segment of a URL's path.
pub fn file_name(url: &str) -> String {
    Location::parse(url).segments.pop().unwrap_or_default()
}

impl Location {
    pub(crate) fn parse(url: &str) -> Self {
        let url = url.split(['?', '#']).next().unwrap_or_default();
        let (host, path, is_absolute) = match url.split_once("://") {
            Some((scheme, rest)) => {
                let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
                let is_web = ["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
                (is_web.then(|| host.to_ascii_lowercase()), path, true)
            }
            None => {
                let path = url.strip_prefix('~').unwrap_or(url);
                (None, path, path.starts_with(['/', '\\']) || path.get(1..2) == Some(":"))
            }
        };
        let mut location = Self { host, is_absolute, segments: Vec::new() };
        location.walk(path);
        location
    }

    /// Resolves a reference relative to this file.
    pub(crate) fn join(&self, reference: &str) -> Self {
        let target = Self::parse(reference);
        if target.is_absolute {
            return target;
        }
        let directory = self.segments.split_last().map_or(Vec::new(), |(_, directory)| directory.to_vec());
        let mut joined = Self { host: self.host.clone(), is_absolute: self.is_absolute, segments: directory };
        joined.walk(reference.split(['?', '#']).next().unwrap_or_default());
        joined
    }

    fn walk(&mut self, path: &str) {
        for segment in path.split(['/', '\\']) {
            match segment {
                "" | "." => {}
                ".." => drop(self.segments.pop()),
                _ => self.segments.push(percent_decode_str(segment).decode_utf8_lossy().into_owned()),
            }
        }
    }

    pub(crate) fn is_on_web(&self) -> bool {
        self.host.is_some()
    }

    pub(crate) fn is_in_package(&self) -> bool {
        self.segments.iter().any(|segment| segment == PACKAGES_DIRECTORY)
    }

    pub(crate) fn name(&self) -> &str {
        self.segments.last().map_or("", String::as_str)
    }

    pub(crate) fn has_extension(&self, extensions: &[&str]) -> bool {
        self.name()
            .rsplit_once('.')
            .is_some_and(|(_, own)| extensions.iter().any(|it| own.eq_ignore_ascii_case(it)))
    }

    pub(crate) fn is_bundle(&self) -> bool {
        self.has_extension(&BUNDLE_EXTENSIONS)
    }

    pub(crate) fn is_script(&self) -> bool {
        self.has_extension(&SCRIPT_EXTENSIONS) || self.is_bundle()
    }

    /// Counts the trailing segments that two paths share.
    pub(crate) fn common_end(&self, other: &Self) -> usize {
        self.segments.iter().rev().zip(other.segments.iter().rev()).take_while(|(a, b)| a == b).count()
    }
}
