//! `pcmap cache`: show or clear the cache.

use anyhow::Context;
use pcmap_core::internal::{Cache, cache};
use serde_json::json;

use crate::args::OutputArgs;
use crate::output::{Output, Status};
use crate::render::printable;

const EXAMPLES: &str = "\
The cache is PCMAP_CACHE_DIR, or else pcmap in the XDG cache folder. It only ever saves time.

Examples:
  pcmap cache
  pcmap cache clear";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Action {
    Show,
    Clear,
}

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What to do
    #[arg(default_value = "show")]
    action: Action,
    /// The same as `clear`
    #[arg(long)]
    clear: bool,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    let folder =
        cache::default_folder().context("there is no cache folder: set PCMAP_CACHE_DIR or HOME")?;
    let cache = Cache::new(Some(folder.clone()));
    if args.clear || args.action == Action::Clear {
        cache.clear()?;
    }
    let (folder, usage) = (folder.to_string_lossy(), cache.usage());
    let mut output = Output::new(&args.output);
    if output.is_json {
        output.json(&json!({"folder": folder, "entries": usage.entries, "bytes": usage.bytes, "limit": cache::SIZE_LIMIT}))?;
    } else {
        output.sentence(&format!("{}: {usage}", printable(&folder)))?;
    }
    output.flush()?;
    Ok(Status::Answered)
}
