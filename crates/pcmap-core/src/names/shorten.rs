//! The one rule that shortens names: what tells a name from those beside it goes last.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::LazyLock;

use rayon::prelude::*;
use regex::Regex;

use super::canonical::{Parts, without_build_marks};
use super::libraries::is_library_word;
use super::pieces::{Kind, Pieces, Spelling};
use crate::columns::{abridged, columns};

/// Once this many pieces have not fitted, the room is taken to be full.
const MOST_MISSES: usize = 6;

/// Demangled names, each in at most `width` columns. Different functions stay different.
///
/// A name that fits is left as it is. Any other keeps the words at which it parts from the rest of
/// `names`. Then, while there is room, it gets its own name, the application's types and lambdas
/// in a library's kernel, its template arguments from the outside in, and its parameters.
pub fn shorten(names: &[impl AsRef<str>], width: usize) -> Vec<String> {
    let names = Vec::from_iter(names.iter().map(AsRef::as_ref));
    if names.iter().all(|name| columns(name) <= width) {
        return names.into_iter().map(str::to_owned).collect();
    }
    let essences: Vec<_> = names.par_iter().map(|name| Essence::of(name)).collect();
    let mut distinct = Vec::from_iter(&essences);
    distinct.sort_unstable();
    distinct.dedup();
    let pieces: Vec<_> =
        distinct.par_iter().map(|it| Pieces::of(&it.text, it.parameters_at)).collect();
    let telling = telling_pieces(&pieces);
    let choice =
        |index: usize, spelling| Choice::of(&pieces[index], &telling[index], spelling, width);
    // The instances of a template are spelled alike, so that they can be compared.
    let family = |index: usize| distinct[index].text.split(['<', '(']).next();
    let is_crowded = |&index: &usize| !choice(index, Spelling::Roomy).try_add_own_name();
    let crowded: HashSet<_> =
        (0..pieces.len()).into_par_iter().filter(is_crowded).map(family).collect();
    let short = |(name, essence): (&&str, &Essence)| {
        let index = distinct.partition_point(|other| *other < essence);
        let spelling =
            if crowded.contains(&family(index)) { Spelling::Tight } else { Spelling::Roomy };
        let whole = (columns(name) <= width).then(|| name.to_string());
        (index, whole.unwrap_or_else(|| choice(index, spelling).filled()))
    };
    numbered_where_alike(names.par_iter().zip(&essences).map(short).collect(), width)
}

/// [`shorten`] for a name that stands alone.
pub fn shorten_one(name: &str, width: usize) -> String {
    shorten(&[name], width).concat()
}

/// A name without what says nothing of the function: its return type, build marks and casts.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Essence {
    text: String,
    parameters_at: usize,
}

impl Essence {
    fn of(demangled: &str) -> Self {
        static CAST: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?-u)\([\w: ]+\)(-?\d)").expect("the pattern is valid"));
        let Parts { name, parameters } = Parts::of(&without_build_marks(demangled));
        let name = CAST.replace_all(&name, "$1");
        Self { parameters_at: name.len(), text: name.into_owned() + &parameters }
    }
}

/// For each name, the words at which it parts from some other: its forks in a trie of them all.
fn telling_pieces(names: &[Pieces<'_>]) -> Vec<Vec<usize>> {
    let orders = Vec::from_iter(names.iter().map(order_of_comparison));
    let piece = |name: usize, step: usize| orders[name].get(step).map(|&at| &names[name].all[at]);
    let text = |name, step| piece(name, step).map(|piece| piece.text);
    let mut telling = vec![Vec::new(); names.len()];
    let mut groups = vec![(Vec::from_iter(0..names.len()), 0)];
    while let Some((group, start)) = groups.pop() {
        let differs =
            |&step: &usize| group.iter().any(|&it| text(it, step) != text(group[0], step));
        let Some(fork) = (start..=orders[group[0]].len()).find(differs) else { continue };
        let mut branches = BTreeMap::<_, Vec<_>>::new();
        for &name in &group {
            // Where one list is longer than another, the word after the comma shows it.
            let kind = |at: usize| names[name].all[at].kind;
            let mut rest = orders[name][fork..].iter().take_while(|&&at| kind(at) != Kind::Close);
            telling[name].extend(rest.find(|&&at| matches!(kind(at), Kind::Word | Kind::Scope)));
            branches.entry(text(name, fork)).or_default().push(name);
        }
        groups.extend(branches.into_values().filter(|it| it.len() > 1).map(|it| (it, fork + 1)));
    }
    telling
}

/// A scope is shown only where the words that it qualifies do not tell the names apart.
fn order_of_comparison(name: &Pieces<'_>) -> Vec<usize> {
    let mut order = Vec::from_iter(0..name.all.len());
    order.sort_by_key(|&at| match (name.all[at].kind, name.all[at].depth) {
        (Kind::Word, 0) if at < name.parameters => 0,
        (Kind::Scope, 0) => 1,
        (Kind::Scope, _) => 3,
        _ => 2,
    });
    order
}

/// The pieces of one name that are chosen so far.
struct Choice<'a> {
    name: &'a Pieces<'a>,
    chosen: Vec<bool>,
    spelling: Spelling,
    width: usize,
}

impl<'a> Choice<'a> {
    fn of(name: &'a Pieces<'a>, telling: &[usize], spelling: Spelling, width: usize) -> Self {
        let mut chosen = vec![false; name.all.len()];
        for &at in telling {
            chosen[at] = true;
            // A scope shows nothing without the word that it qualifies.
            let word = (at..chosen.len()).find(|&next| name.all[next].kind != Kind::Scope);
            word.into_iter().for_each(|word| chosen[word] = true);
        }
        Self { name, chosen, spelling, width }
    }

    /// The pieces of one kind before the parameters, within brackets or outside them.
    fn those(&self, kind: Kind, is_nested: bool) -> Vec<usize> {
        let all = &self.name.all;
        let is_one = |&at: &usize| all[at].kind == kind && (all[at].depth > 0) == is_nested;
        (0..self.name.parameters).filter(is_one).collect()
    }

    fn try_add_own_name(&mut self) -> bool {
        self.try_add(self.those(Kind::Word, false))
    }

    fn text(&self) -> String {
        self.name.text(&self.chosen, self.spelling)
    }

    /// Adds all of these pieces if they fit, or else none.
    fn try_add(&mut self, pieces: impl IntoIterator<Item = usize>) -> bool {
        let added = Vec::from_iter(pieces.into_iter().filter(|&at| !self.chosen[at]));
        added.iter().for_each(|&at| self.chosen[at] = true);
        let fits = columns(&self.text()) <= self.width;
        added.iter().for_each(|&at| self.chosen[at] = fits);
        fits
    }

    /// From the outside in, and from the left: a word needs its template and the word before it.
    fn add_arguments(&mut self, mut words: Vec<usize>) {
        let all = &self.name.all;
        words.sort_by_key(|&at| all[at].depth);
        let (mut full_list, mut misses) = (None, 0);
        for at in words {
            let owner = all[at].owner;
            let is_open = owner.is_none_or(|owner| self.chosen[owner]) && full_list != Some(owner);
            if misses < MOST_MISSES && is_open && !self.chosen[at] && !self.try_add([at]) {
                (full_list, misses) = (Some(owner), misses + 1);
            }
        }
    }

    /// Its text, with as much more as there is room for.
    fn filled(mut self) -> String {
        let all = &self.name.all;
        if !self.try_add_own_name() {
            let own = self.those(Kind::Word, false);
            own.iter().take_while(|&&at| self.try_add([at])).count();
            if !own.iter().any(|&at| self.chosen[at]) {
                own.first().into_iter().for_each(|&at| self.chosen[at] = true);
            }
            return abridged(&self.text(), self.width).into_owned();
        }
        let (scopes, arguments) = (self.those(Kind::Scope, false), self.those(Kind::Word, true));
        if scopes.first().is_some_and(|&at| is_library_scope(all[at].text)) {
            let words = of_the_application(self.name).into_iter().take(MOST_MISSES);
            words.for_each(|at| _ = self.try_add([at]));
        }
        self.add_arguments(arguments.iter().copied().filter(|&at| all[at].depth == 1).collect());
        // The nearest scope is often a class. Those beyond it say less than the arguments do.
        self.try_add(scopes.last().copied().filter(|&at| all[at].text != "detail::"));
        self.add_arguments(arguments.clone());
        if arguments.iter().all(|&at| self.chosen[at]) {
            scopes.iter().rev().take_while(|&&at| self.try_add([at])).count();
            self.try_add(
                (self.name.parameters..all.len()).filter(|&at| all[at].kind != Kind::Scope),
            );
        }
        self.text()
    }
}

fn is_library_scope(scope: &str) -> bool {
    is_library_word(scope.trim_end_matches(':'))
}

/// The lambdas among the template arguments, and then the names that are no library's.
fn of_the_application(name: &Pieces<'_>) -> Vec<usize> {
    const KEYWORDS: [&str; 12] = [
        "bool", "char", "double", "false", "float", "int", "long", "short", "signed", "true",
        "unsigned", "void",
    ];
    let (mut words, mut outermost_scope) = (Vec::new(), None);
    for (at, piece) in name.all[..name.parameters].iter().enumerate() {
        if piece.kind == Kind::Scope {
            outermost_scope = outermost_scope.or(Some(piece.text));
            continue;
        }
        let is_librarys = outermost_scope.take().is_some_and(is_library_scope);
        let is_name = piece.text.starts_with(char::is_alphabetic)
            && !KEYWORDS.contains(&piece.text.split([' ', '*', '&']).next().unwrap_or_default());
        if piece.depth > 0 && (piece.is_lambda() || is_name && !is_librarys) {
            words.push(at);
        }
    }
    words.sort_by_key(|&at| !name.all[at].is_lambda());
    words
}

/// Where there is no room for what tells names apart, each gets its number among them all.
fn numbered_where_alike(names: Vec<(usize, String)>, width: usize) -> Vec<String> {
    let mut sole_owner = HashMap::new();
    for (index, text) in &names {
        sole_owner.entry(text).or_insert(Some(index)).take_if(|first| *first != index);
    }
    let numbered = |(index, text): &(usize, String)| {
        if sole_owner[text].is_some() {
            return text.clone();
        }
        let number = format!("[{}]", index + 1);
        format!("{}{number}", abridged(text, width.saturating_sub(number.len())))
    };
    names.iter().map(numbered).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn each(lambda: u32) -> String {
        let wrapper = format!(
            "cub::CUB_200802_SM_900::detail::wrap<int, step(double*, int)::{{lambda(int)#{lambda}}}, \
             thrust::counter<int, thrust::use_default> >"
        );
        format!(
            "void cub::CUB_200802_SM_900::detail::each<cub::policy, int, {wrapper} >({wrapper})"
        )
    }

    fn instances() -> Vec<String> {
        let name = |bits: usize| {
            let [a, b, c, d] = [0, 1, 2, 3].map(|bit| bits >> bit & 1 == 1);
            let (size, of) =
                (16 << (bits >> 4 & 3), ["float", "lib::Half", "lib::Brain"][bits >> 6]);
            format!(
                "void conv_backward_kernel<Conv_backward_kernel_traits<128, {size}, {a}, {b}, {of}, \
                 {of}>, {c}, {d}>(Params)"
            )
        };
        (0..192).map(name).collect()
    }

    #[test]
    fn a_name_loses_what_says_least_first() {
        let name = "void app::grid::tile<app::Shape<64, 32>, (app::Mode)1>(float const*, int)";
        for (width, expected) in [
            (80, name),
            (60, "app::grid::tile<Shape<64, 32>, 1>(float const*, int)"),
            (40, "app::grid::tile<Shape<64, 32>, 1>"),
            (24, "grid::tile<Shape<…>, 1>"),
            (18, "tile<Shape<…>, 1>"),
            (7, "tile<…>"),
        ] {
            assert_eq!(shorten_one(name, width), expected);
        }
        assert_eq!(shorten_one("lib::arch::Barrier::operator()", 20), "Barrier::operator()");
    }

    #[test]
    fn a_librarys_kernel_keeps_the_applications_lambda() {
        let both = shorten(&[each(1), each(2)], 34);
        assert_eq!(both, [1, 2].map(|it| format!("each<…step(…)::{{lambda(int)#{it}}}…>")));
        assert_eq!(shorten_one(&each(2), 34), both[1]);
    }

    #[test]
    fn overloads_and_generated_names_keep_where_they_differ() {
        let overloads =
            ["float", "double"].map(|of| format!("scale(long, long, long, {of}*, int)"));
        assert_eq!(shorten(&overloads, 24), ["scale(…, float*, …)", "scale(…, double*, …)"]);
        let namesakes =
            ["left", "right"].map(|it| format!("{it}::inner::innermost::step<int>(int)"));
        assert_eq!(shorten(&namesakes, 18), ["left::…step<int>", "right::…step<int>"]);
        let generated =
            [64, 128].map(|it| format!("sm90_gemm_f16_tn_tile{it}_stage3_split_kernel"));
        assert_eq!(shorten(&generated, 20), ["sm90_gemm_…tile64_…", "sm90_gemm_…tile128_…"]);
    }

    #[test]
    fn names_fit_and_differ_at_any_width() {
        let odd =
            ["f<(a>b)>()", ">>,(", "{lambda(", "operator,", "核函数核函数核函数<1>", "a::", ""];
        let mut names = instances();
        names.extend([each(1), each(2)].into_iter().chain(odd.map(str::to_owned)));
        for width in (8..140).step_by(7) {
            let short = shorten(&names, width);
            assert!(short.iter().all(|name| columns(name) <= width), "{width}: {short:?}");
            assert_eq!(HashSet::<&String>::from_iter(&short).len(), names.len(), "{short:?}");
        }
        // With this much room, it takes no numbers.
        assert!(shorten(&instances(), 32).iter().all(|name| !name.contains('[')));
    }
}
