//! Compiles batches of generated tests. Each batch is a program that acts as its own agent.
//!
//! Cargo builds the package once, and `rustc` links each batch of integration tests against it. A batch of unit tests
//! is part of its crate, which Cargo recompiles incrementally.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;

use inquest_manifest::{Tree, join};
use inquest_sandbox::{Exit, Output};
use inquest_symex_syntax::LiftableKind;
use regex::Regex;
use sha2::{Digest, Sha256};

use super::cargo::{BuildConfig, failure, messages};
use super::dependencies::run_cargo;
use super::dialect::Rust;
use super::header::{Header, Placement};
use super::package::Package;
use super::probes::{InstrumentedFiles, TESTS_FOLLOW, errors_in};
use super::programs;
use crate::instrumented::batches::{CompileErrors, Compiler};
use crate::instrumented::shapes::Lifting;
use crate::{Artifact, Error, Source, Workspace, quote};

const AGENT: [(&str, &str); 5] = [
    ("lib.rs", include_str!("../../../agent/rust/lib.rs")),
    ("literals.rs", include_str!("../../../agent/rust/literals.rs")),
    ("record.rs", include_str!("../../../agent/rust/record.rs")),
    ("serve.rs", include_str!("../../../agent/rust/serve.rs")),
    ("threads.rs", include_str!("../../../agent/rust/threads.rs")),
];
/// The directory of the repository in which a batch's files are written.
pub(super) const BATCH_DIRECTORY: &str = "inquest-batch";
/// The timeout for compiling a batch. A generated constant or type may keep the compiler busy forever.
const BATCH_SECONDS: u32 = 120;
/// The name of the unit test that acts as the agent.
pub(super) const AGENT_TEST: &str = "inquest_serve";

/// Matches a decimal number and its type suffix.
pub(super) static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^([0-9][0-9_]*(?:\.[0-9]+)?)((?:[iuf][0-9]+|[iu]size)?)$").expect("the pattern is valid")
});

pub(super) struct RustCompiler<'a> {
    pub cancel: &'a AtomicBool,
    config: BuildConfig,
    pub instrumented: InstrumentedFiles,
    /// For each group of integration tests, the start of the command that compiles them.
    commands: HashMap<String, String>,
    isolated: BTreeSet<String>,
}

impl<'a> RustCompiler<'a> {
    /// Compiles the agent, unless it is cached from an earlier commit.
    pub(super) fn new(workspace: &mut Workspace, cancel: &'a AtomicBool) -> Result<Self, Error> {
        let mut digest = Sha256::new();
        for (name, text) in AGENT {
            digest.update(text);
            workspace.write(&format!("agent/{name}"), text)?;
        }
        let directory = workspace.exclusive_cache("rust-agent")?;
        let script = format!(
            "cd {} && version=\"{} $(rustc --version)\" && if [ \"$(cat version)\" != \"$version\" ]; then \
             rustc --edition 2021 --crate-type rlib --crate-name inquest_probe --cap-lints allow -C opt-level=2 -C codegen-units=1 {}/agent/lib.rs && \
             echo \"$version\" >version; fi",
            quote(&directory),
            hex::encode(digest.finalize()),
            quote(workspace.scratch())
        );
        workspace.run("", &script, cancel)?;
        let (config, (instrumented, commands, isolated)) =
            (BuildConfig::new(workspace, "DEV", &quote(&directory), "")?, Default::default());
        Ok(Self { cancel, config, instrumented, commands, isolated })
    }

    /// Discards the cached compile commands. Call this after the commit's code has changed.
    pub(super) fn invalidate(&mut self) {
        self.commands.clear();
    }

    /// Runs Cargo in a test's package, removing the probes that the compiler rejects. `words` holds the arguments
    /// before and after the standard options.
    pub(super) fn cargo(
        &mut self,
        workspace: &mut Workspace,
        test: &str,
        package: &Package,
        config: &BuildConfig,
        words: (&str, &str),
    ) -> Result<Output, Error> {
        let mut header = Header::of(test);
        let is_integration_test = matches!(header.placement, Placement::Integration(_));
        if self.isolated.insert(package.directory.clone()) {
            package.isolate(&mut workspace.source, is_integration_test.then_some(""))?;
        }
        header.features.retain(|it| package.has_feature(it));
        let script = format!(
            "CARGO_INCREMENTAL={} {} {} cargo {} --quiet {} --message-format json-render-diagnostics,json-diagnostic-short {}",
            u8::from(!is_integration_test),
            header.variables(config.profile),
            config.start,
            words.0,
            header.options(),
            words.1
        );
        loop {
            let output = run_cargo(workspace, &package.directory, &script, self.cancel)?;
            let log = String::from_utf8_lossy(&output.stdout);
            if output.exit.success()
                || !self.instrumented.remove_rejected_probes(&mut workspace.source, &log)?
            {
                return Ok(output);
            }
            tracing::debug!(errors = ?errors_in(&log).collect::<Vec<_>>(), "the compiler rejected some probes");
        }
    }
}

/// The package that a test belongs to.
pub(super) fn package_of(source: &Source, test: &str) -> Result<Package, Error> {
    let path = match Header::of(test).placement {
        Placement::Integration(directory) => join(&directory, "Cargo.toml"),
        Placement::Unit(file) => file,
    };
    let missing =
        || Error::Unusable { problem: format!("the commit has no package with {path}"), log: String::new() };
    Package::of(source, &path).filter(|_| source.has(&path)).ok_or_else(missing)
}

/// Converts a test to a module of a batch, with the function `inquest_test`. Line numbers are unchanged.
pub(super) fn as_module(test: &str) -> String {
    let test = &test.replace("\r\n", "\n");
    let text = regex!(r"#\[test\](\s+)fn \w+").replace(test, "${1}pub fn inquest_test");
    let text = regex!(r"(?ms)^( *)#\[tokio::test\](\s+)async fn \w+(.*)").replace(&text, |found: &regex::Captures| {
        let end = format!("\n{}}}\n", &found[1]);
        let tasks = "{ use inquest_probe::WithoutMetrics; tokio::runtime::Handle::current().metrics().num_alive_tasks() }";
let background_wait = format!("\nwhile inquest_probe::lingers({tasks}) {{ tokio::task::yield_now().await }} }}\n");
        let (body, after) = found[3].rsplit_once(&end).unwrap_or((&found[3], ""));
        format!("#[tokio::main(flavor = \"current_thread\")]{}pub async fn inquest_test{body}{background_wait}{after}", &found[2])
    });
    match text.split_once("#[cfg(test)]\nmod reproducer {") {
        Some((header, body)) => {
            format!("{header}use super::*; pub use self::reproducer::inquest_test;\nmod reproducer {{{body}")
        }
        None => text.into_owned(),
    }
}

impl Compiler for RustCompiler<'_> {
    const LIFTING: Lifting = Lifting {
        dialect: &Rust,
        tokens: || {
            regex!(
                r#"b?"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.[^']*)'|//.*|(?-u:\b)[0-9][0-9_]*(?:\.[0-9]+)?[0-9A-Za-z_]*"#
            )
        },
        number: |_, literal| Some(NUMBER.captures(literal)?[1].replace('_', "")),
        reader: |kind, literal, position| match (kind, NUMBER.captures(literal)) {
            (LiftableKind::Text, _) if literal.starts_with('b') => {
                format!("inquest_probe::bytes({position})")
            }
            (LiftableKind::Text, _) | (_, None) => format!("inquest_probe::text({position})"),
            (kind, Some(number)) => format!(
                "inquest_probe::number({position}, {}{})",
                if kind == LiftableKind::Float { "0.0" } else { "0" },
                &number[2]
            ),
        },
    };

    fn group_of(test: &str) -> String {
        format!("{}{}", Header::of(test), programs::program_of(test).unwrap_or_default())
    }

    fn prepare(&mut self, artifact: &mut Artifact, test: &str) -> Result<(), Error> {
        let (workspace, group) = (&mut artifact.workspace, Self::group_of(test));
        if self.commands.contains_key(&group) || matches!(Header::of(test).placement, Placement::Unit(_)) {
            return Ok(());
        }
        let package = package_of(&workspace.source, test)?;
        let target =
            programs::program_of(test).map_or("build --lib".to_owned(), |name| format!("build --bin={name}"));
        let output = self.cargo(workspace, test, &package, &self.config.clone(), (&target, ""))?;
        if !output.exit.success() {
            return Err(failure(workspace, output));
        }
        self.commands.insert(group, self.config.rustc(&package, test, &messages(&output)));
        Ok(())
    }

    fn build(
        &mut self,
        artifact: &mut Artifact,
        batch: usize,
        shapes: &[&str],
    ) -> Result<CompileErrors, Error> {
        let (workspace, test) = (&mut artifact.workspace, shapes[0]);
        let (root, program) =
            (workspace.source.root().to_owned(), quote(workspace.scratch().join(format!("batch-{batch}"))));
        let (mut modules, mut functions) = (String::new(), String::new());
        for (position, shape) in shapes.iter().enumerate() {
            let path = format!("{BATCH_DIRECTORY}/shape_{position}.rs");
            workspace.source.write(&path, as_module(shape))?;
            modules += &format!("#[path = {:?}] mod inquest_shape_{position};\n", root.join(path));
            functions += &format!("inquest_shape_{position}::inquest_test as fn(), ");
        }
        let serve = format!("inquest_probe::serve(&[{functions}], {})", programs::program_of(test).is_some());
        let output = match Header::of(test).placement {
            Placement::Integration(_) => {
                workspace.source.write(
                    &format!("{BATCH_DIRECTORY}/main.rs"),
                    format!("{modules}fn main() {{ {serve} }}\n"),
                )?;
                workspace.try_run(
                    "",
                    &format!(
                        "timeout {BATCH_SECONDS} {} -o {program} {BATCH_DIRECTORY}/main.rs",
                        self.commands[&Self::group_of(test)]
                    ),
                    self.cancel,
                )?
            }
            Placement::Unit(file) => {
                let (package, text) =
                    (package_of(&workspace.source, test)?, workspace.source.read(&file).unwrap_or_default());
                let target = package
                    .program_of(&workspace.source, &file)
                    .map_or("--lib".to_owned(), |it| quote(format!("--bin={}", it.name)));
                let modules = modules.replace("#[path", "#[cfg(test)] #[path");
                let own = text.split(TESTS_FOLLOW).next().unwrap_or_default();
                workspace.source.write(
                    &file,
                    format!("{own}{TESTS_FOLLOW}{modules}#[test] fn {AGENT_TEST}() {{ {serve} }}\n"),
                )?;
                let output = self.cargo(
                    workspace,
                    test,
                    &package,
                    &self.config.clone(),
                    (&format!("test --no-run {target}"), ""),
                )?;
                if let Some(built) = messages(&output)
                    .into_iter()
                    .rev()
                    .find_map(|it| it.executable)
                    .filter(|_| output.exit.success())
                {
                    workspace.run("", &format!("cp {} {program}", quote(built)), self.cancel)?;
                }
                output
            }
        };
        let (log, mut compile_errors) = (String::from_utf8_lossy(&output.stdout), CompileErrors::new());
        for (path, _, message) in errors_in(&log) {
            let position =
                regex!(r"inquest-batch/shape_(\d+)\.rs$").captures(path).and_then(|it| it[1].parse().ok());
            position
                .into_iter()
                .for_each(|position| compile_errors.entry(position).or_default().push(message.to_owned()));
        }
        match output.exit.success() {
            true => Ok(CompileErrors::new()),
            false if !compile_errors.is_empty() => Ok(compile_errors),
            // The package itself has compiled, so one of the tests caused the failure.
            false if self.commands.contains_key(&Self::group_of(test)) && output.exit != Exit::Cancelled => {
                Ok((0..shapes.len())
                    .map(|position| (position, vec![log.lines().next().unwrap_or_default().to_owned()]))
                    .collect())
            }
            false => Err(failure(workspace, output)),
        }
    }
}
