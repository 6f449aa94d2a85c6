//! Places PCs: which function of which image, loaded where.
//!
//! Each thing that a text says of an address is a [`Clue`]. A [`Load`] is one answer, and a
//! [`Problem`] gives those that no clue rules out. `symbols` finds functions by name, `candidates`
//! proposes loads for one clue, and `check` holds a load against the clues that fall in it.
//!
//! A clue that can't be checked rules nothing out, so the true place stays among the answers.

mod candidates;
mod check;
mod clue;
mod load;
mod problem;
mod symbols;

pub use self::check::Conflict;
pub(crate) use self::check::may_be_in;
pub use self::clue::{Clue, Depth, Launch};
pub use self::load::Load;
pub use self::problem::{Failure, Problem};
pub use self::symbols::Symbols;
pub(crate) use self::symbols::{Places, preferring};
