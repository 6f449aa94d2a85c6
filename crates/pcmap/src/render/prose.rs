//! Sentences and headings within a width. A command stays on one line, however long.

use anstyle::Style;
use pcmap_core::internal::columns::{columns, head};
use pcmap_core::internal::names::is_balanced;

use super::{Screen, paint, printable};

/// Stands for a space at which no line may end. It is a private-use character.
const TIE: &str = "\u{f8ff}";
/// With less, there is hardly a word to a line.
const NARROWEST: usize = 20;

/// One paragraph's lines. What stands between backticks is not split, unless it is too long and
/// neither a command nor a name, which is shortened.
pub fn lines(text: &str, screen: Screen) -> Vec<String> {
    let (text, width) = (printable(text), screen.width.max(NARROWEST));
    if columns(&text) <= width || text.starts_with(' ') || text.starts_with("pcmap ") {
        return vec![text.into_owned()];
    }
    // Backticks, and the punctuation around them, take some of the line.
    let quoted_screen = Screen { width: width - 4, ..screen };
    let parts = Vec::from_iter(text.split('`'));
    let is_quoted = |index: usize| index % 2 == 1 && index + 1 < parts.len();
    let is_name = |index: usize| is_quoted(index) && is_name(parts[index]);
    let names = Vec::from_iter((0..parts.len()).filter(|&at| is_name(at)).map(|at| parts[at]));
    let mut names = quoted_screen.names(&names).into_iter();
    let part = |(index, part): (usize, &&str)| {
        let name = is_name(index).then(|| names.next()).flatten();
        let part = name.as_deref().unwrap_or(part);
        let stays_whole =
            columns(part) <= quoted_screen.width || is_name(index) || is_command(part);
        if is_quoted(index) && stays_whole { part.replace(' ', TIE) } else { part.to_owned() }
    };
    let text = Vec::from_iter(parts.iter().enumerate().map(part)).join("`");
    let words =
        text.split(' ').flat_map(|word| match word.contains(TIE) || screen.has_full_names {
            true => vec![word],
            false => in_pieces(word, width),
        });
    let options = textwrap::Options::new(width)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let text = Vec::from_iter(words).join(" ");
    textwrap::wrap(&text, options).iter().map(|line| line.replace(TIE, " ")).collect()
}

fn is_command(quoted: &str) -> bool {
    let has_flag = |word: &str| {
        word.starts_with('-') && word.trim_start_matches('-').starts_with(char::is_alphabetic)
    };
    quoted.starts_with("pcmap") || quoted.split(' ').any(has_flag)
}

/// A symbol, or an instance of a template. Other quotations are paths, commands and source code.
fn is_name(quoted: &str) -> bool {
    let is_instance = quoted.contains('<') && !quoted.contains(" < ") && is_balanced(quoted);
    (is_instance || !quoted.contains(' ')) && !quoted.contains('/') && !is_command(quoted)
}

/// A word that is wider than a line is mostly a path, and parts best after a folder or a file.
fn in_pieces(mut word: &str, width: usize) -> Vec<&str> {
    let mut pieces = Vec::new();
    while columns(word) > width {
        let start = head(word, width);
        let (piece, rest) = word.split_at(
            start.rfind(['/', ':']).filter(|&at| at > 0).map_or(start.len(), |at| at + 1),
        );
        pieces.push(piece);
        word = rest;
    }
    pieces.push(word);
    pieces
}

/// With `first` before the first line, and as many spaces before the others. `first` may be painted.
pub fn wrapped(first: &str, text: &str, style: Style, screen: Screen) -> String {
    let indent = textwrap::core::display_width(first);
    let lines = text.lines().flat_map(|line| lines(line, screen.after(indent)));
    let lines = Vec::from_iter(lines.map(|line| paint(style, &line)));
    format!("{first}{}\n", lines.join(&format!("\n{:indent$}", "")))
}

/// A heading's parts with `gap` between them, on as few lines as hold them. Later ones are indented.
pub fn fields(fields: &[(Style, &str)], gap: &str, screen: Screen) -> Vec<String> {
    const INDENT: &str = "  ";
    let (mut all, mut used) = (Vec::<String>::new(), 0);
    for &(style, text) in fields.iter().filter(|(_, text)| !text.is_empty()) {
        let width = gap.len() + columns(text);
        match all.last_mut() {
            Some(line) if used + width <= screen.room() => {
                line.extend([gap, &paint(style, text)]);
                used += width;
            }
            None if columns(text) <= screen.room() => {
                all.push(paint(style, text));
                used = columns(text);
            }
            _ => {
                for line in lines(text, screen.after(INDENT.len())) {
                    let indent = if all.is_empty() { "" } else { INDENT };
                    used = indent.len() + columns(&line);
                    all.push(format!("{indent}{}", paint(style, &line)));
                }
            }
        }
    }
    all
}

/// [`fields`] as whole lines, after an indent.
pub fn heading(indent: &str, parts: &[(Style, &str)], screen: Screen) -> String {
    let lines = fields(parts, "   ", screen.after(indent.len()));
    lines.iter().map(|line| format!("{indent}{line}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(width: usize, text: &str) -> Vec<String> {
        lines(text, Screen { width, ..Screen::default() })
    }

    #[test]
    fn commands_stay_whole() {
        let command = "nvcc -O3 -arch=sm_90 -o solver /a/long/way/down/solver.cu";
        assert_eq!(
            at(24, &format!("Run `{command}` first")),
            ["Run", &format!("`{command}`"), "first"]
        );
        assert_eq!(at(24, &format!("  {command}")), [format!("  {command}")]);
    }

    #[test]
    fn names_are_shortened_and_paths_part_after_a_folder() {
        let name = "No `void lib::tile<lib::Shape<64, 32>, float>(int)` in";
        assert_eq!(at(28, name), ["No `tile<Shape<…>, float>`", "in"]);
        assert_eq!(
            at(20, "/home/某某某某某/project/solver.cu"),
            ["/home/某某某某某/", "project/solver.cu"]
        );
    }
}
