//! Tracebacks as pytest, IPython, rich, Django and error trackers print them.

use inquest_stacktrace::parse;

use crate::{DJANGO, IPYTHON, PYTEST, RICH, check, kinds};

#[test]
fn each_tool_gives_the_frames_and_their_code() {
    for (text, kind, frames, source) in [
        (
            PYTEST,
            "shop.errors.Unpriced",
            &[
                "price (my shop/price.py:3)",
                "total (my shop/cart.py:7)",
                "test_total (tests/test_cart.py:12)",
            ][..],
            "raise Unpriced(item)",
        ),
        (
            IPYTHON,
            "KeyError",
            &["total (~/my shop (old)/cart.py:112)", "<module> (<ipython-input>:2)"],
            r#"return self.prices["pear"]"#,
        ),
        (
            RICH,
            "KeyError",
            &[
                "total (/srv/shop/with/a/path/that/is/long/prices.py:12)",
                "<module> (/srv/my shop (old)/main.py:5)",
            ],
            r#"return table["pear"]"#,
        ),
        (
            DJANGO,
            "KeyError",
            &[
                "total (/srv/my shop (old)/views.py:8)",
                "get_response (/v/site-packages/django/core/handlers/base.py:111)",
            ],
            "return table[item]",
        ),
    ] {
        check(text, &[&[kind], frames].concat());
        assert_eq!(parse(text).unwrap().context.of_frame(0, 0).unwrap().source, source);
    }
}

#[test]
fn ipython_of_other_versions_and_in_other_editors() {
    for frames in [
        "<ipython-input-4-0a1b> in <module>()\n----> 2 f()\n1 frames\n/a.py in f(x, y)\n      2 def f():\n-> 3 g()",
        "/tmp/ipykernel_77/123.py in <module>\n----> 2 f()\n/a.py in f()\n----> 3 g()",
        "Input In [4], in <cell line: 2>()\n----> 2 f()\nFile /a.py:3, in Till.<locals>.f(x)\n----> 3 g()",
        "c:\\a.ipynb Cell 3 line 2\n----> <a href='vscode-notebook-cell:/a#1'>2</a> f()\nFile /a.py:3, in f()\n--> [3](file:///a.py:3) g()",
        "  Cell In[4], line 2\n    f()\n  File /a.py:3 in f\n    try: g()",
    ] {
        let text = format!("Refused        Traceback (most recent call last)\n{frames}\nRefused: no");
        check(&text, &["Refused", "f (/a.py:3)", "<module> (<ipython-input>:2)"]);
        assert_eq!(parse(&text).unwrap().message, "no");
    }
}

#[test]
fn the_exception_may_be_named_above_its_frames() {
    let expected = ["KeyError", "g (/b.py:2)", "f (/a.py:1)"];
    check(
        "Exception Type:\tKeyError\nException Value:\n'pear'\n/a.py, line 1, in f\ng() …\nLocal vars\n/b.py, line 2, in g\nUSER",
        &expected,
    );
    check(
        "KeyError: 'pear'\n(3 additional frame(s) were not displayed)\n  File \"/a.py\", line 1, in f\n  File \"/b.py\", line 2, in g",
        &expected,
    );
}

#[test]
fn pytest_ignores_tracebacks_in_error_lines_and_locations_from_other_tools() {
    let text = "a.py:3: in f\n    run()\nE   OSError: the child said\nE     File \"b.py\", line 1, in g\nE     File \"b.py\", line 2, in h";
    check(text, &["OSError", "f (a.py:3)"]);
    assert_eq!(kinds("a.py:3:\nb.py:9: E501\nc.py:1: UserWarning: old"), [""; 0]);
}
