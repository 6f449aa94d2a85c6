//! What each side has more of, whatever was matched. Inlining and dead code give a surplus to one
//! side. If both have one, something was replaced.

use foldhash::HashSet;

use super::faults::add_faults;
use crate::recover::align::graph::{Graph, Node, Token, TokenKind};
use crate::recover::align::model::question::soften;

pub fn add_surpluses(target: &Graph, reference: &Graph, features: &mut Vec<f32>) {
    let tokens = |graph: &Graph| -> HashSet<Token> {
        let work = graph.nodes.iter().filter(|node| !node.class.is_glue());
        work.flat_map(|node| node.tokens.iter().copied()).collect()
    };
    let (ours, theirs) = (tokens(target), tokens(reference));
    use TokenKind::*;
    for kind in [Number, Symbol, Input, AddressOffset, Modifier] {
        let mut least = usize::MAX;
        for (own, others) in [(&ours, &theirs), (&theirs, &ours)] {
            let own = own.iter().filter(|it| it.kind() == kind as usize);
            least = least.min(own.clone().filter(|it| !others.contains(it)).count());
            add_faults(own.map(|it| f32::from(!others.contains(it))), features);
        }
        features.push(2.0 * soften(least as f32));
    }
    for (ours, theirs) in [(target, reference), (reference, target)] {
        let is_telling = |node: &Node| node.class.is_landmark() || node.class.is_float_arithmetic();
        let classes = ours.by_class.iter().zip(&theirs.by_class);
        let telling =
            classes.filter(|(own, _)| own.first().is_some_and(|&at| is_telling(ours.node(at))));
        add_faults(telling.clone().map(|(_, others)| f32::from(others.is_empty())), features);
        let lacking = telling.map(|(own, others)| 1.0 - others.len() as f32 / own.len() as f32);
        add_faults(lacking, features);
        features.push((ours.size() as f32 / theirs.size() as f32).ln().clamp(0.0, 2.0));
    }
}
