//! One run of a program, as a user or a build tool gives it, and all the arguments that it would see.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::io::span::Span;
use crate::io::text;
use crate::{Error, ErrorKind, Result, limits};

/// Programs that only start the rest of their command line.
const LAUNCHERS: &str =
    "ccache sccache distcc buildcache icecc env time nice nohup timeout stdbuf exec command";
const DEEPEST_OPTIONS_FILE: usize = 16;
/// nvcc reads more arguments from these, before and after those of its command line.
pub(super) const FLAG_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Invocation {
    pub folder: PathBuf,
    pub variables: Vec<(String, String)>,
    pub program: PathBuf,
    pub arguments: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Compiler {
    Nvcc,
    Clang,
}

pub(super) fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidQuery, message)
}

pub(super) fn split(line: &str) -> Result<Vec<String>> {
    shlex::split(line).ok_or_else(|| invalid(format!("a quote is left open in `{line}`")))
}

pub(super) fn read_text(path: &Path) -> Result<String> {
    let file = Span::open(path)?;
    limits::check("its size", file.len(), limits::COMMANDS_SIZE)
        .map_err(|error| error.within(path.display()))?;
    Ok(text::decode(&file.bytes()?).into_owned())
}

/// Whether `name` is one of the words of `list`.
pub(super) fn is_in(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

/// The name and value in `NAME=value`.
pub(super) fn assignment(word: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    word.split_once('=').filter(|(name, _)| is_name(name))
}

fn includes_itself(file: &str) -> Error {
    invalid(format!("the options file {file} includes itself"))
}

impl Invocation {
    pub fn new(program: &str, arguments: Vec<String>, folder: &Path) -> Self {
        let program = if program.contains('/') { folder.join(program) } else { program.into() };
        Self { folder: folder.to_owned(), variables: Vec::new(), program, arguments }
    }

    /// The program that `words` start in the end, past any assignments and launchers.
    pub fn of(words: &[String], folder: &Path) -> Option<Self> {
        let (mut variables, mut is_launched) = (Vec::new(), false);
        let mut words = words.iter().peekable();
        loop {
            let word = words.next()?;
            let name = word.rsplit('/').next()?;
            let is_option = word.starts_with(|first: char| first == '-' || first.is_ascii_digit());
            if let Some((variable, value)) = assignment(word) {
                variables.push((variable.to_owned(), value.to_owned()));
            } else if is_launched && is_option {
                words.next_if(|_| word == "-u");
            } else if is_in(LAUNCHERS, name)
                || name == "cmake" && words.next_if(|next| *next == "-E").is_some()
            {
                is_launched = true;
            } else {
                return Some(Self {
                    variables,
                    ..Self::new(word, words.cloned().collect(), folder)
                });
            }
        }
    }

    /// The program's name, without its folder.
    pub fn name(&self) -> &str {
        self.program.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub fn compiler(&self) -> Option<Compiler> {
        let name = self.name();
        let unversioned =
            name.trim_end_matches(|it: char| it.is_ascii_digit() || ".-".contains(it));
        if name == "nvcc" || name.starts_with("nvcc-") {
            Some(Compiler::Nvcc)
        } else {
            is_in("clang clang++", unversioned.rsplit('-').next()?).then_some(Compiler::Clang)
        }
    }

    /// Every argument that the compiler would see, those from variables and options files too.
    pub fn all_arguments(&self, compiler: Compiler) -> Result<Vec<String>> {
        if compiler == Compiler::Clang {
            return self.expand_at_files(self.arguments.clone(), 0);
        }
        let [before, after] = FLAG_VARIABLES.map(|name| {
            let set = self.variables.iter().rfind(|(variable, _)| variable == name);
            let value =
                set.map(|(_, value)| OsString::from(value)).or_else(|| std::env::var_os(name));
            split(&value.unwrap_or_default().to_string_lossy())
        });
        let mut all = Vec::new();
        self.expand([before?, self.arguments.clone(), after?].concat(), 0, &mut all)?;
        Ok(all)
    }

    fn expand_at_files(&self, words: Vec<String>, depth: usize) -> Result<Vec<String>> {
        let expand = |word: String| match word.strip_prefix('@') {
            None => Ok(vec![word]),
            Some(file) if depth == DEEPEST_OPTIONS_FILE => Err(includes_itself(file)),
            Some(file) => {
                self.expand_at_files(split(&read_text(&self.folder.join(file))?)?, depth + 1)
            }
        };
        Ok(words.into_iter().map(expand).collect::<Result<Vec<_>>>()?.concat())
    }

    /// The host compiler reads options from `@file`.
    fn expand_for_host(&self, passed: &str, depth: usize) -> Result<String> {
        let expand = |part: &str| match part.strip_prefix('@') {
            None => Ok(part.to_owned()),
            Some(file) if depth == DEEPEST_OPTIONS_FILE => Err(includes_itself(file)),
            Some(file) => {
                let words = split(&read_text(&self.folder.join(file))?)?;
                self.expand_for_host(&words.join(","), depth + 1)
            }
        };
        Ok(passed.split(',').map(expand).collect::<Result<Vec<_>>>()?.join(","))
    }

    fn expand(&self, words: Vec<String>, depth: usize, all: &mut Vec<String>) -> Result<()> {
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let (name, joined) = word.split_once('=').map_or((&*word, None), |(a, b)| (a, Some(b)));
            if name == "-Xcompiler" || name == "--compiler-options" {
                let passed = joined.map(str::to_owned).or_else(|| words.next()).unwrap_or_default();
                all.extend([name.to_owned(), self.expand_for_host(&passed, depth)?]);
                continue;
            }
            if name != "--options-file" && name != "-optf" {
                all.push(word);
                continue;
            }
            let files = joined.map(str::to_owned).or_else(|| words.next()).unwrap_or_default();
            for file in files.split(',') {
                if depth == DEEPEST_OPTIONS_FILE {
                    return Err(includes_itself(file));
                }
                self.expand(split(&read_text(&self.folder.join(file))?)?, depth + 1, all)?;
            }
        }
        Ok(())
    }
}
