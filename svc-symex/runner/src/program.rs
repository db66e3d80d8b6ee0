//! An instrumented program's control-flow graph, joined from the maps of the units that were linked.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use inquest_symex_abi::map::{
    self, COUNTER_SECTION, FUZZ_DRIVER_FUNCTION, LinkedUnit, MAP_SECTION, MapError, UnitCall,
};
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, SymbolKind};

use crate::names::{demangle, join_path};
use crate::{BlockId, FunctionId, Line, LoadError, Site, SiteId, SiteKind, SourceFile};

/// An instrumented executable, with its functions, blocks and sites.
pub struct Program {
    pub files: Vec<SourceFile>,
    pub functions: Vec<Function>,
    pub blocks: Vec<Block>,
    pub sites: Vec<Site>,
    /// Strings that the program compares with, and its command-line options.
    pub tokens: Vec<Vec<u8>>,
    path: PathBuf,
    file_paths: Vec<String>,
    pub(crate) image: Vec<u8>,
    pub(crate) units: Vec<Placement>,
    pub(crate) counter_bytes: usize,
    /// The addresses of the functions that the executable defines, instrumented or not.
    pub(crate) addresses: HashMap<String, u64>,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub line: Option<Line>,
    /// The function's blocks. The first is the entry block.
    pub blocks: Range<BlockId>,
    /// Whether the function can be reached by an indirect call or as a library's callback.
    pub address_taken: bool,
}

/// A sequence of instructions that run together. A block ends at a call. A branch edge whose count cannot be derived
/// from its two ends is a block with no lines.
#[derive(Clone, Debug)]
pub struct Block {
    pub function: FunctionId,
    pub successors: Vec<BlockId>,
    /// The block's lines in execution order, including the lines of inlined calls.
    pub lines: Vec<Line>,
    pub call: Option<Callee>,
    /// Indices into the program's tokens.
    pub tokens: Vec<usize>,
    /// The functions whose address the block stores or passes as an argument.
    pub references: Vec<FunctionId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Callee {
    Function(FunctionId),
    External(String),
    Indirect,
}

/// Where the linker put a unit, and the program-wide ids of the unit's blocks and sites.
pub(crate) struct Placement {
    map_offset: u32,
    pub(crate) counters: Range<usize>,
    pub(crate) first_block: BlockId,
    sites: Range<SiteId>,
}

impl Program {
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        let path = &*behind_libtool_script(path);
        let unreadable = |cause| LoadError::Read { path: path.into(), cause };
        let image = read_program(path).map_err(unreadable)?;
        if image.starts_with(b"#!") {
            return Err(LoadError::Script(path.into()));
        }
        let not_elf = |cause| LoadError::NotElf { path: path.into(), cause };
        let bad_map = |cause| LoadError::Map { path: path.into(), cause };
        let file = object::File::parse(&*image).map_err(not_elf)?;
        let section =
            |name| file.section_by_name(name).ok_or_else(|| LoadError::NotInstrumented(path.into()));
        let (map, counters) = (section(MAP_SECTION)?, section(COUNTER_SECTION)?);
        let units = map::decode(map.data().map_err(not_elf)?).map_err(bad_map)?;
        let has_main =
            units.iter().flat_map(|it| &it.unit.functions).any(|it| it.symbol == "main" && !it.is_local);
        if !has_main || file.kind() == ObjectKind::Relocatable {
            return Err(LoadError::NoMain(path.into()));
        }

        let defined =
            file.symbols().filter(|it| it.is_definition() && it.is_global() && it.kind() == SymbolKind::Text);
        let mut program = Self {
            files: Vec::new(),
            functions: Vec::new(),
            blocks: Vec::new(),
            sites: Vec::new(),
            tokens: Vec::from_iter(
                units.iter().flat_map(|it| it.unit.tokens.clone()).collect::<BTreeSet<_>>(),
            ),
            path: path.canonicalize().map_err(unreadable)?,
            file_paths: Vec::new(),
            image: Vec::new(),
            units: Vec::new(),
            counter_bytes: counters.data().map_err(not_elf)?.len(),
            addresses: defined.filter_map(|it| Some((it.name().ok()?.to_owned(), it.address()))).collect(),
        };
        let mut linker = Linker::new(&units);
        for linked in &units {
            let address = map
                .address()
                .wrapping_add(linked.offset as u64)
                .wrapping_add_signed(linked.counter_distance.into());
            let start = address.wrapping_sub(counters.address()) as usize;
            if start.saturating_add(linked.unit.blocks.len()) > program.counter_bytes {
                return Err(bad_map(MapError::Damaged(linked.offset)));
            }
            linker.add(&mut program, linked, start);
        }
        program.image = image;
        Ok(program)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn has_address_sanitizer(&self) -> bool {
        self.addresses.contains_key("__asan_init")
    }

    /// Whether the program is a libFuzzer target with `inquest-cc`'s `main`, which reads only standard input.
    pub fn is_fuzz_target(&self) -> bool {
        self.functions.iter().any(|function| function.name == FUZZ_DRIVER_FUNCTION)
    }

    /// A file's directory and name as one path, spelled as in the frames of a crash.
    pub fn file_path(&self, file: u32) -> &str {
        &self.file_paths[file as usize]
    }

    /// Converts the runtime's number for a site into the site's id.
    pub(crate) fn site_at(&self, number: u32) -> Option<SiteId> {
        let unit =
            &self.units[self.units.partition_point(|unit| unit.map_offset <= number).checked_sub(1)?];
        unit.sites.clone().nth((number - unit.map_offset) as usize)
    }

    pub(crate) fn site_number(&self, site: SiteId) -> Option<u32> {
        let unit = self.units.get(self.units.partition_point(|unit| unit.sites.end <= site))?;
        Some(unit.map_offset + (site - unit.sites.start))
    }

    /// Returns the blocks that a run entered, given a copy of the run's counters.
    pub fn entered_blocks(&self, counters: &[u8]) -> impl Iterator<Item = &Block> {
        self.units.iter().flat_map(move |unit| {
            let counts = counters.get(unit.counters.clone()).unwrap_or_default();
            self.blocks[unit.first_block as usize..]
                .iter()
                .zip(counts)
                .filter(|(_, count)| **count > 0)
                .map(|(block, _)| block)
        })
    }

    pub(crate) fn block_of_counter(&self, offset: usize) -> Option<BlockId> {
        let unit = self.units.iter().find(|unit| unit.counters.contains(&offset))?;
        Some(unit.first_block + (offset - unit.counters.start) as u32)
    }
}

/// If `path` is a libtool wrapper script, returns the path of the real program. Otherwise returns `path`.
pub fn behind_libtool_script(path: &Path) -> PathBuf {
    let program = path.with_file_name(".libs").join(path.file_name().unwrap_or_default());
    let mut start = [0; 2];
    let is_script = program.is_file()
        && path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"#!";
    if is_script { program } else { path.to_owned() }
}

/// Reads an executable. Pipes and devices are rejected, because reading them might never end.
fn read_program(path: &Path) -> std::io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(std::io::Error::other("it is not a regular file"));
    }
    let mut image = Vec::new();
    std::fs::File::open(path)?.read_to_end(&mut image)?;
    Ok(image)
}

/// Resolves the names by which units refer to each other.
struct Linker<'a> {
    globals: HashMap<&'a str, FunctionId>,
    taken_addresses: HashSet<&'a str>,
    files: HashMap<String, u32>,
}

impl<'a> Linker<'a> {
    fn new(units: &'a [LinkedUnit]) -> Self {
        let mut globals = HashMap::new();
        let functions = (0..).zip(units.iter().flat_map(|it| &it.unit.functions));
        // Of several copies of an inline function, the linker keeps the first.
        for (id, function) in functions.filter(|(_, function)| !function.is_local) {
            globals.entry(function.symbol.as_str()).or_insert(id);
        }
        let taken_addresses =
            units.iter().flat_map(|it| &it.unit.taken_addresses).map(String::as_str).collect();
        Self { globals, taken_addresses, files: HashMap::new() }
    }

    fn add(&mut self, program: &mut Program, linked: &LinkedUnit, first_counter: usize) {
        let unit = &linked.unit;
        let files: Vec<u32> = unit.files.iter().map(|file| self.file(program, file)).collect();
        let line = |line: Line| Line { file: files[line.file as usize], ..line };
        let (first_block, first_site) = (program.blocks.len() as u32, program.sites.len() as u32);
        let functions = (program.functions.len() as u32..).zip(&unit.functions);
        let locals: HashMap<_, _> = functions
            .clone()
            .filter(|(_, it)| it.is_local)
            .map(|(id, it)| (it.symbol.as_str(), id))
            .collect();
        let named = |name: &String| locals.get(name.as_str()).or(self.globals.get(name.as_str())).copied();
        let callee = |call: &UnitCall| match call {
            UnitCall::Direct(name) => match named(name) {
                Some(id) => Callee::Function(id),
                None => Callee::External(name.clone()),
            },
            UnitCall::Indirect => Callee::Indirect,
        };

        let token = |number: &u32| program.tokens.binary_search(&unit.tokens[*number as usize]).ok();

        let mut blocks = unit.blocks.iter();
        for (id, function) in functions {
            let start = program.blocks.len() as u32;
            program.functions.push(Function {
                name: demangle(&function.symbol),
                line: function.line.map(line),
                blocks: start..start + function.block_count,
                address_taken: function.address_taken
                    || (!function.is_local && self.taken_addresses.contains(function.symbol.as_str())),
            });
            program.blocks.extend(blocks.by_ref().take(function.block_count as usize).map(|block| Block {
                function: id,
                successors: block.successors.iter().map(|successor| first_block + successor).collect(),
                lines: block.lines.iter().copied().map(line).collect(),
                call: block.call.as_ref().map(callee),
                tokens: block.tokens.iter().filter_map(token).collect(),
                references: block.references.iter().filter_map(named).collect(),
            }));
        }
        program.sites.extend(unit.sites.iter().map(|site| Site {
            block: first_block + site.block,
            line: site.line.map(line),
            kind: renumbered(site.kind.clone(), first_block),
        }));
        program.units.push(Placement {
            map_offset: linked.offset as u32,
            counters: first_counter..first_counter + unit.blocks.len(),
            first_block,
            sites: first_site..program.sites.len() as u32,
        });
    }

    fn file(&mut self, program: &mut Program, file: &SourceFile) -> u32 {
        *self.files.entry(join_path(&file.directory, &file.name)).or_insert_with_key(|path| {
            program.files.push(file.clone());
            program.file_paths.push(path.clone());
            program.files.len() as u32 - 1
        })
    }
}

fn renumbered(mut kind: SiteKind, first_block: BlockId) -> SiteKind {
    match &mut kind {
        SiteKind::Branch { targets, .. } => {
            targets.iter_mut().flatten().for_each(|block| *block += first_block)
        }
        SiteKind::Switch { cases, default, .. } => {
            cases.iter_mut().map(|(_, block)| block).chain([default]).for_each(|block| *block += first_block);
        }
        SiteKind::Check | SiteKind::Call { .. } => {}
    }
    kind
}
