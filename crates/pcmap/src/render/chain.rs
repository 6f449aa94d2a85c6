//! An inline chain and its callers on one line: `spin.cu:5 peek < :12 grid_wait`.

use pcmap_core::internal::columns::{abridged, clipped, columns};
use pcmap_core::internal::is_library_header;
use pcmap_core::internal::names::short_name;
use pcmap_core::{Basis, Frame, Source};

use super::{Screen, percent};

/// Of a deep recursion. Frames that are needed come on top.
const MOST_STEPS: usize = 12;

/// A frame, or else words for a place that has no line.
#[derive(Clone, Debug)]
pub struct Step<'a> {
    pub frame: Option<&'a Frame>,
    words: String,
    pub basis: Basis,
    /// `None` if it is exact.
    confidence: Option<f64>,
    /// It is never left out.
    pub is_needed: bool,
}

impl<'a> Step<'a> {
    pub fn of_words(words: String) -> Self {
        Self { frame: None, words, basis: Basis::LineTable, confidence: None, is_needed: false }
    }

    /// One for each frame, innermost first.
    pub fn all_of(source: &'a Source) -> Vec<Self> {
        let confidence = (!source.basis.is_exact()).then_some(source.confidence);
        let step = |frame| Self {
            frame: Some(frame),
            basis: source.basis,
            confidence,
            ..Self::of_words(String::new())
        };
        source.frames.iter().map(step).collect()
    }

    pub fn is_at(&self, other: &Self) -> bool {
        let line = |step: &Self| step.frame.map(|frame| (&frame.file, frame.line));
        line(self) == line(other) && self.words == other.words
    }

    fn is_librarys(&self) -> bool {
        self.frame.is_some_and(|frame| is_library_header(&frame.file))
    }
}

/// From the most words to the fewest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Detail {
    Whole,
    Qualified,
    Unqualified,
    FirstNameOnly,
    /// The callers' files have this many columns.
    ShortFiles(usize),
    /// All files have this many, and no function is named.
    LinesOnly(usize),
}

/// Its first step is needed.
#[derive(Clone, Debug)]
pub struct Chain<'a> {
    pub steps: Vec<Step<'a>>,
    /// Each step's function, without types.
    names: Vec<Option<String>>,
}

impl<'a> Chain<'a> {
    pub fn new(mut steps: Vec<Step<'a>>) -> Self {
        steps.iter_mut().take(1).for_each(|first| first.is_needed = true);
        let name = |step: &Step<'_>| step.frame?.function.as_deref().map(short_name);
        Self { names: steps.iter().map(name).collect(), steps }
    }

    /// From its lead frame outwards.
    pub fn of(source: &'a Source) -> Self {
        Self::new(Step::all_of(source).into_iter().skip(source.lead()).collect())
    }

    /// The columns that show every frame, without namespaces.
    pub fn width(&self) -> usize {
        columns(&self.text(&self.at_first(), Detail::Unqualified))
    }

    /// As much as there is room for. Libraries' frames go first, from the outermost.
    pub fn fitted(&self, screen: Screen) -> String {
        if screen.has_full_names {
            return self.text(&vec![true; self.steps.len()], Detail::Whole);
        }
        let mut shown = self.at_first();
        let fitting = |shown: &[bool], detail| {
            Some(self.text(shown, detail)).filter(|text| columns(text) <= screen.room())
        };
        let whole = [Detail::Qualified, Detail::Unqualified].into_iter();
        if let Some(text) = whole.filter_map(|detail| fitting(&shown, detail)).next() {
            return text;
        }
        for at in self.least_wanted().into_iter().filter(|&at| self.at_first()[at]) {
            // Its own lines tell the user more than its functions' names do.
            let is_own = !self.steps[at].is_librarys();
            if let Some(text) = is_own.then(|| fitting(&shown, Detail::FirstNameOnly)).flatten() {
                return text;
            }
            shown[at] = false;
            if let Some(text) = fitting(&shown, Detail::Unqualified) {
                return text;
            }
        }
        let (short_files, lines_only) =
            ([24, 16, 8].map(Detail::ShortFiles), [32, 24, 16, 8].map(Detail::LinesOnly));
        let mut details = [Detail::FirstNameOnly].into_iter().chain(short_files).chain(lines_only);
        details.find_map(|detail| fitting(&shown, detail)).unwrap_or_else(|| {
            abridged(&self.text(&shown, Detail::LinesOnly(8)), screen.room()).into_owned()
        })
    }

    fn at_first(&self) -> Vec<bool> {
        let mut shown = vec![true; self.steps.len()];
        let excess = self.steps.len().saturating_sub(MOST_STEPS);
        self.least_wanted().into_iter().take(excess).for_each(|at| shown[at] = false);
        shown
    }

    /// The user's outermost frame is last, since it says where in the kernel this is.
    fn least_wanted(&self) -> Vec<usize> {
        let outermost = self.steps.iter().rposition(|step| !step.is_librarys());
        let mut order = Vec::from_iter((0..self.steps.len()).rev());
        order.retain(|&at| !self.steps[at].is_needed);
        order.sort_by_key(|&at| (!self.steps[at].is_librarys(), Some(at) == outermost));
        order
    }

    /// Whether this frame is a library's overload that only calls the one before it.
    fn only_forwards(&self, at: usize) -> bool {
        let step = &self.steps[at];
        !step.is_needed
            && self.names[at].is_some()
            && self.names[at] == self.names[at - 1]
            && step.is_librarys()
    }

    fn text(&self, shown: &[bool], detail: Detail) -> String {
        let (mut parts, mut previous) = (Vec::<String>::new(), None::<&Step<'_>>);
        for (at, step) in self.steps.iter().enumerate() {
            if detail > Detail::Whole && self.only_forwards(at) {
                continue;
            }
            if !shown[at] {
                parts.extend(parts.last().is_none_or(|last| last != "…").then(|| "…".to_owned()));
                continue;
            }
            let before = previous.replace(step);
            let Some(frame) = step.frame else {
                parts.push(step.words.clone());
                continue;
            };
            let is_in_doubt = step.confidence.is_some()
                && before.is_none_or(|it| it.confidence != step.confidence);
            let file = match detail {
                _ if !is_in_doubt
                    && before.and_then(|it| it.frame).is_some_and(|it| it.file == frame.file) =>
                {
                    "".into()
                }
                Detail::ShortFiles(width) if at > 0 => clipped(frame.file_name(), width),
                Detail::LinesOnly(width) => clipped(frame.file_name(), width),
                _ => frame.file_name().into(),
            };
            let name = match detail {
                Detail::Whole => frame.function.as_deref(),
                Detail::Qualified => self.names[at].as_deref(),
                Detail::LinesOnly(_) => None,
                _ if detail > Detail::Unqualified && at > 0 => None,
                _ => self.names[at].as_deref().map(unqualified),
            };
            let name = name.map(|name| format!(" {name}")).unwrap_or_default();
            parts.push(format!(
                "{}{file}:{}{name}",
                if is_in_doubt { "~" } else { "" },
                frame.line
            ));
        }
        let confidence = self.steps.iter().filter_map(|step| step.confidence).reduce(f64::min);
        let word = if detail < Detail::FirstNameOnly { "approximate, " } else { "" };
        let doubt = confidence.map(|confidence| format!(" ({word}{})", percent(confidence)));
        parts.join(" < ") + &doubt.unwrap_or_default()
    }
}

/// An operator keeps its class, which is all the name that it has.
fn unqualified(name: &str) -> &str {
    let starts = name.rmatch_indices("::").map(|(at, _)| &name[at + 2..]);
    starts.into_iter().find(|rest| !rest.starts_with("operator")).unwrap_or(name)
}
