//! Finds and runs NVIDIA's tools. They add operand text and rebuilt twins; mapping needs none.

pub mod process;

use std::collections::HashSet;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use rustix::fs::Access;

use crate::io::cache::Cache;
use crate::io::stamp::FileStamp;

/// The folders that may hold tools, best first.
#[derive(Clone, Debug, Default)]
pub struct Toolkits {
    roots: Vec<PathBuf>,
    /// Most queries need no tool, so the search waits for one that does.
    folders: OnceLock<Vec<PathBuf>>,
}

impl Toolkits {
    /// Looks only in `roots`, each a toolkit or its `bin`. With none, it looks in the usual places.
    pub fn new(roots: &[PathBuf]) -> Self {
        Self { roots: roots.to_vec(), folders: OnceLock::new() }
    }

    /// Every distinct copy of a tool.
    pub fn find(&self, tool: &str) -> Vec<PathBuf> {
        let is_program =
            |path: &PathBuf| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
        let mut seen = HashSet::new();
        let folders = self.folders.get_or_init(|| {
            let roots = if self.roots.is_empty() { usual_places() } else { self.roots.clone() };
            // A tool may be started in another folder.
            let roots = roots.into_iter().filter_map(|root| std::path::absolute(root).ok());
            roots.flat_map(|root| [root.join("bin"), root]).collect()
        });
        // Triton ships a second ptxas, of a later release, under a name of its own.
        let names = [Some(tool), (tool == "ptxas").then_some("ptxas-blackwell")];
        let paths = folders.iter().flat_map(|it| names.iter().flatten().map(|name| it.join(name)));
        let copies = paths.filter(is_program);
        copies.filter(|path| seen.insert(path.canonicalize().ok())).collect()
    }
}

/// Where this process's environment and the usual installers put CUDA's tools.
pub fn usual_places() -> Vec<PathBuf> {
    let variable =
        |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let on_path = absolute_entries("PATH");
    let mut places = on_path.clone();
    // A tool that is linked onto PATH has the rest of its toolkit beside its real self.
    let links = on_path
        .iter()
        .flat_map(|folder| ["cuobjdump", "nvcc", "cuda-gdb"].map(|tool| folder.join(tool)));
    places.extend(links.filter_map(|link| Some(link.canonicalize().ok()?.parent()?.to_owned())));
    places.extend(
        ["NVDISASM_PATH", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]
            .into_iter()
            .filter_map(variable),
    );
    for parent in ["/usr/local", "/opt", "/usr/lib"] {
        places.extend(children(Path::new(parent), "cuda"));
    }
    let hpc_releases = children(Path::new("/opt/nvidia/hpc_sdk"), "Linux_")
        .into_iter()
        .flat_map(|sdk| children(&sdk, "2"));
    places.extend(hpc_releases.map(|release| release.join("cuda")));

    let pythons = on_path
        .iter()
        .filter(|folder| folder.join("python3").exists())
        .filter_map(|bin| bin.parent());
    let prefixes = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable);
    let prefixes = prefixes
        .chain(pythons.map(Path::to_owned))
        .chain(variable("HOME").map(|home| home.join(".local")))
        .chain(["/usr/local".into()]);
    let installed = prefixes
        .flat_map(|prefix| children(&prefix.join("lib"), "python3"))
        .flat_map(|python| [python.join("site-packages"), python.join("dist-packages")]);
    for packages in absolute_entries("PYTHONPATH").into_iter().chain(installed) {
        places.extend(children(&packages.join("nvidia"), "cu"));
        places.push(packages.join("triton/backends/nvidia"));
    }
    let tritons = ["TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH"].map(absolute_entries);
    places.extend(tritons.iter().flatten().filter_map(|ptxas| ptxas.parent().map(Path::to_owned)));
    let mut seen = HashSet::new();
    places.retain(|place| seen.insert(place.clone()) && place.is_dir());
    places
}

/// A relative entry would run whatever lies in the folder of a stranger's bug report.
fn absolute_entries(variable: &str) -> Vec<PathBuf> {
    let entries = env::var_os(variable).unwrap_or_default();
    env::split_paths(&entries).filter(|path| path.is_absolute()).collect()
}

/// Newest first, going by name.
fn children(parent: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = parent.read_dir().into_iter().flatten().flatten();
    let named =
        entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
    let mut paths: Vec<_> = named.map(|entry| entry.path()).collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

/// The first number pair after `release `, as in ptxas's banner.
pub fn parse_release(banner: &str) -> Option<(u32, u32)> {
    let (_, after) = banner.split_once("release ").or_else(|| banner.split_once("cuda-gdb "))?;
    let mut numbers = after.split(['.', ',', '\n']);
    Some((numbers.next()?.parse().ok()?, numbers.next()?.trim().parse().ok()?))
}

/// A tool's CUDA release, such as `(12, 9)`.
pub fn release_of(tool: &Path, cache: &Cache) -> Option<(u32, u32)> {
    parse_release(&version_of(tool, cache)?)
}

/// The line of its banner that has its release and build.
pub fn version_of(tool: &Path, cache: &Cache) -> Option<String> {
    let key = ("version", FileStamp::at(tool)?);
    cache.get(&key).or_else(|| {
        let banner =
            process::run(Command::new(tool).arg("--version"), None, Duration::from_secs(10));
        let line = banner.ok()?.stdout.lines().rfind(|it| parse_release(it).is_some())?.to_owned();
        cache.put(&key, &line);
        Some(line)
    })
}
