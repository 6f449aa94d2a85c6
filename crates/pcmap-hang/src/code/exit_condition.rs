//! What ends a poll, as a formula in the word that it reads.

use pcmap_sass::flow::BlockId;
use pcmap_sass::values::{Operator, Source, Test, Thread, Value};
use pcmap_sass::{Decoded, Flow, LaneExchange, Offset, Register};

use super::operations::{Operation, access_size};
use super::section::Section;
use crate::report::{Comparison, Needs};

#[derive(Clone, Debug)]
pub struct ExitCondition {
    /// 1 if the wait is over. Each register, as it is at the read, is a [`Source::Entry`].
    test: Value,
    /// The registers that get the word, lowest first.
    word: Vec<Register>,
    bits: u32,
    /// It compares the word's top bit with another's, so that bit is no sign.
    is_toggle: bool,
}

impl ExitCondition {
    /// Follows one round of the loop of `blocks`, from its `read` to the first test of the result.
    pub(super) fn of(section: &Section, blocks: &[BlockId], read: &Decoded) -> Option<Self> {
        let size = access_size(read);
        let word = Vec::from_iter(read.writes().iter().filter(|it| !it.is_predicate()));
        (read.scalar_access().is_some() && size <= 8 && !word.is_empty()).then_some(())?;
        let mut thread = Thread::default();
        Register::all().for_each(|it| thread.set(it, Value::Source(Source::Entry(it))));
        if let Some(guard) = read.guard() {
            thread.set(guard.register()?, Value::Known((!guard.is_negated).into()));
        }
        let is_read = |source: &Source| matches!(source, Source::Entry(it) if word.contains(it));
        let tests_word = |value: &Value| value.sources().any(is_read);
        let found = |test: Value| {
            let is_toggle = test.nodes().any(|it| operator_of(it) == Some(Operator::Xor));
            Some(Self { test, word: word.clone(), bits: 8 * size as u32, is_toggle })
        };

        let mut block = section.flow.block_at(read.offset)?;
        let (mut after, mut seen) = (Some(read.offset), Vec::new());
        loop {
            let mut takes = Value::Known(1);
            for instruction in section.instructions_of(block) {
                if after.is_some_and(|after| instruction.offset <= after) {
                    continue;
                }
                (instruction.offset != read.offset).then_some(())?;
                takes = thread.takes(instruction);
                // The loop's work is predicated on what it read.
                let writes =
                    matches!(Operation::of(instruction), Operation::Store | Operation::Atomic(_));
                if writes && tests_word(&takes) {
                    return found(takes);
                }
                step(&mut thread, instruction);
            }
            let node = &section.flow.blocks[block];
            let stays = |next: &BlockId| blocks.binary_search(next).is_ok();
            let falls_to =
                |next: &BlockId| section.flow.blocks[*next].range.start == node.range.end;
            let inside = Vec::from_iter(node.successors.iter().copied().filter(stays));
            let is_branch = section.at(node.last())?.flow() != Flow::Next;
            if is_branch && tests_word(&takes) {
                // Of two ways that stay, the shorter is the wait's own.
                let back = inside.iter().find(|&&next| next <= block).or(inside.first())?;
                if inside.len() == 1 || *back <= block {
                    return found(if falls_to(back) { takes } else { negated(takes) });
                }
            }
            seen.push(block);
            let is_open = |next: &&BlockId| {
                takes.known().is_none_or(|it| !is_branch || (it == 0) == falls_to(next))
            };
            let is_start = |next: BlockId| section.flow.block_at(read.offset) == Some(next);
            // A branch that skips some of the round, such as its check for a timeout, is taken.
            block =
                *inside.iter().filter(is_open).rfind(|&&it| !seen.contains(&it) || is_start(it))?;
            after = None;
        }
    }

    /// What it takes from outside, besides the word.
    pub fn inputs(&self) -> impl Iterator<Item = &Source> {
        self.test.sources().filter(|source| self.part_of_word(source).is_none())
    }

    fn part_of_word(&self, source: &Source) -> Option<usize> {
        self.word.iter().position(|&register| *source == Source::Entry(register))
    }

    /// For one thread, whose inputs `number_of` gives.
    #[must_use]
    pub fn with(&self, number_of: impl Fn(&Source) -> Option<u32>) -> Self {
        let input =
            |source: &Source| number_of(source).filter(|_| self.part_of_word(source).is_none());
        Self { test: self.test.substitute(&input), word: self.word.clone(), ..*self }
    }

    /// `None` if that depends on something that is not known.
    pub fn is_met_by(&self, word: u64) -> Option<bool> {
        let part = |source: &Source| Some((word >> (32 * self.part_of_word(source)?)) as u32);
        self.test.substitute(&part).known().map(|met| met != 0)
    }

    /// The condition as one comparison, if it is one. The formula may hold sums, carries and two
    /// halves, so it is probed rather than taken apart.
    pub fn needs(&self) -> Option<Needs> {
        let orders = self.test.nodes().filter_map(operator_of).any(|it| {
            matches!(it, Operator::Compare { test, .. } if !matches!(test, Test::Equal | Test::NotEqual))
        });
        let mut constants = Vec::from_iter(self.test.nodes().filter_map(Value::known).chain([0]));
        constants.sort_unstable();
        constants.dedup();
        constants.truncate(16);
        let most = u64::MAX >> (64 - self.bits);
        let highs = if self.bits > 32 { &constants[..] } else { &[0] };
        let wide =
            |&high: &u32| constants.iter().map(move |&low| u64::from(high) << 32 | u64::from(low));
        let named = Vec::from_iter(highs.iter().flat_map(wide).map(|number| number & most));
        let threshold = || self.threshold(most, &named);
        orders.then(threshold).flatten().or_else(|| self.equality(most, &named))
    }

    fn passes(&self, word: u64) -> bool {
        self.is_met_by(word) == Some(true)
    }

    /// Numbers at all distances from one.
    fn probes(&self, around: u64) -> impl Iterator<Item = u64> {
        let steps = (0..self.bits - 1).map(|bit| 1 << bit).chain([3]);
        steps.flat_map(move |step| [around.wrapping_add(step), around.wrapping_sub(step)])
    }

    fn equality(&self, most: u64, named: &[u64]) -> Option<Needs> {
        let differences = named
            .iter()
            .take(16)
            .flat_map(|a| named.iter().take(16).map(move |b| a.wrapping_sub(*b)));
        let mut candidates = named.iter().copied().chain(differences).map(|it| it & most);
        let value = candidates.find(|&value| {
            let passes = self.passes(value);
            self.probes(value).all(|other| self.passes(other & most) != passes)
        })?;
        let test = if self.passes(value) { Comparison::Eq } else { Comparison::Ne };
        Some(Needs { test, value: Offset(value) })
    }

    fn threshold(&self, most: u64, named: &[u64]) -> Option<Needs> {
        let (at_zero, half) = (self.passes(0), most / 2);
        let differs = |word: u64| self.passes(word) != at_zero;
        // A counter is below half the range whether it is signed, unsigned or wraps around.
        let (mut low, mut high) = if differs(half) { (0, half) } else { (half, most) };
        differs(high).then_some(())?;
        let range = low..=high;
        while high - low > 1 {
            let middle = low + (high - low) / 2;
            *(if differs(middle) { &mut high } else { &mut low }) = middle;
        }
        let mut probes = self.probes(high).filter(|probe| range.contains(probe));
        probes.all(|probe| differs(probe) == (probe >= high)).then_some(())?;
        let (test, value) = match (at_zero, named.contains(&low) && !named.contains(&high)) {
            (true, _) if low == half && !self.is_toggle => (Comparison::Ge, 0),
            (false, _) if low == half && !self.is_toggle => (Comparison::Lt, 0),
            (true, true) => (Comparison::Le, low),
            (true, false) => (Comparison::Lt, high),
            (false, true) => (Comparison::Gt, low),
            (false, false) => (Comparison::Ge, high),
        };
        Some(Needs { test, value: Offset(value) })
    }
}

fn operator_of(value: &Value) -> Option<Operator> {
    match value {
        Value::Expression(expression) => Some(expression.operator),
        _ => None,
    }
}

fn negated(test: Value) -> Value {
    Operator::Compare { test: Test::Equal, is_signed: false }.apply([test, Value::Known(0)])
}

/// Lanes that poll together are taken to have read the same.
fn step(thread: &mut Thread, instruction: &Decoded) {
    let passed_on = instruction.lane_exchange().and_then(|(result, exchange)| match exchange {
        LaneExchange::Shuffle { value, .. } => Some((result, thread.get(value).clone())),
        LaneExchange::Vote { test, .. } => {
            let value = thread.get(test.register()?).clone();
            Some((result, if test.is_negated { negated(value) } else { value }))
        }
        LaneExchange::Elect => None,
    });
    if instruction.flow() == Flow::Next {
        thread.step(instruction, &|_| None);
    }
    if let Some((result, value)) = passed_on {
        thread.set(result, value);
    }
}
