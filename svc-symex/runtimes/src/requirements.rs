//! Checks that a machine has the tools for generating tests in each language.

use inquest_manifest::Tree;

use crate::{Host, Source};

/// A toolchain that generated tests need.
struct Requirement {
    program: &'static str,
    /// The argument that makes the program print its version.
    option: &'static str,
    /// The oldest supported version, as major and minor.
    min_version: (u32, u32),
    purpose: &'static str,
}

const REQUIREMENTS: [Requirement; 5] = [
    Requirement {
        program: "python3",
        option: "--version",
        min_version: (3, 9),
        purpose: "generating tests for Python",
    },
    Requirement {
        program: "node",
        option: "--version",
        min_version: (20, 6),
        purpose: "generating tests for JavaScript and TypeScript",
    },
    Requirement {
        program: "go",
        option: "version",
        min_version: (1, 19),
        purpose: "generating tests for Go",
    },
    Requirement {
        program: "javac",
        option: "--version",
        min_version: (9, 0),
        purpose: "generating tests for Java and Kotlin",
    },
    Requirement {
        program: "cargo",
        option: "--version",
        min_version: (1, 71),
        purpose: "generating tests for Rust",
    },
];

/// The result of checking for one tool.
pub struct ToolCheck {
    pub name: &'static str,
    /// The feature that needs this tool.
    pub purpose: &'static str,
    /// What was found, or what is wrong and how to fix it.
    pub outcome: Result<String, String>,
}

/// Checks the toolchain of each language.
pub fn toolchains(host: &Host) -> Vec<ToolCheck> {
    let check = |Requirement { program, option, min_version, .. }: &Requirement| {
        let path =
            host.find(program).ok_or("it is not on PATH; install it, or name its prefix with --read-only")?;
        let printed = host.ask(&path, &[option]).unwrap_or_default();
        let found = regex!(r"(\d+)\.(\d+)[\d.]*").captures(&printed);
        match found
            .and_then(|found| Some((found[0].to_owned(), (found[1].parse().ok()?, found[2].parse().ok()?))))
        {
            Some((text, version)) if version >= *min_version => Ok(format!("{text}, at {}", path.display())),
            Some((text, _)) => {
                Err(format!("it is {text}; install {}.{} or later", min_version.0, min_version.1))
            }
            None => Err(format!("{} does not print its version; reinstall it", path.display())),
        }
    };
    let asm = crate::Asm::find(crate::jdk(host).as_deref(), host.home().as_deref()).err();
    let asm = asm.map(|problem| ToolCheck {
        name: "asm",
        purpose: "generating tests for Java and Kotlin",
        outcome: Err(problem),
    });
    REQUIREMENTS
        .iter()
        .map(|it| ToolCheck { name: it.program, purpose: it.purpose, outcome: check(it) })
        .chain(asm)
        .collect()
}

/// Checks that a TypeScript project has a transpiler for its sources. Returns `None` for other projects.
pub fn transpiler(host: &Host, source: &Source, directory: &str) -> Option<ToolCheck> {
    let clone =
        host.clone_root().filter(|_| source.has(&inquest_manifest::join(directory, "tsconfig.json")))?;
    let places = clone.join(directory).ancestors().map(|it| it.join("node_modules")).collect::<Vec<_>>();
    let found =
        ["typescript", "esbuild"].into_iter().find(|name| places.iter().any(|it| it.join(name).is_dir()));
    let outcome = found.map(|name| format!("its sources are loaded with {name}"));
    let outcome =
        outcome.ok_or_else(|| "the clone has neither it nor esbuild; run `npm install` there".to_owned());
    Some(ToolCheck { name: "typescript", purpose: "generating tests for TypeScript", outcome })
}

/// The major version of LLVM that the host's `rustc` uses.
pub fn llvm_of_rust(host: &Host) -> Option<u32> {
    crate::languages::rust::llvm_of(&host.ask(&host.find("rustc")?, &["-vV"])?)
}
