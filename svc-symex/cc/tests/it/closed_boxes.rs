//! Tests recording and repeating black-box calls.

use inquest_symex_runner::{BoxCall, ExecutionTrace, Op, Stream, Value};

use crate::project::{FORTIFIED, PLAIN, Project, SANITISED, build, line_of, sources, stdin};

fn call_of<'t>(trace: &'t ExecutionTrace, name: &str) -> (u32, &'t BoxCall) {
    let found =
        (0..).zip(&trace.calls).find(|(_, call)| call.function.as_ref().is_some_and(|it| it.ends_with(name)));
    found.unwrap_or_else(|| panic!("no call of {name} in {:?}", trace.calls))
}

fn with_first(trace: &ExecutionTrace, call: &BoxCall, first: Value) -> Vec<Value> {
    let mut values = trace.concrete_arguments(call);
    values[0] = first;
    values
}

#[test]
fn library_calls_become_terms_that_can_be_called_again() {
    let source = r#"
int main(void) {
    char line[32], *end;
    int year = 0, month = 0;
    if (!fgets(line, sizeof line, stdin)) return 1;
    double number = strtod(line, &end);
    if (end - line == 9) puts("long");
    if (sin(number) > 0.999) puts("peak");
    if (floor(number) == 77) puts("floor");
    sscanf(end, " %d-%d", &year, &month);
    if (month == 12) puts("december");
}"#;
    for flags in [PLAIN, FORTIFIED, SANITISED] {
        let mut built = build(source, flags);
        let trace = built.trace(&stdin("2.5 1999-0"));
        for (text, offset) in [("\"long", 0), ("\"peak", 2), ("\"floor", 2), ("\"december", 9)] {
            let condition = built.condition_on(&trace, line_of(source, text));
            assert!(sources(&trace, condition).contains(&(Stream::Stdin, offset)), "{text} with {flags:?}");
        }
        let output_of =
            |call: u32| trace.nodes.iter().rfind(|node| node.op == Op::BoxOutput && node.a == call).unwrap();
        let mut call_with = |call: &BoxCall, first: Value| {
            let batch = [trace.concrete_arguments(call), with_first(&trace, call, first)];
            let mut results = built.runner.call(call, &batch).unwrap();
            assert_eq!(results[0].as_ref().unwrap().result, call.result);
            results.remove(1).unwrap()
        };

        let (index, strtod) = call_of(&trace, "strtod");
        let parsed = call_with(strtod, Value::Buffer(b"-1e3x".to_vec()));
        assert_eq!(f64::from_bits(parsed.result), -1000.0);
        assert_eq!(parsed.value_of(output_of(index)), Some(output_of(index).value + 1));

        let floor = call_with(call_of(&trace, "floor").1, Value::Scalar(77.9_f64.to_bits()));
        assert_eq!(f64::from_bits(floor.result), 77.0);

        let (index, sscanf) = call_of(&trace, "sscanf");
        assert_eq!(
            call_with(sscanf, Value::Buffer(b"2020-12".to_vec())).value_of(output_of(index)),
            Some(12)
        );
    }
}

#[test]
fn a_shared_library_is_a_closed_box_and_may_crash_in_a_batch() {
    let library = r#"
unsigned checksum(const unsigned char *bytes, unsigned long size, int *zeros) {
    unsigned sum = 1000 / bytes[0];
    while (size--) { *zeros += !*bytes; sum += *bytes++; }
    return sum;
}
static int stock;
void deposit(int amount) { stock += amount; }
int balance(void) { return stock; }"#;
    let main = r#"
#include <unistd.h>
void deposit(int);
int balance(void);
unsigned checksum(const unsigned char *, unsigned long, int *);
int main(void) {
    unsigned char bytes[8];
    int zeros = 0;
    read(0, bytes, 8);
    if (checksum(bytes, 4, &zeros) == 99) return 1;
    if (zeros == 3) return 2;
    deposit(bytes[5]);
    if (balance() == 7) return 3;
}"#;
    let project = Project::new(&[("sum.c", library), ("main.c", main)]);
    crate::project::succeed(project.command("cc").args(["-shared", "-fPIC", "sum.c", "-o", "libsum.so"]));
    project.cc(&[
        "-w",
        "main.c",
        "-L.",
        "-lsum",
        &format!("-Wl,-rpath,{}", project.path("").display()),
        "-o",
        "main",
    ]);
    let mut built = project.runner("main");
    let trace = built.trace(&stdin(b"d\0\x01\x02rest"));
    for text in ["== 99", "== 3"] {
        let condition = built.condition_on(&trace, line_of(main, text));
        assert_eq!(sources(&trace, condition), (0..4).map(|offset| (Stream::Stdin, offset)).collect());
    }
    let stateful = built.condition_on(&trace, line_of(main, "== 7"));
    assert!(
        sources(&trace, stateful).contains(&(Stream::Stdin, 5)) && !call_of(&trace, "balance").1.is_callable
    );
    let call = call_of(&trace, "checksum").1;
    let batch: Vec<_> = (0..3000)
        .map(|it| with_first(&trace, call, Value::Buffer(vec![u8::from(it != 5), 0, 0, it as u8])))
        .collect();
    let results: Vec<_> =
        built.runner.call(call, &batch).unwrap().into_iter().map(|it| it.map(|it| it.result)).collect();
    assert_eq!(results, Vec::from_iter((0..3000).map(|it| (it != 5).then_some(1001 + it % 256))));
}

#[test]
fn values_scanned_from_a_stream_depend_on_it() {
    let source = "int main(void) { int number; if (scanf(\"%d\", &number) != 1) return 1;\n if (number == 4711) return 2; }";
    let mut built = build(source, PLAIN);
    let trace = built.trace(&stdin("12"));
    assert_eq!(
        sources(&trace, built.condition_on(&trace, 2)),
        [(Stream::Stdin, 0), (Stream::Stdin, 1)].into()
    );
    assert_eq!(
        built.runner.call(&trace.calls[0], &[trace.concrete_arguments(&trace.calls[0])]).unwrap(),
        [None]
    );
}
