//! Compiles a commit's main sources without its build tool, whose plug-ins may never have been downloaded.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;

use inquest_manifest::{Tree, is_inside, join, split};

use super::repository::module_pom;
use crate::context::BuildContext;
use crate::source::{SOURCE_DIRECTORY, write_below};
use crate::workspace::quote;
use crate::{Error, Workspace, in_repository};

/// The subdirectory of the scratch directory for compiled classes.
pub(super) const CLASSES: &str = "classes";

pub(super) fn compile(
    workspace: &mut Workspace,
    context: &BuildContext,
    modules: &[String],
) -> Result<(), Error> {
    compile_kotlin(workspace, context)?;
    let mut roots = Vec::new();
    for module in modules {
        roots.push(source_roots(workspace, module)?);
    }
    let source = &workspace.source;
    let is_source = |path: &&str| path.ends_with(".java") && !context.files.contains_key(*path);
    let files_of = |roots: &Vec<String>| -> Vec<String> {
        roots.iter().flat_map(|root| source.below(root)).filter(is_source).map(str::to_owned).collect()
    };
    let mut groups: Vec<_> = roots.iter().map(files_of).filter(|files| !files.is_empty()).collect();
    if groups.is_empty() {
        let plain =
            source.below(context.project_directory()).filter(|path| !regex!(r"(^|/)tests?/").is_match(path));
        groups.push(plain.filter(is_source).map(str::to_owned).collect());
    }
    // With `module-info.java`, javac would require every dependency to be a module.
    let is_descriptor = |path: &String| split(path).1 == "module-info.java";
    for path in groups.iter().flatten().filter(|path| is_descriptor(path)) {
        workspace.source.remove(path)?;
    }
    groups.iter_mut().for_each(|files| files.retain(|path| !is_descriptor(path)));
    groups.retain(|files| !files.is_empty());

    // Compile only the named modules, since others may need missing dependencies. javac finds the classes that they
    // use.
    let named = named_classes(context);
    let is_named =
        |files: &Vec<String>| files.iter().any(|path| named.iter().any(|name| path.ends_with(name)));
    let is_certain = groups.iter().any(is_named);
    groups.retain(|files| !is_certain || is_named(files));
    let root = workspace.source.root().to_owned();
    let source_path =
        roots.iter().flatten().map(|it| root.join(it).display().to_string()).collect::<Vec<_>>().join(":");
    let mut results = Vec::new();
    for files in &groups {
        results.push(compile_files(workspace, context, files, &source_path));
    }
    for (files, _) in groups.iter().zip(&results).filter(|(_, result)| result.is_ok()) {
        copy_resources(workspace, modules, &roots, &files[0])?;
    }
    let has_success = results.iter().any(Result::is_ok);
    results.into_iter().try_for_each(|it| if has_success { workspace.tolerate(it).map(drop) } else { it })
}

/// Compiles Kotlin sources. This runs first, because `kotlinc` reads Java sources but `javac` cannot read Kotlin.
fn compile_kotlin(workspace: &mut Workspace, context: &BuildContext) -> Result<(), Error> {
    let (source, root) = (&workspace.source, workspace.source.root());
    let is_main = |path: &&str| {
        regex!(r"(^|/)src/main/.*\.(kt|java)$").is_match(path) && split(path).1 != "module-info.java"
    };
    let files: Vec<&str> = source.below(context.project_directory()).filter(is_main).collect();
    if !files.iter().any(|path| path.ends_with(".kt")) {
        return Ok(());
    }
    let list: String = files.iter().map(|path| format!("{:?}\n", root.join(path))).collect();
    let (list, classes) =
        (quote(workspace.write("sources.txt", &list)?), quote(workspace.scratch().join(CLASSES)));
    let built = workspace.run(
        "",
        &format!(
            "kotlinc -J-Xmx3g -J-XX:TieredStopAtLevel=1 -nowarn -cp \"$CLASSPATH\" -d {classes} @{list}"
        ),
        context.cancel,
    );
    workspace.tolerate(built).map(drop)
}

/// Returns a module's Java source directories, after expanding the properties in its templates.
fn source_roots(workspace: &mut Workspace, module: &str) -> Result<Vec<String>, Error> {
    let pom = module_pom(&workspace.source, module, |_| None);
    let declared = pom.as_ref().and_then(|pom| pom.property("project.build.sourceDirectory"));
    let declared =
        declared.map(|path| regex!(r"^\$\{(project\.)?basedir\}/").replace(&path, "").into_owned());
    let main = join(module, declared.as_deref().filter(|path| is_inside(path)).unwrap_or("src/main/java"));
    let templates = join(module, "src/main/java-templates");
    let resources = join(module, "src/main/resources");
    let source = &workspace.source;
    let filtered =
        source.below(&templates).chain(source.below(&resources).filter(|it| it.ends_with(".properties")));
    let texts: Vec<_> = filtered.filter_map(|path| Some((path.to_owned(), source.read(path)?))).collect();
    for (path, text) in
        texts.iter().filter(|(path, text)| path.starts_with(&templates) || text.contains("${project."))
    {
        if let Some(pom) = &pom {
            workspace.source.write(path, pom.expand(text))?;
        }
    }
    Ok(vec![main, templates])
}

/// Copies the resources of the module that contains `file` to the class directory. Uncompiled modules are skipped,
/// because their resources could name services that do not exist.
fn copy_resources(
    workspace: &Workspace,
    modules: &[String],
    roots: &[Vec<String>],
    file: &str,
) -> Result<(), Error> {
    let is_own = |roots: &[String]| roots.iter().any(|root| file.starts_with(root));
    let Some((module, roots)) = modules.iter().zip(roots).find(|(_, roots)| is_own(roots)) else {
        return Ok(());
    };
    // Some projects keep resources among their sources.
    for directory in roots.iter().chain([&join(module, "src/main/resources")]) {
        for path in workspace.source.below(directory).filter(|path| !path.ends_with(".java")) {
            let Some(file) = workspace.source.resolve(path).filter(|file| file.is_file()) else { continue };
            let content = fs::read(&file).map_err(Error::io("read", file))?;
            let destination = join(CLASSES, path[directory.len()..].trim_start_matches('/'));
            write_below(workspace.scratch(), &destination, &content)?;
        }
    }
    Ok(())
}

/// The path suffixes of the source files of the classes that the report or the test's files name.
fn named_classes(context: &BuildContext) -> BTreeSet<String> {
    let frames = context.report.iter().flat_map(|report| &report.frames).map(|frame| frame.function.clone());
    let texts = frames.chain(context.files.values().map(|text| inquest_text::decode(text).into_owned()));
    let mut named = BTreeSet::new();
    for text in texts {
        let classes = regex!(r"\b(?:[a-z]\w*\.)+[A-Z][A-Za-z0-9_]*").find_iter(&text);
        named.extend(classes.map(|class| format!("/{}.java", class.as_str().replace('.', "/"))));
        for package in regex!(r"import\s+([\w.]+)\.\*").captures_iter(&text) {
            let words = regex!(r"\b[A-Z]\w*").find_iter(&text);
            named.extend(
                words.map(|word| format!("/{}/{}.java", package[1].replace('.', "/"), word.as_str())),
            );
        }
    }
    named
}

fn compile_files(
    workspace: &mut Workspace,
    context: &BuildContext,
    files: &[String],
    source_path: &str,
) -> Result<(), Error> {
    const MAX_ROUNDS: usize = 4;
    let root = workspace.source.root().to_owned();
    let list: String = files.iter().map(|path| format!("{:?}\n", root.join(path))).collect();
    let (list, classes) =
        (quote(workspace.write("sources.txt", &list)?), quote(workspace.scratch().join(CLASSES)));
    let (mut encoding, mut first_failure) = ("UTF-8", None);
    for _ in 0..MAX_ROUNDS {
        let script = format!(
            "mkdir -p {classes} && javac -J-XX:TieredStopAtLevel=1 -g -nowarn -Xmaxerrs 5000 -Xprefer:source \
             -encoding {encoding} -sourcepath {} -d {classes} @{list}",
            quote(source_path)
        );
        let output = workspace.try_run("", &script, context.cancel)?;
        if output.exit.success() {
            return Ok(());
        }
        let log = String::from_utf8_lossy(&output.stdout);
        if log.contains("unmappable character") && encoding == "UTF-8" {
            encoding = "ISO-8859-1";
            continue;
        }
        let failure = workspace.failure(&output);
        if !failure.is_caused_by_commit() {
            return Err(failure);
        }
        first_failure.get_or_insert(failure);
        if !remove_missing_annotations(workspace, &log)? {
            break;
        }
    }
    first_failure.map_or(Ok(()), Err)
}

/// Blanks the imports that javac could not resolve, and the annotations that came from them. Returns whether any file
/// changed.
///
/// Annotation libraries for static checkers are often missing and have no effect at run time. Code that needs such an
/// import for anything else still fails to compile.
fn remove_missing_annotations(workspace: &mut Workspace, log: &str) -> Result<bool, Error> {
    let errors = regex!(
        r"(?m)^(/.*\.java):\d+: error: (?:package ([\w.]+) does not exist|cannot find symbol)\n(.*)\n"
    );
    let mut by_file = std::collections::BTreeMap::<_, BTreeSet<String>>::new();
    for error in errors.captures_iter(log) {
        let Some(path) = in_repository(&error[1]) else { continue };
        let import =
            regex!(r"^\s*import\s+(?:static\s+)?([\w.]+)\s*;").captures(&error[3]).map(|it| it[1].to_owned());
        let annotations =
            regex!(r"@((?:[a-z]\w*\.)+\w+)").captures_iter(&error[3]).map(|it| it[1].to_owned());
        by_file.entry(path.to_owned()).or_default().extend(import.into_iter().chain(annotations));
    }
    let mut changed = false;
    for (path, names) in by_file {
        let Some(file) = workspace.source.resolve(&path).filter(|file| file.is_file()) else { continue };
        let original = fs::read(&file).map_err(Error::io("read", file))?;
        let text = without_annotations(original.clone(), &names);
        if text != original {
            write_below(workspace.scratch(), &join(SOURCE_DIRECTORY, &path), &text)?;
            changed = true;
        }
    }
    Ok(changed)
}

/// Replaces the named imports and annotations with spaces, so that lines and columns are unchanged.
fn without_annotations(mut text: Vec<u8>, names: &BTreeSet<String>) -> Vec<u8> {
    static TOKENS: std::sync::LazyLock<regex::bytes::Regex> = std::sync::LazyLock::new(|| {
        let literals = r#"//[^\n]*|/\*.*?\*/|""".*?"""|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"#;
        let pattern =
            format!(r"(?s-u){literals}|\bimport\s+(?:static\s+)?([\w.]+)\s*;|@([\w.]+)(\s*\()?|[()]");
        regex::bytes::Regex::new(&pattern).expect("the pattern is valid")
    });
    let is_missing = |name: &[u8]| {
        let name = String::from_utf8_lossy(name);
        let outer = name.split('.').next().unwrap_or_default();
        names.iter().any(|missing| *missing == name || missing.rsplit('.').next() == Some(outer))
    };
    let (mut blanks, mut depth) = (Vec::<Range<usize>>::new(), 0);
    for token in TOKENS.captures_iter(&text) {
        let whole = token.get_match();
        let opens = token.get(3).is_some() || whole.as_bytes() == b"(";
        if let Some(blank) = blanks.last_mut().filter(|_| depth > 0) {
            depth += i32::from(opens) - i32::from(whole.as_bytes() == b")");
            blank.end = whole.end();
        } else if token.get(1).or(token.get(2)).is_some_and(|name| is_missing(name.as_bytes())) {
            blanks.push(whole.range());
            depth = i32::from(opens);
        }
    }
    for blank in blanks {
        text[blank].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_missing_annotations_are_blanked() {
        let text =
            "import a.Gone;\n@Gone(x = \")\",\n y = @B(1)) @Kept int f(@a.b.Far int i) { return \"@Gone\"; }";
        let names = ["a.Gone", "a.b.Far"].map(String::from).into();
        let result = String::from_utf8(super::without_annotations(text.into(), &names)).unwrap();
        assert_eq!((result.len(), result.lines().count()), (text.len(), 3));
        let words: Vec<_> = result.split_whitespace().collect();
        assert_eq!(words.join(" "), "@Kept int f( int i) { return \"@Gone\"; }");
    }
}
