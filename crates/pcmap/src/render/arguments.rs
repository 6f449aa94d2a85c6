//! A launch's arguments as text.

use std::fmt::{Display, LowerExp};
use std::ops::Range;

use anstyle::Style;
use pcmap_hang::report::{Argument, Scalar};

use super::{Screen, Table, plural};

/// In a heading. JSON holds them all.
const MOST_IN_BRIEF: usize = 12;
/// Of one structure.
const MOST_ROWS: usize = 16;
/// The most that a row's other columns take.
const BESIDE_A_TYPE: usize = 46;

/// `({…}, 0x7f3a72000000, 0.01, 1000)`.
pub fn in_brief(arguments: &[Argument]) -> String {
    let mut shown: Vec<String> = arguments.iter().take(MOST_IN_BRIEF).map(value).collect();
    if let Some(more @ 1..) = arguments.len().checked_sub(MOST_IN_BRIEF) {
        shown.push(format!("and {more} more"));
    }
    format!("({})", shown.join(", "))
}

/// A row for each, and under a structure its 8-byte words. `memory` starts at the kernel's
/// `start` in constant bank 0, and `places` are in that bank.
pub fn table(
    arguments: &[Argument],
    places: &[Range<u32>],
    start: u32,
    memory: &[u8],
    screen: Screen,
) -> String {
    // A word takes 19 columns, after 12 for its row's offset.
    let row_bytes = if screen.room() >= 12 + 4 * 19 { 32 } else { 16 };
    let mut table = Table::with_right_aligned(&[0]);
    for (index, (argument, place)) in arguments.iter().zip(places).enumerate() {
        let size = plural(argument.size, "byte");
        let name =
            match argument.type_name.as_ref().map(|name| screen.after(BESIDE_A_TYPE).name(name)) {
                Some(name) if argument.size > 8 => format!("{name}, {size}"),
                Some(name) => name,
                None => size,
            };
        let bank = format!("c[0x0][{:#x}]", place.start);
        table.row(Style::new(), [index.to_string(), bank, name, value(argument)]);
        let from = place.start.checked_sub(start).filter(|_| argument.size > 8);
        let bytes = from.and_then(|from| memory.get(from as usize..from as usize + place.len()));
        words(bytes.unwrap_or_default(), row_bytes)
            .for_each(|line| table.aside(format!("{:7}{line}", "")));
    }
    table.render("  ", screen)
}

fn words(bytes: &[u8], row_bytes: usize) -> impl Iterator<Item = String> {
    let word =
        |word: &[u8]| -> String { word.iter().rev().map(|it| format!("{it:02x}")).collect() };
    let row = move |(index, row): (usize, &[u8])| {
        let words = Vec::from_iter(row.chunks(8).map(word));
        format!("+{:<4} 0x{}", index * row_bytes, words.join(" 0x"))
    };
    let rest = bytes.len().checked_sub(MOST_ROWS * row_bytes).filter(|&rest| rest > 0);
    let rest = rest.map(|rest| format!("and {}", plural(rest, "more byte")));
    bytes.chunks(row_bytes).take(MOST_ROWS).enumerate().map(row).chain(rest)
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
