//! Tests the block counters, line coverage and the map.

use inquest_symex_runner::{Callee, Input, Outcome, SiteKind};

use crate::project::{Built, PLAIN, SANITISED, build, line_of, stdin};

fn covered(built: &mut Built, input: &Input) -> Vec<u32> {
    built.runner.lines(input).unwrap().1.iter().map(|line| line.line).collect()
}

#[test]
fn lines_stop_at_a_crash_and_at_a_call_that_never_returns() {
    let source = r#"
int total;
void divide(int by) {
    total += 1;
    total /= by;
    total += 2;
}
void leave(int how) { if (how == 'x') exit(3); }
int main(void) {
    int how = getchar();
    leave(how);
    if (how == 't') {
        divide(1);
    }
    divide(how == 'f');
    return 0;
}"#;
    let lines = |texts: &[&str]| {
        let mut lines: Vec<_> = texts.iter().map(|text| line_of(source, text)).collect();
        lines.sort_unstable();
        lines
    };
    let start = ["void leave", "int main", "getchar", "leave(how)"];
    let until_crash = [&start[..], &["== 't'", "== 'f'", "void divide", "+= 1", "/= by"]].concat();
    for flags in [PLAIN, SANITISED] {
        let mut built = build(source, flags);
        assert_eq!(covered(&mut built, &stdin("x")), lines(&start));
        assert_eq!(covered(&mut built, &stdin("c")), lines(&until_crash));
        assert_eq!(
            covered(&mut built, &stdin("t")),
            lines(&[&until_crash[..], &["divide(1)", "+= 2"]].concat())
        );
        assert_eq!(
            covered(&mut built, &stdin("f")),
            lines(&[&until_crash[..], &["+= 2", "return 0"]].concat())
        );
    }
}

#[test]
fn each_side_of_a_branch_has_a_saturating_counter() {
    let source = r#"
int main(void) {
    int count = 0;
    for (int byte; (byte = getchar()) != EOF;)
        if (byte == 'y') count++;
    return count % 100;
}"#;
    let mut built = build(source, PLAIN);
    let program = built.runner.program().clone();
    let line = line_of(source, "'y'");
    let targets = program.sites.iter().find_map(|site| match site.kind {
        SiteKind::Branch { targets, comparison } if site.line.unwrap().line == line => {
            assert_eq!(comparison.unwrap().constant, Some(b'y'.into()));
            targets
        }
        _ => None,
    });
    for (input, code, hits) in [("ynnyy".to_owned(), 3, [2, 3]), ("y".repeat(301), 1, [0, 255])] {
        assert_eq!(built.run(&stdin(input)), Outcome::Exited(code));
        assert_eq!(targets.unwrap().map(|block| built.runner.hits()[block as usize]), hits);
    }
}

#[test]
fn the_map_has_calls_and_tokens() {
    let source = r#"
static const struct option options[] = {{"verbose", 0, 0, 'v'}, {0}};
static const char *const keywords[] = {"begin", "end"};
static int direct(const char *word) { return !strcmp(word, "magic"); }
static int indirect(const char *word) { return word == keywords[word[0] & 1]; }
int (*handler)(const char *) = indirect;
int main(int count, char **words) {
    getopt_long(count, words, "n:", options, 0);
    puts("no token");
    return direct(words[0]) + handler(words[0]);
}"#;
    let program = build(source, PLAIN).runner.program().clone();
    let tokens: Vec<_> = program.tokens.iter().map(|token| String::from_utf8_lossy(token)).collect();
    assert_eq!(tokens, ["--verbose", "-n", "begin", "end", "magic", "verbose"]);

    let id = |name| program.functions.iter().position(|function| function.name == name).unwrap();
    let calls: Vec<_> = program.functions[id("main")]
        .blocks
        .clone()
        .filter_map(|it| program.blocks[it as usize].call.clone())
        .collect();
    let external = |name: &str| Callee::External(name.to_owned());
    assert_eq!(
        calls,
        [external("getopt_long"), external("puts"), Callee::Function(id("direct") as u32), Callee::Indirect]
    );
    assert_eq!(["direct", "indirect"].map(|name| program.functions[id(name)].address_taken), [false, true]);
}
