//! References to container images, and the registries that they may come from.

use std::fmt;
use std::str::FromStr;

use crate::names::ProjectName;
use crate::v1::{Build, Program, Target};

const MAX_BYTES: usize = 512;
const DEFAULT_REGISTRY: &str = "docker.io";
const PROJECT_PLACEHOLDER: &str = "{project}";

/// The registry and the path of an image, as a container runtime would read its reference.
#[derive(Debug, PartialEq)]
pub struct Image(String);

impl FromStr for Image {
    type Err = &'static str;

    fn from_str(reference: &str) -> Result<Self, Self::Err> {
        let (name, digest) = reference.split_once('@').map_or((reference, None), |(a, b)| (a, Some(b)));
        let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (name, tag) = tagged.map_or((name, None), |(name, tag)| (name, Some(tag)));
        let (registry, path) = match name.split_once('/') {
            Some((host, path)) if is_registry(host) => (host.to_ascii_lowercase(), path),
            _ => (DEFAULT_REGISTRY.to_owned(), name),
        };
        let is_digest = |text: &str| {
            text.split_once(':').is_some_and(|(kind, digits)| {
                is_word(kind, "") && digits.len() >= 32 && digits.bytes().all(|it| it.is_ascii_hexdigit())
            })
        };
        if reference.len() > MAX_BYTES
            || !is_word(&registry, ".-:")
            || !path.split('/').all(is_path_part)
            || !tag.is_none_or(|tag| is_word(tag.trim_start_matches('_'), "._-"))
            || !digest.is_none_or(is_digest)
        {
            return Err("is not an image reference; give one such as registry.example.com/shop/cart:1.4");
        }
        let library = if registry == DEFAULT_REGISTRY && !path.contains('/') { "library/" } else { "" };
        Ok(Self(format!("{registry}/{library}{path}")))
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// An allowed registry: `HOST` or `HOST:PORT`, optionally followed by a path that images must be under.
#[derive(Clone, Debug)]
pub struct ImageRegistry(String);

impl FromStr for ImageRegistry {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let text =
            text.split_once("://").map_or(text, |(_, rest)| rest).trim_end_matches('/').to_ascii_lowercase();
        let filled = text.replace(PROJECT_PLACEHOLDER, "a");
        let mut parts = filled.split('/');
        let has_host = parts.next().is_some_and(|host| is_registry(host) && is_word(host, ".-:"));
        match has_host && parts.all(is_path_part) {
            true => Ok(Self(text)),
            false => Err("give HOST or HOST/PATH, such as registry.example.com/{project}"),
        }
    }
}

impl ImageRegistry {
    /// Whether the image is in this registry. `{project}` in the registry's path stands for the project's id.
    pub fn allows(&self, project: &ProjectName, image: &Image) -> bool {
        let rest = image.0.strip_prefix(&self.0.replace(PROJECT_PLACEHOLDER, project.id()));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

impl Target {
    /// Sets the image that the work runs in: the program's build image if it has one, or else the build's image.
    #[must_use]
    pub fn in_image_of(self, program: &Program, build: &Build) -> Self {
        let image = if program.build_image.is_empty() { &build.image } else { &program.build_image };
        let image_source =
            build.snapshot.clone().filter(|_| program.build_image.is_empty() && !image.is_empty());
        Self { image: image.clone(), image_source, ..self }
    }
}

/// Whether the first part of a name is a host, and not a user of the default registry.
fn is_registry(part: &str) -> bool {
    part.contains(['.', ':']) || part == "localhost"
}

fn is_path_part(part: &str) -> bool {
    is_word(part, "._-") && !part.contains(|letter: char| letter.is_ascii_uppercase())
}

/// Whether `text` starts with a letter or digit, and otherwise holds only letters, digits and `marks`.
fn is_word(text: &str, marks: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || marks.contains(letter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_is_read_as_a_runtime_reads_it() {
        let pinned = format!("localhost:5000/a/b:1@sha256:{}", "0".repeat(64));
        for (reference, name) in [
            ("python:3.13-slim", "docker.io/library/python"),
            ("acme/cart", "docker.io/acme/cart"),
            ("localhost/cart:Test_1", "localhost/cart"),
            ("Registry.Example.com/shop/cart", "registry.example.com/shop/cart"),
            (&pinned, "localhost:5000/a/b"),
        ] {
            assert_eq!(reference.parse::<Image>().unwrap().to_string(), name);
        }
        for wrong in
            ["", "a b", "Cart", "a.com/", "a.com/shop/../bank/x", "a.com@b.com/x", "https://a.com/x", "x:"]
        {
            assert!(wrong.parse::<Image>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_registry_allows_only_images_under_its_path() {
        let allows = |registry: &str, image: &str| {
            let shop = ProjectName::new("shop").unwrap();
            registry.parse::<ImageRegistry>().unwrap().allows(&shop, &image.parse().unwrap())
        };
        assert!(allows("https://r.example.com/", "r.example.com/any/thing:1"));
        assert!(allows("r.example.com/{project}", "r.example.com/shop/cart"));
        assert!(allows("docker.io/library/python", "python:3"));
        for image in ["r.example.com/bank/cart", "r.example.com/shopping/cart", "r.example.com:444/shop/cart"]
        {
            assert!(!allows("r.example.com/{project}", image), "{image}");
        }
        assert!(!allows("r.example.com", "r.example.com.other.example/cart"));
        assert!("*".parse::<ImageRegistry>().is_err() && "acme".parse::<ImageRegistry>().is_err());
    }
}
