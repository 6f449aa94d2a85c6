//! How alike two nodes are before anything is matched: in class, in tokens and in dataflow.

use foldhash::HashMap;
use pcmap_sass::Class;
use smallvec::SmallVec;

use crate::io::threads;
use crate::recover::align::graph::{Graph, Neighbours, Node, Token};
use crate::recover::align::model::lexicon::{Kinship, Lexicon, Spelling, spelling};
use crate::recover::align::model::network::dot;

/// Real code has fewer on a side. Any more count as the first.
const MOST_SPELLINGS: usize = 512;

/// A random projection of the tokens that are upstream of a node in dataflow, or downstream.
type Sketch = [f32; 32];

/// What a node is compared by.
#[derive(Clone, Debug, Default)]
pub struct Fingerprint {
    /// Those that both sides have, each with a weight that falls as it gets commoner.
    pub tokens: SmallVec<[(Token, f32); 4]>,
    /// How many numbers and inputs it has that the other side has nowhere.
    pub unshared: f32,
    /// One bit for each of its producers' tokens, for operations that were fused.
    producer_tokens: u128,
    /// An index into its side's distinct spellings.
    spelling: u16,
    upstream: Sketch,
    downstream: Sketch,
}

/// By kind of token.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overlap {
    pub shared: [f32; Token::KINDS],
    pub target_only: [f32; Token::KINDS],
    pub reference_only: [f32; Token::KINDS],
    /// Target tokens that the reference node's producers have, and the reverse.
    pub fused: [f32; 2],
}

#[derive(Debug)]
pub struct Affinity {
    pub target: Vec<Fingerprint>,
    pub reference: Vec<Fingerprint>,
    /// For each shared token: the target's nodes that have it, and the reference's.
    pub occurrences: HashMap<Token, [Vec<u32>; 2]>,
    /// By the target's spelling, then the reference's.
    kinships: Vec<Vec<Kinship>>,
    /// For each spelling of the target: the few other classes that it most often comes from.
    related: Vec<SmallVec<[Class; 3]>>,
}

impl Affinity {
    pub fn new(target: &Graph, reference: &Graph, lexicon: &Lexicon) -> Self {
        let mut occurrences: HashMap<Token, [Vec<u32>; 2]> = HashMap::default();
        for (side, graph) in [target, reference].into_iter().enumerate() {
            for (at, node) in graph.nodes.iter().enumerate() {
                for &token in &node.tokens {
                    occurrences.entry(token).or_default()[side].push(at as u32);
                }
            }
        }
        occurrences.retain(|_, sides| sides.iter().all(|nodes| !nodes.is_empty()));
        let ((target, ours), (reference, theirs)) = threads::both(
            target.is_large(),
            || fingerprints(target, &occurrences),
            || fingerprints(reference, &occurrences),
        );
        let are_common: Vec<_> =
            theirs.iter().map(|it| lexicon.common_levels(it.0, false)).collect();
        let kinships_of = |&(ours, _): &(Spelling, Class)| {
            let is_common = lexicon.common_levels(ours, true);
            let pair = |(&(theirs, _), common): (&(Spelling, Class), &[bool; 3])| {
                lexicon.kinship(ours, theirs, std::array::from_fn(|at| is_common[at] && common[at]))
            };
            theirs.iter().zip(&are_common).map(pair).collect()
        };
        let kinships: Vec<Vec<_>> = ours.iter().map(kinships_of).collect();
        let related_to = |(&(_, own), kinships): (&(Spelling, Class), &Vec<Kinship>)| {
            let mut others: Vec<_> =
                kinships.iter().zip(&theirs).filter(|it| it.0.fit > 0.5).collect();
            others.sort_by(|a, b| b.0.strengths[1].total_cmp(&a.0.strengths[1]));
            let mut classes = SmallVec::new();
            for (_, &(_, class)) in others {
                if class != own && classes.len() < 3 && !classes.contains(&class) {
                    classes.push(class);
                }
            }
            classes
        };
        let related = ours.iter().zip(&kinships).map(related_to).collect();
        Self { target, reference, occurrences, kinships, related }
    }

    pub fn kinship(&self, row: u32, column: u32) -> &Kinship {
        let ours = &self.kinships[usize::from(self.target[row as usize].spelling)];
        &ours[usize::from(self.reference[column as usize].spelling)]
    }

    pub fn related_classes(&self, row: u32) -> &[Class] {
        &self.related[usize::from(self.target[row as usize].spelling)]
    }

    pub fn overlap(&self, row: u32, column: u32) -> Overlap {
        let (ours, theirs) = (&self.target[row as usize], &self.reference[column as usize]);
        let mut overlap = Overlap::default();
        let has = |fingerprint: &Fingerprint, token| {
            fingerprint.tokens.iter().any(|other| other.0 == token)
        };
        for &(token, weight) in &ours.tokens {
            if has(theirs, token) {
                overlap.shared[token.kind()] += weight;
            } else if theirs.producer_tokens & bit(token) != 0 {
                overlap.fused[0] += weight;
            } else {
                overlap.target_only[token.kind()] += weight;
            }
        }
        for &(token, weight) in theirs.tokens.iter().filter(|other| !has(ours, other.0)) {
            if ours.producer_tokens & bit(token) != 0 {
                overlap.fused[1] += weight;
            } else {
                overlap.reference_only[token.kind()] += weight;
            }
        }
        overlap
    }

    /// The cosines of the upstream and of the downstream sketches.
    pub fn sketch_cosines(&self, row: u32, column: u32) -> [f32; 2] {
        let (ours, theirs) = (&self.target[row as usize], &self.reference[column as usize]);
        [dot(&ours.upstream, &theirs.upstream), dot(&ours.downstream, &theirs.downstream)]
    }
}

fn bit(token: Token) -> u128 {
    1 << (token.bits() % 128)
}

/// With the distinct spellings, and the class of each.
fn fingerprints(
    graph: &Graph,
    occurrences: &HashMap<Token, [Vec<u32>; 2]>,
) -> (Vec<Fingerprint>, Vec<(Spelling, Class)>) {
    let (mut numbers, mut spellings) = (HashMap::default(), Vec::new());
    let describe = |node: &Node| {
        let spelling = *numbers.entry(spelling(node)).or_insert_with_key(|&new| {
            if spellings.len() == MOST_SPELLINGS {
                return 0;
            }
            spellings.push((new, node.class));
            spellings.len() as u16 - 1
        });
        let mut fingerprint = Fingerprint { spelling, ..Fingerprint::default() };
        for &token in &node.tokens {
            match occurrences.get(&token) {
                Some([ours, theirs]) => {
                    let count = ours.len().min(theirs.len()) as f32;
                    fingerprint.tokens.push((token, 0.25 + 0.75 / count.sqrt()));
                }
                None if token.is_number_or_input() => fingerprint.unshared += 1.0,
                None => {}
            }
        }
        let inherited = node.producers.iter().flat_map(|&producer| &graph.node(producer).tokens);
        fingerprint.producer_tokens = inherited.fold(0, |bits, &token| bits | bit(token));
        fingerprint
    };
    let mut all: Vec<Fingerprint> = graph.nodes.iter().map(describe).collect();
    let own: Vec<Sketch> = graph.nodes.iter().zip(&all).map(own_sketch).collect();
    // Twice, so that a loop's values reach its top.
    for _ in 0..2 {
        for (at, node) in graph.nodes.iter().enumerate() {
            all[at].upstream = blend(own[at], &node.producers, |near| &all[near].upstream);
        }
        for (at, node) in graph.nodes.iter().enumerate().rev() {
            all[at].downstream = blend(own[at], &node.consumers, |near| &all[near].downstream);
        }
    }
    (all, spellings)
}

fn own_sketch((node, fingerprint): (&Node, &Fingerprint)) -> Sketch {
    let mut sketch = Sketch::default();
    let is_telling = node.class.is_landmark() || node.class == Class::Branch;
    let class = is_telling.then_some((node.class as u32 + 1, 0.6));
    for (seed, weight) in
        fingerprint.tokens.iter().map(|&(token, w)| (token.bits(), w)).chain(class)
    {
        let signs = u64::from(seed).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24;
        for (axis, value) in sketch.iter_mut().enumerate() {
            *value += weight * 0.12 * ((signs >> axis & 1) as f32 * 2.0 - 1.0);
        }
    }
    sketch
}

fn blend<'a>(mut sum: Sketch, near: &Neighbours, of: impl Fn(usize) -> &'a Sketch) -> Sketch {
    let share = 1.0 / (near.len().max(1) as f32).sqrt();
    for &node in near.iter() {
        sum.iter_mut().zip(of(node as usize)).for_each(|(sum, value)| *sum += share * value);
    }
    let scale = 1.0 / dot(&sum, &sum).sqrt().max(1e-3);
    sum.map(|value| value * scale)
}
