//! Reads a line of shell as its simple commands, and runs none of it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::command::{assignment, is_in};
use crate::limits;

const KEYWORDS: &str = "if then elif else do while until ! {";
/// Linux's own limit.
const LONGEST_PATH: usize = 4096;

/// It remembers the variables that earlier lines have set.
#[derive(Debug, Default)]
pub(super) struct Shell {
    variables: HashMap<String, String>,
}

#[derive(Debug)]
pub(super) struct SimpleCommand {
    /// Where the line's `cd`s have led, this one included. Empty if there are none.
    pub folder: PathBuf,
    pub words: Vec<String>,
}

#[derive(Default)]
struct Words {
    done: Vec<String>,
    current: Option<String>,
    /// The current or next word is the file of a `<` or `>`.
    is_redirected: bool,
}

impl Words {
    fn open(&mut self) -> &mut String {
        self.current.get_or_insert_default()
    }

    fn close(&mut self) {
        if let Some(word) = self.current.take()
            && !std::mem::take(&mut self.is_redirected)
        {
            self.done.push(word);
        }
    }
}

impl Shell {
    /// The commands before any quote that is left open. `start` is the folder that the line ran in.
    pub fn read(&mut self, line: &str, start: &Path) -> Vec<SimpleCommand> {
        let (mut rest, mut room) = (line, limits::LINE_LENGTH as usize);
        let (mut commands, mut folder, mut outer) = (Vec::new(), PathBuf::new(), Vec::new());
        while !rest.is_empty()
            && folder.as_os_str().len() < LONGEST_PATH
            && let Some((mut words, end)) = self.words(&mut rest, &start.join(&folder), &mut room)
        {
            words.drain(..words.iter().take_while(|word| is_in(KEYWORDS, word)).count());
            let set = words.strip_prefix(&["export".to_owned()]).unwrap_or(&words);
            if let Some(set) = set.iter().map(|word| assignment(word)).collect::<Option<Vec<_>>>() {
                self.variables.extend(set.into_iter().map(|(a, b)| (a.to_owned(), b.to_owned())));
            } else {
                if let [program, .., to] = &words[..]
                    && is_in("cd pushd", program)
                {
                    folder.push(to);
                }
                commands.push(SimpleCommand { folder: folder.clone(), words });
            }
            match end {
                '(' => outer.push(folder.clone()),
                ')' => folder = outer.pop().unwrap_or_default(),
                _ => {}
            }
        }
        commands
    }

    /// One command's words, and the operator that ends it. `room` bounds what variables may add.
    fn words(
        &self,
        rest: &mut &str,
        folder: &Path,
        room: &mut usize,
    ) -> Option<(Vec<String>, char)> {
        let (mut words, mut is_quoted) = (Words::default(), false);
        let end = loop {
            let Some(letter) = take(rest) else { break ';' };
            match letter {
                '"' => {
                    is_quoted = !is_quoted;
                    words.open();
                }
                '\\' => {
                    let escaped = take(rest)?;
                    let stays = is_quoted && !"$`\"\\".contains(escaped);
                    words.open().extend(stays.then_some('\\').into_iter().chain([escaped]));
                }
                '$' | '`' => {
                    let value = self.expansion(letter, rest, folder)?;
                    *room = room.checked_sub(value.len())?;
                    let is_whole =
                        is_quoted || words.current.as_deref().and_then(assignment).is_some();
                    for letter in value.chars() {
                        match letter.is_whitespace() && !is_whole {
                            true => words.close(),
                            false => words.open().push(letter),
                        }
                    }
                }
                _ if is_quoted => words.open().push(letter),
                '\'' => words.open().push_str(take_until(rest, '\'')?),
                '#' if words.current.is_none() => *rest = "",
                '~' if words.current.is_none() && rest.starts_with('/') => {
                    words.open().push_str(&self.variable("HOME", folder));
                }
                '<' | '>' => {
                    words.current.take_if(|descriptor| descriptor.parse::<u8>().is_ok());
                    words.close();
                    words.is_redirected = true;
                    *rest = rest.trim_start_matches(['>', '&']);
                }
                ';' | '&' | '|' | '(' | ')' => break letter,
                _ if letter.is_whitespace() => words.close(),
                _ => words.open().push(letter),
            }
        };
        words.close();
        (!is_quoted).then_some((words.done, end))
    }

    /// What follows a `$` or a backquote stands for. A command is never run, so its output is empty.
    fn expansion(&self, sign: char, rest: &mut &str, folder: &Path) -> Option<String> {
        let output = |command: &str| match command.trim() {
            "pwd" => self.variable("PWD", folder),
            _ => String::new(),
        };
        if sign == '`' {
            return Some(output(take_until(rest, '`')?));
        }
        if rest.starts_with('(') {
            let mut depth = 0;
            let end = rest.find(|letter| {
                depth += i32::from(letter == '(') - i32::from(letter == ')');
                depth == 0
            })?;
            let command = &rest[1..end];
            *rest = &rest[end + 1..];
            return Some(output(command));
        }
        if let Some(braced) = rest.strip_prefix('{') {
            *rest = braced;
            let inside = take_until(rest, '}')?;
            let (name, default) = inside.split_once(":-").unwrap_or((inside, ""));
            let value = self.variable(name, folder);
            return Some(if value.is_empty() { default.to_owned() } else { value });
        }
        let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        let name;
        (name, *rest) = rest.split_at(rest.find(|it| !is_in_name(it)).unwrap_or(rest.len()));
        Some(if name.is_empty() { "$".to_owned() } else { self.variable(name, folder) })
    }

    fn variable(&self, name: &str, folder: &Path) -> String {
        if name == "PWD" {
            return folder.components().as_path().display().to_string();
        }
        self.variables.get(name).cloned().or_else(|| std::env::var(name).ok()).unwrap_or_default()
    }
}

fn take(rest: &mut &str) -> Option<char> {
    let letter = rest.chars().next()?;
    *rest = &rest[letter.len_utf8()..];
    Some(letter)
}

fn take_until<'a>(rest: &mut &'a str, end: char) -> Option<&'a str> {
    let taken;
    (taken, *rest) = rest.split_once(end)?;
    Some(taken)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The folder and words of the line's last command.
    fn last(line: &str) -> (String, Vec<String>) {
        let command = Shell::default().read(line, "/start".as_ref()).pop().unwrap();
        (command.folder.display().to_string(), command.words)
    }

    #[test]
    fn words_are_those_that_a_shell_gives() {
        for words in [
            r#"-DS="\"a b\"" -I"/a b" ''"'"'-fPIC'"'"'' a\ b "" "\d" code=[sm_80,sm_90]"#,
            r#"$A "$A" x${A}y ${PCMAP_UNSET:-z} $PCMAP_UNSET '$A' \$A 5$ </dev/null 2>&1 # b"#,
        ] {
            let line = format!("A='1 2'; printf '%s\\n' {words}");
            let mut shell = std::process::Command::new("sh");
            let printed = pcmap_testkit::stdout_of(shell.args(["-c", &line]));
            assert_eq!(last(&line).1[2..], printed.lines().collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_cd_counts_to_the_end_of_its_subshell() {
        assert_eq!(last(": && cd a && cd 'b c'; if true; then x").0, "a/b c");
        assert_eq!(last("cd /a && (cd b && y) && x").0, "/a");
        assert_eq!(last("cd a && x -I$(pwd)/i -I`pwd`").1, ["x", "-I/start/a/i", "-I/start/a"]);
    }

    #[test]
    fn a_substituted_command_gives_nothing() {
        assert_eq!(last(r#"x -DV=\"$(a $(b); c)\" `d; e` f"#).1, ["x", "-DV=\"\"", "f"]);
    }

    #[test]
    fn variables_cannot_grow_without_bound() {
        let line = format!("A=a; {} x", "A=$A$A; ".repeat(64));
        assert!(Shell::default().read(&line, "/".as_ref()).is_empty());
    }
}
