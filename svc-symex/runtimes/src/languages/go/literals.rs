//! How a test in Go is given its literals.
//!
//! Where the compiler refuses a lifted literal, it is converted to the type that was wanted, or else it stays in the shape.

use inquest_symex_syntax::LiftableKind;

use super::Go;
use super::dialect::is_numeric;
use crate::instrumented::shapes::{Lift, Lifter, Lifting, Shape};

/// How a test names the agent's package.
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

/// Takes note of a compiler's error. Tells whether the shape is worth compiling again.
pub(super) fn adapt_to_error(lifter: &mut Lifter, shape: &Shape, error: &str) -> bool {
    let wanted = regex!(
        r"as (?:type )?([\w.]+) (?:value )?in |mismatched types (?:([\w.]+) and (?:int|float64)|(?:int|float64) and ([\w.]+))\)"
    );
    let wanted =
        wanted.captures(error).and_then(|found| found.iter().skip(1).flatten().next()).map(|it| it.as_str());
    // Any other conversion would make a test compile that does not as it is written.
    let wanted = wanted.filter(|it| is_numeric(it));
    // A number or a string is no collection, no pointer and no structure, whether it is lifted or not.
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
