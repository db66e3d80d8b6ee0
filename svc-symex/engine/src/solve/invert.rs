//! The cheapest solver: propagates the wanted value down an expression, inverting each operation on the way.

use fastrand::Rng;
use inquest_symex_runner::{ExprId, Node, Op};

use super::bits::{float, float_bits, float_step, mask, signed};
use super::constraint::Allowed;
use super::query::{Query, Values};

/// Attempts differ in which operand of an operation is changed.
const MAX_ATTEMPTS: usize = 6;
/// After the goal is met, up to this many violated constraints are repaired in the same way.
const MAX_REPAIRS: usize = 4;
/// The limit on the steps of one propagation, which also bounds its recursion depth.
const FUEL: u32 = 600;

pub(super) fn solve(query: &Query, rng: &mut Rng) -> Option<Values> {
    let (possible, depths) = (possible_bits(query), depths(query));
    let mut inverter = Inverter { query, possible, depths, values: Vec::new(), rng, fuel: 0, is_first: true };
    for attempt in 0..MAX_ATTEMPTS {
        inverter.is_first = attempt == 0;
        inverter.values = query.concrete_values();
        for _ in 0..MAX_REPAIRS + query.goal_count {
            let Some(broken) = query.broken(&inverter.values) else { break };
            let wanted = match &broken.allowed {
                Allowed::Between(low, _) if attempt % 3 == 0 => *low,
                Allowed::Between(_, high) if attempt % 3 == 1 => *high,
                Allowed::Between(low, high) => {
                    low + (inverter.rng.u64(..=high - low) >> inverter.rng.u32(..64))
                }
                Allowed::NoneOf(_) => inverter.rng.u8(b' '..=b'~').into(),
            };
            inverter.fuel = FUEL;
            let is_possible = inverter.set(broken.expr, wanted);
            if query.is_solved_by(&mut inverter.values) {
                return Some(inverter.values);
            } else if !is_possible {
                break;
            }
        }
    }
    None
}

/// For each node, the bits that can be one. This shows that bytes which were shifted into one word do not overlap.
fn possible_bits(query: &Query) -> Vec<u64> {
    let mut possible: Vec<u64> = Vec::with_capacity(query.graph.nodes.len());
    for node in &query.graph.nodes {
        let of = |id: ExprId| possible[id as usize];
        let constant =
            |id: ExprId| Some(query.graph.node(id)).filter(|it| it.op == Op::Const).map(|it| it.value);
        let bits = match node.op {
            Op::Const => Some(node.value),
            Op::ZExt => Some(of(node.a)),
            Op::And => Some(of(node.a) & of(node.b)),
            Op::Or | Op::Xor => Some(of(node.a) | of(node.b)),
            Op::Add if of(node.a) & of(node.b) == 0 => Some(of(node.a) | of(node.b)),
            Op::Shl => constant(node.b).map(|shift| of(node.a).unbounded_shl(shift.min(64) as u32)),
            Op::Mul => constant(node.b).filter(|it| it.is_power_of_two()).map(|it| of(node.a) << it.ilog2()),
            _ => None,
        };
        possible.push(bits.unwrap_or(u64::MAX) & mask(node.width));
    }
    possible
}

/// For each node, the length of the longest path to a leaf.
fn depths(query: &Query) -> Vec<u32> {
    let mut depths = vec![0; query.graph.nodes.len()];
    for id in &query.steps {
        depths[*id as usize] =
            1 + query.graph.dependencies(*id).map(|it| depths[it as usize]).max().unwrap_or(0);
    }
    depths
}

struct Inverter<'a> {
    query: &'a Query,
    possible: Vec<u64>,
    depths: Vec<u32>,
    /// Leaves are changed in place. The other nodes keep their values until the next evaluation.
    values: Values,
    rng: &'a mut Rng,
    fuel: u32,
    /// Whether this is the first attempt, which changes the simpler operand (such as a stored checksum) by as little as
    /// possible.
    is_first: bool,
}

/// One operand of a binary operation, with its own value and the other operand's value.
#[derive(Clone, Copy)]
struct Side {
    is_left: bool,
    own: u64,
    other: u64,
    width: u8,
}

impl Inverter<'_> {
    fn value(&self, id: ExprId) -> u64 {
        self.values[id as usize]
    }

    /// Changes leaves so that a node is likely to get the wanted value. Returns false if that is impossible.
    fn set(&mut self, id: ExprId, wanted: u64) -> bool {
        let query = self.query;
        let node = query.graph.node(id);
        let wanted = wanted & mask(node.width);
        if self.value(id) == wanted {
            return true;
        }
        if self.fuel == 0 || wanted & !self.possible[id as usize] != 0 {
            return false;
        }
        self.fuel -= 1;
        let inner_width = || query.width(node.a);
        match node.op {
            Op::Const | Op::Length | Op::ArgCount | Op::BoxResult | Op::BoxOutput => false,
            Op::Input => {
                let leaf =
                    query.leaves.binary_search_by_key(&id, |leaf| leaf.node).map(|at| &query.leaves[at]);
                let fits = leaf.is_ok_and(|leaf| wanted <= leaf.maximum);
                if fits {
                    self.values[id as usize] = wanted;
                }
                fits
            }
            Op::ZExt => self.set(node.a, wanted),
            Op::SExt => {
                signed(wanted, inner_width()) == signed(wanted, node.width) && self.set(node.a, wanted)
            }
            Op::Extract => {
                let others = self.value(node.a) & !mask(node.width).unbounded_shl(node.b);
                self.set(node.a, others | wanted.unbounded_shl(node.b))
                    || (node.b == 0 && self.set(node.a, signed(wanted, node.width) as u64))
            }
            Op::Concat => {
                self.set(node.a, wanted.unbounded_shr(query.width(node.b).into())) && self.set(node.b, wanted)
            }
            Op::FpToSi => self.set(node.a, float_bits(signed(wanted, node.width) as f64, inner_width())),
            Op::FpToUi => self.set(node.a, float_bits(wanted as f64, inner_width())),
            Op::SiToFp => self.set(node.a, float(wanted, node.width).round() as i64 as u64),
            Op::UiToFp => self.set(node.a, float(wanted, node.width).round() as u64),
            Op::FpResize => self.set(node.a, float_bits(float(wanted, node.width), inner_width())),
            Op::Ite => {
                let mut arms = [(1, node.b), (0, node.c)];
                self.rng.shuffle(&mut arms);
                arms.into_iter().any(|(condition, arm)| self.set(arm, wanted) && self.set(node.a, condition))
            }
            Op::Table => {
                let entries = query.graph.list(node.b).iter().enumerate();
                let fitting: Vec<_> = entries.filter(|(_, entry)| self.value(**entry) == wanted).collect();
                self.rng.choice(fitting).is_some_and(|(index, _)| self.set(node.a, index as u64))
            }
            Op::Find => self.set_position(node, wanted as usize),
            Op::Search => self.set_occurrence(node, wanted as usize),
            Op::MemCmp | Op::StrCmp | Op::StrCaseCmp => self.set_order(node, wanted),
            _ => self.set_both(node, wanted) || self.set_either(node, wanted),
        }
    }

    fn set_position(&mut self, node: &Node, position: usize) -> bool {
        let (list, needle) = (self.query.graph.list(node.b), self.value(node.a));
        if position > list.len() {
            return false;
        }
        if let Some(found) = list.get(position) {
            if self.set(node.a, self.value(*found)) && self.value(*found) != needle {
                return true;
            } else if !self.set(*found, needle) {
                return false;
            }
        }
        let other = u64::from(if needle == u64::from(b'a') { b'b' } else { b'a' });
        list[..position].iter().all(|it| {
            self.value(*it) != needle || self.set(*it, other) || self.set(*it, 0) || self.set(node.a, other)
        })
    }

    fn set_occurrence(&mut self, node: &Node, position: usize) -> bool {
        let (within, sought) = (self.query.graph.list(node.a), self.query.graph.list(node.b));
        if position >= within.len() {
            return within
                .get(node.value as usize)
                .is_some_and(|first| self.set(*first, self.value(*first) ^ 1));
        }
        let start = position.min(within.len().saturating_sub(sought.len() + 1));
        within[start..].iter().zip(sought).all(|(own, other)| self.set(*own, self.value(*other)))
    }

    fn set_order(&mut self, node: &Node, wanted: u64) -> bool {
        let pairs = self.query.graph.list(node.a).iter().zip(self.query.graph.list(node.b));
        let step = signed(wanted, node.width).signum() as u64;
        for (left, right) in pairs.take(if wanted == 0 { usize::MAX } else { 1 }) {
            if !self.set(*left, self.value(*right).wrapping_add(step))
                && !self.set(*right, self.value(*left).wrapping_sub(step))
            {
                return false;
            }
            if self.value(*left) == 0 && self.value(*right) == 0 && node.op != Op::MemCmp {
                break;
            }
        }
        true
    }

    /// Handles the operations whose result needs both operands to change.
    fn set_both(&mut self, node: &Node, wanted: u64) -> bool {
        let (a, b) = (self.value(node.a), self.value(node.b));
        let (possible_a, possible_b) = (self.possible[node.a as usize], self.possible[node.b as usize]);
        match node.op {
            Op::Or | Op::Xor | Op::Add if possible_a & possible_b == 0 => {
                self.set(node.a, wanted & possible_a) && self.set(node.b, wanted & possible_b)
            }
            Op::And if wanted & !a != 0 && wanted & !b != 0 => {
                self.set(node.a, wanted) && self.set(node.b, b | wanted)
            }
            Op::Or if a & !wanted != 0 && b & !wanted != 0 => {
                self.set(node.a, wanted) && self.set(node.b, b & wanted)
            }
            _ => false,
        }
    }

    fn set_either(&mut self, node: &Node, wanted: u64) -> bool {
        let is_left_simpler = self.depths[node.a as usize] <= self.depths[node.b as usize];
        let first = if self.is_first { is_left_simpler } else { self.rng.bool() };
        [first, !first].into_iter().any(|is_left| {
            let (own, other) = if is_left { (node.a, node.b) } else { (node.b, node.a) };
            let side = Side {
                is_left,
                own: self.value(own),
                other: self.value(other),
                width: self.query.width(own),
            };
            let wants_less = matches!(node.op, Op::Ult | Op::Ule) && (wanted != 0) == is_left;
            match (self.query.graph.node(own), operand(node, side, wanted, self.rng)) {
                (Node { op: Op::Const, .. }, _) | (_, None) => false,
                // Any different value will do, and the other arm is likely to have one.
                (choice @ Node { op: Op::Ite, .. }, Some(value))
                    if matches!(node.op, Op::Eq | Op::Ne) && value != side.other =>
                {
                    self.set(choice.a, self.value(choice.a) ^ 1)
                }
                (_, Some(maximum)) if wants_less && !self.is_first => {
                    let value = self.rng.u64(..=maximum);
                    self.set(own, value)
                }
                (_, Some(value)) => self.set(own, value),
            }
        })
    }
}

/// Returns a value for one operand that gives the wanted result while the other operand stays the same.
fn operand(node: &Node, side: Side, wanted: u64, rng: &mut Rng) -> Option<u64> {
    let Side { is_left, own, other, width } = side;
    let shift = other.min(64) as u32;
    let (signed_wanted, signed_other) = (signed(wanted, width), signed(other, width));
    let real = |operation: fn(f64, f64) -> f64| {
        float_bits(operation(float(wanted, width), float(other, width)), width)
    };
    match (node.op, is_left) {
        (Op::Add, _) => Some(wanted.wrapping_sub(other)),
        (Op::Sub, true) => Some(wanted.wrapping_add(other)),
        (Op::Sub, false) => Some(other.wrapping_sub(wanted)),
        (Op::Xor, _) => Some(wanted ^ other),
        (Op::And, _) => (wanted & !other == 0).then_some(own & !other | wanted),
        (Op::Or, _) => (other & !wanted == 0).then_some(own & other | wanted & !other),
        (Op::Mul, _) if signed_wanted.checked_rem(signed_other) == Some(0) => {
            Some((signed_wanted / signed_other) as u64)
        }
        (Op::Mul, _) => {
            let twos = other.trailing_zeros();
            (other != 0 && wanted.trailing_zeros() >= twos)
                .then(|| (wanted >> twos).wrapping_mul(modular_inverse(other >> twos)))
        }
        (Op::UDiv | Op::SDiv, true) => Some(wanted.wrapping_mul(other)),
        (Op::UDiv, false) => other.checked_div(wanted),
        (Op::SDiv, false) => signed_other.checked_div(signed_wanted).map(|it| it as u64),
        (Op::SRem, true) if signed_wanted < 0 || signed(own, width) < 0 => Some(wanted),
        (Op::URem | Op::SRem, true) => (wanted < other).then(|| (own - own % other).wrapping_add(wanted)),
        (Op::Shl, true) => Some(wanted.unbounded_shr(shift) | own & !mask(width).unbounded_shr(shift)),
        (Op::LShr | Op::AShr, true) => {
            Some(wanted.unbounded_shl(shift) | own & !u64::MAX.unbounded_shl(shift))
        }
        (Op::Shl, false) => wanted.trailing_zeros().checked_sub(other.trailing_zeros()).map(u64::from),
        (Op::Eq | Op::Ne, _) if (wanted != 0) == (node.op == Op::Eq) => Some(other),
        (Op::Eq | Op::Ne, _) => Some(if rng.bool() { other.wrapping_add(1) } else { other.wrapping_sub(1) }),
        (Op::Ult | Op::Ule | Op::Slt | Op::Sle, _) => {
            // Choose the closest value that works, because faults tend to be at boundaries.
            let is_strict = (wanted != 0) == matches!(node.op, Op::Ult | Op::Slt);
            let step = if (wanted != 0) == is_left { -i64::from(is_strict) } else { i64::from(is_strict) };
            Some(other.wrapping_add_signed(step))
        }
        (Op::FAdd, _) => Some(real(|wanted, other| wanted - other)),
        (Op::FSub, true) => Some(real(|wanted, other| wanted + other)),
        (Op::FSub, false) => Some(real(|wanted, other| other - wanted)),
        (Op::FMul, _) => Some(real(|wanted, other| wanted / other)),
        (Op::FDiv, true) => Some(real(|wanted, other| wanted * other)),
        (Op::FDiv, false) => Some(real(|wanted, other| other / wanted)),
        (Op::FCmp, _) => float_operand(if wanted != 0 { node.c } else { !node.c }, side, rng),
        _ => None,
    }
}

/// Returns a float that has one of the `relations` to the other operand.
fn float_operand(relations: u32, side: Side, rng: &mut Rng) -> Option<u64> {
    const EQUAL: u32 = 1;
    const GREATER: u32 = 2;
    const LESS: u32 = 4;
    const UNORDERED: u32 = 8;
    let ordered: Vec<u32> = [EQUAL, GREATER, LESS].into_iter().filter(|it| relations & it != 0).collect();
    let direction = match rng.choice(ordered) {
        None => return (relations & UNORDERED != 0).then(|| float_bits(f64::NAN, side.width)),
        Some(EQUAL) => return Some(side.other),
        Some(relation) if (relation == GREATER) == side.is_left => 1,
        Some(_) => -1,
    };
    // A wide margin survives rounding and is short as text, whereas a narrow margin fits a narrow range.
    let other = float(side.other, side.width);
    let margin = other.abs().max(1.0) * 0.1_f64.powi(rng.i32(0..7));
    let moved = float_bits(other + f64::from(direction) * margin, side.width);
    Some(if other.is_finite() { moved } else { float_step(side.other, side.width, direction.into()) })
}

/// The inverse of an odd number modulo 2^64. Each round of Newton's method doubles the correct bits.
fn modular_inverse(odd: u64) -> u64 {
    (0..5).fold(odd, |guess, _| guess.wrapping_mul(2_u64.wrapping_sub(odd.wrapping_mul(guess))))
}
