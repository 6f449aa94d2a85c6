//! A routine of SASS or PTX as a graph: each instruction with its tokens and its neighbours.

pub(super) mod from_ptx;
pub(super) mod from_sass;
mod link;
mod node;
mod operation;
mod ptx_opcode;
mod token;

pub use self::node::{Graph, Neighbours, Node};
pub use self::token::{Token, TokenKind};
