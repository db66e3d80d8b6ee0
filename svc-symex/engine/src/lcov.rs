//! Writes the coverage of a set of tests as an LCOV tracefile.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;

use inquest_stacktrace::is_system_header;
use inquest_symex_runner::{BlockId, Line, Program, Site, SiteKind};

/// Hit counts summed over runs. One run adds at most 255 to each count.
#[derive(Default)]
pub(crate) struct Tally {
    blocks: HashMap<BlockId, u64>,
    lines: HashMap<Line, u64>,
    /// How often each side of a branch was taken, keyed by the site's index and the side's number.
    sides: HashMap<(usize, usize), u64>,
}

/// The records of one source file. Copies of one function in several units are counted together.
#[derive(Default)]
struct Section<'a> {
    /// Each function's line and number of calls, keyed by name.
    functions: BTreeMap<&'a str, (u32, u64)>,
    lines: BTreeMap<u32, u64>,
    /// The branches, keyed by line and by position among the function's branches on that line.
    branches: BTreeMap<(u32, usize), Branch>,
}

#[derive(Default)]
struct Branch {
    has_run: bool,
    sides: Vec<u64>,
}

impl Tally {
    /// Adds a run. For a crash, `reached` has the sorted lines that ran before the crash.
    pub(crate) fn add(&mut self, program: &Program, hits: &[u8], reached: Option<&[Line]>) {
        let mut lines: HashMap<Line, u8> = HashMap::new();
        for (id, (block, count)) in (0..).zip(program.blocks.iter().zip(hits)).filter(|(_, it)| *it.1 > 0) {
            *self.blocks.entry(id).or_default() += u64::from(*count);
            for line in
                block.lines.iter().filter(|it| reached.is_none_or(|all| all.binary_search(it).is_ok()))
            {
                let maximum = lines.entry(*line).or_default();
                *maximum = (*maximum).max(*count);
            }
        }
        for (line, count) in lines {
            *self.lines.entry(line).or_default() += u64::from(count);
        }
        for (index, site) in program.sites.iter().enumerate().filter(|(_, it)| hits[it.block as usize] > 0) {
            for (side, target) in targets(site).into_iter().enumerate() {
                // A case may also be entered by falling through from the case above it.
                let taken = hits[target as usize].min(hits[site.block as usize]);
                *self.sides.entry((index, side)).or_default() += u64::from(taken);
            }
        }
    }

    /// The number of lines outside system headers that some run has covered.
    pub(crate) fn covered_line_count(&self, program: &Program) -> usize {
        self.lines.keys().filter(|line| !is_system_header(program.file_path(line.file))).count()
    }

    /// Formats the tracefile. `name` maps a source path to its path in the tracefile, or to `None` to omit the file.
    pub(crate) fn lcov(&self, program: &Program, name: impl Fn(&str) -> Option<&str>) -> String {
        let mut text = String::new();
        for (file, section) in self.sections(program) {
            let path = Some(program.file_path(file)).filter(|path| !is_system_header(path)).and_then(&name);
            if let Some(path) = path.filter(|path| !path.contains(['\n', '\r'])) {
                let _ = section.write(path, &mut text);
            }
        }
        text
    }

    fn sections<'a>(&self, program: &'a Program) -> BTreeMap<u32, Section<'a>> {
        let mut sections: BTreeMap<u32, Section> = BTreeMap::new();
        for line in program.blocks.iter().flat_map(|block| &block.lines) {
            let count = self.lines.get(line).copied().unwrap_or(0);
            sections.entry(line.file).or_default().lines.insert(line.line, count);
        }
        for function in &program.functions {
            let Some(line) = function.line else { continue };
            let functions = &mut sections.entry(line.file).or_default().functions;
            functions.entry(&function.name).or_insert((line.line, 0)).1 +=
                self.blocks.get(&function.blocks.start).unwrap_or(&0);
        }
        let mut positions: HashMap<_, usize> = HashMap::new();
        for (index, site) in program.sites.iter().enumerate() {
            let side_count = targets(site).len();
            let Some(line) = site.line.filter(|_| side_count > 1) else { continue };
            let Some(section) = sections.get_mut(&line.file).filter(|it| it.lines.contains_key(&line.line))
            else {
                continue;
            };
            let position = positions.entry((program.blocks[site.block as usize].function, line)).or_default();
            let branch = section.branches.entry((line.line, *position)).or_default();
            *position += 1;
            branch.has_run |= self.blocks.contains_key(&site.block) && self.lines.contains_key(&line);
            branch.sides.resize(branch.sides.len().max(side_count), 0);
            for (side, taken) in branch.sides.iter_mut().enumerate() {
                *taken += self.sides.get(&(index, side)).unwrap_or(&0);
            }
        }
        sections
    }
}

impl Section<'_> {
    fn write(&self, path: &str, out: &mut String) -> std::fmt::Result {
        writeln!(out, "TN:\nSF:{path}")?;
        // A comma would end the name.
        let functions: Vec<_> =
            self.functions.iter().map(|(name, it)| (name.replace(',', ";"), *it)).collect();
        functions.iter().try_for_each(|(name, (line, _))| writeln!(out, "FN:{line},{name}"))?;
        functions.iter().try_for_each(|(name, (_, calls))| writeln!(out, "FNDA:{calls},{name}"))?;
        totals(out, "FN", functions.iter().map(|(_, (_, calls))| *calls))?;
        let mut sides = Vec::new();
        for ((line, position), branch) in &self.branches {
            for (side, taken) in branch.sides.iter().enumerate() {
                let taken = Some(*taken).filter(|_| branch.has_run);
                writeln!(
                    out,
                    "BRDA:{line},{position},{side},{}",
                    taken.map_or("-".into(), |it| it.to_string())
                )?;
                sides.push(taken.unwrap_or(0));
            }
        }
        totals(out, "BR", sides.into_iter())?;
        self.lines.iter().try_for_each(|(line, count)| writeln!(out, "DA:{line},{count}"))?;
        totals(out, "L", self.lines.values().copied())?;
        writeln!(out, "end_of_record")
    }
}

/// Writes the "found" and "hit" totals for one kind of record.
fn totals(out: &mut String, kind: &str, counts: impl ExactSizeIterator<Item = u64>) -> std::fmt::Result {
    writeln!(out, "{kind}F:{}", counts.len())?;
    writeln!(out, "{kind}H:{}", counts.filter(|count| *count > 0).count())
}

/// Returns the target blocks of a site. A branch lists its true side first, and a switch lists its default last.
fn targets(site: &Site) -> Vec<BlockId> {
    match &site.kind {
        SiteKind::Branch { targets: Some([if_false, if_true]), .. } => vec![*if_true, *if_false],
        SiteKind::Switch { cases, default, .. } => {
            let mut seen = HashSet::from([*default]);
            cases.iter().map(|case| case.1).filter(|block| seen.insert(*block)).chain([*default]).collect()
        }
        _ => Vec::new(),
    }
}
