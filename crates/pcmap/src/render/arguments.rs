//! A launch's arguments as text.

use std::fmt::{Display, LowerExp};

use pcmap_hang::report::{Argument, Scalar};

/// In a heading. JSON holds them all.
const MOST_IN_BRIEF: usize = 12;

/// `({…}, 0x7f3a72000000, 0.01, 1000)`.
pub fn in_brief(arguments: &[Argument]) -> String {
    let mut shown: Vec<String> = arguments.iter().take(MOST_IN_BRIEF).map(value).collect();
    if let Some(more @ 1..) = arguments.len().checked_sub(MOST_IN_BRIEF) {
        shown.push(format!("and {more} more"));
    }
    format!("({})", shown.join(", "))
}

fn value(argument: &Argument) -> String {
    match argument.scalar() {
        Some(Scalar::Signed(number)) => number.to_string(),
        Some(Scalar::Unsigned(number)) => number.to_string(),
        Some(Scalar::Bool(truth)) => truth.to_string(),
        Some(Scalar::Float(number)) => real(number),
        Some(Scalar::Double(number)) => real(number),
        Some(Scalar::Bits(bits)) => format!("{bits:#x}"),
        None if argument.size > 8 => "{…}".to_owned(),
        None => "?".to_owned(),
    }
}

/// The shortest digits that give the number back, with an exponent if it is far from 1.
fn real(number: impl Display + LowerExp) -> String {
    let (plain, scientific) = (number.to_string(), format!("{number:e}"));
    if plain.len() > scientific.len() + 4 { scientific } else { plain }
}
