//! From matched instructions to lines, with the probability of each.
//!
//! An instruction's match is not enough. ptxas gives glue the line of whatever came before it, and
//! a constant the line of its reader, so the neighbours vote too. "None of these" is always a
//! choice, which keeps the confidence low for code that the reference lacks.

mod features;
mod guesses;
mod round;
mod votes;

pub use self::guesses::{Guess, Guesses, Lines};
