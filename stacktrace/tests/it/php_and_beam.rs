//! PHP, Erlang and Elixir.

use inquest_stacktrace::parse;

use crate::{ELIXIR, ERLANG, ERLANG_TERMS, PHP, check, kinds};

#[test]
fn each_php_frame_gets_the_location_inside_its_function() {
    let frames = [
        r"Shop\Row::price (/srv/my shop (old)/Row.php:41)",
        r"Shop\Cart::total (/srv/my shop (old)/Cart.php:12)",
    ];
    check(PHP, &["ValueError", frames[0], "array_map", frames[1], "{main} (/srv/index.php:3)"]);
}

#[test]
fn php_frameworks_and_servers_have_their_own_headings() {
    let stack = "#0 /b.php(9): Shop\\Row->price()\n#1 {main}";
    for text in [
        "Fatal error: Uncaught exception 'Shop\\RowException' with message 'no' in /a.php:3\nStack trace:\nSTACK",
        "<b>Fatal error</b>:  Uncaught Shop\\RowException: no in /a.php:3\nSTACK\n  thrown in <b>/a.php</b> on line <b>3</b><br />",
        "local.ERROR: no {\"exception\":\"[object] (Shop\\\\RowException(code: 0): no at /a.php:3)\n[stacktrace]\nSTACK\n\"}",
        "Uncaught PHP Exception Shop\\RowException: \"no\" at /a.php line 3\nSTACK",
        "Shop\\RowException: no (line 3 of /a.php).\nSTACK",
        "Shop\\RowException: no\nfrom /a.php(3)\nSTACK",
        "Type: Shop\\RowException\nMessage: no\nFile: /a.php\nLine: 3\nTrace\nSTACK",
    ] {
        let text = text.replace("STACK", stack);
        check(&text, &[r"Shop\RowException", r"Shop\Row::price (/a.php:3)", "{main} (/b.php:9)"]);
        assert_eq!(parse(&text).unwrap().message, "no", "in:\n{text}");
    }
    let plain = format!(
        "PHP Fatal error:  Uncaught Error: no in /a.php:3\nStack trace:\n{stack}\n  thrown in /a.php on line 3"
    );
    let apache = format!(
        "[proxy_fcgi:error] AH01071: Got error 'PHP message: {}'",
        plain.replace('\\', r"\\").replace('\n', r"\n")
    );
    for text in [apache, plain.replace('\n', " ")] {
        assert_eq!(parse(&text), parse(&plain), "in:\n{text}");
    }
}

#[test]
fn monolog_prints_the_cause_last_and_its_error_handler_is_not_the_application() {
    let text = r"[object] (ViewException(code: 0): no at /a.php:3)
[stacktrace]
#0 {main}
[previous exception] [object] (ErrorException(code: 0): no at /a.php:3)
[stacktrace]
#0 /vendor/H.php(7): H->handleError()
#1 /a.php(3): H->{closure:H::forward():6}()
#2 /b.php(9): price()";
    check(
        text,
        &[
            "ErrorException",
            "H::handleError",
            "H::{closure} (/vendor/H.php:7)",
            "price (/a.php:3)",
            "?? (/b.php:9)",
        ],
    );
    let marks: Vec<_> = parse(text).unwrap().frames.iter().map(|frame| frame.in_app).collect();
    assert_eq!(marks, [Some(false), Some(false), None, None]);
}

#[test]
fn a_php_warning_counts_only_where_nothing_failed() {
    let warning = "Warning: Undefined variable $till in /a.php on line 3\n";
    check(warning, &["warning", "?? (/a.php:3)"]);
    assert_eq!(kinds(&format!("{warning}PHP Parse error:  no in /b.php on line 9")), ["ParseError"]);
    assert!(parse("Warning: no tab in config.yaml on line 3").is_err());
}

#[test]
fn both_languages_of_the_beam_name_a_function_alike() {
    check(
        ELIXIR,
        &[
            "KeyError",
            "erlang:map_get",
            "Shop.Row.price (lib/shop/row.ex:41)",
            "gen_server:try_handle_call (gen_server.erl:1131)",
        ],
    );
    let price = "shop_row:price (src/shop_row.erl:41)";
    check(
        ERLANG,
        &[
            "function_clause",
            price,
            "shop_cart:total (src/shop_cart.erl:12)",
            "Shop.Till.close (lib/shop/till.ex:3)",
        ],
    );
    check(ERLANG_TERMS, &["badmatch", price, "erlang:apply"]);
}

#[test]
fn an_erlang_stack_is_found_anywhere_in_a_term() {
    let stack = r#"[{shop_row,price,1,[{file,"shop_row.erl"},{line,41}]}]"#;
    for (text, kind) in [
        ("Error in process <0.7.0> with exit value: {badarith,STACK}", "badarith"),
        (
            "exception exit: {{timeout,{a,b}},STACK}\n  in function  gen_server:terminate/7 (gen_server.erl, line 1)",
            "timeout",
        ),
        ("msg: hook_failed, reason: undef, stacktrace: STACK, more: {a,b}", "undef"),
        (
            r#"{function_clause,[{till,terminate,[{badarg,STACK},[]],[{file,"till.erl"},{line,3}]}]}"#,
            "badarg",
        ),
        ("{#{'__exception__' => true,'__struct__' => 'Elixir.KeyError'},STACK}", "KeyError"),
        (r#"** (stop) {:badarg, [{:shop_row, :price, 1, [file: ~c"shop_row.erl", line: 41]}]}"#, "badarg"),
        (
            "gen_server till terminated with reason: no case clause matching 7 in shop_row:price/1 line 41",
            "case_clause",
        ),
    ] {
        let text = text.replace("STACK", stack);
        check(&text, &[kind, "shop_row:price (shop_row.erl:41)"]);
        assert_eq!(kinds(&text).len(), 1, "in:\n{text}");
    }
    check(
        &format!("{{badarg,{},{{shop_ca", &stack[..stack.len() - 1]),
        &["badarg", "shop_row:price (shop_row.erl:41)"],
    );
}
