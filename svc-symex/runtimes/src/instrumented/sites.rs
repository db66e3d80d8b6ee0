//! Writes probes into a commit's files, and reads what they have recorded.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use inquest_manifest::Tree;
use inquest_source::Language;
use inquest_stacktrace::Frame;
use inquest_symex_calls::{ExecutedLines, Observation, ObservedComparison, Operand, TargetFailure};
use inquest_symex_syntax::{File, Probes, Site, instrument};

use crate::{Error, Source};

/// The size of the agents' tables of sites.
const MAX_SITES: usize = 1 << 20;
/// A feature is a site's number times this constant, plus a value for the range of its hit count.
const FEATURES_PER_SITE: u64 = 8;

/// The probe sites of one commit, indexed by site number.
#[derive(Default)]
pub(crate) struct Sites {
    all: Vec<Site>,
    /// The number of each file's first site and the file's path, sorted by that number.
    files: Vec<(usize, String)>,
    originals: HashMap<String, String>,
    /// The sites in the report's functions.
    near: BTreeSet<u32>,
    /// The sites of the report's lines, outermost first.
    chain: Vec<u32>,
}

impl Sites {
    /// Replaces a source file with an instrumented version of its original text. `finish` adds what the probes need,
    /// such as an import. A file that cannot be parsed is unchanged.
    pub(crate) fn add(
        &mut self,
        source: &mut Source,
        path: &str,
        probes: Probes,
        finish: impl Fn(String) -> String,
    ) -> Result<(), Error> {
        let text = self.originals.get(path).cloned().or_else(|| source.read(path));
        let Some(file) = text.and_then(|text| File::parse(Language::of(path, b"")?, text)) else {
            return Ok(());
        };
        let first = self.all.len();
        let text = instrument(&file, probes, &mut self.all);
        if self.all.len() == first || self.all.len() > MAX_SITES {
            self.all.truncate(first);
            return Ok(());
        }
        self.files.push((first, path.to_owned()));
        self.originals.insert(path.to_owned(), file.text().to_owned());
        source.write(path, finish(text))
    }

    /// Adds the sites of a file that was instrumented after compilation. They must arrive in the order of their
    /// numbers.
    pub(crate) fn add_compiled(&mut self, path: &str, sites: impl IntoIterator<Item = Site>) {
        self.files.push((self.all.len(), path.to_owned()));
        self.all.extend(sites);
    }

    fn of_file(&self, path: &str) -> Range<usize> {
        let end = |at: usize| self.files.get(at + 1).map_or(self.all.len(), |next| next.0);
        self.files.iter().rposition(|(_, file)| file == path).map_or(0..0, |at| self.files[at].0..end(at))
    }

    /// For each of the report's frames, returns the features of the statements that lead to its line. The last feature
    /// is the frame's own statement.
    pub(super) fn set_target(&mut self, target_failure: &TargetFailure) -> Vec<Vec<u64>> {
        let mut approaches = Vec::new();
        for (frame, location) in target_failure.production_frames() {
            let in_file = self.of_file(&frame.file).map(|number| (number, &self.all[number]));
            let statements =
                in_file.clone().filter_map(|(number, site)| Some((number, site, site.scope.as_ref()?)));
            let own = own_statement(frame, statements.clone().map(|(number, site, _)| (number, site)));
            let Some((own, (site, Some(scope)))) =
                own.map(|own| (own, (&self.all[own], &self.all[own].scope)))
            else {
                approaches.push(Vec::new());
                continue;
            };
            let in_function = statements.filter(|(_, _, other)| other.start == scope.start);
            let end = in_function.clone().map(|(_, _, other)| other.end).max().unwrap_or(scope.end);
            let leading =
                in_function.filter(|(number, _, other)| *number <= own && other.end >= site.span.end);
            approaches.push(leading.map(|(number, _, _)| number as u64 * FEATURES_PER_SITE).collect());
            self.near.extend(
                in_file.filter(|(_, it)| (scope.start..end).contains(&it.span.start)).map(|it| it.0 as u32),
            );
            if location.is_last {
                self.chain.insert(0, own as u32);
            }
        }
        approaches
    }

    pub(super) fn read(
        &self,
        hits: &[(u32, u8)],
        comparisons: &[(u32, Operand, Operand)],
        observation: &mut Observation,
    ) {
        for &(site, count) in hits {
            let feature = u64::from(site) * FEATURES_PER_SITE;
            observation.features.push(feature);
            // Loop counts matter only in the report's functions.
            if count > 1 && self.near.contains(&site) {
                observation.features.push(feature + u64::from(count - 1).ilog2().min(5) as u64 + 1);
            }
        }
        let has_run = |site: &&u32| hits.iter().any(|hit| hit.0 == **site);
        observation.depth = self.chain.iter().take_while(has_run).count() as u32;
        let mut gaps = BTreeMap::<u64, f64>::new();
        for (site, left, right) in comparisons.iter().cloned() {
            let is_near = self.near.contains(&site);
            if let (true, Operand::Number(left), Operand::Number(right)) = (is_near, &left, &right) {
                let gap = gaps.entry(u64::from(site) * FEATURES_PER_SITE).or_insert(f64::INFINITY);
                *gap = std::cmp::min_by(*gap, left - right, |a, b| a.abs().total_cmp(&b.abs()));
            }
            observation.comparisons.extend((left != right).then_some(ObservedComparison {
                left,
                right,
                is_near,
            }));
        }
        observation.gaps = gaps.into_iter().collect();
    }

    /// Groups by function the lines of the sites that ran, together with the extra lines in `shown`.
    pub(super) fn lines<'s>(
        &'s self,
        hits: &[(u32, u8)],
        shown: impl Iterator<Item = (&'s String, u32)>,
        mut function_at: impl FnMut(&str, u32) -> String,
    ) -> Vec<ExecutedLines> {
        let location = |&(number, _): &(u32, u8)| {
            let line = Some(self.all.get(number as usize)?.span.start.0).filter(|line| *line > 0)?;
            Some((&self.files[self.files.partition_point(|file| file.0 <= number as usize) - 1].1, line))
        };
        let mut functions = BTreeMap::<_, BTreeSet<u32>>::new();
        for (path, line) in hits.iter().filter_map(location).chain(shown) {
            functions.entry((path, function_at(path, line))).or_default().insert(line);
        }
        let ran = |((path, function), lines): ((&String, _), BTreeSet<u32>)| ExecutedLines {
            values: Vec::new(),
            path: path.clone(),
            function,
            lines: Vec::from_iter(lines),
        };
        functions.into_iter().map(ran).collect()
    }
}

/// Finds the innermost statement that contains a frame's location. Without a column, it picks the first statement on
/// the nearest starting line.
fn own_statement<'s>(
    frame: &Frame,
    statements: impl Iterator<Item = (usize, &'s Site)> + Clone,
) -> Option<usize> {
    let line = frame.line?;
    let mut holders = statements.filter(|(_, site)| (site.span.start.0..=site.span.end.0).contains(&line));
    let exact = frame.column.and_then(|column| {
        holders.clone().filter(|it| it.1.span.contains(&(line, column.saturating_sub(1)))).last()
    });
    exact
        .or_else(|| holders.by_ref().min_by_key(|(_, site)| line - site.span.start.0))
        .map(|(number, _)| number)
}
