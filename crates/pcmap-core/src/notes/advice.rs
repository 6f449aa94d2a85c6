//! What a user can do about a note. Each front end words that in terms of its own flags or commands.

use std::path::Path;

use super::provenance::{Producer, Provenance};
use crate::Arch;

/// The next thing to try.
#[derive(Clone, Copy, Debug)]
pub enum Remedy<'a> {
    /// List this binary, to see all its functions' names.
    ListNames(&'a Path),
    /// List it, to see what can be read of it.
    ListContents(&'a Path),
    /// List it, hidden images included, to see their ids.
    ListImages(&'a Path),
    NameKernel,
    TryArch(Arch),
    /// Ask for one of the architectures that the note names.
    ChooseArch,
    GiveBase,
    /// Build with `-lineinfo`, or add such a build.
    AddLineinfoBuild,
    /// The same for one function, in the way of the compiler that made it.
    BuildTwin(&'a Provenance),
    /// Add a build whose code is identical, or rebuild.
    AddIdenticalTwin(&'a Provenance),
    /// Add the PTX that nvcc kept, for PTX lines.
    AddPtx,
    /// Add the PTX or rebuild, for the callers in its `.loc` lines.
    AddPtxOrRebuild,
    /// Of several twins, keep only the one that was built from today's sources.
    KeepOneTwin,
    /// Ask about the object or program in place of its cubin, or rebuild.
    GiveHostFile,
    MapSources,
    NameToolkit,
    AllowMoreTime,
}

/// A part of the query or options that a note speaks of.
#[derive(Clone, Copy, Debug)]
pub enum Setting {
    Kernel,
    Base,
    With,
    Rebuild,
    NoTools,
}

/// A front end's own words. The default names the fields of the Rust API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(
    unpredictable_function_pointer_comparisons,
    reason = "at worst a daemon keeps two resolvers"
)]
pub struct Wording {
    pub name: fn(Setting) -> &'static str,
    /// With no full stop, since a note may go on after it.
    pub advice: fn(Remedy<'_>) -> String,
}

impl Default for Wording {
    fn default() -> Self {
        Self { name, advice }
    }
}

fn name(setting: Setting) -> &'static str {
    match setting {
        Setting::Kernel => "Query::kernel",
        Setting::Base => "Query::base",
        Setting::With => "Options::with",
        Setting::Rebuild => "Options::rebuild",
        Setting::NoTools => "Options::no_tools",
    }
}

fn advice(remedy: Remedy<'_>) -> String {
    use Remedy::*;
    let advice = match remedy {
        ListNames(_) | ListContents(_) | ListImages(_) => "A wider query shows what there is",
        NameKernel => "Narrow it with `Query::kernel`",
        TryArch(_) => "set `Query::arch` to that",
        ChooseArch => "Set `Query::arch` to one of those",
        GiveBase => "Or set `Query::base` to the kernel's load address",
        BuildTwin(made) | AddIdenticalTwin(made) if made.is_made_at_run_time() => {
            return made.how_to_run_with_lines("`Options::with`");
        }
        BuildTwin(made) | AddIdenticalTwin(made) if made.producer == Some(Producer::Clang) => {
            "For exact lines, add a `-gline-tables-only` build to `Options::with`, or set \
             `Options::rebuild`"
        }
        AddLineinfoBuild | BuildTwin(_) | AddIdenticalTwin(_) => {
            "For exact lines, add a `-lineinfo` build to `Options::with`, or set `Options::rebuild`"
        }
        AddPtx => "`Options::with` takes the PTX that `nvcc -keep` leaves",
        AddPtxOrRebuild => "This build's PTX in `Options::with`, or `Options::rebuild`, says more",
        KeepOneTwin => "Leave only the one built from your sources in `Options::with`",
        GiveHostFile => "Open the object or program in place of its cubin",
        MapSources => "`Options::source_map` says where the sources are now",
        NameToolkit => "`Options::cuda` names a toolkit",
        AllowMoreTime => "`Options::tool_timeout` allows more",
    };
    advice.to_owned()
}
