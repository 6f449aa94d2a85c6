//! Matches a name as someone typed or pasted it against mangled symbols.

use std::sync::OnceLock;

use memchr::memmem::Finder;
use regex::Regex;

use super::canonical::{Parts, spelled_alike};
use super::{callee_of, demangle};

/// How well a name matches, best first. A search keeps only the symbols of its best rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Mangled,
    /// To the letter, white space aside.
    Demangled,
    /// Name, template arguments and parameters, in another tool's spelling.
    Signature,
    /// The qualified name, with its template arguments if any were given.
    Name,
    /// The name without its outer namespaces.
    Unqualified,
    Part,
}

#[derive(Debug)]
pub struct Pattern {
    text: String,
    /// The kernel in gdb's `callee [clone kernel]`.
    clone_of: Option<Box<Pattern>>,
    /// An identifier that a matching symbol must contain, which spares demangling the others.
    required: Finder<'static>,
    /// Made on first use, since a mangled name never needs it.
    spelled: OnceLock<Spelled>,
}

#[derive(Debug)]
struct Spelled {
    name: String,
    parameters: String,
    /// For a name with gaps: a `...`, or cu++filt's `T1` in place of a type.
    with_gaps: Option<Regex>,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        let mut text = text.trim();
        let mut clone_of = None;
        if let Some((callee, kernel)) =
            text.strip_suffix(']').and_then(|rest| rest.split_once(" [clone "))
        {
            (text, clone_of) =
                (callee, Some(Box::new(Self::new(&kernel.replace(" [clone ", " ")))));
        }
        // A launch configuration is no part of the name.
        let text = text
            .find("<<<")
            .map_or(text, |at| &text[..at])
            .trim_end_matches("...")
            .trim_end_matches('…');
        let plain = Parts::of(text).plain();
        let mut words =
            plain.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
        let required = words.rfind(|word| !word.is_empty() && *word != "operator");
        Self {
            text: text.to_owned(),
            clone_of,
            required: Finder::new(required.unwrap_or_default()).into_owned(),
            spelled: OnceLock::new(),
        }
    }

    /// `symbol` may be a `$kernel$callee`, which answers to its callee's name and not its kernel's.
    pub fn rank(&self, symbol: &str) -> Option<Rank> {
        let own = callee_of(symbol);
        if let Some(kernel) = &self.clone_of {
            kernel.rank(symbol.strip_prefix('$')?.split_once('$')?.0)?;
        }
        if self.text == symbol || self.text == own {
            return Some(Rank::Mangled);
        }
        if self.text.starts_with('$') {
            return symbol.starts_with(&self.text).then_some(Rank::Part);
        }
        if self.text.is_empty() || self.required.find(own.as_bytes()).is_none() {
            return None;
        }
        let is_mangled = self.text.starts_with("_Z") && !self.text.contains("...");
        let by_meaning = if is_mangled { None } else { self.rank_demangled(&demangle(own)) };
        by_meaning.or_else(|| own.contains(&self.text).then_some(Rank::Part))
    }

    fn rank_demangled(&self, demangled: &str) -> Option<Rank> {
        let letters = |text: &'_ str| text.split_whitespace().collect::<String>();
        if self.text.contains('(') && letters(demangled) == letters(&self.text) {
            return Some(Rank::Demangled);
        }
        let wanted = self.spelled.get_or_init(|| Spelled::of(&self.text));
        let parts = Parts::of(demangled);
        let name = spelled_alike(&parts.name);
        let compared =
            if wanted.name.contains('<') { name.clone() } else { spelled_alike(&parts.plain()) };
        let parameters = || spelled_alike(&parts.parameters);
        if compared == wanted.name {
            let is_whole = !wanted.parameters.is_empty() && parameters() == wanted.parameters;
            Some(if is_whole { Rank::Signature } else { Rank::Name })
        } else if compared.strip_suffix(&wanted.name).is_some_and(|outer| outer.ends_with("::")) {
            Some(Rank::Unqualified)
        } else {
            let is_part = name.contains(&wanted.name)
                || wanted.with_gaps.as_ref().is_some_and(|gaps| gaps.is_match(&name));
            is_part.then_some(Rank::Part)
        }
    }
}

impl Spelled {
    fn of(text: &str) -> Self {
        let parts = Parts::of(text);
        let name = spelled_alike(&parts.name);
        let gap = Regex::new(r"(?-u:\bT\d+\b)|\.\.\.|…").expect("the pattern is valid");
        let pieces: Vec<_> = gap.split(&name).map(regex::escape).collect();
        let with_gaps = (pieces.len() > 1).then(|| Regex::new(&pieces.join(".*")).ok()).flatten();
        Self { name, parameters: spelled_alike(&parts.parameters), with_gaps }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::names::{build_independent, plain_name};

    const TILE: &str = "_ZN3app4tileILi128ELb1ELj4EfEEvPKT2_i";
    const HIDDEN: &str = "_ZN40_GLOBAL__N__af06b652_8_basic_cu_5d3f54f96hiddenEPi";

    #[test]
    fn ranks_each_tools_spelling() {
        let cases = [
            (TILE, TILE, Some(Rank::Mangled)),
            (
                "void app::tile<128, true, 4u, float>(float const*, int)",
                TILE,
                Some(Rank::Signature),
            ),
            (
                "app::tile<(int)128, (bool)1, (unsigned int)4, float>(const T4 *, int)",
                TILE,
                Some(Rank::Name),
            ),
            (
                "app::tile<int=128, bool=1, unsigned int=4, float>(float const *, int)",
                TILE,
                Some(Rank::Signature),
            ),
            ("app::tile<128, true, 4u, float><<<(1,1,1),(32,1,1)>>>", TILE, Some(Rank::Name)),
            ("app::tile", TILE, Some(Rank::Name)),
            ("tile", TILE, Some(Rank::Unqualified)),
            ("til", TILE, Some(Rank::Part)),
            ("void app::tile<128, ..., float>", TILE, Some(Rank::Part)),
            ("_ZN3app4tileILi1", TILE, Some(Rank::Part)),
            ("app::tile<64, true, 4u, float>", TILE, None),
            ("app::tile<12>", TILE, None),
            ("<unnamed>::hidden(int *)", HIDDEN, Some(Rank::Signature)),
            ("(anonymous namespace)::hidden(int*)", HIDDEN, Some(Rank::Demangled)),
            ("hidden", HIDDEN, Some(Rank::Name)),
            ("get", "$_Z4pullPi$_Z3getPVi", Some(Rank::Name)),
            ("pull", "$_Z4pullPi$_Z3getPVi", None),
            (
                "get(int volatile*) [clone pull(int*)]",
                "$_Z4pullPi$_Z3getPVi",
                Some(Rank::Demangled),
            ),
            ("get(int volatile*) [clone push(int*)]", "$_Z4pullPi$_Z3getPVi", None),
            (
                "void each<main::[lambda(int) (instance 1)]>(T1)",
                "_Z4eachIZ4mainEUliE_EvT_",
                Some(Rank::Name),
            ),
            ("float", "f", None),
        ];
        for (text, symbol, expected) in cases {
            let found = Pattern::new(text).rank(symbol);
            // Whether a literal is spelled `4u` or `(unsigned int)4` is the demangler's choice.
            let found = found.map(|rank| {
                if expected == Some(Rank::Signature) { rank.max(Rank::Signature) } else { rank }
            });
            assert_eq!(found, expected, "{text} against {}", demangle(symbol));
        }
    }

    #[test]
    fn plain_names_drop_types_and_keep_operators() {
        assert_eq!(plain_name(TILE), "app::tile");
        assert_eq!(plain_name("_ZN3BoxIiElsEi"), "Box::operator<<");
        assert_eq!(plain_name("_ZZ4mainENKUliE_clEi"), "main::{lambda#1}::operator()");
    }

    #[test]
    fn names_that_move_between_builds_compare_equal() {
        let pairs = [
            (HIDDEN, "_ZN40_GLOBAL__N__11111111_8_basic_cu_222222226hiddenEPi"),
            ("_ZN3cub17CUB_200802_SM_9004sortEv", "_ZN3cub21CUB_200802_SM_800_9004sortEv"),
            ("__nv_static_29__af06b652_8_basic_cu_5d3f54f9__Z5localPi", "_Z5localPi"),
        ];
        for (one, other) in pairs {
            assert_eq!(build_independent(one), build_independent(other));
        }
        assert_ne!(build_independent("_Z1fPi"), build_independent("_Z1fPf"));
    }
}
