//! Runs both sides once on the same made-up launch, so that instructions can be paired by the
//! values that they read and compute. That sees through whatever ptxas fuses, splits or moves.
//!
//! Every block is run once, whether or not the launch would reach it. Results that are not worked
//! out get a hash of their operands. Where the reference has no such result, the target borrows
//! that of the instruction that it was matched with.

mod comparison;
mod detour;
mod evaluate;
mod index;
mod paths;
mod prints;
mod run;

pub use self::comparison::Values;
pub use self::prints::Trust;
