//! Reads Cobertura's XML. Each file holds one test.

use std::path::Path;

use super::coverage::{Coverage, has_run};
use super::xml::{self, Node};
use super::{ReadError, TextFile};

pub(super) fn read(text: TextFile, coverage: &mut Coverage) -> Result<(), ReadError> {
    let path = text.path.clone();
    let run = coverage.run("", &path)?;
    let (mut roots, mut root) = (Vec::new(), None::<String>);
    let (mut package, mut class, mut file, mut method) = (String::new(), String::new(), None, None);
    let is_complete = xml::walk(text, |node| {
        match node {
            Node::Open("source", _) => root = Some(String::new()),
            Node::Text(text) => root.iter_mut().for_each(|root| root.push_str(&text)),
            Node::Close("source") => roots.extend(root.take().map(|root| root.trim().to_owned())),
            Node::Open("package", attributes) => package = attributes.text("name"),
            Node::Open("class", attributes) => {
                class = attributes.text("name");
                file = Some(coverage.file(&locate(&roots, &package, &attributes.text("filename"))));
            }
            Node::Open("method", attributes) => method = Some(format!("{class}.{}", attributes.text("name"))),
            Node::Close("method") => method = None,
            Node::Open("line", attributes) => {
                if let Some((file, line)) = file.zip(attributes.number("number").map(|line| line as u32)) {
                    coverage.line(
                        file,
                        line,
                        attributes.number("hits").is_some_and(has_run).then_some(run),
                    )?;
                    method.iter().for_each(|name| coverage.function(file, line, Some(line), name));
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

/// Resolves a file's path, so that files with the same name in different packages or source roots stay distinct.
fn locate(roots: &[String], package: &str, file: &str) -> String {
    if file.starts_with(['/', '\\']) || file.contains(':') {
        return file.to_owned();
    }
    let is_bare = !file.contains(['/', '\\']) && package.contains(char::is_alphanumeric);
    let in_package = is_bare.then(|| format!("{}/{file}", package.replace('.', "/")));
    let below = |file: &str| -> Vec<String> {
        roots
            .iter()
            .filter(|root| !root.is_empty())
            .map(|root| format!("{}/{file}", root.trim_end_matches(['/', '\\'])))
            .collect()
    };
    let mut candidates = in_package.iter().map(String::as_str).chain([file]).flat_map(below);
    candidates.find(|path| Path::new(path).is_file()).unwrap_or_else(|| {
        let file = in_package.as_deref().unwrap_or(file);
        <[String; 1]>::try_from(below(file)).map_or_else(|_| file.to_owned(), |[only]| only)
    })
}
