//! Conversions between the engine's values and the API's messages.

use inquest_localize_engine::{
    Formula, Place, Row, Rules, Spectra, SpectraBuilder, SpectraError, Test, Verdict,
};
use inquest_proto::v1::{
    self, Element, RankedElement, TestCoverage, element_label::Judgement, session::Method,
};
use prost::Message;

/// Half of what a gRPC server takes in one message.
const PART_BYTES: usize = 2 << 20;
/// A row travels in events and lists, so its texts are cut.
const MAX_TEXT_BYTES: usize = 1024;

/// Spectra, with where each of their elements is.
pub(crate) struct Matrix {
    pub(crate) spectra: std::sync::Arc<Spectra>,
    pub(crate) places: Vec<Place>,
}

impl Matrix {
    pub(crate) fn new(message: v1::Spectra) -> Result<Self, SpectraError> {
        let split = |Element { name, file, line, function }| (name, Place { file, line, function });
        let (names, places) = message.elements.into_iter().map(split).unzip();
        let mut builder = SpectraBuilder::new(names)?;
        for (row, TestCoverage { name, failed, elements }) in (1..).zip(message.tests) {
            let name = if name.is_empty() { format!("test {row}") } else { name };
            builder.add_test(Test { name, failed }, elements)?;
        }
        Ok(Self { spectra: builder.finish()?.into(), places })
    }

    pub(crate) fn to_message(&self) -> v1::Spectra {
        let element = |(name, place): (&String, &Place)| {
            let Place { file, line, function } = place.clone();
            Element { name: name.clone(), file, line, function }
        };
        let elements = self.spectra.names().iter().zip(&self.places).map(element).collect();
        v1::Spectra { elements, tests: tests(&self.spectra).collect() }
    }

    pub(crate) fn row(&self, row: &Row) -> RankedElement {
        let place = &self.places[row.element as usize];
        RankedElement {
            file: cut(&place.file),
            line: place.line,
            function: cut(&place.function),
            ..ranked_element(&self.spectra, row)
        }
    }
}

/// A row of a ranking with its name, score and counts.
pub fn ranked_element(spectra: &Spectra, row: &Row) -> RankedElement {
    RankedElement {
        name: spectra.name(row.element).to_owned(),
        score: row.score,
        failing_count: row.counts.failing_covered,
        passing_count: row.counts.passing_covered,
        indistinguishable_count: row.group.size - 1,
        ..RankedElement::default()
    }
}

/// Spectra in pieces that each fit a message of `UploadSpectra`.
pub fn upload_parts(spectra: &Spectra) -> Vec<v1::Spectra> {
    let element = |name: &String| Element { name: name.clone(), ..Element::default() };
    let elements =
        in_parts(spectra.names().iter().map(element)).map(|elements| v1::Spectra { elements, tests: vec![] });
    elements.chain(in_parts(tests(spectra)).map(|tests| v1::Spectra { elements: vec![], tests })).collect()
}

fn in_parts<M: Message>(items: impl Iterator<Item = M>) -> impl Iterator<Item = Vec<M>> {
    let mut items = items.peekable();
    std::iter::from_fn(move || {
        let first = items.next()?;
        let mut bytes = first.encoded_len();
        let mut part = vec![first];
        while let Some(item) = items.next_if(|item| bytes + item.encoded_len() <= PART_BYTES) {
            bytes += item.encoded_len();
            part.push(item);
        }
        Some(part)
    })
}

fn tests(spectra: &Spectra) -> impl Iterator<Item = TestCoverage> {
    (0..).zip(spectra.tests()).map(|(row, test)| TestCoverage {
        name: test.name.clone(),
        failed: test.failed,
        elements: spectra.covered_by(row).to_vec(),
    })
}

/// The engine's formula for the API's.
pub fn formula(formula: v1::Formula) -> Formula {
    match formula {
        v1::Formula::Unspecified | v1::Formula::Ochiai => Formula::Ochiai,
        v1::Formula::Tarantula => Formula::Tarantula,
        v1::Formula::Jaccard => Formula::Jaccard,
        v1::Formula::Dstar => Formula::DStar,
        v1::Formula::Op2 => Formula::Op2,
    }
}

/// The rules of TALK that a method switches on.
pub fn rules(method: Method) -> Rules {
    match method {
        Method::Unspecified | Method::Talk => Rules::BOTH,
        Method::Static => Rules::NONE,
        Method::TalkR1 => Rules { root_cause: true, focus: false },
        Method::TalkR2 => Rules { root_cause: false, focus: true },
    }
}

pub(crate) fn verdict(judgement: Judgement) -> Option<Verdict> {
    match judgement {
        Judgement::Unspecified => None,
        Judgement::Clean => Some(Verdict::Clean),
        Judgement::Faulty => Some(Verdict::Faulty),
    }
}

pub(crate) fn judgement(verdict: Verdict) -> Judgement {
    match verdict {
        Verdict::Clean => Judgement::Clean,
        Verdict::Faulty => Judgement::Faulty,
    }
}

pub(crate) fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}
