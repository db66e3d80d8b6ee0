//! Rewrites a generated test so that the agent records the values of its statements.

use inquest_source::Language;

/// A function that the agent provides.
const RECORD: &str = "__inquestRecord";

/// Adds calls that record the value of each statement in the test function, and its variables at the end. Line numbers
/// are unchanged.
pub(super) fn recording(test: &str) -> Option<String> {
    let tree = Language::JavaScript.parse(test.as_bytes())?;
    // The file ends in a call such as `test(title, () => { ... })`.
    let root = tree.root_node();
    let call = root.named_children(&mut root.walk()).last()?.named_child(0)?;
    let body = call.child_by_field_name("arguments")?.named_child(1)?.child_by_field_name("body")?;
    let (mut insertions, mut ending) = (Vec::new(), String::new());
    for statement in body.named_children(&mut body.walk()) {
        for part in statement.named_children(&mut statement.walk()) {
            let name = part.child_by_field_name("name").filter(|name| name.kind() == "identifier");
            match (statement.kind(), name) {
                _ if part.is_extra() => {}
                ("expression_statement", _) => {
                    insertions.push((part.start_byte(), format!(";{RECORD}((")));
                    insertions.push((part.end_byte(), "))".to_owned()));
                }
                ("lexical_declaration" | "variable_declaration", Some(name)) => {
                    ending += &format!(";{RECORD}({})", &test[name.byte_range()]);
                }
                _ => {}
            }
        }
    }
    insertions.push((body.end_byte() - 1, ending));
    let mut recording = test.to_owned();
    insertions.iter().rev().for_each(|(at, text)| recording.insert_str(*at, text));
    Some(recording)
}

#[cfg(test)]
mod tests {
    #[test]
    fn statements_and_variables_are_recorded_on_their_own_lines() {
        let recording = super::recording("test('a', () => {\n  const a = f();\n  a.g(1);\n});\n").unwrap();
        let expected =
            "test('a', () => {\n  const a = f();\n  ;__inquestRecord((a.g(1)));\n;__inquestRecord(a)});\n";
        assert_eq!(recording, expected);
    }
}
