//! Tests verification with `--test` in Rust projects.

use super::{Case, assert_explains};

const MANIFEST: &str = "[package]\nname = 'shop'\nversion = '0.1.0'\nedition = '2021'\n\
                        [dependencies]\nhex = { version = '0.4', default-features = false }\n\
                        [dev-dependencies]\ninquest-never-downloaded = '1'\n";
const LIBRARY: &str = "#![deny(warnings)]\nfn unused() {}\n\
                       pub fn price(items: &[u8]) -> u8 { hex::encode_to_slice([], &mut []).unwrap(); items[0] }\n";

/// `hex` is in Cargo's cache, because Inquest itself depends on it.
#[test]
fn a_library_without_a_lockfile_builds_from_cargos_cache_and_is_never_stale() {
    let files = [("Cargo.toml", MANIFEST), ("src/lib.rs", LIBRARY)];
    let case = Case::new(&files).broken_by("src/lib.rs", "items[0]", "items[1]");
    let example = ("examples/check.rs", "fn main() { shop::price(&[1]); }\n");
    let log = case.verified_by(case.suspects("cargo run --example check", &[example]));
    assert!(log.contains("shop::price") && !log.contains("Compiling hex"), "{log}");
    let test = ("tests/check.rs", "#[test]\nfn price() { shop::price(&[1]); }\n");
    case.verified_by(case.suspects("cargo test --test check", &[test]).env("INQUEST_SANDBOX", "landlock"));
    assert_explains(case.suspects("target/debug/examples/check", &[]), "status 127");
}
