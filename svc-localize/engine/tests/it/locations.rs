//! Tests the locations of elements, coarser grains, and lookups in a checkout.

use std::fs;

use inquest_localize_engine::{Checkout, Grain, Location, Spectra, SpectraBuilder, SpectraError, Test};

fn covering_all(names: &[&str]) -> Spectra {
    let mut builder = SpectraBuilder::new(names.iter().map(|name| name.to_string()).collect()).unwrap();
    builder.add_test(Test { name: "t".into(), failed: true }, (1..names.len() as u32).collect()).unwrap();
    builder.finish().unwrap()
}

#[test]
fn a_name_is_parsed_into_its_location() {
    for (name, file, line, function) in [
        (
            "org.shop$Cart$Line#total(int,long):12",
            "org/shop/Cart.java",
            12,
            "org.shop.Cart$Line.total(int,long)",
        ),
        ("$Cart#add():3", "Cart.java", 3, "Cart.add()"),
        ("tcas.c#75", "tcas.c", 75, ""),
        ("C:\\shop\\a.cs:9", "C:\\shop\\a.cs", 9, ""),
        ("block seven", "", 0, ""),
    ] {
        assert_eq!(Location::of_name(name), Location { file: file.into(), line, function: function.into() });
    }
}

#[test]
fn a_function_or_a_file_is_covered_by_any_of_its_lines() {
    let spectra = covering_all(&["p$A#f():1", "p$A#f():2", "p$A#g():5", "p$B#f():1"]);
    let functions = spectra.coarsened(Grain::Function).unwrap().unwrap();
    assert_eq!(functions.names(), ["p/A.java: p.A.f()", "p/A.java: p.A.g()", "p/B.java: p.B.f()"]);
    assert_eq!(functions.covered_by(0), [0, 1, 2]);
    assert_eq!(spectra.coarsened(Grain::File).unwrap().unwrap().names(), ["p/A.java", "p/B.java"]);
    assert_eq!(
        covering_all(&["a.c#1"]).coarsened(Grain::Function).unwrap_err(),
        SpectraError::UnknownLocations("functions")
    );
}

#[test]
fn a_checkout_gives_lines_their_text_and_functions_and_nothing_from_outside() {
    let outer = tempfile::tempdir().unwrap();
    let root = outer.path().join("shop");
    fs::create_dir_all(root.join("src")).unwrap();
    fs::write(outer.path().join("secret.txt"), "hidden\n").unwrap();
    let python =
        "\u{feff}class Cart:\r\n    def add(\r\n        self,\r\n    ):\r\n        return 1\r\nLIMIT = 2\r\n";
    fs::write(root.join("src/cart.py"), python).unwrap();
    fs::write(root.join("src/tax.go"), "func (t *Tax) Rate() int {\n\treturn 7\n}\n").unwrap();
    let outside = format!("{}:1", outer.path().join("secret.txt").display());
    let names =
        ["/build/src/cart.py:5", "src/cart.py:6", "shop.test/m/src/tax.go:2", "../secret.txt:1", &outside];
    let mut spectra = covering_all(&names);
    Checkout::new(&root).describe(&mut spectra);
    let seen: Vec<_> = (0..)
        .zip(spectra.locations())
        .map(|(at, location)| (&*location.function, spectra.source(at)))
        .collect();
    assert_eq!(
        seen,
        [("Cart.add", "return 1"), ("", "LIMIT = 2"), ("Tax.Rate", "return 7"), ("", ""), ("", "")]
    );
    assert_eq!(spectra.locations()[0].file, "src/cart.py");
}
