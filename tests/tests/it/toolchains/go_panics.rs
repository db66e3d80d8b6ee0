//! Tests the path from a Go panic to a test for `go test` and a verified commit.

use inquest_tests::{inquest, tool};
use serde_json::Value;

use super::{Case, answer_of, reproduce, write};

const MODULE: (&str, &str) = ("go.mod", "module example.invalid/shop\n\ngo 1.16\n");
const GUARD: (&str, &str) = ("len(parts) > 1 && ", "");

/// Runs a program that imports the repository's `HEAD` from a path like the module cache's, and returns its standard
/// error.
pub(super) fn output_of(case: &Case, imports: &str, body: &str) -> String {
    let cached = "pkg/mod/example.invalid/shop@v1.2.0";
    let module = format!(
        "module field\n\ngo 1.16\n\nrequire example.invalid/shop v1.2.0\nreplace example.invalid/shop => ../{cached}\n"
    );
    let program = format!("package main\nimport ({imports})\nfunc main() {{\n{body}\n}}\n");
    write(
        case.outside.path(),
        &[("field/go.mod", &module), ("field/main.go", &program), ("pkg/mod/example.invalid/keep", "")],
    );
    tool("cp", ["-R"]).arg(case.repo.path()).arg(case.outside(cached)).text();
    run(case, "field", &[])
}

fn run(case: &Case, directory: &str, arguments: &[&str]) -> String {
    let go = tool("go", ["run", "."].iter().chain(arguments)).env("GOFLAGS", "").env("GOPROXY", "off");
    go.env("GOCACHE", case.outside("go-cache")).dir(case.outside(directory)).run().stderr
}

#[track_caller]
fn investigate(case: &Case, report: &str) -> (Value, String) {
    reproduce(case, report, "reproducer_test.go", |call| call)
}

#[test]
fn a_panic_is_reached_from_a_table_by_solving_and_the_test_replays_at_any_revision() {
    let code = "package cart\n\nimport \"strings\"\n\ntype Cents int64\n\nconst most = 1<<64 - 1\n\n\
        func Price(code string, count int64) Cents {\n\tparts := strings.Split(code, \":\")\n\
        \tif parts[0] == \"gift-voucher\" && count == 90210 && uint64(count) < most {\n\
        \t\tif len(parts) > 1 && parts[1] == \"\" {\n\t\t\treturn 0\n\t\t}\n\t}\n\treturn Cents(count)\n}\n";
    let test = "package cart\n\nimport \"testing\"\n\nfunc TestPrice(t *testing.T) {\n\
        \tfor _, tc := range []struct {\n\t\tcode string\n\t\tcount int64\n\t}{{\"pen\", 2}, {\"ink\", 3}} {\n\
        \t\tif got := Price(tc.code, tc.count); got == 0 {\n\t\t\tt.Errorf(\"got %d\", got)\n\t\t}\n\t}\n}\n";
    let case = Case::new(&[MODULE, ("cart/cart.go", code), ("cart/cart_test.go", test)]).broken_by(
        "cart/cart.go",
        GUARD.0,
        GUARD.1,
    );
    let (answer, test) = investigate(
        &case,
        &output_of(&case, "\"example.invalid/shop/cart\"", "cart.Price(\"gift-voucher\", 90210)"),
    );
    let expected = "// This file belongs in the directory cart.\n\npackage cart_test\n\nimport (\n\t\"testing\"\n\n\
        \t\"example.invalid/shop/cart\"\n)\n\nfunc TestPriceDoesNotPanic(t *testing.T) {\n\tcart.Price(\"gift-voucher\", 90210)\n}\n";
    assert_eq!(test, expected);
    assert!(answer["lines"][0]["file"] == "cart/cart.go" && answer["lines"][0]["line"] == 12, "{answer:#}");
    let replay = |revision| {
        answer_of(case.in_clone(inquest([
            "replay",
            answer["reproducer"]["path"].as_str().unwrap(),
            "--rev",
            revision,
        ])))
    };
    assert_eq!((&replay("HEAD")["kind"], &replay("v1")["outcome"]), (&"panic".into(), &"exited".into()));
}

#[test]
fn a_type_is_changed_for_code_that_reflects_and_a_second_panic_does_not_hide_the_first() {
    let code = "package shop\n\nimport \"reflect\"\n\n\
        func Count(order interface{}) (count int) {\n\tdefer func() {\n\t\tif failure := recover(); failure != nil {\n\t\t\tpanic(failure)\n\t\t}\n\t}()\n\
        \tif value := reflect.ValueOf(order); value.Kind() == reflect.Struct {\n\t\tfor i := 0; i < value.NumField(); i++ {\n\
        \t\t\tif field := value.Field(i); field.Kind() == reflect.Ptr && !field.IsNil() {\n\t\t\t\tcount += field.Elem().Type().Align()\n\t\t\t}\n\t\t}\n\t}\n\treturn count\n}\n";
    let test = "package shop_test\n\nimport (\n\t\"fmt\"\n\n\t\"example.invalid/shop\"\n)\n\n\
        type order struct {\n\tName string\n}\n\nfunc ExampleCount() {\n\tfmt.Println(shop.Count(order{}))\n}\n";
    let case = Case::new(&[MODULE, ("shop.go", code), ("shop_test.go", test)]).broken_by(
        "shop.go",
        " && !field.IsNil()",
        "",
    );
    let (_, test) =
        investigate(&case, &output_of(&case, "\"example.invalid/shop\"", "shop.Count(struct{ Tip *int }{})"));
    assert!(test.contains(" *") && test.contains("shop.Count("), "{test}");
}

#[test]
fn a_handler_of_a_program_is_reached_from_inside_its_package() {
    let code = "package main\n\nimport (\n\t\"net/http\"\n\t\"net/http/httptest\"\n\t\"os\"\n\t\"strings\"\n)\n\n\
        func price(w http.ResponseWriter, r *http.Request) {\n\tparts := strings.Split(r.URL.Query().Get(\"code\"), \":\")\n\
        \tif len(parts) > 1 && parts[1] == \"\" {\n\t\tw.WriteHeader(400)\n\t}\n}\n\n\
        func routes() http.Handler {\n\tmux := http.NewServeMux()\n\tmux.HandleFunc(\"/prices\", price)\n\treturn mux\n}\n\n\
        func main() {\n\tserver := httptest.NewServer(routes())\n\thttp.Get(server.URL + os.Args[1])\n}\n";
    let case = Case::new(&[MODULE, ("main.go", code)]).broken_by("main.go", GUARD.0, GUARD.1);
    tool("cp", ["-R"]).arg(case.repo.path()).arg(case.outside("deployed")).text();
    let (_, test) = investigate(&case, &run(&case, "deployed", &["/prices?code=pen"]));
    assert!(test.starts_with("package main\n") && test.contains("httptest.NewRequest("), "{test}");
}

#[test]
fn a_stack_overflow_ends_its_process_and_is_still_reproduced() {
    let code = "package shop\n\nfunc Depth(path string) int {\n\tif path == \"\" {\n\t\treturn 0\n\t}\n\
        \tif path[0] == '/' {\n\t\treturn Depth(path[1:]) + 1\n\t}\n\treturn 1\n}\n";
    let case = Case::new(&[MODULE, ("shop.go", code)]).broken_by("shop.go", "path[1:]", "path[0:]");
    let report = output_of(
        &case,
        "\"example.invalid/shop\"; \"runtime/debug\"",
        "debug.SetMaxStack(1 << 20)\nshop.Depth(\"/a\")",
    );
    assert!(investigate(&case, &report).1.contains("shop.Depth(\"/"));
}

#[test]
fn a_commit_that_only_waits_for_a_goroutine_is_not_blamed_for_its_panic() {
    let code = "/*\npackage shop splits codes.\n*/\npackage shop\n\nimport (\n\t\"strings\"\n\t\"time\"\n)\n\n\
        func Split(code string) {\n\tdone := make(chan bool, 1)\n\tgo func() {\n\t\ttime.Sleep(50 * time.Millisecond)\n\
        \t\tparts := strings.Split(code, \":\")\n\t\tdone <- len(parts) > 1 && parts[1] == \"\"\n\t}()\n\t// It does not wait.\n}\n";
    let case = Case::new(&[MODULE, ("shop.go", code)]).broken_by("shop.go", GUARD.0, GUARD.1);
    case.repo.edit("Wait for the answer", "shop.go", "// It does not wait.", "<-done");
    let (answer, _) =
        investigate(&case, &output_of(&case, "\"example.invalid/shop\"", "shop.Split(\"pen\")"));
    assert_eq!(answer["lines"][0]["line"], 16, "{answer:#}");
}

#[test]
fn a_commit_that_only_shortens_a_timer_is_not_blamed_for_the_panic_after_it() {
    let code = "package shop\n\nimport (\n\t\"strings\"\n\t\"time\"\n)\n\nvar Stop = make(chan bool)\n\n\
        func Split(code string) {\n\tgo func() {\n\t\tselect {\n\t\tcase <-Stop:\n\t\tcase <-time.After(delay):\n\t\t}\n\
        \t\tparts := strings.Split(code, \":\")\n\t\tprintln(len(parts) > 1 && parts[1] == \"\")\n\t}()\n\
        \ttime.Sleep(5 * time.Millisecond)\n}\n\nconst delay = time.Minute\n";
    let case = Case::new(&[MODULE, ("shop.go", code)]).broken_by("shop.go", GUARD.0, GUARD.1);
    case.repo.edit("Do not wait so long", "shop.go", "time.Minute", "time.Microsecond");
    let trace = output_of(
        &case,
        "\"example.invalid/shop\"\n\"time\"",
        "shop.Split(\"pen\"); time.Sleep(time.Second)",
    );
    let answer = answer_of(
        case.in_clone(
            inquest(["investigate", "-", "--good", "v1", "--no-fix", "--out"]).arg(case.outside("out")),
        )
        .stdin(trace),
    );
    assert_eq!(answer["reproducer"]["match"], "same", "{answer:#}");
    assert_eq!(answer["finding"], "ambiguous", "{answer:#}");
}

#[test]
fn the_test_of_a_program_that_panics_without_arguments_also_fails_under_go_test() {
    let code = "package main\n\nimport \"os\"\n\nfunc main() {\n\tparts := os.Args\n\
        \tprintln(len(parts) > 1 && parts[1] == \"\")\n}\n";
    let case = Case::new(&[MODULE, ("main.go", code)]).broken_by("main.go", GUARD.0, GUARD.1);
    let trace = "panic: runtime error: index out of range [1] with length 1\n\n\
        goroutine 1 [running]:\nmain.main()\n\t/app/main.go:7 +0x1d\n";
    let (_, test) = investigate(&case, trace);
    assert!(test.contains("os.Args = "), "{test}");
}

#[test]
fn an_sdks_event_of_a_program_is_reproduced_through_its_command_line() {
    let code = "package main\n\nimport (\n\t\"os\"\n\t\"strings\"\n)\n\nfunc isEmpty(parts []string) bool {\n\
        \treturn len(parts) > 1 && parts[1] == \"\"\n}\n\nfunc main() {\n\tprintln(isEmpty(strings.Split(os.Args[2], \":\")))\n}\n";
    let case = Case::new(&[MODULE, ("main.go", code)]).broken_by("main.go", GUARD.0, GUARD.1);
    let frame = |function, line| serde_json::json!({ "function": function, "module": "main", "abs_path": "/app/main.go", "lineno": line });
    let exception = serde_json::json!({
        "type": "runtime.boundsError",
        "value": "runtime error: index out of range [1] with length 1",
        "stacktrace": { "frames": [frame("main", 13), frame("isEmpty", 9)] },
    });
    let (_, test) =
        investigate(&case, &serde_json::json!({ "platform": "go", "exception": [exception] }).to_string());
    assert!(test.contains("os.Args = []string{"), "{test}");
}
