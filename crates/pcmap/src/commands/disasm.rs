//! `pcmap disasm`: source, PTX and SASS side by side.

use std::path::PathBuf;

use pcmap_core::internal::{Disassembly, WholeFunctions};
use pcmap_core::{Binary, Resolver};

use crate::args::{NarrowArgs, OutputArgs, ResolverArgs};
use crate::output::{Output, Status};
use crate::{interrupt, render};

const EXAMPLES: &str = "\
Examples:
  pcmap disasm ./solver --kernel relax --arch sm_90
  pcmap disasm ./solver --kernel relax --color always | less -RS
  pcmap disasm solver.cubin --json --no-tools";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An executable, library, object, archive, fatbin, cubin or GPU core dump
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
    let resolver = Resolver::new(args.resolver.options()?);
    let mut output = Output::new(&args.output);
    let mut has_printed = false;
    let (query, screen) = (args.narrow.query(), output.screen);
    let functions = WholeFunctions { resolver: &resolver, binary: &binary, query: &query };
    let notes = if output.is_json {
        functions.locate(|locations| {
            locations.iter().try_for_each(|location| output.json(location))?;
            has_printed = true;
            anyhow::Ok(output.flush()?)
        })?
    } else {
        let render = |function: &Disassembly| render::disassembly(function, None, screen);
        functions.render(render, |text| {
            output.text(if std::mem::replace(&mut has_printed, true) { "\n" } else { "" })?;
            output.text(&text)?;
            anyhow::Ok(output.flush()?)
        })?
    };
    output.warn(&notes)?;
    Ok(Status::of(has_printed, &notes))
}
