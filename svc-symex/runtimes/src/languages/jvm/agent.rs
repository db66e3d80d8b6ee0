//! Builds the agent in `agent/jvm`, and talks to its `Builder`, which compiles tests and instruments classes.

use std::path::PathBuf;
use std::time::Duration;

use inquest_symex_syntax::LiftableKind;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::classes::CompiledFile;
use super::dialect::{CLASS, Jvm, package_of};
use super::{Asm, jdk};
use crate::channel::Channel;
use crate::instrumented::batches::{CompileErrors, Compiler};
use crate::instrumented::shapes::{Lift, Lifter, Lifting, Shape};
use crate::{Artifact, Error, RunnerOptions, Workspace, quote};

const SOURCES: [(&str, &str); 7] = [
    Asm::CLASS_FILES,
    ("Builder.java", include_str!("../../../agent/jvm/Builder.java")),
    ("Channel.java", include_str!("../../../agent/jvm/Channel.java")),
    ("Describer.java", include_str!("../../../agent/jvm/Describer.java")),
    ("Instrumenter.java", include_str!("../../../agent/jvm/Instrumenter.java")),
    ("Probe.java", include_str!("../../../agent/jvm/Probe.java")),
    ("Runner.java", include_str!("../../../agent/jvm/Runner.java")),
];
/// The JVM shares one core with the search, and its optimising compiler would use most of that core.
const JAVA: &str =
    "exec java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:+DisplayVMOutputToStderr -Xms128m -Xmx768m";
/// Java cannot open a file descriptor by number, so the channel is redirected to the standard streams.
const STREAMS: &str = "<&3 >&3";
/// The subdirectory of the scratch directory for instrumented classes and compiled tests.
const GENERATED: &str = "generated-classes";
pub(super) const SHAPE_PREFIX: &str = "InquestShape";
const BUILD_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) struct Agent {
    builder_script: String,
    /// The command that starts a JVM for running tests.
    pub runner: Vec<String>,
    builder: Option<Channel>,
}

impl Agent {
    /// Compiles the agent, unless its classes are cached from an earlier commit.
    pub(super) fn new(
        workspace: &mut Workspace,
        RunnerOptions { report, cancel, .. }: RunnerOptions,
    ) -> Result<Self, Error> {
        let jdk = jdk(&workspace.host);
        let asm = Asm::find(jdk.as_deref(), workspace.host.home().as_deref()).map_err(Error::Request)?;
        let mut digest = Sha256::new_with_prefix(format!("{jdk:?}"));
        for (name, text) in SOURCES.map(|(name, text)| (name, asm.source(text))) {
            digest.update(&text);
            workspace.write(&format!("agent/{name}"), &text)?;
        }
        let classes = workspace.cache("jvm-agent")?.join(hex::encode(&digest.finalize()[..8]));
        let jars = asm.jars.iter().filter(|jar| workspace.allow_read(jar)).cloned().collect::<Vec<PathBuf>>();
        let class_path = jars.iter().fold(quote(&classes), |list, jar| format!("{list}:{}", quote(jar)));
        let (classes, scratch) = (quote(&classes), quote(workspace.scratch()));
        // Another workspace may compile them concurrently, so compile in a temporary directory and then rename it.
        let script = format!(
            "cd {scratch} && mkdir -p {GENERATED} && if [ ! -d {classes} ]; then new=$(mktemp -d {classes}.XXXXXX) && \
             javac -J-XX:TieredStopAtLevel=1 {} -cp {class_path} -d \"$new\" agent/*.java && {{ mv -T \"$new\" {classes} || rm -r \"$new\"; }}; fi",
            Asm::JAVAC_OPTIONS.join(" ")
        );
        workspace.run("", &script, cancel)?;
        let (generated, options) = (format!("{scratch}/{GENERATED}"), asm.java_options());
        // Test runners enable assertions, but services run without them unless the report shows a failed assertion.
        let assertions = if report.is_none_or(|it| it.kind.is_empty() || it.kind.ends_with("AssertionError"))
        {
            "-ea"
        } else {
            "-da"
        };
        let runner = format!(
            "{JAVA} {assertions} -cp {generated}:{classes}:\"$CLASSPATH\" inquest.agent.Runner {STREAMS}"
        );
        Ok(Self {
            builder_script: format!(
                "{JAVA} {options} -cp {class_path} inquest.agent.Builder {classes} {scratch} {generated} {STREAMS}"
            ),
            runner: vec!["sh".to_owned(), "-c".to_owned(), runner],
            builder: None,
        })
    }

    /// Instruments the classes compiled from the source files with these names, and returns descriptions of the
    /// classes.
    pub(super) fn instrument<'n>(
        &mut self,
        artifact: &Artifact,
        names: impl Iterator<Item = &'n str>,
    ) -> Result<Vec<CompiledFile>, Error> {
        self.ask(artifact, "instrument", names)
    }

    fn ask<T: DeserializeOwned>(
        &mut self,
        artifact: &Artifact,
        task: &str,
        fields: impl Iterator<Item = impl AsRef<[u8]>>,
    ) -> Result<T, Error> {
        let mut builder = match self.builder.take() {
            Some(builder) => builder,
            None => {
                let mut command = artifact.command();
                command.args(["sh", "-c", &self.builder_script]);
                Channel::open(command)?
            }
        };
        let request = fields.fold(task.to_owned(), |request, field| request + " " + &hex::encode(field));
        match builder.ask(&request, BUILD_TIMEOUT).ok().and_then(|line| serde_json::from_slice(&line).ok()) {
            Some(response) => {
                self.builder = Some(builder);
                Ok(response)
            }
            None => Err(Error::Unusable {
                problem: format!("the JVM could not {task} the classes"),
                log: builder.recent_stderr(),
            }),
        }
    }
}

/// The class name of a compiled shape, without its package.
pub(super) fn class_of(batch: usize, position: usize) -> String {
    format!("{SHAPE_PREFIX}{batch}_{position}")
}

/// Removes the test framework from a test so that the agent can run it. Line numbers are unchanged.
fn without_framework(test: &str, class: &str) -> String {
    let test = regex!(r"(?m)^import org\.(?:junit|testng)\.[\w.]*Test;").replace(test, "");
    let test = regex!(r"@Test(\s+(?:public )?void )\w+").replace(&test, "${1}inquestTest");
    test.replacen(&format!("class {CLASS}"), &format!("class {class}"), 1)
}

impl Compiler for Agent {
    const LIFTING: Lifting = Lifting {
        dialect: &Jvm,
        tokens: || regex!(r#""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)+'|//.*|(?-u:\b)[0-9][0-9A-Za-z_.]*"#),
        number: |kind, literal| match (kind, literal.strip_suffix(['L', 'l'])) {
            (LiftableKind::Float, _) => literal.parse::<f64>().ok().map(|_| literal.to_owned()),
            // A leading zero makes a number octal.
            _ if literal.starts_with('0') && literal[1..].starts_with(|it: char| it.is_ascii_digit()) => None,
            (_, Some(digits)) => digits.parse::<i64>().ok().map(|it| it.to_string()),
            (_, None) => literal.parse::<i32>().ok().map(|it| it.to_string()),
        },
        reader: |kind, literal, position| {
            let method = match kind {
                LiftableKind::Text => "text",
                LiftableKind::Float => "real",
                LiftableKind::Integer if literal.ends_with(['L', 'l']) => "wide",
                LiftableKind::Integer => "integer",
            };
            format!("inquest.agent.Probe.{method}({position})")
        },
    };

    fn group_of(test: &str) -> String {
        package_of(test).to_owned()
    }

    fn prepare(&mut self, _: &mut Artifact, _: &str) -> Result<(), Error> {
        Ok(())
    }

    fn build(
        &mut self,
        artifact: &mut Artifact,
        batch: usize,
        shapes: &[&str],
    ) -> Result<CompileErrors, Error> {
        let files = shapes.iter().enumerate().flat_map(|(position, shape)| {
            let class = class_of(batch, position);
            [format!("{class}.java"), without_framework(shape, &class)]
        });
        let mut compile_errors = CompileErrors::new();
        for (position, message) in self.ask::<Vec<(isize, String)>>(artifact, "compile", files)? {
            // An error without a source file may come from any test.
            let blamed = usize::try_from(position).map_or(0..shapes.len(), |it| it..it + 1);
            blamed.for_each(|it| {
                compile_errors
                    .entry(it)
                    .or_default()
                    .push(message.split_whitespace().collect::<Vec<_>>().join(" "))
            });
        }
        Ok(compile_errors)
    }

    /// Stops lifting integers after a lossy conversion: only a constant fits a `byte`, `short` or `char` without a
    /// cast.
    fn adapt_to_error(lifter: &mut Lifter, shape: &Shape, error: &str) -> bool {
        let integers =
            regex!(r"Probe\.integer\((\d+)\)").captures_iter(&shape.text).filter_map(|it| it[1].parse().ok());
        let integers = integers.filter(|_| error.contains("lossy conversion from int"));
        integers.map(|position| *lifter.lift_of(shape, position) = Lift::Kept).count() > 0
    }
}
