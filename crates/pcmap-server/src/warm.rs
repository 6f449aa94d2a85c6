//! Answers requests from binaries that are kept open, within a memory budget.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use pcmap_core::internal::FileStamp;
use pcmap_core::{Binary, Error, ErrorKind, Options, Resolver};

use crate::locked;
use crate::protocol::{Disassembly, Failure, Outcome, Request, Subject, encode};

/// Each holds a file open.
const MOST_KEPT: usize = 64;
/// A reply is built whole before it is sent.
const MOST_INSTRUCTIONS: usize = 200_000;

#[derive(Debug)]
pub struct Warm {
    budget: u64,
    /// Never locked while a file is touched, so that a slow one holds up no other.
    kept: Mutex<HashMap<Key, Kept>>,
}

type Key = (PathBuf, Options);

#[derive(Clone, Debug)]
struct Kept {
    binary: Arc<Binary>,
    /// It is dropped with the binary, and so are the functions that it remembers.
    resolver: Arc<Resolver>,
    memory: u64,
    used: Instant,
}

impl Warm {
    pub fn new(budget: u64) -> Self {
        Self { budget, kept: Mutex::default() }
    }

    pub fn answer(&self, request: &Request) -> Outcome {
        match request {
            Request::Map { pc, subject } => self.with(subject, |binary, resolver| {
                encode(&resolver.map(binary, pc, &subject.query)?)
            }),
            Request::List(subject) => self
                .with(subject, |binary, resolver| encode(&resolver.list(binary, &subject.query)?)),
            Request::Disasm(subject) => self.with(subject, |binary, resolver| {
                let mut locations = Vec::new();
                let notes = resolver.disassemble(binary, &subject.query, |more| {
                    locations.extend(more);
                    if locations.len() <= MOST_INSTRUCTIONS {
                        return Ok(());
                    }
                    let message = format!(
                        "a reply holds at most {MOST_INSTRUCTIONS} instructions; narrow it with `kernel` and `arch`"
                    );
                    Err(Error::new(ErrorKind::Limit, message))
                })?;
                encode(&Disassembly { locations, notes })
            }),
            Request::Status | Request::Stop => Err(Failure::bad_request("no binary is named")),
        }
    }

    fn with(&self, subject: &Subject, work: impl Fn(&Binary, &Resolver) -> Outcome) -> Outcome {
        let key = (absolute_binary(subject)?, subject.options.clone());
        // A linker that writes during the request could leave it with parts of two builds.
        for _ in 0..3 {
            let stamp = FileStamp::at(&key.0);
            let kept = self.current(&key)?;
            let outcome = work(&kept.binary, &kept.resolver);
            if FileStamp::at(&key.0) == stamp {
                self.keep(key, kept);
                return outcome;
            }
        }
        Err(Error::damaged(format!("{} keeps changing while it is read", key.0.display())).into())
    }

    fn current(&self, key: &Key) -> Result<Kept, Failure> {
        let old = locked(&self.kept).get(key).cloned();
        let (binary, resolver) = match old {
            Some(old) if old.binary.is_current() => {
                (old.binary, Some(old.resolver).filter(|resolver| resolver.is_current()))
            }
            _ => {
                let _closed_after_unlocking = locked(&self.kept).remove(key);
                (Arc::new(Binary::open(&key.0)?), None)
            }
        };
        let resolver = resolver.unwrap_or_else(|| Arc::new(Resolver::new(key.1.clone())));
        Ok(Kept { binary, resolver, memory: 0, used: Instant::now() })
    }

    /// The latest stays whatever its size: it is the one that is being debugged.
    fn keep(&self, key: Key, mut latest: Kept) {
        latest.memory = latest.binary.memory() + latest.resolver.memory();
        latest.used = Instant::now();
        let mut freed_after_unlocking = Vec::new();
        let mut kept = locked(&self.kept);
        freed_after_unlocking.extend(kept.insert(key, latest));
        while kept.len() > MOST_KEPT || kept.len() > 1 && memory_of(&kept) > self.budget {
            let oldest = kept.iter().min_by_key(|(_, kept)| kept.used).map(|(key, _)| key.clone());
            freed_after_unlocking.extend(oldest.and_then(|key| kept.remove(&key)));
        }
    }

    /// Closes the files that have changed or gone, such as the images of a debugger that has quit.
    pub(crate) fn drop_outdated(&self) {
        let all = locked(&self.kept).clone();
        for (key, _) in all.iter().filter(|(_, kept)| !kept.binary.is_current()) {
            locked(&self.kept).remove(key);
        }
    }

    pub(crate) fn budget(&self) -> u64 {
        self.budget
    }

    pub(crate) fn memory(&self) -> u64 {
        memory_of(&locked(&self.kept))
    }

    /// Most recently used first.
    pub(crate) fn binaries(&self) -> Vec<PathBuf> {
        let mut all: Vec<_> =
            locked(&self.kept).iter().map(|((path, _), kept)| (kept.used, path.clone())).collect();
        all.sort_by(|a, b| b.cmp(a));
        // One binary is kept once for each set of options.
        let mut seen = HashSet::new();
        all.into_iter().map(|(_, path)| path).filter(|path| seen.insert(path.clone())).collect()
    }
}

fn memory_of(kept: &HashMap<Key, Kept>) -> u64 {
    kept.values().map(|kept| kept.memory).sum()
}

/// The daemon's own folder means nothing to a client, so no path may depend on it.
fn absolute_binary(Subject { binary, options, .. }: &Subject) -> Result<PathBuf, Failure> {
    let folder = options.working_folder.as_deref().unwrap_or(Path::new(""));
    let sources = options.source_map.iter().map(|(_, new)| new);
    let mut paths = [binary].into_iter().chain(&options.with).chain(&options.cuda);
    let is_adrift = |path: &&PathBuf| folder.join(path).is_relative();
    let adrift = paths.find(is_adrift).or_else(|| sources.chain(&options.cache).find(is_adrift));
    let what = match adrift {
        Some(path) => format!("the relative path `{}`", path.display()),
        None if options.rebuild.is_some() && folder.is_relative() => "`rebuild`".to_owned(),
        None => return Ok(folder.join(binary)),
    };
    Err(Failure::bad_request(format!("{what} needs an absolute `options.working_folder`")))
}
