//! One side's run.

mod guards;
mod lending;

use pcmap_sass::Class;
use pcmap_sass::flow::Block;

use self::guards::{End, Test};
pub use self::lending::{Counterpart, Lender};
use super::detour::Detour;
use super::evaluate::{address_of, evaluate};
use super::paths::Paths;
use super::prints::{Prints, Trust, address_print, print};
use crate::recover::align::graph::sample::Word;
use crate::recover::align::graph::{Formula, Graph, Input, Operation};

#[derive(Debug, Default)]
pub struct Run {
    pub prints: Vec<Prints>,
    pub paths: Paths,
    /// For each node, with its guard.
    pub path_of: Vec<u32>,
    /// For each node: whether the other side may well lack it, as a slow path or as what ptxas folds.
    pub is_idle: Vec<bool>,
    is_folded: Vec<bool>,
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
    pub is_vouched_for: Vec<bool>,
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
            is_idle: vec![false; count],
            is_folded: vec![false; count],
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

    pub fn run(&mut self, graph: &Graph, lender: Option<&Lender>) {
        let mut detours = vec![Detour::default(); graph.nodes.len()];
        let mut ends: Vec<End> = Vec::with_capacity(graph.flow.blocks.len());
        let mut operands = Operands::default();
        self.paths = Paths::new();
        for (id, block) in graph.flow.blocks.iter_enumerated() {
            let mut start: Option<(Detour, u32)> = None;
            for &from in block.predecessors.iter().filter(|from| from.index() < ends.len()) {
                let (detour, path) = self.cross(graph, [from, id], ends[from.index()]);
                start = Some(start.map_or((detour, path), |it| {
                    (it.0.shorter(detour), self.paths.joined(it.1, path))
                }));
            }
            let ((detour, path), mut guard) = (start.unwrap_or_default(), Test::default());
            for at in block.positions() {
                let operation = &graph.operations[at as usize];
                guard = self.guard_of(graph, at, detour, &detours).unwrap_or_default();
                let is_guarded = operation.guard.is_some() && operation.class != Class::Branch;
                detours[at as usize] = guard.detour(detour, !is_guarded || guard.holds);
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
                self.is_folded[at as usize] = self.folds(graph, at);
                self.is_idle[at as usize] = self.is_folded[at as usize]
                    || detours[at as usize].is_barred()
                    || operation.class == Class::Branch && guard.is_folded;
            }
            ends.push(End { detour, path, guard });
        }
    }

    fn gather(&self, graph: &Graph, at: u32, detours: &[Detour], operands: &mut Operands) {
        let Operands { words, data, compared, tests, trust } = operands;
        words.clear();
        words.resize(graph.operations[at as usize].reads.len(), Word::default());
        data.clear();
        (*trust, *compared, *tests) = (Trust::Own, 0, 0);
        for writers in graph.inputs.of(at).chunk_by(|a, b| a.read == b.read) {
            let input = detours[at as usize].reaching(writers.iter(), at, detours);
            // Out of bounds, all that a guarded load feeds would be the same constant.
            let is_load =
                |it: &&Input| it.writer < at && graph.node(it.writer).class == Class::Load;
            let is_masked = writers.len() > 1 && input.is_some_and(|it| self.word(it).inputs == 0);
            let input = writers.iter().filter(|_| is_masked).rfind(is_load).copied().or(input);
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
            _ => {
                let bounds = match &operation.formula {
                    Formula::Real(real) if operands.compared != 0 => real.bounds(&operands.words),
                    _ => 0,
                };
                operands.tests.wrapping_add(operands.compared).wrapping_add(bounds)
            }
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
