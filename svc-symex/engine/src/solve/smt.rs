//! Translates a query for Z3, which is the last resort for arithmetic.

use std::time::Duration;

use inquest_symex_runner::{ExprId, Node, Op};

use super::constraint::{Allowed, Constraint};
use super::query::{Query, Values};
use super::z3::{self, Context, Logic, Term};

/// The limit on a query's size. Z3 ignores its timeout while it preprocesses a query, so a larger query could overrun
/// by far.
const MAX_STEPS: usize = 5000;
/// A context is replaced after this many nodes, because it frees its terms only when it is dropped.
const NODES_PER_CONTEXT: usize = 100_000;

#[derive(Default)]
pub(super) struct Smt {
    context: Option<Context>,
    nodes_translated: usize,
}

impl Smt {
    /// Returns `None` if there is no solution, the time runs out or Z3 is not installed.
    pub(super) fn solve(&mut self, query: &Query, timeout: Duration) -> Option<Values> {
        if query.steps.len() + 4 * query.listed > MAX_STEPS {
            return None;
        }
        if self.context.is_none() || self.nodes_translated > NODES_PER_CONTEXT {
            *self = Self { context: Context::new(z3::library().ok()?), nodes_translated: 0 };
        }
        self.nodes_translated += query.graph.nodes.len();
        let z3 = self.context.as_ref()?;
        let mut translation = Translation { z3, query, terms: Vec::new(), logic: Logic::BitVectors };
        for (id, node) in query.graph.nodes.iter().enumerate() {
            let term = translation.node(id as ExprId, node)?;
            translation.terms.push(term);
        }
        let mut assertions = Vec::new();
        for constraint in &query.constraints {
            assertions.extend(translation.constraint(constraint)?);
        }
        for leaf in &query.leaves {
            assertions.push(
                z3.ule(translation.term(leaf.node), z3.constant(leaf.maximum, query.width(leaf.node))?)?,
            );
        }
        let variables: Vec<Term> = query.leaves.iter().map(|leaf| translation.term(leaf.node)).collect();
        let model = z3.solve(translation.logic, &assertions, &variables, timeout)?;
        let concrete_values = query.leaves.iter().map(|leaf| query.graph.node(leaf.node).value);
        let values = query.assign(
            &model.iter().zip(concrete_values).map(|(it, old)| it.unwrap_or(old)).collect::<Vec<_>>(),
        );
        // Z3 leaves some conversions of floats unspecified, so its answer is checked.
        query.broken(&values).is_none().then_some(values)
    }
}

struct Translation<'a> {
    z3: &'a Context,
    query: &'a Query,
    /// A bit-vector for each node so far.
    terms: Vec<Term<'a>>,
    logic: Logic,
}

impl<'a> Translation<'a> {
    fn term(&self, id: ExprId) -> Term<'a> {
        self.terms[id as usize]
    }

    fn constraint(&self, constraint: &Constraint) -> Option<Vec<Term<'a>>> {
        let (z3, term) = (self.z3, self.term(constraint.expr));
        let constant = |value: &u64| z3.constant(*value, self.query.width(constraint.expr));
        match &constraint.allowed {
            Allowed::Between(low, high) if low == high => Some(vec![z3.eq(term, constant(low)?)?]),
            Allowed::Between(low, high) => {
                Some(vec![z3.ule(constant(low)?, term)?, z3.ule(term, constant(high)?)?])
            }
            Allowed::NoneOf(values) => {
                values.iter().map(|value| z3.not(z3.eq(term, constant(value)?)?)).collect()
            }
        }
    }

    fn node(&mut self, id: ExprId, node: &Node) -> Option<Term<'a>> {
        let z3 = self.z3;
        let added = || node.width.checked_sub(self.query.width(node.a));
        match node.op {
            Op::Const | Op::Length | Op::ArgCount | Op::BoxResult | Op::BoxOutput => {
                z3.constant(node.value, node.width)
            }
            Op::Input => z3.variable(id, node.width),
            Op::ZExt => z3.zero_extend(self.term(node.a), added()?),
            Op::SExt => z3.sign_extend(self.term(node.a), added()?),
            Op::Extract => z3.extract(self.term(node.a), node.b, node.width),
            Op::Ite => {
                let is_false = z3.eq(self.term(node.a), z3.constant(0, self.query.width(node.a))?)?;
                z3.ite(is_false, self.term(node.c), self.term(node.b))
            }
            Op::Table => self.table(node),
            Op::Find => self.find(node),
            Op::Search => self.search(node),
            Op::MemCmp | Op::StrCmp | Op::StrCaseCmp => self.string_order(node),
            Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::FCmp => self.floating(node),
            Op::FpToSi | Op::FpToUi | Op::SiToFp | Op::UiToFp | Op::FpResize => self.floating(node),
            _ => self.binary(node.op, self.term(node.a), self.term(node.b)),
        }
    }

    fn bit(&self, truth: Option<Term>) -> Option<Term<'a>> {
        self.z3.ite(truth?, self.z3.constant(1, 1)?, self.z3.constant(0, 1)?)
    }

    fn binary(&self, op: Op, a: Term, b: Term) -> Option<Term<'a>> {
        let z3 = self.z3;
        match op {
            Op::Add => z3.add(a, b),
            Op::Sub => z3.sub(a, b),
            Op::Mul => z3.mul(a, b),
            Op::UDiv => z3.udiv(a, b),
            Op::SDiv => z3.sdiv(a, b),
            Op::URem => z3.urem(a, b),
            Op::SRem => z3.srem(a, b),
            Op::Shl => z3.shl(a, b),
            Op::LShr => z3.lshr(a, b),
            Op::AShr => z3.ashr(a, b),
            Op::And => z3.and(a, b),
            Op::Or => z3.or(a, b),
            Op::Xor => z3.xor(a, b),
            Op::Concat => z3.concat(a, b),
            Op::Eq => self.bit(z3.eq(a, b)),
            Op::Ne => self.bit(z3.not(z3.eq(a, b)?)),
            Op::Ult => self.bit(z3.ult(a, b)),
            Op::Ule => self.bit(z3.ule(a, b)),
            Op::Slt => self.bit(z3.slt(a, b)),
            Op::Sle => self.bit(z3.sle(a, b)),
            _ => None,
        }
    }

    fn floating(&mut self, node: &Node) -> Option<Term<'a>> {
        self.logic = Logic::Floats;
        let z3 = self.z3;
        let float = |id: ExprId| z3.bits_as_float(self.term(id), self.query.width(id));
        let result = match node.op {
            Op::FAdd => z3.float_add(float(node.a)?, float(node.b)?),
            Op::FSub => z3.float_sub(float(node.a)?, float(node.b)?),
            Op::FMul => z3.float_mul(float(node.a)?, float(node.b)?),
            Op::FDiv => z3.float_div(float(node.a)?, float(node.b)?),
            Op::SiToFp => z3.signed_to_float(self.term(node.a), node.width),
            Op::UiToFp => z3.unsigned_to_float(self.term(node.a), node.width),
            Op::FpResize => z3.resize_float(float(node.a)?, node.width),
            Op::FpToSi => return z3.float_to_signed(float(node.a)?, node.width),
            Op::FpToUi => return z3.float_to_unsigned(float(node.a)?, node.width),
            _ => {
                let (a, b) = (float(node.a)?, float(node.b)?);
                let holds = |relation: u32| z3.constant((node.c & relation != 0).into(), 1);
                let unequal = z3.ite(z3.float_lt(a, b)?, holds(4)?, holds(8)?)?;
                return z3.ite(
                    z3.float_eq(a, b)?,
                    holds(1)?,
                    z3.ite(z3.float_lt(b, a)?, holds(2)?, unequal)?,
                );
            }
        };
        z3.float_as_bits(result?)
    }

    /// Translates a table lookup, with one comparison for each run of equal entries.
    fn table(&self, node: &Node) -> Option<Term<'a>> {
        let z3 = self.z3;
        let entries: Vec<u64> =
            self.query.graph.list(node.b).iter().map(|it| self.query.graph.node(*it).value).collect();
        let (mut term, mut end) = (z3.constant(node.value, node.width)?, entries.len());
        for run in entries.chunk_by(|a, b| a == b).rev() {
            let is_within = z3.ult(self.term(node.a), z3.constant(end as u64, self.query.width(node.a))?)?;
            term = z3.ite(is_within, z3.constant(run[0], node.width)?, term)?;
            end -= run.len();
        }
        Some(term)
    }

    fn find(&self, node: &Node) -> Option<Term<'a>> {
        let (z3, list) = (self.z3, self.query.graph.list(node.b));
        let position = |index: usize| z3.constant(index as u64, node.width);
        list.iter().enumerate().try_rfold(position(list.len())?, |later, (index, byte)| {
            z3.ite(z3.eq(self.term(*byte), self.term(node.a))?, position(index)?, later)
        })
    }

    fn search(&self, node: &Node) -> Option<Term<'a>> {
        let (z3, within, sought) = (self.z3, self.query.graph.list(node.a), self.query.graph.list(node.b));
        let byte = |id: &ExprId| if node.c == 0 { Some(self.term(*id)) } else { self.lower_case(*id) };
        let position = |index: usize| z3.constant(index as u64, node.width);
        within.windows(sought.len().max(1)).enumerate().try_rfold(
            position(within.len())?,
            |later, (index, window)| {
                window.iter().zip(sought).try_fold(position(index)?, |found, (left, right)| {
                    z3.ite(z3.eq(byte(left)?, byte(right)?)?, found, later)
                })
            },
        )
    }

    fn lower_case(&self, id: ExprId) -> Option<Term<'a>> {
        let (z3, term) = (self.z3, self.term(id));
        let byte = |value: u8| z3.constant(value.into(), 8);
        z3.ite(z3.ult(z3.sub(term, byte(b'A')?)?, byte(26)?)?, z3.or(term, byte(0x20)?)?, term)
    }

    fn string_order(&self, node: &Node) -> Option<Term<'a>> {
        let z3 = self.z3;
        let folded =
            |id: &ExprId| if node.op == Op::StrCaseCmp { self.lower_case(*id) } else { Some(self.term(*id)) };
        let [equal, greater, less] =
            [0, 1, super::bits::mask(node.width)].map(|it| z3.constant(it, node.width));
        let mut pairs = self.query.graph.list(node.a).iter().zip(self.query.graph.list(node.b));
        pairs.try_rfold(equal?, |rest, (left, right)| {
            let (left, right) = (folded(left)?, folded(right)?);
            let rest = if node.op == Op::MemCmp {
                rest
            } else {
                z3.ite(z3.eq(left, z3.constant(0, 8)?)?, equal?, rest)?
            };
            z3.ite(z3.eq(left, right)?, rest, z3.ite(z3.ult(left, right)?, less?, greater?)?)
        })
    }
}
