//! Splits a `multipart/form-data` body that is already in memory.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use multer::Multipart;

use crate::{ReadError, limits};

#[derive(Default)]
pub struct Part {
    pub name: String,
    pub file_name: Option<String>,
    pub content: Bytes,
    /// Whether the body ends or is damaged within this part. The part is then the last one, and has no content.
    pub is_truncated: bool,
}

/// Splits a form into its parts. The body is taken by value so that it is freed as soon as multer has copied it.
pub fn parts(content_type: &str, body: Bytes) -> Result<Vec<Part>, ReadError> {
    let boundary = multer::parse_boundary(content_type).map_err(malformed)?;
    let form = Multipart::new(stream::iter([Ok::<_, Infallible>(body)]), boundary);
    // The whole body is available, so multer never waits for more.
    read_parts(form).now_or_never().unwrap_or_else(|| Err(malformed(multer::Error::IncompleteStream)))
}

async fn read_parts(mut form: Multipart<'_>) -> Result<Vec<Part>, ReadError> {
    let mut parts: Vec<Part> = Vec::new();
    while parts.last().is_none_or(|last| !last.is_truncated) {
        let part = match form.next_field().await {
            Ok(Some(mut field)) => {
                // With the whole body buffered, the first chunk is the whole field. `Field::bytes` would copy it.
                let content = field.chunk().await;
                Part {
                    name: field.name().unwrap_or_default().to_owned(),
                    file_name: field.file_name().map(str::to_owned),
                    is_truncated: content.is_err(),
                    content: content.ok().flatten().unwrap_or_default(),
                }
            }
            Ok(None) => break,
            Err(error) if parts.is_empty() => return Err(malformed(error)),
            Err(_) => Part { is_truncated: true, ..Part::default() },
        };
        parts.push(part);
        limits::check_count("parts in the form", parts.len(), limits::PARTS)?;
    }
    Ok(parts)
}

fn malformed(error: multer::Error) -> ReadError {
    ReadError::malformed("the form", error)
}
