//! From the paths that the user named to summaries, on all cores.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use pcmap_core::internal::walk::files_under;
use pcmap_core::internal::{BinaryExt, ErrorExt, Format, Watched, dump, limits, open_regular_file};
use pcmap_core::{Binary, Error, ErrorKind, Result};

use crate::analyzer::Analyzer;
use crate::ranks::{self, Packer, Summaries, labels};
use crate::report::Unreadable;

const STDIN: &str = "-";
/// Each holds a dump's tables, and for a compressed one a temporary file.
const MOST_THREADS: usize = 16;

/// The files that some paths name, each with its label.
#[derive(Debug)]
pub struct Inputs {
    files: Vec<Input>,
    /// Folders that could not be listed.
    failures: Vec<Error>,
}

#[derive(Debug, Default)]
pub struct Loaded {
    pub summaries: Summaries,
    pub failures: Vec<Error>,
    /// Files in a folder that are no snapshots.
    pub skipped: Vec<PathBuf>,
}

#[derive(Debug)]
struct Input {
    path: PathBuf,
    label: String,
    /// Found in a folder, where logs and scripts lie too.
    is_found: bool,
}

/// What turns a file into packed summaries.
#[derive(Clone, Copy)]
struct Readers<'a> {
    analyzer: &'a Analyzer,
    packer: &'a Packer,
}

enum Outcome {
    Read(Summaries),
    /// The file is no snapshot, and shows no sign of damage.
    Foreign(Error),
    Failed(Error),
}

impl Inputs {
    pub fn list(named: &[PathBuf]) -> Self {
        let (mut files, mut failures) = (Vec::new(), Vec::new());
        for path in named {
            let input = |path: PathBuf, is_found| Input { label: stem(&path), path, is_found };
            if path.as_os_str() == STDIN || !path.is_dir() {
                files.push(input(path.clone(), false));
                continue;
            }
            let (found, unlisted) = files_under(path, &Watched::default());
            // Summaries are written under a hidden name first.
            let is_shown = |file: &PathBuf| {
                let mut parts = file.strip_prefix(path).into_iter().flat_map(Path::iter);
                !parts.any(|part| part.as_encoded_bytes().starts_with(b"."))
            };
            files.extend(found.into_iter().filter(is_shown).map(|file| input(file, true)));
            failures.extend(unlisted);
        }
        let mut seen = HashSet::new();
        files.retain(|file| seen.insert(absolute(&file.path)));
        tell_apart(&mut files);
        Self { files, failures }
    }

    pub fn count(&self) -> usize {
        self.files.len()
    }

    pub fn shared_with(&self, other: &Self) -> Option<&Path> {
        let others: HashSet<PathBuf> = other.files.iter().map(|it| absolute(&it.path)).collect();
        let own = self.files.iter().filter(|_| !others.is_empty());
        own.map(|file| &*file.path).find(|path| others.contains(&absolute(path)))
    }

    /// `count_one` is called after each file, from any thread. It fails only for lack of memory.
    pub fn read(
        self,
        analyzer: &Analyzer,
        packer: &Packer,
        count_one: &(dyn Fn() + Sync),
    ) -> Result<Loaded> {
        let mut loaded = Loaded { failures: self.failures, ..Loaded::default() };
        let outcomes = read_all(&self.files, Readers { analyzer, packer }, count_one);
        packer.check()?;
        for (Input { path, label, is_found }, outcome) in self.files.into_iter().zip(outcomes) {
            match outcome {
                Outcome::Read(more) => loaded.summaries.add(more),
                Outcome::Foreign(_) if is_found && !is_named_as_dump(&path) => {
                    loaded.skipped.push(path)
                }
                Outcome::Foreign(error) | Outcome::Failed(error) => {
                    loaded
                        .summaries
                        .unreadable
                        .push(Unreadable { label, error: error.to_string() });
                    loaded.failures.push(error);
                }
            }
        }
        Ok(loaded)
    }
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

/// `rank3.nvcudmp.zst` is `rank3` too.
fn stem(path: &Path) -> String {
    if path.as_os_str() == STDIN {
        return "stdin".into();
    }
    let is_packed = path.extension().is_some_and(|it| it == "gz" || it == "zst");
    let unpacked = if is_packed { path.with_extension("") } else { path.to_owned() };
    // In `core.1234`, the number is all that tells one from the next.
    let is_number = |it: &std::ffi::OsStr| it.as_encoded_bytes().iter().all(u8::is_ascii_digit);
    let stem = match unpacked.extension().is_some_and(is_number) {
        true => unpacked.file_name(),
        false => unpacked.file_stem(),
    };
    stem.unwrap_or_default().to_string_lossy().into_owned()
}

/// Labels `a/core.nvcudmp` and `b/core.nvcudmp` as `a/core` and `b/core`.
fn tell_apart(files: &mut [Input]) {
    let mut by_label: HashMap<String, Vec<&mut Input>> = HashMap::new();
    files.iter_mut().for_each(|file| by_label.entry(file.label.clone()).or_default().push(file));
    for (label, mut files) in by_label.into_iter().filter(|(_, files)| files.len() > 1) {
        // A rank is the same rank wherever its dump, its log and its summary lie.
        if labels::numbered(&[&label])[0].is_some_and(|it| it.is_rank) {
            continue;
        }
        let folder = |file: &&mut Input| absolute(&file.path).with_file_name("");
        let folders: Vec<PathBuf> = files.iter().map(folder).collect();
        let shared =
            folders[0].ancestors().find(|it| folders.iter().all(|own| own.starts_with(it)));
        for (file, folder) in files.iter_mut().zip(&folders) {
            let own = shared.and_then(|shared| folder.strip_prefix(shared).ok()).unwrap_or(folder);
            file.label = own.join(&label).to_string_lossy().into_owned();
        }
    }
}

/// Whether its name says that it is a snapshot. If it is none, that is an error even in a folder.
fn is_named_as_dump(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_empty = || path.metadata().is_ok_and(|file| file.len() == 0);
    let is_packed_json = name.ends_with(".json.gz") || name.ends_with(".json.zst");
    name.contains(".nvcudmp") || is_packed_json || name.ends_with(".json") && is_empty()
}

/// In order. Not on the resolver's thread pool: these threads wait for each other's functions.
fn read_all(files: &[Input], readers: Readers<'_>, count_one: &(dyn Fn() + Sync)) -> Vec<Outcome> {
    let next = AtomicUsize::new(0);
    let work = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let indexes = indexes.take_while(|_| readers.packer.check().is_ok());
        let outcomes = indexes.map_while(|index| Some((index, read(files.get(index)?, readers))));
        outcomes.inspect(|_| count_one()).collect::<Vec<_>>()
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut outcomes = std::thread::scope(|scope| {
        let others: Vec<_> =
            (1..cores.min(MOST_THREADS).min(files.len())).map(|_| scope.spawn(work)).collect();
        let mut outcomes = work();
        for other in others {
            outcomes.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        outcomes
    });
    outcomes.sort_by_key(|(index, _)| *index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

fn read(file: &Input, readers: Readers<'_>) -> Outcome {
    let Input { path, label, .. } = file;
    let outcome = if path.as_os_str() == STDIN {
        read_stdin(label, readers)
    } else {
        read_file(path, label, readers)
    };
    outcome.unwrap_or_else(Outcome::Failed)
}

fn read_stdin(label: &str, readers: Readers<'_>) -> Result<Outcome> {
    let mut stdin = std::io::stdin().lock();
    if stdin.fill_buf().is_ok_and(dump::is_dump) {
        let message = "a core dump can't be read from stdin; save it to a file, and name that";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    read_text(stdin, "stdin", label, readers)
}

fn read_file(path: &Path, label: &str, readers: Readers<'_>) -> Result<Outcome> {
    let name = path.display().to_string();
    let mut text = BufReader::new(open_regular_file(path)?);
    let head = text.fill_buf().map_err(|cause| Error::io(&name, &cause))?;
    if head.is_empty() {
        return Ok(Outcome::Foreign(Error::damaged("the file is empty").within(name)));
    }
    if ranks::may_be_summary(head) {
        let size = path.metadata().map_or(0, |file| file.len());
        limits::check("its size", size, limits::SUMMARY_SIZE).map_err(|it| it.within(&name))?;
    } else {
        let binary = Binary::open(path)?;
        match binary.format() {
            Format::Dump => {
                let summary = readers.analyzer.dump(&binary, label)?;
                return Ok(Outcome::Read(Summaries::of(&[summary], readers.packer)?));
            }
            // The host's own core file may lie beside the dumps, and have gigabytes.
            Format::HostElf | Format::Archive | Format::Fatbin | Format::Cubin => {
                let message = format!(
                    "it is neither a GPU core dump nor cuda-gdb output. If it is the binary that ran, give it to `{}`",
                    readers.analyzer.flags.with
                );
                let error = Error::new(ErrorKind::Unsupported, message);
                return Ok(Outcome::Foreign(error.within(name)));
            }
            _ => {}
        }
    }
    read_text(text, &name, label, readers)
}

/// Summaries, or a transcript, which gives one summary for each process in it.
fn read_text(
    mut text: impl BufRead,
    name: &str,
    label: &str,
    Readers { analyzer, packer }: Readers<'_>,
) -> Result<Outcome> {
    let mut head = Vec::new();
    if ranks::may_be_summary(text.fill_buf().map_err(|cause| Error::io(name, &cause))?) {
        let stored = ranks::read_stream(&mut text, &mut head, packer);
        if let Some(summaries) = stored.map_err(|error| error.within(name))? {
            return Ok(Outcome::Read(summaries));
        }
    }
    match analyzer.transcript(head.chain(text), label) {
        Ok(all) => Ok(Outcome::Read(Summaries::of(&all, packer)?)),
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            Ok(Outcome::Foreign(error.within(name)))
        }
        Err(error) => Err(error.within(name)),
    }
}
