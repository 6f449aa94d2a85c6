//! `pcmap list`: what is in this binary?

use std::path::PathBuf;

use pcmap_core::internal::ResolverExt;
use pcmap_core::{Binary, Resolver};

use crate::args::{NarrowArgs, OutputArgs, ResolverArgs};
use crate::output::{Output, Status};
use crate::{interrupt, render};

const EXAMPLES: &str = "\
Examples:
  pcmap list ./solver
  pcmap list libnccl.so --arch sm_90 --kernel AllReduce
  pcmap list libcublasLt.so --deep --json";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An executable, library, object, archive, fatbin, cubin, PTX file, SASS listing, GPU core dump or folder
    binary: PathBuf,
    #[command(flatten)]
    narrow: NarrowArgs,
    #[command(flatten)]
    resolver: ResolverArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    interrupt::clean_up_on_signals();
    let binary = Binary::open(&args.binary)?;
    let listing = Resolver::new(args.resolver.options()?).list(&binary, &args.narrow.query())?;
    let mut output = Output::new(&args.output);
    if output.is_json {
        output.json(&listing)?;
    } else {
        output.text(&render::listing(&listing, output.screen))?;
    }
    output.flush()?;
    output.warn(&listing.notes)?;
    Ok(Status::of(!listing.images.is_empty(), &listing.notes))
}
