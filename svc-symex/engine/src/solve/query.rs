//! A query: a self-contained problem with variables, expressions over them, and constraints to satisfy.

use std::hash::{DefaultHasher, Hash, Hasher};

use inquest_symex_runner::{ExecutionTrace, ExprId, Op, Stream};

use super::bits::{float, float_bits, mask, signed};
use super::constraint::Constraint;
use super::distance::{DistanceMeter, MAX_DISTANCE, Metric};
use super::path::{Span, mix};

/// Simplification tries to restore the old values of at most this many changed variables.
const MAX_RESTORED: usize = 64;

pub(super) struct Query {
    pub graph: ExecutionTrace,
    /// For each node, the node of the path that it was copied from.
    pub sources: Vec<ExprId>,
    pub leaves: Vec<Leaf>,
    /// The nodes that are computed from the leaves, in order.
    pub steps: Vec<ExprId>,
    /// The goal's constraints, followed by the path constraints that lead to the goal.
    pub constraints: Vec<Constraint>,
    /// How many of the constraints make up the goal.
    pub goal_count: usize,
    /// The path's black-box calls that the goal depends on, and whose terms were pinned to their concrete values.
    pub pinned_calls: Vec<u32>,
    /// For each node, whether it is exact: no input-dependent part of it was replaced by a constant.
    pub is_exact: Vec<bool>,
    /// The estimated cost of the list entries that one evaluation reads.
    pub listed: usize,
}

/// One variable of a query.
pub(super) struct Leaf {
    pub node: ExprId,
    pub origin: Origin,
    /// The highest value that the leaf may take.
    pub maximum: u64,
}

/// What a variable stands for in the input.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    Byte(Stream, usize),
    Length(Stream),
    ArgCount,
    /// The value of a numeral.
    Number(Span, Notation),
    StringLength(Span),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Notation {
    Decimal,
    Hexadecimal,
    Octal,
    Float,
    /// A character in UTF-8.
    Character,
}

/// A value for each node of a query.
pub(super) type Values = Vec<u64>;

impl Leaf {
    pub(super) fn is_float(&self) -> bool {
        matches!(self.origin, Origin::Number(_, Notation::Float))
    }
}

impl Query {
    pub(super) fn concrete_values(&self) -> Values {
        self.graph.nodes.iter().map(|node| node.value).collect()
    }

    pub(super) fn width(&self, id: ExprId) -> u8 {
        self.graph.node(id).width
    }

    pub(super) fn has_text(&self) -> bool {
        self.leaves.iter().any(|leaf| matches!(leaf.origin, Origin::Number(..) | Origin::StringLength(_)))
    }

    pub(super) fn has_floats(&self) -> bool {
        self.steps.iter().any(|id| reads_floats(self.graph.node(*id).op))
    }

    /// Recomputes one node, unless it is a black-box term.
    pub(super) fn compute(&self, id: ExprId, values: &mut Values) {
        if let Some(value) = self.graph.evaluate(id, |child| values[child as usize]) {
            values[id as usize] = value;
        }
    }

    /// Computes everything from the leaves.
    pub(super) fn evaluate(&self, values: &mut Values) {
        self.steps.iter().for_each(|id| self.compute(*id, values));
    }

    /// Returns the first constraint that the evaluated values violate.
    pub(super) fn broken(&self, values: &Values) -> Option<&Constraint> {
        self.constraints.iter().find(|it| !it.allowed.contains(values[it.expr as usize]))
    }

    pub(super) fn is_solved_by(&self, values: &mut Values) -> bool {
        self.evaluate(values);
        self.broken(values).is_none()
    }

    /// Assigns one value to each leaf, and evaluates all other nodes.
    pub(super) fn assign(&self, leaves: &[u64]) -> Values {
        let mut values = self.concrete_values();
        self.leaves
            .iter()
            .zip(leaves)
            .for_each(|(leaf, value)| values[leaf.node as usize] = leaf.maximum.min(*value));
        self.evaluate(&mut values);
        values
    }

    /// Returns a hash that is equal for two queries that pose the same problem, even at different input positions.
    pub(super) fn fingerprint(&self) -> u64 {
        let nodes = self.graph.nodes.iter().fold(0, |hash, node| {
            let rest =
                if node.op == Op::Const { node.value } else { u64::from(node.b) << 32 | u64::from(node.c) };
            mix(mix(hash, u64::from(node.a) << 16 | (node.op as u64) << 8 | u64::from(node.width)), rest)
        });
        let lists = self.graph.lists.iter().fold(nodes, |hash, entry| mix(hash, (*entry).into()));
        let mut hasher = DefaultHasher::new();
        (self.leaves.iter().fold(lists, |hash, leaf| mix(hash, leaf.maximum)), &self.constraints)
            .hash(&mut hasher);
        hasher.finish()
    }

    /// Simplifies a solution: restores old values where possible, and prefers numbers that are short as text.
    pub(super) fn simplify(&self, values: &mut Values) {
        let concrete = |leaf: &Leaf| self.graph.node(leaf.node).value;
        let changed: Vec<&Leaf> =
            self.leaves.iter().filter(|it| values[it.node as usize] != concrete(it)).collect();
        for leaf in changed.into_iter().take(MAX_RESTORED) {
            let (found, width) = (values[leaf.node as usize], self.width(leaf.node));
            let mut plainer = vec![concrete(leaf)];
            if leaf.is_float() {
                let rounded =
                    (0..17).filter_map(|digits| format!("{:.digits$e}", float(found, width)).parse().ok());
                plainer.extend([1.0, 0.0].into_iter().chain(rounded).map(|it| float_bits(it, width)));
            } else if matches!(leaf.origin, Origin::Number(..)) {
                let narrowed = |bits| [found & mask(bits), signed(found, bits) as u64 & mask(width)];
                plainer.extend([8, 16, 32].into_iter().flat_map(narrowed));
            }
            let is_plainer = plainer.into_iter().filter(|value| *value <= leaf.maximum).any(|value| {
                values[leaf.node as usize] = value;
                self.is_solved_by(values)
            });
            if !is_plainer {
                values[leaf.node as usize] = found;
            }
        }
        self.evaluate(values);
    }

    /// Returns the distance of evaluated values from a solution, which is zero for a solution. Violating the path costs
    /// more than any distance from the goal, so a search stays on the path.
    pub(super) fn distance(&self, values: &Values, metric: Metric) -> f64 {
        let meter = DistanceMeter { graph: &self.graph, value: |id| values[id as usize], metric };
        let gaps = self.constraints.iter().map(|constraint| meter.distance(constraint)).enumerate();
        gaps.map(|(index, gap)| if index < self.goal_count || gap == 0.0 { gap } else { gap + MAX_DISTANCE })
            .sum()
    }

    /// Like [`Self::distance`], but the goal outweighs path constraints that involve several variables. If every step
    /// towards the goal breaks a checksum, the search can then reach the goal first and repair the checksum afterwards.
    pub(super) fn distance_goal_first(&self, values: &Values, metric: Metric, is_narrow: &[bool]) -> f64 {
        let meter = DistanceMeter { graph: &self.graph, value: |id| values[id as usize], metric };
        let weigh = |(index, constraint): (usize, &Constraint)| match meter.distance(constraint) {
            0.0 => 0.0,
            gap if index < self.goal_count => (gap + 1.0) * MAX_DISTANCE,
            gap if is_narrow[constraint.expr as usize] => (gap + MAX_DISTANCE) * MAX_DISTANCE,
            gap => gap,
        };
        self.constraints.iter().enumerate().map(weigh).sum()
    }

    /// For each node, whether it depends on one variable at most.
    pub(super) fn narrow_nodes(&self) -> Vec<bool> {
        const SEVERAL: ExprId = ExprId::MAX;
        let mut variable = vec![0; self.graph.nodes.len()];
        self.leaves.iter().for_each(|leaf| variable[leaf.node as usize] = leaf.node);
        for id in &self.steps {
            let of_children = self.graph.dependencies(*id).map(|child| variable[child as usize]);
            let only = of_children.filter(|it| *it != 0).reduce(|a, b| if a == b { a } else { SEVERAL });
            variable[*id as usize] = only.unwrap_or(0);
        }
        variable.into_iter().map(|it| it != SEVERAL).collect()
    }

    pub(super) fn goal_distance(&self, values: &Values) -> f64 {
        let meter =
            DistanceMeter { graph: &self.graph, value: |id| values[id as usize], metric: Metric::Numeric };
        self.constraints[..self.goal_count].iter().map(|constraint| meter.distance(constraint)).sum()
    }
}

pub(super) fn reads_floats(op: Op) -> bool {
    use Op::*;
    matches!(op, FAdd | FSub | FMul | FDiv | FCmp | FpToSi | FpToUi | FpResize)
}
