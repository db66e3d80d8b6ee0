//! Lifts the literals out of Go tests, so that the agent can supply them at run time.
//!
//! If the compiler rejects a lifted literal, it is converted to the expected type or else left in the source.

use inquest_symex_syntax::LiftableKind;

use super::Go;
use super::dialect::is_numeric;
use crate::instrumented::shapes::{Lift, Lifter, Lifting, Shape};

/// The name under which tests import the agent's package.
pub(super) const PROBE: &str = "inquestprobe";

pub(super) const LIFTING: Lifting = Lifting {
    dialect: &Go,
    tokens: || regex!(r#""(?:[^"\\\n]|\\.)*"|`[^`]*`|'(?:[^'\\\n]|\\.)+'|//.*|(?-u:\b)[0-9][0-9A-Za-z_.]*"#),
    number: |kind, literal| {
        let fits = if kind == LiftableKind::Integer {
            literal.parse::<i64>().is_ok()
        } else {
            literal.parse::<f64>().is_ok()
        };
        fits.then(|| literal.to_owned())
    },
    reader: |kind, _, position| match kind {
        LiftableKind::Text => format!("{PROBE}.Text({position})"),
        LiftableKind::Integer => format!("{PROBE}.Int({position})"),
        LiftableKind::Float => format!("{PROBE}.Float({position})"),
    },
};

/// Changes how a shape's literals are lifted after a compile error. Returns whether compiling again may succeed.
pub(super) fn adapt_to_error(lifter: &mut Lifter, shape: &Shape, error: &str) -> bool {
    let wanted = regex!(
        r"as (?:type )?([\w.]+) (?:value )?in |mismatched types (?:([\w.]+) and (?:int|float64)|(?:int|float64) and ([\w.]+))\)"
    );
    let wanted =
        wanted.captures(error).and_then(|found| found.iter().skip(1).flatten().next()).map(|it| it.as_str());
    // A conversion to any other type could make a test compile although its original text does not.
    let wanted = wanted.filter(|it| is_numeric(it));
    // A number or string never fits a collection, pointer or struct, whether it is lifted or not.
    if regex!(r"(as|to) (type )?(\[|\*|map\[|struct|func|time\.Time)").is_match(error) {
        return false;
    }
    let mut has_adapted = false;
    for found in regex!(r"inquestprobe\.(Text|Int|Float)\((\d+)\)").captures_iter(error) {
        let Ok(position) = found[2].parse() else { continue };
        let lift = lifter.lift_of(shape, position);
        *lift = match wanted {
            Some(name) if *lift == Lift::Plain && &found[1] == "Int" => Lift::Converted(name.to_owned()),
            _ => Lift::Kept,
        };
        has_adapted = true;
    }
    has_adapted
}
