//! Tests of bundled and minified JavaScript.

use crate::{check, classify};

fn bundled(message: &str, file: &str, frames: &[(&str, u32)]) -> String {
    let frame =
        |(name, column): &(&str, u32)| format!("\n    at {name} (https://shop.example/{file}:2:{column})");
    format!("TypeError: {message}{}", frames.iter().map(frame).collect::<String>())
}

#[test]
fn the_hashes_of_all_bundlers_are_left_out_and_words_are_not() {
    let signature = |file: &str| classify(&bundled("no", file, &[("total", 9)])).signature;
    for file in ["cart-Bq_7x-9K.js", "cart-Z4QH6KTB.js", "cart.0a1b2c3d4e5f6a7b.chunk.js", "cart.js?v=1a.b"] {
        assert_eq!(signature(file), "TypeError in cart.total", "{file}");
    }
    assert_eq!(signature("4711-0a1b2c3d4e5f6a7b.js"), "TypeError in chunk.total");
    for stem in ["cart-checkout", "cart-Checkout", "cart.userList", "cart-version2"] {
        assert_eq!(signature(&format!("{stem}.js")), format!("TypeError in {stem}.total"));
    }
}

#[test]
fn minified_names_open_no_bucket_in_the_next_build() {
    let (first, second) = ("index-Bq7x9KaZ.js", "index-D0_pLm2c.js");
    let reading = |property| format!("Cannot read properties of null (reading '{property}')");
    let reports = [
        bundled(&reading("price"), first, &[("Xe", 1200), ("n.render", 2200)]),
        bundled(&reading("price"), second, &[("$a", 1260), ("Qt.render", 2290)]),
        bundled(&reading("weight"), second, &[("Xe", 4100), ("Qt.render", 2350)]),
        bundled(&reading("price"), first, &[("ko", 7000), ("n.render", 2260)]),
        bundled("e.map is not a function", first, &[("Zr", 9000)]),
        bundled("t.map is not a function", second, &[("u", 9100)]),
    ];
    check(&reports, "aabcdd");
    assert_eq!(
        classify(&reports[0]).signature,
        "TypeError in index.<minified> from index.render: Cannot read properties of null reading"
    );
}

#[test]
fn a_short_name_that_a_person_chose_counts() {
    check(&["f", "g"].map(|name| bundled("no", "cart.js", &[(name, 9)])), "ab");
}

#[test]
fn a_minified_name_at_a_mapped_location_is_grouped_by_that_location() {
    let mapped = |(name, line)| {
        format!("TypeError: no\n    at {name} (cart.tsx:{line}:7)\n    at Zt (vendor.js:5:1802)")
    };
    check(&[("q_", 19), ("Ka", 19), ("q_", 40)].map(|it| mapped(it).replace(":40:7", ":40:9")), "aab");
}

#[test]
fn short_properties_and_error_numbers_separate_bugs_but_short_classes_do_not() {
    let builds = ["index-Bq7x9KaZ.js", "index-D0_pLm2c.js"];
    let pair = |headings: [&str; 2], names: [&str; 2]| {
        [0, 1].map(|at| {
            bundled("", builds[at], &[(names[at], 900 + at as u32)]).replace("TypeError: ", headings[at])
        })
    };
    check(&pair(["Error: Minified React error #310", "Error: Minified React error #31"], ["a", "a"]), "ab");
    check(&pair(["TypeError: no (reading 'id')", "TypeError: no (reading 'x')"], ["a", "a"]), "ab");
    check(&pair(["Ve: Request failed", "Qe: Request failed"], ["ate", "lne"]), "aa");
}
