//! Tests of parsing, validating and writing manifests.

use inquest_manifest::{from_root, parse};
use inquest_proto::v1::InputShape;

#[test]
fn every_input_key_has_a_default() {
    let defaults =
        InputShape { args: 3, arg_bytes: 16, stdin_bytes: 256, learn: true, ..InputShape::default() };
    assert_eq!(parse("program = 'a'").unwrap().input.as_ref(), Some(&defaults));
    let manifest =
        parse("program = 'a'\nbinary = './out//a'\n[input]\nargs = 0\nfixed_args = ['A']").unwrap();
    assert_eq!(
        manifest.input,
        Some(InputShape { args: 0, fixed_args: vec!["A".into()], learn: false, ..defaults })
    );
    assert_eq!(manifest.binary, "out/a");
}

#[test]
fn an_error_names_its_line_or_key() {
    let cases = [
        ("", "`program` is missing"),
        ("program = ledger", "line 1: "),
        ("program = 'a'\nprogram = 'b'", "line 2: duplicate key"),
        ("program = 'a'\n[inputs]", "line 2: unknown key `inputs`, expected one of"),
        ("program = 'a'\n[input]\n\nstdin = 9", "line 4: unknown key `stdin`"),
        ("program = 'a'\n[input]\nargs = -1", "line 3: invalid value: integer `-1`, expected a whole number"),
        ("program = 'a'\n[input]\nargs = '3'", "line 3: invalid type: string \"3\""),
        ("program = 'a'\n[input]\nargs = 65", "`input.args` is 65; the limit is 64"),
        ("program = 'a'\n[input]\narg_bytes = 4294967295", "the limit is 131072"),
        ("program = 'a'\n[input]\nfixed_args = [\"\\u0000\"]", "`input.fixed_args` holds a NUL"),
        ("program = 'a'\n[input]\nseeds = ['../b']", "`input.seeds` must be relative paths"),
        ("program = 'a'\nworkdir = '../b'", "`workdir` must be a relative path"),
        ("program = 'a'\nrun = ['a']", "line 2: invalid type: sequence"),
        ("program = 'a'\n[env]\n'A=B' = ''", "`env` has \"A=B\""),
        ("program = 'a'\n[env]\nA = 1", "line 3: invalid type: integer `1`, expected a string"),
        ("program = 'a'\nbinary = '/bin/sh'", "`binary` must be a relative path"),
        ("program = 'a'\nbinary = '../a'", "`binary` must be a relative path"),
        ("program = 'a'\npaths = ['../b']", "`paths` cannot be used"),
        ("program = '-'", "`program` is no name"),
        (&"#".repeat(40_000), "more than 32768 bytes"),
    ];
    for (text, expected) in cases {
        let message = parse(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn the_working_directory_is_relative_to_the_file() {
    let manifest = parse("program = 'a'\nworkdir = './app/'\nenv.TZ = 'UTC'").unwrap();
    assert_eq!((manifest.workdir.as_str(), manifest.env["TZ"].as_str()), ("app", "UTC"));
    assert_eq!(from_root(manifest, "services").workdir, "services/app");
}

#[test]
fn a_manifest_survives_a_round_trip() {
    let bounded = "program = 'a'\nbuild = \"make 'x'\\nls\"\npaths = ['src']\n[env]\nTZ = 'UTC'\n[input]\nargs = 0\nseeds = ['in']";
    for text in ["program = 'a'", bounded] {
        let manifest = from_root(parse(text).unwrap(), "tools");
        assert_eq!(parse(&inquest_manifest::write(&manifest)), Ok(manifest));
    }
}
