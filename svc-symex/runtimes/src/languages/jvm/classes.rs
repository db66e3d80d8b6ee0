//! The agent's descriptions of a commit's compiled classes.

use inquest_symex_syntax::Site;
use serde::Deserialize;

/// Access flags of the class file format.
const PUBLIC: u32 = 0x1;
const PRIVATE: u32 = 0x2;
const STATIC: u32 = 0x8;
const ABSTRACT: u32 = 0x400;
const ENUM: u32 = 0x4000;

#[derive(Deserialize)]
pub(super) struct CompiledFile {
    pub path: String,
    pub classes: Vec<Class>,
    /// Each site is its line, the first line of its method, and the last line of its block. The last two are 0 for a
    /// comparison.
    sites: Vec<[u32; 3]>,
}

#[derive(Deserialize)]
pub(super) struct Class {
    /// The binary name, such as `shop.Cart$Item`.
    pub name: String,
    access: u32,
    pub bases: Vec<String>,
    pub methods: Vec<Method>,
    /// The name and the type of each public static field.
    pub constants: Vec<(String, String)>,
    /// The class's short string constants, each with its line.
    pub texts: Vec<(u32, String)>,
}

#[derive(Deserialize)]
pub(super) struct Method {
    pub name: String,
    access: u32,
    pub parameters: Vec<String>,
    pub result: String,
    pub lines: Option<(u32, u32)>,
}

impl CompiledFile {
    /// Lists the file's sites. Kotlin gives inlined code line numbers beyond the end of the file; such a site gets line
    /// 0, which means no line.
    pub(super) fn sites(&self, last_line: u32) -> impl Iterator<Item = Site> {
        self.sites.iter().map(move |&[line, first, last]| {
            let line = if line > last_line { 0 } else { line };
            Site {
                span: (line, 0)..(line, 0),
                scope: (first > 0 && line > 0).then_some((first, 0)..(last.min(last_line), 1)),
            }
        })
    }
}

impl Class {
    pub(super) fn package(&self) -> &str {
        self.name.rsplit_once('.').map_or("", |(package, _)| package)
    }

    /// Whether a test in `package` can name this class.
    pub(super) fn is_visible_from(&self, package: &str) -> bool {
        self.access & PUBLIC != 0 || (self.access & PRIVATE == 0 && self.package() == package)
    }

    pub(super) fn is_instantiable(&self) -> bool {
        self.access & (ABSTRACT | ENUM) == 0
    }
}

impl Method {
    pub(super) fn is_constructor(&self) -> bool {
        self.name == "<init>"
    }

    pub(super) fn needs_receiver(&self) -> bool {
        self.access & STATIC == 0 && !self.is_constructor()
    }

    pub(super) fn is_public(&self) -> bool {
        self.access & PUBLIC != 0
    }

    pub(super) fn is_private(&self) -> bool {
        self.access & PRIVATE != 0
    }
}

/// Returns `Item` for `shop.Cart$Item`.
pub(super) fn simple_name(class: &str) -> &str {
    class.rsplit(['.', '$']).next().unwrap_or(class)
}
