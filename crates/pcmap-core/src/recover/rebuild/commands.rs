//! Reads the nvcc commands that a user passed: one command line, or a `compile_commands.json`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::io::span::Span;
use crate::io::text;
use crate::{Error, ErrorKind, Result, limits};

const LAUNCHERS: [&str; 5] = ["ccache", "sccache", "distcc", "buildcache", "env"];
const DEEPEST_OPTIONS_FILE: usize = 16;
/// nvcc reads more arguments from these, before and after those of its command line.
pub(super) const FLAG_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub(super) struct NvccCommand {
    pub folder: PathBuf,
    pub variables: Vec<(String, String)>,
    pub program: PathBuf,
    pub arguments: Vec<String>,
}

#[derive(Deserialize)]
struct DatabaseEntry {
    directory: PathBuf,
    arguments: Option<Vec<String>>,
    command: Option<String>,
}

pub(super) fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidQuery, message)
}

fn split(line: &str) -> Result<Vec<String>> {
    shlex::split(line).ok_or_else(|| invalid(format!("a quote is left open in `{line}`")))
}

fn read_text(path: &Path) -> Result<String> {
    let file = Span::open(path)?;
    limits::check("its size", file.len(), limits::COMMANDS_SIZE)
        .map_err(|error| error.within(path.display()))?;
    Ok(text::decode(&file.bytes()?).into_owned())
}

/// The database that `given` names, if it names one.
pub(super) fn database(given: &str, folder: &Path) -> Option<PathBuf> {
    let path = folder.join(given);
    if path.is_dir() {
        return Some(path.join("compile_commands.json"));
    }
    (path.is_file() || given.ends_with(".json") && !given.contains("nvcc ")).then_some(path)
}

pub(super) fn read(given: &str, folder: &Path) -> Result<Vec<NvccCommand>> {
    let Some(path) = database(given, folder) else {
        let words = split(given)?;
        if let Some(operator) = words.iter().find(|word| is_shell_operator(word)) {
            return Err(invalid(format!(
                "no shell runs the command, so `{operator}` can't be in it"
            )));
        }
        let command = NvccCommand::of(words, folder.to_owned());
        let not_nvcc = || invalid(format!("`{given}` is neither an nvcc command nor a file"));
        return Ok(vec![command.ok_or_else(not_nvcc)?]);
    };
    let entries: Vec<DatabaseEntry> =
        serde_json::from_str(&read_text(&path)?).map_err(|cause| {
            invalid(format!("{} is not a compilation database: {cause}", path.display()))
        })?;
    let mut commands = Vec::new();
    for DatabaseEntry { directory, arguments, command } in entries {
        let mut words = arguments.map_or_else(|| split(&command.unwrap_or_default()), Ok)?;
        // CMake's Ninja generator may put further steps after the compiler's.
        words
            .truncate(words.iter().position(|word| is_shell_operator(word)).unwrap_or(words.len()));
        commands.extend(NvccCommand::of(words, path.with_file_name("").join(directory)));
    }
    if commands.is_empty() {
        return Err(invalid(format!("{} has no nvcc command", path.display())));
    }
    Ok(commands)
}

fn includes_itself(file: &str) -> Error {
    invalid(format!("the options file {file} includes itself"))
}

fn is_shell_operator(word: &str) -> bool {
    ["&&", "||", "|", ";", "&", "<"].contains(&word)
        || word.trim_start_matches('2').starts_with('>')
}

impl NvccCommand {
    /// `None` if the program is not nvcc.
    fn of(words: Vec<String>, folder: PathBuf) -> Option<Self> {
        let mut variables = Vec::new();
        let mut words = words.into_iter();
        loop {
            let word = words.next()?;
            let name = word.rsplit('/').next()?;
            if let Some((variable, value)) = word.split_once('=').filter(|it| !it.0.contains('/')) {
                variables.push((variable.to_owned(), value.to_owned()));
            } else if name == "nvcc" || name.starts_with("nvcc-") {
                let program = if word.contains('/') { folder.join(word) } else { word.into() };
                return Some(Self { folder, variables, program, arguments: words.collect() });
            } else if !LAUNCHERS.contains(&name) {
                return None;
            }
        }
    }

    /// Every argument that nvcc would see, those from variables and options files too.
    pub fn all_arguments(&self) -> Result<Vec<String>> {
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
