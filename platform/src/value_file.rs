//! Small files that hold one value. The value is written twice, each time with a checksum, so that damage to one copy
//! is detected and repaired.

use std::{
    fmt::Display,
    fs::{self, File},
    io::ErrorKind,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    str::FromStr,
};

use crate::{DamageLog, Error, Result, directory};

const WATERMARK_FILE: &str = "SYNCED";

pub(crate) fn write(path: &Path, value: impl Display) -> Result<()> {
    directory::write_atomically(path, encode(value).as_bytes())
}

/// Reads the value. Returns `None` if the file does not exist, and [`Error::Damaged`] if neither copy is readable.
pub(crate) fn read<T: FromStr + Display>(path: &Path, damage: &DamageLog) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.map_err(Error::io("read", path))?,
    };
    let (first, second) = bytes.split_at(bytes.len() / 2);
    let text = match (decode(first), decode(second)) {
        (Some(text), Some(_)) => text,
        (Some(text), None) | (None, Some(text)) => {
            damage.repaired(
                path,
                "One of the two copies of its value was damaged, and has been written again.",
            );
            write(path, text)?;
            text
        }
        // Format 1 stores the value once, without a checksum.
        (None, None) => str::from_utf8(&bytes).unwrap_or_default().trim(),
    };
    text.parse().map(Some).map_err(|_| Error::damaged(path, "neither copy of its value can be read"))
}

fn encode(value: impl Display) -> String {
    let text = value.to_string();
    format!("{text} {:08x}\n", crc32fast::hash(text.as_bytes())).repeat(2)
}

fn decode(line: &[u8]) -> Option<&str> {
    let (text, _) = str::from_utf8(line).ok()?.rsplit_once(' ')?;
    (encode(text).as_bytes() == line.repeat(2)).then_some(text)
}

/// The number of the last commit or message that is known to be on the disk.
///
/// It distinguishes a torn write, which was never acknowledged, from damage to acknowledged data. It is set after each
/// sync but is not synced itself. So after a power loss it may be too low, but it is never too high.
pub(crate) struct Watermark {
    file: File,
    path: PathBuf,
}

impl Watermark {
    /// Reads a directory's watermark. Returns `None` if it is missing or unreadable.
    pub(crate) fn read(directory: &Path, damage: &DamageLog) -> Result<Option<u64>> {
        match read(&directory.join(WATERMARK_FILE), damage) {
            Err(Error::Damaged { file, .. }) => {
                damage.repaired(&file, "It could not be read, and has been written again.");
                Ok(None)
            }
            read => read,
        }
    }

    pub(crate) fn create(directory: &Path, number: u64) -> Result<Self> {
        let path = directory.join(WATERMARK_FILE);
        write(&path, fixed_width(number))?;
        Ok(Self { file: File::options().write(true).open(&path).map_err(Error::io("open", &path))?, path })
    }

    pub(crate) fn set(&self, number: u64) -> Result<()> {
        self.file
            .write_all_at(encode(fixed_width(number)).as_bytes(), 0)
            .map_err(Error::io("write", &self.path))
    }
}

/// Pads the number, so that the file keeps its length and can be overwritten in one write.
fn fixed_width(number: u64) -> String {
    format!("{number:020}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flipped_bit_is_noted_and_none_changes_the_value() {
        let data = tempfile::tempdir().unwrap();
        let (path, damage) = (data.path().join("value"), DamageLog::of(data.path()));
        let whole = encode(1234).into_bytes();
        for bit in 0..whole.len() * 8 {
            let mut bytes = whole.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            fs::write(&path, bytes).unwrap();
            assert_eq!(read(&path, &damage).unwrap(), Some(1234), "bit {bit}");
            assert_eq!(damage.list().unwrap().len(), 1, "bit {bit}");
            assert_eq!(fs::read(&path).unwrap(), whole);
            damage.clear().unwrap();
        }
    }
}
