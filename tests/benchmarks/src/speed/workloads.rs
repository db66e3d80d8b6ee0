//! Programs that do real work on each byte of standard input, and valid inputs for them.

/// The most bytes that the cjson driver reads.
const MAX_JSON_BYTES: usize = 4096;

pub(super) enum Origin {
    Coreutils,
    /// A subject of the crash-to-commit benchmark.
    Parser,
}

pub(super) struct Workload {
    pub(super) name: &'static str,
    pub(super) origin: Origin,
    pub(super) args: &'static [&'static str],
    /// The document's header, a function that generates the record with a given number, and the footer.
    document: (&'static str, fn(usize) -> String, &'static str),
    max_bytes: usize,
}

pub(super) const WORKLOADS: [Workload; 8] = [
    filter("base64", &[]),
    filter("cat", &["-A"]),
    filter("cut", &["-d", " ", "-f", "2,4"]),
    filter("fold", &["-s", "-w", "30"]),
    filter("tr", &["-s", "a-z", "A-Z"]),
    Workload { max_bytes: MAX_JSON_BYTES, ..parser("cjson", ("[", json, "null]")) },
    parser("expat", ("<parts>\n", xml, "</parts>\n")),
    parser("libyaml", ("---\n", yaml, "...\n")),
];

const fn filter(name: &'static str, args: &'static [&'static str]) -> Workload {
    Workload { name, origin: Origin::Coreutils, args, document: ("", prose, ""), max_bytes: usize::MAX }
}

const fn parser(name: &'static str, document: (&'static str, fn(usize) -> String, &'static str)) -> Workload {
    Workload { name, origin: Origin::Parser, args: &[], document, max_bytes: usize::MAX }
}

impl Workload {
    /// Returns a document with as many records as fit in `bytes`, which may be none.
    pub(super) fn input(&self, bytes: usize) -> Vec<u8> {
        let (head, record, tail) = self.document;
        let mut text = head.to_owned();
        for record in (0..).map(record) {
            if text.len() + record.len() + tail.len() > bytes.min(self.max_bytes) {
                break;
            }
            text += &record;
        }
        (text + tail).into_bytes()
    }
}

fn prose(number: usize) -> String {
    format!("Part {number} weighs {} grams,\tand needs a good look before it is fitted.\n", number * 37)
}

fn json(number: usize) -> String {
    format!(
        "{{\"id\": {number}, \"name\": \"part {number}\", \"tags\": [\"new\", \"small\"], \"sold\": true}},\n"
    )
}

fn xml(number: usize) -> String {
    format!(
        "  <part id=\"{number}\" sold=\"yes\"><name>part {number}</name><tag>new &amp; small</tag></part>\n"
    )
}

fn yaml(number: usize) -> String {
    format!("- id: {number}\n  name: \"part {number}\"\n  tags: [new, small]\n  sold: true\n")
}
