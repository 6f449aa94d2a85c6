//! What a user can do about a note. Each front end words that in terms of its own flags or commands.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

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
    /// The same for one function: rebuild it with this toolkit, by a command much like `nvcc`.
    BuildTwin {
        release: Release,
        nvcc: &'a str,
    },
    /// Add a build whose code is identical, or rebuild.
    AddIdenticalTwin(Release),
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

/// The CUDA release that built some code, if it is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release(pub Option<(u32, u32)>);

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some((major, minor)) => write!(f, "CUDA {major}.{minor}"),
            None => f.write_str("its toolkit"),
        }
    }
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
        AddLineinfoBuild | BuildTwin { .. } | AddIdenticalTwin(_) => {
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
