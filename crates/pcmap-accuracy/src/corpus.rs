//! The PTX that `tests/corpus` has compiled.

use std::fs;
use std::path::{Path, PathBuf};

use pcmap_testkit::repo;

use crate::build::{Build, Source, toolkits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Part {
    /// What the weights are fitted on
    Tune,
    /// What the method and the confidences are steered by
    Check,
    /// What the figures come from
    Report,
}

/// Some kernels of a library, for one architecture.
#[derive(Clone, Debug)]
pub struct Unit {
    pub library: String,
    pub name: String,
    /// By two toolkits.
    pub builds: Vec<Build>,
    /// One of those, and the same from edited sources.
    pub edit: Option<[Build; 2]>,
}

/// With their names, in order.
pub fn entries_of(folder: &Path) -> Vec<(String, PathBuf)> {
    let listed = fs::read_dir(folder).expect("tests/corpus has made it").flatten();
    let named = listed.map(|it| (it.file_name().to_string_lossy().into_owned(), it.path()));
    let mut entries: Vec<_> = named.filter(|(name, _)| !name.starts_with('.')).collect();
    entries.sort();
    entries
}

impl Part {
    fn name(self) -> &'static str {
        ["tune", "check", "report"][self as usize]
    }

    /// The file of this project's own small kernels.
    pub fn own_kernels(self) -> PathBuf {
        repo("tests/kernels/corpus").join(self.name()).join("kernels.cu")
    }

    pub fn units(self) -> Vec<Unit> {
        let cache = std::env::var_os("PCMAP_TEST_CACHE").expect("run it through tests/accuracy");
        let mut units = Vec::new();
        for (library, folder) in entries_of(&Path::new(&cache).join("corpus").join(self.name())) {
            for (name, folder) in entries_of(&folder) {
                let variants = entries_of(&folder);
                let edit = variants.iter().find_map(|(name, edited)| {
                    let name = name.strip_suffix("-edited")?;
                    Some([build(name, &folder.join(name)), build(name, edited)])
                });
                let plain = variants.iter().filter(|(name, _)| !name.ends_with("-edited"));
                let builds = plain.map(|(name, folder)| build(name, folder)).collect();
                units.push(Unit { library: library.clone(), name, builds, edit });
            }
        }
        units
    }
}

/// `variant` is a release and an architecture, as in `13.2-sm_90a`.
fn build(variant: &str, folder: &Path) -> Build {
    let (release, arch) = variant.split_once('-').expect("tests/corpus names it so");
    let toolkit = toolkits().iter().find(|it| it.name() == release).expect("it is a test toolkit");
    let source = Source::Ptx(entries_of(folder).into_iter().map(|(_, path)| path).collect());
    Build { toolkit: toolkit.clone(), arch: arch.to_owned(), source, flags: Vec::new() }
}
