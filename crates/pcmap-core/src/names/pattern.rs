//! Matches a name as someone typed or pasted it against mangled symbols.

use std::sync::{LazyLock, OnceLock};

use memchr::memmem::Finder;
use regex::Regex;

use super::canonical::{Parts, spelled_alike, without_scopes};
use super::{
    build_independent, callee_of, demangle, is_balanced, plain_name, without_clone_suffix,
};

/// A name this long that begins a symbol was cut short, and is not another function's.
const SURELY_CUT: usize = 32;

static GAP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u:\bT\d+\b)|\.{3,}|…").expect("the pattern is valid"));

/// How well a name matches, best first. A search keeps only the symbols of its best rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Mangled,
    /// The same but for a clone's suffix.
    Clone,
    /// To the letter, white space aside.
    Demangled,
    /// Name, template arguments and parameters, in another tool's spelling.
    Signature,
    /// The qualified name, with its template arguments if any were given.
    Name,
    /// The name without its outer namespaces.
    Unqualified,
    /// The same with gaps, or without the namespaces of its template arguments.
    Abridged,
    Part,
}

#[derive(Debug)]
pub struct Pattern {
    text: String,
    /// It ended in an ellipsis.
    is_cut: bool,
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
    /// The same, for a name from the start of a scope to its end.
    whole_with_gaps: Option<Regex>,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        let text = text.replace("[...]", "...").replace("[…]", "…");
        let mut text = text.trim();
        let mut clone_of = None;
        if let Some((callee, kernel)) =
            text.strip_suffix(']').and_then(|rest| rest.split_once(" [clone "))
        {
            // `[clone .1]` and `[clone $5]` number a copy, and name no kernel.
            let is_number = kernel.starts_with(|first: char| ".$0123456789".contains(first));
            let kernel = (!is_number).then(|| Self::new(&kernel.replace(" [clone ", " ")));
            (text, clone_of) = (callee, kernel.map(Box::new));
        }
        // A launch configuration is no part of the name.
        let whole = text.find("<<<").map_or(text, |at| &text[..at]);
        let text = whole.trim_end_matches("...").trim_end_matches('…').trim_end();
        let plain = Parts::of(without_clone_suffix(text)).plain();
        let mut words =
            plain.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
        let required = words.rfind(|word| !word.is_empty() && *word != "operator");
        Self {
            text: text.to_owned(),
            is_cut: text.len() < whole.trim_end().len(),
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
        // In a frame, gdb takes a C name with `__` for Ada's, and prints a dot in its place.
        let is_dotted = || self.text.contains('.') && self.text.replace('.', "__") == symbol;
        if self.text == symbol || self.text == own || symbol.contains("__") && is_dotted() {
            return Some(Rank::Mangled);
        }
        if without_clone_suffix(&self.text) == without_clone_suffix(own) {
            return Some(Rank::Clone);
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

    /// [`Self::rank`] for a name that a tool printed. A part of a name counts only if it shows that
    /// it stands for more: a log's `blur` is not the binary's `blur_fast`.
    pub fn rank_as_printed(&self, symbol: &str) -> Option<Rank> {
        let name = &*self.text;
        let is_abridged = || {
            let is_start = symbol.starts_with(name) || plain_name(symbol).starts_with(name);
            let is_mangled = name.starts_with('$') || name.starts_with("_Z");
            self.is_cut
                || GAP.is_match(name)
                || !is_balanced(name)
                || is_start && (name.len() >= SURELY_CUT || is_mangled)
        };
        self.rank(symbol).filter(|&rank| rank < Rank::Part || is_abridged())
    }

    /// The same name in another build, if it holds a hash of the source's path.
    pub fn portable(name: &str) -> Option<String> {
        name.contains("_GLOBAL__N_").then(|| build_independent(name)).filter(|other| other != name)
    }

    /// A word that every matching symbol holds.
    pub fn identifier(&self) -> &[u8] {
        self.required.needle()
    }

    fn rank_demangled(&self, demangled: &str) -> Option<Rank> {
        let letters = |text: &'_ str| text.split_whitespace().collect::<String>();
        if self.text.contains('(') && letters(demangled) == letters(&self.text) {
            return Some(Rank::Demangled);
        }
        let wanted = self.spelled.get_or_init(|| Spelled::of(without_clone_suffix(&self.text)));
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
        } else if wanted.is_short_for(&compared) {
            Some(Rank::Abridged)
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
        let pieces: Vec<_> = GAP.split(&name).map(regex::escape).collect();
        let [with_gaps, whole_with_gaps] = [("", ""), ("(?:^|::)", "$")].map(|(start, end)| {
            (pieces.len() > 1)
                .then(|| Regex::new(&[start, &pieces.join(".*"), end].concat()).ok())?
        });
        Self { name, parameters: spelled_alike(&parts.parameters), with_gaps, whole_with_gaps }
    }

    fn is_short_for(&self, whole: &str) -> bool {
        let fits = |whole: &str| match &self.whole_with_gaps {
            Some(gaps) => gaps.is_match(whole),
            None => {
                whole.strip_suffix(&self.name).is_some_and(|it| it.is_empty() || it.ends_with("::"))
            }
        };
        let with_bare_arguments =
            |(name, arguments)| format!("{name}<{}", without_scopes(arguments));
        fits(whole) || whole.split_once('<').map(with_bare_arguments).is_some_and(|it| fits(&it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            ("void app::tile<128, ..., float>", TILE, Some(Rank::Abridged)),
            ("void ...::tile< ... float >(const T4 *, ...)", TILE, Some(Rank::Abridged)),
            ("tile<[...], float>", TILE, Some(Rank::Abridged)),
            ("ile<..., float>", TILE, Some(Rank::Part)),
            ("tile<..., double>", TILE, None),
            ("run<lib::Mode=1>", "_Z3runILN3lib4ModeE1EEvv", Some(Rank::Name)),
            ("run<Mode=1>(void)", "_Z3runILN3lib4ModeE1EEvv", Some(Rank::Name)),
            ("run<Shape<4>>", "_ZN3app3runIN3lib5ShapeILi4EEEEEvv", Some(Rank::Abridged)),
            ("run<Shape<…>>", "_ZN3app3runIN3lib5ShapeILi4EEEEEvv", Some(Rank::Abridged)),
            ("run<Shape<8>>", "_ZN3app3runIN3lib5ShapeILi4EEEEEvv", None),
            ("run<Mode=2>", "_Z3runILN3lib4ModeE1EEvv", None),
            ("step(int*)", "_Z4stepPi$5", Some(Rank::Demangled)),
            ("step(int*) [clone .2]", "_Z4stepPi", Some(Rank::Demangled)),
            ("step$5", "_Z4stepPi$5", Some(Rank::Name)),
            ("_Z4stepPi$7", "_Z4stepPi$5", Some(Rank::Clone)),
            ("_Z4stepPf$5", "_Z4stepPi$5", None),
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
            ("$__internal_0_$.cuda_div", "$__internal_0_$__cuda_div", Some(Rank::Mangled)),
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
