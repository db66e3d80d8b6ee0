//! Real files with random damage give an error or a bounded stack, and never a panic.

use std::fs;

use inquest_mappings::fuzz;
use serde_json::json;

use crate::{artifacts::bundle, proguard::SHOP, source_maps::Project};

fn damaged(file: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut file = file.to_vec();
    for _ in 0..random.usize(1..4) {
        let (at, from) = (random.usize(..file.len()), random.usize(..file.len()));
        match random.u8(..4) {
            0 => file[at] = random.u8(..),
            1 => file[at] = file[from],
            2 => drop(file.splice(at..at, *b"4294967295")),
            _ => file.truncate(at + 1),
        }
    }
    file
}

#[test]
fn damaged_mappings_and_bundles_are_refused_or_applied() {
    let shop = Project::shop();
    shop.bundle("src/main.mjs --sourcemap");
    let [script, map] =
        ["dist/main.js", "dist/main.js.map"].map(|it| fs::read_to_string(shop.path().join(it)).unwrap());
    let zip = bundle(&[("~/main.js", json!({}), &script), ("~/main.js.map", json!({}), &map)]);
    let mapping = fs::read_to_string(&SHOP.mapping).unwrap().replace("com.shop.a", "a.a");
    assert_eq!((fuzz::mapping(map.as_bytes()), fuzz::mapping(mapping.as_bytes())), (Ok(true), Ok(true)));
    assert_eq!(fuzz::bundle(&zip), Ok(1));

    let (mut random, mut accepted) = (fastrand::Rng::with_seed(7), 0);
    for _ in 0..300 {
        for file in [&map, &mapping] {
            accepted += usize::from(fuzz::mapping(&damaged(file.as_bytes(), &mut random)).is_ok());
        }
        accepted += fuzz::bundle(&damaged(&zip, &mut random)).unwrap_or(0);
    }
    assert!((50..850).contains(&accepted), "{accepted} of 900 were accepted");
}
