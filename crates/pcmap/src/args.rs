//! The flags that several commands share, and how they become settings.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use pcmap_core::internal::{parse_hex, set_wording};
use pcmap_core::{Arch, Options, Query, VirtualPc};

use crate::render::wording::COMMAND_LINE;

#[derive(Debug, Args)]
#[command(next_help_heading = "Narrowing")]
pub struct NarrowArgs {
    /// A kernel's name: mangled, demangled, plain, or a part of it. An exact match wins
    #[arg(long, short, value_name = "NAME")]
    pub kernel: Option<String>,
    /// Only this architecture, such as sm_90
    #[arg(long, short)]
    pub arch: Option<Arch>,
    /// Only the image with this id, as `pcmap list` shows it
    #[arg(long, value_name = "ID")]
    pub image: Option<String>,
    /// Also take the images that cuobjdump misses, even if the ordinary ones match
    #[arg(long)]
    pub deep: bool,
}

impl NarrowArgs {
    pub fn query(&self) -> Query {
        let mut query = Query::default();
        query.kernel.clone_from(&self.kernel);
        query.arch = self.arch;
        query.image.clone_from(&self.image);
        query.deep = self.deep;
        query
    }
}

pub fn parse_address(text: &str) -> anyhow::Result<VirtualPc> {
    parse_hex(text.trim()).map(VirtualPc).context("write it in hex, as in 0x7f3a5d2b6a00")
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Lines and tools")]
pub struct ResolverArgs {
    /// A -lineinfo build, -keep folder, PTX or build tree that may know this code. Repeatable;
    /// PCMAP_PATH lists more
    #[arg(long, value_name = "PATH")]
    pub with: Vec<PathBuf>,
    /// Make a -lineinfo twin, outside your tree, from what built the code: a command of make, ninja,
    /// cmake --build, nvcc or clang, a build folder, a compile_commands.json or a build log
    #[arg(long, value_name = "CMD_OR_PATH")]
    pub rebuild: Option<String>,
    /// Do not search the caches of Triton, TorchInductor, PyTorch's extensions, FlashInfer and CuPy
    #[arg(long)]
    pub no_jit_caches: bool,
    /// Where the sources are now. Repeatable
    #[arg(long, value_name = "OLD=NEW", value_parser = parse_source_map)]
    pub source_map: Vec<(PathBuf, PathBuf)>,
    /// A toolkit to use, in place of those that are discovered. Repeatable
    #[arg(long, value_name = "DIR")]
    pub cuda: Vec<PathBuf>,
    /// Start no other program
    #[arg(long, conflicts_with = "rebuild")]
    pub no_tools: bool,
    /// The time limit for each run of an NVIDIA tool
    #[arg(long, value_name = "SECONDS")]
    pub tool_timeout: Option<u32>,
    /// Neither read nor write the cache
    #[arg(long)]
    pub no_cache: bool,
}

fn parse_source_map(text: &str) -> anyhow::Result<(PathBuf, PathBuf)> {
    let (old, new) = text.split_once('=').context("write it as OLD=NEW, as in /build/src=./src")?;
    Ok((old.into(), new.into()))
}

pub fn require_existing(flag: &str, paths: &[PathBuf]) -> anyhow::Result<()> {
    for path in paths {
        path.metadata().with_context(|| format!("{flag} {}", path.display()))?;
    }
    Ok(())
}

impl ResolverArgs {
    pub fn options(&self) -> anyhow::Result<Options> {
        require_existing("--with", &self.with)?;
        require_existing("--cuda", &self.cuda)?;
        let mut options = Options::from_environment();
        options.with.splice(..0, self.with.iter().cloned());
        options.rebuild.clone_from(&self.rebuild);
        options.jit_caches.retain(|_| !self.no_jit_caches);
        options.source_map.clone_from(&self.source_map);
        options.cuda.clone_from(&self.cuda);
        options.no_tools = self.no_tools;
        options.show_progress = true;
        set_wording(&mut options, COMMAND_LINE);
        options.tool_timeout = self.tool_timeout;
        options.cache.take_if(|_| self.no_cache);
        Ok(options)
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Print JSON, one document a line
    #[arg(long)]
    pub json: bool,
    /// Shorten no name and cut no row, however wide
    #[arg(long)]
    pub full_names: bool,
    /// When to use colour
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    pub color: clap::ColorChoice,
}

impl OutputArgs {
    /// For commands that have no such flags.
    pub fn text() -> Self {
        Self { json: false, full_names: false, color: clap::ColorChoice::Auto }
    }
}
