//! Tests of a project's own rules.

use inquest_bucket_engine::{Category, MAX_RULES_BYTES, Rules, RulesError};
use inquest_stacktrace::{Module, Trace, parse};

use crate::{check_traces, java, segv};

const BUILT_IN: &str = include_str!("../../src/rules/built_in.toml");

fn signature(rules: &str, text: &str) -> String {
    Rules::extended(rules).unwrap().classify(&parse(text).unwrap()).signature
}

#[test]
fn the_built_in_rules_pass_the_checks_of_a_project() {
    Rules::extended(BUILT_IN).unwrap();
}

#[test]
fn a_project_can_trust_more_or_less() {
    let report = segv("memcpy put save main");
    let role =
        |role, name| signature(&format!("[[frames]]\nrole = '{role}'\nfunctions = ['{name}']"), &report);
    assert_eq!(role("trusted", "pu."), "SIGSEGV in save from main");
    assert_eq!(role("trusted", "pu"), "SIGSEGV in put from save");
    assert_eq!(role("own", "memcpy"), "SIGSEGV in memcpy from put");
    assert_eq!(role("handler", "save"), "SIGSEGV in main");
    let for_java = "[[frames]]\nrole = 'trusted'\nruntimes = ['java']\nfunctions = ['put']";
    assert_eq!(signature(for_java, &report), "SIGSEGV in put from save");
}

#[test]
fn a_rule_changes_only_the_ids_that_it_concerns() {
    let rules = Rules::extended("[[frames]]\nrole = 'trusted'\nfunctions = ['put']").unwrap();
    let keeps_id = |functions| {
        let trace = parse(&segv(functions)).unwrap();
        rules.classify(&trace).variant("shop") == Rules::built_in().classify(&trace).variant("shop")
    };
    assert!(keeps_id("get main") && !keeps_id("put main"));
}

#[test]
fn a_rewrite_joins_versions_of_a_name() {
    let rules = Rules::extended("[[rewrite]]\npattern = '_v[0-9]+$'\nreplace = ''").unwrap();
    check_traces(
        &rules,
        &["put_v1 main", "put_v2 main", "get_v2 main"].map(|it| parse(&segv(it)).unwrap()),
        "aab",
    );
}

#[test]
fn a_plug_in_is_blamed_for_what_it_calls_and_however_it_is_called() {
    let rules = Rules::extended("[[frames]]\nrole = 'plug-in'\nfunctions = ['ext\\..*']").unwrap();
    let stacks = [
        "host.Api.draw ext.Clock.tick host.Menu.open",
        "ext.Clock.tick host.Timer.fire",
        "host.Api.draw host.Menu.open",
    ];
    let traces = stacks.map(|stack| parse(&java("a.Boom", stack)).unwrap());
    check_traces(&rules, &traces, "aab");
    assert_eq!(rules.classify(&traces[0]).signature, "a.Boom in ext.Clock.tick");
    let native =
        "#0 0x5001 in draw (/bin/shop+0x10)\n#1 0x7001 in tick (/usr/lib/shop/plugins/clock.so+0x20)";
    assert_eq!(signature("", native), "crash in tick");
}

#[test]
fn a_bad_module_takes_its_reports_in_the_versions_named() {
    let text = "[[group]]\nname = 'old hook'\ncategory = 'bad-module'\nreason = 'Update it.'
loaded_modules = ['libhook']\nversions = ['1\\..*']";
    let rules = Rules::extended(text).unwrap();
    let with = |functions, version: &str| Trace {
        modules: vec![Module {
            path: "/opt/libhook.so.3".into(),
            version: version.into(),
            ..Module::default()
        }],
        ..parse(&segv(functions)).unwrap()
    };
    check_traces(&rules, &[with("put main", "1.2"), with("get main", "1.9"), with("put main", "2.0")], "aab");
    let found = rules.classify(&with("put main", "1.2"));
    assert_eq!((found.category, found.signature.as_str()), (Category::BadModule, "old hook"));
    assert!(found.explanation.ends_with("had loaded /opt/libhook.so.3. Update it."), "{}", found.explanation);
}

#[test]
fn a_group_needs_all_its_conditions() {
    let text = "[[group]]\nname = 'database down'\nkinds = ['.*SQLException']\nmessages = ['.*refused.*']";
    let reports = [
        ("a.SQLException: refused", "a.B.c"),
        ("b.SQLException: it was refused", "a.D.e"),
        ("a.SQLException: syntax", "a.B.c"),
    ];
    let traces = reports.map(|(heading, stack)| parse(&java(heading, stack)).unwrap());
    check_traces(&Rules::extended(text).unwrap(), &traces, "aab");
}

#[test]
fn an_error_in_the_rules_is_reported_with_its_line() {
    let many = "[[frames]]\nrole = 'own'\nfiles = ['a']\n".repeat(200);
    for (text, line, words) in [
        (
            "[[frames]]\nrole = 'own'\nfunctions = [\n  'a',\n  'b(',\n]",
            5,
            "`b(` is not a valid regular expression: unclosed",
        ),
        ("[[frames]]\nrole = 'own'\nfunctions = ['a)|(b']", 3, "not a valid regular expression"),
        ("[[frames]]\nrole = 'own'\nfiles = ['(a{999}){999}']", 3, "size limit"),
        ("\n[[frames]]\nrole = 'trustd'", 3, "trusted"),
        ("[[frames]]\nrole = 'own'\nfunction = ['a']", 3, "unknown field `function`"),
        ("# mine\n[[frames]]\nrole = 'own'", 2, "needs `functions`"),
        ("[[group]]\nname = 'all'", 1, "no condition"),
        ("[[group]]\nkinds = ['a']", 1, "needs a `name`"),
        ("[[group]]\nname = 'a'\nkinds = ['a']\nversions = ['1']", 1, "`versions` needs"),
        ("[similarity]\r\ndecay = 0.5\r\nthreshold = nan", 3, "from 0.1 to 1"),
        ("[similarity]\ndepth = 99", 2, "from 2 to 16"),
        ("[[rewrite]]\nreplace = ''\npattern = '['", 3, "unclosed"),
        ("\n\nwhat is this", 3, ""),
        (&many, 385, "more than 128 rules"),
    ] {
        let error = Rules::extended(text).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("line {line} of the rules: ")) && error.contains(words),
            "{error}"
        );
    }
    let bytes = MAX_RULES_BYTES + 1;
    assert_eq!(Rules::extended(&"#".repeat(bytes)).unwrap_err(), RulesError::TooLarge { bytes });
}

#[test]
fn mutated_rules_are_refused_with_a_line_or_classify_any_trace() {
    let sample = "[similarity]\ndepth = 4\n[[frames]]\nrole = 'plug-in'\nfunctions = ['s.*']\nmodules = ['lib']
[[rewrite]]\npattern = 'u'\nreplace = '$0$0'\n[[group]]\nname = 'g'\ncategory = 'stack-overflow'\ntop_functions = ['pu+t']\n";
    let pieces =
        ["", "\n", "'", "(", "[", "]", ".*", "é", "0", "=", "#", "\\", "|", "$1", "'handler'", "{9}"];
    let traces =
        [segv("put save put save put main"), java("a.Boom", "s.B.c")].map(|text| parse(&text).unwrap());
    let mut random = fastrand::Rng::with_seed(3);
    let mut accepted = 0;
    for _ in 0..600 {
        let mut text = sample.to_owned();
        for _ in 0..random.usize(1..3) {
            let from = text.floor_char_boundary(random.usize(..=text.len()));
            let to = text.floor_char_boundary(from + random.usize(..2));
            text.replace_range(from..to, pieces[random.usize(..pieces.len())]);
        }
        match Rules::extended(&text) {
            Ok(rules) => {
                assert!(traces.iter().all(|trace| !rules.classify(trace).explanation.is_empty()), "{text}");
                accepted += 1;
            }
            Err(RulesError::Invalid { line, cause }) => {
                assert!((1..=text.lines().count() + 1).contains(&line) && !cause.is_empty(), "{text}");
            }
            Err(error) => panic!("{error} in:\n{text}"),
        }
    }
    assert!(accepted > 20, "{accepted}");
}
