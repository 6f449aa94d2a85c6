//! Lines for code that has none of its own. [`search`] tries each source of lines, best first.

pub mod align;
mod conflict;
mod provenance;
mod ptx_modules;
mod ptxas_options;
mod reassemble;
mod rebuild;
mod search;
mod translation_unit;

pub(crate) use conflict::Conflict;
pub(crate) use search::Recovery;

use crate::Options;
use crate::io::cache::Cache;
use crate::io::stamp::Watched;
use crate::io::toolkit::Toolkits;
use crate::sources::Sources;

/// The files that say how a folder is built, in the order that they are tried.
const BUILD_FILES: [&str; 5] =
    ["compile_commands.json", "build.ninja", "GNUmakefile", "makefile", "Makefile"];

/// What recovery may use.
#[derive(Debug)]
pub(crate) struct Context<'a> {
    pub options: &'a Options,
    pub cache: &'a Cache,
    /// `None` under `no_tools`.
    pub toolkits: Option<&'a Toolkits>,
    pub sources: &'a Sources,
    pub watched: &'a Watched,
    /// Whether PTX may be parsed and assembled: not for each of very many functions.
    pub may_reassemble: bool,
}
