//! Tests the path from a Python traceback or an SDK event to a pytest test and a verified commit, with no test from the
//! user.

use inquest_tests::{Call, in_repository, inquest, tool};
use serde_json::Value;

use super::{Case, answer_of, path_with, reproduce, write};

/// Python code that prints the event that Sentry's SDK would send, and sends nothing.
const SDK: &str = "import json, os, sentry_sdk\n\
    def keep(event, hint):\n    print(json.dumps(event, default=str), flush=True)\n    os._exit(0)\n\
    sentry_sdk.init(dsn='http://key@127.0.0.1:9/1', before_send=keep)\n";

const PRICES: &str = "RATES = {'standard': 5, 'reduced': 2}\n\
    def rate(kind):\n    return RATES.get(kind, 0)\n\
    def total(items, kind='standard'):\n    return sum(item['cents'] for item in items) + rate(kind)\n";

pub(super) fn in_environment(call: Call) -> Call {
    let environment = in_repository("target/tools/python");
    call.env("PATH", path_with(&environment.join("bin"))).env("VIRTUAL_ENV", environment)
}

/// Runs an application against the repository's `HEAD`, and returns everything that it prints.
pub(super) fn output_of(case: &Case, application: &str) -> String {
    write(case.outside.path(), &[("field.py", application)]);
    let python = tool("python3", ["-B"]).arg(case.outside("field.py")).env("PYTHONPATH", case.repo.path());
    let ran = in_environment(python).dir(case.outside.path()).run();
    ran.stdout + &ran.stderr
}

pub(super) fn event_of(case: &Case, application: &str) -> String {
    let printed = output_of(case, &format!("{SDK}{application}"));
    printed.lines().find(|line| line.starts_with('{')).unwrap_or_else(|| panic!("{printed}")).to_owned()
}

fn answer_for(case: &Case, report: &str, budget: &str) -> Value {
    let call = inquest(["investigate", "-", "--good", "v1", "--budget", budget, "--no-fix", "--out"])
        .arg(case.outside("out"));
    answer_of(in_environment(case.in_clone(call)).stdin(report))
}

#[track_caller]
pub(super) fn investigate(case: &Case, report: &str) -> (Value, String) {
    reproduce(case, report, "test_reproducer.py", in_environment)
}

fn prices(others: &[(&str, &str)]) -> Case {
    Case::new(&[&[("shop/__init__.py", ""), ("shop/prices.py", PRICES)], others].concat()).broken_by(
        "shop/prices.py",
        "RATES.get(kind, 0)",
        "RATES.get(kind)",
    )
}

#[test]
fn an_event_is_replayed_from_its_variables_and_the_test_runs_at_any_revision() {
    let case = prices(&[]);
    let event = event_of(&case, "from shop.prices import total\ntotal([{'cents': 120}], 'exempt')\n");
    let (answer, test) = investigate(&case, &event);
    assert!(
        answer["stages"][0]["summary"].as_str().unwrap().contains("the report's own values"),
        "{answer:#}"
    );
    assert!(
        test.starts_with("from shop.prices import total\n\n\ndef test_total_does_not_raise_type_error():\n"),
        "{test}"
    );
    assert!(test.contains("'exempt'") && test.lines().count() == 5, "{test}");
    assert!(answer["lines"][0]["file"] == "shop/prices.py" && answer["lines"][0]["line"] == 3, "{answer:#}");

    let replay = |revision| {
        let call = inquest(["replay", answer["reproducer"]["path"].as_str().unwrap(), "--rev", revision]);
        answer_of(in_environment(case.in_clone(call)))
    };
    let from_out = inquest(["replay", "--rev", "HEAD"]).arg(case.outside("out"));
    assert_eq!(answer_of(in_environment(case.in_clone(from_out)))["kind"], "TypeError");
    assert_eq!((&replay("HEAD")["kind"], &replay("v1")["outcome"]), (&"TypeError".into(), &"exited".into()));
}

#[test]
fn a_pasted_event_is_read_and_a_broken_one_is_refused_with_its_cause() {
    let case = prices(&[]);
    let event = event_of(&case, "from shop.prices import total\ntotal([], 'exempt')\n");
    let pasted = format!("```json\r\n{}\r\n```\r\n", event.replace("\"lineno\": 5,", "\"lineno\": 5.0,"));
    assert!(pasted.contains("5.0,"), "{pasted}");
    assert_eq!(investigate(&case, &pasted).0["bucket"], investigate(&case, &event).0["bucket"]);
    let broken = case.in_clone(inquest(["investigate", "-"])).stdin(event.replacen('}', ",}", 1));
    let error = broken.fails_with(1);
    assert!(error.contains("trailing comma"), "{error}");
}

#[test]
fn a_traceback_is_reached_from_a_test_with_fixtures_by_solving_its_comparisons() {
    let orders = "class Orders:\n    def __init__(self, path):\n        self.rows = []\n\
        \x20   def add(self, code, cents):\n        self.rows.append((code, cents))\n\
        \x20   async def shares(self):\n        for code, cents in self.rows:\n\
        \x20           parts = 2\n            if code == 'gift-voucher' and cents * cents * 3 + 7 == 24414073570:\n                parts = 1\n\
        \x20           yield cents / parts\n";
    let fixtures = "import pytest\nfrom shop.orders import Orders\n\
        @pytest.fixture\ndef orders(tmp_path):\n    yield Orders(tmp_path)\n";
    let tests = "import pytest\n@pytest.mark.parametrize('code', ['book', 'pen'])\n\
        async def test_shares(orders, code):\n    orders.add(code, 40)\n    assert [it async for it in orders.shares()] == [20]\n";
    let files = [
        ("shop/__init__.py", ""),
        ("shop/orders.py", orders),
        ("tests/conftest.py", fixtures),
        ("tests/test_orders.py", tests),
    ];
    let case = Case::new(&files).broken_by("shop/orders.py", "parts = 1", "parts = 0");
    let application = "import asyncio, shop.orders\nbook = shop.orders.Orders('.')\nbook.add('gift-voucher', 90211)\n\
        async def main():\n    async for share in book.shares():\n        pass\nasyncio.run(main())\n";
    let (_, test) = investigate(&case, &output_of(&case, application));
    assert!(test.contains("'gift-voucher', 90211") && test.contains("asyncio.run(scenario())"), "{test}");
}

#[test]
fn a_unittest_example_includes_the_set_up_and_helpers_of_its_base_classes() {
    // Only the test knows the key.
    let till = "import zlib\nclass Till:\n    def __init__(self, key):\n        self.is_open = zlib.crc32(key.encode()) == 3528476397\n\
        \x20   def share(self, people):\n        return 10 // max(people, 1) if self.is_open else 0\n";
    let base = "import unittest\nfrom till import Till\nclass Base(unittest.TestCase):\n    key = None\n\
        \x20   def setUp(self):\n        self.connect()\n    def connect(self):\n        self.till = Till(' '.join(self.key))\n\
        \x20   def assertShares(self, people):\n        self.assertTrue(self.till.share(people))\n";
    let test = "from tests.base import Base\nclass TestTill(Base):\n    key = ['a', 'long', 'secret']\n\
        \x20   def test_share(self):\n        self.assertShares(2)\n";
    let files =
        [("till.py", till), ("tests/__init__.py", ""), ("tests/base.py", base), ("tests/test_till.py", test)];
    let case = Case::new(&files).broken_by("till.py", "max(people, 1)", "max(people, 0)");
    let (_, test) = investigate(
        &case,
        &output_of(&case, "from till import Till\nkey = 'a long secret'\nit = Till(key)\nit.share(0)\n"),
    );
    assert!(test.contains("'secret'") && !test.contains("unittest"), "{test}");
}

#[test]
fn an_example_that_only_creates_the_object_gets_the_reported_call_whatever_ran_before() {
    // Only the README has the key. The project's test leaves its thread without an event loop.
    let reader = "import asyncio, zlib\nclass Reader:\n    def __init__(self, key=''):\n\
        \x20       self.is_open = zlib.crc32(key.encode()) == 3528476397\n\
        \x20   def read(self, text):\n        asyncio.get_event_loop()\n\
        \x20       return text.partition('=')[2] if self.is_open else ''\n";
    let test = "import asyncio\nfrom reader import Reader\ndef test_read():\n    asyncio.run(asyncio.sleep(0, Reader.read))\n";
    let manual = "```python\nfrom reader import Reader\nopened = Reader('a long secret')\n```\n";
    let case = Case::new(&[("reader.py", reader), ("test_reader.py", test), ("README.md", manual)])
        .broken_by("reader.py", "partition('=')[2]", "split('=')[1]");
    let field = "import reader\ndef main(it):\n    it.read('name')\nmain(reader.Reader(' '.join(['a', 'long', 'secret'])))\n";
    let (_, test) = investigate(&case, &output_of(&case, field));
    assert!(test.contains("Reader('a long secret')") && !test.contains("sleep"), "{test}");
}

#[test]
fn a_method_that_rejects_its_arguments_is_called_by_its_alias() {
    let library = "def renamed(method):\n    def wrapper(self, *args):\n        return method(self, *args)\n    return wrapper\n\
        class Page:\n    def set_title(self, title):\n        pass\n    setTitle = renamed(set_title)\n";
    let case =
        Case::new(&[("page.py", library)]).broken_by("page.py", "method(self, *args)", "method(*args)");
    let field = "import page\nfirst = page.Page()\nfirst.setTitle('News')\n";
    let (_, test) = investigate(&case, &output_of(&case, field));
    assert!(test.contains(".setTitle("), "{test}");
}

#[test]
fn a_test_that_patches_a_class_affects_no_other_test_and_a_sentinel_keeps_its_identity() {
    let library = "class Unset:\n    pass\nUNSET = Unset()\nclass Meter:\n    is_on = True\n\
        \x20   def __init__(self, unit):\n        self.is_metric = unit[::-1] == 'ertemolik'\n\
        \x20   def rate(self, hours, limit=UNSET):\n\
        \x20       return 1 / max(hours, 1) if self.is_on and self.is_metric and limit is UNSET else 0\n";
    let tests = "from meter import Meter\ndef test_rate_when_off():\n    Meter.is_on = False\n    Meter('m').rate(1)\n\
        def test_unit():\n    meter = Meter('kilometre')\n";
    let case = Case::new(&[("meter.py", library), ("test_meter.py", tests)]).broken_by(
        "meter.py",
        "max(hours, 1)",
        "hours",
    );
    let (_, test) = investigate(&case, &event_of(&case, "import meter\nmeter.Meter('kilometre').rate(0)\n"));
    assert!(test.contains("Meter('kilometre')") && !test.contains("is_on"), "{test}");
}

#[test]
fn another_attribute_on_the_same_line_is_another_failure() {
    let library = "import zlib\ndef names(fields):\n    if fields != {'a': 1} and zlib.crc32(str(fields).encode()) != 1139024133:\n        return []\n\
        \x20   return [value.upper() for value in fields.values()]\n";
    let test = "from fields import names\ndef test_names():\n    names({'a': 1})\n";
    let case = Case::new(&[("fields.py", library), ("test_fields.py", test)]).broken_by(
        "fields.py",
        "return []",
        "return [] or []",
    );
    let report = output_of(&case, "import fields\nnumber = 5462718\nfields.names(number)\n");
    let answer = answer_for(&case, &report, "2s");
    assert_eq!(answer["reproducer"]["match"], "similar", "{answer:#}");
}

#[test]
fn a_script_is_run_with_the_command_line_of_its_manual() {
    let script = "import argparse\ndef main():\n    parser = argparse.ArgumentParser()\n\
        \x20   parser.add_argument('--above', type=int, required=True)\n    parser.add_argument('file', type=open)\n\
        \x20   given = parser.parse_args()\n    long = [it for it in given.file if len(it) > given.above]\n\
        \x20   print(100 // max(len(long), 1))\nif __name__ == '__main__':\n    main()\n";
    let manual = "```sh\n$ python tally.py --above 1 notes.txt\n```\n";
    let case = Case::new(&[("tally.py", script), ("README.md", manual)]).broken_by(
        "tally.py",
        "(long), 1",
        "(long), 0",
    );
    let field = "import runpy, sys\nsys.argv[1:] = ['--above', '900', __file__]\nrunpy.run_module('tally', run_name='__main__')\n";
    let (_, test) = investigate(&case, &output_of(&case, field));
    assert!(test.contains("'--above'") && test.contains("main()"), "{test}");
}

#[test]
fn the_cause_of_an_exception_must_be_the_reported_one() {
    let library = "def port(text):\n    return int(text) if text.isdigit() else 0\n\
        def timeout(text):\n    return int(text if text.isdigit() else 0)\n\
        def load(first='1', second='1'):\n    try:\n        return port(first), timeout(second)\n\
        \x20   except ValueError as error:\n        raise LookupError('bad settings') from error\n";
    let test = "from settings import load\ndef test_load():\n    load('a')\n";
    let case = Case::new(&[("settings.py", library), ("test_settings.py", test)]).broken_by(
        "settings.py",
        "(text if text.isdigit() else 0)",
        "(text)",
    );
    case.repo.edit("Reject bad ports", "settings.py", " if text.isdigit() else 0", "");
    let (_, test) =
        investigate(&case, &output_of(&case, "import settings\nit = {'second': 'x'}\nsettings.load(**it)\n"));
    assert!(!test.contains("load('a')"), "{test}");
}

#[test]
fn a_commit_that_renames_a_reported_value_is_not_verified() {
    let library = "def mean(order):\n    count = order.get('qty', 1)\n    return 10 // max(count, 1)\n";
    let case = Case::new(&[("cart.py", library)]).broken_by("cart.py", "max(count, 1)", "count");
    case.repo.edit("Rename a field", "cart.py", "'qty'", "'quantity'");
    investigate(&case, &event_of(&case, "import cart\ncart.mean({'quantity': 0})\n"));
}

#[test]
fn two_commits_that_each_lead_to_the_failure_leave_both_possible() {
    let library = "def share(people):\n    if people in (0, 7):\n        return 0\n    return 10 // (people * (people - 7))\n";
    let case = Case::new(&[("cart.py", library)]).broken_by("cart.py", "(0, 7)", "(7,)");
    let second = case.repo.edit("Drop the check", "cart.py", "(7,)", "()");
    let answer = answer_for(&case, &event_of(&case, "import cart\ncart.share(7)\n"), "3m");
    let summary = answer["stages"][4]["summary"].as_str().unwrap();
    assert_eq!(answer["finding"], "ambiguous", "{answer:#}");
    assert!(summary.contains(&second[..10]) && summary.contains(&case.culprit[..10]), "{summary}");
}

#[test]
fn an_older_bug_with_the_same_stack_and_another_message_is_not_verified() {
    let library = "def rate(kind):\n    if kind == '' or (kind != '' and kind != 'standard'):\n        return 0\n\
        \x20   return {'standard': 5}[kind]\n";
    let test = "import cart\n\n\ndef test_rate():\n    cart.rate('luxury')\n";
    let case = Case::new(&[("cart.py", library), ("test_cart.py", test)]).broken_by(
        "cart.py",
        "kind == ''",
        "False",
    );
    let second = case.repo.edit("Drop the check", "cart.py", "kind != 'standard'", "False");
    let answer = answer_for(
        &case,
        &output_of(&case, "import cart\nimport os\ncart.rate(os.environ.get('NO_KIND', 'luxury'))\n"),
        "30s",
    );
    let first = &answer["commits"][0];
    assert!(
        answer["finding"] == "ambiguous" || (first["sha"] == *second && first["verified"] == true),
        "{answer:#}"
    );
}

#[test]
fn a_command_line_program_is_replayed_with_its_arguments() {
    let program = "import argparse\nfrom .prices import total\nparser = argparse.ArgumentParser()\nparser.add_argument('--kind')\n\
        print(total([], parser.parse_args().kind or 'standard'))\n";
    let case = prices(&[("shop/__main__.py", program)]);
    let event = event_of(
        &case,
        "import runpy, sys\nsys.argv += ['--kind', 'exempt']\nrunpy.run_module('shop', run_name='__main__')\n",
    );
    let (_, test) = investigate(&case, &event);
    assert!(test.contains("'--kind', 'exempt'"), "{test}");
}

/// A wrong argument raises the same exception at every commit, and an older commit made it raise that very message.
#[test]
fn a_misuse_that_fails_at_every_commit_blames_nobody() {
    let names = "def clean(name, default='guest'):\n    name = name or default\n    return name.strip()\n";
    let case = Case::new(&[("names.py", names)]).broken_by("names.py", "default='guest'", "default=None");
    let traceback = output_of(&case, "import names\nvalue = ''\nnames.clean(value)\n");
    let (_, test) = investigate(&case, &traceback);
    assert!(!test.contains("default") && !test.contains(", None"), "{test}");
}

#[test]
fn a_report_cannot_put_its_own_code_into_a_test() {
    let case = prices(&[]);
    let mut event: Value =
        serde_json::from_str(&event_of(&case, "import shop.prices\nshop.prices.total([], 'exempt')\n"))
            .unwrap();
    let frames = &mut event["exception"]["values"][0]["stacktrace"]["frames"];
    // Each of these expressions would cause the failure if it ran, and shrinking could not remove it.
    frames[0]["context_line"] = "shop.prices.total([], eval('\"smuggled\"'))".into();
    frames[1]["vars"]["kind"] = "__import__('os').environ.get('NOTHING', 'smuggled')".into();
    let (_, test) = investigate(&case, &event.to_string());
    assert!(!test.contains("eval") && !test.contains("__import__") && !test.contains("environ"), "{test}");

    // A variable called `eval` becomes the built-in function as soon as its assignment is dropped.
    let frames = &mut event["exception"]["values"][0]["stacktrace"]["frames"];
    frames[0]["vars"]["eval"] = "1".into();
    let (_, test) = investigate(&case, &event.to_string());
    assert!(!test.contains("eval("), "{test}");
}

#[test]
fn a_miss_says_how_close_the_search_came_and_what_stopped_it() {
    let guarded = "import hashlib\ndef open_door(word):\n    if hashlib.md5(word.encode()).hexdigest() == '0' * 32:\n        raise KeyError(word)\n";
    let test = "import door\ndef test_door():\n    door.open_door('please')\n";
    let case = Case::new(&[("door.py", guarded), ("test_door.py", test)]).broken_by(
        "door.py",
        "KeyError",
        "LookupError",
    );
    let report =
        "Traceback (most recent call last):\n  File \"/srv/door.py\", line 4, in open_door\nLookupError: x\n";
    let answer = answer_for(&case, report, "2s");
    let summary =
        |answer: &Value, stage: usize| answer["stages"][stage]["summary"].as_str().unwrap().to_owned();
    assert!(summary(&answer, 0).contains("but not open_door (door.py:4)"), "{answer:#}");
    assert!(
        summary(&answer, 1).contains("of the project's own tests") && answer["state"] == "ranked",
        "{answer:#}"
    );

    case.repo.edit("Use another hash", "door.py", "import hashlib", "import hashlib, not_installed");
    let answer = answer_for(&case, report, "10m");
    assert!(summary(&answer, 0).contains("cannot import `not_installed`"), "{answer:#}");
}

#[test]
fn the_demo_has_a_python_service() {
    let directory = tempfile::tempdir().unwrap();
    let call = inquest(["demo", "--language", "python", "--budget", "10m", "--out"]).arg(directory.path());
    let answer = answer_of(call.env("INQUEST_CLANG", "no-such-clang"));
    let first = &answer["commits"][0];
    assert!(
        first["subject"] == "Give each zone its own fee for heavy parcels" && first["verified"] == true,
        "{answer:#}"
    );
    assert_eq!(answer["lines"][0]["source"], "return HEAVY_FEES.get(zone)", "{answer:#}");
}

#[test]
fn a_later_commit_that_moves_the_failing_line_into_a_new_function_does_not_hide_the_culprit() {
    let first = "def first(items):\n    ordered = sorted(items)\n    return ordered[0] if ordered else None\n\
        def cached(items):\n    return first(items)\n\
        def cheapest(items):\n    return first(items)\n";
    let case = Case::new(&[("shop/__init__.py", ""), ("shop/prices.py", first)]);
    let case = case.broken_by("shop/prices.py", "ordered[0] if ordered else None", "ordered[0] * 100");
    let split = "def first(items):\n    return cached(items)\n\
        def cached(items):\n    return uncached(items)\n\
        def uncached(items):\n    ordered = sorted(items)\n    return ordered[0] * 100\n\
        def cheapest(items):\n    return first(items)\n";
    case.repo.commit("Split the function", &[("shop/prices.py", split)]);
    investigate(&case, &event_of(&case, "from shop.prices import cheapest\ncheapest([])\n"));
}
