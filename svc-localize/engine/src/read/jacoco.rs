//! Reads JaCoCo's XML report. Each file holds one test.

use super::xml::{self, Node};
use super::{Coverage, ReadError, TextFile};

pub(super) fn read(text: TextFile, coverage: &mut Coverage) -> Result<(), ReadError> {
    let path = text.path.clone();
    // A report of several modules has a group for each.
    let (mut directories, mut class, mut file) = (Vec::<String>::new(), String::new(), None);
    let (mut sessions, mut run) = (Vec::new(), None);
    let is_complete = xml::walk(text, |node| {
        let file_named = |coverage: &mut Coverage, name: String| {
            let parts: Vec<&str> =
                directories.iter().chain([&name]).map(String::as_str).filter(|it| !it.is_empty()).collect();
            (!name.is_empty()).then(|| coverage.file(&parts.join("/")))
        };
        match node {
            Node::Open("sessioninfo", attributes) => sessions.push(attributes.text("id")),
            Node::Open("group" | "package", attributes) => directories.push(attributes.text("name")),
            Node::Close("group" | "package") => drop(directories.pop()),
            Node::Open("class", attributes) => {
                class = attributes.text("name").replace('/', ".");
                file = file_named(coverage, attributes.text("sourcefilename"));
            }
            Node::Open("method", attributes) => {
                // Lambdas are skipped, because their lines belong to the enclosing method.
                let name = Some(attributes.text("name")).filter(|name| !name.starts_with("lambda$"));
                if let (Some(file), Some(line), Some(name)) = (file, attributes.number("line"), name) {
                    coverage.function(file, line as u32, None, &format!("{class}.{name}"));
                }
            }
            Node::Open("sourcefile", attributes) => file = file_named(coverage, attributes.text("name")),
            Node::Open("line", attributes) => {
                if run.is_none() {
                    run = Some(coverage.run(if let [only] = &sessions[..] { only } else { "" }, &path)?);
                }
                if let Some((file, line)) = file.zip(attributes.number("nr")) {
                    coverage.line(file, line as u32, run.filter(|_| attributes.number("ci") > Some(0.0)))?;
                }
            }
            _ => {}
        }
        Ok(())
    })?;
    if !is_complete {
        coverage.warn(super::text::truncation_warning(&path));
    }
    Ok(())
}
