//! Reads little-endian fields with bounds checks, since the offsets come from untrusted files.

pub(crate) trait Fields {
    fn part(&self, start: u64, length: u64) -> Option<&[u8]>;

    fn array_at<const N: usize>(&self, offset: u64) -> Option<[u8; N]> {
        self.part(offset, N as u64)?.try_into().ok()
    }

    fn u16_at(&self, offset: u64) -> Option<u16> {
        self.array_at(offset).map(u16::from_le_bytes)
    }

    fn u32_at(&self, offset: u64) -> Option<u32> {
        self.array_at(offset).map(u32::from_le_bytes)
    }

    fn u64_at(&self, offset: u64) -> Option<u64> {
        self.array_at(offset).map(u64::from_le_bytes)
    }

    /// Reads a 32-bit offset or length.
    fn size_at(&self, offset: u64) -> Option<u64> {
        self.u32_at(offset).map(u64::from)
    }
}

impl Fields for [u8] {
    fn part(&self, start: u64, length: u64) -> Option<&[u8]> {
        self.get(usize::try_from(start).ok()?..usize::try_from(start.checked_add(length)?).ok()?)
    }
}

/// Returns the part of a range that lies within `bytes`.
pub(crate) fn available(bytes: &[u8], start: u64, length: u64) -> &[u8] {
    let start = start.min(bytes.len() as u64);
    &bytes[start as usize..start.saturating_add(length).min(bytes.len() as u64) as usize]
}

/// Returns the text before the first NUL.
pub(crate) fn c_string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}

pub(crate) fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}
