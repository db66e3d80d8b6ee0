//! What a line reads, writes and calls, and the literals and globals of a file.

use inquest_source::{Name, ParsedFile, globals};

/// Describes the second line of a text.
#[track_caller]
fn check(path: &str, text: &str, expected: &str) {
    let file = ParsedFile::new(path, text);
    let statement = file.statement(1);
    let name = |name: &Name| format!("{}{}", if name.is_field { "." } else { "" }, name.text);
    let read = statement.uses.iter().filter(|name| !statement.sets.contains(name));
    let lists = [
        ("sets", statement.sets.iter().map(name).collect::<Vec<_>>()),
        ("reads", read.map(name).collect()),
        ("calls", statement.calls.iter().map(|it| it.to_string()).collect()),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    let mut parts: Vec<_> = lists.map(|(verb, names)| format!("{verb} {}", names.join(" "))).collect();
    parts.extend(statement.branches.then(|| "branches".to_owned()));
    parts.extend(statement.returns.then(|| "returns".to_owned()));
    assert_eq!(parts.join("; "), expected, "{text}");
    assert_eq!(statement.has_logic, !expected.is_empty(), "{text}");
}

#[test]
fn c_and_java() {
    let c = |line: &str, expected| check("a.c", &format!("void f(void) {{\n{line}\n}}"), expected);
    c("struct queue *q = make(size); /* x = 1 */", "sets q; reads size; calls make");
    c("q->slots[last] = \"a = b\"[0];", "sets .slots; reads q last");
    c("if (!read(&n)) goto fail;", "sets n; calls read; branches");
    check("A.java", "class A { void f() {\nfor (Map<K, V> m : maps) {\n}}}", "sets m; reads maps; branches");
}

#[test]
fn rust() {
    let rust = |line: &str, expected| check("a.rs", &format!("fn f() {{\n{line}\n}}"), expected);
    rust("let first: &'a str = pick(items, 'x');", "sets first; reads items; calls pick");
    rust(
        "let (a, Some(b)) = util::split(&mut rest) else { return };",
        "sets a b rest; calls Some split; returns",
    );
    rust("self.total / count", "reads .total count; returns");
    rust("assert!(size < limit);", "reads size limit; branches");
    check("a.rs", "fn f() -> u8 { match x {\nNone => fallback,\n_ => 1 } }", "reads fallback; returns");
}

#[test]
fn go() {
    let go = |line: &str, expected| check("a.go", &format!("package a; func f() {{\n{line}\n}}"), expected);
    go("value, err := parse(`x = 1`)", "sets value err; calls parse");
    go("for i, item := range c.items {}", "sets i item; reads c .items; branches");
    go("if err != nil { return }", "reads err; branches; returns");
}

#[test]
fn python_and_javascript() {
    let python = |line: &str, expected| check("a.py", &format!("def f():\n    {line}\n"), expected);
    python("a, b = split(text, sep=mark)", "sets a b; reads text mark; calls split");
    python("match = f'{size} of all'", "sets match; reads size");
    python("total: int = 0", "sets total");
    let js = |line: &str, expected| check("a.js", &format!("function f() {{\n{line}\n}}"), expected);
    js("const { a, b: c } = /'/.exec(`${text} x`);", "sets a c; reads b text; calls exec");
    js("let size = cart?.items;", "sets size; reads cart .items");
}

#[test]
fn a_function_heading_has_no_logic_on_any_of_its_lines() {
    check("a.c", "int f(int a,\n      int b)\n{\n}", "");
    check("a.py", "def f(a,\n      b=1):\n    pass\n", "");
    check("a.c", "\nint f(int a) { return a; }", "reads a; returns");
}

#[test]
fn a_language_without_a_grammar_is_read_by_the_lexer() {
    check(
        "a.kt",
        "fun f() {\n  val size = count(\"x = 1\", items)\n}",
        "sets size; reads items; calls count",
    );
}

#[test]
fn literals_are_found_outside_comments() {
    let file = ParsedFile::new(
        "a.rs",
        "fn f<'a>(x: &'a str) {\n    g(\"a\\\"b\", 'c', 0x1f, r#\"d\"#); // \"e\" 2\n}",
    );
    let found: Vec<_> =
        file.literals(0..3).map(|it| format!("{:?} {} {}", it.kind, it.text, it.line)).collect();
    assert_eq!(found, ["Text \"a\\\"b\" 1", "Text 'c' 1", "Number 0x1f 1", "Text r#\"d\"# 1"]);
}

#[test]
fn globals_are_declared_in_the_first_column() {
    assert_eq!(
        globals("a.c", "static int depth = 0;\nchar buffer[9];\nint f(void) {\n  int x;\nout:\n}"),
        ["depth", "buffer"]
    );
    assert_eq!(globals("a.go", "package a\nvar depth int\n"), ["depth"]);
    assert_eq!(globals("a.rs", "use a::b;\nstatic mut DEPTH: u32 = 0;\n"), ["DEPTH"]);
}
