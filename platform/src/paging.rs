//! Page sizes and page tokens of list calls.

use std::cmp::Reverse;

use inquest_proto::Timestamp;
use tonic::Status;

use crate::invalid_field;

const DEFAULT_SIZE: usize = 50;
const MAX_SIZE: usize = 1000;
/// Keeps a page below the 4 MiB that gRPC clients accept by default.
pub(crate) const MAX_BYTES: usize = 3 << 20;

/// The part of a list that a request asks for.
#[derive(Debug, Clone, Copy)]
pub struct Page {
    offset: usize,
    size: usize,
}

impl Page {
    pub fn new(page_size: i32, page_token: &str) -> Result<Self, Status> {
        let size = match usize::try_from(page_size) {
            Ok(0) => DEFAULT_SIZE,
            Ok(size) => size.min(MAX_SIZE),
            Err(_) => return Err(invalid_field("page_size", "must not be negative")),
        };
        let offset = if page_token.is_empty() { Some(0) } else { offset_of(page_token) };
        let offset = offset.ok_or_else(|| invalid_field("page_token", "was not issued by this server"))?;
        Ok(Self { offset, size })
    }

    pub fn is_first(self) -> bool {
        self.offset == 0
    }

    /// How many items come before the next page.
    pub fn end(self) -> usize {
        self.offset + self.size
    }

    /// The items of this page, and the token of the next one, which is empty after the last.
    pub fn cut<M: prost::Message>(self, all: impl IntoIterator<Item = M>) -> (Vec<M>, String) {
        let Ok(page) = self.cut_with(all, Ok::<_, std::convert::Infallible>);
        page
    }

    /// Like [`Page::cut`], but calls `load` only for the items on the page.
    pub fn cut_with<T, M: prost::Message, E>(
        self,
        all: impl IntoIterator<Item = T>,
        mut load: impl FnMut(T) -> Result<M, E>,
    ) -> Result<(Vec<M>, String), E> {
        let (mut page, mut bytes) = (Vec::new(), 0);
        for item in all.into_iter().skip(self.offset) {
            if page.len() == self.size || bytes > MAX_BYTES {
                let next = token_of(self.offset + page.len());
                return Ok((page, next));
            }
            let item = load(item)?;
            bytes += item.encoded_len();
            page.push(item);
        }
        Ok((page, String::new()))
    }
}

/// A sort key that puts later times first.
pub fn newest_first(time: Option<Timestamp>) -> Reverse<Option<(i64, i32)>> {
    Reverse(time.map(|time| (time.seconds, time.nanos)))
}

pub(crate) fn token_of(offset: usize) -> String {
    format!("p{offset:x}")
}

pub(crate) fn offset_of(token: &str) -> Option<usize> {
    u32::from_str_radix(token.strip_prefix('p')?, 16).ok().map(|offset| offset as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_cover_a_list_once() {
        let (first, token) = Page::new(3, "").unwrap().cut(0..6u32);
        let (second, end) = Page::new(3, &token).unwrap().cut(0..6u32);
        assert_eq!((first, second, end.as_str()), (vec![0, 1, 2], vec![3, 4, 5], ""));
    }

    #[test]
    fn large_items_make_short_pages() {
        let (page, token) = Page::new(10, "").unwrap().cut(vec![vec![0u8; 900_000]; 10]);
        assert_eq!((page.len(), token.as_str()), (4, "p4"));
    }

    #[test]
    fn bad_requests_name_the_field() {
        assert!(Page::new(-1, "").unwrap_err().message().starts_with("page_size"));
        assert!(Page::new(1, "next").unwrap_err().message().starts_with("page_token"));
    }
}
