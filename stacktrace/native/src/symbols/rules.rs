//! Stores unwind tables in Breakpad's text format. Only the records of the functions on a stack are ever parsed.

use std::ops::Range;

use breakpad_symbols::{CfiRules, FrameWalker, Module, SymbolFile, walker::walk_with_stack_cfi};
use symbolic_cfi::AsciiCfiWriter;
use symbolic_common::Arch;
use symbolic_debuginfo::Object;

const INIT_PREFIX: &str = "STACK CFI INIT ";
const DELTA_PREFIX: &str = "STACK CFI ";
const LEAF: &str = ".cfa: $rsp 8 + .ra: .cfa 8 - ^";
/// The maximum length of a chain of unwind records for a Windows function.
const MAX_CHAIN: usize = 128;
/// The estimated memory use of a parsed record for 32-bit Windows.
const WINDOWS_RECORD_BYTES: usize = 256;

#[derive(Default)]
pub(crate) struct UnwindRules {
    text: String,
    /// The functions, sorted by address.
    functions: Vec<Function>,
    /// The records for 32-bit Windows. They are parsed in advance because their ranges can nest.
    windows: Option<SymbolFile>,
    /// Whether leaf functions have no records. On 64-bit Windows, a function that does not change the stack pointer has
    /// none.
    omits_leaves: bool,
}

struct Function {
    code: Range<u64>,
    text: Range<usize>,
}

impl UnwindRules {
    pub(super) fn of(object: &Object) -> Self {
        let mut writer = AsciiCfiWriter::new(Vec::new()).max_unwind_chain_len(Some(MAX_CHAIN));
        // Ignore an error: the records before the damaged one are usable, and the unwinder has other methods for the
        // rest.
        let _ = writer.process(object);
        let all = writer.into_inner();
        let (mut rules, mut windows) = (Self::default(), String::new());
        for line in String::from_utf8_lossy(&all).split_inclusive('\n') {
            if line.starts_with("STACK WIN ") {
                windows.push_str(line);
                continue;
            }
            let start = rules.text.len();
            rules.text.push_str(line);
            match (init_rule(line), rules.functions.last_mut()) {
                (Some((code, _)), _) => {
                    rules.functions.push(Function { code, text: start..rules.text.len() })
                }
                (None, Some(function)) => function.text.end = rules.text.len(),
                (None, None) => {}
            }
        }
        rules.omits_leaves = matches!(object, Object::Pe(_)) && object.arch() == Arch::Amd64;
        rules.functions.sort_by_key(|function| function.code.start);
        rules.windows =
            (!windows.is_empty()).then(|| SymbolFile::from_bytes(windows.as_bytes()).ok()).flatten();
        rules
    }

    pub(super) fn size_bytes(&self) -> usize {
        let count =
            |it: &SymbolFile| it.win_stack_framedata_info.num_ranges() + it.win_stack_fpo_info.num_ranges();
        self.text.capacity()
            + size_of_val(&*self.functions)
            + self.windows.as_ref().map_or(0, count) * WINDOWS_RECORD_BYTES
    }

    /// Returns the records of the function at an offset.
    pub(crate) fn records(&self, offset: u64) -> Option<&str> {
        let below = &self.functions[..self.functions.partition_point(|it| it.code.start <= offset)];
        below.last().filter(|it| it.code.contains(&offset)).map(|it| &self.text[it.text.clone()])
    }

    /// Returns the size of the stack arguments of a function on 32-bit Windows.
    pub(crate) fn parameter_size(&self, offset: u64) -> Option<u32> {
        let windows = self.windows.as_ref()?;
        let record = windows.win_stack_framedata_info.get(offset).or(windows.win_stack_fpo_info.get(offset));
        record.map(|record| record.parameter_size)
    }

    /// Unwinds one frame, and stores the caller's registers in the walker.
    pub(crate) fn walk(&self, module: &dyn Module, walker: &mut dyn FrameWalker) -> Option<()> {
        if let Some(windows) = &self.windows
            && windows.walk_frame(module, walker).is_some()
        {
            return Some(());
        }
        let offset = walker.get_instruction().checked_sub(module.base_address())?;
        let Some(records) = self.records(offset) else {
            let leaf = CfiRules { address: offset, rules: LEAF.to_owned() };
            let is_leaf = self.omits_leaves && !walker.has_grand_callee();
            return is_leaf.then(|| walk_with_stack_cfi(&leaf, &[], walker))?;
        };
        let mut lines = records.lines();
        let (code, first) = init_rule(lines.next()?)?;
        let further: Vec<CfiRules> =
            lines.filter_map(delta_rule).take_while(|it| it.address <= offset).collect();
        if first.contains(".cfa:") && !first.contains(".ra:") && further.is_empty() {
            // The entry point of a program or a thread has no rule for its return address, since it has no caller.
            return walker.set_cfa(u32::MAX.into()).and(walker.set_ra(0));
        }
        walk_with_stack_cfi(&CfiRules { address: code.start, rules: first.to_owned() }, &further, walker)
    }
}

fn init_rule(line: &str) -> Option<(Range<u64>, &str)> {
    let (start, rest) = number(line.strip_prefix(INIT_PREFIX)?)?;
    let (size, rules) = number(rest)?;
    Some((start..start.checked_add(size)?, rules))
}

fn delta_rule(line: &str) -> Option<CfiRules> {
    number(line.strip_prefix(DELTA_PREFIX)?)
        .map(|(address, rules)| CfiRules { address, rules: rules.to_owned() })
}

fn number(text: &str) -> Option<(u64, &str)> {
    let (digits, rest) = text.split_once(' ')?;
    Some((u64::from_str_radix(digits, 16).ok()?, rest))
}
