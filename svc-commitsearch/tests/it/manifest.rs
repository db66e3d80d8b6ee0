use inquest_commitsearch::{Repository, manifest_at, parse_manifest};
use inquest_proto::v1::InputShape;

use crate::harness::{MANIFEST, Site};

#[test]
fn every_input_key_has_a_default() {
    let defaults = InputShape { args: 3, arg_bytes: 16, stdin_bytes: 256, ..InputShape::default() };
    assert_eq!(parse_manifest("program = 'a'").unwrap().input.as_ref(), Some(&defaults));
    let manifest =
        parse_manifest("program = 'a'\nbinary = './out//a'\n[input]\nargs = 0\nfixed_args = ['A']").unwrap();
    assert_eq!(manifest.input, Some(InputShape { args: 0, fixed_args: vec!["A".into()], ..defaults }));
    assert_eq!(manifest.binary, "out/a");
}

#[test]
fn a_manifest_saved_on_windows_is_the_same() {
    let clean = "program = 'a'\nbinary = 'a'\nbuild = '''\n./configure\nmake\n'''\n";
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let site = Site::new();
    site.write("inquest.toml", windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    site.commit("Save as Unicode");
    let repository = Repository::open(&site.repository()).unwrap();
    let committed = manifest_at(&repository, repository.resolve("HEAD").unwrap(), None).unwrap().unwrap();
    assert_eq!(committed.build, "./configure\nmake");
    assert_eq!([parse_manifest(clean), parse_manifest(&windows)], [Ok(committed.clone()), Ok(committed)]);
}

#[test]
fn a_mistake_is_named_with_its_line_or_key() {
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
        ("program = 'a'\nbuild = 'make'", "`binary` is missing"),
        ("program = 'a'\nbinary = '/bin/sh'", "`binary` must be a relative path"),
        ("program = 'a'\nbinary = '../a'", "`binary` must be a relative path"),
        ("program = 'a'\npaths = ['../b']", "`paths` cannot be used"),
        ("program = '-'", "`program` is no name"),
        (&"#".repeat(40_000), "more than 32768 bytes"),
    ];
    for (text, expected) in cases {
        let message = parse_manifest(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_subfolder_s_manifest_works_from_the_root() {
    let site = Site::new();
    site.write(
        "apps/it's/inquest.toml",
        "program = 'cart'\nbuild = 'ls'\nbinary = 'cart'\npaths = ['.', '!doc', '/lib']\ninput.seeds = ['./in/']",
    );
    site.write("apps/it's/src/main.c", "");
    site.commit("Add a program");
    let read = |folder: &str, given| {
        let repository = Repository::open(&site.repository().join(folder)).unwrap();
        manifest_at(&repository, repository.resolve("HEAD").unwrap(), given).unwrap().unwrap()
    };
    let cart = read("apps/it's/src", None);
    assert_eq!(
        (cart.binary.as_str(), cart.paths.join(" ").as_str()),
        ("apps/it's/cart", "apps/it's/. !apps/it's/doc /lib")
    );
    assert_eq!(cart.input.unwrap().seeds, ["apps/it's/in"]);
    let listing =
        std::process::Command::new("sh").args(["-c", &cart.build]).current_dir(site.repository()).output();
    assert_eq!(listing.unwrap().stdout, b"inquest.toml\nsrc\n");
    assert_eq!(read("apps", None), parse_manifest(MANIFEST).unwrap());
    assert_eq!(read("apps/it's", Some(MANIFEST)).binary, "apps/it's/ledger");
}
