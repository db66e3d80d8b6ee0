//! Turns a minified stack into the one that the program would have printed without its bundler.

use std::collections::HashMap;

use inquest_stacktrace::{Frame, FrameContext, Trace};
use sourcemap::Token;

use super::{SourceMap, position_of};
use crate::{
    needs,
    stack::{Mapped, Stack},
    url::{Location, PACKAGES_DIRECTORY},
};

/// The maximum length of a name that a minifier generates.
const MAX_MINIFIED_NAME_BYTES: usize = 3;
/// The number of source lines kept on each side of a frame's line.
const CONTEXT_LINES: u32 = 5;
const MAX_LINE_BYTES: usize = 512;
/// The text that V8 and Firefox print after an expression that could not be called.
const FAILED_CALLS: [&str; 2] = [" is not a function", " is not a constructor"];
/// The source names that webpack uses for its own code.
const BUNDLER_SOURCES: [&str; 3] = ["webpack/bootstrap", "webpack/runtime/", "webpack/startup"];

/// Applies the source maps of one trace. They are keyed by script.
pub(crate) struct Unminifier<'m>(HashMap<&'m str, &'m SourceMap>);

impl<'m> Unminifier<'m> {
    /// Keeps only the maps that cover at least one frame of their script. Any other map belongs to a different build.
    pub(crate) fn new(trace: &Trace, maps: HashMap<&'m str, &'m SourceMap>) -> Option<Self> {
        let fitting = needs::frames(trace).filter_map(|frame| {
            let (script, map) = maps.get_key_value(frame.file.as_str())?;
            map.token(position_of(frame)?).map(|_| (*script, *map))
        });
        Some(Self(fitting.collect())).filter(|unminifier| !unminifier.0.is_empty())
    }

    pub(crate) fn has_map_for(&self, script: &str) -> bool {
        self.0.contains_key(script)
    }

    pub(crate) fn map(&self, Stack { kind, message, frames }: Stack) -> Vec<Mapped> {
        let mut all = Vec::new();
        for (position, frame) in frames.iter().enumerate() {
            let Some((map, at)) = self.0.get(frame.file.as_str()).zip(position_of(frame)) else {
                all.push(Mapped::unchanged(frame, position));
                continue;
            };
            // A bundler's own wrappers have no source, and their names change with each build.
            let Some(token) = map.token(at) else { continue };
            let function = map.function(at, token);
            let file = source_path(token.get_source().unwrap_or_default(), &frame.file);
            let is_library = map.ignored.contains(&token.get_src_id())
                || file.split('/').any(|directory| directory == PACKAGES_DIRECTORY)
                || BUNDLER_SOURCES.iter().any(|source| file.starts_with(source));
            let original = Frame {
                function: function.unwrap_or_else(|| self.guess_function(frame, frames.get(position + 1))),
                file,
                line: token.get_src_line().checked_add(1),
                column: token.get_src_col().checked_add(1),
                in_app: if is_library { Some(false) } else { frame.in_app },
                ..frame.clone()
            };
            let lines = if is_library { None } else { lines_around(token) };
            all.push(Mapped {
                frame: original,
                origin: Some(position),
                lines: Some(lines.unwrap_or_default()),
            });
        }
        let Some(top) = frames.first() else { return all };
        if let Some(class) = self.class(kind, top, all.first()) {
            *kind = class;
        }
        if let Some(original) = self.message(message, top) {
            *message = original;
        }
        if all.is_empty() {
            all.push(Mapped::unchanged(top, 0));
        }
        all
    }

    fn token(&self, frame: &Frame) -> Option<Token<'m>> {
        self.0.get(frame.file.as_str())?.token(position_of(frame)?)
    }

    /// Guesses a function's name when the map has neither sources nor the script. Minifiers keep method names. Any
    /// other function gets the name that its caller uses.
    fn guess_function(&self, frame: &Frame, caller: Option<&Frame>) -> String {
        let own = frame.function.split(" [as ").next().and_then(|name| name.rsplit(['.', ' ']).next());
        let called = || self.token(caller?)?.get_name();
        own.filter(|name| name.len() > MAX_MINIFIED_NAME_BYTES).or_else(called).unwrap_or_default().to_owned()
    }

    /// Restores an error's minified class name. The stack starts where the error is created, or in its constructor.
    fn class(&self, kind: &str, top: &Frame, mapped: Option<&Mapped>) -> Option<String> {
        if !(1..=MAX_MINIFIED_NAME_BYTES).contains(&kind.len()) {
            return None;
        }
        if top.function.trim_start_matches("new ") == kind
            && let Some(class) = mapped?.frame.function.strip_prefix("new ")
        {
            return Some(class.to_owned());
        }
        let (map, (line, column)) = (self.0.get(top.file.as_str())?, position_of(top)?);
        let class = ["new ", "throw new "]
            .iter()
            .find_map(|before| map.name_at((line, column + before.len() as u32)));
        class.map(str::to_owned)
    }

    /// Restores the variable in a message such as `t.total is not a function`. The frame points at the last identifier.
    fn message(&self, message: &str, top: &Frame) -> Option<String> {
        let expression = FAILED_CALLS.iter().find_map(|ending| message.strip_suffix(ending))?;
        let variable = expression.split('.').next().filter(|it| it.len() <= MAX_MINIFIED_NAME_BYTES)?;
        let (map, (line, column)) = (self.0.get(top.file.as_str())?, position_of(top)?);
        let start = match expression.rfind('.') {
            _ if message.ends_with("constructor") => column + "new ".len() as u32,
            Some(dot) => column.checked_sub(dot as u32 + 1)?,
            None => column,
        };
        Some(format!("{}{}", map.name_at((line, start))?, &message[variable.len()..]))
    }
}

/// Returns a source's relative path, without a bundler's scheme such as `webpack://shop/` and without build
/// directories. A bare file name, or a source of a script inside a package, is resolved against the script's path.
fn source_path(source: &str, script: &str) -> String {
    let (own, script) = (Location::parse(source), Location::parse(script));
    let is_bare = !source.contains(['/', '\\']) && !script.is_on_web();
    let whole = if is_bare || script.is_in_package() { script.join(source) } else { own };
    let is_scheme = |segment: &&String| segment.ends_with(':') || *segment == "[project]";
    let segments: Vec<&str> = whole.segments.iter().skip_while(is_scheme).map(String::as_str).collect();
    segments.join("/").replace(char::is_control, "")
}

fn lines_around(token: Token) -> Option<FrameContext> {
    let (view, own) = (token.get_source_view()?, token.get_src_line());
    let line = |number| {
        view.get_line(number).map(|it| it[..it.floor_char_boundary(MAX_LINE_BYTES)].trim_end().to_owned())
    };
    Some(FrameContext {
        source: line(own)?,
        before: (own.saturating_sub(CONTEXT_LINES)..own).filter_map(line).collect(),
        after: (own + 1..=own + CONTEXT_LINES).filter_map(line).collect(),
        ..FrameContext::default()
    })
}
