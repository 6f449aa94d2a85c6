//! Runs both sides once on the same made-up launch, so that instructions can be paired by the
//! values that they read and compute. That sees through whatever ptxas fuses, splits or moves.
//!
//! Every block is run once, whether or not the launch would reach it. Floating point and other
//! results that are not worked out get a hash of their operands. Where the reference has no such
//! hash, the target borrows the result of the instruction that it was matched with.

mod comparison;
mod evaluate;
mod index;
mod paths;
mod run;

pub use self::comparison::Values;
pub use self::run::Trust;
