//! `pcmap-with` and `pcmap-rebuild`: where one debugger's source lines come from.

use std::path::{Path, PathBuf};

use anstyle::Style;
use anyhow::{Context, bail};
use pcmap_core::internal::{NoteCode, NoteKind};
use pcmap_logs::gdb_script::Facts;
use pcmap_server::gdb::{Locator, Session, Slot};

use super::reply::{Next, Reply};
use super::{show, typed};
use crate::render::prose::wrapped;
use crate::render::{Screen, printable};

const SOURCE_EXTENSIONS: [&str; 10] =
    ["cu", "cuh", "cc", "cpp", "cxx", "h", "hpp", "py", "cuf", "f90"];

pub fn with(session: &Session, words: &str, screen: Screen) -> anyhow::Result<String> {
    match words {
        "" => {}
        "--clear" => session.write(Slot::Paths, b"")?,
        "--no-jit-caches" => {
            session.write(Slot::NoJitCaches, b"1")?;
            return Ok("JIT caches are not searched, until `pcmap-with --jit-caches`.\n".to_owned());
        }
        "--jit-caches" => {
            session.write(Slot::NoJitCaches, b"")?;
            return Ok("JIT caches are searched.\n".to_owned());
        }
        _ => {
            let paths = existing_paths(words)?;
            paths.iter().try_for_each(|path| refuse_source(path))?;
            paths.into_iter().try_for_each(|path| session.add(path))?;
        }
    }
    let paths = session.paths()?;
    if paths.is_empty() {
        return Ok("Nothing is added; `pcmap-with PATH` adds a build, folder or PTX.\n".to_owned());
    }
    Ok(paths
        .iter()
        .map(|path| wrapped("with ", &printable(&path.to_string_lossy()), Style::new(), screen))
        .collect())
}

fn refuse_source(path: &Path) -> anyhow::Result<()> {
    let extension = path.extension().unwrap_or_default();
    if path.is_file() && SOURCE_EXTENSIONS.iter().any(|it| extension.eq_ignore_ascii_case(it)) {
        bail!(
            "{} is source code, and `pcmap-with` takes a -lineinfo build of it, or its PTX.\n\
             `pcmap-rebuild COMMAND` makes that build. If the source has only moved, use \
             `set substitute-path OLD NEW`.",
            path.file_name().unwrap_or_default().display()
        );
    }
    Ok(())
}

/// One path, whose spaces need no quotes, or else several as a shell would split them.
fn existing_paths(typed: &str) -> anyhow::Result<Vec<PathBuf>> {
    let existing = |word: &str| {
        let home = Path::new(word).strip_prefix("~").ok().zip(std::env::home_dir());
        let path = home.map_or_else(|| word.into(), |(below, home)| home.join(below));
        // Not canonical: a link that a later build points elsewhere is followed there.
        path.metadata().and_then(|_| std::path::absolute(&path)).with_context(|| word.to_owned())
    };
    match (existing(typed), shlex::split(typed)) {
        (Ok(path), _) => Ok(vec![path]),
        (Err(error), None) => Err(error),
        (Err(error), Some(words)) => match &words[..] {
            [first, _, ..] if existing(first).is_err() => Err(error),
            _ => words.iter().map(|word| existing(word)).collect(),
        },
    }
}

pub fn rebuild(session: &Session, words: &str, screen: Screen) -> anyhow::Result<Reply> {
    let is_new = !matches!(words, "" | "--clear");
    if !words.is_empty() {
        let command = if is_new { typed::unquoted(words) } else { String::new() };
        session.write(Slot::Rebuild, command.as_bytes())?;
    }
    let text = match &*session.text(Slot::Rebuild)? {
        "" => {
            let text = "No command is set; `pcmap-rebuild COMMAND` takes the command that built \
                        the code, or its build folder or log.";
            wrapped("", text, Style::new(), screen)
        }
        command => format!("Code without lines is rebuilt with: {}\n", printable(command)),
    };
    Ok(Reply { text, next: if is_new { Next::SendFocus } else { Next::Done } })
}

/// Tries the new command on the code in focus, if that is GPU code.
pub fn rebuilt(
    locator: &mut Locator,
    session: &Session,
    facts: &Facts,
    screen: Screen,
) -> anyhow::Result<String> {
    if show::locate(locator, show::first_address(facts)?, 0)?.is_none() {
        return Ok(String::new());
    }
    let (text, notes) = show::location_and_notes(locator, facts, screen)?;
    if let Some(failure) = notes.iter().find(|it| NoteKind::of(it) == NoteKind::RebuildFailed) {
        // Or else every later command would try it again.
        session.write(Slot::Rebuild, b"")?;
        bail!("{}\nThe command is dropped.", failure.text);
    }
    Ok(format!("\n{text}"))
}
