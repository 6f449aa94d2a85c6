//! Finds source files, and checks that they are the ones that a line table was made from.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use crate::formats::container::Format;
use crate::function::{SourceFile, SourceTable};
use crate::io::span::Span;
use crate::io::stamp::Watched;
use crate::memo::locked;
use crate::{Binary, Note, Options, limits, names};

/// No one reads further than this in one line.
const LONGEST_SHOWN: usize = 400;

/// How a file of today stands to the one that was built, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    Edited,
    /// It has a later time, and may only have been touched.
    Newer,
    Missing,
    /// A file of that name and size, in another place and with another time.
    Lookalike,
    /// Nothing speaks against it.
    Plausible,
    /// It has the recorded size and time.
    AsBuilt,
}

/// One file of one table.
#[derive(Debug)]
pub(crate) struct SourceText {
    file: Arc<Found>,
    pub standing: Standing,
    /// Why the text is missing or can't be trusted.
    pub note: Option<Note>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Recorded,
    /// The user says that it is the same file.
    Mapped,
    BesideTheBinary,
}

#[derive(Debug)]
struct Found {
    /// Without `..`, and after any source map.
    path: String,
    lines: Vec<String>,
    metadata: Option<(Place, std::fs::Metadata)>,
}

impl SourceText {
    pub fn path(&self) -> &str {
        &self.file.path
    }

    /// The line's text, and else what may be its text.
    pub fn line(&self, number: u32) -> (Option<String>, Option<String>) {
        let text = self.file.line(number).map(str::to_owned);
        match self.standing {
            Standing::Edited | Standing::Missing => (None, None),
            Standing::Newer | Standing::Lookalike => (None, text),
            Standing::Plausible | Standing::AsBuilt => (text, None),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Sources {
    /// By the table's entry and the binary's folder.
    read: Mutex<HashMap<(SourceFile, PathBuf), Arc<Found>>>,
}

impl Sources {
    /// One for each of the table's files.
    pub fn of(
        &self,
        table: &SourceTable,
        binary: &Binary,
        options: &Options,
        watched: &Watched,
    ) -> Vec<SourceText> {
        let beside = match binary.format() {
            Format::Folder => binary.path(),
            _ => binary.path().parent().unwrap_or(Path::new("")),
        };
        let text = |(file, index): (&SourceFile, u32)| {
            let key = (file.clone(), beside.to_owned());
            let known = locked(&self.read).get(&key).cloned();
            let found = known.unwrap_or_else(|| Arc::new(read(file, beside, options, watched)));
            locked(&self.read).insert(key, found.clone());
            let (standing, note) = found.judge(table, index, binary.modified());
            SourceText { file: found, standing, note }
        };
        table.files.iter().zip(0..).map(text).collect()
    }

    pub fn memory(&self) -> u64 {
        locked(&self.read).values().map(|found| 64 * found.lines.len() as u64).sum()
    }
}

pub(crate) fn without_dots(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir if clean.file_name().is_some() => drop(clean.pop()),
            Component::CurDir => {}
            other => clean.push(other),
        }
    }
    clean
}

fn read(file: &SourceFile, beside: &Path, options: &Options, watched: &Watched) -> Found {
    let recorded = Path::new(&file.path);
    let clean = without_dots(recorded);
    let maps = options.source_map.iter().filter_map(|(old, new)| {
        let below = clean.strip_prefix(without_dots(old)).ok()?;
        Some((
            old.components().count(),
            new.components().chain(below.components()).collect::<PathBuf>(),
        ))
    });
    let mapped = maps.max_by_key(|(length, _)| *length).map(|(_, path)| path);
    let path = mapped.as_ref().unwrap_or(&clean).to_string_lossy().into_owned();

    let usable = |how: Place, path: PathBuf| {
        let path = options.locate(path);
        watched.watch(&path);
        // Files under /proc claim to be regular and empty, so only the claimed size is ever read.
        let metadata = path
            .metadata()
            .ok()
            .filter(|metadata| metadata.is_file() && metadata.len() <= limits::SOURCE_FILE_SIZE)?;
        Some((how, path, metadata))
    };
    let sent_along = || {
        usable(Place::BesideTheBinary, beside.join(clean.file_name()?))
            .filter(|(.., metadata)| metadata.len() == file.size)
    };
    let found = match mapped {
        Some(mapped) => usable(Place::Mapped, mapped),
        None => usable(Place::Recorded, recorded.to_owned())
            .or_else(|| usable(Place::Recorded, clean.clone()))
            .or_else(sent_along),
    };
    let content = found.and_then(|(how, path, metadata)| {
        Some((Span::open(&path).ok()?.clamped(0, metadata.len()).bytes().ok()?, (how, metadata)))
    });
    let (bytes, metadata) = content.unzip();
    let text = String::from_utf8_lossy(bytes.as_deref().unwrap_or_default());
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(|line| line.trim().chars().take(LONGEST_SHOWN).collect());
    Found { path, lines: lines.collect(), metadata }
}

impl Found {
    fn line(&self, number: u32) -> Option<&str> {
        self.lines.get((number as usize).checked_sub(1)?).map(String::as_str)
    }

    /// `index` is the file's in `table`, and `built` is when the binary was written.
    fn judge(
        &self,
        table: &SourceTable,
        index: u32,
        built: SystemTime,
    ) -> (Standing, Option<Note>) {
        let (file, path) = (&table.files[index as usize], &self.path);
        let Some((place, now)) = &self.metadata else {
            let text = format!(
                "{path} is not here to read; `--source-map OLD=NEW` says where the sources are now."
            );
            let note = (!file.is_library_header()).then(|| Note::new("source_missing", text));
            return (Standing::Missing, note);
        };
        let is_newer = now.modified().is_ok_and(|time| time > table.written.unwrap_or(built));
        let (standing, what) = if file.size != 0 && file.size != now.len() {
            let (then, now) = (file.size, now.len());
            let what = format!(
                "has changed since the build ({then} bytes then, {now} now), so its lines may have moved"
            );
            (Standing::Edited, what)
        } else if file.is_library_header()
            || file.modified != 0 && file.modified == now.mtime().cast_unsigned()
        {
            return (Standing::AsBuilt, None);
        } else if let Some(misfit) = self.misfit(table, index, *place) {
            (Standing::Edited, format!("is not the file that was built: {misfit}"))
        } else if file.modified != 0 {
            let standing = match place {
                Place::Recorded => Standing::Newer,
                Place::Mapped => Standing::Plausible,
                Place::BesideTheBinary => Standing::Lookalike,
            };
            let what =
                "has the same size as at the build but another time: it was copied, or edited";
            (standing, what.to_owned())
        } else if file.size == 0 && is_newer && *place == Place::Recorded {
            // PTX, listings and Triton record no sizes or times, so their own age must do.
            let origin = table.origin.as_deref().unwrap_or("the binary");
            (Standing::Newer, format!("is newer than {origin}, so its lines may have moved"))
        } else if let Some(moved) = self.moved_kernel(table, index).filter(|_| file.size == 0) {
            (Standing::Newer, format!("{moved}, so its lines may have moved"))
        } else {
            return (Standing::Plausible, None);
        };
        (standing, Some(Note::new("source_changed", format!("{path} {what}."))))
    }

    /// What shows that the table was not made from this text.
    fn misfit(&self, table: &SourceTable, index: u32, place: Place) -> Option<String> {
        let certain = table.rows.iter().filter(|row| row.doubt.is_none());
        let chains =
            certain.filter_map(|row| table.chains.get(row.candidates.first()?.chain as usize));
        let frames =
            chains.clone().flatten().filter(|frame| frame.file == index && frame.line != 0);
        let has_code =
            |line| self.line(line).is_some_and(|it| !it.is_empty() && !it.starts_with("//"));
        if let Some(line) = frames.map(|frame| frame.line).find(|&line| !has_code(line)) {
            return Some(format!("line {line} has no code"));
        }
        // A macro may have made the name, so only a file that was guessed at is held to it.
        let outermost = chains.filter_map(|chain| chain.last()).find(|frame| frame.file == index);
        let name = outermost.filter(|_| place == Place::BesideTheBinary)?.function.as_deref()?;
        let (word, lines) = self.lines_naming(name)?;
        lines.is_empty().then(|| format!("it has no {word}"))
    }

    /// In C++, a function's first instruction has the line of its name or one soon after.
    fn moved_kernel(&self, table: &SourceTable, index: u32) -> Option<String> {
        let first = table.rows.first().filter(|row| table.basis_at(row.start).is_exact())?;
        let frame = table.chain_at(first.start)?.last().filter(|frame| frame.file == index)?;
        let (word, lines) = self.lines_naming(frame.function.as_deref()?)?;
        let is_one_body = |from| (from..frame.line).all(|it| self.line(it) != Some("}"));
        let fits = |&named: &u32| named <= frame.line && is_one_body(named);
        (!self.path.ends_with(".py") && !lines.is_empty() && !lines.iter().any(fits))
            .then(|| format!("does not define {word} at line {}", frame.line))
    }

    /// A symbol's last word, and the lines that have it.
    fn lines_naming(&self, symbol: &str) -> Option<(String, Vec<u32>)> {
        let word = names::plain_name(symbol).rsplit("::").next()?.to_owned();
        let is_gap = |letter: char| !letter.is_alphanumeric() && letter != '_';
        let naming = self.lines.iter().zip(1..).filter(|(line, _)| line.contains(&word));
        let naming = naming.filter(|(line, _)| line.split(is_gap).any(|it| it == word));
        let lines = naming.map(|(_, number)| number).collect();
        Some((word, lines))
    }
}
