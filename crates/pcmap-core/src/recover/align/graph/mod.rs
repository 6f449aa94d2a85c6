//! A routine of SASS or PTX as a graph: each instruction with its tokens and its neighbours.

mod arithmetic;
mod banks;
mod convention;
mod dataflow;
pub(super) mod from_ptx;
pub(super) mod from_sass;
mod layout;
mod link;
mod node;
mod operation;
mod ptx_frame;
mod ptx_opcode;
mod ptx_operands;
pub(super) mod real;
pub(super) mod sample;
mod token;

pub use self::dataflow::Input;
pub use self::node::{Graph, Neighbours, Node};
pub use self::operation::{Formula, Operation};
pub use self::token::{Token, TokenKind};
