//! The mappings that a user names on the command line.

use std::{cell::OnceCell, io, path::Path, sync::Arc};

use crate::{Artifacts, Found, Mapping, MappingError, MappingFile, MappingFormat, Need, url::Location};

#[derive(Default)]
pub struct LocalMappings {
    files: Vec<LocalFile>,
    problems: Vec<String>,
}

struct LocalFile {
    name: String,
    file: MappingFile,
    location: Location,
    converted: OnceCell<Result<Arc<Mapping>, MappingError>>,
}

impl LocalMappings {
    /// Adds a mapping, or all mappings below a directory, and returns whether there was any. An unusable file in a
    /// directory is recorded as a problem instead of causing an error.
    pub fn add(&mut self, path: &Path) -> io::Result<bool> {
        let mut has_any = false;
        for (name, file) in Artifacts::on_disk(path, "~")? {
            match file {
                Ok(file) => {
                    has_any = true;
                    let is_same = |it: &LocalFile| {
                        (&it.file.url, &it.file.content) == (&file.url, &file.content)
                            && it.file.debug_id == file.debug_id
                    };
                    if !self.files.iter().any(is_same) {
                        let location = Location::parse(&file.url);
                        self.files.push(LocalFile { name, file, location, converted: OnceCell::new() });
                    }
                }
                Err(MappingError::NotAMapping) => {}
                Err(error) if path.is_dir() => self.problems.push(format!("{name}: {error}")),
                Err(error) => return Err(io::Error::other(error)),
            }
        }
        Ok(has_any)
    }

    /// Returns and clears the messages about files that could not be used.
    pub fn take_problems(&mut self) -> Vec<String> {
        std::mem::take(&mut self.problems)
    }

    /// Finds the mapping that has the needed debug id. Failing that, it uses the only ProGuard mapping, or the source
    /// map whose script shares the longest path suffix with the frame's.
    pub fn find(&mut self, need: &Need) -> Option<Found> {
        let of_format = || self.files.iter().filter(|known| known.file.format == need.format);
        let by_id = of_format().find(|known| need.debug_id.is_some() && known.file.debug_id == need.debug_id);
        let chosen = by_id.map(Ok).or_else(|| {
            let script = Location::parse(&need.script);
            let similarity = |known: &LocalFile| match need.format {
                MappingFormat::SourceMap => known.location.common_end(&script),
                MappingFormat::Proguard => 1,
            };
            let may_fit = || of_format().filter(|it| need.debug_id.is_none() || it.file.debug_id.is_none());
            let best = may_fit().map(similarity).max().filter(|best| *best > 0)?;
            let mut closest = may_fit().filter(|known| similarity(known) == best);
            let first = closest.next()?;
            Some(closest.next().map_or(Ok(first), |second| {
                Err(format!(
                    "{} and {} may both be the {need}; give only one of them",
                    first.name, second.name
                ))
            }))
        })?;
        let mapping = chosen.and_then(|known| {
            let converted =
                known.converted.get_or_init(|| Mapping::convert(&known.file.content).map(Arc::new));
            converted.clone().map_err(|error| format!("{}: {error}", known.name))
        });
        mapping.map(|mapping| Found { need: need.clone(), mapping }).map_err(|it| self.problems.push(it)).ok()
    }
}
