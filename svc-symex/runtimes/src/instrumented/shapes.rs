//! Lifts the literals out of tests, so that tests which differ only in their literals are compiled once.
//!
//! To *lift* a literal is to replace it with a call that reads its value from the agent. The remaining source is the
//! test's *shape*.

use std::collections::HashMap;
use std::ops::Range;

use inquest_symex_calls::Dialect;
use inquest_symex_syntax::{File, Liftable, LiftableKind, liftable};
use regex::Regex;

/// A language's rules for lifting literals.
#[derive(Clone, Copy)]
pub(crate) struct Lifting {
    pub dialect: &'static (dyn Dialect + Sync),
    /// Matches strings, characters, comments and numbers.
    pub tokens: fn() -> &'static Regex,
    /// Converts a number literal to the text that the agent receives, or `None` if it cannot be lifted.
    pub number: fn(LiftableKind, &str) -> Option<String>,
    /// Writes the expression that reads the literal at a position.
    pub reader: fn(LiftableKind, &str, usize) -> String,
}

/// How one literal is lifted. A constant adapts to any type that can hold it, but a call has one type, so the compiler
/// may reject a lifted literal. It is then converted or kept in the source.
#[derive(Clone, Default, PartialEq)]
pub(crate) enum Lift {
    #[default]
    Plain,
    /// The value is converted to the type with this name.
    Converted(String),
    Kept,
}

/// A test without its literals.
pub(crate) struct Shape {
    pub text: String,
    /// The values of the lifted literals, by position.
    pub literals: Vec<String>,
    /// The test with every literal lifted. It is the key for the adjustments made after compile errors.
    skeleton: String,
}

/// Computes the shapes of tests, and remembers which literals the compiler would not let it lift.
pub(crate) struct Lifter {
    lifting: Lifting,
    /// For each skeleton, the literals that need a conversion or must stay in the source.
    lifts: HashMap<String, HashMap<usize, Lift>>,
    /// A cache that avoids parsing most tests. It maps a test with emptied strings to the token positions and kinds of
    /// its liftable literals.
    liftables: HashMap<String, Vec<(usize, LiftableKind)>>,
}

impl Shape {
    /// A shape that keeps all of the test's literals.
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

    /// Returns the setting that controls how one of a shape's literals is lifted.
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
