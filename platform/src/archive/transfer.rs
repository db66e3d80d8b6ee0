//! Exports a service's archives to a backup, and imports one replica's records from a backup.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use inquest_proto::internal::v1::{ArchiveFile, Item, Record, item::Kind};

use super::{
    DIRECTORY,
    part::{Move, Part, Stored, ignore_not_found, note_damage},
};
use crate::{DamageLog, Error, Result, directory};

pub(crate) fn export(
    service: &Path,
    damage: &DamageLog,
    send: &mut impl FnMut(Item) -> Result<()>,
) -> Result<()> {
    let all = service.join(DIRECTORY);
    for entry in ignore_not_found(fs::read_dir(&all)).map_err(Error::io("list", &all))?.into_iter().flatten()
    {
        let entry = entry.map_err(Error::io("list", &all))?;
        let (archive, directory) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
        for part in Part::list(&directory).map_err(Error::io("list", &directory))? {
            // Every replica receives every file's number, so that no replica reuses the number for a new file.
            let file = ArchiveFile { archive: archive.clone(), number: part.number, day: part.day };
            send(Item { partition: None, kind: Some(Kind::ArchiveFile(file)) })?;
            if !export_records(part, &directory, send)? {
                note_damage(damage, &part.path(&directory));
                send(Item {
                    partition: None,
                    kind: Some(Kind::Omitted(part.path(&directory).display().to_string())),
                })?;
            }
        }
    }
    Ok(())
}

/// Sends every readable record, and returns whether the file is undamaged.
fn export_records(part: Part, directory: &Path, send: &mut impl FnMut(Item) -> Result<()>) -> Result<bool> {
    part.walk(directory, |Stored { original_offset, partition, record, .. }| {
        let record = Record { key: original_offset.to_be_bytes().into(), value: record };
        send(Item { partition: Some(partition.into()), kind: Some(Kind::Archived(record)) })
    })
}

/// Writes archives into a service's new directory. The records of one file may come from several replicas.
pub(crate) struct Importer {
    all: PathBuf,
    files: BTreeMap<(PathBuf, u64), (Part, Vec<Move>)>,
    open: Option<((PathBuf, u64), BufWriter<File>)>,
}

impl Importer {
    pub(crate) fn new(service: &Path) -> Self {
        Self { all: service.join(DIRECTORY), files: BTreeMap::new(), open: None }
    }

    pub(crate) fn begin_file(&mut self, ArchiveFile { archive, number, day }: ArchiveFile) -> Result<()> {
        if archive.is_empty() || !archive.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-') {
            return Err(Error::Corrupt(format!("{archive:?} is not a valid archive name")));
        }
        self.close_file()?;
        let id = (self.all.join(archive), number);
        directory::create(&id.0)?;
        let (part, _) = self.files.entry(id.clone()).or_insert((Part::new(number, day), Vec::new()));
        self.open = Some((id.clone(), part.create(&id.0)?));
        Ok(())
    }

    pub(crate) fn add(&mut self, partition: u8, Record { key, value }: Record) -> Result<()> {
        let target = self.open.as_mut().and_then(|(id, writer)| Some((self.files.get_mut(id)?, writer)));
        let (Some(((part, moves), writer)), Ok(old)) = (target, key.try_into()) else {
            return Err(Error::Corrupt("an archive record has no file or offset".into()));
        };
        moves.push([old, (part.bytes as u32).to_be_bytes()]);
        part.append(writer, partition, &value).map_err(Error::io("write to", &self.all))
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.close_file()?;
        self.files.into_iter().try_for_each(|((directory, _), (part, mut moves))| {
            moves.sort_unstable();
            directory::write_atomically(&part.index_path(&directory), moves.as_flattened().as_flattened())
        })
    }

    fn close_file(&mut self) -> Result<()> {
        let Some(((directory, _), mut writer)) = self.open.take() else { return Ok(()) };
        writer.flush().and_then(|()| writer.get_ref().sync_data()).map_err(Error::io("write to", &directory))
    }
}
