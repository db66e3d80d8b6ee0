//! The fuzz targets: what each one parses, the invariants that it checks, and its seed corpus.

use inquest_bucket_engine::{Buckets, Rules};
use inquest_ingest_engine::{encoding, scrub, sentry, upload};
use inquest_native::testing::{NULL_WRITE, Program};
use inquest_stacktrace::{MAX_FIELD_BYTES, MAX_FRAMES, Trace, parse, parse_all};
use inquest_text::decode;

const UNPACKED_BYTES: usize = 1 << 20;
/// The content encodings. The first byte of an input selects one.
const ENCODINGS: [&str; 5] = ["", "gzip", "deflate", "br", "zstd"];
const EVENT: &str = r#"{"platform":"python","release":"shop@1.2","fingerprint":["{{ default }}"],"user":{"id":"7"},"exception":{"values":[{"type":"KeyError","value":"pear","stacktrace":{"frames":[{"function":"price","filename":"a.py","lineno":3,"in_app":true,"instruction_addr":"0x4f2"}]}}]}}"#;
const RULES: &str = "[similarity]\ndepth = 4\n[[frames]]\nrole = 'plug-in'\nfunctions = ['row_.*']\nmodules = ['shop']
[[rewrite]]\npattern = '_(t)'\nreplace = '$1'\n[[group]]\nname = 'old'\nkinds = ['heap.*']\nmodules = ['shop']\nversions = ['1']\n";
const BREAKPAD_SYMBOLS: &str = "MODULE Linux x86_64 0123456789ABCDEF0123456789ABCDEF0 shop\nFILE 0 a.c
FUNC 1000 100 0 price\n1000 100 3 0\nSTACK CFI INIT 1000 100 .cfa: $rsp 8 + .ra: .cfa -8 + ^\n";
const MAPPINGS: [&str; 2] = [
    r#"{"version":3,"sources":["a.ts"],"sourcesContent":["class A { b() { c(); } }"],"names":["c"],"mappings":"AAAA,OAAgBA;AAAA"}"#,
    "shop.Cart -> a.a:\n    1:3:int count():7:9 -> a\n    1:3:void pay():20 -> a\n",
];
const COVERAGE: [&str; 4] = [
    "TN:a\nSF:a.c\nFN:1,f\nDA:1,1\nDA:2,0\nend_of_record\nTN:b\nSF:a.c\nDA:2,1\nend_of_record\n",
    "mode: set\nshop/a.go:3.14,5.2 1 1\n",
    r#"<coverage><packages><package><classes><class filename="a.py"><lines><line number="1" hits="1"/></lines></class></classes></package></packages></coverage>"#,
    r#"<report name="r"><package name="p"><sourcefile name="A.java"><line nr="3" mi="0" ci="2"/></sourcefile></package></report>"#,
];

pub struct Target {
    pub name: &'static str,
    /// Runs one input, and returns whether it was accepted. It panics if it finds a bug.
    pub run: fn(&[u8]) -> bool,
    pub seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! sample {
    ($name:literal) => {
        include_str!(concat!("../../stacktrace/tests/samples/", $name, ".txt"))
    };
}

/// Defines a target for text traces. These targets differ only in their seeds, because the text itself selects the
/// reader.
macro_rules! text {
    ($name:literal $(, $more:literal)*) => {
        Target { name: $name, run: text, seeds: || vec![sample!($name).into() $(, sample!($more).into())*] }
    };
}

pub const TARGETS: &[Target] = &[
    text!("apple", "ips"),
    text!("asan"),
    text!("backtrace"),
    text!("coredumpctl"),
    text!("dotnet", "dotnet-aggregate", "dotnet-german", "dotnet-overflow"),
    text!("erlang", "erlang-terms", "elixir"),
    text!("firefox", "devtools"),
    text!("gdb"),
    text!("glog"),
    text!("go", "go-errors", "gin"),
    text!("hs-err"),
    text!("java"),
    text!("java-threads"),
    text!("kernel", "kernel-arm"),
    text!("klee"),
    text!("lldb"),
    text!("node"),
    text!("php"),
    text!("pytest"),
    text!("python", "django", "ipython", "rich"),
    text!("ruby", "rollbar"),
    text!("rust", "color-eyre"),
    text!("tombstone"),
    text!("valgrind"),
    text!("windbg"),
    Target { name: "rules", run: rules, seeds: || vec![RULES.into()] },
    Target {
        name: "reviews",
        run: |bytes| inquest_commitsearch_engine::parse_reviews(&String::from_utf8_lossy(bytes)).is_ok(),
        seeds: || vec![br#"[{"number":7,"comments":[{"id":1,"body":"Why?"}]}]"#.into()],
    },
    Target { name: "coverage", run: coverage, seeds: || COVERAGE.map(Vec::from).into() },
    Target { name: "minidump", run: dump, seeds: || vec![minidump()] },
    Target { name: "core", run: dump, seeds: || vec![Program::of_c(NULL_WRITE).core(&[], &[])] },
    Target {
        name: "symbols",
        run: |bytes| inquest_native::fuzz::symbols(bytes).is_ok(),
        seeds: symbol_files,
    },
    Target {
        name: "mapping",
        run: |bytes| inquest_mappings::fuzz::mapping(bytes).is_ok(),
        seeds: || MAPPINGS.map(Vec::from).into(),
    },
    Target { name: "encoding", run: unpack, seeds: || vec![b"\x02\x78\x9c\x03\x00\x00\x00\x00\x01".into()] },
    Target {
        name: "sentry-event",
        run: |bytes| sentry::read_event(bytes).is_ok(),
        seeds: || vec![EVENT.into()],
    },
    Target {
        name: "sentry-envelope",
        run: |bytes| sentry::read_envelope(bytes).is_ok(),
        seeds: || vec![format!("{{}}\n{{\"type\":\"event\",\"length\":{}}}\n{EVENT}\n", EVENT.len()).into()],
    },
    Target {
        name: "upload",
        run: |bytes| upload::read("multipart/form-data; boundary=cut", &[], bytes.to_vec().into()).is_ok(),
        seeds: || vec![form()],
    },
    Target {
        name: "grpc",
        run: inquest_ingest::fuzz::grpc_request,
        seeds: || vec![field(2, &field(4, b"#0  put ()"))],
    },
    Target { name: "otlp", run: inquest_ingest::fuzz::otlp_export, seeds: exports },
    Target {
        name: "scrub",
        run: scrub_text,
        seeds: || vec![b"ann@example.com, 10.1.2.3, password=pear".into()],
    },
];

/// Checks that every parsed trace stays within the limits and can be classified.
fn text(bytes: &[u8]) -> bool {
    let Ok(traces) = parse_all(&decode(bytes)) else { return false };
    let mut buckets = Buckets::new(Rules::built_in(), "fuzz");
    for trace in &traces {
        let texts = trace.frames.iter().flat_map(|frame| [&frame.function, &frame.file, &frame.module]);
        let mut texts = texts.chain([&trace.kind, &trace.message]);
        assert!(texts.all(|text| text.len() <= MAX_FIELD_BYTES && !text.contains(['\n', '\x1b'])));
        assert!(trace.frames.len() <= MAX_FRAMES);
        classify(Rules::built_in(), &mut buckets, trace);
    }
    true
}

fn rules(bytes: &[u8]) -> bool {
    let Ok(rules) = Rules::extended(&decode(bytes)) else { return false };
    let mut buckets = Buckets::new(&rules, "fuzz");
    for trace in [sample!("asan"), sample!("java-threads")].into_iter().flat_map(parse) {
        classify(&rules, &mut buckets, &trace);
    }
    true
}

fn classify(rules: &Rules, buckets: &mut Buckets, trace: &Trace) {
    let found = rules.classify(trace);
    assert!(found.blamed_frame.is_none_or(|position| position < trace.frames.len()));
    assert!(found.blamed_thread.is_none_or(|position| position < trace.threads.len()));
    assert_eq!(buckets.add(&found).0, buckets.add(&found).0);
}

fn dump(bytes: &[u8]) -> bool {
    scrub::dump(&mut bytes.to_vec());
    inquest_native::fuzz::dump(bytes).is_ok()
}

fn unpack(bytes: &[u8]) -> bool {
    let Some((choice, body)) = bytes.split_first() else { return false };
    let unpacked = encoding::decode(ENCODINGS[usize::from(*choice) % ENCODINGS.len()], body, UNPACKED_BYTES);
    unpacked.inspect(|bytes| assert!(bytes.len() <= UNPACKED_BYTES.max(body.len()))).is_ok()
}

fn scrub_text(bytes: &[u8]) -> bool {
    drop(scrub::file(bytes.to_vec(), 1 << 20));
    let text = decode(bytes);
    scrub::text(&text) != text
}

fn minidump() -> Vec<u8> {
    Program::of_c(NULL_WRITE).minidump(&[], &[])
}

fn symbol_files() -> Vec<Vec<u8>> {
    let elf = std::fs::read(&Program::of_c(NULL_WRITE).path).expect("the program was just built");
    vec![elf, BREAKPAD_SYMBOLS.into()]
}

/// Encodes a length-delimited protobuf field of fewer than 128 bytes.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, content.len() as u8], content].concat()
}

/// Returns an OTLP log record with an exception, in protobuf and in JSON.
fn exports() -> Vec<Vec<u8>> {
    let attribute = [field(1, b"exception.type"), field(2, &field(1, b"KeyError"))].concat();
    let json = r#"{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"timeUnixNano":"7","attributes":[{"key":"exception.type","value":{"stringValue":"KeyError"}}]}]}]}]}"#;
    vec![field(1, &field(2, &field(2, &field(6, &attribute)))), json.into()]
}

fn form() -> Vec<u8> {
    let head = "--cut\r\nContent-Disposition: form-data; name=\"prod\"\r\n\r\nshop\r\n\
                --cut\r\nContent-Disposition: form-data; name=\"upload_file_minidump\"; filename=\"a.dmp\"\r\n\r\n";
    [head.as_bytes(), &minidump(), b"\r\n--cut--\r\n"].concat()
}

/// Parses the bytes as the coverage of the failing test `a`, together with the coverage of a passing test.
fn coverage(bytes: &[u8]) -> bool {
    let directory = tempfile::tempdir().expect("a temporary directory");
    for (test, content) in [("a", bytes), ("c", b"SF:a.c\nDA:1,1\nend_of_record\n")] {
        std::fs::write(directory.path().join(test), content).expect("room for a file");
    }
    inquest_localize_engine::read_spectra(&["a", "c"].map(|test| directory.path().join(test)), &["a".into()])
        .is_ok()
}
