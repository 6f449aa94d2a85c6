//! One side's run.

use pcmap_sass::Class;
use pcmap_sass::flow::Block;

use super::evaluate::{address_of, evaluate, load};
use super::index::Index;
use super::paths::{Condition, Paths};
use crate::recover::align::graph::residue::SIGN;
use crate::recover::align::graph::sample::{Word, mix};
use crate::recover::align::graph::{Formula, Graph, Input, Operation};

/// What a value of the target rests on, best first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    /// The launch alone.
    #[default]
    Own,
    /// A match of some earlier node, which may be wrong.
    Borrowed,
    /// A result that the reference does not have. That nothing equals it then means little.
    Blind,
}

/// Fingerprints of one node's first values. Constants and predicates have none, which is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Prints {
    pub results: [u32; 4],
    pub operands: [u32; 8],
    pub address: u32,
    /// Of what its predicate tests: the one that it writes, or else that it branches or selects by.
    pub test: u32,
    pub trust: Trust,
}

#[derive(Debug)]
pub struct Run {
    pub prints: Vec<Prints>,
    pub paths: Paths,
    /// For each node, with its guard.
    pub path_of: Vec<u32>,
    /// What each node leaves for its readers, from its entry in `starts` on.
    words: Vec<Word>,
    starts: Vec<u32>,
    trusts: Vec<Trust>,
    addresses: Vec<Word>,
    /// What each node worked out itself, and from which operands, for the next run to reuse.
    own_words: Vec<Word>,
    own: Vec<Option<(u64, bool)>>,
    /// For each block: whether it is the slow path of a division or a root.
    is_slow: Vec<bool>,
    /// For each node: whether its own result has led to one that the reference has.
    is_vouched_for: Vec<bool>,
}

/// A node's match if that is likely, and whether the node gives that match's final result.
pub type Counterpart<'a> = &'a dyn Fn(u32) -> Option<(u32, bool)>;

/// What the target's run borrows from.
pub struct Lender<'a> {
    pub graph: &'a Graph,
    pub run: &'a Run,
    pub results: &'a Index,
    pub addresses: &'a Index,
    pub counterpart: Counterpart<'a>,
}

fn print(word: Word) -> u32 {
    // Many small numbers are equal by chance, but seldom come from the same inputs too.
    let is_small = word.number.cast_signed().unsigned_abs() < 1 << 16;
    let salt = if is_small { mix(word.inputs) } else { 0 };
    // SASS has the negation of a float in the instruction that reads it.
    if word.inputs == 0 { 0 } else { mix(word.number & !SIGN ^ salt) | 1 }
}

fn address_print(address: Word) -> u32 {
    print(Word::derived(address.number, address.inputs))
}

/// The operands of the node that is being run.
#[derive(Default)]
struct Operands {
    words: Vec<Word>,
    /// Those that are no predicates.
    data: Vec<Word>,
    /// The sum of their fingerprints, with a masked value's in place of what the mask leaves of it.
    /// SASS tests such bits in the instruction that masks them.
    compared: u32,
    /// The sum of what its predicates test.
    tests: u32,
    trust: Trust,
}

/// A guard, as the sample thread finds it.
#[derive(Clone, Copy, Default)]
struct Test {
    holds: bool,
    is_arbitrary: bool,
    print: u32,
}

impl Test {
    fn condition(self, is_followed: bool) -> Condition {
        Condition::new(self.print, (!self.is_arbitrary).then_some(is_followed))
    }
}

/// How a block was reached, and the guard of its last node.
#[derive(Clone, Copy)]
struct End {
    detour: u32,
    path: u32,
    guard: Test,
}

impl Run {
    pub fn new(graph: &Graph) -> Self {
        let mut starts = vec![0];
        for operation in &graph.operations {
            starts.push(starts[starts.len() - 1] + operation.writes.len() as u32);
        }
        let (count, words) =
            (graph.nodes.len(), vec![Word::default(); starts[graph.nodes.len()] as usize]);
        let is_slow = |block: &Block<u32>| {
            block.positions().any(|at| graph.operations[at as usize].is_slow_path)
        };
        Self {
            is_slow: graph.flow.blocks.iter().map(is_slow).collect(),
            is_vouched_for: vec![false; count],
            prints: vec![Prints::default(); count],
            paths: Paths::new(),
            path_of: vec![0; count],
            own_words: words.clone(),
            words,
            starts,
            trusts: vec![Trust::Own; count],
            addresses: vec![Word::default(); count],
            own: vec![None; count],
        }
    }

    fn span(&self, node: u32) -> std::ops::Range<usize> {
        self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize
    }

    fn word(&self, input: Input) -> Word {
        self.words[self.span(input.writer).start + usize::from(input.word)]
    }

    /// A *detour* counts the branches and guards that a thread must disobey to run a node.
    pub fn run(&mut self, graph: &Graph, lender: Option<&Lender>) {
        let mut detours = vec![0u32; graph.nodes.len()];
        let mut ends: Vec<End> = Vec::with_capacity(graph.flow.blocks.len());
        let mut operands = Operands::default();
        self.paths = Paths::new();
        for (id, block) in graph.flow.blocks.iter_enumerated() {
            let mut start: Option<(u32, u32)> = None;
            for &from in block.predecessors.iter().filter(|from| from.index() < ends.len()) {
                let End { mut detour, mut path, guard } = ends[from.index()];
                let last = &graph.operations[graph.flow.blocks[from].last() as usize];
                if graph.flow.blocks[from].successors.iter().any(|it| self.is_slow[it.index()]) {
                    // PTX has no such branch.
                    detour += u32::from(self.is_slow[id.index()]);
                } else if last.class == Class::Branch {
                    let is_followed =
                        (last.jumps.first() == Some(&block.range.start)) == guard.holds;
                    detour += u32::from(!is_followed);
                    // Leaving a loop says nothing of the code after it.
                    let repeats =
                        last.jumps.first().is_some_and(|&to| to <= graph.flow.blocks[from].last());
                    if !repeats {
                        path = self.paths.extended(path, guard.condition(is_followed));
                    }
                }
                start = Some(start.map_or((detour, path), |it| {
                    (it.0.min(detour), self.paths.joined(it.1, path))
                }));
            }
            let ((detour, path), mut guard) = (start.unwrap_or_default(), Test::default());
            for at in block.positions() {
                let operation = &graph.operations[at as usize];
                guard = self.guard_of(graph, at, detour, &detours).unwrap_or_default();
                let is_guarded = operation.guard.is_some() && operation.class != Class::Branch;
                detours[at as usize] = detour + u32::from(is_guarded && !guard.holds);
                self.path_of[at as usize] = if is_guarded {
                    self.paths.extended(path, guard.condition(guard.holds))
                } else {
                    path
                };
                self.gather(graph, at, &detours, &mut operands);
                if operation.class == Class::Branch && operands.tests == 0 {
                    operands.tests = guard.print;
                }
                self.step(at, operation, &operands, lender);
            }
            ends.push(End { detour, path, guard });
        }
    }

    /// The steps towards a result that the reference has were right, though it lacks them. They
    /// must not borrow.
    pub fn vouch(&mut self, graph: &Graph, known: &Index) {
        self.is_vouched_for.fill(false);
        for at in (0..graph.size()).rev() {
            let is_real = matches!(graph.operations[at as usize].formula, Formula::Real(_));
            let is_known = || known.find(self.prints[at as usize].results[0]).is_some();
            let is_own = self.words[self.span(at)] == self.own_words[self.span(at)];
            let is_vouched_for = &mut self.is_vouched_for[at as usize];
            *is_vouched_for = is_own && (*is_vouched_for || is_real && is_known());
            if *is_vouched_for && is_real {
                let producers = graph.node(at).producers.iter().filter(|&&it| it < at);
                producers.for_each(|&it| self.is_vouched_for[it as usize] = true);
            }
        }
    }

    fn guard_of(&self, graph: &Graph, at: u32, detour: u32, detours: &[u32]) -> Option<Test> {
        let is_negated = graph.operations[at as usize].guard?.is_negated;
        let input =
            reaching(graph.inputs.of(at).iter().filter(|it| it.is_guard()), at, detour, detours)?;
        let (word, print) = (self.word(input), self.prints[input.writer as usize].test);
        Some(Test {
            holds: (word.number == 0) == is_negated,
            is_arbitrary: word.is_arbitrary(),
            print,
        })
    }

    fn gather(&self, graph: &Graph, at: u32, detours: &[u32], operands: &mut Operands) {
        let Operands { words, data, compared, tests, trust } = operands;
        words.clear();
        words.resize(graph.operations[at as usize].reads.len(), Word::default());
        data.clear();
        (*trust, *compared, *tests) = (Trust::Own, 0, 0);
        for writers in graph.inputs.of(at).chunk_by(|a, b| a.read == b.read) {
            let input = reaching(writers.iter(), at, detours[at as usize], detours);
            let Some(input) = input.filter(|input| !input.is_guard()) else { continue };
            let word = self.word(input);
            words[usize::from(input.read)] = word;
            *trust = self.trusts[input.writer as usize].max(*trust);
            if usize::from(input.word) < graph.operations[input.writer as usize].data_words() {
                data.extend((word.inputs != 0).then_some(word));
                *compared =
                    compared.wrapping_add(match graph.operations[input.writer as usize].class {
                        Class::Logic if input.word == 0 => {
                            self.prints[input.writer as usize].operands[0]
                        }
                        Class::Logic => 0,
                        _ => print(word),
                    });
            } else {
                *tests = tests.wrapping_add(self.prints[input.writer as usize].test);
            }
        }
        for &word in graph.operations[at as usize].banked.iter().filter(|word| word.inputs != 0) {
            data.push(word);
            *compared = compared.wrapping_add(print(word));
        }
    }

    fn step(
        &mut self,
        at: u32,
        operation: &Operation,
        operands: &Operands,
        lender: Option<&Lender>,
    ) {
        let (node, span, data_words) = (at as usize, self.span(at), operation.data_words());
        let address = address_of(operation, &operands.words);
        let key = operands.words.iter().fold(0, |key: u64, word| {
            (key.rotate_left(23) ^ u64::from(word.number) << 32 ^ u64::from(word.inputs))
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        });
        let is_worked_out = match self.own[node] {
            Some((known, is_worked_out)) if known == key => is_worked_out,
            _ => evaluate(
                operation,
                &operands.words,
                &operands.data,
                address,
                &mut self.own_words[span.clone()],
            ),
        };
        self.own[node] = Some((key, is_worked_out));
        self.words[span.clone()].copy_from_slice(&self.own_words[span.clone()]);
        self.addresses[node] = address.unwrap_or_default();

        let mut prints = Prints {
            address: address.map_or(0, address_print),
            trust: operands.trust,
            ..Prints::default()
        };
        let results = &self.words[span.clone()][..data_words];
        prints.results.iter_mut().zip(results).for_each(|(slot, &word)| *slot = print(word));
        prints
            .operands
            .iter_mut()
            .zip(&operands.data)
            .for_each(|(slot, &word)| *slot = print(word));
        // A sum is the same however a comparison is split, and however tests are combined.
        prints.test = match operation.class {
            _ if operation.predicates == 0 => operands.tests,
            // A carry.
            Class::Add | Class::Multiply => 0,
            Class::Logic => operands.tests.wrapping_add(prints.operands[0]),
            _ => operands.tests.wrapping_add(operands.compared).wrapping_add(
                match &operation.formula {
                    Formula::Real(real) if operands.compared != 0 => real.bounds(&operands.words),
                    _ => 0,
                },
            ),
        };
        self.prints[node] = prints;

        let Some(lender) = lender else { return };
        let is_known = match operation.formula {
            Formula::Load { .. } => lender.addresses.find(prints.address).is_some(),
            _ if is_worked_out && operands.trust < Trust::Blind => true,
            Formula::Real(_) if self.is_vouched_for[node] => true,
            _ => prints.results.iter().any(|&print| lender.results.find(print).is_some()),
        };
        self.trusts[node] = if is_known {
            operands.trust.min(Trust::Borrowed)
        } else if lender.lend(at, operation, is_worked_out, &mut self.words[span][..data_words]) {
            Trust::Borrowed
        } else {
            Trust::Blind
        };
    }
}

impl Lender<'_> {
    /// Returns whether it did.
    fn lend(
        &self,
        at: u32,
        operation: &Operation,
        is_worked_out: bool,
        results: &mut [Word],
    ) -> bool {
        let Some((column, is_final)) = (self.counterpart)(at) else { return false };
        let theirs = &self.graph.operations[column as usize];
        let words = &self.run.words[self.run.span(column)][..theirs.data_words()];
        if let (Formula::Load { size }, Some(_)) = (&operation.formula, theirs.address) {
            // ptxas may have joined several loads, of which the match is the first.
            load(self.run.addresses[column as usize], *size, results);
            return true;
        }
        let fits =
            !words.is_empty() && is_final && (!is_worked_out || words.len() == results.len());
        results.iter_mut().zip(words).filter(|_| fits).for_each(|(ours, theirs)| *ours = *theirs);
        fits
    }
}

/// Of the writers before `at`, the latest that runs on the way there. That choice is the same
/// whether the code branches, is guarded or selects.
fn reaching<'a>(
    writers: impl Iterator<Item = &'a Input>,
    at: u32,
    detour: u32,
    detours: &[u32],
) -> Option<Input> {
    let earlier = writers.filter(|input| input.writer < at);
    earlier.min_by_key(|input| (detours[input.writer as usize].max(detour), !input.writer)).copied()
}
