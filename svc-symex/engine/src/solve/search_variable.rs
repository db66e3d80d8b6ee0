//! The variables that a numeric search changes. Each is one leaf of a query, or several bytes that the program reads as
//! one number.

use fastrand::Rng;
use inquest_symex_runner::{BoxArgument, ExprId, Node, Op};

use super::bits::{float, float_bits, float_step, mask, signed};
use super::query::{Leaf, Origin, Query, Values, reads_floats};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct SearchVariable {
    /// The leaves that make up the variable, least significant first. If there are several, each is a byte.
    parts: Vec<ExprId>,
    width: u8,
    scale: Scale,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scale {
    Byte,
    UpTo(u64),
    /// An integer that wraps around.
    Word,
    Float,
}

/// For each byte of a value, the leaf that it is a copy of, or zero if the byte is zero.
type Lanes = [ExprId; 8];

impl SearchVariable {
    pub(super) fn all(query: &Query) -> Vec<SearchVariable> {
        let mut variables = words(query);
        let is_in_word = |leaf: &&Leaf| variables.iter().any(|variable| variable.parts.contains(&leaf.node));
        let single = |leaf: &Leaf| {
            let scale = match leaf.origin {
                Origin::Byte(..) => Scale::Byte,
                Origin::Number(..) if leaf.is_float() => Scale::Float,
                Origin::Number(..) if leaf.maximum == mask(query.width(leaf.node)) => Scale::Word,
                _ => Scale::UpTo(leaf.maximum),
            };
            SearchVariable { parts: vec![leaf.node], width: query.width(leaf.node), scale }
        };
        let singles: Vec<SearchVariable> =
            query.leaves.iter().filter(|leaf| !is_in_word(leaf)).map(single).collect();
        variables.extend(singles);
        variables
    }

    /// Guesses a word of adjacent bytes, in either byte order, that a black-box function might read.
    pub(super) fn guess_word(query: &Query, rng: &mut Rng) -> Option<SearchVariable> {
        let leaves = &query.leaves[rng.choice(0..query.leaves.len())?..];
        let bytes =
            leaves.iter().take(rng.usize(2..=4)).take_while(|it| matches!(it.origin, Origin::Byte(..)));
        let mut parts: Vec<ExprId> = bytes.map(|leaf| leaf.node).collect();
        if rng.bool() {
            parts.reverse();
        }
        (parts.len() > 1).then(|| SearchVariable { width: 8 * parts.len() as u8, parts, scale: Scale::Word })
    }

    pub(super) fn is_float(&self) -> bool {
        self.scale == Scale::Float
    }

    /// The number of distinct step sizes.
    pub(super) fn powers(&self) -> u8 {
        match self.scale {
            Scale::UpTo(maximum) => maximum.checked_ilog2().unwrap_or(0) as u8 + 1,
            _ => self.width,
        }
    }

    pub(super) fn get(&self, values: &Values) -> u64 {
        self.parts.iter().rev().fold(0, |word, part| word << 8 | values[*part as usize])
    }

    pub(super) fn set(&self, values: &mut Values, bits: u64) {
        match self.parts[..] {
            [only] => values[only as usize] = bits,
            _ => self
                .parts
                .iter()
                .zip(bits.to_le_bytes())
                .for_each(|(part, byte)| values[*part as usize] = byte.into()),
        }
    }

    /// Moves the variable up or down by a power of two. A float moves by that many representable values.
    pub(super) fn step(&self, values: &mut Values, power: u8, up: bool) {
        let (bits, step) = (self.get(values), if up { 1_i128 << power } else { -(1_i128 << power) });
        let moved = match self.scale {
            Scale::Byte => (i128::from(bits) + step).clamp(0, 0xff) as u64,
            Scale::UpTo(maximum) => (i128::from(bits) + step).clamp(0, maximum.into()) as u64,
            Scale::Word => bits.wrapping_add(step as u64) & mask(self.width),
            Scale::Float => float_step(bits, self.width, step),
        };
        self.set(values, moved);
    }

    pub(super) fn randomise(&self, values: &mut Values, rng: &mut Rng) {
        let sign = if rng.u8(..4) == 0 { -1 } else { 1 };
        let bits = match self.scale {
            Scale::Float => {
                // Numbers near one are the likeliest.
                let spread = if rng.bool() { 2 } else { 9 };
                float_bits(
                    f64::from(sign) * rng.f64() * 10_f64.powi(rng.i32(-spread / 2..=spread)),
                    self.width,
                )
            }
            Scale::Word => {
                (i64::from(sign) * (rng.i64(0..) >> rng.u8(64 - self.width..63))) as u64 & mask(self.width)
            }
            Scale::Byte => match rng.u8(..3) {
                0 => rng.u8(b'0'..=b'9').into(),
                1 => rng.u8(b' '..=b'~').into(),
                _ => rng.u8(..).into(),
            },
            Scale::UpTo(maximum) => rng.u64(..=maximum) >> rng.u32(..6),
        };
        self.set(values, bits);
    }

    pub(super) fn number(&self, values: &Values) -> f64 {
        match self.scale {
            Scale::Float => float(self.get(values), self.width),
            Scale::Word if self.width >= 32 => signed(self.get(values), self.width) as f64,
            _ => self.get(values) as f64,
        }
    }

    /// Sets the variable to the representable value closest to `number`.
    pub(super) fn set_number(&self, values: &mut Values, number: f64) {
        let bits = match self.scale {
            Scale::Float => float_bits(number, self.width),
            Scale::Word => number.round() as i64 as u64 & mask(self.width),
            Scale::Byte => (number.round() as u8).into(),
            Scale::UpTo(maximum) => maximum.min(number.round() as u64),
        };
        self.set(values, bits);
    }
}

/// Finds the numbers that the program assembles from several bytes and then computes with.
fn words(query: &Query) -> Vec<SearchVariable> {
    let graph = &query.graph;
    let mut lanes: Vec<Option<Lanes>> = vec![None; graph.nodes.len()];
    for leaf in query.leaves.iter().filter(|leaf| matches!(leaf.origin, Origin::Byte(..))) {
        lanes[leaf.node as usize] = Some([leaf.node, 0, 0, 0, 0, 0, 0, 0]);
    }
    let mut used = Vec::new();
    for id in &query.steps {
        let node = graph.node(*id);
        lanes[*id as usize] = moved_lanes(query, node, &lanes);
        if lanes[*id as usize].is_none() {
            // Clearing the sign bit is the only common bitwise operation on a float.
            let is_float = reads_floats(node.op) || (node.op == Op::And && query.has_floats());
            used.extend(node.operands().map(|operand| (operand, is_float)));
        }
    }
    used.extend(query.constraints.iter().map(|constraint| (constraint.expr, false)));
    used.extend(graph.calls.iter().flat_map(|call| &call.arguments).filter_map(|argument| match argument {
        BoxArgument::Integer(id) => Some((*id, false)),
        BoxArgument::Float(id) => Some((*id, true)),
        BoxArgument::Buffer { .. } => None,
    }));
    let mut words = Vec::new();
    for (id, is_float) in used {
        let parts: Vec<ExprId> = lanes[id as usize].into_iter().flatten().filter(|leaf| *leaf != 0).collect();
        let width = 8 * parts.len() as u8;
        let scale =
            if is_float && width == query.width(id) && width >= 32 { Scale::Float } else { Scale::Word };
        let word = SearchVariable { parts, width, scale };
        if width > 8 && !words.contains(&word) {
            words.push(word);
        }
    }
    words
}

/// Returns the lanes of a node that only moves whole bytes, or `None` for any other node.
fn moved_lanes(query: &Query, node: &Node, lanes: &[Option<Lanes>]) -> Option<Lanes> {
    let of = |id: ExprId| lanes[id as usize];
    let constant = || Some(query.graph.node(node.b)).filter(|it| it.op == Op::Const).map(|it| it.value);
    let shifted = |lanes: Lanes, bits: i64| {
        let lane = |index: usize| lanes.get(usize::try_from(index as i64 - bits / 8).ok()?).copied();
        (bits % 8 == 0).then(|| std::array::from_fn(|index| lane(index).unwrap_or(0)))
    };
    let merged = |a: Lanes, b: Lanes| {
        a.iter()
            .zip(b)
            .all(|(a, b)| *a == 0 || b == 0)
            .then(|| std::array::from_fn(|index| a[index] | b[index]))
    };
    let mut moved: Lanes = match node.op {
        Op::ZExt => of(node.a)?,
        Op::Extract => shifted(of(node.a)?, -i64::from(node.b))?,
        Op::Shl => shifted(of(node.a)?, constant()?.min(64) as i64)?,
        Op::LShr => shifted(of(node.a)?, -(constant()?.min(64) as i64))?,
        Op::And if constant()? == 0xff => [of(node.a)?[0], 0, 0, 0, 0, 0, 0, 0],
        Op::Or | Op::Add => merged(of(node.a)?, of(node.b)?)?,
        Op::Concat => merged(shifted(of(node.a)?, query.width(node.b).into())?, of(node.b)?)?,
        _ => return None,
    };
    moved[usize::from(node.width / 8)..].fill(0);
    node.width.is_multiple_of(8).then_some(moved)
}
