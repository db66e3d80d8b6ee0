//! Conversions between the engine's values and the API's messages.

use std::sync::Arc;

use inquest_localize_engine::{
    Formula, Grain, LabelKind, Location, Method, Row, Rules, Session, Spectra, SpectraBuilder, SpectraError,
    Test, ValueDifference,
};
use inquest_proto::v1::{self, Element, RankedElement, TestCoverage, element_label::Judgement, session};
use prost::Message;

/// Half of the largest message that a gRPC server accepts.
const PART_BYTES: usize = 2 << 20;
/// Rows are included in events and listings, so their texts are truncated to this size.
const MAX_TEXT_BYTES: usize = 1024;
/// This many top rows of a ranking name the elements that have the same coverage, within the next two limits.
const ROWS_WITH_GROUP_NAMES: usize = 100;
const MAX_GROUP_NAMES: usize = 10;
const MAX_GROUP_NAME_BYTES: usize = 2048;

pub fn spectra_of(message: v1::Spectra) -> Result<Spectra, SpectraError> {
    let (mut names, mut locations, mut sources) = (Vec::new(), Vec::new(), Vec::new());
    let mut differences = Vec::new();
    for (element, Element { name, file, line, function, source, value_difference }) in
        (0..).zip(message.elements)
    {
        differences.extend(value_difference.map(|difference| (element, difference)));
        locations.push(if file.is_empty() {
            Location::of_name(&name)
        } else {
            Location { file, line, function }
        });
        names.push(name);
        sources.extend((!source.is_empty()).then_some((element, source)));
    }
    let mut builder = SpectraBuilder::with_locations(names, locations)?;
    for (row, TestCoverage { name, failed, elements }) in (1..).zip(message.tests) {
        let name = if name.is_empty() { format!("test {row}") } else { name };
        builder.add_test(Test { name, failed }, elements)?;
    }
    let mut spectra = builder.finish()?;
    for (element, source) in sources {
        spectra.describe(element, spectra.locations()[element as usize].clone(), &truncate(&source));
    }
    for (element, v1::ValueDifference { description, passing_count }) in differences {
        spectra.set_value_difference(
            element,
            ValueDifference { description: truncate(&description), passing_count },
        );
    }
    Ok(spectra)
}

/// Encodes a `v1::Spectra`. Protobuf merges concatenated messages, so the whole message is never built in memory.
pub(crate) fn encoded(spectra: Arc<Spectra>) -> Vec<u8> {
    upload_parts(spectra).fold(Vec::new(), |mut bytes, part| {
        bytes.extend(part.encode_to_vec());
        bytes
    })
}

/// Converts a row to its API message. `position` is its rank, counted from 0.
pub fn ranked_element(session: &Session, position: usize, row: &Row) -> RankedElement {
    let spectra = session.spectra();
    let (location, mut bytes) = (&spectra.locations()[row.element as usize], 0);
    let indistinguishable = spectra
        .indistinguishable(row.element)
        .take(if position < ROWS_WITH_GROUP_NAMES { MAX_GROUP_NAMES } else { 0 });
    let indistinguishable =
        indistinguishable.map(|element| spectra.name(element).to_owned()).take_while(|name| {
            bytes += name.len();
            bytes <= MAX_GROUP_NAME_BYTES
        });
    RankedElement {
        name: spectra.name(row.element).to_owned(),
        file: truncate(&location.file),
        line: location.line,
        function: truncate(&location.function),
        score: row.score,
        failing_count: row.counts.failing_covered,
        passing_count: row.counts.passing_covered,
        indistinguishable_count: row.group.size - 1,
        indistinguishable: indistinguishable.collect(),
        source: spectra.source(row.element).to_owned(),
        reasons: session.reasons(row.element),
        ..RankedElement::default()
    }
}

/// Lazily splits spectra into parts that each fit in one message of `UploadSpectra`.
pub fn upload_parts(spectra: Arc<Spectra>) -> impl Iterator<Item = v1::Spectra> + Send {
    let of_elements = spectra.clone();
    let elements = spectra.elements().map(move |element| {
        let Location { file, line, function } = of_elements.locations()[element as usize].clone();
        let (name, source) = (of_elements.name(element).into(), of_elements.source(element).into());
        let value_difference = of_elements.value_difference(element).cloned();
        let value_difference = value_difference.map(|ValueDifference { description, passing_count }| {
            v1::ValueDifference { description, passing_count }
        });
        Element { name, file, line, function, source, value_difference }
    });
    let tests = (0..spectra.tests().len()).map(move |row| {
        let Test { name, failed } = spectra.tests()[row].clone();
        TestCoverage { name, failed, elements: spectra.covered_by(row as u32).to_vec() }
    });
    let elements = in_parts(elements).map(|elements| v1::Spectra { elements, tests: vec![] });
    elements.chain(in_parts(tests).map(|tests| v1::Spectra { elements: vec![], tests }))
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

/// Converts the API's formula to the engine's.
pub fn formula(formula: v1::Formula) -> Formula {
    match formula {
        v1::Formula::Unspecified | v1::Formula::Ochiai => Formula::Ochiai,
        v1::Formula::Tarantula => Formula::Tarantula,
        v1::Formula::Jaccard => Formula::Jaccard,
        v1::Formula::Dstar => Formula::DStar,
        v1::Formula::Op2 => Formula::Op2,
    }
}

/// Converts the API's method to the engine's.
pub fn method(method: session::Method) -> Method {
    match method {
        session::Method::Unspecified | session::Method::Evidence => Method::Evidence,
        session::Method::Talk => Rules::BOTH.into(),
        session::Method::Static => Rules::NONE.into(),
        session::Method::TalkR1 => Rules { root_cause: true, focus: false }.into(),
        session::Method::TalkR2 => Rules { root_cause: false, focus: true }.into(),
    }
}

/// Chooses the method for a ranking without labels. A request that names only a formula gets that formula's own scores.
pub fn plain_method(formula: v1::Formula, named: session::Method) -> Method {
    match (formula, named) {
        (v1::Formula::Unspecified, _) => method(named),
        (_, session::Method::Unspecified) => Rules::NONE.into(),
        _ => method(named),
    }
}

/// Prepares spectra for ranking at this grain. They must have a failing test.
pub fn to_rank(spectra: Arc<Spectra>, grain: v1::Grain) -> Result<Arc<Spectra>, SpectraError> {
    spectra.require_failure()?;
    let grain = match grain {
        v1::Grain::Unspecified | v1::Grain::Line => Grain::Line,
        v1::Grain::Function => Grain::Function,
        v1::Grain::File => Grain::File,
    };
    Ok(spectra.coarsened(grain)?.map_or(spectra, Arc::new))
}

/// Converts the API's judgement to the engine's kind of label. Returns `None` if it is unspecified.
pub fn label_kind(judgement: Judgement) -> Option<LabelKind> {
    match judgement {
        Judgement::Unspecified => None,
        Judgement::Clean => Some(LabelKind::Clean),
        Judgement::Faulty => Some(LabelKind::Faulty),
    }
}

pub(crate) fn judgement(kind: LabelKind) -> Judgement {
    match kind {
        LabelKind::Clean => Judgement::Clean,
        LabelKind::Faulty => Judgement::Faulty,
    }
}

pub(crate) fn truncate(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}
