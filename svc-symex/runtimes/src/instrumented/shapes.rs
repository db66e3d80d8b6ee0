//! Lifts the literals out of tests, so that all tests of one shape share one compiled function.

use std::collections::HashMap;
use std::ops::Range;

use inquest_symex_calls::Dialect;
use inquest_symex_syntax::{File, Liftable, LiftableKind, liftable};
use regex::Regex;

/// How one language's tests are given their literals.
#[derive(Clone, Copy)]
pub(crate) struct Lifting {
    pub dialect: &'static (dyn Dialect + Sync),
    /// Finds strings, characters, comments and numbers.
    pub tokens: fn() -> &'static Regex,
    /// What the agent is sent for a number, if it can be lifted.
    pub number: fn(LiftableKind, &str) -> Option<String>,
    /// The expression that reads a literal by its position.
    pub reader: fn(LiftableKind, &str, usize) -> String,
}

/// A constant fits wherever its value does, but a variable has one type. So the compiler may refuse a lifted literal.
#[derive(Clone, Default, PartialEq)]
pub(crate) enum Lift {
    #[default]
    Plain,
    /// The name of a type, which is written as a call.
    Converted(String),
    Kept,
}

/// A test without its literals.
pub(crate) struct Shape {
    pub text: String,
    /// What the function reads, by position.
    pub literals: Vec<String>,
    /// The test with every literal lifted, by which what the compiler has taught is kept.
    skeleton: String,
}

pub(crate) struct Lifter {
    lifting: Lifting,
    /// For each skeleton, its literals that cannot simply be lifted.
    lifts: HashMap<String, HashMap<usize, Lift>>,
    /// For each test without its strings, those of its literals that can be lifted, by their positions among all. This
    /// spares most tests the parser.
    liftables: HashMap<String, Vec<(usize, LiftableKind)>>,
}

impl Shape {
    /// A test just as it is written.
    pub(crate) fn exact(test: &str) -> Self {
        Self { text: test.to_owned(), literals: Vec::new(), skeleton: String::new() }
    }
}

impl Lifter {
    pub(super) fn new(lifting: Lifting) -> Self {
        Self { lifting, lifts: HashMap::new(), liftables: HashMap::new() }
    }

    pub(super) fn shape_of(&mut self, test: &str) -> Shape {
        let Lifting { dialect, tokens, number, .. } = self.lifting;
        let tokens: Vec<Range<usize>> = tokens().find_iter(test).map(|found| found.range()).collect();
        let (mut form, mut copied) = (String::new(), 0);
        for token in &tokens {
            // The `b` of a byte string belongs to its type.
            let string = test[token.clone()].trim_start_matches('b');
            if string.starts_with(['"', '`']) {
                form.extend([&test[copied..token.end - string.len()], "\"\""]);
                copied = token.end;
            }
        }
        let known = self.liftables.entry(form + &test[copied..]).or_insert_with(|| {
            let found =
                File::parse(dialect.language(), test.to_owned()).as_ref().map(liftable).unwrap_or_default();
            found
                .into_iter()
                .filter_map(|it| Some((tokens.iter().position(|token| *token == it.bytes)?, it.kind)))
                .collect()
        });
        let liftables = known
            .iter()
            .filter_map(|&(position, kind)| Some(Liftable { bytes: tokens.get(position)?.clone(), kind }));
        let value = |Liftable { bytes, kind }: &Liftable| match (kind, &test[bytes.clone()]) {
            (LiftableKind::Text, literal) => dialect.text_of(literal).filter(|_| !literal.contains('\n')),
            (kind, literal) => number(*kind, literal),
        };
        let (liftables, literals): (Vec<_>, Vec<_>) =
            liftables.filter_map(|it| Some((it.clone(), value(&it)?))).unzip();
        let skeleton = self.written(test, &liftables, &HashMap::new());
        let text = self
            .lifts
            .get(&skeleton)
            .map_or_else(|| skeleton.clone(), |lifts| self.written(test, &liftables, lifts));
        Shape { text, literals, skeleton }
    }

    /// How one of a shape's literals is lifted from now on.
    pub(crate) fn lift_of(&mut self, shape: &Shape, position: usize) -> &mut Lift {
        self.lifts.entry(shape.skeleton.clone()).or_default().entry(position).or_default()
    }

    fn written(&self, test: &str, liftables: &[Liftable], lifts: &HashMap<usize, Lift>) -> String {
        let (mut text, mut copied) = (String::new(), 0);
        for (position, Liftable { bytes, kind }) in liftables.iter().enumerate() {
            let literal = &test[bytes.clone()];
            text += &test[copied..bytes.start];
            text += &match lifts.get(&position) {
                None | Some(Lift::Plain) => (self.lifting.reader)(*kind, literal, position),
                Some(Lift::Converted(name)) => {
                    format!("{name}({})", (self.lifting.reader)(*kind, literal, position))
                }
                Some(Lift::Kept) => literal.to_owned(),
            };
            copied = bytes.end;
        }
        text + &test[copied..]
    }
}
