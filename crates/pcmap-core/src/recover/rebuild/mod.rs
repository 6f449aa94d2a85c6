//! Makes a twin with the user's own compile command, in a temporary folder.
//!
//! [`project`] finds the commands, [`units`] ranks their sources, and [`compile`] builds one.

mod clang;
mod command;
mod compile;
mod dry_run;
mod flags;
mod log;
mod project;
mod shell;
mod units;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use self::project::Project;
use self::units::{Evidence, Unit};
use super::Context;
use crate::binary::{Binary, FunctionRef};
use crate::function::Function;
use crate::io::stamp::FileStamp;
use crate::memo::Memo;
use crate::notes::RebuildFailure;
use crate::store::Store;

/// With no sign of which unit defines a function, no more than these are built to find out.
const MOST_UNITS: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Rebuilder {
    units: OnceLock<Result<Vec<Unit>, RebuildFailure>>,
    /// By the units' indexes, the architecture options and the wanted release.
    built: Memo<BuildKey, Result<Arc<Store>, RebuildFailure>>,
}

type BuildKey = (Vec<usize>, Vec<String>, Option<(u32, u32)>);

fn given<'a>(context: &Context<'a>) -> (&'a str, PathBuf) {
    let folder = context.options.locate(".");
    let folder = std::path::absolute(&folder).unwrap_or(folder);
    (context.options.rebuild.as_deref().unwrap_or_default(), folder)
}

fn cache_key(target: &Function, context: &Context<'_>) -> impl serde::Serialize {
    let (text, folder) = given(context);
    let files = Project::of(text, &folder).map(|project| project.files()).unwrap_or_default();
    let stamps: Vec<_> = files.iter().map(|path| FileStamp::at(path)).collect();
    let function = (target.image.id.clone(), target.name.clone());
    ("rebuilt twin", function, text.to_owned(), folder, stamps, context.options.source_map.clone())
}

impl Rebuilder {
    pub fn memory(&self) -> u64 {
        self.built.sum(|built| built.as_ref().map_or(0, |built| built.memory()))
    }

    /// Keeps what a rebuild gave `target`: `twin` has the tables, and the notes that came with them.
    pub fn remember(&self, target: &Function, twin: Function, context: &Context<'_>) {
        let Some(table) = &twin.source else { return };
        // A table's times are in whole seconds, which could miss an edit.
        let stamps = table.files.iter().map(|file| {
            let now = Path::new(&file.path).metadata().ok()?;
            // A file that only the PTX names has no size.
            let is_as_built = file.size == 0
                || file.size == now.len() && file.modified == now.mtime().cast_unsigned();
            Some(FileStamp::of(&now)).filter(|stamp| is_as_built && stamp.is_settled())
        });
        if let Some(stamps) = stamps.collect::<Option<Vec<_>>>() {
            context.cache.put(&cache_key(target, context), &(twin, stamps));
        }
    }

    /// The twin of an earlier run, if its sources are untouched.
    pub fn recall(&self, target: &Function, context: &Context<'_>) -> Option<Function> {
        let (function, stamps): (Function, Vec<FileStamp>) =
            context.cache.get(&cache_key(target, context))?;
        let table = function.source.as_ref()?;
        let now = table.files.iter().map(|file| FileStamp::at(file.path.as_ref()));
        now.eq(stamps.into_iter().map(Some)).then_some(function)
    }

    /// Builds the likeliest units. `is_exact` takes each build, and says if it has the same code.
    pub fn try_builds(
        &self,
        (binary, wanted): (&Binary, &FunctionRef),
        key: &str,
        context: &Context<'_>,
        mut is_exact: impl FnMut(Arc<Store>) -> bool,
    ) -> Result<(), RebuildFailure> {
        let read = || {
            let (text, folder) = given(context);
            let project = Project::of(text, &folder)?;
            project.files().iter().for_each(|path| context.watched.watch(path));
            project.units(context)
        };
        let units = self.units.get_or_init(read).as_ref().map_err(RebuildFailure::clone)?;
        let stem = binary.unit_of(wanted);
        let evidence = |unit: &Unit| unit.evidence((wanted, key), stem.as_deref(), context.cache);
        // Another program of the project may have a copy of the kernel, with the same code.
        let is_named = units.iter().any(|unit| unit.has_stem(stem.as_deref()));
        let candidates =
            units.iter().zip(0..).filter(|(unit, _)| !is_named || unit.has_stem(stem.as_deref()));
        let mut ranked: Vec<(Evidence, usize)> =
            candidates.map(|(unit, index)| (evidence(unit), index)).collect();
        ranked.sort_unstable();

        let (mut defined_at, mut failure, mut has_failed_likely) = (None, None, false);
        for &(evidence, index) in ranked.iter().take(MOST_UNITS) {
            // Several units may define the same code at other lines, so all with equal evidence are built.
            let is_a_guess = evidence >= Evidence::None;
            let is_outranked = |best| best < evidence && evidence != Evidence::Unbuilt;
            if defined_at.is_some_and(|best| is_outranked(best) || is_a_guess)
                || is_a_guess && has_failed_likely
            {
                continue;
            }
            for architectures in compile::architecture_choices(&units[index], wanted.image.arch) {
                let together = linked_with(units, index);
                let make = || {
                    compile::twin(units, &together, &architectures, wanted, context).map(Arc::new)
                };
                let job = (together.clone(), architectures.clone(), wanted.recipe.release);
                match self.built.get_or_make(job, 1, make) {
                    Ok(built) if is_exact(built.clone()) => {
                        defined_at = Some(evidence);
                        break;
                    }
                    Ok(built) if built.builds(key, |_| true, context.cache).is_empty() => break,
                    Ok(_) => defined_at = Some(evidence),
                    Err(error) => {
                        failure.get_or_insert(error);
                        has_failed_likely |= !is_a_guess;
                        break;
                    }
                }
            }
        }
        match failure {
            _ if defined_at.is_some() => Ok(()),
            Some(error) => Err(error),
            None if ranked.len() > MOST_UNITS => Err(command::invalid(format!(
                "the function is in none of the {MOST_UNITS} likeliest of {} units; give the command of its own unit",
                ranked.len()
            )).into()),
            None => Ok(()),
        }
    }
}

/// With `-dlto`, a function's code depends on every unit of the device link.
fn linked_with(units: &[Unit], index: usize) -> Vec<usize> {
    let is_linked =
        |unit: &Unit| unit.flags.is_link_time_optimized() && unit.target() == units[index].target();
    if !is_linked(&units[index]) {
        return vec![index];
    }
    (0..units.len()).filter(|&other| is_linked(&units[other])).collect()
}
