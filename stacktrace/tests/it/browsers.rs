//! JavaScript stacks from browsers and their consoles, and Node's dumps of objects.

use crate::{DEVTOOLS, FIREFOX, check, kinds};

#[test]
fn firefox_and_safari_put_the_location_after_an_at_sign() {
    let frames = [
        "price (https://shop.example/js/@shop/row.js:3)",
        "total/< (https://shop.example/js/cart.js?v=2:12)",
    ];
    check(FIREFOX, &["TypeError", frames[0], frames[1], "map", "?? (https://shop.example/js/main.js:4)"]);
    check(
        "Error: no\n./node_modules/@shop/row.js/f@a.js:3:1",
        &["Error", "./node_modules/@shop/row.js/f (a.js:3)"],
    );
    check(
        "f@a.js line 3 > eval:1:2\nhttps://s.example/b.js:4:1\nglobal code@c.js:5:1",
        &["", "f (a.js:3)", "?? (https://s.example/b.js:4)", "?? (c.js:5)"],
    );
}

#[test]
fn each_console_copies_its_own_form() {
    check(DEVTOOLS, &["RangeError", "price (row.ts:3)", "?? (cart.ts:12)", "total (my cart.ts:10)"]);
    for frames in [
        "price\t@\ta.js:3\n(匿名)\t@\tb.js:9",
        "  | price | @ | a.js:3\n-- | -- | -- | --\n  | (anonymous) | @ | b.js:9",
        "    price a.js:3\n    React 12\n    <anonymous> b.js:9\na.js:3:17",
        "\tprice (a.js:3:17)\n\tforEach\n\t(anonymous function) (b.js:9)",
        "price:a.js:3:17\n<anonymous>:b.js:9:1",
        "    at price (a.js:3)\n    at b.js:9\nprice @ a.js:3\nPromise.then (async)\n(anonymous) @ b.js:9",
        "at price (a.js:3:17) at b.js:9",
    ] {
        let text = format!("Uncaught TypeError: no\n{frames}");
        check(&text, &["TypeError", "price (a.js:3)", "?? (b.js:9)"]);
        assert_eq!(kinds(&format!("{text}\n{text}")).len(), 2, "in:\n{text}");
    }
}

#[test]
fn email_addresses_and_versions_are_not_frames() {
    for text in [
        "ssh ann@shop.example:22\nssh bob@shop.example:22",
        "Error: no\n/srv/node_modules/.pnpm/row@1.2.0/index.js:3",
        "Error: no\nshop/row@v1.2.0/row.go:3:1",
        "see a.js:3\nand b.js:9",
    ] {
        assert_eq!(kinds(text), [""; 0], "in:\n{text}");
    }
}

#[test]
fn node_quotes_the_stack_of_a_plain_object() {
    let expected = ["TypeError", r"price (C:\new\a.js:3)", "?? (/b.js:9)"];
    let pieces = r"{
  stack: 'TypeError: no\n' +
    '    at price (C:\\new\\a.js:3:1)\n' +
    '    at /b.js:9:1',
  code: 7
}";
    check(pieces, &expected);
    check(r"{ stack: 'TypeError: no\n    at price (C:\\new\\a.js:3:1)\n    at /b.js:9:1',", &expected);
    check(r#"{"stack": ["TypeError: no", "at price (C:\\new\\a.js:3:1)", "at /b.js:9:1"]}"#, &expected);
}
