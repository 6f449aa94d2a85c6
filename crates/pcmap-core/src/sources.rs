//! Finds source files, and checks that they are the ones that a line table was made from.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use crate::formats::container::Format;
use crate::function::{SourceFile, SourceTable};
use crate::io::span::Span;
use crate::io::stamp::Watched;
use crate::io::text;
use crate::memo::Memo;
use crate::notes::{Remark, SourceChange};
use crate::python::Definitions;
use crate::{Binary, Options, limits, names};

/// Characters that are kept of each line.
const LONGEST_SHOWN: usize = 400;

/// How sure it is that the file on disk is the one that was built, least sure first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FileState {
    Edited,
    /// It has a later time, and may only have been touched.
    Newer,
    Missing,
    /// A file of that name and size, in another folder and with another time.
    Lookalike,
    /// It can't be verified, and shows no sign of a change.
    Plausible,
    /// It has the recorded size and time.
    AsBuilt,
}

/// One file of one table.
#[derive(Debug)]
pub(crate) struct SourceText {
    file: Arc<FileOnDisk>,
    pub state: FileState,
    /// Why the text is missing or can't be trusted.
    pub note: Option<Remark>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FoundAt {
    RecordedPath,
    /// Through a source map, by which the user says that it is the same file.
    MappedPath,
    BinaryFolder,
}

#[derive(Debug)]
struct FileOnDisk {
    /// Without `..`, and after any source map.
    path: String,
    lines: Vec<String>,
    /// Empty unless it is Python.
    definitions: Definitions,
    metadata: Option<(FoundAt, std::fs::Metadata)>,
}

impl SourceText {
    pub fn path(&self) -> &str {
        &self.file.path
    }

    /// The function that a line is in, given the table's name for it. Triton names no helper, and
    /// gives the kernel's name to the lines of one that runs in the kernel's own warps.
    pub fn function_at(&self, line: u32, recorded: Option<String>) -> Option<String> {
        let definitions = &self.file.definitions;
        // A name that the file does not define is a compiler's own, and says more.
        let is_open = recorded.as_deref().is_none_or(|name| definitions.has(name));
        let defined =
            definitions.around(line).filter(|_| is_open && self.state >= FileState::Plausible);
        defined.map(str::to_owned).or(recorded)
    }

    /// The line as a frame's `text` and `unverified_text`, of which at most one is given.
    pub fn line(&self, number: u32) -> (Option<String>, Option<String>) {
        let text = self.file.line(number).map(str::to_owned);
        match self.state {
            FileState::Edited | FileState::Missing => (None, None),
            FileState::Newer | FileState::Lookalike => (None, text),
            FileState::Plausible | FileState::AsBuilt => (text, None),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Sources {
    /// By the table's entry and the binary's folder. Each weighs 0, so none is dropped.
    read: Memo<(SourceFile, PathBuf), Arc<FileOnDisk>>,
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
            let found =
                self.read.get_or_make(key, 0, || Arc::new(read(file, beside, options, watched)));
            let (state, note) = found.check(table, index, binary.modified());
            SourceText { file: found, state, note }
        };
        table.files.iter().zip(0..).map(text).collect()
    }

    pub fn memory(&self) -> u64 {
        self.read.sum(|found| 64 * found.lines.len() as u64)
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

fn read(file: &SourceFile, beside: &Path, options: &Options, watched: &Watched) -> FileOnDisk {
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

    let usable = |how: FoundAt, path: PathBuf| {
        let path = options.locate(path);
        watched.watch(&path);
        // Files under /proc claim to be regular and empty, so only the claimed size is ever read.
        let metadata = path
            .metadata()
            .ok()
            .filter(|metadata| metadata.is_file() && metadata.len() <= limits::SOURCE_FILE_SIZE)?;
        Some((how, path, metadata))
    };
    let beside_the_binary = || {
        usable(FoundAt::BinaryFolder, beside.join(clean.file_name()?))
            .filter(|(.., metadata)| metadata.len() == file.size)
    };
    let found = match mapped {
        Some(mapped) => usable(FoundAt::MappedPath, mapped),
        None => usable(FoundAt::RecordedPath, recorded.to_owned())
            .or_else(|| usable(FoundAt::RecordedPath, clean.clone()))
            .or_else(beside_the_binary),
    };
    let content = found.and_then(|(how, path, metadata)| {
        Some((Span::open(&path).ok()?.clamped(0, metadata.len()).bytes().ok()?, (how, metadata)))
    });
    let (bytes, metadata) = content.unzip();
    let text = text::decode(bytes.as_deref().unwrap_or_default());
    let lines = text.lines().map(|line| line.trim().chars().take(LONGEST_SHOWN).collect());
    let definitions =
        if path.ends_with(".py") { Definitions::of(&text) } else { Definitions::default() };
    FileOnDisk { path, lines: lines.collect(), definitions, metadata }
}

impl FileOnDisk {
    fn line(&self, number: u32) -> Option<&str> {
        self.lines.get((number as usize).checked_sub(1)?).map(String::as_str)
    }

    /// `index` is the file's in `table`, and `built` is when the binary was written.
    fn check(
        &self,
        table: &SourceTable,
        index: u32,
        built: SystemTime,
    ) -> (FileState, Option<Remark>) {
        let (file, path) = (&table.files[index as usize], &self.path);
        let Some((found_at, now)) = &self.metadata else {
            let note = (!file.is_library_header()).then(|| Remark::SourceMissing(path.clone()));
            return (FileState::Missing, note);
        };
        let is_newer = now.modified().is_ok_and(|time| time > table.written.unwrap_or(built));
        let (state, change) = if file.size != 0 && file.size != now.len() {
            (FileState::Edited, SourceChange::Resized { then: file.size, now: now.len() })
        } else if file.is_library_header()
            || file.modified != 0 && file.modified == now.mtime().cast_unsigned()
        {
            return (FileState::AsBuilt, None);
        } else if let Some(change) = self.mismatch(table, index, *found_at) {
            (FileState::Edited, change)
        } else if file.modified != 0 {
            let state = match found_at {
                FoundAt::RecordedPath => FileState::Newer,
                FoundAt::MappedPath => FileState::Plausible,
                FoundAt::BinaryFolder => FileState::Lookalike,
            };
            (state, SourceChange::OtherTime)
        } else if file.size == 0 && is_newer && *found_at == FoundAt::RecordedPath {
            // PTX, listings and Triton record no size or time, so compare with when they were written.
            (FileState::Newer, SourceChange::Newer(table.origin.clone()))
        } else if let Some(change) = self.moved_kernel(table, index).filter(|_| file.size == 0) {
            (FileState::Newer, change)
        } else {
            return (FileState::Plausible, None);
        };
        (state, Some(Remark::SourceChanged { file: path.clone(), change }))
    }

    /// What shows that the table was not made from this text.
    fn mismatch(&self, table: &SourceTable, index: u32, found_at: FoundAt) -> Option<SourceChange> {
        let certain = table.rows.iter().filter(|row| row.doubt.is_none());
        let chains =
            certain.filter_map(|row| table.chains.get(row.candidates.first()?.chain as usize));
        let frames =
            chains.clone().flatten().filter(|frame| frame.file == index && frame.line != 0);
        let has_code =
            |line| self.line(line).is_some_and(|it| !it.is_empty() && !it.starts_with("//"));
        if let Some(line) = frames.map(|frame| frame.line).find(|&line| !has_code(line)) {
            return Some(SourceChange::NoCodeAt(line));
        }
        // A macro may have made the function's name, so require it only of a file found by name alone.
        let outermost = chains.filter_map(|chain| chain.last()).find(|frame| frame.file == index);
        let name = outermost.filter(|_| found_at == FoundAt::BinaryFolder)?.function.as_deref()?;
        let (word, lines) = self.lines_naming(name)?;
        lines.is_empty().then_some(SourceChange::LacksName(word))
    }

    /// In C++, a function's first instruction has the line that names it, or one in its body. If
    /// the file names it only elsewhere, the function has moved.
    fn moved_kernel(&self, table: &SourceTable, index: u32) -> Option<SourceChange> {
        let first = table.rows.first().filter(|row| table.basis_at(row.start).is_exact())?;
        let frame = table.chain_at(first.start)?.last().filter(|frame| frame.file == index)?;
        let (word, lines) = self.lines_naming(frame.function.as_deref()?)?;
        let is_one_body = |from| (from..frame.line).all(|it| self.line(it) != Some("}"));
        let fits = |&named: &u32| named <= frame.line && is_one_body(named);
        (!self.path.ends_with(".py") && !lines.is_empty() && !lines.iter().any(fits))
            .then_some(SourceChange::MovedFunction { name: word, line: frame.line })
    }

    /// A symbol's unqualified name, and the lines that have it as a whole word.
    fn lines_naming(&self, symbol: &str) -> Option<(String, Vec<u32>)> {
        let word = names::plain_name(symbol).rsplit("::").next()?.to_owned();
        let is_gap = |letter: char| !letter.is_alphanumeric() && letter != '_';
        let naming = self.lines.iter().zip(1..).filter(|(line, _)| line.contains(&word));
        let naming = naming.filter(|(line, _)| line.split(is_gap).any(|it| it == word));
        let lines = naming.map(|(_, number)| number).collect();
        Some((word, lines))
    }
}
