//! Joins the pieces of a line that a terminal or gdb wrapped.

use super::origin::{Origin, Seen};
use crate::forms::{self, Ending, Parsed};
use crate::place::Symbols;
use crate::record::{Pair, Record, Shown};
use pcmap_core::internal::limits::NAME_LENGTH;
use pcmap_core::internal::names::is_balanced;
use pcmap_core::internal::text::Line;

/// Enough for a name of 5,000 characters on a terminal of 80 columns.
const MOST_PIECES: usize = 64;

/// A record, and the process that printed it.
pub type Joined = (String, Seen<Record>);

#[derive(Debug, Default)]
pub struct Joiner {
    open: Option<Open>,
}

/// A line that may go on.
#[derive(Debug)]
struct Open {
    process: String,
    has_prefix: bool,
    text: String,
    first_line: u64,
    first_end: u64,
    /// Where each piece starts in `text`.
    starts: Vec<usize>,
    ending: Ending,
    /// What it says if no later piece completes it.
    fallback: Option<Seen<Record>>,
}

impl Open {
    fn seen(&self, parsed: Parsed, end: u64) -> Option<Seen<Record>> {
        let Parsed { record, query, column, .. } = parsed;
        // A control word's row must not end the window around it.
        let what = record
            .filter(|it| !matches!(it, Record::Pair(Pair { shown: Shown::InOtherRow, .. })))?;
        let piece = self.starts.partition_point(|&start| start <= column).saturating_sub(1);
        let origin = Origin { line: self.first_line + piece as u64, end, query };
        Some(Seen { what, origin })
    }

    /// The part of `line` that continues this one, if it does. A piece that a terminal wrapped has no
    /// prefix, even if it starts like one.
    fn piece_in<'a>(&self, line: &'a Line, cleaned: &'a str) -> Option<&'a str> {
        let is_same_process = line.process == self.process;
        let piece = if self.has_prefix && is_same_process { &line.text } else { cleaned };
        // A name that was laid out by hand has the sanitizer's mark on each of its lines.
        let is_laid_out = self.text.contains("=====") && self.ending == Ending::InName;
        let piece = match piece.trim_start().strip_prefix("=====") {
            Some(rest)
                if is_laid_out && (!is_balanced(&self.text) || goes_on_in(&self.text, rest)) =>
            {
                rest.trim_start_matches('=').trim()
            }
            _ => piece,
        };
        let fits = (is_same_process || line.process.is_empty() || !self.has_prefix)
            && self.ending.may_go_on_in(piece);
        fits.then_some(piece)
    }
}

/// Whether an ellipsis ends `text`, or the `next` line starts as no report's own line does.
fn goes_on_in(text: &str, next: &str) -> bool {
    let next = next.trim_start_matches(['=', ' ']);
    next.starts_with(['+', '(', '<'])
        || ["...", "…"].iter().any(|gap| text.trim_end().ends_with(gap) || next.starts_with(gap))
}

impl Joiner {
    /// The byte of the input from which output must wait.
    pub fn waits_at(&self) -> Option<u64> {
        self.open.as_ref().map(|open| open.first_end)
    }

    /// Gives up on a further piece.
    pub fn close(&mut self) -> Option<Joined> {
        let open = self.open.take()?;
        Some((open.process, open.fallback?))
    }

    /// Takes the line that ends at byte `end`. While one is open, no line may be left out.
    pub fn add(
        &mut self,
        number: u64,
        cleaned: &str,
        end: u64,
        symbols: &Symbols<'_>,
    ) -> Vec<Joined> {
        if self.open.is_none() && !forms::may_hold_one(cleaned) {
            return Vec::new();
        }
        let line = Line::of_cleaned(number, cleaned);
        let own = forms::parse(&line.text);
        if own.as_ref().is_none_or(|own| own.may_be_piece)
            && let Some(open) = &mut self.open
            && let Some(piece) = open.piece_in(&line, cleaned)
        {
            let text = [&open.text, piece].concat();
            let joined = forms::parse(&text);
            // A PC that completes nothing is still reported.
            if own.is_none() || joined.as_ref().is_some_and(|it| it.record.is_some()) {
                open.starts.push(open.text.len());
                open.text = text;
                return self.update(joined, end, symbols).into_iter().collect();
            }
        }
        let before = self.close();
        self.open = Some(Open {
            has_prefix: line.text.len() < cleaned.len(),
            process: line.process,
            text: line.text,
            first_line: number,
            first_end: end,
            starts: vec![0],
            ending: Ending::Whole,
            fallback: None,
        });
        before.into_iter().chain(self.update(own, end, symbols)).collect()
    }

    /// `parsed` is that of all the pieces so far.
    fn update(
        &mut self,
        parsed: Option<Parsed>,
        end: u64,
        symbols: &Symbols<'_>,
    ) -> Option<Joined> {
        let Some(parsed) = parsed else { return self.close() };
        let open = self.open.as_mut()?;
        open.ending = parsed.ending;
        let seen = open.seen(parsed, end);
        let name = seen.as_ref().and_then(|seen| seen.what.name());
        // The start of a wrapped name may be a name too, so only an exact symbol counts as whole.
        let is_whole = open.ending == Ending::Whole
            || open.ending == Ending::InName && name.is_some_and(|name| symbols.has_symbol(name));
        if is_whole || open.fallback.is_none() || open.ending != Ending::InName {
            open.fallback = seen;
        }
        let is_too_long = open.starts.len() >= MOST_PIECES || open.text.len() as u64 > NAME_LENGTH;
        if is_whole || is_too_long { self.close() } else { None }
    }
}
