//! Turning the addresses of a crash into frames, with the program's own debug information.

use std::collections::{HashMap, HashSet};

use addr2line::gimli;
use inquest_stacktrace::{Frame, is_system_header};
use object::{Object, ObjectSection};

use crate::Program;
use crate::names::{demangle, join_path};

const MAX_CRASH_FRAMES: usize = 64;

type Reader<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;

/// Caches the frames of every address, so the debug information is read only for a crash at a new location.
#[derive(Default)]
pub(crate) struct Symbolizer {
    known: HashMap<u64, Vec<Frame>>,
}

impl Symbolizer {
    pub(crate) fn frames(&mut self, program: &Program, addresses: &[u64]) -> Vec<Frame> {
        if !addresses.iter().all(|address| self.known.contains_key(address)) {
            let context = read_debug_info(&program.image);
            let own_files: HashSet<_> =
                (0..program.files.len() as u32).map(|file| program.file_path(file)).collect();
            for &address in addresses {
                self.known.entry(address).or_insert_with(|| {
                    let mut frames = context.as_ref().and_then(|it| look_up(it, address)).unwrap_or_default();
                    // Drop library frames. Otherwise, all failing calls of `vector::at` would look like one crash.
                    frames.retain(|frame| {
                        own_files.contains(frame.file.as_str()) && !is_system_header(&frame.file)
                    });
                    frames
                });
            }
        }
        addresses.iter().flat_map(|address| &self.known[address]).take(MAX_CRASH_FRAMES).cloned().collect()
    }

    /// Adds function names and lines to sanitizer output such as `#1 0x5d  (/path/program+0x1d) (BuildId: 9f)`, in the
    /// sanitizer's own format.
    pub(crate) fn name_frames(&mut self, program: &Program, output: &[u8]) -> Vec<u8> {
        let module = format!("  ({}+0x", program.path().display());
        let mut named = |line: &[u8]| {
            let (start, rest) = str::from_utf8(line).ok()?.split_once(&module)?;
            let address = u64::from_str_radix(rest.split_once(')')?.0, 16).ok()?;
            let Frame { function, file, line, .. } = self.frames(program, &[address]).into_iter().next()?;
            Some(format!("{start} in {function} {file}:{}\n", line.unwrap_or_default()).into_bytes())
        };
        let lines = output.split_inclusive(|byte| *byte == b'\n');
        lines.flat_map(|line| named(line).unwrap_or_else(|| line.to_vec())).collect()
    }
}

/// The frames at each of these addresses of an executable or a library, inlined ones first.
pub fn frames_at(image: &[u8], addresses: &[u64]) -> Vec<Vec<Frame>> {
    let context = read_debug_info(image);
    addresses
        .iter()
        .map(|address| context.as_ref().and_then(|it| look_up(it, *address)).unwrap_or_default())
        .collect()
}

fn read_debug_info(image: &[u8]) -> Option<addr2line::Context<Reader<'_>>> {
    let file = object::File::parse(image).ok()?;
    let section = |id: gimli::SectionId| {
        let data = file.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
        data.map(|data| Reader::new(data, gimli::LittleEndian))
    };
    addr2line::Context::from_dwarf(gimli::Dwarf::load(section).ok()?).ok()
}

fn look_up(context: &addr2line::Context<Reader<'_>>, address: u64) -> Option<Vec<Frame>> {
    let mut found = context.find_frames(address).skip_all_loads().ok()?;
    let mut frames = Vec::new();
    while let Some(frame) = found.next().ok()? {
        let Some(location) = frame.location else { continue };
        let symbol = frame.function.as_ref().and_then(|function| function.raw_name().ok());
        frames.push(Frame {
            function: demangle(&symbol.unwrap_or_default()),
            file: join_path("", location.file.unwrap_or_default()),
            line: location.line.filter(|line| *line > 0),
            ..Frame::default()
        });
    }
    Some(frames)
}
