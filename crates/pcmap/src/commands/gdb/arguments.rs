//! `pcmap-args`: the arguments of the launch in focus.

use anyhow::{Context, bail, ensure};
use pcmap_core::internal::names::demangle;
use pcmap_core::internal::{BinaryExt, Function};
use pcmap_hang::report::Argument;
use pcmap_logs::gdb_script::Facts;
use pcmap_server::gdb::{Locator, Session};

use super::reply::{Next, Reply};
use super::show::{self, TO_THE_GPU};
use crate::render::{Screen, arguments, paint};

pub fn of_focus(
    locator: &mut Locator,
    session: &Session,
    facts: &Facts,
    screen: Screen,
) -> anyhow::Result<Reply> {
    let kernel = kernel(locator, facts)?;
    let name = paint(screen.strong, &screen.after(20).name(&demangle(&kernel.name)));
    let Some((layout, last)) = kernel.arguments.as_ref().and_then(|it| Some((it, it.each.last()?)))
    else {
        return Ok(format!("{name} takes no arguments.\n").into());
    };
    let memory = match (session.dump(facts), &facts.parameters) {
        (Some(dump), _) => {
            let (dump, focus) = (dump.dump()?, facts.focus.context("gdb named no launch")?);
            let grid = dump.grids.iter().find(|grid| {
                (dump.devices[grid.device].id, Some(grid.id)) == (focus.device, focus.grid)
            });
            let memory = grid.and_then(|grid| dump.parameters(grid)).filter(|it| !it.is_empty());
            memory.context("the dump does not hold this launch's arguments.")?
        }
        (None, Some(memory)) => memory.clone(),
        (None, None) => {
            ensure!(layout.start < last.end, "the kernel's table of arguments is damaged.");
            return Ok(Next::Receive(vec![layout.start.into(), last.end.into()]).into());
        }
    };
    let all = Argument::all(&kernel, &memory).context(
        "the debugger can't read this launch's arguments; `generate-core-file` and `pcmap hang` may.",
    )?;
    Ok(format!("{name}\n{}", arguments::table(&all, &layout.each, layout.start, &memory, screen))
        .into())
}

/// The thread's outermost frame on the GPU.
fn kernel(locator: &mut Locator, facts: &Facts) -> anyhow::Result<Function> {
    for address in facts.addresses.iter().rev() {
        if let Some(located) = show::locate(locator, address, 0)? {
            let function = located.function()?;
            ensure!(function.is_kernel, "this thread's backtrace does not reach its kernel.");
            return Ok(function);
        }
    }
    bail!("this thread has no frame on the GPU; {TO_THE_GPU}.")
}
