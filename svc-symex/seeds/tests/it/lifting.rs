//! Tests the rewriting of a library's tests as drivers.

use inquest_symex_search::Input;
use inquest_symex_seeds::lift::{Unit, units};

use crate::files;

const TESTS: &str = r#"#include <check.h>
#include "shop.h"
static int helper(const char *text) { return shop_price(text, 2); }
static void prices(void) {
    static char code[] = "A" "B";
    struct shop *shop = shop_open("main", 4);
    TEST_ASSERT_NOT_NULL(shop);
    shop_sort(shop, 7);
    TEST_ASSERT_EQUAL(3, shop_find(shop, code, sizeof(code)));
    printf("done");
}
static void other(void) { helper("x"); }
int main(void) { RUN(prices); RUN(other); }
"#;

fn unit() -> Unit {
    units(&files(&[("tests/shop.c", TESTS)]), &["shop_find"], true).remove(0)
}

fn running(unit: &Unit, line: u32) -> Option<Input> {
    unit.commands().into_iter().find(|command| command.args == [format!("tests/shop.c:{line}").into_bytes()])
}

fn line_with(unit: &Unit, text: &str) -> usize {
    1 + unit.source("main").lines().position(|line| line.contains(text)).unwrap()
}

#[test]
fn literals_become_files_and_lengths_follow_their_texts() {
    let (unit, lifted) = (unit(), [("calls", "y"), ("number-3", "7"), ("text-1", "AB"), ("text-2", "main")]);
    let command = running(&unit, 4).unwrap();
    assert!(command.files().eq(lifted.map(|(name, text)| (name, text.as_bytes()))), "{command:?}");
    let source = unit.program_for(&command, &[]).unwrap();
    for wanted in [
        r#" char *code = (char *)INQUEST_TEXT("text-1", "A" "B");"#,
        r#"(strlen(INQUEST_TEXT("text-2", "main")) + 0));"#,
        "INQUEST_REQUIRE(shop);",
        r#"if (inquest_runs(0)) shop_sort(shop, inquest_number("number-3", "7"));"#,
        "INQUEST_EVALUATE(3, shop_find(shop, code, (strlen((const char *)code) + 1)));",
    ] {
        assert!(source.contains(wanted), "{wanted} is not in {source}");
    }
    assert!(!source.contains("check.h") && !source.contains("helper"), "{source}");
}

#[test]
fn a_rejected_line_drops_its_literal_first_and_then_its_function_and_callers() {
    let mut unit = unit();
    assert!(unit.drop_rejected_lines(&[line_with(&unit, "shop_sort")]));
    assert!(running(&unit, 4).unwrap().files().all(|(name, _)| name != "number-3"));
    assert!(unit.drop_rejected_lines(&[line_with(&unit, "shop_price")]));
    assert!(running(&unit, 4).is_some() && running(&unit, 12).is_none() && running(&unit, 13).is_none());
    assert!(unit.drop_users_of("shop_open") && !unit.is_usable());
}

#[test]
fn a_reproducer_ends_after_the_statement_that_crashes() {
    let unit = unit();
    let source = unit.program_for(&running(&unit, 4).unwrap(), &[line_with(&unit, "shop_sort")]).unwrap();
    assert!(source.contains(r#""7")); exit(0);"#) && !source.contains("shop_find"), "{source}");
    assert!(source.contains("INQUEST_RUN(prices();)"), "{source}");
}
