//! How a function without lines was built: what its binary records, and what lies near that.

mod nearby;
mod recorded;

use std::path::Path;
use std::sync::Arc;

use self::nearby::Nearby;
use self::recorded::Recorded;
use super::Context;
use crate::Arch;
use crate::binary::{Binary, EntryId, FunctionRef};
use crate::memo::Memo;
use crate::notes::{Producer, Provenance, Rebuild, Release};

const MOST_IMAGES: u64 = 1024;
const MOST_BINARIES: u64 = 64;

/// By the binary's serial.
#[derive(Debug)]
pub(super) struct Provenances {
    recorded: Memo<(u64, EntryId), Recorded>,
    nearby: Memo<u64, Arc<Nearby>>,
}

impl Default for Provenances {
    fn default() -> Self {
        Self { recorded: Memo::new(MOST_IMAGES), nearby: Memo::new(MOST_BINARIES) }
    }
}

impl Provenances {
    pub fn of(&self, binary: &Binary, function: &FunctionRef, context: &Context<'_>) -> Provenance {
        let Context { options, cache, .. } = context;
        let key = (binary.serial(), function.entry);
        let of_image = self.recorded.get(&key).unwrap_or_else(|| {
            let recorded = Recorded::of_image(binary, function, cache);
            self.recorded.insert(key, recorded.clone(), 1);
            recorded
        });
        let recorded = of_image.for_function(binary, function, cache);
        let nearby = self.nearby.get_or_make(binary.serial(), 1, || {
            Arc::new(Nearby::new(binary.path(), &options.locate(".")))
        });
        let found = recorded.source.as_ref().and_then(|name| nearby.source(name));
        let is_found = found.is_some();
        let source = found.or_else(|| recorded.source.as_ref()?.file_name());
        // The name is a stranger's, and is to be pasted into a terminal.
        let source = source.filter(|name| !name.contains(char::is_control));
        let command = command(&recorded, function.image.arch, source.as_deref());
        let rebuild = match nearby.project() {
            Some(project) => Rebuild::Project(project.to_owned()),
            None if is_found && source.is_some() => Rebuild::Command(command),
            None => Rebuild::Pattern(command),
        };
        let release = Release(function.recipe.release);
        Provenance { producer: recorded.producer, release, source, rebuild }
    }
}

/// The compiler's command, with as much filled in as the binary records.
fn command(recorded: &Recorded, arch: Arch, source: Option<&str>) -> String {
    let source = source.unwrap_or("FILE.cu");
    let is_cu = source.ends_with(".cu");
    let mut words = Vec::new();
    if recorded.producer == Some(Producer::Clang) {
        // Without the level that ptxas was given, this is CMake's for a release.
        let level = recorded.options.iter().find_map(|it| it.strip_prefix("--opt-level="));
        let level = format!("-O{}", level.unwrap_or("3"));
        words.extend([clang_program(recorded.clang), level, format!("--cuda-gpu-arch={arch}")]);
        words.extend(recorded.is_relocatable().then(|| "-fgpu-rdc".to_owned()));
        words.extend((!is_cu).then(|| "-x cuda".to_owned()));
    } else {
        words.push(format!("nvcc -arch={arch}"));
        words.extend(recorded.options.iter().map(|option| match option.split('=').next() {
            Some("--compile-only") => "-dc".to_owned(),
            // These shape the PTX too.
            Some("--fmad" | "--maxrregcount") => option[1..].to_owned(),
            _ => format!("-Xptxas {option}"),
        }));
        words.extend((!is_cu).then(|| "-x cu".to_owned()));
    }
    words.push(nearby::as_argument(source));
    words.join(" ")
}

/// Debian's and Ubuntu's packages put the version in the name.
fn clang_program(version: Option<u32>) -> String {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_installed = |name: &String| {
        std::env::split_paths(&path).any(|folder| Path::is_file(&folder.join(name)))
    };
    let versioned = version.map(|version| format!("clang++-{version}"));
    versioned.filter(is_installed).unwrap_or_else(|| "clang++".to_owned())
}
