//! Reads Clover's XML, as PHPUnit, Istanbul, gcovr and OpenClover write it. Each file holds one test.

use super::coverage::{Coverage, has_run};
use super::xml::{self, Node};
use super::{ReadError, TextFile};

pub(super) fn read(text: TextFile, coverage: &mut Coverage) -> Result<(), ReadError> {
    let path = text.path.clone();
    let run = coverage.run("", &path)?;
    let (mut file, mut classes) = (None, Vec::new());
    let is_complete = xml::walk(text, |node| {
        match (node, file) {
            (Node::Open("file", attributes), _) => {
                // PHPUnit puts the whole path in `name`. The other tools put it in `path`.
                let source = Some(attributes.text("path")).filter(|source| !source.is_empty());
                file = Some(coverage.file(&source.unwrap_or_else(|| attributes.text("name"))));
                classes.clear();
            }
            (Node::Open("class", attributes), _) => classes.push(attributes.text("name")),
            (Node::Open("line", attributes), Some(file)) => {
                let Some(line) = attributes.number("num").map(|line| line as u32) else { return Ok(()) };
                if attributes.text("type") == "method" {
                    let name = Some(attributes.text("name")).filter(|name| !name.is_empty());
                    let name = name.unwrap_or_else(|| attributes.text("signature"));
                    let name = name.split('(').next().unwrap_or_default();
                    // The report does not say which of several classes a method belongs to.
                    let owner = if let [only] = &classes[..] { format!("{only}.") } else { String::new() };
                    coverage.function(file, line, None, &format!("{owner}{name}"));
                } else {
                    // OpenClover counts only the two outcomes of a condition.
                    let mut counts =
                        ["count", "truecount", "falsecount"].iter().filter_map(|it| attributes.number(it));
                    coverage.line(file, line, counts.any(has_run).then_some(run))?;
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
