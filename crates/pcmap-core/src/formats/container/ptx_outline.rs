//! What `list` and the search for a kernel need of PTX, at a fraction of the cost of parsing it.

use memchr::memmem;

use crate::Arch;

/// The lines on which `word` occurs outside a comment, each split around it.
fn directives<'a>(text: &'a [u8], word: &'a str) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    memmem::find_iter(text, word).filter_map(move |at| {
        // Directives come first on their line, after at most a linkage word or two.
        let near = &text[at.saturating_sub(64)..at];
        let before = &near[memchr::memrchr(b'\n', near).map_or(0, |newline| newline + 1)..];
        let after = &text[at + word.len()..];
        let is_directive =
            after.first().is_some_and(u8::is_ascii_whitespace) && !before.contains(&b'/');
        is_directive.then(|| (before.trim_ascii(), after.trim_ascii_start()))
    })
}

fn identifier(text: &[u8]) -> &str {
    let len = text
        .iter()
        .take_while(|&&byte| byte.is_ascii_alphanumeric() || b"_$".contains(&byte))
        .count();
    str::from_utf8(&text[..len]).unwrap_or_default()
}

/// The `.target`, if `head` is the start of PTX.
pub fn target(head: &[u8]) -> Option<Arch> {
    let (_, version) = directives(head, ".version").next()?;
    let preamble = &head[..head.len() - version.len()];
    let (_, target) = directives(version, ".target").next().filter(|_| !preamble.contains(&0))?;
    identifier(target).parse().ok()
}

pub fn has_loc_lines(text: &[u8]) -> bool {
    directives(text, ".loc").next().is_some()
}

/// Each defined function's name, and whether it is a kernel. Kernels come first.
pub fn functions(text: &[u8]) -> Vec<(String, bool)> {
    let mut found = Vec::new();
    for (word, is_kernel) in [(".entry", true), (".func", false)] {
        for (_, mut rest) in directives(text, word).filter(|(linkage, _)| *linkage != b".extern") {
            rest = &rest[..rest.len().min(crate::limits::NAME_LENGTH as usize)];
            if rest.starts_with(b"(") {
                let returns = memchr::memchr(b')', rest).map_or(rest.len(), |close| close + 1);
                rest = rest[returns..].trim_ascii_start();
            }
            let is_declaration =
                memchr::memchr2(b'{', b';', rest).is_some_and(|at| rest[at] == b';');
            if !is_declaration && !identifier(rest).is_empty() {
                found.push((identifier(rest).to_owned(), is_kernel));
            }
        }
    }
    found
}
