//! The addresses that one instruction can touch, over all the rounds of its loops.
//!
//! An index that can't be bounded is taken to count up from 0, as an index into an array does.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Evaluator, Inputs, Node, NodeId, ValueGraph};
use crate::values::{Builtin, Operator, Test};

/// Nodes that an address may depend on and still be followed.
const MOST_NODES: usize = 1024;
/// Times that a value which a loop carries may grow before it counts as unbounded.
const MOST_GROWTH: u8 = 4;
const MOST_PASSES: usize = 40;
/// `mapa` puts another block's rank in the top byte of a shared address, with this selector.
pub(super) const WITH_RANK: u32 = 0x654;
/// A number this large is negative, or a mask that keeps a shared address.
const LARGE: u32 = 1 << 23;

/// `first`, and then every `stride` up to `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub first: u32,
    /// `None` if there is no telling.
    pub last: Option<u32>,
    /// 0 for a single number.
    pub stride: u32,
}

/// A block's rank in its cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rank {
    Own,
    /// The byte at this bit of a node.
    Byte {
        node: NodeId,
        shift: u32,
    },
    Unknown,
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Span {
    pub const ANY: Self = Self { first: 0, last: None, stride: 1 };

    pub fn only(number: u32) -> Self {
        Self { first: number, last: Some(number), stride: 0 }
    }

    fn up_to(last: u32) -> Self {
        Self { last: Some(last).filter(|&last| last < LARGE), ..Self::ANY }
    }

    pub fn single(self) -> Option<u32> {
        (self.stride == 0).then_some(self.first)
    }

    /// Whether `size` bytes at one of its addresses hold the byte at `address`.
    pub fn touches(self, size: u32, address: u32) -> bool {
        let distance = address.wrapping_sub(self.first);
        let length = self.last.map_or(i32::MAX as u32, |last| last.wrapping_sub(self.first));
        distance < length.saturating_add(size)
            && (self.stride == 0 || distance % self.stride < size)
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            first: self.first.wrapping_add(other.first),
            last: self.last.zip(other.last).map(|(a, b)| a.wrapping_add(b)),
            stride: gcd(self.stride, other.stride),
        }
    }

    fn times(self, factor: u32) -> Self {
        let fits = |number: u32| number.cast_signed().checked_mul(factor.cast_signed());
        match (self.single(), fits(self.first), fits(self.stride)) {
            (Some(number), ..) => Self::only(number.wrapping_mul(factor)),
            (_, Some(first), Some(stride @ 1..)) => Self {
                first: first.cast_unsigned(),
                last: self.last.and_then(fits).map(i32::cast_unsigned),
                stride: stride.cast_unsigned(),
            },
            _ => Self::ANY,
        }
    }

    /// The least that holds both.
    fn hull(self, other: Self) -> Self {
        let [a, b] = [self.first, other.first].map(u32::cast_signed);
        let greater = |(a, b): (u32, u32)| a.cast_signed().max(b.cast_signed()).cast_unsigned();
        Self {
            first: a.min(b).cast_unsigned(),
            last: self.last.zip(other.last).map(greater),
            stride: gcd(gcd(self.stride, other.stride), a.abs_diff(b)),
        }
    }

    fn at_most(self, bound: u32) -> Self {
        match self.stride != 0 && (self.first..LARGE).contains(&bound) {
            true => Self { last: Some(self.last.map_or(bound, |last| last.min(bound))), ..self },
            false => self,
        }
    }
}

impl ValueGraph {
    /// What a remote shared address has as its block's rank, and as its place in that block.
    fn mapped(&self, id: NodeId) -> Option<(NodeId, NodeId)> {
        match self.node(id) {
            Node::Apply(Operator::Permute, it) if self.known(it[2]) == Some(WITH_RANK) => {
                Some((it[0], it[1]))
            }
            _ => None,
        }
    }

    /// Which block of the cluster a shared address leads to.
    pub fn rank_in(&self, address: NodeId) -> Rank {
        let has_mask = |id: NodeId, is_it: fn(u32) -> bool| match self.node(id) {
            Node::Apply(Operator::And | Operator::Logic(_), it) => {
                it.iter().any(|&it| self.known(it).is_some_and(is_it))
            }
            _ => false,
        };
        let rank = |id: NodeId| match self.mapped(id) {
            Some((rank, _)) if matches!(self.node(rank), Node::Source(it) if it.builtin(self.sm) == Some(Builtin::ClusterRank)) => {
                None
            }
            Some((rank, _)) => Some(Rank::Byte { node: rank, shift: 0 }),
            None if has_mask(id, |mask| mask == (1 << 24) - 1) => {
                Some(Rank::Byte { node: address, shift: 24 })
            }
            // A pair of blocks reaches its first one by clearing a bit of the rank.
            None => has_mask(id, |mask| mask >> 20 == 0xfef).then_some(Rank::Unknown),
        };
        let parts = |id: NodeId| match self.node(id) {
            _ if rank(id).is_some() => SmallVec::new(),
            Node::Apply(Operator::Add | Operator::Or, terms) => terms.clone(),
            Node::Apply(Operator::Select, operands) => operands[1..].into(),
            Node::Join { inputs, .. } => inputs[..].into(),
            _ => SmallVec::new(),
        };
        let Some(slice) = self.slice(&[address], MOST_NODES, parts) else { return Rank::Unknown };
        let agreed = |a, b| if a == b { a } else { Rank::Unknown };
        slice.into_iter().filter_map(rank).reduce(agreed).unwrap_or(Rank::Own)
    }

    /// The most that one arm of a choice can be, if the test is what makes a counter wrap around.
    fn bound_of_arm(&self, test: NodeId, arm: NodeId, is_if_true: bool) -> Option<u32> {
        let Node::Apply(Operator::Compare { test, .. }, compared) = self.node(test) else {
            return None;
        };
        let limit = self.known(compared[1])?;
        let most = match if is_if_true { *test } else { test.negated() } {
            Test::NotEqual | Test::Less => limit.checked_sub(1)?,
            Test::LessOrEqual => limit,
            _ => return None,
        };
        match self.node(arm) {
            _ if arm == compared[0] => Some(most),
            Node::Apply(Operator::Add, terms) if terms.len() == 2 && terms[0] == compared[0] => {
                most.checked_add(self.known(terms[1])?)
            }
            _ => None,
        }
    }

    fn is_subtracted(&self, term: NodeId) -> bool {
        let is_negative = |&it: &NodeId| self.known(it).is_some_and(|it| it.cast_signed() < 0);
        match self.node(term) {
            Node::Apply(Operator::Not, _) => true,
            Node::Apply(Operator::Multiply, factors) => factors.iter().any(is_negative),
            Node::Apply(Operator::ShiftLeft, operands) => self.is_subtracted(operands[0]),
            _ => false,
        }
    }

    /// `x - n * (x / n)`, perhaps scaled and with an array's address folded into `x`.
    fn remainder(&self, terms: &[NodeId], spans: &[Span]) -> Option<Span> {
        let divides =
            |it: &NodeId| matches!(self.node(*it), Node::Apply(Operator::MultiplyHigh { .. }, _));
        let modulus = |&term: &NodeId| match self.node(term) {
            Node::Apply(Operator::Multiply, it) => {
                let shallow =
                    |id| if divides(&id) { SmallVec::new() } else { self.node(id).operands() };
                self.slice(&it[..1], 64, shallow)?.iter().any(divides).then_some(())?;
                Some(self.known(it[1])?.wrapping_neg()).filter(|&modulus| modulus < LARGE)
            }
            _ => None,
        };
        let (index, modulus) =
            terms.iter().enumerate().find_map(|(index, it)| Some((index, modulus(it)?)))?;
        let others = spans.iter().enumerate().filter(|it| it.0 != index).map(|it| *it.1);
        let dividend = others.reduce(Span::plus)?;
        // A number that is small beside the modulus is a counter's start, and no address.
        let first =
            if dividend.first < modulus || dividend.first >= 1 << 31 { 0 } else { dividend.first };
        let stride = gcd(dividend.stride, modulus);
        Some(Span { first, last: Some(first + modulus - stride), stride })
    }

    /// `None` while an operand has no span yet.
    fn span_of(&self, id: NodeId, of: impl Fn(NodeId) -> Option<Span>) -> Option<Span> {
        let (operator, operands) = match self.node(id) {
            _ if self.mapped(id).is_some() => return of(self.mapped(id)?.1),
            Node::Join { inputs, .. } => {
                return inputs.iter().filter_map(|&it| of(it)).reduce(Span::hull);
            }
            &Node::Shuffle { value, .. } => return Some(of(value)?.hull(Span::ANY)),
            Node::Apply(operator, operands) => (*operator, operands),
            _ => return Some(Span::ANY),
        };
        if operator == Operator::Select {
            let arm = |index: usize| {
                let bound = self.bound_of_arm(operands[0], operands[index], index == 1);
                // Its first rounds don't show how far it gets.
                let reached = |span: Span, bound| {
                    Span { last: None, stride: span.stride.max(1), ..span }.at_most(bound)
                };
                of(operands[index]).map(|span| bound.map_or(span, |bound| reached(span, bound)))
            };
            return [1, 2].into_iter().filter_map(arm).reduce(Span::hull);
        }
        let spans: SmallVec<[Span; 3]> =
            operands.iter().map(|&it| of(it)).collect::<Option<_>>()?;
        let numbers: SmallVec<[_; 3]> = spans.iter().map(|span| span.single()).collect();
        if let Some(numbers) = numbers.iter().copied().collect::<Option<SmallVec<[_; 3]>>>() {
            return operator.evaluate(&numbers).map(Span::only);
        }
        let subtracts = || {
            operands
                .iter()
                .zip(&numbers)
                .any(|(&it, known)| known.is_none() && self.is_subtracted(it))
        };
        Some(match (operator, &numbers[..]) {
            (Operator::Add, _) if subtracts() => {
                self.remainder(operands, &spans).unwrap_or(Span::ANY)
            }
            (Operator::Add | Operator::Or, _) => spans.into_iter().reduce(Span::plus)?,
            (Operator::Multiply, &[None, Some(factor)]) => spans[0].times(factor),
            (Operator::Multiply, &[Some(factor), None]) => spans[1].times(factor),
            (Operator::ShiftLeft, &[None, Some(count @ ..31)]) => spans[0].times(1 << count),
            (Operator::ShiftRight { is_signed: false }, &[None, Some(count @ ..32)]) => {
                Span::up_to(spans[0].last.unwrap_or(u32::MAX) >> count)
            }
            (Operator::Min { .. }, &[None, Some(bound)]) => Span::up_to(bound),
            (Operator::Compare { .. }, _) => Span::up_to(1),
            (Operator::Xor, _) => match spans[0].last.zip(spans[1].last) {
                Some((a, b)) => Span::up_to(u32::MAX.unbounded_shr((a | b).leading_zeros())),
                None => Span::ANY,
            },
            (Operator::And | Operator::Logic(_), _) => {
                bitwise(operator, &spans).unwrap_or(Span::ANY)
            }
            _ => Span::ANY,
        })
    }
}

/// Of an operation on bits with one operand that is not known.
fn bitwise(operator: Operator, spans: &[Span]) -> Option<Span> {
    let mut open = spans.iter().filter(|span| span.single().is_none());
    let (&span, None) = (open.next()?, open.next()) else { return None };
    let with = |bits: u32| {
        operator.evaluate(&Vec::from_iter(spans.iter().map(|it| it.single().unwrap_or(bits))))
    };
    let (set, free) = (with(0)? & with(u32::MAX)?, with(0)? ^ with(u32::MAX)?);
    let stride = free & free.wrapping_neg();
    Some(match free {
        ..LARGE => Span { first: set, last: Some(set | free), stride },
        _ => Span {
            first: with(span.first)?,
            last: span.last.and_then(with),
            stride: if span.stride.is_multiple_of(stride) { span.stride } else { stride },
        },
    })
}

impl<I: Inputs> Evaluator<'_, I> {
    /// What a node can be for each of some `lanes`, with the lanes that share each span.
    pub fn spans(&mut self, id: NodeId, lanes: u32) -> SmallVec<[(Span, u32); 1]> {
        let graph = self.graph;
        let mut fixed = Vec::new();
        let operands = |id: NodeId| {
            let numbers = self.lanes(id);
            if numbers.mask(|it| it.is_some()) & lanes == lanes {
                fixed.push((id, numbers));
                return SmallVec::new();
            }
            match graph.node(id) {
                _ if graph.mapped(id).is_some() => {
                    graph.mapped(id).map(|it| it.1).into_iter().collect()
                }
                Node::Apply(Operator::Select, operands) => operands[1..].into(),
                Node::Apply(Operator::Compare { .. }, operands) => operands.clone(),
                node => node.operands(),
            }
        };
        let Some(slice) = graph.slice(&[id], MOST_NODES, operands) else {
            self.work += MOST_NODES;
            return [(Span::ANY, lanes)].into();
        };
        let mut found: SmallVec<[(Span, u32); 1]> = SmallVec::new();
        let mut left = lanes;
        while left != 0 {
            let lane = left.trailing_zeros();
            let alike = fixed.iter().fold(left, |alike, (_, numbers)| {
                alike & numbers.mask(|number| number == numbers.get(lane))
            });
            left &= !alike;
            self.work += slice.len();
            let known = fixed.iter().filter_map(|(id, it)| Some((*id, Span::only(it.get(lane)?))));
            found.push((solve(graph, &slice, known.collect(), id), alike));
        }
        found
    }
}

fn solve(
    graph: &ValueGraph,
    slice: &[NodeId],
    mut spans: HashMap<NodeId, Span>,
    wanted: NodeId,
) -> Span {
    let open = Vec::from_iter(slice.iter().copied().filter(|id| !spans.contains_key(id)));
    let mut growth: HashMap<NodeId, u8> = HashMap::default();
    for _ in 0..MOST_PASSES {
        let mut has_changed = false;
        for &id in &open {
            let Some(mut span) = graph.span_of(id, |it| spans.get(&it).copied()) else { continue };
            if let (Node::Join { .. }, Some(&before)) = (graph.node(id), spans.get(&id)) {
                span = span.hull(before);
                let times = growth.entry(id).or_default();
                *times += u8::from(span != before);
                if *times > MOST_GROWTH && span != before {
                    // One that counts down has no first.
                    span = if span.first == before.first {
                        Span { last: None, ..span }
                    } else {
                        Span::ANY
                    };
                    has_changed |= spans.insert(id, span) != Some(span);
                    continue;
                }
            }
            has_changed |= spans.insert(id, span) != Some(span);
        }
        if !has_changed {
            return spans.get(&wanted).copied().unwrap_or(Span::ANY);
        }
    }
    Span::ANY
}
