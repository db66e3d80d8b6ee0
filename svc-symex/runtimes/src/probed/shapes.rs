//! Lifts the literals out of tests, so that all tests of one shape share one compiled function.
//!
//! A constant fits wherever its value does, but a variable has one type. Where the compiler refuses a lifted literal,
//! it is converted to the type that was wanted, or else it stays in the shape.

use std::collections::HashMap;
use std::ops::Range;

use inquest_source::Language;
use inquest_symex_calls::Dialect;
use inquest_symex_syntax::{File, Liftable, LiftableKind, liftable};

use super::Go;
use super::dialect::is_numeric;

/// How a test names the agent's package.
pub(super) const PROBE: &str = "inquestprobe";

#[derive(Clone, Default, PartialEq)]
enum Lift {
    #[default]
    Plain,
    Converted(String),
    Kept,
}

/// A test without its literals.
pub(super) struct Shape {
    pub text: String,
    /// What the function reads, by position.
    pub literals: Vec<String>,
    /// The test with every literal lifted, by which what the compiler has taught is kept.
    skeleton: String,
}

#[derive(Default)]
pub(super) struct Lifter {
    /// For each skeleton, its literals that cannot simply be lifted.
    lifts: HashMap<String, HashMap<usize, Lift>>,
    /// For each test without its strings, those of its literals that can be lifted, by their positions among all. This
    /// spares most tests the parser.
    places: HashMap<String, Vec<(usize, LiftableKind)>>,
}

impl Shape {
    /// A test just as it is written.
    pub(super) fn exact(test: &str) -> Self {
        Self { text: test.to_owned(), literals: Vec::new(), skeleton: String::new() }
    }
}

impl Lifter {
    pub(super) fn shape_of(&mut self, test: &str) -> Shape {
        let tokens =
            regex!(r#""(?:[^"\\\n]|\\.)*"|`[^`]*`|'(?:[^'\\\n]|\\.)+'|//.*|(?-u:\b)[0-9][0-9A-Za-z_.]*"#);
        let tokens: Vec<Range<usize>> = tokens.find_iter(test).map(|found| found.range()).collect();
        let (mut form, mut copied) = (String::new(), 0);
        for token in tokens.iter().filter(|token| test[token.start..].starts_with(['"', '`'])) {
            form.extend([&test[copied..token.start], "\"\""]);
            copied = token.end;
        }
        let known = self.places.entry(form + &test[copied..]).or_insert_with(|| {
            let found = File::parse(Language::Go, test.to_owned()).as_ref().map(liftable).unwrap_or_default();
            found
                .into_iter()
                .filter_map(|it| Some((tokens.iter().position(|token| *token == it.bytes)?, it.kind)))
                .collect()
        });
        let places = known
            .iter()
            .filter_map(|&(position, kind)| Some(Liftable { bytes: tokens.get(position)?.clone(), kind }));
        let value = |Liftable { bytes, kind }: &Liftable| match (kind, &test[bytes.clone()]) {
            (LiftableKind::Text, literal) => Go.text_of(literal).filter(|_| !literal.contains('\n')),
            (LiftableKind::Integer, literal) => literal.parse::<i64>().ok().map(|_| literal.to_owned()),
            (LiftableKind::Float, literal) => literal.parse::<f64>().ok().map(|_| literal.to_owned()),
        };
        let (places, literals): (Vec<_>, Vec<_>) =
            places.filter_map(|it| Some((it.clone(), value(&it)?))).unzip();
        let skeleton = written(test, &places, &HashMap::new());
        let text =
            self.lifts.get(&skeleton).map_or_else(|| skeleton.clone(), |lifts| written(test, &places, lifts));
        Shape { text, literals, skeleton }
    }

    /// Takes note of a compiler's error. Tells whether the shape is worth compiling again.
    pub(super) fn learn(&mut self, shape: &Shape, error: &str) -> bool {
        let wanted = regex!(
            r"as (?:type )?([\w.]+) (?:value )?in |mismatched types (?:([\w.]+) and (?:int|float64)|(?:int|float64) and ([\w.]+))\)"
        );
        let wanted = wanted
            .captures(error)
            .and_then(|found| found.iter().skip(1).flatten().next())
            .map(|it| it.as_str());
        // Any other conversion would make a test compile that does not as it is written.
        let wanted = wanted.filter(|it| is_numeric(it));
        // A number or a string is no collection, no pointer and no structure, whether it is lifted or not.
        if regex!(r"(as|to) (type )?(\[|\*|map\[|struct|func|time\.Time)").is_match(error) {
            return false;
        }
        let mut has_learned = false;
        for found in regex!(r"inquestprobe\.(Text|Int|Float)\((\d+)\)").captures_iter(error) {
            let Ok(position) = found[2].parse() else { continue };
            let lift = self.lifts.entry(shape.skeleton.clone()).or_default().entry(position).or_default();
            *lift = match wanted {
                Some(name) if *lift == Lift::Plain && &found[1] == "Int" => Lift::Converted(name.to_owned()),
                _ => Lift::Kept,
            };
            has_learned = true;
        }
        has_learned
    }
}

fn written(test: &str, places: &[Liftable], lifts: &HashMap<usize, Lift>) -> String {
    let (mut text, mut copied) = (String::new(), 0);
    for (position, Liftable { bytes, kind }) in places.iter().enumerate() {
        let function = match kind {
            LiftableKind::Text => "Text",
            LiftableKind::Integer => "Int",
            LiftableKind::Float => "Float",
        };
        text += &test[copied..bytes.start];
        text += &match lifts.get(&position) {
            None | Some(Lift::Plain) => format!("{PROBE}.{function}({position})"),
            Some(Lift::Converted(name)) => format!("{name}({PROBE}.{function}({position}))"),
            Some(Lift::Kept) => test[bytes.clone()].to_owned(),
        };
        copied = bytes.end;
    }
    text + &test[copied..]
}
