//! Text that is nested too deeply for a grammar.

use inquest_source::Language;

fn stairs(depth: usize, step: &str) -> String {
    (0..depth).map(|level| format!("{}{step}\n", " ".repeat(level))).collect()
}

#[test]
fn text_that_would_overflow_a_grammars_scanner_gets_no_tree() {
    for (language, text) in [
        (Language::Yaml, stairs(1000, "key:")),
        (Language::Yaml, "- ".repeat(300) + "item\n"),
        (Language::Python, stairs(600, "if x:") + &" ".repeat(600) + "y = 'text'\n"),
        (Language::Ruby, format!("x = <<{0}\ntext\n{0}\n", "A".repeat(1019))),
    ] {
        assert!(language.parse(text.as_bytes()).is_none(), "{language:?}");
    }
    assert!(Language::Yaml.parse(stairs(120, "key:").as_bytes()).is_some());
    assert!(
        Language::Python
            .parse((stairs(380, "if x:") + &" ".repeat(380) + "y = 'text'\n").as_bytes())
            .is_some()
    );
}
