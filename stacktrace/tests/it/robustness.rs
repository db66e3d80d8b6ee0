//! A trace yields the same frames after being logged, edited or pasted, and no text makes a reader panic.

use inquest_stacktrace::{
    Frame, MAX_FIELD_BYTES, MAX_FRAMES, MAX_LINE_BYTES, MAX_TEXT_BYTES, MAX_TRACES, ParseError, Unwound,
    parse, parse_all,
};
use inquest_text::decode;
use serde_json::json;

use crate::{GDB, JAVA, LLDB, PYTHON, SAMPLES, check, outline};

/// Fails if there are any texts, and prints each one with what is parsed from it.
#[track_caller]
fn assert_none(texts: impl Iterator<Item = String>) {
    let read = |text: &str| parse_all(text).map(|traces| traces.iter().map(outline).collect::<Vec<_>>());
    let reports: Vec<String> = texts.map(|text| format!("{:?} in:\n{text}", read(&text))).collect();
    assert!(reports.is_empty(), "{}", reports.join("\n=====\n"));
}

#[track_caller]
fn same_after(change: impl Fn(&str) -> String) {
    let differs = |(sample, changed): &(&str, String)| parse_all(changed) != parse_all(sample);
    let wrong = SAMPLES.into_iter().map(|sample| (sample, change(sample))).filter(differs);
    assert_none(wrong.map(|(_, changed)| changed));
}

#[track_caller]
fn same_after_each_line(change: impl Fn(usize, &str) -> String) {
    same_after(|text| text.lines().enumerate().map(|(index, line)| change(index, line) + "\n").collect());
}

#[test]
fn editors_and_terminals_change_nothing() {
    same_after(|text| text.replace('\n', "\r\n"));
    same_after(|text| text.replace('\n', "\r"));
    same_after(|text| text.replace('\n', "  \n\n"));
    same_after(|text| text.replace('\t', "    "));
    same_after(|text| text.replace("  ", "\u{a0}\u{a0}"));
    same_after(|text| format!("\u{feff}{}", text.trim_end()));
    same_after_each_line(|_, line| format!("\x1b[1m\x1b[31m{line}\x1b[0m"));
}

#[test]
fn bytes_need_not_be_utf8() {
    same_after(|text| decode(&[b"caf\xe9 crashed\n", text.as_bytes()].concat()).into_owned());
    same_after(|text| {
        let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        decode(&utf16).into_owned()
    });
}

#[test]
fn log_prefixes_are_removed() {
    same_after_each_line(|index, line| {
        format!("2031-04-09T10:00:{:02}.{index}Z stderr F {line}", 50 + index)
    });
    same_after_each_line(|index, line| format!("Apr  9 10:00:{index:02} till shop[{}]: {line}", 99 + index));
    same_after_each_line(|index, line| format!("[{index:5}.20] [{}] {line}", ["INFO ", "ERROR"][index % 2]));
    same_after_each_line(|index, line| format!("10:00:{index:02} ERROR  {line}"));
    same_after_each_line(|_, line| format!("web-1  | {line}"));
    same_after_each_line(|_, line| format!("web | {line}\ndb  | checkpoint done"));
    same_after_each_line(|_, line| format!("> > {line}"));
    same_after_each_line(|_, line| format!("    {line}"));
}

#[test]
fn frames_that_look_alike_have_no_prefix() {
    let compiled = "Java frames: (J=compiled)\nJ 1 c2 a.B.c()V (5 bytes) @ 0x1 [0x1+0x0]\nJ 2 c2 a.B.d()V (7 bytes) @ 0x2 [0x2+0x0]";
    check(compiled, &["", "a.B.c", "a.B.d"]);
    check(
        "#0  main.f (a=1)\n    at /a.go:3\n#1  0x2 in main.g (a=1)\n    at /a.go:9",
        &["", "main.f (/a.go:3)", "main.g (/a.go:9)"],
    );
}

#[test]
fn prose_and_json_around_a_trace_are_skipped() {
    same_after(|text| {
        format!("It broke at 9 (again), see\n#12 and #13.\n```\n{text}```\nThanks: the till team\n")
    });
    same_after(|text| json!({"level": "error", "message": "failed", "error": {"stack": text}}).to_string());
    same_after(|text| format!("web-1 | {}", json!({"msg": text})));
    same_after(|text| format!("{:#}", json!({"stack": text})));
    same_after(|text| format!("level=error stack={}", json!(text)));
    same_after(|text| format!("Apr 9 till: {}", text.replace('\n', "#012").replace('\t', "#011")));
    let quoting_code =
        r#"Apr 9 till: 3#011puts("a\n");#012#0  put () at a.c:3#012#1  0x4f in main () at a.c:9"#;
    assert_eq!(parse(quoting_code).unwrap().frames.len(), 2);
    same_after_each_line(|_, line| json!({"log": format!("{line}\n"), "stream": "stderr"}).to_string());
}

#[test]
fn a_stray_line_between_frames_is_skipped() {
    let is_frame = |line: &str| {
        ["#1", "File", "at ", "from /srv", "from C:", "main.main", "1: ", "./shop(main"]
            .iter()
            .any(|start| line.trim_start().starts_with(start))
    };
    for stray in ["heartbeat ok", "INFO: flushed", "retrying"] {
        same_after_each_line(
            |_, line| if is_frame(line) { format!("{stray}\n{line}") } else { line.to_owned() },
        );
    }
}

#[test]
fn a_remark_after_a_frame_is_skipped() {
    for remark in ["  <-- here", " hier stürzt es ab"] {
        let has_location =
            |line: &str| [".c:3", ".c:8", ":41:12", ".java:233)"].iter().any(|end| line.ends_with(end));
        same_after_each_line(|_, line| format!("{line}{}", if has_location(line) { remark } else { "" }));
    }
}

#[test]
fn lost_indentation_keeps_the_frames() {
    for sample in SAMPLES {
        let flat: Vec<&str> = sample.lines().map(str::trim_start).collect();
        assert_eq!(outline(&parse(&flat.join("\n")).unwrap())[..2], outline(&parse(sample).unwrap())[..2]);
    }
}

#[test]
fn several_traces_come_in_order() {
    let pairs = SAMPLES.into_iter().flat_map(|first| SAMPLES.map(|second| [first, second]));
    let differs = |pair: &[&str; 2]| {
        parse_all(&pair.join("\nrestarting\n")) != pair.iter().map(|it| parse(it)).collect()
    };
    assert_none(pairs.filter(differs).map(|pair| pair.join("\nrestarting\n")));
}

#[test]
fn a_web_page_may_have_escaped_the_frames() {
    let escaped = |line: &str| line.replace('"', "&quot;").replace('<', "&lt;").replace('>', "&gt;");
    assert_eq!(parse(&escaped(PYTHON)), parse(PYTHON));
    assert_eq!(parse(&LLDB.replace("frame #", "frame #&#8203;")), parse(LLDB));
}

#[test]
fn a_text_that_is_cut_off_anywhere_invents_no_frame() {
    for sample in SAMPLES {
        let whole = parse(sample).unwrap();
        let stacks =
            whole.related.iter().map(|it| &it.frames).chain(whole.threads.iter().map(|it| &it.frames));
        let known: Vec<&str> =
            stacks.chain([&whole.frames]).flatten().map(|it| it.function.as_str()).collect();
        let invents = |text: &&str| {
            let mut frames = parse_all(text).unwrap_or_default().into_iter().flat_map(|trace| trace.frames);
            // Frames that the kernel found by scanning are kept only if the text has no reliable ones.
            let is_named = |frame: &Frame| !frame.function.is_empty() && frame.unwound != Unwound::Scan;
            frames.any(|frame| is_named(&frame) && !known.contains(&frame.function.as_str()))
        };
        let ends = sample.match_indices('\n').map(|(at, _)| &sample[..at]);
        assert_none(ends.filter(invents).map(str::to_owned));
    }
}

#[test]
fn text_without_a_trace_is_refused_with_the_cause() {
    assert_eq!(parse(" \r\n"), Err(ParseError::Empty));
    assert_eq!(parse("It crashed.\n#1 priority (really)"), Err(ParseError::NoTrace));
    assert_eq!(
        parse(&"x".repeat(MAX_TEXT_BYTES + 1)),
        Err(ParseError::TooLarge { bytes: MAX_TEXT_BYTES + 1 })
    );
    assert_eq!(
        parse(&"a.Boom\n\tat a.B.c(B.java:1)\n".repeat(MAX_TRACES + 1)),
        Err(ParseError::TooManyTraces)
    );
}

#[test]
fn a_deep_stack_keeps_its_innermost_frames() {
    let calls = "  File \"a.py\", line 1, in outer\n".repeat(2 * MAX_FRAMES);
    let trace = parse(&format!("{calls}  File \"a.py\", line 2, in inner\nRecursionError")).unwrap();
    assert_eq!((trace.frames.len(), trace.frames[0].function.as_str()), (MAX_FRAMES, "inner"));
}

#[test]
fn a_long_line_keeps_its_ends() {
    check(&format!("#0  f (text=\"{}\") at a.c:3", "é".repeat(MAX_LINE_BYTES)), &["", "f (a.c:3)"]);
    let long = JAVA.replace("no price", &"x".repeat(MAX_LINE_BYTES));
    assert_eq!(parse(&long).unwrap().message.len(), MAX_FIELD_BYTES);
}

#[test]
fn mutated_text_never_panics_and_stays_within_the_limits() {
    let pieces = [
        "\n",
        "(",
        ")",
        " ",
        "#0 ",
        ":",
        "é",
        "\"",
        "\\n",
        "|",
        "\x1b[",
        "at ",
        "/",
        "operator",
        "{\"",
        GDB,
        PYTHON,
        "[",
        "]",
        "'",
        "+0x",
        "---> ",
        "- locked ",
        "goroutine 1 [x]:\n",
        "Call Trace:\n",
        "_Z",
        "%0a",
        "@",
        "`",
        "│ ",
        "E   ",
        "> ",
        "{file,\"a.erl\"}",
        "}",
        ",",
        " + 1",
        "\\\\",
        "&lt;",
        "\"threads\":[",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    let mut accepted = 0;
    for _ in 0..8000 {
        let mut text = SAMPLES[random.usize(..SAMPLES.len())].to_owned();
        for _ in 0..random.usize(1..12) {
            let from = text.floor_char_boundary(random.usize(..=text.len()));
            let to = text.floor_char_boundary(from + random.usize(..40));
            text.replace_range(from..to, pieces[random.usize(..pieces.len())]);
        }
        for trace in parse_all(&text).unwrap_or_default() {
            assert!(
                trace.frames.len() <= MAX_FRAMES && trace.wait_chain().holders.len() <= trace.threads.len(),
                "in:\n{text}"
            );
            assert!(!outline(&trace).concat().contains(['\n', '\x1b']), "in:\n{text}");
            accepted += 1;
        }
    }
    assert!(accepted > 4000);
}
