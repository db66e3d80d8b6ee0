//! Tests of finding functions and cosmetic changes in each language.

use crate::fixture::Fixture;

/// Commits each edit separately, and checks its enclosing function. `None` means that the commit must be excluded.
fn check(cases: &[(&str, &str, &str, &str, Option<&str>)]) {
    let path = |at: usize| format!("{at}/{}", cases[at].0);
    let paths: Vec<String> = (0..cases.len()).map(path).collect();
    let files: Vec<(&str, &str)> =
        paths.iter().zip(cases).map(|(path, case)| (path.as_str(), case.1)).collect();
    let repo = Fixture::with(&files);
    let commits: Vec<_> =
        paths.iter().zip(cases).map(|(path, case)| repo.edit(path, case.2, case.3, "Edit")).collect();
    let ranking = repo.rank("", &[]);
    for (commit, case) in commits.iter().zip(cases) {
        let suspect = ranking.suspects.iter().find(|suspect| suspect.commit.id == *commit);
        assert_eq!(suspect.map(|s| s.hunk.as_ref().unwrap().function.as_str()), case.4, "{case:?}");
    }
}

#[test]
fn the_enclosing_function_is_found() {
    let cases = [
        (
            "a.c",
            "DECLARE(x)\nstatic int\nrun(void) LOCKS(m)\n{\n puts(\"}\"); /* } */\n return 77;\n}\n",
            "run",
        ),
        ("a.c", "int old(a, b)\nint a;\nchar *b;\n{\n return 77;\n}\n", "old"),
        ("a.c", "void f() {\n#if A\n if (a) {\n#else\n if (b) {\n#endif\n }\n}\nint g() {\n 77;\n}\n", "g"),
        ("a.c", "int f(void);\nstruct s t[] = {\n { 77 },\n};\n", ""),
        ("a.cpp", "namespace n {\nBox::Box(int a) : size(a) {\n x = 77;\n}\n}\n", "Box"),
        ("A.java", "class A {\n @Test(a = 1)\n void pay(int a) throws E {\n  x(77);\n }\n}\n", "pay"),
        ("a.go", "var a = f()\nfunc (s *S) Get(k interface{}) (int, error) {\n\treturn 77\n}\n", "Get"),
        ("a.rs", "impl<'a> S<'a> {\n fn take(&'a self, b: [u8; 2]) -> u8 {\n  g('{', 77)\n }\n}\n", "take"),
        ("a.js", "const send = async (a) => {\n  return 77;\n};\n", "send"),
        ("a.py", "class A:\n  def f(\n    self,\n  ):\n    '''\ndef no():\n'''\n    return 77\n", "f"),
        ("a.py", "def f():\n  pass\n\nLIMIT = 77\n", ""),
        ("a.rb", "class A\n  def self.load(a)\n    77\n  end\nend\n", "load"),
    ];
    check(&cases.map(|(name, text, function)| (name, text, "77", "78", Some(function))));
}

#[test]
fn only_cosmetic_changes_are_excluded() {
    check(&[
        ("a.c", "/*\n * One.\n */\nint a;\n", "One", "Two", None),
        ("a.c", "int a=f(1,2);\n", "a=f(1,2)", "a = f(1,\n  2)", None),
        ("a.c", "char *s = \"a b\";\n", "a b", "a  b", Some("")),
        ("a.c", "char *s = \"http://a\";\n", "//a", "//b", Some("")),
        ("a.c", "int x = a - -b;\n", "- -", "--", Some("")),
        ("a.c", "#define A (x)\n", "A (", "A(", Some("")),
        ("a.py", "if a:\n  b(1, 2)  # Why.\n", "  b(1, 2)  # Why.", "    b(\n  1, 2\n    )", None),
        ("a.py", "if a:\n  b()\n  c()\n", "  c()", "c()", Some("")),
        ("Makefile", "# One.\nall:\n\tcc a.c\n", "One", "Two", None),
        ("Makefile", "all:\n\tcc a.c\n", "\t", "  ", Some("")),
        ("a.go", "//go:build linux\npackage a\n", "linux", "darwin", Some("")),
        ("a.go", "// +build linux\n\npackage a\n", "linux", "darwin", Some("")),
        ("a.rb", "# frozen_string_literal: false\nA = 1\n", "false", "true", Some("")),
    ]);
}
