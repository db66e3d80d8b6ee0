//! The map: a description of a translation unit that `inquest-cc` stores in each object file.
//!
//! The linker concatenates the maps of all units in one section. Each map is a header followed by a postcard body.
//! Increase [`VERSION`] after any change to these types, to the shared memory or to the runtime's hooks.

use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;
pub const MAP_SECTION: &str = "inquest_map";
pub const COUNTER_SECTION: &str = "inquest_counters";
pub const FUNCTION_SECTION: &str = "inquest_functions";
/// A function that a program has only if `inquest-cc` added a `main` that calls libFuzzer's entry point.
pub const FUZZ_DRIVER_FUNCTION: &str = "inquest_run_fuzz_target";

const MAGIC: [u8; 4] = *b"INQM";
/// A unit starts with the 32-bit distance to its counters, which the linker fills in.
const DISTANCE_BYTES: usize = 4;
const HEADER_BYTES: usize = 16;
pub const UNIT_ALIGNMENT: usize = 4;

/// One translation unit. Its indices are local to the unit, and the runner renumbers them for the whole program.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unit {
    pub files: Vec<SourceFile>,
    pub functions: Vec<UnitFunction>,
    /// Each block has one counter, in this order.
    pub blocks: Vec<UnitBlock>,
    pub sites: Vec<Site>,
    /// Strings that the code compares with, and its command-line options.
    pub tokens: Vec<Vec<u8>>,
    /// Functions of other units whose address this unit takes.
    pub taken_addresses: Vec<String>,
}

/// A source file as the compiler saw it, after `-ffile-prefix-map`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceFile {
    pub directory: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Line {
    /// An index into the list of files.
    pub file: u32,
    pub line: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnitFunction {
    pub symbol: String,
    pub is_local: bool,
    pub address_taken: bool,
    pub line: Option<Line>,
    /// The number of the function's blocks. They are consecutive, and the first is the entry block.
    pub block_count: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UnitBlock {
    pub successors: Vec<u32>,
    pub lines: Vec<Line>,
    pub call: Option<UnitCall>,
    /// The tokens that the block uses, as indices into the unit's tokens.
    pub tokens: Vec<u32>,
    /// The functions whose address the block stores or passes as an argument.
    pub references: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum UnitCall {
    Direct(String),
    Indirect,
}

/// An instruction that a traced run can report on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub block: u32,
    pub line: Option<Line>,
    pub kind: SiteKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SiteKind {
    /// A two-way branch. `targets` holds the blocks for false and for true, and is `None` for a `select`.
    Branch { targets: Option<[u32; 2]>, comparison: Option<Comparison> },
    /// A switch. `cases` pairs each value with its block.
    Switch { width: u8, cases: Vec<(u64, u32)>, default: u32 },
    /// A division, an index or a memory access.
    Check,
    /// A call that may leave the instrumented code. An indirect call has no name.
    Call { callee: Option<String>, result: Option<ValueKind> },
}

/// The comparison whose result a branch tests directly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comparison {
    pub predicate: Predicate,
    /// The width of the operands in bits.
    pub width: u8,
    pub constant: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Predicate {
    Eq,
    Ne,
    Ugt,
    Uge,
    Ult,
    Ule,
    Sgt,
    Sge,
    Slt,
    Sle,
    /// A floating-point comparison, with the mask of [`crate::expr::Op::FCmp`].
    Float(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u8)]
pub enum ValueKind {
    Integer,
    Float,
    Pointer,
}

#[derive(Debug, thiserror::Error)]
pub enum MapError {
    #[error("it was built by an inquest-cc of format {0}, and this is format {VERSION}; rebuild it")]
    Version(u32),
    #[error("its map is damaged at byte {0}")]
    Damaged(usize),
    #[error("its map cannot be converted: {0}")]
    Encoding(#[from] postcard::Error),
}

/// A unit as found in a linked program.
#[derive(Debug)]
pub struct LinkedUnit {
    /// The unit's offset in the section. At run time, site `n` is identified by the number `offset + n`.
    pub offset: usize,
    /// The distance in bytes from the unit to its counters.
    pub counter_distance: i32,
    pub unit: Unit,
}

impl Unit {
    /// Encodes the part of the map that follows the distance to the counters.
    pub fn encode(&self) -> Result<Vec<u8>, MapError> {
        let body = postcard::to_stdvec(self)?;
        let mut bytes = [MAGIC, VERSION.to_le_bytes(), (body.len() as u32).to_le_bytes()].concat();
        bytes.extend(body);
        bytes.resize(bytes.len().next_multiple_of(UNIT_ALIGNMENT), 0);
        Ok(bytes)
    }

    fn is_consistent(&self) -> bool {
        let is_block = |block: &u32| (*block as usize) < self.blocks.len();
        let is_line = |line: &Line| (line.file as usize) < self.files.len();
        let owned: u64 = self.functions.iter().map(|function| u64::from(function.block_count)).sum();
        let has_targets = |site: &Site| match &site.kind {
            SiteKind::Branch { targets, .. } => targets.iter().flatten().all(is_block),
            SiteKind::Switch { cases, default, .. } => {
                is_block(default) && cases.iter().all(|(_, block)| is_block(block))
            }
            SiteKind::Check | SiteKind::Call { .. } => true,
        };
        owned == self.blocks.len() as u64
            && self.functions.iter().all(|it| it.block_count > 0 && it.line.iter().all(is_line))
            && self.blocks.iter().all(|it| it.successors.iter().all(is_block) && it.lines.iter().all(is_line))
            && self.blocks.iter().flat_map(|it| &it.tokens).all(|token| (*token as usize) < self.tokens.len())
            && self
                .sites
                .iter()
                .all(|it| is_block(&it.block) && it.line.iter().all(is_line) && has_targets(it))
    }
}

/// Splits the linked section into its units, and checks every index in them.
pub fn decode(section: &[u8]) -> Result<Vec<LinkedUnit>, MapError> {
    let mut units = Vec::new();
    let mut offset = 0;
    while offset < section.len() {
        let damaged = || MapError::Damaged(offset);
        let word = |at: usize| section.get(offset + at..).and_then(|rest| rest.first_chunk::<4>().copied());
        if word(DISTANCE_BYTES) != Some(MAGIC) {
            return Err(damaged());
        }
        let version = u32::from_le_bytes(word(8).ok_or_else(damaged)?);
        if version != VERSION {
            return Err(MapError::Version(version));
        }
        let end = offset + HEADER_BYTES + u32::from_le_bytes(word(12).ok_or_else(damaged)?) as usize;
        let unit: Unit = postcard::from_bytes(section.get(offset + HEADER_BYTES..end).ok_or_else(damaged)?)?;
        if !unit.is_consistent() {
            return Err(damaged());
        }
        let counter_distance = i32::from_le_bytes(word(0).ok_or_else(damaged)?);
        units.push(LinkedUnit { offset, counter_distance, unit });
        offset = end.next_multiple_of(UNIT_ALIGNMENT);
    }
    Ok(units)
}
