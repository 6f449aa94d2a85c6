//! A folder as one binary: a `-keep` folder, a Triton cache, an installed package.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Binary;
use crate::formats::container::{self, Contents, Format, ImageKind, Tier};
use crate::io::span::Span;
use crate::io::stamp::{FileStamp, Watched};
use crate::io::walk;
use crate::progress::{self, Task};
use crate::{Error, ErrorKind, Result};

#[derive(Debug)]
pub(super) struct Folder {
    root: PathBuf,
    files: Vec<(PathBuf, FileStamp)>,
    failures: Vec<Error>,
    /// It changes with any of the files.
    pub stamp: FileStamp,
}

impl Binary {
    /// Closes a file that was just opened. Each read opens it again, as for a file in a folder.
    pub(crate) fn closed(self) -> Self {
        Self { file: Span::of_path(&self.path, self.stamp), ..self }
    }
}

impl Folder {
    pub fn list(root: &Path) -> Result<Self> {
        let own = root.metadata().map_err(|cause| Error::io(root.display(), &cause))?;
        let (paths, failures) = walk::files_under(root, &Watched::default());
        let stamped = |path: PathBuf| FileStamp::at(&path).map(|stamp| (path, stamp));
        let files: Vec<_> = paths.into_par_iter().filter_map(stamped).collect();
        let stamp = FileStamp::of(&own).with_files(root, &files);
        Ok(Self { root: root.to_owned(), files, failures, stamp })
    }

    pub fn read(&self, tier: Tier, shows_progress: bool) -> Result<Contents> {
        let count_one = progress::start(shows_progress, Task::ReadFiles(self.files.len()));
        let read = |(path, stamp): &(PathBuf, FileStamp)| {
            let outcome = self.read_file(path, *stamp, tier);
            count_one();
            outcome.unwrap_or_else(|error| Contents { entries: Vec::new(), damage: vec![error] })
        };
        let mut all = Contents::default();
        all.damage.extend(self.failures.iter().filter(|_| tier == Tier::Ordinary).cloned());
        for contents in self.files.par_iter().with_max_len(16).map(read).collect::<Vec<_>>() {
            all.entries.extend(contents.entries);
            all.damage.extend(contents.damage);
        }
        // A listing beside cubins is taken to be the text of one of them, and is dropped.
        if all.entries.iter().any(|entry| entry.kind == ImageKind::Cubin && entry.listing.is_none())
        {
            all.entries.retain(|entry| entry.listing.is_none());
        }
        if self.files.is_empty() && all.damage.is_empty() {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "no CUDA code: the folder has no files",
            ));
        }
        crate::limits::check(
            "the number of images",
            all.entries.len() as u64,
            crate::limits::IMAGES,
        )?;
        Ok(all)
    }

    fn read_file(&self, path: &Path, stamp: FileStamp, tier: Tier) -> Result<Contents> {
        let relative = path.strip_prefix(&self.root).unwrap_or(path).display().to_string();
        let file = Span::of_path(path, stamp);
        let format = Format::of(&file).map_err(|error| error.within(&relative))?;
        if format == Format::Unknown {
            return Ok(Contents::default());
        }
        let mut contents =
            container::read(&file, format, path, tier).map_err(|error| error.within(&relative))?;
        let is_bare = matches!(format, Format::Cubin | Format::Ptx | Format::Cupy);
        for entry in &mut contents.entries {
            entry.file = Some(relative.clone());
            entry.name =
                if is_bare { relative.clone() } else { format!("{relative}:{}", entry.name) };
            // `k.ptx` and `k.sm_90.cubin` in one folder come from one translation unit.
            let name_start = relative.rfind('/').map_or(0, |slash| slash + 1);
            let stem_end =
                relative[name_start..].find('.').filter(|_| is_bare).map(|dot| name_start + dot);
            let unit = &relative[..stem_end.unwrap_or(relative.len())];
            let within = entry.fatbin.or(is_bare.then_some(0));
            entry.fatbin = within.map(|fatbin| xxh3_64_with_seed(unit.as_bytes(), fatbin));
        }
        contents.damage =
            contents.damage.into_iter().map(|error| error.within(&relative)).collect();
        Ok(contents)
    }
}
