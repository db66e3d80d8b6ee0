//! Sets up the host's JDK and offline Maven and Gradle, and builds a commit. It uses plain `javac` if those tools fail.

use std::path::{Path, PathBuf};

use inquest_manifest::{BuildSystem, Tree, join, split};

use super::repository::{self, Repositories, SYSTEM_REPOSITORY};
use super::{download, javac, pom};
use crate::context::BuildContext;
use crate::source::entries;
use crate::system_paths::prefix_of;
use crate::workspace::quote;
use crate::{Error, Host, Source, Workspace};

/// Where Maven and Gradle put a module's classes and resources.
const OUTPUTS: [&str; 5] = [
    "target/classes",
    "build/classes/java/main",
    "build/classes/kotlin/main",
    "build/classes/groovy/main",
    "build/resources/main",
];
const BUILD_FILES: [&str; 3] = ["pom.xml", "build.gradle", "build.gradle.kts"];
const GRADLE_SETTINGS: &str = "allprojects {
    tasks.withType(Test) {
        outputs.upToDateWhen { false }
        testLogging { events 'failed'; exceptionFormat 'full'; stackTraceFilters = [] }
    }
}
";

pub(crate) fn set_up(workspace: &mut Workspace, context: &BuildContext) -> Result<(), Error> {
    set_up_jdk(workspace);
    let maven = maven_repositories(workspace);
    set_up_maven(workspace, context, &maven)?;
    let mut repositories = Repositories { maven, gradle: set_up_gradle(workspace, context)? };

    let (root, modules) = (workspace.source.root().to_owned(), modules(workspace, context));
    let outputs = modules.iter().flat_map(|module| OUTPUTS.map(|output| root.join(module).join(output)));
    workspace.extend("CLASSPATH", [workspace.scratch().join(javac::CLASSES)].into_iter().chain(outputs));
    // `.` is the default class path, and a test may compile its own classes there.
    workspace.extend("CLASSPATH", ["."]);
    let committed =
        workspace.source.paths().iter().filter(|path| regex!(r"(^|/)libs?/[^/]+\.jar$").is_match(path));
    let mut jars: Vec<_> = committed.map(|path| root.join(path)).collect();
    let declared = repository::declared(&workspace.source, &modules, &repositories);
    let downloaded = download::fetch(workspace, context, &declared.dependencies, &declared.boms)?;
    repositories.maven.splice(0..0, downloaded.filter(|repository| workspace.allow_read(repository)));
    jars.extend(repository::jars(declared, &repositories));
    jars.extend(host_class_path(workspace));
    jars.extend(set_up_kotlin(workspace, &repositories)?);
    workspace.extend("CLASSPATH", jars);
    Ok(())
}

/// The directory of the JDK that `JAVA_HOME` names, or else of the one on `PATH`.
pub fn jdk(host: &Host) -> Option<PathBuf> {
    let on_path = || {
        let java = host.find("javac").or_else(|| host.find("java"))?.canonicalize().ok()?;
        prefix_of(&java).map(Path::to_owned)
    };
    let home = host.variable("JAVA_HOME").map(PathBuf::from).filter(|home| home.join("bin/java").is_file());
    home.or_else(on_path)
}

fn set_up_jdk(workspace: &mut Workspace) {
    if let Some(home) = jdk(&workspace.host).filter(|home| workspace.allow_installation(home)) {
        workspace.add_to_path(home.join("bin"));
        workspace.set("JAVA_HOME", &home);
        allow_settings(workspace, &home.join("conf"));
    }
    // Linux distributions store a JDK's settings in /etc, and the JDK does not start without them.
    for (_, directory) in entries("/etc").into_iter().filter(|(name, _)| name.starts_with("java")) {
        allow_settings(workspace, &directory);
    }
    workspace.allow_read("/etc/crypto-policies");
    // Java ignores `HOME` and `TMPDIR`, and by default omits the stack of a frequently thrown exception.
    let scratch = workspace.scratch().display().to_string();
    let options = "-XX:-OmitStackTraceInFastThrow -XX:-UsePerfData";
    workspace.set(
        "JAVA_TOOL_OPTIONS",
        format!("\"-Duser.home={scratch}\" \"-Djava.io.tmpdir={scratch}\" {options}"),
    );
}

/// Returns Kotlin's standard library if the commit has Kotlin sources. Gradle adds it implicitly, so no build file
/// lists it.
fn set_up_kotlin(workspace: &mut Workspace, repositories: &Repositories) -> Result<Option<PathBuf>, Error> {
    if !workspace.source.paths().iter().any(|path| path.ends_with(".kt")) {
        return Ok(None);
    }
    workspace.expose_program("kotlinc")?;
    let compiler = workspace.host.find("kotlinc").and_then(|it| it.canonicalize().ok());
    let own = compiler.as_deref().and_then(prefix_of).map(|prefix| prefix.join("lib/kotlin-stdlib.jar"));
    let downloaded =
        || repositories.file(&pom::Dependency::any_version("org.jetbrains.kotlin", "kotlin-stdlib"), "jar");
    Ok(own.filter(|jar| workspace.allow_read(jar)).or_else(downloaded))
}

/// Allows commands to read a directory of settings, except the files that may contain passwords.
fn allow_settings(workspace: &mut Workspace, directory: &Path) {
    for (name, path) in entries(directory) {
        if !["management", "settings.xml", "settings-security.xml", "toolchains.xml"].contains(&&*name) {
            workspace.allow_read(path);
        }
    }
}

/// The local Maven repositories, best first.
fn maven_repositories(workspace: &mut Workspace) -> Vec<PathBuf> {
    let host = workspace.host.clone();
    let listed =
        host.read_only.iter().flat_map(|directory| [directory.clone(), directory.join("repository")]);
    let listed = listed.filter(|directory| directory.ends_with("repository"));
    let configured = host.home().and_then(|home| {
        let settings =
            crate::source::read_text(&home.join(".m2/settings.xml")).and_then(|text| pom::parse(&text));
        let chosen = settings.and_then(|settings| Some(settings.text("localRepository")?.to_owned()));
        let chosen = chosen.map(|path| PathBuf::from(path.replace("${user.home}", &home.to_string_lossy())));
        Some(chosen.unwrap_or_else(|| home.join(".m2/repository"))).filter(|path| path.is_absolute())
    });
    listed.chain(configured).chain([SYSTEM_REPOSITORY.into()]).filter(|it| workspace.allow_read(it)).collect()
}

fn set_up_maven(
    workspace: &mut Workspace,
    context: &BuildContext,
    repositories: &[PathBuf],
) -> Result<(), Error> {
    let of_wrapper =
        || wrapper_distribution(workspace, context, ".mvn/wrapper/maven-wrapper.properties", ".m2", "mvn");
    let maven = workspace.host.find("mvn").or_else(of_wrapper);
    let Some(maven) = maven.and_then(|maven| workspace.allow_program(&maven)) else { return Ok(()) };
    if let Some(prefix) = maven.canonicalize().ok().as_deref().and_then(prefix_of) {
        allow_settings(workspace, &prefix.join("conf"));
    }
    let settings = quote(workspace.write("maven/settings.xml", "<settings/>\n")?);
    let toolchains = quote(workspace.write("maven/toolchains.xml", "<toolchains/>\n")?);
    let repository = repositories.first().map(|it| quote(format!("-Dmaven.repo.local={}", it.display())));
    // Disable Maven's tracking file. Otherwise Maven rejects files from a mirror that the settings no longer name.
    let script = format!(
        "exec {} --offline --batch-mode -s {settings} -gs {settings} -gt {toolchains} {} \
         -Daether.enhancedLocalRepository.trackingFilename=untracked -Dstyle.color=never \
         -DtrimStackTrace=false -Dmaven.build.cache.enabled=false \"$@\"",
        quote(maven),
        repository.unwrap_or_default()
    );
    workspace.write_tool("mvn", &script)?;
    replace_wrapper(workspace, context, "mvnw", "mvn")
}

/// Sets up an offline `gradle`, and returns the directory of its downloaded files.
fn set_up_gradle(workspace: &mut Workspace, context: &BuildContext) -> Result<Option<PathBuf>, Error> {
    let host = workspace.host.clone();
    let listed = host.read_only.iter().flat_map(|directory| [directory.clone(), directory.join("caches")]);
    let mut caches =
        listed.chain(host.directory("GRADLE_USER_HOME", ".gradle").map(|home| home.join("caches")));
    let caches = caches.find(|caches| workspace.allow_read(caches.join("modules-2")));
    if let Some(caches) = &caches {
        workspace.set("GRADLE_RO_DEP_CACHE", caches);
    }
    let properties = "gradle/wrapper/gradle-wrapper.properties";
    let gradle = wrapper_distribution(workspace, context, properties, ".gradle", "gradle")
        .or_else(|| host.find("gradle"));
    if let Some(gradle) = gradle.and_then(|gradle| workspace.allow_program(&gradle)) {
        let settings = quote(workspace.write("gradle-settings.gradle", GRADLE_SETTINGS)?);
        let options =
            format!("--offline --no-daemon --no-build-cache --console=plain --init-script {settings}");
        workspace.write_tool("gradle", &format!("exec {} {options} \"$@\"", quote(gradle)))?;
        workspace.set("GRADLE_USER_HOME", workspace.scratch().join("gradle"));
        replace_wrapper(workspace, context, "gradlew", "gradle")?;
    }
    Ok(caches.map(|caches| caches.join("modules-2/files-2.1")))
}

/// Finds the build tool version that the commit's wrapper names, if the developer has already downloaded it.
fn wrapper_distribution(
    workspace: &Workspace,
    context: &BuildContext,
    properties: &str,
    home: &str,
    program: &str,
) -> Option<PathBuf> {
    let properties = workspace.source.read(&join(context.project_directory(), properties))?;
    let name = regex!(r"(?m)^distributionUrl=.*/(\w[\w.-]*)\.zip").captures(&properties)?[1].to_owned();
    let versions = workspace.host.home()?.join(home).join("wrapper/dists").join(name);
    let mut installed = entries(versions).into_iter().flat_map(|(_, download)| entries(download));
    installed
        .find_map(|(_, directory)| Some(directory.join("bin").join(program)).filter(|path| path.is_file()))
}

/// Replaces `mvnw` or `gradlew` with a call to the installed tool, because the wrapper would download its own.
fn replace_wrapper(
    workspace: &mut Workspace,
    context: &BuildContext,
    wrapper: &str,
    tool: &str,
) -> Result<(), Error> {
    let path = join(context.project_directory(), wrapper);
    if workspace.source.has(&path) {
        workspace.source.write(&path, format!("#!/bin/sh\nexec {tool} \"$@\"\n"))?;
    }
    Ok(())
}

/// The jars and class directories of the shell's `CLASSPATH`, except those built from the clone.
fn host_class_path(workspace: &mut Workspace) -> Vec<PathBuf> {
    let host = workspace.host.clone();
    let listed =
        host.variable("CLASSPATH").into_iter().flat_map(std::env::split_paths).filter(|it| it.is_absolute());
    let expanded = listed.flat_map(|path| match path.parent().filter(|_| path.ends_with("*")) {
        Some(directory) => {
            entries(directory).into_iter().filter(|it| it.0.ends_with(".jar")).map(|it| it.1).collect()
        }
        None => vec![path],
    });
    let is_built = |path: &Path| {
        host.in_clone(path).is_some_and(|inside| path.is_dir() || !inside.contains("dependency"))
    };
    expanded.filter(|path| !is_built(path) && workspace.allow_read(path)).collect()
}

/// The directories of the project's modules, outermost first.
fn modules(workspace: &Workspace, context: &BuildContext) -> Vec<String> {
    let files = workspace.source.below(context.project_directory()).filter(|path| !path.contains("src/"));
    let build_files = files.filter(|path| BUILD_FILES.contains(&split(path).1));
    let sources = workspace.source.below(context.project_directory()).filter_map(|path| {
        let module = path.split_once("src/main/").map(|(module, _)| module.trim_end_matches('/'))?;
        (!module.contains("src/")).then_some(module)
    });
    let mut modules: Vec<_> =
        build_files.map(|path| split(path).0).chain(sources).map(str::to_owned).collect();
    modules.push(context.project_directory().to_owned());
    modules.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    modules.dedup();
    modules
}

pub(crate) fn build(workspace: &mut Workspace, context: &BuildContext) -> Result<(), Error> {
    if context.runs(&["mvn", "mvnw", "gradle", "gradlew"]) {
        return Ok(());
    }
    let modules = modules(workspace, context);
    if context.is_for_generated_tests() && is_plain(&workspace.source, &modules) {
        // Most projects need only `javac`, which is much faster than the build tool.
        let earlier = workspace.tolerated.take();
        let built = javac::compile(workspace, context, &modules);
        let is_whole = std::mem::replace(&mut workspace.tolerated, earlier).is_none();
        match built {
            Err(error) if !error.is_caused_by_commit() => return Err(error),
            Ok(()) if is_whole => return Ok(()),
            _ => {}
        }
    }
    let tools = context.projects.iter().map(|project| match project.system {
        BuildSystem::Maven => {
            ("mvn", "MAVEN_OPTS=\"$MAVEN_OPTS -XX:TieredStopAtLevel=1\" mvn --quiet compile")
        }
        _ => ("gradle", "gradle --quiet classes"),
    });
    let tool = tools.into_iter().find(|(tool, _)| workspace.tool_path(tool).exists());
    let built = tool.map(|(_, script)| workspace.run(context.project_directory(), script, context.cancel));
    match built {
        Some(Ok(_)) => Ok(()),
        Some(Err(error)) if !error.is_caused_by_commit() => Err(error),
        _ => javac::compile(workspace, context, &modules),
    }
}

/// Whether a project has only Java sources, and build files that do not change its classes or resources.
fn is_plain(source: &Source, modules: &[String]) -> bool {
    let special = regex!(
        r"(?i)annotationProcessor|aspectj|enhance|<resources>|sourceSets|processResources|-parameters|<parameters>|spring-boot|springframework\.boot"
    );
    let files = modules.iter().flat_map(|module| BUILD_FILES.map(|name| join(module, name)));
    !source.paths().iter().any(|path| regex!(r"src/main/.*\.(groovy|kt|scala)$").is_match(path))
        && !files.filter_map(|path| source.read(&path)).any(|text| special.is_match(&text))
}
