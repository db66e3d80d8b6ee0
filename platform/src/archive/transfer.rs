//! Takes a service's archives into a backup, and a replica's share of them out of it.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use inquest_proto::internal::v1::{ArchiveFile, Item, Record, item::Kind};

use super::{
    FOLDER, note_damage,
    part::{Found, HEADER_BYTES, Move, Part, unless_gone},
};
use crate::{DamageLog, Error, Result, folder};

pub(crate) fn export(
    service: &Path,
    damage: &DamageLog,
    send: &mut impl FnMut(Item) -> Result<()>,
) -> Result<()> {
    let all = service.join(FOLDER);
    for entry in unless_gone(fs::read_dir(&all)).map_err(Error::io("list", &all))?.into_iter().flatten() {
        let entry = entry.map_err(Error::io("list", &all))?;
        let (archive, folder) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
        for part in Part::list(&folder).map_err(Error::io("list", &folder))? {
            // Every replica hears of every file, so that none gives its number to a new one.
            let file = ArchiveFile { archive: archive.clone(), number: part.number, day: part.day };
            send(Item { partition: None, kind: Some(Kind::ArchiveFile(file)) })?;
            if !export_records(part, &folder, send)? {
                note_damage(damage, &part.path(&folder));
                send(Item {
                    partition: None,
                    kind: Some(Kind::Omitted(part.path(&folder).display().to_string())),
                })?;
            }
        }
    }
    Ok(())
}

/// Sends every record that can be read, and says whether the file is undamaged. A torn end is no damage.
fn export_records(part: Part, folder: &Path, send: &mut impl FnMut(Item) -> Result<()>) -> Result<bool> {
    let path = part.path(folder);
    let index = unless_gone(fs::read(part.index_path(folder))).map_err(Error::io("read beside", &path))?;
    let Some(file) = unless_gone(File::open(&path)).map_err(Error::io("read", &path))? else {
        return Ok(true);
    };
    let mut copy = |old: u32, now: u32| -> Result<Option<usize>> {
        let Found::Record { partition, record: value } =
            part.read_at(&file, now).map_err(Error::io("read", &path))?
        else {
            return Ok(None);
        };
        let (bytes, record) = (value.len(), Record { key: old.to_be_bytes().into(), value });
        send(Item { partition: Some(partition.into()), kind: Some(Kind::Archived(record)) })
            .map(|()| Some(bytes))
    };
    let mut is_whole = true;
    if part.is_packed {
        for [old, now] in index.unwrap_or_default().as_chunks::<4>().0.as_chunks::<2>().0 {
            is_whole &= copy(u32::from_be_bytes(*old), u32::from_be_bytes(*now))?.is_some();
        }
    } else {
        // After damage, the next record is sought byte by byte.
        let (mut offset, mut last_end) = (0, 0);
        while u64::from(offset) < part.bytes {
            let Some(bytes) = copy(offset, offset)? else {
                offset += 1;
                continue;
            };
            is_whole &= offset == last_end;
            offset += (HEADER_BYTES + bytes) as u32;
            last_end = offset;
        }
    }
    Ok(is_whole)
}

/// Writes archives into a new folder of a service. Shares of one file may come from several replicas.
pub(crate) struct Importer {
    all: PathBuf,
    files: BTreeMap<(PathBuf, u64), (Part, Vec<Move>)>,
    open: Option<((PathBuf, u64), BufWriter<File>)>,
}

impl Importer {
    pub(crate) fn new(service: &Path) -> Self {
        Self { all: service.join(FOLDER), files: BTreeMap::new(), open: None }
    }

    pub(crate) fn begin_file(&mut self, ArchiveFile { archive, number, day }: ArchiveFile) -> Result<()> {
        if archive.is_empty() || !archive.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-') {
            return Err(Error::Corrupt(format!("{archive:?} is no name of an archive")));
        }
        self.close_file()?;
        let id = (self.all.join(archive), number);
        folder::create(&id.0)?;
        let (part, _) = self.files.entry(id.clone()).or_insert((Part::new(number, day), Vec::new()));
        self.open = Some((id.clone(), part.create(&id.0)?));
        Ok(())
    }

    pub(crate) fn add(&mut self, partition: u8, Record { key, value }: Record) -> Result<()> {
        let target = self.open.as_mut().and_then(|(id, writer)| Some((self.files.get_mut(id)?, writer)));
        let (Some(((part, moves), writer)), Ok(old)) = (target, key.try_into()) else {
            return Err(Error::Corrupt("a record of an archive has no place".into()));
        };
        moves.push([old, (part.bytes as u32).to_be_bytes()]);
        part.append(writer, partition, &value).map_err(Error::io("write to", &self.all))
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.close_file()?;
        self.files.into_iter().try_for_each(|((folder, _), (part, mut moves))| {
            moves.sort_unstable();
            folder::write_atomically(&part.index_path(&folder), moves.as_flattened().as_flattened())
        })
    }

    fn close_file(&mut self) -> Result<()> {
        let Some(((folder, _), mut writer)) = self.open.take() else { return Ok(()) };
        writer.flush().and_then(|()| writer.get_ref().sync_data()).map_err(Error::io("write to", &folder))
    }
}
