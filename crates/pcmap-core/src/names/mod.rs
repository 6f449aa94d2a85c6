//! Symbol names: demangling and shortening them, and telling when two spellings mean one function.

mod canonical;
mod libraries;
mod pattern;
mod pieces;
mod shorten;

use std::borrow::Cow;

pub use libraries::{is_library_file, is_library_symbol};
pub use pattern::{Pattern, Rank};
pub use shorten::{shorten, shorten_one};

use self::canonical::Parts;

/// The name that starts at `offset` of a string table, if one does.
pub(crate) fn string_at(strings: &[u8], offset: usize) -> Option<&str> {
    let starts_here = offset == 0 || strings.get(offset - 1) == Some(&0);
    let rest = strings.get(offset..).filter(|_| starts_here)?;
    let bounded = &rest[..rest.len().min(crate::limits::NAME_LENGTH as usize)];
    std::ffi::CStr::from_bytes_until_nul(bounded)
        .ok()?
        .to_str()
        .ok()
        .filter(|name| !name.is_empty())
}

/// Whether a name closes every bracket that it opens. One that does not was cut short.
pub fn is_balanced(name: &str) -> bool {
    let count = |bracket: char| name.matches(bracket).count();
    count('(') == count(')')
        && count('[') == count(']')
        && (count('<') == count('>') || name.contains("operator"))
}

/// The callee in `$kernel$callee`, the routine in `$__internal_0_$routine`, or else the symbol.
pub fn callee_of(symbol: &str) -> &str {
    symbol
        .strip_prefix('$')
        .and_then(|rest| rest.split_once('$'))
        .map_or(symbol, |(_, callee)| callee)
}

/// Drops the `__nv_static_<n>_<n characters>_` that `-rdc` puts before local names.
fn without_static_prefix(symbol: &str) -> &str {
    let stripped = symbol.strip_prefix("__nv_static_").and_then(|rest| {
        let (length, rest) = rest.split_once('_')?;
        rest.get(length.parse().ok()?..)?.strip_prefix('_')
    });
    stripped.unwrap_or(symbol)
}

/// Drops what ptxas and LLVM append to the name of a copy: `$5`, `.1` or `.clone.2`.
fn without_clone_suffix(symbol: &str) -> &str {
    let is_suffix = |suffix: &str| {
        suffix.ends_with(|last: char| last.is_ascii_digit())
            && !suffix.contains("..")
            && (symbol.starts_with("_Z") || suffix[1..].bytes().all(|it| it.is_ascii_digit()))
    };
    let start = symbol.find(['$', '.']).filter(|&at| at > 0 && is_suffix(&symbol[at..]));
    &symbol[..start.unwrap_or(symbol.len())]
}

/// As c++filt and cuda-gdb spell it. A name that is not mangled comes back as it is.
pub fn demangle(symbol: &str) -> String {
    let name = without_static_prefix(callee_of(symbol));
    let is_rust = name.starts_with("_R")
        || name.len() > 20
            && name.ends_with('E')
            && name.as_bytes()[name.len() - 20..].starts_with(b"17h");
    if is_rust && let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}");
    }
    demangle_cpp(without_clone_suffix(name)).unwrap_or_else(|| name.to_owned())
}

fn demangle_cpp(name: &str) -> Option<String> {
    /// Back references let a short name expand without bound.
    struct Bounded(String);
    impl std::fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0.push_str(text);
            if self.0.len() as u64 > 4 * crate::limits::NAME_LENGTH {
                Err(std::fmt::Error)
            } else {
                Ok(())
            }
        }
    }
    // cpp_demangle also takes bare types, and would turn a kernel named `f` into `float`.
    let symbol = cpp_demangle::Symbol::new(name.starts_with("_Z").then_some(name)?).ok()?;
    let mut text = Bounded(String::new());
    symbol.structured_demangle(&mut text, &Default::default()).ok()?;
    Some(text.0)
}

/// The qualified name, without return type, template arguments or parameters.
pub fn plain_name(symbol: &str) -> String {
    short_name(&demangle(symbol))
}

/// [`plain_name`] of a name that is already demangled.
pub fn short_name(demangled: &str) -> String {
    Parts::of(&canonical::without_build_marks(demangled)).plain()
}

/// The qualified name with its template arguments, as a launch spells it.
pub fn instance_name(symbol: &str) -> String {
    Parts::of(&build_independent(symbol)).name
}

/// The types of a function's parameters, without template arguments. `None` if its name hides them.
pub fn parameter_types(symbol: &str) -> Option<Vec<String>> {
    // The demangler puts the `*` of `T *...` on the pack's last type only.
    let is_decorated = |(at, _)| symbol[at + 2..].starts_with(['P', 'R', 'O', 'K']);
    if symbol.match_indices("Dp").any(is_decorated) {
        return None;
    }
    Parts::of(&build_independent(symbol)).parameter_types()
}

/// What stays the same when one function is built again elsewhere, or for other architectures.
pub fn build_independent(symbol: &str) -> String {
    canonical::without_build_marks(&demangle(symbol))
}

/// Equal for one function in any two builds. It demangles only the names that builds may change.
pub fn twin_key(symbol: &str) -> Cow<'_, str> {
    const MARKS: [&str; 5] = ["_GLOBAL__N_", "_INTERNAL_", "CUB_", "THRUST_", "_V_"];
    let name = without_static_prefix(symbol);
    if symbol.starts_with('$') || !MARKS.iter().any(|mark| name.contains(mark)) {
        return name.into();
    }
    format!("{} {}", build_independent(name), unit_of(name).unwrap_or_default()).into()
}

/// The hash of the source's path that an anonymous namespace has in its name.
pub fn path_hash(symbol: &str) -> Option<&str> {
    symbol.split_once("_GLOBAL__N__")?.1.split('_').next()
}

/// The source file that an anonymous namespace is named after, as in `spin_cu`.
pub fn unit_of(symbol: &str) -> Option<&str> {
    unit_after_hash(symbol.split_once("_GLOBAL__N__")?.1)
}

/// The same for a `static` function, if it was compiled with `-rdc`.
pub fn static_unit(symbol: &str) -> Option<&str> {
    unit_after_hash(symbol.strip_prefix("__nv_static_")?.split_once("__")?.1)
}

fn unit_after_hash(text: &str) -> Option<&str> {
    let (_hash, rest) = text.split_once('_')?;
    let (length, rest) = rest.split_once('_')?;
    rest.get(..length.parse().ok()?)
}

/// The `count` names most like `mistyped`, best first.
pub fn nearest<'a>(
    mistyped: &str,
    names: impl IntoIterator<Item = &'a str>,
    count: usize,
) -> Vec<String> {
    use rayon::prelude::*;
    let is_mangled = mistyped.starts_with("_Z");
    let wanted = if is_mangled { mistyped.to_owned() } else { short_name(mistyped) }.to_lowercase();
    let mut names: Vec<&str> = names.into_iter().collect();
    names.sort_unstable();
    names.dedup();
    let mut scored: Vec<(f64, String)> = names
        .into_par_iter()
        .map(|name| {
            let shown = if is_mangled { name.to_owned() } else { plain_name(name) };
            let lower = shown.to_lowercase();
            let unqualified = lower.rsplit("::").next().unwrap_or(&lower);
            (similarity(&wanted, &lower).max(similarity(&wanted, unqualified)), shown)
        })
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    scored.dedup();
    scored.into_iter().take(count).map(|(_, name)| name).collect()
}

fn similarity(a: &str, b: &str) -> f64 {
    // Edit distance is quadratic, and generated names run to thousands of characters.
    if a.len().max(b.len()) <= 48 {
        strsim::normalized_damerau_levenshtein(a, b)
    } else {
        strsim::sorensen_dice(a, b)
    }
}
