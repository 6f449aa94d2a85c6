//! `pcmap-hang`: the report on the debugger's dump, or on its tables of a live process.

use anyhow::Context;
use pcmap_core::Query;
use pcmap_core::internal::set_wording;
use pcmap_hang::Analyzer;
use pcmap_logs::gdb_script::Facts;
use pcmap_server::gdb::Session;

use super::reply::{Next, Reply};
use super::wording::{GDB, HANG_COMMANDS};
use crate::interrupt;
use crate::render::{Screen, ranks};

const LABEL: &str = "cuda-gdb";

fn analyzer(session: &Session, facts: &Facts) -> anyhow::Result<Analyzer> {
    interrupt::clean_up_on_signals();
    let mut options = session.options(facts)?;
    options.with.retain(|path| path.exists());
    options.show_progress = true;
    set_wording(&mut options, GDB);
    Ok(Analyzer::new(options, Query::default()).with_flags(HANG_COMMANDS))
}

pub fn of_dump(session: &Session, facts: &Facts, screen: Screen) -> anyhow::Result<Reply> {
    let Some(dump) = session.dump(facts) else { return Ok(Next::SendMoreFacts.into()) };
    Ok(ranks::one(&analyzer(session, facts)?.dump(&dump, LABEL)?, screen).into())
}

pub fn of_tables(
    tables: Option<String>,
    session: &Session,
    facts: &Facts,
    screen: Screen,
) -> anyhow::Result<String> {
    let tables = tables.context(
        "no GPU thread is running; if the program hangs, it waits on the host: try `thread apply all bt`.",
    )?;
    let transcript = facts.announcement() + &tables;
    let summaries = analyzer(session, facts)?.transcript(transcript.as_bytes(), LABEL)?;
    Ok(summaries.iter().map(|summary| ranks::one(summary, screen)).collect())
}
