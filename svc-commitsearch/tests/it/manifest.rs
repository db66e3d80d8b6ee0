//! Tests of finding a commit's manifest.

use inquest_commitsearch::{Repository, manifest_at};
use inquest_manifest::parse;

use crate::harness::{MANIFEST, Site};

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
    assert_eq!([parse(clean), parse(&clean.replace('\n', "\r\n"))], [Ok(committed.clone()), Ok(committed)]);
}

#[test]
fn a_manifest_in_a_subdirectory_gets_paths_relative_to_the_root() {
    let site = Site::new();
    site.write(
        "apps/it's/inquest.toml",
        "program = 'cart'\nbuild = 'ls'\nbinary = 'cart'\npaths = ['.', '!doc', '/lib']\ninput.seeds = ['./in/']",
    );
    site.write("apps/it's/src/main.c", "");
    site.commit("Add a program");
    let read = |directory: &str, given| {
        let repository = Repository::open(&site.repository().join(directory)).unwrap();
        manifest_at(&repository, repository.resolve("HEAD").unwrap(), given).unwrap().unwrap()
    };
    let cart = read("apps/it's/src", None);
    assert_eq!(
        (cart.binary.as_str(), cart.paths.join(" ").as_str()),
        ("apps/it's/cart", "apps/it's/. !apps/it's/doc /lib")
    );
    assert_eq!(cart.input.unwrap().seeds, ["apps/it's/in"]);
    assert_eq!((cart.workdir.as_str(), cart.build.as_str()), ("apps/it's", "ls"));
    assert_eq!(read("apps", None), parse(MANIFEST).unwrap());
    assert_eq!(read("apps/it's", Some(MANIFEST)).binary, "apps/it's/ledger");
}
