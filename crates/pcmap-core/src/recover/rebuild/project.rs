//! What a user gives to rebuild from: a command, a build folder or file, a database or a log.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::command::{Invocation, invalid, is_in, read_text, split};
use super::dry_run::{self, DryRun};
use super::flags::extension;
use super::log;
use super::units::{self, Unit};
use crate::notes::RebuildFailure;
use crate::recover::{BUILD_FILES, Context};
use crate::{Error, Result};

const MAKES: &str = "make gmake";
const NINJAS: &str = "ninja ninja-build";
/// Of a build tool's messages, this many lines are passed on.
const MOST_COMPLAINTS: usize = 6;

#[derive(Debug)]
pub(super) enum Project {
    Command(Invocation),
    Make(Invocation),
    Ninja(Invocation),
    Database(PathBuf),
    /// And the folder that it was named from.
    Log(PathBuf, PathBuf),
    /// And the targets to ask its Makefile for.
    Folder(PathBuf, Vec<String>),
}

#[derive(Deserialize)]
struct DatabaseEntry {
    directory: PathBuf,
    arguments: Option<Vec<String>>,
    command: Option<String>,
}

impl Project {
    pub fn of(given: &str, folder: &Path) -> Result<Self> {
        // As from an unset variable. It must not stand for the working folder's Makefile.
        if given.is_empty() {
            return Err(invalid("it is empty; give a command, a build folder or a log"));
        }
        let path = folder.join(given);
        let name = given.rsplit('/').next().unwrap_or(given);
        // A project may have a folder called `make`.
        let is_tool = is_in(MAKES, name) || is_in(NINJAS, name);
        if path.is_dir() && (!is_tool || given.contains('/')) {
            Ok(Self::Folder(path, Vec::new()))
        } else if !is_tool && (path.exists() || given.ends_with(".json") && !given.contains(' ')) {
            Self::of_file(path, folder, Vec::new())
        } else {
            Self::of_command(given, folder)
        }
    }

    fn of_file(path: PathBuf, folder: &Path, targets: Vec<String>) -> Result<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let parent = path.parent().unwrap_or(folder).to_owned();
        let tool = |program, targets: Vec<String>| {
            Invocation::new(
                program,
                [vec!["-f".to_owned(), name.clone()], targets].concat(),
                &parent,
            )
        };
        Ok(match extension(&name) {
            "json" => Self::Database(path),
            "ninja" => Self::Ninja(tool("ninja", Vec::new())),
            "log" | "out" => Self::Log(path, folder.to_owned()),
            "cu" | "cuh" => {
                return Err(invalid(format!(
                    "{name} is source code; give the command that compiles it"
                )));
            }
            _ if is_in("CMakeLists.txt CMakeCache.txt", &name) => Self::Folder(parent, targets),
            end if is_in("mk make", end) || name.to_lowercase().contains("makefile") => {
                Self::Make(tool("make", targets))
            }
            _ => Self::Log(path, folder.to_owned()),
        })
    }

    fn of_command(given: &str, folder: &Path) -> Result<Self> {
        let words = split(given)?;
        let (folder, words) = match &words[..] {
            [cd, to, and, rest @ ..] if cd == "cd" && and == "&&" => (folder.join(to), rest),
            all => (folder.to_owned(), all),
        };
        if let Some(operator) = words.iter().find(|word| is_shell_operator(word)) {
            return Err(invalid(format!(
                "no shell runs the command, so `{operator}` can't be in it"
            )));
        }
        match Invocation::of(words, &folder) {
            Some(command) if command.compiler().is_some() => Ok(Self::Command(command)),
            Some(command) if is_in(MAKES, command.name()) => Ok(Self::Make(command)),
            Some(command) if is_in(NINJAS, command.name()) => Ok(Self::Ninja(command)),
            Some(command) if command.name() == "cmake" => Self::of_cmake(&command),
            _ => Err(invalid(format!(
                "`{given}` is neither a file, a folder nor a command of nvcc, clang, make, ninja \
                 or cmake. Of any other build, give the log"
            ))),
        }
    }

    /// CMake itself is never run, since it would regenerate the build.
    fn of_cmake(cmake: &Invocation) -> Result<Self> {
        let after = |options: &'static str| {
            let values =
                cmake.arguments.iter().skip_while(move |word| !is_in(options, word)).skip(1);
            values.take_while(|word| !word.starts_with('-'))
        };
        let folder = after("--build").next().map(|folder| cmake.folder.join(folder));
        let folder = folder.ok_or_else(|| invalid("write it as `cmake --build FOLDER`"))?;
        let of_config = after("--config").next().map(|it| folder.join(format!("build-{it}.ninja")));
        match of_config.filter(|file| file.is_file()) {
            Some(file) => Self::of_file(file, &folder, Vec::new()),
            None => Ok(Self::Folder(folder, after("--target -t").cloned().collect())),
        }
    }

    /// The files whose change may change the commands.
    pub fn files(&self) -> Vec<PathBuf> {
        match self {
            Self::Command(_) => Vec::new(),
            Self::Database(path) | Self::Log(path, _) => vec![path.clone()],
            Self::Make(tool) | Self::Ninja(tool) => {
                let folder = dry_run::folder_of(tool);
                let named = tool.arguments.windows(2).filter(|it| it[0] == "-f").map(|it| &*it[1]);
                named.chain(BUILD_FILES).map(|name| folder.join(name)).collect()
            }
            Self::Folder(folder, _) => [folder.clone(), folder.join("build")]
                .iter()
                .flat_map(|folder| BUILD_FILES.map(|name| folder.join(name)))
                .collect(),
        }
    }

    /// Never empty.
    pub fn units(&self, context: &Context<'_>) -> Result<Vec<Unit>, RebuildFailure> {
        let options = context.options;
        let lacks =
            |path: &Path| format!("{} has no nvcc or clang command for CUDA", path.display());
        let (commands, if_none) = match self {
            Self::Folder(folder, targets) => return self.units_of_folder(folder, targets, context),
            Self::Command(command) => {
                let message = "no CUDA source is named; give the command that compiles it, not \
                               the one that links";
                (vec![command.clone()], message.to_owned())
            }
            Self::Database(path) => (database(&read_text(path)?, path)?, lacks(path)),
            Self::Log(path, folder) => {
                let (text, beside) = (read_text(path)?, path.with_file_name(""));
                let commands = database(&text, path).unwrap_or_else(|_| {
                    let starts = [folder.clone(), beside.clone(), folder.join("build")];
                    let moved = options.source_map.iter();
                    let moved = moved.map(|(old, new)| (old.clone(), folder.join(new)));
                    log::of_saved(&text, &starts, moved.collect())
                });
                let hint =
                    "A log shows them after `make VERBOSE=1`, `ninja -v` or `pip install -v`";
                (commands, format!("{}. {hint}", lacks(path)))
            }
            Self::Make(_) | Self::Ninja(_) if context.toolkits.is_none() => {
                return Err(RebuildFailure::ToolsForbidden);
            }
            Self::Make(make) => with_complaints(make, dry_run::make(make, options)?),
            Self::Ninja(ninja) => with_complaints(ninja, dry_run::ninja(ninja, options)?),
        };
        let units = units::of_commands(&commands)?;
        if units.is_empty() { Err(invalid(if_none).into()) } else { Ok(units) }
    }

    /// Those of the first build file that has any.
    fn units_of_folder(
        &self,
        folder: &Path,
        targets: &[String],
        context: &Context<'_>,
    ) -> Result<Vec<Unit>, RebuildFailure> {
        folder.metadata().map_err(|cause| Error::io(folder.display(), &cause))?;
        let mut failure = None;
        for file in self.files().into_iter().filter(|file| file.is_file()) {
            match Self::of_file(file, folder, targets.to_vec())?.units(context) {
                Ok(units) => return Ok(units),
                Err(error) => drop(failure.get_or_insert(error)),
            }
        }
        let kinds = "compile_commands.json, build.ninja or Makefile";
        Err(failure
            .unwrap_or_else(|| invalid(format!("{} has no {kinds}", folder.display())).into()))
    }
}

/// The commands, and what to say if none compiles CUDA.
fn with_complaints(tool: &Invocation, run: DryRun) -> (Vec<Invocation>, String) {
    let said = run.complaints.lines().take(MOST_COMPLAINTS).flat_map(|line| ["\n", line]);
    let message = format!(
        "{} lists no nvcc or clang command for CUDA in {}. Name the target that has one, or give \
         the log of a build.{}",
        tool.name(),
        dry_run::folder_of(tool).display(),
        said.collect::<String>()
    );
    (run.commands, message)
}

fn database(text: &str, path: &Path) -> Result<Vec<Invocation>> {
    let entries: Vec<DatabaseEntry> = serde_json::from_str(text).map_err(|cause| {
        invalid(format!("{} is not a compilation database: {cause}", path.display()))
    })?;
    let mut commands = Vec::new();
    for DatabaseEntry { directory, arguments, command } in entries {
        let words = arguments.map_or_else(|| split(&command.unwrap_or_default()), Ok)?;
        // CMake's Ninja generator may put further steps after the compiler's.
        let first = words.split(|word| is_shell_operator(word)).next().unwrap_or_default();
        commands.extend(Invocation::of(first, &path.with_file_name("").join(directory)));
    }
    Ok(commands)
}

fn is_shell_operator(word: &str) -> bool {
    ["&&", "||", "|", ";", "&", "<"].contains(&word)
        || word.trim_start_matches('2').starts_with('>')
}
