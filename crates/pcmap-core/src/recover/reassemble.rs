//! Makes a twin by assembling PTX with `ptxas -lineinfo`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use super::Context;
use crate::binary::{Binary, EntryId};
use crate::formats::container::Tier;
use crate::function::Function;
use crate::io::cache::Cache;
use crate::io::cleanup::Scratch;
use crate::io::stamp::FileStamp;
use crate::io::toolkit::{self, process};
use crate::memo::Memo;
use crate::progress::{self, Task};
use crate::store::Twin;
use crate::store::compare::is_same_code;
use crate::store::ptx_text::PtxText;
use crate::{Error, ErrorKind, Result, names};

const PTXAS_SECONDS: u32 = 60;
/// From this size of PTX on, assembling one kernel alone is worth a try first.
const LARGE_PTX: u64 = 256 << 10;

#[derive(Clone, Debug)]
pub(super) struct Ptxas {
    path: PathBuf,
    pub release: (u32, u32),
}

#[derive(Debug, Default)]
pub(super) struct Reassembler {
    assemblers: OnceLock<Vec<Ptxas>>,
    /// By the hash of the PTX, the program and its arguments.
    cubins: Memo<(u128, PathBuf, Vec<String>), Result<Arc<Binary>>>,
}

impl Reassembler {
    pub fn memory(&self) -> u64 {
        self.cubins.sum(|cubin| cubin.as_ref().map_or(0, |cubin| cubin.memory()))
    }

    /// One of each build, the newest release first. Triton's may be another build of a toolkit's.
    pub fn assemblers(&self, context: &Context<'_>) -> &[Ptxas] {
        let Some(toolkits) = context.toolkits.filter(|_| context.may_reassemble) else {
            return &[];
        };
        self.assemblers.get_or_init(|| {
            let mut seen = HashSet::new();
            let with_release = |path: PathBuf| {
                let version = toolkit::version_of(&path, context.cache)?;
                let release = toolkit::parse_release(&version)?;
                seen.insert(version).then_some(Ptxas { release, path })
            };
            let mut all: Vec<_> =
                toolkits.find("ptxas").into_iter().filter_map(with_release).collect();
            all.sort_by_key(|ptxas| std::cmp::Reverse(ptxas.release));
            all
        })
    }

    /// The function as `ptxas` makes it from `text`, for the architecture of `target`.
    pub fn twin(
        &self,
        target: &Function,
        text: &PtxText,
        ptxas: &Ptxas,
        options: &[String],
        context: &Context<'_>,
    ) -> Result<Twin> {
        let mut arguments = vec![format!("--gpu-name={}", target.arch())];
        arguments.extend_from_slice(options);
        let alone = (target.is_kernel && text.entry.payload.size() > LARGE_PTX).then(|| {
            let entry = format!("--entry={}", text.function);
            self.function(text, ptxas, [&arguments[..], &[entry]].concat(), context)
        });
        // Assembled alone, a kernel may get other constant offsets, so a near miss is done again
        // with the whole module.
        let might_match = |made: &Function| made.size() == target.size();
        let mut function = match alone.transpose()? {
            Some(made) if is_same_code(target, &made) || !might_match(&made) => made,
            _ => self.function(text, ptxas, arguments, context)?,
        };
        if let Some(table) = &mut function.ptx {
            table.file.clone_from(&text.file);
        }
        // ptxas records the sources as they are now, not as they were when the PTX was made.
        if let Some(table) = &mut function.source {
            table.date_by(text.written);
        }
        let (major, minor) = ptxas.release;
        Ok(Twin {
            function,
            origin: format!("{} under ptxas {major}.{minor}", text.file),
            release: Some(ptxas.release),
        })
    }

    fn function(
        &self,
        text: &PtxText,
        ptxas: &Ptxas,
        arguments: Vec<String>,
        context: &Context<'_>,
    ) -> Result<Function> {
        let limit = context.options.time_limit(PTXAS_SECONDS);
        let key =
            ("reassembled", text.hash, FileStamp::at(&ptxas.path), &arguments, &text.function);
        // Running out of time is remembered too, or every query would wait as long again.
        let timeout_key = (key, limit);
        if let Some(function) = context.cache.get(&key) {
            return Ok(function);
        } else if let Some(error) = context.cache.get::<Error>(&timeout_key) {
            return Err(error);
        }
        let run = || {
            let task = match text.is_unproved {
                true => Task::TryCachedPtx,
                false => Task::Assemble { file: &text.file, release: ptxas.release },
            };
            let _shown = progress::start(context.options.show_progress, task);
            assemble(text, &ptxas.path, &arguments, limit).map(Arc::new)
        };
        let job = (text.hash, ptxas.path.clone(), arguments.clone());
        let cubin = self.cubins.get_or_make(job, 1, run);
        let cubin = cubin.inspect_err(|error| {
            if error.kind() == ErrorKind::Timeout {
                context.cache.put(&timeout_key, error);
            }
        })?;
        let (only, no_cache) = (EntryId { tier: Tier::Ordinary, index: 0 }, Cache::default());
        let Some(made) = cubin.functions_named(only, &text.function, &no_cache)?.pop() else {
            let name = names::plain_name(&text.function);
            return Err(Error::new(
                ErrorKind::Tool,
                format!("ptxas gave {name} no code of its own"),
            ));
        };
        let function = cubin.function(&made, &no_cache)?;
        context.cache.put(&key, &function);
        Ok(function)
    }
}

fn assemble(
    text: &PtxText,
    ptxas: &Path,
    arguments: &[String],
    limit: std::time::Duration,
) -> Result<Binary> {
    let scratch = Scratch::new()?;
    let bytes = text.entry.payload.bytes()?;
    let input = scratch.path().join("twin.ptx");
    let without_padding = &bytes[..memchr::memchr(0, &bytes).unwrap_or(bytes.len())];
    std::fs::write(&input, without_padding).map_err(|cause| Error::io(input.display(), &cause))?;
    let mut command = Command::new(ptxas);
    command.current_dir(scratch.path()).env("TMPDIR", scratch.path());
    command.args(arguments).args(["-lineinfo", "twin.ptx", "-o", "twin.cubin"]);
    process::run(&mut command, None, limit)?;
    Binary::open(scratch.path().join("twin.cubin"))
}
