//! Tests of choosing the bad revision from a report's version, and of checking the report's lines against it.

use inquest_commitsearch_engine::{LineMismatch, Report};
use inquest_stacktrace::{Frame, Module, Trace, parse};

use crate::fixture::{Fixture, TABLE};

const CART: &str =
    "def price(item):\n    return item['cost']\n\n\ndef checkout(item):\n    return price(item)\n";
const CART_JAVA: &str = "package shop;\nclass Cart implements Supplier<Item> {\n  public Item get() {\n    return null;\n  }\n}\n";

/// Creates a repository whose first commit has these files and tags, followed by one more commit.
fn released(files: &[(&str, &str)], tags: &[&str]) -> Fixture {
    let repo = Fixture::with(files);
    tags.iter().for_each(|tag| drop(repo.git(&["tag", "-a", "-m", "Release", tag])));
    repo.filler("later");
    repo
}

fn choice(repo: &Fixture, text: &str, trace: Option<&Trace>, good: Option<&str>) -> (Option<String>, String) {
    let found = repo.open().reported_revision(Report { text, trace }, good).unwrap();
    found.map(|it| (it.revision().map(str::to_owned), it.to_string())).unwrap_or_default()
}

fn chosen(repo: &Fixture, text: &str) -> Option<String> {
    choice(repo, text, parse(text).ok().as_ref(), None).0
}

fn at(file: &str, line: u32, function: &str) -> Trace {
    let frame = Frame { file: file.into(), line: Some(line), function: function.into(), ..Frame::default() };
    Trace { frames: vec![frame], ..Trace::default() }
}

fn chosen_by_path(repo: &Fixture, path: &str) -> Option<String> {
    choice(repo, "", Some(&at(path, 2, "price")), None).0
}

fn line_mismatch(repo: &Fixture, text: &str, trace: &Trace) -> Option<LineMismatch> {
    repo.open().line_mismatch(Report { text, trace: Some(trace) }, repo.id("HEAD")).unwrap()
}

fn python(path: &str, line: u32, quote: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"{path}\", line {line}, in price\n    {quote}\nKeyError: 1\n"
    )
}

#[test]
fn each_usual_form_of_tag_is_matched() {
    for tag in ["1.2.3", "v1.2.3", "cart-1.2.3", "release/1.2.3", "cart@1.2.3", "cart/v1.2.3", "REL_1_2_3"] {
        let repo = released(&[("shop/cart.py", CART)], &[tag, "v11.2.3", "other-1.2.3", "v1.2.30"]);
        assert_eq!(chosen_by_path(&repo, "/lib/Cart-1.2.3-py3.11.egg/shop/cart.py").as_deref(), Some(tag));
    }
}

#[test]
fn a_package_manager_gives_the_version_of_the_repositorys_own_package() {
    let manifests = [
        ("Cargo.toml", "[package]\nname = \"cart\"\n"),
        ("go.mod", "module example.com/Shop/cart\n"),
        ("package.json", "{\"name\": \"@shop/cart\"}"),
        ("src/lib.rs", ""),
    ];
    let repo = released(&manifests, &["v1.2.3"]);
    let paths = [
        "/h/.cargo/registry/src/index-6f17d22bba15001f/NAME-1.2.3/src/lib.rs",
        "/h/go/pkg/mod/example.com/!shop/NAME@v1.2.3/cart.go",
        "example.com/Shop/NAME@v1.2.3+incompatible/cart.go",
        "/app/node_modules/.pnpm/@shop+NAME@1.2.3_react@18.2.0/node_modules/@shop/NAME/dist/index.js",
        "/app/.yarn/cache/@shop-NAME-npm-1.2.3-0123456789-abcdef0123.zip/node_modules/@shop/NAME/index.js",
    ];
    for path in paths {
        assert_eq!(chosen_by_path(&repo, &path.replace("NAME", "cart")).as_deref(), Some("v1.2.3"), "{path}");
        assert_eq!(
            choice(&repo, "", Some(&at(&path.replace("NAME", "other"), 1, "f")), None),
            (None, String::new())
        );
    }
}

#[test]
fn the_version_of_a_vendored_dependency_is_ignored() {
    let repo = released(&[("deps/cart/cart.py", CART)], &["v1.2.3"]);
    assert_eq!(chosen_by_path(&repo, "/build/cart-1.2.3/cart.py"), None);
}

#[test]
fn in_a_workspace_a_plain_tag_must_be_of_that_packages_version() {
    let manifest = ("crates/cart/Cargo.toml", "[package]\nname = \"cart\"\nversion = \"0.4.0\"\n");
    let repo = released(&[manifest], &["v1.2.3", "v0.4.0"]);
    let path = |version| format!("/h/.cargo/registry/src/index-0/cart-{version}/src/lib.rs");
    assert_eq!(chosen_by_path(&repo, &path("1.2.3")), None);
    assert_eq!(chosen_by_path(&repo, &path("0.4.0")).as_deref(), Some("v0.4.0"));
}

#[test]
fn a_jar_gives_its_version_if_the_repository_builds_it() {
    let files = [("src/main/java/shop/Cart.java", CART_JAVA), ("pom.xml", "<artifactId>cart</artifactId>")];
    let repo = released(&files, &["v1.2.3", "v4.5.6"]);
    let trace = |jar| {
        format!(
            "java.lang.IllegalStateException\n\tat org.json.Parser.read(Parser.java:9) ~[json-4.5.6.jar:4.5.6]\n\tat shop.Cart.get(Cart.java:4) ~[{jar}]\n"
        )
    };
    for jar in ["cart-1.2.3.jar:1.2.3", "cart-1.2.3.jar:na", "cart.jar:1.2.3", "classes!/:1.2.3"] {
        assert_eq!(chosen(&repo, &trace(jar)).as_deref(), Some("v1.2.3"), "{jar}");
    }
    assert_eq!(chosen(&repo, &trace("someones-app-1.2.3.jar:1.2.3")), None);
}

#[test]
fn a_commit_id_serves_as_a_version_or_a_build_id() {
    let repo = released(&[("src/table.c", TABLE)], &["v1.2"]);
    let id = repo.id("v1");
    let (full, short) = (id.to_string(), id.short());
    for text in [format!("commit: {full}"), format!("Version: 1.2-14-g{}", &full[..7])] {
        assert_eq!(chosen(&repo, &text), Some(short.clone()), "{text}");
    }
    let pseudo = format!("example.com/cart@v0.0.0-20240101000000-{}/cart.go", &full[..12]);
    assert_eq!(chosen_by_path(&repo, &pseudo), Some(short.clone()));

    let dump = |module: Module| {
        let mut trace = at("/build/src/table.c", 8, "lookup");
        trace.frames[0].module = "C:\\shop.exe".into();
        let modules = vec![Module { path: "C:\\shop.exe".into(), ..module }];
        choice(&repo, "", Some(&Trace { modules, ..trace }), None)
    };
    assert_eq!(dump(Module { build_id: full, ..Module::default() }).0, Some(short));
    assert_eq!(dump(Module { build_id: "ab".repeat(20), ..Module::default() }), (None, String::new()));
    assert_eq!(dump(Module { version: "1.2.0.0".into(), ..Module::default() }).0.as_deref(), Some("v1.2"));
}

#[test]
fn a_line_of_the_report_gives_the_version_of_the_program_that_ran() {
    let repo = released(&[("shop/cart.py", CART)], &["v1.2.3", "v3.11.2"]);
    let own = python("/srv/shop/cart.py", 2, "return item['cost']");
    for line in ["Version:  1.2.3 (45)", "release=shop@1.2.3", "App version: v1.2.3"] {
        assert_eq!(chosen(&repo, &format!("{line}\n{own}")).as_deref(), Some("v1.2.3"), "{line}");
    }
    for line in [
        "Python Version: 3.11.2",
        "Node.js v3.11.2",
        "It worked in version 1.2.3",
        "Version: 1.2.3\nVersion: 3.11.2",
    ] {
        assert_eq!(chosen(&repo, &format!("{line}\n{own}")), None, "{line}");
    }
    let as_dependency = python("/venv/site-packages/shop/cart.py", 2, "return item['cost']");
    assert_eq!(chosen(&repo, &format!("Version: 1.2.3\n{as_dependency}")), None);
}

#[test]
fn head_is_used_with_a_reason_when_the_reported_version_is_unusable() {
    let repo = released(&[("shop/cart.py", CART)], &["v1.2.3"]);
    let sentence = |text: &str, good| choice(&repo, text, parse(text).ok().as_ref(), good);
    let expected_text =
        |rest: &str| (None, format!("The bad revision is HEAD: the report says \"Version: {rest}"));
    assert_eq!(sentence("Version: 1.3", None), expected_text("1.3\", but no tag matches it."));
    assert_eq!(
        sentence("Version: 1.2.3", Some("v1")),
        expected_text("1.2.3\", but v1.2.3 does not come after the good revision.")
    );
    repo.edit("shop/cart.py", "'cost'", "'price'", "Rename");
    let text = format!("Version: 1.2.3\n{}", python("/srv/shop/cart.py", 2, "return item['price']"));
    assert_eq!(
        sentence(&text, None),
        expected_text("1.2.3\", but the trace's lines fit HEAD and not v1.2.3.")
    );
}

#[test]
fn lines_that_contradict_a_commit_are_named_with_a_tag_that_fits() {
    let repo = released(&[("shop/cart.py", CART), ("src/table.c", TABLE)], &[]);
    repo.edit("shop/cart.py", "'cost'", "'price'", "Rename");
    repo.edit("src/table.c", "#include \"table.h\"\n", &"\n".repeat(9), "Move the functions down");
    repo.git(&["tag", "v2"]);
    let expected_text =
        |text: &str, trace: &Trace| line_mismatch(&repo, text, trace).unwrap().describe("HEAD").to_string();

    let text = python("/srv/shop/cart.py", 2, "return item['cost']");
    assert_eq!(
        expected_text(&text, &parse(&text).unwrap()),
        "The trace's lines do not fit HEAD: shop/cart.py:2 is `return item['price']`, but the trace quotes \
         `return item['cost']`. They fit the tag v1."
    );
    assert_eq!(
        expected_text("", &at("/build/src/table.c", 8, "lookup")),
        "The trace's lines do not fit HEAD: src/table.c:8 is not inside `lookup`, which is at lines 11 to 17. \
         They fit the tag v1."
    );
    assert_eq!(
        expected_text("", &at("/srv/shop/cart.py", 70, "price")),
        "The trace's lines do not fit HEAD: shop/cart.py has 6 lines, but the trace is at line 70. The report may \
         come from another revision."
    );
}

#[test]
fn lines_that_a_compiler_or_another_project_explains_are_no_mismatch() {
    let inlined =
        "static int inner(int *p)\n{\n  return *p;\n}\nint outer(int *p)\n{\n  return inner(p);\n}\n";
    let decorated = "@cached\ndef price(item):\n    pass\n";
    let files = [
        ("shop/Cart.java", CART_JAVA),
        ("lib/a.c", inlined),
        ("shop/a.py", decorated),
        ("main.go", "package main\nfunc main() {}\n"),
    ];
    let repo = released(&files, &[]);
    for trace in [
        at("Cart.java", 2, "shop.Cart.get"),
        at("/build/lib/a.c", 3, "outer"),
        at("/srv/shop/a.py", 1, "price"),
        at("/srv/shop/a.py", 3, "<listcomp>"),
        at("/srv/app/main.go", 80, "main.main"),
        at("/srv/app/a.py", 80, "other"),
    ] {
        assert!(line_mismatch(&repo, "", &trace).is_none(), "{:?}", trace.frames);
    }
}
