//! Finds source files, and checks them against what the line table recorded.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::function::SourceFile;
use crate::span::Span;
use crate::stamp::Watched;
use crate::{Note, Options, limits, locked};

/// No one reads further than this in one line.
const LONGEST_SHOWN: usize = 400;

#[derive(Debug)]
pub(super) struct SourceText {
    /// Without `..`, and after any source map.
    pub path: String,
    lines: Vec<String>,
    /// Why the text is missing or can't be trusted.
    pub note: Option<Note>,
}

impl SourceText {
    pub fn line(&self, number: u32) -> Option<String> {
        self.lines.get((number as usize).checked_sub(1)?).cloned()
    }
}

#[derive(Debug, Default)]
pub(super) struct Sources {
    /// By the table's entry and the binary's folder.
    read: Mutex<HashMap<(SourceFile, PathBuf), Arc<SourceText>>>,
}

impl Sources {
    pub fn get(
        &self,
        file: &SourceFile,
        beside: &Path,
        options: &Options,
        watched: &Watched,
    ) -> Arc<SourceText> {
        let key = (file.clone(), beside.to_owned());
        if let Some(text) = locked(&self.read).get(&key) {
            return text.clone();
        }
        let text = Arc::new(read(file, beside, options, watched));
        locked(&self.read).insert(key, text.clone());
        text
    }

    pub fn memory(&self) -> u64 {
        locked(&self.read).values().map(|text| 64 * text.lines.len() as u64).sum()
    }
}

pub(super) fn without_dots(path: &Path) -> PathBuf {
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

fn read(file: &SourceFile, beside: &Path, options: &Options, watched: &Watched) -> SourceText {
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

    let usable = |place: PathBuf| {
        let place = options.locate(place);
        watched.watch(&place);
        // Files under /proc claim to be regular and empty, so only the claimed size is ever read.
        let metadata = place
            .metadata()
            .ok()
            .filter(|metadata| metadata.is_file() && metadata.len() <= limits::SOURCE_FILE_SIZE)?;
        Some((place, metadata))
    };
    // A source that was sent along with its binary is taken only if its size is the recorded one.
    let sent_along = || {
        usable(beside.join(clean.file_name()?)).filter(|(_, metadata)| metadata.len() == file.size)
    };
    let found = match mapped {
        Some(mapped) => usable(mapped),
        None => usable(recorded.to_owned()).or_else(|| usable(clean.clone())).or_else(sent_along),
    };
    let content = found.and_then(|(place, metadata)| {
        Some((Span::open(&place).ok()?.clamped(0, metadata.len()).bytes().ok()?, metadata))
    });
    let Some((bytes, metadata)) = content else {
        let text = format!(
            "{path} is not here to read; `--source-map OLD=NEW` says where the sources are now."
        );
        let note = (!file.is_library_header()).then(|| Note::new("source_missing", text));
        return SourceText { path, lines: Vec::new(), note };
    };

    let note = if file.size != 0 && file.size != metadata.len() {
        let (then, now) = (file.size, metadata.len());
        Some(format!(
            "{path} has changed since the build ({then} bytes then, {now} now), so its lines may have moved."
        ))
    } else if file.modified != 0
        && file.modified != metadata.mtime().cast_unsigned()
        && !file.is_library_header()
    {
        Some(format!(
            "{path} has the same size as at the build but another time: it was copied, or edited."
        ))
    } else {
        None
    };
    let text = String::from_utf8_lossy(&bytes);
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(|line| line.trim().chars().take(LONGEST_SHOWN).collect());
    SourceText {
        path,
        lines: lines.collect(),
        note: note.map(|text| Note::new("source_changed", text)),
    }
}
