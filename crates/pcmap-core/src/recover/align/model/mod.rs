//! What `tests/accuracy fit` learns: a lexicon of opcodes, and a network for each round.

pub mod lexicon;
pub mod network;
pub mod question;

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use self::lexicon::Lexicon;
use self::network::Network;

/// Rounds of matching instructions, then rounds of choosing lines.
pub const MATCH_ROUNDS: usize = 6;
pub const LINE_ROUNDS: usize = 3;

/// For one kind of reference.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Model {
    pub lexicon: Lexicon,
    pub matching: Vec<Network>,
    pub lines: Vec<Network>,
    pub gate: Network,
}

pub static SASS_MODEL: LazyLock<Model> =
    LazyLock::new(|| Model::from_bytes(include_bytes!("weights/sass.bin")));
pub static PTX_MODEL: LazyLock<Model> =
    LazyLock::new(|| Model::from_bytes(include_bytes!("weights/ptx.bin")));

impl Model {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        postcard::from_bytes(bytes).expect("`to_bytes` wrote them")
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("it holds only numbers")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_weights_have_the_shape_that_the_code_expects() {
        for model in [&SASS_MODEL, &PTX_MODEL] {
            assert_eq!((model.matching.len(), model.lines.len()), (MATCH_ROUNDS, LINE_ROUNDS));
            let mut networks = model.matching.iter().chain(&model.lines).chain([&model.gate]);
            assert!(networks.all(|network| network.rows.len() == Network::ROWS));
        }
    }
}
