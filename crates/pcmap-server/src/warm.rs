//! Answers requests from binaries that are kept open, within a memory budget.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pcmap_core::internal::{BinaryExt, ErrorExt, FileStamp, Memo, ResolverExt, WholeFunctions};
use pcmap_core::{Binary, Error, ErrorKind, Options, Resolver};

use crate::protocol::{Disassembly, Failure, Outcome, Request, Subject, encode};

/// Each holds a file open.
const MOST_KEPT: usize = 64;
/// A reply is built whole before it is sent.
const MOST_INSTRUCTIONS: usize = 200_000;

#[derive(Debug)]
pub struct Warm {
    /// Weighed in bytes.
    kept: Memo<Key, Kept>,
}

type Key = (PathBuf, Options);

#[derive(Clone, Debug)]
struct Kept {
    binary: Arc<Binary>,
    /// It is dropped with the binary, and so are the functions that it remembers.
    resolver: Arc<Resolver>,
}

impl Warm {
    pub fn new(budget: u64) -> Self {
        Self { kept: Memo::new(budget).at_most(MOST_KEPT) }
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
                let functions = WholeFunctions { resolver, binary, query: &subject.query };
                let notes = functions.locate(|more| {
                    locations.extend(more);
                    if locations.len() <= MOST_INSTRUCTIONS {
                        return Ok(());
                    }
                    let message = format!(
                        "a reply holds at most {MOST_INSTRUCTIONS} instructions; narrow it with \
                         `kernel` and `arch`"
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
                let memory = kept.binary.memory() + kept.resolver.memory();
                self.kept.insert(key, kept, memory);
                return outcome;
            }
        }
        Err(Error::damaged(format!("{} keeps changing while it is read", key.0.display())).into())
    }

    fn current(&self, key: &Key) -> Result<Kept, Failure> {
        let (binary, resolver) = match self.kept.get(key) {
            Some(old) if old.binary.is_current() => {
                (old.binary, Some(old.resolver).filter(|resolver| resolver.is_current()))
            }
            _ => {
                self.kept.remove(key);
                (Arc::new(Binary::open(&key.0)?), None)
            }
        };
        let resolver = resolver.unwrap_or_else(|| Arc::new(Resolver::new(key.1.clone())));
        Ok(Kept { binary, resolver })
    }

    /// Closes the files that have changed or gone, such as the images of a debugger that has quit.
    pub(crate) fn drop_outdated(&self) {
        for (key, binary) in self.kept.map(|key, kept| (key.clone(), kept.binary.clone())) {
            if !binary.is_current() {
                self.kept.remove(&key);
            }
        }
    }

    pub(crate) fn memory(&self) -> u64 {
        self.kept.weight()
    }

    /// Most recently used first.
    pub(crate) fn binaries(&self) -> Vec<PathBuf> {
        let mut paths = self.kept.map(|(path, _), _| path.clone());
        // One binary is kept once for each set of options.
        let mut seen = HashSet::new();
        paths.retain(|path| seen.insert(path.clone()));
        paths
    }
}

/// The daemon's own folder means nothing to a client, so no path may depend on it.
fn absolute_binary(Subject { binary, options, .. }: &Subject) -> Result<PathBuf, Failure> {
    let folder = options.working_folder.as_deref().unwrap_or(Path::new(""));
    let sources = options.source_map.iter().map(|(_, new)| new);
    let caches = options.jit_caches.iter().map(|cache| &cache.folder);
    let mut paths = [binary].into_iter().chain(&options.with).chain(&options.cuda).chain(caches);
    let is_adrift = |path: &&PathBuf| folder.join(path).is_relative();
    let adrift = paths.find(is_adrift).or_else(|| sources.chain(&options.cache).find(is_adrift));
    let what = match adrift {
        Some(path) => format!("the relative path `{}`", path.display()),
        None if options.rebuild.is_some() && folder.is_relative() => "`rebuild`".to_owned(),
        None => return Ok(folder.join(binary)),
    };
    Err(Failure::bad_request(format!("{what} needs an absolute `options.working_folder`")))
}
