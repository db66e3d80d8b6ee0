//! Checks the manual: the getting-started pages work as written, and every link has a target.

use std::{fs, path::Path};

use inquest_tests::{in_repository, tool};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// The contents of a page's fenced code blocks that are marked with this language.
fn code_blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let blocks = page.split("```").skip(1).step_by(2);
    blocks.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Runs a page's `sh` blocks in an empty directory, and looks for each line of its `text` blocks in the output.
fn follow_page(name: &str) {
    let page = fs::read_to_string(in_repository(&format!("docs/getting-started/{name}.md"))).unwrap();
    let (project, state) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let start = r#"cd "$0"; PATH=$1:$PATH; trap 'kill $(jobs -p) 2>/dev/null || true' EXIT;"#;
    let script: String = [start].into_iter().chain(code_blocks(&page, "sh")).collect();
    let mut call = tool("timeout", ["900", "bash", "-ec", &script])
        .arg(project.path())
        .arg(in_repository("target/tools/python/bin"))
        .env("INQUEST_DATA", state.path().join("data"))
        .env("INQUEST_CACHE", state.path().join("cache"))
        .env("INQUEST_GRPC", "127.0.0.1:0")
        .env("INQUEST_HTTP", "127.0.0.1:0");
    for variable in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"] {
        call = call.env(variable, "reader@manual.example");
    }
    let printed = call.text();
    let shown: Vec<&str> = code_blocks(&page, "text").flat_map(str::lines).collect();
    assert!(!shown.is_empty(), "the page shows no output");
    for shown in shown {
        let matches = |line: &str| shown.split('…').all(|part| line.contains(part.trim()));
        assert!(printed.lines().any(matches), "{shown}\nis not in\n{printed}");
    }
}

#[test]
fn getting_started_with_python() {
    follow_page("python");
}

#[test]
fn getting_started_with_javascript() {
    follow_page("javascript");
}

#[test]
fn getting_started_with_go() {
    follow_page("go");
}

#[test]
fn getting_started_with_java() {
    follow_page("java");
}

#[test]
fn getting_started_with_rust() {
    follow_page("rust");
}

#[test]
fn getting_started_with_c() {
    follow_page("c");
}

#[test]
fn getting_started_with_other_languages() {
    follow_page("other-languages");
}

#[test]
fn getting_started_with_a_server() {
    follow_page("server");
}

/// A page's links and the anchors of its headings, as GitHub derives them.
fn links_and_anchors(page: &Path) -> (Vec<String>, Vec<String>) {
    let (mut links, mut anchors, mut heading) = (Vec::new(), Vec::new(), None);
    for event in Parser::new_ext(&fs::read_to_string(page).unwrap(), Options::ENABLE_TABLES) {
        match (event, &mut heading) {
            (Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }), _) => {
                links.push(dest_url.into_string());
            }
            (Event::Start(Tag::Heading { .. }), _) => heading = Some(String::new()),
            (Event::Text(text) | Event::Code(text), Some(heading)) => {
                let kept = text.chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
                heading.push_str(&kept.collect::<String>().to_lowercase().replace(' ', "-"));
            }
            (Event::End(TagEnd::Heading(_)), _) => anchors.extend(heading.take()),
            _ => {}
        }
    }
    (links, anchors)
}

#[test]
fn every_link_in_the_manual_has_a_target() {
    let pages = tool("git", ["-C"]).arg(in_repository("")).arg("ls-files").arg("*.md").text();
    assert!(pages.contains("docs/README.md"));
    let mut broken = Vec::new();
    for name in pages.lines() {
        let page = in_repository(name);
        for link in links_and_anchors(&page).0.iter().filter(|link| !link.contains("://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.with_file_name("").join(path) };
            if !target.exists()
                || !(anchor.is_empty() || links_and_anchors(&target).1.contains(&anchor.into()))
            {
                broken.push(format!("{name}: {link}"));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
