//! The files in a folder that a user named.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::io::stamp::Watched;
use crate::{Error, ErrorKind, limits};

/// Every regular file under `folder`, sorted, and what could not be listed. Links to files count;
/// links to folders are not followed, since one may lead to the whole disk.
pub fn files_under(folder: &Path, watched: &Watched) -> (Vec<PathBuf>, Vec<Error>) {
    let (mut files, mut failures) = (Vec::new(), Vec::new());
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|entry| entry.depth() == 0 || entry.file_name() != ".git") {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => watched.watch(entry.path()),
            Ok(entry) if entry.file_type().is_file() || entry.path().is_file() => {
                files.push(entry.into_path());
            }
            Ok(_) => {}
            Err(cause) => failures.push(Error::new(ErrorKind::Io, cause)),
        }
        let count = files.len() as u64;
        if let Err(error) = limits::check("its number of files", count, limits::FOLDER_FILES) {
            failures.push(error.within(folder.display()));
            break;
        }
    }
    (files, failures)
}
