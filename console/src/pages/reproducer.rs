//! Renders an investigation's reproducer, and lists the files for its download.

use inquest_proto::v1::{GenerateResult, Investigation, Match, Sanitizer, TestInput};
use maud::{Markup, html};

use crate::{
    components::copyable,
    formatting::{badge, sentence, short_sha},
    urls::page_of,
};

const SHOWN_INPUT_BYTES: usize = 2000;

/// Renders the reproducer, or returns `None` if no reproducer was found.
pub(super) fn card(it: &Investigation) -> Option<Markup> {
    let tests = it.reproduction.as_ref()?.tests.as_ref()?;
    let input = tests.reproducer.as_ref()?.input.as_ref()?;
    Some(html! {
        section.card {
            h2 { "The test" (badge(if tests.r#match() == Match::Same { "the same failure" } else { "similar" })) }
            p.muted { (describe_match(tests)) }
            @if let Some(source) = input.files.get(&tests.test_file) {
                .file { (tests.test_file) }
                .script { (copyable(&String::from_utf8_lossy(source))) }
            } @else {
                (input_parts(input))
            }
            @if let Some(driver) = it.reproduction.as_ref().and_then(|done| done.target.as_ref()?.driver.as_ref()) {
                details.more { summary { "The program that calls the library" } .script { (copyable(&driver.source)) } }
            }
            .actions {
                a.button href={ (page_of(&it.name)) "/reproducer.tar" } download { "Download the reproducer" }
                (copyable(&command(it)))
            }
            p.sub { "Run that at the root of your clone of the repository." }
        }
    })
}

fn describe_match(tests: &GenerateResult) -> String {
    let origin = match (tests.is_replay, tests.may_misuse()) {
        (true, _) => " Its values are those of the report.",
        (_, true) => " Its values were found by a search, so check that a caller could pass them.",
        _ => "",
    };
    match tests.r#match() {
        Match::Same => format!(
            "It fails as the report does: in the same way, at the same line, under the same callers.{origin}"
        ),
        _ => format!(
            "It fails near the reported location, but proves nothing. {}{origin}",
            sentence(&tests.difference)
        ),
    }
}

/// Returns the command that replays the downloaded reproducer.
fn command(it: &Investigation) -> String {
    let commit = it.build.as_ref().map_or("HEAD", |build| short_sha(&build.commit));
    let mut command = format!("tar xf reproducer.tar && inquest replay reproducer --repo . --rev {commit}");
    if it.replay_manifest().is_some() {
        command += &format!(" --manifest reproducer/{}", inquest_manifest::FILE_NAME);
    }
    let target = it.reproduction.as_ref().and_then(|done| done.target.as_ref());
    if target.is_some_and(|target| target.sanitizer() == Sanitizer::Address) {
        command += " --sanitize address";
    }
    command
}

/// Returns the files that `inquest replay` needs, by their paths in the test directory.
pub(super) fn files(it: &Investigation) -> Option<Vec<(String, Vec<u8>)>> {
    let done = it.reproduction.clone()?;
    let (test, target) = (done.tests?.reproducer?, done.target.unwrap_or_default());
    let input = test.input?;
    let fixed = target.manifest.and_then(|manifest| manifest.input).unwrap_or_default().fixed_args;
    let args = fixed
        .into_iter()
        .map(String::into_bytes)
        .chain(input.args)
        .flat_map(|arg| arg.into_iter().chain([0]));
    let env: Vec<u8> =
        input.env.iter().flat_map(|(name, value)| [name.as_bytes(), b"=", value, &[0]].concat()).collect();
    let mut files = vec![("args".into(), args.collect()), ("stdin".into(), input.stdin)];
    files.extend(input.files.into_iter().map(|(name, content)| (format!("files/{name}"), content)));
    files.extend((!env.is_empty()).then(|| ("env".into(), env)));
    files.extend(
        target.driver.map(|driver| (format!("driver/{}", driver.origin), driver.source.into_bytes())),
    );
    // If the manifest names no executable, the frames in `trace.txt` identify it.
    let crash =
        test.result.and_then(|result| result.crash).map(|crash| inquest_stacktrace::Trace::from(&crash));
    let crash = crash.filter(|crash| crash.format.is_native());
    files.extend(
        crash.map(|crash| ("trace.txt".into(), inquest_stacktrace::report_text(&crash).into_bytes())),
    );
    files.extend(
        it.replay_manifest()
            .map(|it| (inquest_manifest::FILE_NAME.into(), inquest_manifest::write(it).into_bytes())),
    );
    Some(files)
}

fn input_parts(input: &TestInput) -> Markup {
    let quoted = |bytes: &[u8]| {
        let more = if bytes.len() > SHOWN_INPUT_BYTES { "…" } else { "" };
        format!("\"{}\"{more} ", bytes[..bytes.len().min(SHOWN_INPUT_BYTES)].escape_ascii())
    };
    html! {
        dl.input {
            @if !input.args.is_empty() { dt { "Arguments" } dd { code { @for arg in &input.args { (quoted(arg)) } } } }
            @if !input.stdin.is_empty() || input.args.is_empty() { dt { "Standard input" } dd { code { (quoted(&input.stdin)) } } }
            @for (name, value) in &input.env { dt { "Variable " (name) } dd { code { (quoted(value)) } } }
            @for (name, content) in &input.files { dt { "File " (name) } dd { code { (quoted(content)) } } }
        }
    }
}
