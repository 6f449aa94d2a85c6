//! One spelling for the demangled names of cuda-gdb, c++filt, cu++filt and the sanitizers.

use std::sync::LazyLock;

use regex::{Captures, Regex};

const ANONYMOUS: [&str; 3] = ["(anonymous namespace)::", "<unnamed>::", "{anonymous}::"];

/// A demangled name, split.
#[derive(Debug)]
pub(super) struct Parts {
    /// Qualified, with template arguments, without a return type.
    pub name: String,
    /// With their parentheses; empty if there are none.
    pub parameters: String,
}

fn depth_change(character: char) -> i32 {
    match character {
        '<' | '(' | '[' | '{' => 1,
        '>' | ')' | ']' | '}' => -1,
        _ => 0,
    }
}

/// Each character with its index and the depth of brackets before and after it. An operator's own
/// symbols count as letters.
pub(super) fn outline(text: &str) -> impl Iterator<Item = (usize, char, (i32, i32))> {
    let (mut depth, mut symbols_end) = (0, 0);
    text.char_indices().map(move |(at, character)| {
        if at >= symbols_end && text[..at].ends_with("operator") {
            const OPERATORS: [&str; 12] =
                ["()", "[]", "<=>", "<<=", ">>=", "<<", ">>", "<=", ">=", "->", "<", ">"];
            symbols_end = at
                + OPERATORS
                    .iter()
                    .find(|symbols| text[at..].starts_with(**symbols))
                    .map_or(0, |symbols| symbols.len());
        }
        let before = depth;
        depth += if at < symbols_end { 0 } else { depth_change(character) };
        (at, character, (before, depth))
    })
}

impl Parts {
    pub fn of(demangled: &str) -> Self {
        let mut text = demangled.trim().to_owned();
        for spelling in ANONYMOUS {
            text = text.replace(spelling, "");
        }
        let (mut name_start, mut parameters_start) = (0, None);
        let starts_word = |rest: &str| {
            let rest = rest.trim_start_matches(['.', '…']).trim_start_matches("::");
            rest.starts_with(|next: char| next.is_alphabetic() || next == '_')
        };
        for (at, character, depths) in outline(&text) {
            match (character, depths) {
                ('(', (0, 1)) => parameters_start = Some(at),
                // The parentheses were an enclosing function's, as in `f(int)::{lambda()#1}`.
                (':', (0, 0)) => parameters_start = None,
                (' ', (0, 0))
                    if parameters_start.is_none()
                        && starts_word(&text[at + 1..])
                        && !text[..at].ends_with("operator") =>
                {
                    name_start = at + 1;
                }
                _ => {}
            }
        }
        let (name, parameters) = text.split_at(parameters_start.unwrap_or(text.len()));
        Self { name: name[name_start..].trim().to_owned(), parameters: parameters.to_owned() }
    }

    /// Each parameter's type, without template arguments. `None` if there is no list.
    pub fn parameter_types(&self) -> Option<Vec<String>> {
        let list = self.parameters.strip_prefix('(')?.strip_suffix(')')?;
        let (mut types, mut opener) = (vec![String::new()], ' ');
        for (_, character, (before, after)) in outline(list) {
            opener = if before == 0 { character } else { opener };
            match (character, before.max(after)) {
                (',', 0) => types.push(String::new()),
                (_, 1..) if opener == '<' => {}
                _ => types.last_mut()?.push(character),
            }
        }
        let types = types.iter().map(|name| name.trim().to_owned());
        Some(types.filter(|name| !matches!(&**name, "" | "void")).collect())
    }

    /// The name without template arguments. A lambda keeps its braces, since it has no other name.
    pub fn plain(&self) -> String {
        let mut opener = ' ';
        let kept = outline(&self.name).filter(|&(_, character, (before, after))| {
            opener = if before == 0 { character } else { opener };
            before.max(after) <= i32::from(opener == '{')
        });
        kept.map(|(_, character, _)| character).collect()
    }
}

/// Spells template arguments and types one way. It drops `const`, whose place varies.
pub(super) fn spelled_alike(text: &str) -> String {
    static REWRITES: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?x-u)
            \[lambda(?P<lambda>\((?u:[^\[\]])*?\))\x20?\(instance\x20(?P<instance>\d+)\)\]
            | (?:\([\w:\x20]+\)|\b(?:[a-z][a-z\x20]{0,31}|(?:\w+::){0,8}\w+)=)? (?P<number>-?\b\d+) [uUlL]*\b
            | (?:bool=)?\b(?P<truth>true|false)\b
            | \bconst\b | \s+";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let rewritten = REWRITES.replace_all(text, |found: &Captures<'_>| {
        if let Some(parameters) = found.name("lambda") {
            format!("{{lambda{}#{}}}", spelled_alike(parameters.as_str()), &found["instance"])
        } else if let Some(truth) = found.name("truth") {
            u8::from(truth.as_str() == "true").to_string()
        } else {
            found.name("number").map_or("", |number| number.as_str()).to_owned()
        }
    });
    without_build_marks(&rewritten)
}

/// Drops every namespace and class, as a shortened name does in its template arguments.
pub(super) fn without_scopes(text: &str) -> String {
    static SCOPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)\w+::").expect("the pattern is valid"));
    SCOPE.replace_all(text, "").into_owned()
}

/// Drops the namespaces that hold a hash of the source's path or the list of architectures.
pub(super) fn without_build_marks(demangled: &str) -> String {
    let is_mark = |word: &str| {
        word.starts_with("_INTERNAL_")
            || word.starts_with("_GLOBAL__N_")
            || (word.starts_with("CUB_") || word.starts_with("THRUST_") || word.starts_with("_V_"))
                && word
                    .split('_')
                    .any(|part| part.len() >= 6 && part.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let mut kept = String::with_capacity(demangled.len());
    for piece in demangled.split_inclusive("::") {
        let scope = piece.strip_suffix("::").unwrap_or("");
        let before = scope.trim_end_matches(|character: char| {
            character.is_ascii_alphanumeric() || character == '_'
        });
        kept.push_str(if is_mark(&scope[before.len()..]) { before } else { piece });
    }
    kept
}
