//! Finds the compile commands in what a build printed, and the folder that each ran in.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::command::{Invocation, is_in};
use super::shell::{Shell, SimpleCommand};
use crate::io::text::{self, Line};

/// Folders that one command is tried in, of each kind.
const MOST_FOLDERS: usize = 16;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// What builds put before a command, beside the prefixes that [`Line`] knows.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) ^\s* (?:
        # Progress, GitHub's marks, Docker's steps, `set -x` and prompts.
        (?:\#\#)? \[ [^\]]* \] | Run\x20 | \#\d+\x20 (?:[\d.]+\x20)? | \++\x20 | (?:\S+@\S+)?\$\x20
        # A job's and a step's name before the time.
        | (?: [^-] | \S- )*? \x20 \d{4}-\d\d-\d\dT[\d:.]+Z\x20 )",
    )
});
static MAKE_FOLDER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"make(?:\[\d+\])?: (Entering|Leaving) directory [`'‘](.*)['’]"));
/// From ninja, CMake, PyTorch, pip, and make in another language.
static OTHER_FOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) ninja:\x20Entering\x20directory\x20`(.*)' | files\x20have\x20been\x20written\x20to:\x20(.*)
        | Emitting\x20ninja\x20build\x20file\x20(.*)/build\.ninja | \bcwd:\x20(/.*)
        | make(?:\[\d+\])?\x20?:\x20[^*]*[„«“'‘]\x20?(/.*?)\x20?[“»”'’]",
    )
});
/// setuptools prints its own commands unquoted, so these quotes are part of the macro.
static STRING_MACRO: LazyLock<Regex> = LazyLock::new(|| pattern(r#"( -D\w+=)"([^"\\ ]*)""#));

struct Reader<'a> {
    shell: Shell,
    /// Those that make has entered and not left. In a parallel build, any may be the current one.
    entered: Vec<PathBuf>,
    /// Others that the log names, the latest last.
    named: Vec<PathBuf>,
    /// Where to look if the log does not say, the likeliest first.
    starts: &'a [PathBuf],
    /// Where each `cd` on a line of its own has led.
    current: PathBuf,
    source_map: Vec<(PathBuf, PathBuf)>,
    commands: Vec<Invocation>,
}

/// The commands in the lines of shell that a build tool would run in `folder`.
pub(super) fn of_script(script: &str, folder: &Path) -> Vec<Invocation> {
    let starts = [folder.to_owned()];
    let mut reader = Reader::new(&starts, Vec::new());
    script.replace("\\\n", "").lines().for_each(|line| reader.read(line));
    reader.commands
}

/// The commands in a saved log, which may be another machine's.
pub(super) fn of_saved(
    log: &str,
    starts: &[PathBuf],
    source_map: Vec<(PathBuf, PathBuf)>,
) -> Vec<Invocation> {
    let mut reader = Reader::new(starts, source_map);
    let (mut pending, mut is_setuptools) = (String::new(), false);
    for line in log.lines().map(text::clean) {
        reader.follow_folders(&line);
        let bare = without_prefixes(&line);
        is_setuptools |= bare.starts_with("building '") && bare.ends_with("' extension");
        is_setuptools &= !bare.starts_with("Emitting ninja") && !bare.starts_with("-- ");
        match bare.strip_suffix('\\') {
            Some(start) => pending.extend([start, " "]),
            None if is_setuptools && !line.contains("] ") => {
                let whole = std::mem::take(&mut pending) + &bare;
                reader.read(&STRING_MACRO.replace_all(&whole, r#"$1\"$2\""#));
            }
            None => reader.read(&(std::mem::take(&mut pending) + &bare)),
        }
    }
    for command in &mut reader.commands {
        // The other machine had its compiler elsewhere.
        if command.program.is_absolute() && !command.program.exists() {
            command.program = command.name().into();
        }
    }
    reader.commands
}

fn without_prefixes(line: &str) -> String {
    const MOST_PREFIXES: usize = 8;
    let mut text = Line::of_cleaned(0, line).text;
    for _ in 0..MOST_PREFIXES {
        let Some(prefix) = PREFIX.find(&text) else { break };
        text = Line::of_cleaned(0, &text[prefix.end()..]).text;
    }
    text.trim().to_owned()
}

impl<'a> Reader<'a> {
    fn new(starts: &'a [PathBuf], mut source_map: Vec<(PathBuf, PathBuf)>) -> Self {
        source_map.retain(|(old, _)| old.is_absolute());
        let (entered, named, commands) = Default::default();
        let current = starts[0].clone();
        Self { shell: Shell::default(), entered, named, starts, current, source_map, commands }
    }

    /// `word`, with the path in it moved to where the sources are now.
    fn moved(&self, word: &str) -> String {
        let (option, path) = word.split_at(word.find('/').unwrap_or(0));
        let is_absolute = option.is_empty() || option.starts_with('-');
        let moved = self
            .source_map
            .iter()
            .filter(|_| is_absolute)
            .find_map(|(old, new)| Some(new.join(Path::new(path).strip_prefix(old).ok()?)));
        moved.map_or_else(|| word.to_owned(), |path| format!("{option}{}", path.display()))
    }

    fn follow_folders(&mut self, line: &str) {
        if let Some(found) = MAKE_FOLDER.captures(line) {
            let folder = self.current.join(self.moved(&found[2]));
            if &found[1] == "Entering" {
                self.entered.push(folder);
            } else if let Some(at) = self.entered.iter().rposition(|it| *it == folder) {
                self.entered.remove(at);
            }
        } else if let Some(found) = OTHER_FOLDER.captures(line)
            && let Some(folder) = found.iter().skip(1).flatten().next()
        {
            self.named.push(self.current.join(self.moved(folder.as_str().trim_end())));
        }
    }

    fn read(&mut self, line: &str) {
        let found = self.shell.read(line, self.entered.last().unwrap_or(&self.current));
        let is_alone = found.len() == 1;
        for SimpleCommand { folder, words } in found {
            let within = PathBuf::from(self.moved(&folder.to_string_lossy()));
            let words: Vec<_> = words.iter().map(|word| self.moved(word)).collect();
            if is_alone && is_in("cd pushd", &words[0]) {
                let to = [&self.current, &self.starts[0]].map(|from| from.join(&within));
                if let Some(to) = to.into_iter().find_map(|to| to.canonicalize().ok()) {
                    self.current.clone_from(&to);
                    self.named.push(to);
                }
            } else if Invocation::of(&words, &within).is_some_and(|it| is_compilation(&it)) {
                let folders = self.folders_for(&words, &within);
                self.commands.extend(folders.iter().filter_map(|it| Invocation::of(&words, it)));
            }
        }
    }

    /// The folder in which most of the command's relative paths exist. Where a parallel make is in
    /// several that fit alike, each of those.
    fn folders_for(&self, words: &[String], within: &Path) -> Vec<PathBuf> {
        let paths = words.iter().map(|word| word.strip_prefix("-I").unwrap_or(word));
        let paths: Vec<_> = paths.filter(|word| !word.starts_with(['-', '/'])).collect();
        let fit = |folder: &PathBuf| {
            let folder = folder.join(within);
            // An object may be gone, and its folder still there.
            let has = |path: &&str| {
                let parent = path.rsplit_once('/').map(|(parent, _)| folder.join(parent));
                usize::from(folder.join(path).exists())
                    + usize::from(parent.is_some_and(|it| it.exists()))
            };
            folder.is_dir().then(|| paths.iter().map(has).sum::<usize>())
        };
        let entered = self.entered.iter().rev().take(MOST_FOLDERS);
        let named = self.named.iter().rev().take(MOST_FOLDERS);
        let all: Vec<_> = entered.clone().chain(named).chain(self.starts).collect();
        if all.len() == 1 || within.is_absolute() && within.is_dir() {
            return vec![all[0].join(within)];
        }
        let best = all.into_iter().min_by_key(|it| std::cmp::Reverse(fit(it)));
        let best = best.expect("there is a start");
        let alike = entered.filter(|it| !best.starts_with(it) && fit(it) == fit(best));
        [best].into_iter().chain(alike).map(|folder| folder.join(within)).collect()
    }
}

/// nvcc's messages start with its name too, as in `nvcc warning : …`.
fn is_compilation(command: &Invocation) -> bool {
    command.compiler().is_some() && !command.arguments.iter().any(|word| word == ":")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each command's folder under the root, and its words.
    fn found(log: &str) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        for file in ["a.cu", "one/b.cu", "one/c.cu", "two/c.cu", "build/dir/flags.rsp"] {
            std::fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            std::fs::write(root.join(file), "").unwrap();
        }
        let shown = root.to_str().unwrap();
        let map = vec![("/runner".into(), root.clone())];
        let commands = of_saved(&log.replace("ROOT", shown), std::slice::from_ref(&root), map);
        let describe = |it: &Invocation| {
            let folder = it.folder.strip_prefix(&root).unwrap().display();
            format!("{folder}: {} {}", it.program.display(), it.arguments.join(" "))
                .replace(shown, "ROOT")
        };
        commands.iter().map(describe).collect()
    }

    #[test]
    fn prefixes_and_launchers_are_passed_over() {
        for prefix in [
            "",
            "  [3/12] ",
            "[ 50%] ",
            "2026-03-01T10:02:03.1234567Z \x1b[1m[1/2]\x1b[0m ",
            "build (cuda-12)\tRun make\t2026-03-01T10:02:03.1234567Z ",
            "#12 3.456   [1/2] ",
            "++ ",
            "me@box:~/src$ ",
            ": && A=1 /usr/bin/cmake -E env B=2 ccache ",
            "time -p nice -n 10 env -u C ",
        ] {
            assert_eq!(
                found(&format!("{prefix}nvcc -c a.cu && :")),
                [": nvcc -c a.cu"],
                "{prefix}"
            );
        }
    }

    #[test]
    fn other_programs_and_messages_are_no_commands() {
        let log = "echo nvcc a.cu\nnvcc warning : a.cu\n#$ nvcc a.cu\nclang-format a.cu\n\
                   cmake -E echo nvcc a.cu\nrm a.cu 'nvcc a.cu\n";
        assert_eq!(found(log), [""; 0]);
    }

    #[test]
    fn a_command_goes_on_after_a_backslash() {
        let log = "10:02:03 X='-O3 -g'\n10:02:03 clang++-19 $X \\\n10:02:03 \t-c a.cu > out 2>&1";
        assert_eq!(found(log), [": clang++-19 -O3 -g -c a.cu"]);
    }

    #[test]
    fn a_command_runs_in_the_folder_that_has_its_files() {
        let log = "make[1]: Entering directory 'ROOT/one'\nmake[1]: Entering directory 'ROOT/two'\n\
                   nvcc b.cu\nnvcc c.cu\nmake[1]: Leaving directory 'ROOT/two'\nnvcc -g c.cu\n\
                   make[1]: Leaving directory 'ROOT/one'\ncd two && nvcc -O c.cu\nnvcc a.cu";
        let expected = [
            "one: nvcc b.cu",
            "two: nvcc c.cu",
            "one: nvcc c.cu",
            "one: nvcc -g c.cu",
            "two: nvcc -O c.cu",
            ": nvcc a.cu",
        ];
        assert_eq!(found(log), expected);
        for start in [
            "ninja: Entering directory `build'",
            "+ cd build",
            "-- Build files have been written to: /runner/build",
            "make[1]: Verzeichnis „ROOT/build“ wird betreten",
        ] {
            let log =
                format!("{start}\n/gone/bin/nvcc -optf dir/flags.rsp -I/runner/one /runner/a.cu");
            assert_eq!(found(&log), ["build: nvcc -optf dir/flags.rsp -IROOT/one ROOT/a.cu"]);
        }
    }

    #[test]
    fn setuptools_own_commands_keep_their_quotes() {
        let log =
            "  building 'ext' extension\n  nvcc -DA=\"_gcc\" a.cu\n  [1/2] nvcc -DB=\"b\" a.cu";
        assert_eq!(found(log), [": nvcc -DA=\"_gcc\" a.cu", ": nvcc -DB=b a.cu"]);
    }
}
