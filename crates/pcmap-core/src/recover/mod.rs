//! Lines for code that has none of its own. [`search`] tries the ways to them, best first.

pub mod align;
mod catalogue;
mod conflict;
mod ptx_modules;
mod ptx_text;
mod ptxas_options;
mod reassemble;
mod rebuild;
mod same_code;
mod search;
mod translation_unit;

pub(crate) use conflict::Conflict;
pub(crate) use search::Recovery;

use crate::Options;
use crate::function::Function;
use crate::io::cache::Cache;
use crate::io::stamp::Watched;
use crate::io::toolkit::Toolkits;
use crate::progress::{self, Task};
use crate::sources::Sources;

/// Another build of a function, with line tables.
#[derive(Clone, Debug)]
struct Twin {
    /// Its PTX table's `file` names the text outside the twin's binary too.
    function: Function,
    /// How answers name it.
    origin: String,
    /// Of the toolkit that made it, if known.
    release: Option<(u32, u32)>,
}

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

impl Context<'_> {
    fn announce(&self, task: Task<'_>) {
        drop(progress::start(self.options.show_progress, task));
    }
}
