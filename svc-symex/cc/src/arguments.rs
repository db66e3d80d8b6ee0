//! Parses as much of a compiler's command line as is needed to split it into steps.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Options whose value is the next word.
#[rustfmt::skip]
const TAKES_VALUE: &[&str] = &[
    "--config", "--define-macro", "--include", "--include-directory", "--param", "--serialize-diagnostics",
    "--sysroot", "-A", "-B", "-D", "-F", "-I", "-L", "-MF", "-MJ", "-MQ", "-MT", "-T", "-U", "-Xanalyzer",
    "-Xassembler", "-Xclang", "-Xlinker", "-Xpreprocessor", "-arch", "-cxx-isystem", "-e",
    "-fdebug-compilation-dir", "-idirafter", "-imacros", "-imultilib", "-include", "-include-pch", "-iprefix",
    "-iquote", "-isysroot", "-isystem", "-isystem-after", "-ivfsoverlay", "-iwithprefix", "-iwithprefixbefore",
    "-l", "-mllvm", "-resource-dir", "-rpath", "-target", "-u", "-z",
];
/// Options with which clang produces no 64-bit object code, so there is nothing to instrument.
const NO_CODE: &[&str] = &[
    "-E",
    "-M",
    "-MM",
    "-S",
    "-fsyntax-only",
    "-###",
    "-emit-llvm",
    "--analyze",
    "--precompile",
    "-m16",
    "-m32",
    "-mx32",
];
const C_EXTENSIONS: &[&str] = &["c", "i"];
const CXX_EXTENSIONS: &[&str] = &["C", "cc", "cp", "cpp", "CPP", "cxx", "c++", "ii"];
const HEADER_EXTENSIONS: &[&str] = &["h", "H", "hh", "hpp", "hxx"];
const SOURCE_LANGUAGES: &[&str] = &["c", "c++", "cpp-output", "c++-cpp-output", "ir"];

#[derive(Default)]
pub(crate) struct Invocation {
    /// All arguments except `-o`, `-c` and `-x`, in their original order, which matters to the linker.
    pub(crate) items: Vec<Item>,
    pub(crate) output: Option<PathBuf>,
    pub(crate) compile_only: bool,
    /// Whether `INQUEST_SANITIZE` added the sanitizer, rather than the build.
    pub(crate) adds_sanitizer: bool,
    /// Whether the build asked for libFuzzer's `main`.
    pub(crate) wants_fuzzer: bool,
    /// Whether `INQUEST_SHARED` keeps shared libraries out of programs.
    pub(crate) keeps_shared: bool,
}

pub(crate) enum Item {
    Option { name: OsString, value: Option<OsString> },
    Input(InputFile),
}

pub(crate) struct InputFile {
    pub(crate) path: PathBuf,
    pub(crate) language: Option<OsString>,
}

impl Invocation {
    pub(crate) fn parse(words: Vec<OsString>) -> Self {
        let mut invocation = Self::default();
        let mut language = None;
        let mut words = words.into_iter().peekable();
        while let Some(word) = words.next() {
            let has_next = words.peek().is_some();
            let mut value = |joined: &[u8]| match joined {
                [] => words.next(),
                _ => Some(OsStr::from_bytes(joined).to_owned()),
            };
            match word.as_bytes() {
                b"-c" => invocation.compile_only = true,
                [b'-', b'o', rest @ ..] if has_next || !rest.is_empty() => {
                    invocation.output = value(rest).map(PathBuf::from);
                }
                [b'-', b'x', rest @ ..] => language = value(rest).filter(|name| name != "none"),
                [b'-', _, ..] => {
                    let value = is_among(&word, TAKES_VALUE).then(|| value(&[])).flatten();
                    invocation.items.push(Item::Option { name: word, value });
                }
                _ => invocation
                    .items
                    .push(Item::Input(InputFile { path: word.into(), language: language.clone() })),
            }
        }
        // Unlike gcc, clang would try to link a precompiled header if there is a linker option.
        let only_headers =
            invocation.inputs().next().is_some() && invocation.inputs().all(InputFile::is_header);
        invocation.compile_only |= only_headers && !invocation.has(NO_CODE);
        invocation
    }

    pub(crate) fn inputs(&self) -> impl Iterator<Item = &InputFile> {
        self.items.iter().filter_map(|item| match item {
            Item::Input(input) => Some(input),
            Item::Option { .. } => None,
        })
    }

    fn option_names(&self) -> impl Iterator<Item = &str> {
        self.items.iter().filter_map(|item| match item {
            Item::Option { name, .. } => name.to_str(),
            Item::Input(_) => None,
        })
    }

    pub(crate) fn has(&self, names: &[&str]) -> bool {
        self.option_names().any(|name| names.contains(&name))
    }

    pub(crate) fn has_prefix(&self, prefixes: &[&str]) -> bool {
        let mut names = self.items.iter().filter_map(Item::name);
        names.any(|name| prefixes.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes())))
    }

    /// Whether the command can go to clang unchanged, because there is nothing to instrument or clang will reject it.
    pub(crate) fn needs_no_instrumentation(&self) -> bool {
        let several_for_one_output = self.compile_only
            && self.output.is_some()
            && self.inputs().filter(|it| it.is_source()).count() > 1;
        let links_libraries = !self.compile_only
            && (self.has_prefix(&["-l"]) || (self.output.is_some() && self.has_prefix(&["-Wl,"])));
        self.has(NO_CODE)
            || several_for_one_output
            || (self.compile_only && !self.inputs().any(InputFile::is_source))
            || (self.inputs().all(InputFile::is_header)
                && !(links_libraries && self.inputs().next().is_none()))
    }

    pub(crate) fn options(&self, keep: impl Fn(&Item) -> bool) -> Vec<OsString> {
        self.items.iter().filter(|item| item.name().is_some() && keep(item)).flat_map(Item::words).collect()
    }

    pub(crate) fn output_words(&self) -> Vec<OsString> {
        self.output.iter().flat_map(|path| ["-o".into(), path.into()]).collect()
    }

    /// The optimisation level as LLVM's pipelines name it, such as `O2`.
    pub(crate) fn optimisation(&self) -> &'static str {
        match self.option_names().filter_map(|name| name.strip_prefix("-O")).last() {
            None | Some("0") => "O0",
            Some("" | "1" | "g") => "O1",
            Some("2" | "s" | "z") => "O2",
            Some(_) => "O3",
        }
    }

    pub(crate) fn has_full_debug_info(&self) -> bool {
        let is_full = |name: &str| match name {
            "-g" | "-g2" | "-g3" | "-ggdb" | "-ggdb2" | "-ggdb3" => Some(true),
            "-g0" | "-g1" | "-ggdb0" | "-ggdb1" | "-gmlt" | "-gline-tables-only" => Some(false),
            _ => None,
        };
        self.option_names().filter_map(is_full).last().unwrap_or(false)
    }
}

impl Item {
    pub(crate) fn flag(name: impl Into<OsString>) -> Self {
        Self::Option { name: name.into(), value: None }
    }

    /// The value of an option such as `-L`, whether it is joined to the name or follows it.
    pub(crate) fn value_of(&self, option: &str) -> Option<&OsStr> {
        let Self::Option { name, value } = self else { return None };
        match name.as_bytes().strip_prefix(option.as_bytes())? {
            [] => value.as_deref(),
            joined => Some(OsStr::from_bytes(joined)),
        }
    }

    /// The words that this option passes directly to the linker.
    pub(crate) fn linker_words(&self) -> Vec<&[u8]> {
        let list = self.value_of("-Wl,").into_iter().flat_map(|list| list.as_bytes().split(|it| *it == b','));
        list.chain(self.value_of("-Xlinker").map(OsStr::as_bytes)).collect()
    }

    pub(crate) fn name(&self) -> Option<&OsStr> {
        match self {
            Self::Option { name, .. } => Some(name),
            Self::Input(_) => None,
        }
    }

    /// Whether this option asks for a file about the source, such as a dependency file. Only the first step can write
    /// that.
    pub(crate) fn describes_source(&self) -> bool {
        let prefixes: [&[u8]; 3] = [b"-M", b"-Wp,", b"--serialize-diagnostics"];
        self.name().is_some_and(|name| prefixes.iter().any(|prefix| name.as_bytes().starts_with(prefix)))
    }

    pub(crate) fn words(&self) -> Vec<OsString> {
        match self {
            Self::Option { name, value } => std::iter::once(name).chain(value).cloned().collect(),
            Self::Input(input) => input.words(),
        }
    }
}

impl InputFile {
    pub(crate) fn is_source(&self) -> bool {
        match &self.language {
            Some(language) => is_among(language, SOURCE_LANGUAGES),
            None => has_extension(&self.path, C_EXTENSIONS) || is_cxx_source(&self.path),
        }
    }

    fn is_header(&self) -> bool {
        match &self.language {
            Some(language) => language.as_bytes().ends_with(b"-header"),
            None => has_extension(&self.path, HEADER_EXTENSIONS),
        }
    }

    pub(crate) fn words(&self) -> Vec<OsString> {
        vec!["-x".into(), self.language.clone().unwrap_or_else(|| "none".into()), self.path.clone().into()]
    }

    /// The object file that `-c` creates for this input when no output is named.
    pub(crate) fn default_object(&self) -> PathBuf {
        Path::new(self.path.file_name().unwrap_or_default()).with_extension("o")
    }
}

pub(crate) fn is_cxx_source(path: &Path) -> bool {
    has_extension(path, CXX_EXTENSIONS)
}

fn is_among(word: &OsStr, names: &[&str]) -> bool {
    names.iter().any(|name| word == *name)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| is_among(extension, extensions))
}

pub(crate) fn words<const N: usize>(texts: [&str; N]) -> Vec<OsString> {
    texts.map(OsString::from).into()
}
