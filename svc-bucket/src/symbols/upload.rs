//! Validates an uploaded file, and builds the records under which it is stored.

use inquest_mappings::{Mapping, MappingFormat, release_id};
use inquest_native::{SymbolFormat, SymbolId, Symbols};
use inquest_platform::{ids, invalid_field};
use inquest_proto::{
    names::{ProjectName, checked_id},
    v1::{Blob, SymbolFile, SymbolRelease},
};
use inquest_stacktrace::MAX_FIELD_BYTES;
use tonic::Status;

use super::catalog::COLLECTION;
use crate::{Service, present};

/// Converts the content, which may be slow, and returns at least one record. `given` holds the fields that the caller
/// supplied.
pub(super) fn describe(
    service: &Service,
    project: &ProjectName,
    given: SymbolFile,
    blob: Blob,
    content: &[u8],
) -> Result<Vec<SymbolFile>, Status> {
    let unusable = |error: &dyn std::error::Error| invalid_field("symbol_file.blob", error);
    let common = SymbolFile {
        blob: Some(blob.clone()),
        file_name: given.file_name,
        create_time: present::time(service.now()),
        ..SymbolFile::default()
    };
    if SymbolFormat::of(content).is_some() || MappingFormat::of(content).is_none() {
        let symbols = service.symbols.native.get_or_convert(&blob.name, || Symbols::convert(content));
        let found = symbols.map_err(|error| unusable(&error))?.file().clone();
        let file = SymbolFile {
            build_id: found.build_id,
            format: found.format.name().into(),
            cpu: found.cpu.into(),
            has_debug_info: found.has_debug_info,
            has_unwind_tables: found.has_unwind_tables,
            ..common
        };
        return Ok(vec![with_name(project, found.id, file)]);
    }

    let mapping = service.symbols.mappings.get_or_convert(&blob.name, || Mapping::convert(content));
    let mapping = mapping.map_err(|error| unusable(&error))?;
    let common = SymbolFile { format: mapping.format().name().into(), has_debug_info: true, ..common };
    let debug_id = match given.debug_id.as_str() {
        "" => mapping.debug_id(),
        id => Some(
            SymbolId::of_uuid(id).ok_or_else(|| invalid_field("symbol_file.debug_id", "is not a UUID"))?,
        ),
    };
    let mut files = Vec::from_iter(debug_id.map(|id| with_name(project, id, common.clone())));
    if let Some(release) = given.release {
        let release = checked_release(release, mapping.format())?;
        let id = release_id(&release.version, &release.url);
        files.push(with_name(project, id, SymbolFile { release: Some(release), ..common }));
    }
    if files.is_empty() {
        let problem = "the source map has no debug id, so no report can be matched to it; \
                       give its release, or add ids with `sentry-cli sourcemaps inject`";
        return Err(invalid_field("symbol_file.release", problem));
    }
    Ok(files)
}

fn with_name(project: &ProjectName, id: SymbolId, file: SymbolFile) -> SymbolFile {
    let mut parts = vec![file.blob.as_ref().map_or("", |blob| &blob.name)];
    parts.extend(file.release.iter().flat_map(|it| [&*it.program, &it.version, &it.dist, &it.url]));
    let name = project.child(COLLECTION, &format!("{id}_{}", ids::derived(&parts)));
    SymbolFile { name, debug_id: id.to_string(), ..file }
}

fn checked_release(given: SymbolRelease, format: MappingFormat) -> Result<SymbolRelease, Status> {
    let id = |field: &str, what, text: &str| {
        checked_id(what, text.trim())
            .map_err(|error| invalid_field(&format!("symbol_file.release.{field}"), error))
    };
    let optional =
        |field, what, text: &str| if text.is_empty() { Ok(String::new()) } else { id(field, what, text) };
    let url = match format {
        MappingFormat::Proguard => String::new(),
        MappingFormat::SourceMap if (1..=MAX_FIELD_BYTES).contains(&given.url.len()) => given.url,
        MappingFormat::SourceMap => {
            let problem = format!("must be the script's URL, with 1 to {MAX_FIELD_BYTES} bytes");
            return Err(invalid_field("symbol_file.release.url", problem));
        }
    };
    Ok(SymbolRelease {
        program: optional("program", "a program's name", &given.program)?,
        version: id("version", "a version", &given.version)?,
        dist: optional("dist", "a dist", &given.dist)?,
        url,
    })
}
