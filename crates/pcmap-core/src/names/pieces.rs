//! A demangled name in pieces, and its text with only some of them.

use super::canonical::outline;

/// A lambda's parameters may be as long as any other type.
const LONGEST_LAMBDA: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A namespace or class with its `::`. The outer ones are left out without a mark.
    Scope,
    /// A type, a value or a lambda. The function's own name has one for each part between `_`s.
    Word,
    Open,
    Close,
    Comma,
}

#[derive(Debug)]
pub(super) struct Piece<'a> {
    pub text: &'a str,
    pub kind: Kind,
    /// Of the brackets around it.
    pub depth: usize,
    /// The piece that its innermost brackets are shown with, and for a bracket its own. `None` if
    /// they always are.
    pub owner: Option<usize>,
}

#[derive(Debug)]
pub(super) struct Pieces<'a> {
    pub all: Vec<Piece<'a>>,
    /// Where the function's parameters begin.
    pub parameters: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Spelling {
    Roomy,
    /// With no space after a comma, and truth values as digits.
    Tight,
}

impl<'a> Pieces<'a> {
    /// `parameters_at` is the position in `text` of the function's parameters, or else its length.
    pub fn of(text: &'a str, parameters_at: usize) -> Self {
        let (mut all, mut parameters) = (Vec::<Piece<'_>>::new(), None);
        let mut owners: Vec<Option<usize>> = Vec::new();
        let (mut start, mut lambda_depth) = (0, None);
        for (at, character, (before, after)) in outline(text).chain([(text.len(), ',', (0, 0))]) {
            let rest = &text[at..];
            if rest.starts_with("{lambda") {
                lambda_depth = lambda_depth.or(Some(before));
            }
            if lambda_depth.is_some() && !rest.is_empty() {
                lambda_depth.take_if(|depth| *depth == after);
                continue;
            }
            let (depth, owner) = (owners.len(), owners.last().copied().flatten());
            let so_far = &text[start..at];
            let is_word_end = |mark| character == mark && so_far.ends_with(char::is_alphanumeric);
            let (end, kind) = match character {
                _ if after > before => (at, Kind::Open),
                _ if after < before => (at, Kind::Close),
                ',' => (at, Kind::Comma),
                ':' if so_far.ends_with(':') && so_far.len() > 1 => (at + 1, Kind::Scope),
                _ if depth == 0 && is_word_end('_') && !is_in_scope(rest) => (at + 1, Kind::Word),
                _ => continue,
            };
            let word = &text[start..end];
            let follows_bracket = all.last().is_some_and(|last| last.kind == Kind::Close);
            let word = if follows_bracket { word.trim_end() } else { word.trim() };
            if !word.is_empty() {
                let kind = if kind == Kind::Scope { kind } else { Kind::Word };
                all.push(Piece { text: word, kind, depth, owner });
            }
            start = (at + 1).min(text.len());
            let owner = match kind {
                Kind::Open if at == parameters_at => Some(*parameters.insert(all.len())),
                Kind::Open if depth == 0 => None,
                Kind::Open => match all.last() {
                    Some(last) if last.kind == Kind::Word => Some(all.len() - 1),
                    last => last.and_then(|last| last.owner),
                },
                Kind::Close => owners.pop().flatten(),
                Kind::Comma if !rest.is_empty() => owner,
                _ => continue,
            };
            all.push(Piece { text: &text[at..start], kind, depth, owner });
            owners.extend((kind == Kind::Open).then_some(owner));
        }
        Self { parameters: parameters.unwrap_or(all.len()), all }
    }

    /// The chosen scopes and words with their punctuation, and `…` for each run of the others.
    pub fn text(&self, chosen: &[bool], spelling: Spelling) -> String {
        let has_parameters = chosen[self.parameters..].contains(&true);
        let pieces = if has_parameters { &self.all[..] } else { &self.all[..self.parameters] };
        let has_brackets =
            |piece: &Piece<'_>| piece.owner.is_none_or(|it| chosen[it] || it == self.parameters);
        let (mut text, mut is_after_gap) = (String::new(), false);
        for (index, piece) in pieces.iter().enumerate() {
            let is_shown = match piece.kind {
                Kind::Scope if !chosen[index] && !text.ends_with("::") => continue,
                Kind::Scope | Kind::Word => chosen[index],
                Kind::Open | Kind::Close => has_brackets(piece),
                Kind::Comma => {
                    let mut next = (index + 1..pieces.len())
                        .filter(|&next| chosen[next] || pieces[next].kind != Kind::Scope);
                    let sides = [!is_after_gap, next.next().is_some_and(|next| chosen[next])];
                    let is_roomy = spelling == Spelling::Roomy && has_brackets(piece);
                    sides == [true; 2] || is_roomy && sides.contains(&true)
                }
            };
            match is_shown {
                true => piece.write(&mut text, spelling),
                false if is_after_gap => {}
                false => text.push('…'),
            }
            is_after_gap = !is_shown;
        }
        text
    }
}

/// Whether the identifier that `rest` ends is a namespace or class.
fn is_in_scope(rest: &str) -> bool {
    let tail = rest.bytes().take(256).position(|it| !it.is_ascii_alphanumeric() && it != b'_');
    tail.is_some_and(|at| rest.as_bytes()[at] == b':')
}

impl Piece<'_> {
    pub fn is_lambda(&self) -> bool {
        self.text.trim_start_matches(':').starts_with("{lambda")
    }

    fn write(&self, out: &mut String, spelling: Spelling) {
        let is_long = self.text.len() > LONGEST_LAMBDA || spelling == Spelling::Tight;
        let parentheses = || self.text.find('(').zip(self.text.rfind(')'));
        match (self.text, spelling) {
            (",", Spelling::Roomy) => *out += ", ",
            ("false", Spelling::Tight) => out.push('0'),
            ("true", Spelling::Tight) => out.push('1'),
            (text, _) => match (is_long && self.is_lambda()).then(parentheses).flatten() {
                Some((open, close)) if close > open + LONGEST_LAMBDA / 4 => {
                    out.extend([&text[..=open], "…", &text[close..]]);
                }
                _ => *out += text,
            },
        }
    }
}
