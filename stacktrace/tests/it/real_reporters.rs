//! Traces that the installed test runners, shells, frameworks and crash handlers print.

use inquest_stacktrace::{Role, parse, parse_all};

use crate::kinds;
use crate::real_tools::{check, directory_with, run};

/// The Python from `scripts/install-clients` has pytest and Django. Debian's Python has IPython and rich.
const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/tools/python/bin/python");
const SYSTEM_PYTHON: &str = "/usr/bin/python3";

const SHOP: &str = "def price(item):
    return {}[item]
def test_cause(*_):
    try:
        price('pear')
    except KeyError as error:
        raise ValueError('two\\nlines') from error
def test_context(*_):
    try:
        price('pear')
    except KeyError:
        return 1 / 0
def test_assert():
    assert [1] == [2]
def test_group():
    raise ExceptionGroup('all', [TypeError('bare')])
";

#[test]
fn pytest_in_each_style() {
    let directory = directory_with("shop.py", SHOP);
    for style in ["auto", "long", "short", "native"] {
        let text = run(directory.path(), &[PYTHON, "-m", "pytest", "--showlocals", "--tb", style, "shop.py"]);
        let traces = parse_all(&text).unwrap();
        let found: Vec<_> = traces
            .iter()
            .map(|it| (&*it.kind, &*it.frames[0].function, it.frames[0].line.unwrap()))
            .collect();
        let expected = [
            ("KeyError", "price", 2),
            ("ZeroDivisionError", "test_context", 12),
            ("AssertionError", "test_assert", 14),
            ("TypeError", "test_group", 16),
        ];
        assert_eq!(found, expected, "in:\n{text}");
    }
}

#[test]
fn ipython_rich_and_djangos_page() {
    let directory = directory_with("shop.py", SHOP);
    let rich =
        |width| format!("from rich.traceback import install; install(width={width}, show_locals=True)\nCALL");
    let django = "import sys, django.conf, django.views.debug as debug
django.conf.settings.configure(SECRET_KEY='pear'); django.setup()
try: CALL
except Exception: print(debug.ExceptionReporter(None, *sys.exc_info()).get_traceback_text())";
    let ipython = |mode| [SYSTEM_PYTHON, "-m", "IPython", "--ipython-dir=.", mode, "-c"];
    for (command, script) in [
        (&ipython("--InteractiveShell.xmode=Context")[..], "CALL"),
        (&ipython("--InteractiveShell.xmode=Verbose"), "CALL"),
        (&ipython("--InteractiveShell.xmode=Plain"), "CALL"),
        (&["env", "PYTHONIOENCODING=utf-8", SYSTEM_PYTHON, "-c"], &rich(36)),
        (&["env", "PYTHONIOENCODING=ascii", SYSTEM_PYTHON, "-c"], &rich(100)),
        (&[PYTHON, "-c"], django),
    ] {
        let output = |call| {
            run(
                directory.path(),
                &[command, &[&format!("import shop\n{}", script.replace("CALL", call))]].concat(),
            )
        };
        // Django does not print the class of a cause.
        let kind = if script == django { "ValueError" } else { "KeyError" };
        let trace = check(&output("shop.test_cause()"), kind, "shop.py", "price", 2);
        assert_eq!(trace.related[0].role, Role::Wrapper);
        let trace = check(&output("shop.test_context()"), "ZeroDivisionError", "shop.py", "test_context", 12);
        assert_eq!(trace.related[0].role, Role::Other);
    }
}

#[test]
fn go_servers_and_their_loggers() {
    let source = r#"package main
import ("fmt"; "net/http"; "net/http/httptest"; "os"; "github.com/gin-gonic/gin"; "github.com/pkg/errors"; "go.uber.org/zap")
func total(items []int) int { return items[7] }
func open() error { return errors.New("no till") }
func main() {
	switch os.Args[1] {
	case "http": server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { total(nil) })); http.Get(server.URL)
	case "gin": router := gin.Default(); router.GET("/", func(*gin.Context) { total(nil) }); router.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil))
	case "errors": fmt.Printf("%+v\n", errors.Wrap(open(), "cannot pay"))
	case "json": logger, _ := zap.NewProduction(); logger.Error("cannot pay", zap.Error(open()))
	case "console": logger, _ := zap.NewDevelopment(); logger.Error("cannot pay")
	}
}"#;
    let directory = directory_with("shop.go", source);
    assert_eq!(
        run(
            directory.path(),
            &["env", "GO111MODULE=off", "GOPATH=/usr/share/gocode", "go", "build", "shop.go"]
        ),
        ""
    );
    for (case, kind, function, line) in [
        ("http", "panic", "main.total", 3),
        ("gin", "panic", "total", 3),
        ("errors", "error", "main.open", 4),
        ("json", "error", "main.open", 4),
        ("console", "error", "main.main", 11),
    ] {
        check(&run(directory.path(), &["./shop", case]), kind, "shop.go", function, line);
    }
}

#[test]
fn lldb_and_glog() {
    let source = "#include <glog/logging.h>
namespace shop { int fault(int *where) { return *where; } }
int main(int count, char **words) { google::InitGoogleLogging(words[0]); google::InstallFailureSignalHandler();
    CHECK(count == 1) << \"no till\"; return shop::fault(0); }
";
    let directory = directory_with("fault.cc", source);
    assert_eq!(
        run(directory.path(), &["g++", "-g", "-DGLOG_USE_GLOG_EXPORT", "fault.cc", "-o", "fault", "-lglog"]),
        ""
    );
    let lldb = [
        "lldb-19", "-x", "-b", "-o", "run", "-k", "bt", "-k", "bt all", "-k", "kill", "-k", "quit", "./fault",
    ];
    assert_eq!(
        check(&run(directory.path(), &lldb), "SIGSEGV", "fault.cc", "shop::fault", 2).frames[1].function,
        "main"
    );
    let trace = parse(&run(directory.path(), &["./fault"])).unwrap();
    assert_eq!((&*trace.kind, &*trace.frames[0].function), ("SIGSEGV", "shop::fault"));
    let text = run(directory.path(), &["./fault", "check"]);
    assert_eq!(
        (kinds(&text), &*parse(&text).unwrap().message),
        (vec!["SIGABRT".to_owned()], "Check failed: count == 1 no till")
    );
}

#[test]
fn hotspots_error_file() {
    let source = r#"public class Shop { public static void main(String[] words) throws Exception {
    var field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe"); field.setAccessible(true);
    ((sun.misc.Unsafe) field.get(null)).putAddress(0, 7);
} }"#;
    let directory = directory_with("Shop.java", source);
    let console =
        run(directory.path(), &["java", "-XX:-CreateCoredumpOnCrash", "-XX:ErrorFile=hs.log", "Shop.java"]);
    let text = console + &String::from_utf8_lossy(&std::fs::read(directory.path().join("hs.log")).unwrap());
    let own = parse(&text).unwrap().frames.into_iter().find(|frame| frame.in_app.is_none()).unwrap();
    assert_eq!((kinds(&text), &*own.function), (vec!["SIGSEGV".to_owned()], "Shop.main"));
}

#[test]
fn node_dumps_a_thrown_plain_object() {
    let source =
        "function price() { throw { code: 7, stack: new TypeError('no price for the seventh item').stack }; }
price();
";
    let directory = directory_with("shop.js", source);
    check(&run(directory.path(), &["node", "shop.js"]), "TypeError", "shop.js", "price", 1);
}

#[test]
fn php_with_and_without_xdebug() {
    let source = r#"<?php namespace Shop;
class Row { function price($count) { return intdiv(1, $count); } }
function total() { try { array_map([new Row, 'price'], [0]); } catch (\Error $e) { throw new \Exception("two\nlines", 0, $e); } }
function deep() { return deep(); }
function warn() { return $nothing; }
("Shop\\" . $argv[1])();
"#;
    let directory = directory_with("shop.php", source);
    let php = |options: &[&str], case| {
        run(directory.path(), &[&["php", "-n"], options, &["shop.php", case]].concat())
    };
    for options in [&["-dhtml_errors=1"][..], &["-dlog_errors=1", "-ddisplay_errors=0"]] {
        check(&php(options, "total"), "DivisionByZeroError", "shop.php", r"Shop\Row::price", 2);
    }
    check(&php(&["-dmemory_limit=8M"], "deep"), "out-of-memory", "shop.php", "", 4);
    check(&php(&["-dzend_extension=xdebug"], "warn"), "warning", "shop.php", r"Shop\warn", 5);
    check(&php(&["-dzend_extension=xdebug"], "deep"), "stack-overflow", "shop.php", r"Shop\deep", 4);
}

#[test]
fn an_erlang_server_crashes_once_in_two_reports() {
    let source = "-module(till). -export([init/1, handle_call/3, main/0]).
init(_) -> {ok, []}.
handle_call(Items, _, State) -> {reply, [1 + Item || Item <- Items], State}.
main() -> {ok, Till} = gen_server:start(till, [], []), catch gen_server:call(Till, [pear]), logger_std_h:filesync(default), halt().
";
    let directory = directory_with("till.erl", source);
    assert_eq!(run(directory.path(), &["erlc", "till.erl"]), "");
    let text = run(directory.path(), &["erl", "-noshell", "-s", "till", "main"]);
    assert!(text.contains("ERROR REPORT") && text.contains("CRASH REPORT"), "{text}");
    check(&text, "badarith", "till.erl", "till:handle_call", 3);
    check(&text[text.find("=CRASH").unwrap()..], "badarith", "till.erl", "till:handle_call", 3);
}

#[test]
fn an_elixir_server_and_its_caller_crash_once() {
    let source = r#"defmodule Shop.Till do
  def init(_), do: {:ok, %{}}
  def handle_call(items, _, prices), do: {:reply, Enum.map(items, fn item -> Map.fetch!(prices, item) + 1 end), prices}
end
{:ok, till} = GenServer.start(Shop.Till, [])
try do GenServer.call(till, [:pear]) after Logger.flush() end
"#;
    let directory = directory_with("till.exs", source);
    check(
        &run(directory.path(), &["elixir", "till.exs"]),
        "KeyError",
        "till.exs",
        "Shop.Till.handle_call",
        3,
    );
}
