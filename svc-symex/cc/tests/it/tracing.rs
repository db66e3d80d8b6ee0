//! Tests the expressions and records of traced runs.

use inquest_symex_runner::{Event, Input, Op, Outcome, Stream};

use crate::project::{
    FORTIFIED, PLAIN, SANITISED, SANITISED_OPTIMISED, args, build, line_of, predict, sources, stdin,
};

/// Traces each condition on an input for which it is false, and checks that its expression is true for the other input.
/// The conditions may use `text`, which holds standard input.
fn check_conditions(helpers: &str, cases: &[(&str, &[u8], &[u8])]) {
    let branches: String = (0..)
        .zip(cases)
        .map(|(index, (condition, ..))| format!("    case {index}: if ({condition}) met({index}); break;\n"))
        .collect();
    let source = format!(
        "{helpers}
__attribute__((noinline)) void met(int number) {{ exit(100 + number); }}
int main(int count, char **words) {{
    unsigned char text[32] = {{0}};
    read(0, text, 16);
    switch (atoi(words[1])) {{\n{branches}    }}\n}}"
    );
    for flags in [PLAIN, SANITISED, FORTIFIED, SANITISED_OPTIMISED] {
        let mut built = build(&source, flags);
        for (index, (condition, missing, meeting)) in (0..).zip(cases) {
            let [missing, meeting] = [missing, meeting]
                .map(|bytes| Input { stdin: bytes.to_vec(), ..args(&[&index.to_string()]) });
            assert_eq!(built.run(&meeting), Outcome::Exited(100 + index), "{condition}");
            let trace = built.trace(&missing);
            assert_eq!(trace.outcome, Outcome::Exited(0), "{condition}");
            let Some(Event::Branch { condition: last, taken }) =
                trace.records.last().map(|it| it.event.clone())
            else {
                panic!("{condition} with {flags:?} ends with {:?}", trace.records.last());
            };
            assert!(
                sources(&trace, last).iter().any(|(stream, _)| *stream == Stream::Stdin),
                "{condition} with {flags:?}"
            );
            assert_eq!(predict(&trace, last, &meeting) != 0, !taken, "{condition} with {flags:?}");
        }
    }
}

#[test]
fn arithmetic_is_traced_through_calls_and_memory() {
    let helpers = r#"
#define KEEP __attribute__((noinline))
uint32_t ntohl(uint32_t);
struct pair { short low; long high; };
KEEP uint32_t word(const unsigned char *bytes) { uint32_t value; memcpy(&value, bytes, 4); return value; }
KEEP long sum(struct pair *pair) { return pair->low + pair->high; }
KEEP int mix(const unsigned char *bytes) { int hash = 7; while (*bytes) hash = hash * 31 + *bytes++; return hash; }
KEEP int overflows(int value) { int unused; return __builtin_add_overflow(value, 0x7fffff90, &unused); }
KEEP int filled(int byte) { char bytes[40]; memset(bytes, byte, 40); return ((volatile char *)bytes)[33]; }
KEEP struct pair halves(uint32_t word) { return (struct pair){word, word >> 16}; }
KEEP double last(int first, ...) {
    __builtin_va_list list;
    __builtin_va_start(list, first);
    __builtin_va_arg(list, double);
    return __builtin_va_arg(list, double);
}
int (*volatile indirect)(const unsigned char *) = mix;
static const short squares[] = {0, 1, 4, 9, 16, 25, 36, 49};"#;
    check_conditions(
        helpers,
        &[
            ("word(text) == 0x64636261", b"wxyz", b"abcd"),
            ("__builtin_bswap32(word(text)) + text[0] == 0x616263c5", b"wxyz", b"abcd"),
            ("(word(text) << 8 | word(text) >> 24) + text[0] == 0x636261c5", b"wxyz", b"abcd"),
            ("sum(&(struct pair){(signed char)text[0], text[1] / 3}) < 0", b"\x05\x09", b"\xf0\x09"),
            ("indirect(text) == (7 * 31 + 'o') * 31 + 'k'", b"no", b"ok"),
            ("text[0] * 0.5 + text[1] > 150.25f", b"aa", b"zz"),
            ("(int)-fabsf(text[0] - 100.5f) == -3", b"z", b"a"),
            ("overflows(text[0])", b"a", b"z"),
            ("filled(text[0]) == 'q'", b"a", b"q"),
            ("__builtin_popcount(word(text)) == 8", b"abcd", b"\xff"),
            ("__builtin_clz(word(text) | 1) + __builtin_ctz(word(text) | 1 << 30) == 29", b"abcd", b"\0\x0e"),
            ("__builtin_rotateright32(0x1234, text[0]) == 0x34000012", b"\x01", b"\x08"),
            ("halves(word(text)).high == 0x6463", b"wxyz", b"abcd"),
            ("last(text[0], 0.5, text[1] * 1.0) == 'z'", b"aa", b"az"),
            ("-fabsl(text[0] - 100.5L) > -4", b"z", b"a"),
            ("ntohl(word(text)) + text[0] == 0x616263c5", b"wxyz", b"abcd"),
            ("squares[text[0] & 7] == 25", b"1", b"5"),
        ],
    );
}

#[test]
fn string_and_character_functions_are_modelled() {
    let helpers = r#"
char *grown(const char *text) { return realloc(strdup(text), 1 << 20); }
int iswprint(unsigned);
int wide(const char *text) { wchar_t letter; mbtowc(&letter, text, 4); return letter; }
char *joined(const char *text) { static char both[64]; strcpy(both, "x"); return strcat(both, text); }"#;
    check_conditions(
        helpers,
        &[
            ("!strcmp(text, \"open\")", b"shut", b"open"),
            ("!strncasecmp(text, \"get x\", 4)", b"put it", b"GET it"),
            ("!memcmp(text, \"a\\0b\", 3)", b"a\0c", b"a\0b"),
            ("strlen(text) == 2", b"four", b"fo\0r"),
            ("strchr(text, '=')", b"a+b", b"a=b"),
            ("strstr(text, \"ab\")", b"xxxx", b"xxab"),
            ("strrchr(text, '/') == text + 2", b"a/bc", b"a//c"),
            ("strspn(text, \"abc\") == 3", b"axyz", b"cabz"),
            ("strcspn(text, \",;\") == 1", b"abc", b"a;c"),
            ("strpbrk(text, \",;\")", b"abc", b"ab,"),
            ("iswprint(wide(text))", b"\x01", b"a"),
            ("isspace(text[0])", b"a", b" "),
            ("(ispunct)(text[0])", b"a", b"!"),
            ("toupper(text[0]) == 'Q'", b"a", b"q"),
            ("grown(text)[1] == 'k'", b"no", b"ok"),
            ("joined(text)[2] == 'k'", b"no", b"ok"),
        ],
    );
}

#[test]
fn every_way_to_read_gives_the_right_bytes() {
    let source = r#"
int main(void) {
    FILE *file = fopen("A", "r");
    char line[8], block[4], *long_line = 0;
    size_t size = 0;
    int first = getc_unlocked(file), second = getc_unlocked(file), third = fgetc(file);
    fgets(line, sizeof line, file);
    fread(block, 2, 2, file);
    getline(&long_line, &size, file);
    if (first + second + third + line[1] + block[3] + long_line[1] + getchar() == 1) puts("sum");
    if (getchar() == 'm') puts("more");
    if (read(fileno(file), block, 4) == 2) puts("two more");
}"#;
    let input = Input { file: Some(b"abcde\nfghijk\n".to_vec()), ..stdin("s") };
    for flags in [PLAIN, FORTIFIED, SANITISED] {
        let mut built = build(source, flags);
        let trace = built.trace(&input);
        let [sum, more, two_more] =
            ["\"sum", "\"more", "\"two"].map(|text| built.condition_on(&trace, line_of(source, text)));
        let expected = [0, 1, 2, 4, 9, 11].map(|offset| (Stream::File, offset));
        assert_eq!(
            sources(&trace, sum),
            expected.into_iter().chain([(Stream::Stdin, 0)]).collect(),
            "{flags:?}"
        );
        let longer = Input { file: Some(b"abcde\nfghijk\n12".to_vec()), ..stdin("sm") };
        for condition in [more, two_more] {
            assert_ne!(predict(&trace, condition, &longer), trace.node(condition).value, "{flags:?}");
        }
    }
}

#[test]
fn named_files_and_variables_are_input_and_missing_ones_are_noted() {
    let source = r#"
int main(void) {
    FILE *absent = fopen("./etc/absent", "r"), *file = fopen("rules.ini", "r");
    if (getenv("UNSET") || fopen("/absent", "r") || absent) return 1;
    if (fgetc(file) + getenv("MODE")[1] == 1) puts("sum");
    fputs("state", fopen("log", "w"));
}"#;
    let mut input = Input::new(
        Vec::new(),
        Vec::new(),
        [("other", "x"), ("rules.ini", "k")].map(|(a, b)| (a.into(), b.into())),
    );
    input.set_variable("MODE", b"on".to_vec());
    let mut built = build(source, PLAIN);
    let trace = built.trace(&input);
    let read = sources(&trace, built.condition_on(&trace, line_of(source, "\"sum")));
    assert_eq!(read, [(Stream::NamedFile(1), 0), (Stream::Variable(0), 1)].into());
    let external_accesses = built.runner.external_accesses();
    assert_eq!(external_accesses.requested_files, ["etc/absent", "rules.ini", "log"]);
    assert_eq!(external_accesses.requested_variables, ["UNSET", "MODE"]);
    assert!(external_accesses.remaining_files.contains(&("log".to_owned(), b"state".to_vec())));
}

#[test]
fn arguments_and_options_are_input() {
    let source = r#"
int main(int count, char **words) {
    if (words[2][2]) return 1;
    switch (getopt(count, words, "ab")) { case 'a': return 2; case 'b': return 3; }
}"#;
    let mut built = build(source, PLAIN);
    let trace = built.trace(&args(&["-a", "xy\0cut"]));
    assert_eq!(trace.outcome, Outcome::Exited(2));
    assert_eq!(sources(&trace, built.condition_on(&trace, 3)), [(Stream::Arg(1), 2)].into());
    let [_, other_option, switch] = &trace.records[..] else { panic!("{:?}", trace.records) };
    let (Event::Suggestion { condition }, Event::Switch { value }) =
        (other_option.event.clone(), switch.event.clone())
    else {
        panic!("{:?}", trace.records)
    };
    assert_eq!(predict(&trace, condition, &args(&["-b"])), 1);
    assert_eq!(predict(&trace, value, &args(&["-b"])), u64::from(b'b'));
}

#[test]
fn bytes_that_a_library_overwrote_are_concrete() {
    let source = r#"
int main(void) {
    char text[8] = {0};
    read(0, text, 4);
    fgets(text, sizeof text, fmemopen("zz", 2, "r"));
    if (text[0] == 'q') return 1;
    if (text[3] == 'q') return 2;
}"#;
    let mut built = build(source, PLAIN);
    let trace = built.trace(&stdin("abcd"));
    assert_eq!([6, 7].map(|line| built.records_on(&trace, line).len()), [0, 1]);
}

#[test]
fn dangerous_operations_are_recorded_with_their_bounds() {
    let source = r#"
int fixed[10];
int main(void) {
    int number = getchar() - '0', *heap = calloc(6, sizeof *heap);
    fixed[number] = 1;
    heap[number] = 2;
    return 12 / number;
}"#;
    let mut built = build(source, SANITISED);
    let trace = built.trace(&stdin("3"));
    let first_on = |text| built.records_on(&trace, line_of(source, text))[0].event.clone();
    let Event::Index { index, count: 10 } = first_on("fixed[number]") else { panic!("{:?}", trace.records) };
    assert_eq!(predict(&trace, index, &stdin("/")), u64::MAX);
    let Event::Access { address, size: 4, object: Some(object), pinned: true } = first_on("heap[number]")
    else {
        panic!("{:?}", trace.records)
    };
    assert_eq!([b"0", b"6"].map(|digit| predict(&trace, address, &stdin(digit))), [object.start, object.end]);
    let Event::Divisor { divisor } = first_on("12 /") else { panic!("{:?}", trace.records) };
    assert_eq!(predict(&trace, divisor, &stdin("0")), 0);
}

#[test]
fn a_probe_reads_the_operands_of_one_execution() {
    let source = r#"
int main(void) {
    int byte = 0;
    do {
        if (byte * 2 == 500) return 1;
    } while ((byte = getchar()) != EOF);
}"#;
    let mut built = build(source, PLAIN);
    let trace = built.trace(&stdin("ab"));
    let record = built.records_on(&trace, 5)[1].clone();
    assert_eq!(record.occurrence, 2);
    let mut probe = |input: &[u8]| {
        built.runner.probe(&stdin(input), record.site, 2).unwrap().map(|it| (it.taken, it.left, it.right))
    };
    assert_eq!(
        [probe(b"a\x07"), probe(b"a\xfa"), probe(b"a")],
        [Some((false, 14, 500)), Some((true, 500, 500)), None]
    );
}

#[test]
fn a_long_run_fills_the_arena_and_still_ends() {
    let source = r#"
int main(void) {
    unsigned hash = getchar();
    for (int round = 0; round < 400000; round++) {
        hash = hash * 33 ^ hash >> 3;
        if (hash == 1) puts("one");
    }
    return 5;
}"#;
    let trace = build(source, PLAIN).trace(&stdin("a"));
    assert_eq!((trace.truncated, &trace.outcome, trace.records.len()), (true, &Outcome::Exited(5), 256));
    assert!(trace.nodes.iter().any(|node| node.op == Op::Xor));
}
