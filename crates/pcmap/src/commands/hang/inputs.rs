//! From the paths that the user named to summaries, on all cores.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::bail;
use pcmap_core::internal::walk::files_under;
use pcmap_core::internal::{Format, Watched, dump, limits, open_regular_file};
use pcmap_core::{Binary, Error, ErrorKind, Result};
use pcmap_hang::ranks::{self, Gathered, labels};
use pcmap_hang::report::Unreadable;

use super::Reader;
use crate::output::complain;
use crate::render::plural;

const STDIN: &str = "-";
/// Each holds a dump's tables, and for a compressed one a temporary file.
const MOST_THREADS: usize = 16;
/// Failures that get a line each on stderr. JSON holds them all.
const MOST_FAILURES: usize = 20;

pub struct Inputs {
    files: Vec<Input>,
    /// Folders that could not be listed.
    failures: Vec<Error>,
    named: Vec<PathBuf>,
}

struct Input {
    path: PathBuf,
    label: String,
    /// Found in a folder, where logs and scripts lie too.
    is_found: bool,
}

enum Outcome {
    Read(Gathered),
    /// Sound, for all we know, but no snapshot.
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
        Self { files, failures, named: named.to_vec() }
    }

    pub fn len(&self) -> usize {
        self.files.len()
    }

    pub fn shared_with(&self, other: &Self) -> Option<&Path> {
        let others: HashSet<PathBuf> = other.files.iter().map(|it| absolute(&it.path)).collect();
        let own = self.files.iter().filter(|_| !others.is_empty());
        own.map(|file| &*file.path).find(|path| others.contains(&absolute(path)))
    }

    /// All that could be read, and whether anything could not. That is told on stderr.
    pub fn read(self, reader: &Reader) -> anyhow::Result<(Gathered, bool)> {
        let (mut gathered, mut failures, mut skipped) =
            (Gathered::default(), self.failures, vec![]);
        for (file, outcome) in self.files.iter().zip(read_all(&self.files, reader)) {
            match outcome {
                Outcome::Read(more) => gathered.add(more),
                Outcome::Foreign(_) if file.is_found && !is_named_as_dump(&file.path) => {
                    skipped.push(file.path.display().to_string());
                }
                Outcome::Foreign(error) | Outcome::Failed(error) => {
                    let (label, text) = (file.label.clone(), error.to_string());
                    gathered.unreadable.push(Unreadable { label, error: text });
                    failures.push(error);
                }
            }
        }
        if !skipped.is_empty() {
            let (count, names) = (plural(skipped.len(), "file"), labels::abridged(&skipped));
            complain(format_args!("skipped {count} with no snapshot: {names}"));
        }
        if let ([], [only]) = (&gathered.snapshots[..], &failures[..]) {
            return Err(only.clone().into());
        }
        failures.iter().take(MOST_FAILURES).for_each(complain);
        if let Some(more @ 1..) = failures.len().checked_sub(MOST_FAILURES) {
            complain(format_args!("and {} could not be read", plural(more, "more file")));
        }
        if gathered.snapshots.is_empty() {
            let named: Vec<String> = self.named.iter().map(|it| it.display().to_string()).collect();
            bail!("no snapshot was found in {}", labels::abridged(&named));
        }
        Ok((gathered, !failures.is_empty()))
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
    let mut namesakes: HashMap<String, Vec<&mut Input>> = HashMap::new();
    files.iter_mut().for_each(|file| namesakes.entry(file.label.clone()).or_default().push(file));
    for (label, mut files) in namesakes.into_iter().filter(|(_, files)| files.len() > 1) {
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

/// Such a file is worth an error even if nothing in it is left to show what it was.
fn is_named_as_dump(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_empty = || path.metadata().is_ok_and(|file| file.len() == 0);
    let is_packed_json = name.ends_with(".json.gz") || name.ends_with(".json.zst");
    name.contains(".nvcudmp") || is_packed_json || name.ends_with(".json") && is_empty()
}

/// In order. Not on the resolver's thread pool: these threads wait for each other's functions.
fn read_all(files: &[Input], reader: &Reader) -> Vec<Outcome> {
    let count_one = crate::progress::bar(files.len() > 1, "reading snapshots", files.len());
    let next = AtomicUsize::new(0);
    let work = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let outcomes = indexes.map_while(|index| Some((index, read(files.get(index)?, reader))));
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

fn read(file: &Input, reader: &Reader) -> Outcome {
    let Input { path, label, .. } = file;
    let outcome = if path.as_os_str() == STDIN {
        read_stdin(label, reader)
    } else {
        read_file(path, label, reader)
    };
    outcome.unwrap_or_else(Outcome::Failed)
}

fn read_stdin(label: &str, reader: &Reader) -> Result<Outcome> {
    let mut stdin = std::io::stdin().lock();
    if stdin.fill_buf().is_ok_and(dump::is_dump) {
        let message = "a core dump can't be read from stdin; save it to a file, and name that";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    read_text(stdin, "stdin", label, reader)
}

fn read_file(path: &Path, label: &str, reader: &Reader) -> Result<Outcome> {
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
                let summary = reader.trimmed(reader.analyzer.dump(&binary, label)?);
                return Ok(Outcome::Read(Gathered::of(vec![summary])));
            }
            // The host's own core file may lie beside the dumps, and have gigabytes.
            Format::HostElf | Format::Archive | Format::Fatbin | Format::Cubin => {
                let message = "it is neither a GPU core dump nor cuda-gdb output. If it is the binary that ran, give it to `--with`";
                let error = Error::new(ErrorKind::Unsupported, message);
                return Ok(Outcome::Foreign(error.within(name)));
            }
            _ => {}
        }
    }
    read_text(text, &name, label, reader)
}

/// Summaries, or a transcript, which gives one summary for each process in it.
fn read_text(mut text: impl BufRead, name: &str, label: &str, reader: &Reader) -> Result<Outcome> {
    let failed = |cause| Error::io(name, &cause);
    let mut whole = Vec::new();
    if ranks::may_be_summary(text.fill_buf().map_err(failed)?) {
        text.by_ref().take(limits::SUMMARY_SIZE + 1).read_to_end(&mut whole).map_err(failed)?;
        let size = limits::check("its size", whole.len() as u64, limits::SUMMARY_SIZE);
        let stored = size.and_then(|()| ranks::read_summaries(&whole));
        if let Some(gathered) = stored.map_err(|error| error.within(name))? {
            return Ok(Outcome::Read(gathered));
        }
    }
    match reader.analyzer.transcript(whole.chain(text), label) {
        Ok(all) => {
            Ok(Outcome::Read(Gathered::of(all.into_iter().map(|it| reader.trimmed(it)).collect())))
        }
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            Ok(Outcome::Foreign(error.within(name)))
        }
        Err(error) => Err(error.within(name)),
    }
}
