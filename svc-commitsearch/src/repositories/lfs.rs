//! Downloads objects through the batch API of Git LFS.
//!
//! The `git-lfs` program is not used, because it follows any URL from `.lfsconfig`, a server's response or a redirect.
//! This client checks each of those URLs against the operator's list before requesting it.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use inquest_commitsearch_engine::{LfsObject, Remote};
use inquest_platform::outbound::AGENT;
use serde::Deserialize;
use serde_json::json;
use ureq::http::{Method, Request, header};
use url::Url;

use crate::Error;

const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
/// Servers refuse larger batches.
const MAX_BATCH_OBJECTS: usize = 100;
const MAX_ANSWER_BYTES: u64 = 4 << 20;
const MAX_REDIRECTS: usize = 3;
const MAX_MESSAGE_CHARACTERS: usize = 200;
/// The timeouts for the start of a server's response, and for a whole download.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) struct Client<'a> {
    /// The git repository, or the LFS server itself if `is_configured` is set.
    pub(super) remote: &'a Remote,
    pub(super) is_configured: bool,
    pub(super) is_listed: &'a dyn Fn(&Url) -> bool,
    /// The directory that stores downloaded objects.
    pub(super) store: PathBuf,
}

/// A URL and the headers to send to it. Both may contain secrets.
#[derive(Deserialize)]
struct Link {
    #[serde(default)]
    href: String,
    #[serde(default)]
    header: Option<HashMap<String, String>>,
}

#[derive(Deserialize)]
struct Batch {
    objects: Vec<BatchObject>,
}

#[derive(Deserialize)]
struct BatchObject {
    oid: String,
    /// Whether the link works without the repository's credentials.
    authenticated: Option<bool>,
    actions: Option<Actions>,
    error: Option<ObjectError>,
}

#[derive(Deserialize)]
struct Actions {
    download: Option<Link>,
}

#[derive(Deserialize)]
struct ObjectError {
    message: String,
}

impl Client<'_> {
    /// Returns a file or an error for each object. Objects that are already stored are not downloaded again.
    pub(super) fn download(&self, objects: &[LfsObject]) -> Result<Vec<Result<PathBuf, String>>, String> {
        // Check the host even for stored objects, so that removing a host from the list takes effect immediately.
        self.check(self.remote.url())?;
        let missing: Vec<&LfsObject> =
            objects.iter().filter(|it| it.read(&it.path_in(&self.store)).is_none()).collect();
        let mut failures = HashMap::new();
        for batch in missing.chunks(MAX_BATCH_OBJECTS) {
            let offers = self.request_batch(batch)?;
            for &object in batch {
                let offer = offers.iter().find(|offer| offer.oid == object.oid());
                failures.extend(self.save(object, offer).err().map(|reason| (object, reason)));
            }
        }
        let result = |object: &LfsObject| {
            failures.get(object).cloned().map_or_else(|| Ok(object.path_in(&self.store)), Err)
        };
        Ok(objects.iter().map(result).collect())
    }

    fn request_batch(&self, objects: &[&LfsObject]) -> Result<Vec<BatchObject>, String> {
        let mut link = self.endpoint()?;
        link.href = format!("{}/objects/batch", link.href.trim_end_matches('/'));
        let objects: Vec<_> =
            objects.iter().map(|it| json!({ "oid": it.oid(), "size": it.size() })).collect();
        let body = json!({ "operation": "download", "transfers": ["basic"], "objects": objects }).to_string();
        let answer = self.request(&link, true, Some(&body))?.take(MAX_ANSWER_BYTES);
        let batch: Batch = serde_json::from_reader(io::BufReader::new(answer))
            .map_err(|_| format!("{} does not answer like a Git LFS server", self.remote))?;
        Ok(batch.objects)
    }

    /// Finds the LFS server in the same way as git-lfs.
    fn endpoint(&self) -> Result<Link, String> {
        let url = self.remote.url();
        let is_http = url.scheme().starts_with("http");
        let base = match is_http {
            true => url.to_string(),
            false => format!("https://{}{}", url.host_str().unwrap_or_default(), url.path()),
        };
        let base = base.trim_end_matches('/');
        let href = if self.is_configured && is_http {
            base.to_owned()
        } else {
            format!("{}.git/info/lfs", base.trim_end_matches(".git"))
        };
        // A server without `git-lfs-authenticate` may still serve public objects over HTTPS.
        let from_ssh =
            self.remote.authenticate_lfs().and_then(|answer| serde_json::from_slice::<Link>(&answer).ok());
        Ok(match from_ssh {
            Some(from_ssh) if from_ssh.href.is_empty() => Link { href, ..from_ssh },
            Some(from_ssh) => from_ssh,
            None => Link { href, header: None },
        })
    }

    fn save(&self, object: &LfsObject, offer: Option<&BatchObject>) -> Result<(), String> {
        let Some((offer, link)) =
            offer.and_then(|offer| Some((offer, offer.actions.as_ref()?.download.as_ref()?)))
        else {
            let message = offer.and_then(|offer| offer.error.as_ref()).map_or("", |error| &error.message);
            let message: String = message.chars().take(MAX_MESSAGE_CHARACTERS).collect();
            return Err(format!("the LFS server does not offer it: {message}")
                .trim_end_matches([':', ' '])
                .to_owned());
        };
        let mut content = self.request(link, offer.authenticated != Some(true), None)?.take(object.size());
        let path = object.path_in(&self.store);
        let directory = path.parent().unwrap_or(&self.store);
        let unwritable = |cause: io::Error| format!("it cannot be stored: {cause}");
        let mut file = fs::create_dir_all(directory)
            .and_then(|()| tempfile::NamedTempFile::new_in(directory))
            .map_err(unwritable)?;
        io::copy(&mut content, &mut file).map_err(|cause| format!("its download failed: {cause}"))?;
        object.read(file.path()).ok_or("the LFS server sent content that does not match its hash")?;
        file.persist(&path).map(drop).map_err(|error| unwritable(error.error))
    }

    /// Sends a POST request with `body`, or a GET request if there is none. Redirects are followed only to listed
    /// hosts, and headers and credentials are never sent to another origin.
    fn request(
        &self,
        link: &Link,
        with_credentials: bool,
        body: Option<&str>,
    ) -> Result<impl Read + use<>, String> {
        let first = Url::parse(&link.href).map_err(|_| "the LFS server gave a malformed URL")?;
        let mut url = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            self.check(&url)?;
            let shown_url = without_secrets(&url);
            let mut request = Request::builder().uri(url.as_str());
            if body.is_some() {
                request = request
                    .method(Method::POST)
                    .header(header::ACCEPT, MEDIA_TYPE)
                    .header(header::CONTENT_TYPE, MEDIA_TYPE);
            }
            for (name, value) in link.header.iter().flatten().filter(|_| url.origin() == first.origin()) {
                request = request.header(name, value);
            }
            let has_own =
                request.headers_ref().is_some_and(|headers| headers.contains_key(header::AUTHORIZATION));
            if let Some((user, password)) =
                self.remote.credentials_for(&url).filter(|_| with_credentials && !has_own)
            {
                let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
                request = request.header(header::AUTHORIZATION, basic);
            }
            let answer = match body {
                Some(body) => request.body(body).map(send),
                None => request.body(()).map(send),
            };
            let answer = answer.map_err(|_| "the LFS server gave a malformed header")?;
            let answer = answer.map_err(|error| match error {
                ureq::Error::Io(_)
                | ureq::Error::Timeout(_)
                | ureq::Error::HostNotFound
                | ureq::Error::Rustls(_) => {
                    format!("{shown_url} cannot be reached: {error}")
                }
                _ => format!("{shown_url} cannot be reached, or does not speak HTTP"),
            })?;
            let location =
                answer.headers().get(header::LOCATION).and_then(|it| url.join(it.to_str().ok()?).ok());
            match (answer.status(), location) {
                (status, _) if status.is_success() => return Ok(answer.into_body().into_reader()),
                (status, Some(location)) if status.is_redirection() => url = location,
                (status, _) => return Err(format!("{shown_url} answered with status {}", status.as_u16())),
            }
        }
        Err(format!("{} redirects more than {MAX_REDIRECTS} times", without_secrets(&first)))
    }

    fn check(&self, url: &Url) -> Result<(), String> {
        if (self.is_listed)(url) { Ok(()) } else { Err(Error::HostNotListed(without_secrets(url)).explain()) }
    }
}

fn send(request: Request<impl ureq::AsSendBody>) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
    let request = AGENT.configure_request(request).timeout_global(Some(DOWNLOAD_TIMEOUT));
    AGENT.run(
        request.timeout_connect(Some(ANSWER_TIMEOUT)).timeout_recv_response(Some(ANSWER_TIMEOUT)).build(),
    )
}

/// Formats a URL without its credentials and its query, which often contains a signature.
fn without_secrets(url: &Url) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}://{}{port}{}", url.scheme(), url.host_str().unwrap_or_default(), url.path())
}
