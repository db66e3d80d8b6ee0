//! Tests of the solvers on expressions that the tests construct directly.

use std::time::Duration;

use fastrand::Rng;
use inquest_symex_runner::{
    BoxArgument, BoxCall, ExecutionTrace, ExprId, Input, Node, Op, Outcome, ValueKind,
};

use super::constraint::{Allowed, Constraint};
use super::query::{Query, Values};
use super::slice::{SliceScope, Terms, slice};
use super::smt::Smt;
use super::{Path, copying, descent, invert, text};
use crate::Limits;

type Solve = fn(&Query) -> Option<Values>;

const INVERSION: Solve = |query| invert::solve(query, &mut Rng::with_seed(1));
const DESCENT: Solve = |query| descent::solve(query, 100 * descent::BRIEF, &mut Rng::with_seed(1));
const Z3: Solve = |query| Smt::default().solve(query, Duration::from_secs(120));

/// Builds what a traced run on some standard input would record.
struct Run {
    trace: ExecutionTrace,
    stdin: Vec<u8>,
    decided: Vec<(usize, Constraint)>,
}

impl Run {
    fn on(stdin: &[u8]) -> Self {
        let (lists, records, calls) = Default::default();
        let trace = ExecutionTrace {
            outcome: Outcome::Exited(0),
            nodes: Vec::new(),
            lists,
            records,
            calls,
            truncated: false,
        };
        let mut run = Self { trace, stdin: stdin.to_vec(), decided: Vec::new() };
        run.constant(0, 1);
        run
    }

    fn node(&mut self, op: Op, width: u8, [a, b, c]: [u32; 3], value: u64) -> ExprId {
        let id = self.trace.nodes.len() as ExprId;
        self.trace.nodes.push(Node { op, width, a, b, c, value });
        let computed = self.trace.evaluate(id, |child| self.trace.node(child).value);
        self.trace.nodes[id as usize].value = computed.unwrap_or(value);
        id
    }

    fn constant(&mut self, value: u64, width: u8) -> ExprId {
        self.node(Op::Const, width, [0; 3], value)
    }

    fn byte(&mut self, offset: usize) -> ExprId {
        self.node(Op::Input, 8, [0, offset as u32, 0], self.stdin.get(offset).copied().unwrap_or(0).into())
    }

    fn wide_byte(&mut self, offset: usize) -> ExprId {
        let byte = self.byte(offset);
        self.node(Op::ZExt, 32, [byte, 0, 0], 0)
    }

    fn binary(&mut self, op: Op, a: ExprId, b: ExprId) -> ExprId {
        let is_test = matches!(op, Op::Eq | Op::Ne | Op::Ult | Op::Ule | Op::Slt | Op::Sle);
        self.node(op, if is_test { 1 } else { self.trace.node(a).width }, [a, b, 0], 0)
    }

    fn with(&mut self, op: Op, a: ExprId, constant: u64) -> ExprId {
        let b = self.constant(constant, self.trace.node(a).width);
        self.binary(op, a, b)
    }

    fn float_test(&mut self, a: ExprId, relations: u32, constant: f64) -> ExprId {
        let b = self.constant(constant.to_bits(), 64);
        self.node(Op::FCmp, 1, [a, b, relations], 0)
    }

    fn list(&mut self, entries: &[ExprId]) -> u32 {
        let list = self.trace.lists.len() as u32;
        self.trace.lists.push(entries.len() as u32);
        self.trace.lists.extend(entries);
        list
    }

    /// The input from `offset` on, with the NUL after it.
    fn string(&mut self, offset: usize) -> Vec<ExprId> {
        (offset..=self.stdin.len()).map(|offset| self.byte(offset)).collect()
    }

    fn strtod(&mut self, offset: usize, result: f64) -> ExprId {
        let (bytes, result) = (self.string(offset), result.to_bits());
        self.trace.calls.push(BoxCall {
            site: 0,
            function: Some("strtod".to_owned()),
            is_callable: true,
            arguments: vec![BoxArgument::Buffer { address: 0, bytes }],
            result_kind: Some(ValueKind::Float),
            result,
            result_width: 64,
        });
        self.node(Op::BoxResult, 64, [self.trace.calls.len() as u32 - 1, 0, 0], result)
    }

    /// Records that the run branched on a condition.
    fn decide(&mut self, expr: ExprId) {
        let allowed = Allowed::only(self.trace.node(expr).value);
        self.decided.push((self.decided.len(), Constraint { expr, allowed }));
    }

    fn query(&self, expr: ExprId, value: u64, scope: SliceScope, terms: Terms) -> (Path, Query) {
        let input = Input { stdin: self.stdin.clone(), ..Input::default() };
        let mut path = Path::with_constraints(self.trace.clone(), input, self.decided.clone());
        let constraint = Constraint { expr, allowed: Allowed::only(value) };
        let query =
            slice(&mut path, self.decided.len(), &[constraint], &Limits::default(), scope, terms).unwrap();
        assert!(path.marks.iter().all(|mark| *mark == 0));
        (path, query)
    }

    /// Solves for a condition, and returns the standard input on which it holds.
    fn solve(&self, condition: ExprId, scope: SliceScope, terms: Terms, solve: Solve) -> Option<String> {
        let (path, query) = self.query(condition, 1, scope, terms);
        let mut values = solve(&query)?;
        query.simplify(&mut values);
        Some(text::inputs(&path, &query, &values)[0].stdin.escape_ascii().to_string())
    }
}

#[test]
fn every_solver_finds_a_word_that_was_shifted_together() {
    let mut run = Run::on(b"....!");
    let mut word = run.wide_byte(0);
    for offset in 1..4 {
        let (high, byte) = (run.with(Op::Shl, word, 8), run.wide_byte(offset));
        word = run.binary(Op::Or, high, byte);
    }
    let sum = run.with(Op::Add, word, 5);
    let condition = run.with(Op::Eq, sum, u64::from(u32::from_be_bytes(*b"WAVE")) + 5);
    for solve in [INVERSION, DESCENT, Z3] {
        assert_eq!(run.solve(condition, SliceScope::Narrow, Terms::PINNED, solve).unwrap(), "WAVE!");
    }
}

#[test]
fn z3_finds_digits_that_keep_to_the_path() {
    let mut run = Run::on(b"00000");
    let mut number = run.constant(0, 32);
    for offset in 0..5 {
        let byte = run.wide_byte(offset);
        let digit = run.with(Op::Sub, byte, b'0'.into());
        let is_digit = run.with(Op::Ult, digit, 10);
        run.decide(is_digit);
        let tens = run.with(Op::Mul, number, 10);
        number = run.binary(Op::Add, tens, digit);
    }
    let condition = run.with(Op::Eq, number, 31_987);
    assert_eq!(run.solve(condition, SliceScope::Wide, Terms::PINNED, Z3).unwrap(), "31987");
}

#[test]
fn the_splitter_widens_by_shared_bytes() {
    let mut run = Run::on(b"aac");
    let [first, second, third] = [0, 1, 2].map(|offset| run.byte(offset));
    let (twins, unrelated) = (run.binary(Op::Eq, first, second), run.with(Op::Eq, third, b'c'.into()));
    run.decide(twins);
    run.decide(unrelated);
    let condition = run.with(Op::Eq, first, b'z'.into());
    let size = |scope| {
        let (_, query) = run.query(condition, 1, scope, Terms::PINNED);
        (query.leaves.len(), query.constraints.len())
    };
    assert_eq!(
        [SliceScope::Goal, SliceScope::Narrow, SliceScope::Wide, SliceScope::Whole].map(size),
        [(1, 1), (1, 2), (2, 2), (3, 3)]
    );
    assert_eq!(run.solve(condition, SliceScope::Narrow, Terms::PINNED, Z3), None);
    assert_eq!(run.solve(condition, SliceScope::Wide, Terms::PINNED, Z3).unwrap(), "zzc");
    assert_eq!(run.solve(condition, SliceScope::Goal, Terms::PINNED, INVERSION).unwrap(), "zac");
}

#[test]
fn the_same_problem_elsewhere_in_the_input_has_the_same_fingerprint() {
    let mut run = Run::on(b"ab");
    let [first, moved, other] = [(0, 7), (1, 7), (1, 8)].map(|(offset, value)| {
        let byte = run.byte(offset);
        let condition = run.with(Op::Eq, byte, value);
        run.query(condition, 1, SliceScope::Narrow, Terms::PINNED).1.fingerprint()
    });
    assert_eq!(first, moved);
    assert_ne!(first, other);
}

#[test]
fn a_parsed_float_is_solved_and_written_back_short() {
    let mut run = Run::on(b"x=1.5;");
    let number = run.strtod(2, 1.5);
    let scaled = run.with(Op::FMul, number, 4.0_f64.to_bits());
    let (above, below) = (run.float_test(scaled, 2, 1002.8), run.float_test(scaled, 4, 1003.2));
    let condition = run.binary(Op::And, above, below);
    for solve in [DESCENT, Z3] {
        let answer = run.solve(condition, SliceScope::Narrow, Terms::AS_TEXT, solve).unwrap();
        let value: f64 = answer.strip_prefix("x=").unwrap().strip_suffix(';').unwrap().parse().unwrap();
        assert!(value * 4.0 > 1002.8 && value * 4.0 < 1003.2, "{answer}");
    }
    let exact = run.float_test(scaled, 1, -10_001.0);
    assert_eq!(run.solve(exact, SliceScope::Narrow, Terms::AS_TEXT, INVERSION).unwrap(), "x=-2500.25;");
    assert_eq!(run.query(exact, 1, SliceScope::Narrow, Terms::PINNED).1.pinned_calls, [0]);
}

#[test]
fn strings_change_their_length() {
    let mut run = Run::on(b"> ab");
    let own = run.string(2);
    let keyword: Vec<ExprId> = b"return\0".iter().map(|byte| run.constant((*byte).into(), 8)).collect();
    let (own, keyword, nul) = (run.list(&own), run.list(&keyword), run.constant(0, 8));
    let order = run.node(Op::StrCmp, 32, [own, keyword, 0], 0);
    let is_equal = run.with(Op::Eq, order, 0);
    let (path, query) = run.query(is_equal, 1, SliceScope::Narrow, Terms::PINNED);
    assert_eq!(copying::copied(&path, &query)[0].stdin, b"> return");

    let length = run.node(Op::Find, 64, [nul, own, 0], 0);
    let is_six = run.with(Op::Eq, length, 6);
    assert_eq!(run.solve(is_six, SliceScope::Narrow, Terms::AS_TEXT, INVERSION).unwrap(), "> abbbbb");
}

#[test]
fn a_read_at_the_end_makes_the_input_longer() {
    let mut run = Run::on(b"ab");
    let (position, length) = (run.constant(2, 64), run.node(Op::Length, 64, [0; 3], 2));
    let (has_more, byte, end) =
        (run.binary(Op::Ult, position, length), run.wide_byte(2), run.constant(0xffff_ffff, 32));
    let next = run.node(Op::Ite, 32, [has_more, byte, end], 0);
    let condition = run.with(Op::Eq, next, b'c'.into());
    assert_eq!(run.solve(condition, SliceScope::Narrow, Terms::PINNED, INVERSION).unwrap(), "abc");
}

/// Z3's answer is only returned if native evaluation agrees, so this checks every translation.
#[test]
fn z3_can_reach_what_each_operation_gives_on_another_input() {
    let outputs = |stdin: &[u8]| {
        let mut run = Run::on(stdin);
        let (a, b) = (run.byte(0), run.byte(1));
        let integers = Op::ALL.iter().skip_while(|op| **op != Op::Add).take_while(|op| **op != Op::ZExt);
        let mut outputs: Vec<ExprId> = integers.map(|op| run.binary(*op, a, b)).collect();
        let (real, unsigned) =
            (run.node(Op::SiToFp, 32, [a, 0, 0], 0), run.node(Op::UiToFp, 32, [b, 0, 0], 0));
        let seven = u64::from(7.0_f32.to_bits());
        outputs.extend([Op::FAdd, Op::FSub, Op::FMul, Op::FDiv].map(|op| run.with(op, real, seven)));
        let entries: Vec<ExprId> = [5, 5, 9, 9, 2].map(|value| run.constant(value, 16)).into();
        let letters: Vec<ExprId> = [0xf0, 2].map(|value| run.constant(value, 8)).into();
        let (table, letters, pair) = (run.list(&entries), run.list(&letters), run.list(&[a, b]));
        let (index, is_less) = (run.node(Op::ZExt, 64, [b, 0, 0], 0), run.binary(Op::Slt, a, b));
        let others = [
            (Op::SExt, 16, [a, 0, 0]),
            (Op::Extract, 3, [a, 4, 0]),
            (Op::Concat, 16, [a, b, 0]),
            (Op::Ite, 8, [is_less, a, b]),
            (Op::FCmp, 1, [real, unsigned, 4]),
            (Op::FpToSi, 16, [real, 0, 0]),
            (Op::FpToUi, 16, [unsigned, 0, 0]),
            (Op::FpResize, 64, [real, 0, 0]),
            (Op::Table, 16, [index, table, 0]),
            (Op::Find, 64, [a, letters, 0]),
            (Op::Search, 64, [letters, pair, 0]),
            (Op::Search, 64, [pair, letters, 1]),
            (Op::MemCmp, 32, [pair, letters, 0]),
            (Op::StrCmp, 32, [pair, letters, 0]),
            (Op::StrCaseCmp, 32, [pair, letters, 0]),
        ];
        outputs.extend(others.map(|(op, width, operands)| run.node(op, width, operands, 0)));
        (run, outputs)
    };
    let ((run, ids), (other, _)) = (outputs(&[1, 1]), outputs(&[0xf0, 2]));
    let mut smt = Smt::default();
    for id in ids {
        let (_, query) = run.query(id, other.trace.node(id).value, SliceScope::Goal, Terms::PINNED);
        assert!(smt.solve(&query, Duration::from_secs(120)).is_some(), "{:?}", run.trace.node(id).op);
    }
}

#[test]
fn goals_outside_an_expression_s_range_are_refuted() {
    let mut run = Run::on(b"a");
    let byte = run.byte(0);
    let index = run.node(Op::SExt, 64, [byte, 0, 0], 0);
    let offset = run.with(Op::Mul, index, 2);
    let address = run.with(Op::Add, offset, 0x1000);
    let unsigned = run.wide_byte(0);
    let is_end_of_file = run.with(Op::Eq, unsigned, 0xffff_ffff);
    let (path, _) = run.query(address, 0, SliceScope::Goal, Terms::PINNED);
    let may_be = |expr, low, high| path.may_meet(&Constraint { expr, allowed: Allowed::Between(low, high) });
    assert!(may_be(address, 0, 0xf00) && may_be(address, 0x10fe, u64::MAX));
    assert!(!may_be(address, 0, 0xeff) && !may_be(address, 0x10ff, u64::MAX));
    assert!(!may_be(is_end_of_file, 1, 1));
}
