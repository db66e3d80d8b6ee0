//! Retracing stacks with ProGuard and R8 mappings.

use std::{fs, sync::LazyLock};

use inquest_mappings::{Mapping, needs, testing::Obfuscated};
use inquest_stacktrace::{Format, Frame, FrameContext, Module, Trace, parse};

use crate::{mapped, shown};

pub(crate) static SHOP: LazyLock<Obfuscated> = LazyLock::new(|| Obfuscated::build(""));

/// The parts of R8's format that ProGuard does not write.
const R8: &str = r#"# compiler: R8
# {"id":"com.android.tools.r8.mapping","version":"2.2"}
shop.Cart -> a.a:
# {"id":"sourceFile","fileName":"Cart.kt"}
    1:1:int shop.Price.cents():7:7 -> a
    1:1:int total():20 -> a
      # {"id":"com.android.tools.r8.rewriteFrame","conditions":["throws(Ljava/lang/NullPointerException;)"],"actions":["removeInnerFrames(1)"]}
    2:2:void pay():31:31 -> b
    3:3:void pay():0:0 -> b
      # {"id":"com.android.tools.r8.outlineCallsite","positions":{"1":2},"outline":"La/c;a()V"}
shop.Cart$$ExternalSyntheticLambda0 -> a.b:
# {"id":"com.android.tools.r8.synthesized"}
    1:1:void run():0:0 -> run
      # {"id":"com.android.tools.r8.synthesized"}
shop.Cart$$ExternalSyntheticOutline0 -> a.c:
    1:1:void m():0:0 -> a
      # {"id":"com.android.tools.r8.outline"}
shop.Price -> a.d:
# {"id":"sourceFile","fileName":"Price.kt"}
"#;

fn with_mapping(mapping: &str, trace: &Trace) -> Trace {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("mapping.txt"), mapping).unwrap();
    mapped(trace, directory.path())
}

fn android(kind: &str, frames: &[(&str, u32)]) -> Trace {
    let frame = |&(function, line): &(&str, u32)| Frame {
        function: function.into(),
        file: "SourceFile".into(),
        line: Some(line).filter(|line| *line > 0),
        ..Frame::default()
    };
    Trace {
        format: Format::Java,
        kind: kind.into(),
        frames: frames.iter().map(frame).collect(),
        ..Trace::default()
    }
}

#[test]
fn classes_methods_lines_and_inlined_calls_are_those_of_the_source() {
    let trace = mapped(&parse(&SHOP.trace).unwrap(), &SHOP.mapping);
    assert_eq!(
        shown(&trace.frames),
        [
            "com.shop.Main$Cart.divisor (Main.java:12) inlined",
            "com.shop.Main$Cart.average (Main.java:17)",
            "com.shop.Main.main (Main.java:29)"
        ]
    );
    assert_eq!((&*trace.kind, &*trace.message), ("com.shop.Main$EmptyCart", "no items"));
    assert_eq!(trace.related[0].title, "com.shop.Main$CheckoutFailed");
    assert_eq!(shown(&trace.related[0].frames), ["com.shop.Main.main (Main.java:31)"]);
}

#[test]
fn a_mapping_survives_an_editor() {
    let (trace, mapping) = (parse(&SHOP.trace).unwrap(), fs::read_to_string(&SHOP.mapping).unwrap());
    let edited = format!("\u{feff}\r\n{}", mapping.replace('\n', " \r\n").replace("    ", "\t"));
    for edited in [edited, mapping.replace('\n', "\r")] {
        assert_eq!(with_mapping(&edited, &trace), mapped(&trace, &SHOP.mapping));
    }

    assert_eq!(
        with_mapping(&format!("{mapping}    1:x:void odd(:) -> a\n"), &trace).kind,
        "com.shop.Main$EmptyCart"
    );
    let error = Mapping::convert(format!("{mapping}    12:int tot").as_bytes()).err().unwrap().to_string();
    assert_eq!(error, "the ProGuard mapping is damaged or cut short: cannot read the line \"12:int tot\"");
}

#[test]
fn an_event_gets_only_the_mapping_of_its_uuid() {
    let uuid = Mapping::convert(&fs::read(&SHOP.mapping).unwrap()).unwrap().debug_id().unwrap().to_string();
    let event = |uuid: &str| Trace {
        modules: vec![Module { path: "proguard".into(), debug_id: uuid.into(), ..Module::default() }],
        ..parse(&SHOP.trace).unwrap()
    };
    assert_eq!(mapped(&event(&uuid), &SHOP.mapping).kind, "com.shop.Main$EmptyCart");
    let other = event("11111111-1111-1111-1111-111111111111");
    assert_eq!(mapped(&other, &SHOP.mapping), other);
}

#[test]
fn frames_synthesized_by_r8_are_removed() {
    let check = |kind, frames: &[_], expected: &[&str]| {
        assert_eq!(shown(&with_mapping(R8, &android(kind, frames)).frames), expected);
    };
    let total = "shop.Cart.total (Cart.kt:20)";
    check(
        "java.lang.Error",
        &[("a.a.a", 1), ("a.b.run", 1)],
        &["shop.Price.cents (Price.kt:7) inlined", total],
    );
    // The receiver of the inlined call was null, so that call never began.
    check("java.lang.NullPointerException", &[("a.a.a", 1)], &[total]);
    check("java.lang.Error", &[("a.c.a", 1), ("a.a.b", 3)], &["shop.Cart.pay (Cart.kt:31)"]);
}

#[test]
fn without_lines_all_methods_of_one_name_are_given() {
    let mapping = "shop.Cart -> a.a:\n    void pay() -> a\n    int count(int) -> a\n    void clear() -> b\n";
    let trace = with_mapping(mapping, &android("java.lang.Error", &[("a.a.a", 0), ("a.a.b", 0)]));
    assert_eq!(shown(&trace.frames), ["shop.Cart.count|pay (Cart.java)", "shop.Cart.clear (Cart.java)"]);
}

#[test]
fn messages_variables_and_the_mark_of_the_app_follow_the_real_names() {
    let mut trace = android("java.lang.ClassCastException", &[("a.a.a", 1), ("a.a.b", 2)]);
    trace.message = "a.d cannot be cast to a.a".into();
    trace.frames[0].in_app = Some(false);
    let variables = [("n".to_owned(), "1".to_owned())].into();
    trace.context.frames.push(FrameContext { depth: 1, variables, ..FrameContext::default() });
    let trace = with_mapping(R8, &trace);
    assert_eq!(trace.message, "shop.Price cannot be cast to shop.Cart");
    assert_eq!((trace.frames[0].in_app, trace.context.frames[0].depth), (None, 2));
}

#[test]
fn only_an_obfuscated_trace_is_reported_to_lack_a_mapping() {
    let plain = parse("java.lang.Error: no\n\tat shop.Cart.total(Cart.kt:1)\n").unwrap();
    assert_eq!(
        [needs(&plain)[0].is_evident, needs(&parse(&SHOP.trace).unwrap())[0].is_evident],
        [false, true]
    );
}
