//! Resolves the frames of dumps and traces with symbol files and mappings on this machine.

use std::{collections::HashSet, path::PathBuf};

use anyhow::{Context, Result};
use inquest_client::Progress;
use inquest_mappings::{LocalMappings, MappingFormat, Need};
use inquest_native::{Analysis, LocalSymbols, Missing};
use inquest_proto::v1::{Dump, dump::Data, report::Content};
use inquest_stacktrace::{Module, Trace};

/// Symbolizes frames, and warns once about each missing symbol file or mapping.
pub struct Symbolizer<'a> {
    symbols: LocalSymbols,
    mappings: LocalMappings,
    /// Whether the user gave any symbol file or mapping.
    pub(crate) has_files: bool,
    warnings: HashSet<String>,
    progress: &'a dyn Progress,
}

impl<'a> Symbolizer<'a> {
    /// Loads the symbol files and mappings at these paths, which may be directories.
    pub fn open(paths: &[PathBuf], progress: &'a dyn Progress) -> Result<Self> {
        let (mut symbols, mut mappings) = (LocalSymbols::default(), LocalMappings::default());
        for path in paths {
            let add = mappings.add(path).and_then(|has_mapping| match has_mapping && !path.is_dir() {
                true => Ok(()),
                false => symbols.add(path),
            });
            add.with_context(|| format!("cannot use the symbols in {}", path.display()))?;
        }
        Ok(Self { symbols, mappings, has_files: !paths.is_empty(), warnings: HashSet::new(), progress })
    }

    /// Unwinds a dump. `name` identifies the dump in warnings.
    pub(crate) fn unwind(&mut self, name: &str, dump: &[u8]) -> Result<Analysis> {
        let analysis = inquest_native::unwind(dump, &self.symbols)?;
        analysis.problems.iter().for_each(|problem| self.progress.note(&format!("{name}: {problem}")));
        Ok(self.warn_about_missing(analysis))
    }

    /// Resolves a trace's addresses, and applies source maps and ProGuard mappings.
    pub(crate) fn symbolize(&mut self, trace: Trace) -> Analysis {
        let analysis = inquest_native::symbolicate(trace, &self.symbols);
        let Analysis { trace, attributes, mut missing, problems } = self.warn_about_missing(analysis);
        let (mut found, mut unmet) = (Vec::new(), Vec::new());
        for need in inquest_mappings::needs(&trace) {
            match self.mappings.find(&need) {
                Some(mapping) => found.push(mapping),
                None => unmet.extend(need.is_evident.then_some(need)),
            }
        }
        self.mappings.take_problems().into_iter().for_each(|problem| self.warn_once(problem));
        for need in unmet {
            self.warn_once(format!("no {need}; {}", advice_for(&need)));
            let module = Module { path: need.module().into(), ..Module::default() };
            missing.push(Missing { module, id: need.debug_id });
        }
        Analysis { trace: inquest_mappings::apply(trace, &found), attributes, missing, problems }
    }

    /// Returns the content to send for a dump, and the trace that the server will derive from that content.
    pub(crate) fn prepare_dump(&mut self, name: &str, dump: &[u8]) -> Result<(Content, Analysis)> {
        let minidump = inquest_native::portable(dump, &self.symbols)?;
        let analysis = self.unwind(name, dump)?;
        Ok((Content::Dump(Dump { data: Some(Data::Content(minidump)), ..Dump::default() }), analysis))
    }

    fn warn_about_missing(&mut self, analysis: Analysis) -> Analysis {
        self.symbols.take_problems().iter().for_each(|problem| self.progress.note(problem));
        for missing in &analysis.missing {
            let advice = match missing.id {
                Some(_) => "give them with --symbols PATH",
                None => "symbols are matched by build id alone",
            };
            self.warn_once(format!("no symbols for {missing}; {advice}"));
        }
        analysis
    }

    fn warn_once(&mut self, line: String) {
        if self.warnings.insert(line.clone()) {
            self.progress.note(&line);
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
