//! Finding the functions of a file.

use inquest_source::{Language, ParsedFile};

/// Each function is written as `name first-last`, with lines counted from 1.
#[track_caller]
fn check(path: &str, text: &str, expected: &[&str]) {
    let file = ParsedFile::new(path, text);
    let named = file.functions().iter().filter(|function| !function.name.is_empty());
    let found: Vec<_> =
        named.map(|it| format!("{} {}-{}", it.qualified_name(), it.lines.start + 1, it.lines.end)).collect();
    assert_eq!(found, expected, "{path}");
}

#[test]
fn functions_are_found_with_their_scopes() {
    check("a.c", "static int *\nfirst(void)\n{\n  return 0;\n}\nint second(void);\n", &["first 1-5"]);
    check(
        "a.cc",
        "int Cart::total() const {\n  return 1;\n}\nstruct A { void f() {} };\n",
        &["Cart.total 1-3", "A.f 4-4"],
    );
    check("a.go", "package a\nfunc (c *Cart[T]) Total() int {\n\treturn 1\n}\n", &["Cart.Total 2-4"]);
    check(
        "a.rs",
        "impl<'a> Cart<'a> {\n    fn total(&'a self) -> u8 {\n        b'{'\n    }\n}\n",
        &["Cart.total 2-4"],
    );
    check("A.java", "class A {\n  @Override\n  int f() {\n    return 1;\n  }\n}\n", &["A.f 2-5"]);
    check(
        "A.kt",
        "object A {\n  fun f(): Int {\n    return 1\n  }\n  fun g() = 2\n}\n",
        &["A.f 2-4", "A.g 5-5"],
    );
    check("a.rb", "class A\n  def f\n    1\n  end\nend\n", &["A.f 2-4"]);
    check(
        "a.py",
        "class A:\n    @property\n    def f(self):\n        def g():\n            pass\n",
        &["A.f 2-5", "A.f.g 4-5"],
    );
    check(
        "a.js",
        "const f = () => {\n};\nexports.g = function () {\n  [].map((x) => x);\n};\n",
        &["f 1-2", "g 3-5"],
    );
}

#[test]
fn the_lexer_is_the_fallback_when_the_parser_fails() {
    let unbalanced =
        "void f(int a)\n{\n#ifdef A\n  if (a) {\n#else\n  if (!a) {\n#endif\n  }\n}\nvoid g(void)\n{\n}\n";
    check("a.c", unbalanced, &["f 1-9", "g 10-12"]);
    check("a.kt", "fun total(): Int {\n  return 1\n}\n", &["total 1-3"]);
}

#[test]
fn the_innermost_function_comes_first() {
    let file = ParsedFile::new("a.py", "def f():\n    def g():\n        pass\n    return g\nf()\n");
    let names = |line| file.functions_at(line).map(|it| it.name.as_str()).collect::<Vec<_>>();
    assert_eq!((names(2), names(3), names(4)), (vec!["g", "f"], vec!["f"], vec![]));
}

#[test]
fn a_header_file_is_cpp_only_if_its_text_says_so() {
    assert_eq!(Language::of("a.h", b"int f(void);"), Some(Language::C));
    assert_eq!(Language::of("a.h", b"namespace a {}"), Some(Language::Cpp));
    assert_eq!(Language::of("README", b""), None);
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let text = format!("fn f() -> u8 {{ {}x{} }}", "(".repeat(50_000), ")".repeat(50_000));
    check("a.rs", &text, &["f 1-1"]);
}
