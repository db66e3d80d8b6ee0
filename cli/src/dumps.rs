//! Users' minidumps and core files, and the symbols and mappings that name their frames.

use std::{
    collections::HashSet,
    io::{self, BufRead, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use flate2::bufread::MultiGzDecoder;
use inquest_mappings::{LocalMappings, MappingFormat, Need};
use inquest_native::{Analysis, DumpFormat, FileBytes, LocalSymbols, MAX_DUMP_BYTES, Missing};
use inquest_proto::v1::{Dump, dump::Data, report::Content};
use inquest_stacktrace::{Frame, Module, Trace, file_name};
use serde_json::{Value, json};

use crate::{
    given, input,
    output::{note, plain},
};

#[derive(clap::Args)]
pub(crate) struct SymbolArgs {
    /// An unstripped executable, a debug file, a PDB, a dSYM, a Breakpad file, a source map or a ProGuard
    /// mapping, or a directory of them; repeat it for more
    #[arg(long, value_name = "PATH")]
    symbols: Vec<PathBuf>,
}

/// Names frames, and says once what it lacks.
pub(crate) struct Symbolizer {
    symbols: LocalSymbols,
    mappings: LocalMappings,
    told: HashSet<String>,
}

impl SymbolArgs {
    pub(crate) fn are_given(&self) -> bool {
        !self.symbols.is_empty()
    }

    pub(crate) fn open(&self) -> Result<Symbolizer> {
        let (mut symbols, mut mappings) = (LocalSymbols::default(), LocalMappings::default());
        for path in &self.symbols {
            let add = mappings.add(path).and_then(|has_mapping| match has_mapping && !path.is_dir() {
                true => Ok(()),
                false => symbols.add(path),
            });
            add.with_context(|| format!("cannot use the symbols in {}", path.display()))?;
        }
        Ok(Symbolizer { symbols, mappings, told: HashSet::new() })
    }
}

impl Symbolizer {
    pub(crate) fn unwind(&mut self, name: &str, dump: &[u8]) -> Result<Analysis> {
        let analysis = inquest_native::unwind(dump, &self.symbols)?;
        analysis.problems.iter().for_each(|problem| note(format_args!("{}: {problem}", plain(name))));
        Ok(self.tell_missing(analysis))
    }

    pub(crate) fn name(&mut self, trace: Trace) -> Analysis {
        let analysis = inquest_native::symbolicate(trace, &self.symbols);
        let Analysis { trace, attributes, mut missing, problems } = self.tell_missing(analysis);
        let (mut found, mut unmet) = (Vec::new(), Vec::new());
        for need in inquest_mappings::needs(&trace) {
            match self.mappings.find(&need) {
                Some(mapping) => found.push(mapping),
                None => unmet.extend(need.is_evident.then_some(need)),
            }
        }
        self.mappings.take_problems().into_iter().for_each(|problem| self.tell(problem));
        for need in unmet {
            self.tell(format!("no {need}; {}", advice_for(&need)));
            let module = Module { path: need.module().into(), ..Module::default() };
            missing.push(Missing { module, id: need.debug_id });
        }
        Analysis { trace: inquest_mappings::apply(trace, &found), attributes, missing, problems }
    }

    /// What is sent for a dump, and the trace that the server will make of it.
    pub(crate) fn prepare(&mut self, name: &str, dump: &[u8]) -> Result<(Content, Analysis)> {
        let minidump = inquest_native::portable(dump, &self.symbols)?;
        let analysis = self.unwind(name, dump)?;
        Ok((Content::Dump(Dump { data: Some(Data::Content(minidump)), ..Dump::default() }), analysis))
    }

    fn tell_missing(&mut self, analysis: Analysis) -> Analysis {
        self.symbols.take_problems().iter().for_each(|problem| note(plain(problem)));
        for missing in &analysis.missing {
            let advice = match missing.id {
                Some(_) => "give them with --symbols PATH",
                None => "symbols are matched by build id alone",
            };
            self.tell(format!("no symbols for {missing}; {advice}"));
        }
        analysis
    }

    fn tell(&mut self, line: String) {
        if self.told.insert(line.clone()) {
            note(plain(&line));
        }
    }
}

fn advice_for(need: &Need) -> String {
    match need.debug_id.filter(|_| need.format == MappingFormat::Proguard) {
        Some(id) => {
            format!("give it with --symbols PATH, and name it {id}.txt if the build has chosen that id")
        }
        None => "give it with --symbols PATH".into(),
    }
}

/// A file's content if it is a dump. Otherwise it is left unread.
pub(crate) fn read(path: &Path) -> Option<Result<FileBytes>> {
    let bytes = if input::is_stdin(path) {
        read_stdin()?
    } else {
        DumpFormat::of_file(path)?;
        inquest_native::read_file(path).map_err(Into::into)
    };
    Some(bytes.with_context(|| format!("cannot read {}", input::describe(path))))
}

fn read_stdin() -> Option<Result<FileBytes>> {
    let mut stdin = io::stdin().lock();
    let start = stdin.fill_buf().ok()?;
    let mut unpacked = [0; 32];
    let bytes = if DumpFormat::of(start).is_some() {
        given::read_bytes(stdin, MAX_DUMP_BYTES)
    } else {
        MultiGzDecoder::new(start).read_exact(&mut unpacked).ok().and_then(|()| DumpFormat::of(&unpacked))?;
        given::read_bytes(MultiGzDecoder::new(stdin), MAX_DUMP_BYTES)
    };
    Some(bytes.map(FileBytes::from_vec))
}

/// The name to report under, for want of one that the user gives.
pub(crate) fn program_name(executable: &str) -> String {
    inquest_proto::names::checked_id("", file_name(executable).trim()).unwrap_or_else(|_| "program".into())
}

/// The value of the key `missing_symbols`.
pub(crate) fn missing_json(missing: &[Missing]) -> Vec<Value> {
    let describe = |Missing { module, id }: &Missing| json!({"module": module.path, "buildId": module.build_id, "debugId": id.map(|id| id.to_string())});
    missing.iter().map(describe).collect()
}

/// The value of the key `frames`.
pub(crate) fn frames_json(frames: &[Frame]) -> Vec<Value> {
    let describe = |Frame { function, file, line, module, offset, inlined, unwound, .. }: &Frame| {
        json!({
            "function": function, "file": file, "line": line, "module": module,
            "offset": offset, "inlined": inlined, "unwound": unwound,
        })
    };
    frames.iter().map(describe).collect()
}
