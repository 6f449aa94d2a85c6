//! Which files of a JIT cache define which functions.
//!
//! It is kept in the disk cache, so each file is read once. A later run lists only the folders that
//! have changed. It yields candidates, so being out of date can lose a line and not give a wrong one.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::binary::{Binary, EntryId, FunctionRef};
use crate::formats::container::{Format, ImageKind, Tier};
use crate::io::cache::Cache;
use crate::io::stamp::{FileStamp, Watched};
use crate::progress::{self, Task};
use crate::store::ptx_text::{Outline, ptx_entries};
use crate::{Arch, ErrorKind, Options, Result, limits, names};

/// A cubin up to this size is read whole, so that its code can be told from its namesakes'.
const SMALL_CUBIN: u64 = 8 << 20;

/// A folder to index.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Tree {
    pub root: PathBuf,
    /// How many folders deep its builds lie. A variable may name a folder that holds much else.
    pub depth: u8,
    pub is_triton: bool,
}

impl Tree {
    /// Its entries lie in the root, or in a folder for each device or rank.
    pub fn of_triton(root: PathBuf) -> Self {
        Self { root, depth: 2, is_triton: true }
    }
}

#[derive(Debug)]
pub(super) struct Index {
    root: PathBuf,
    top: Folder,
    /// Of every definition, since most functions are in no cache.
    names: HashSet<u64>,
    files: u64,
}

/// A file that may hold a function.
#[derive(Debug)]
pub(super) struct Candidate {
    pub path: PathBuf,
    pub written: SystemTime,
    /// Equal for the copies of a small cubin.
    pub image: Option<u64>,
    /// It has the function only as PTX.
    pub is_ptx: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Folder {
    name: String,
    /// When it was listed. `None` if it must be listed again.
    stamp: Option<u64>,
    /// Triton writes that last, and then leaves the entry as it is.
    has_group_file: bool,
    /// Such an entry needs no look while the folder around it is unchanged.
    is_finished: bool,
    files: Vec<File>,
    folders: Vec<Folder>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct File {
    name: String,
    /// When it was read. `None` if it must be read again.
    stamp: Option<u64>,
    written: Option<SystemTime>,
    definitions: Vec<Definition>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Definition {
    /// The hash of its twin key.
    name: u64,
    arch: u32,
    form: Form,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Form {
    Ptx,
    /// In a library or a large cubin, of which only the names were read.
    Unread,
    Read {
        code: Option<u64>,
        image: u64,
    },
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = Xxh3::new();
    value.hash(&mut hasher);
    hasher.digest()
}

pub(super) fn image_hash(function: &FunctionRef) -> u64 {
    hash(function.identity())
}

/// `None` if a write might yet leave it the same.
fn stamp(metadata: &Metadata) -> Option<u64> {
    Some(FileStamp::of(metadata)).filter(FileStamp::is_settled).map(hash)
}

fn stamp_at(path: &Path) -> Option<u64> {
    stamp(&path.metadata().ok()?)
}

/// One pass over a tree.
struct Refresh<'a> {
    tree: &'a Tree,
    watched: &'a Watched,
    has_changed: AtomicBool,
}

impl Index {
    pub fn of(tree: &Tree, cache: &Cache, watched: &Watched, options: &Options) -> Self {
        let (key, root) = (("jit index", tree), tree.root.clone());
        watched.watch(&root);
        let mut top = Folder::default();
        if root.is_dir() {
            top = cache.get_large(&key).unwrap_or_default();
            let refresh = Refresh { tree, watched, has_changed: false.into() };
            refresh.folder(&mut top, &root, 0);
            let mut unread = Vec::new();
            top.unread(&root, &mut unread);
            let count_one = progress::start(options.show_progress, Task::ReadFiles(unread.len()));
            unread.into_par_iter().for_each(|(path, file)| {
                file.read(&path);
                refresh.has_changed.fetch_or(file.stamp.is_some(), Ordering::Relaxed);
                count_one();
            });
            if refresh.has_changed.into_inner() {
                cache.put_large(&key, &top);
            }
        }
        let (mut names, mut files) = (HashSet::new(), 0);
        top.visit(&mut Vec::new(), &mut |_, file| {
            names.extend(file.definitions.iter().map(|definition| definition.name));
            files += 1;
        });
        Self { root, top, names, files }
    }

    pub fn memory(&self) -> u64 {
        512 * self.files + 64 * self.names.len() as u64
    }

    /// The files that define this twin key, but for those whose code is known to differ.
    pub fn candidates(&self, key: &str, wanted: &FunctionRef) -> Vec<Candidate> {
        let (name, arch, mut found) = (hash(key), wanted.image.arch.number(), Vec::new());
        if !self.names.contains(&name) {
            return found;
        }
        self.top.visit(&mut Vec::new(), &mut |folders, file| {
            let alike = || file.definitions.iter().filter(|definition| definition.name == name);
            let cubin = alike().find(|it| it.arch == arch && !matches!(it.form, Form::Ptx));
            let ptx = || alike().find(|it| it.arch <= arch && matches!(it.form, Form::Ptx));
            let is_other = |code: Option<u64>| {
                code.zip(wanted.summary.code_hash).is_some_and(|(theirs, ours)| theirs != ours)
            };
            let (image, is_ptx) = match cubin.or_else(ptx).map(|definition| definition.form) {
                Some(Form::Read { code, image }) if !is_other(code) => (Some(image), false),
                Some(Form::Unread) => (None, false),
                Some(Form::Ptx) => (None, true),
                Some(Form::Read { .. }) | None => return,
            };
            let path = self.root.join(PathBuf::from_iter(folders)).join(&file.name);
            let written = file.written.unwrap_or(SystemTime::UNIX_EPOCH);
            found.push(Candidate { path, written, image, is_ptx });
        });
        found
    }
}

impl Refresh<'_> {
    fn folder(&self, folder: &mut Folder, path: &Path, depth: u8) {
        if !folder.is_finished {
            self.list_if_changed(folder, path, depth);
        }
        if !folder.is_finished {
            self.watched.watch(path);
            // It may have changed just before the watch began.
            self.list_if_changed(folder, path, depth);
        }
        // A library may be overwritten in place, and so may a damaged file.
        let may_change =
            |file: &&mut File| file.definitions.is_empty() || file.name.ends_with(".so");
        for file in folder.files.iter_mut().filter(|file| file.stamp.is_some()).filter(may_change) {
            file.check(path);
        }
        let below = |it: &mut Folder| self.folder(it, &path.join(&it.name), depth + 1);
        folder.folders.par_iter_mut().for_each(below);
    }

    fn list_if_changed(&self, folder: &mut Folder, path: &Path, depth: u8) {
        let now = stamp_at(path);
        if now.is_none() || now != folder.stamp {
            folder.stamp = now;
            self.list(folder, path, depth);
            self.has_changed.fetch_or(now.is_some(), Ordering::Relaxed);
        }
        folder.is_finished = depth > 0 && folder.stamp.is_some() && folder.has_group_file;
    }

    fn list(&self, folder: &mut Folder, path: &Path, depth: u8) {
        let (mut files, mut folders) = (HashSet::new(), Vec::new());
        let entries = path.read_dir().inspect_err(|_| folder.stamp = None).into_iter().flatten();
        for entry in entries.flatten().take(limits::FOLDER_FILES as usize) {
            let Ok(name) = entry.file_name().into_string() else { continue };
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files.insert(name);
            } else if depth < self.tree.depth {
                folders.push(name);
            }
        }
        folder.has_group_file = files.iter().any(|name| name.starts_with("__grp__"));
        let holds_code = |name: &&String| match name.rsplit_once('.') {
            Some((_, "cubin")) => true,
            Some((_, "so")) => !self.tree.is_triton,
            Some((stem, "ptx")) => !files.contains(&format!("{stem}.cubin")),
            _ => false,
        };
        let mut known: HashMap<_, _> =
            folder.files.drain(..).map(|it| (it.name.clone(), it)).collect();
        for name in files.iter().filter(holds_code) {
            let mut file = known.remove(name).unwrap_or_default();
            file.name.clone_from(name);
            file.check(path);
            folder.files.push(file);
        }
        let mut known: HashMap<_, _> =
            folder.folders.drain(..).map(|it| (it.name.clone(), it)).collect();
        for name in folders {
            // It may have been deleted and made again.
            let old = known.remove(&name).unwrap_or_default();
            folder.folders.push(Folder { name, is_finished: false, ..old });
        }
    }
}

impl Folder {
    fn unread<'a>(&'a mut self, path: &Path, found: &mut Vec<(PathBuf, &'a mut File)>) {
        let files = self.files.iter_mut().filter(|file| file.stamp.is_none());
        found.extend(files.map(|file| (path.join(&file.name), file)));
        for folder in &mut self.folders {
            folder.unread(&path.join(&folder.name), found);
        }
    }

    /// `see` gets each file, and the folders between the root and it.
    fn visit<'a>(&'a self, above: &mut Vec<&'a str>, see: &mut impl FnMut(&[&str], &File)) {
        self.files.iter().for_each(|file| see(above, file));
        for folder in &self.folders {
            above.push(&folder.name);
            folder.visit(above, see);
            above.pop();
        }
    }
}

impl File {
    fn check(&mut self, folder: &Path) {
        self.stamp.take_if(|known| stamp_at(&folder.join(&self.name)) != Some(*known));
    }

    fn read(&mut self, path: &Path) {
        self.definitions.clear();
        let Some(metadata) = path.metadata().ok().filter(Metadata::is_file) else { return };
        (self.stamp, self.written) = (stamp(&metadata), metadata.modified().ok());
        match definitions(path) {
            Ok(definitions) => self.definitions = definitions,
            // That may pass.
            Err(error) if error.kind() == ErrorKind::Io => self.stamp = None,
            Err(_) => {}
        }
    }
}

fn definitions(path: &Path) -> Result<Vec<Definition>> {
    let (binary, no_cache) = (Binary::open(path)?, Cache::default());
    if !matches!(binary.format(), Format::Cubin | Format::Cupy | Format::Ptx | Format::HostElf) {
        return Ok(Vec::new());
    }
    let define = |name: &str, arch: Arch, form| Definition {
        name: hash(&*names::twin_key(name)),
        arch: arch.number(),
        form,
    };
    if let [only] = &binary.contents(Tier::Ordinary)?.entries[..]
        && (only.kind, only.fatbin) == (ImageKind::Cubin, None)
        && only.payload.size() <= SMALL_CUBIN
    {
        let read = |function: &FunctionRef| {
            let form = Form::Read { code: function.summary.code_hash, image: image_hash(function) };
            define(&function.summary.name, only.arch, form)
        };
        let id = EntryId { tier: Tier::Ordinary, index: 0 };
        return Ok(binary.select_image(id)?.functions.iter().map(read).collect());
    }
    let mut found = Vec::new();
    for (id, names) in binary.names(Tier::Ordinary, None, &no_cache)?.iter() {
        let arch = binary.entry(*id)?.arch;
        found.extend(names.iter().flatten().map(|name| define(name, arch, Form::Unread)));
    }
    for (id, entry) in ptx_entries(&binary, Tier::Ordinary)? {
        let names = Outline::of(&binary, id, &no_cache).map(|outline| outline.names);
        found.extend(names.iter().flatten().map(|name| define(name, entry.arch, Form::Ptx)));
    }
    Ok(found)
}
