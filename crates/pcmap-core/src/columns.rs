//! Measures and cuts text by the columns that it takes on a terminal.

use std::borrow::Cow;

use unicode_width::UnicodeWidthChar;

/// A wide character takes two, and a combining one none.
pub fn columns(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().map(columns_of).sum() }
}

fn columns_of(character: char) -> usize {
    character.width().unwrap_or(1)
}

/// The bytes of as many characters as fit.
fn bytes_within(characters: impl Iterator<Item = char>, width: usize) -> usize {
    let mut used = 0;
    let fitting = characters.take_while(|&character| {
        used += columns_of(character);
        used <= width
    });
    fitting.map(char::len_utf8).sum()
}

/// The longest start of `text` that fits.
pub fn head(text: &str, width: usize) -> &str {
    let end =
        if text.is_ascii() { width.min(text.len()) } else { bytes_within(text.chars(), width) };
    &text[..end]
}

/// With `…` in place of an end that does not fit.
pub fn clipped(text: &str, width: usize) -> Cow<'_, str> {
    match width {
        _ if columns(text) <= width => text.into(),
        0 => "".into(),
        _ => [head(text, width - 1), "…"].concat().into(),
    }
}

/// With `…` in place of its middle, if it does not fit.
pub fn abridged(text: &str, width: usize) -> Cow<'_, str> {
    if width == 0 || columns(text) <= width {
        return clipped(text, width);
    }
    let tail = &text[text.len() - bytes_within(text.chars().rev(), (width - 1) / 2)..];
    [head(text, width / 2).trim_end_matches('…'), "…", tail.trim_start_matches('…')].concat().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_count_twice_and_are_never_split() {
        assert_eq!((columns("求和 x"), columns("e\u{301}")), (6, 1));
        assert_eq!(clipped("求和求和", 6), "求和…");
        assert_eq!(abridged("求和_kernel_结果", 8), "求和…果");
        assert_eq!([0, 1, 3].map(|width| abridged("abc", width)), ["", "…", "abc"]);
    }
}
