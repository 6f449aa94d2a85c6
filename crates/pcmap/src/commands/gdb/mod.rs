//! `pcmap gdb-script`, and `pcmap from-gdb`, the other end of that script's pipe.

mod arguments;
mod excerpt;
mod hang;
mod lines;
mod reply;
mod settings;
mod show;
mod typed;
pub mod wording;

use std::io::{self, Read};
use std::process::ExitCode;

use anyhow::{Context, anyhow, bail};
use pcmap_capture::Process;
use pcmap_core::internal::{limits, text};
use pcmap_logs::gdb_script::{self, Facts, Malformed, Question, StopHook, TypedAfter};
use pcmap_server::client::Client;
use pcmap_server::gdb::{Locator, Session, Slot};

use self::reply::{Next, Reply};
use self::show::NeedsMoreFacts;
use crate::args::OutputArgs;
use crate::output::{Output, Status};
use crate::render::Screen;

const SCRIPT: &str = include_str!("pcmap.gdb");

const EXAMPLES: &str = "\
In cuda-gdb, `pcmap help` then lists the commands.

Examples:
  pcmap gdb-script >> ~/.cuda-gdbinit    have them in every cuda-gdb
  pcmap gdb-script > pcmap.gdb           or type `source pcmap.gdb` when you want them";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ScriptArgs {}

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The debugger's process id
    debugger: u32,
}

pub fn print_script() -> anyhow::Result<Status> {
    let mut output = Output::new(&OutputArgs::text());
    output.text(SCRIPT)?;
    output.flush()?;
    Ok(Status::Answered)
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut piped = Vec::new();
    io::stdin().take(limits::GDB_FACTS + 1).read_to_end(&mut piped).context("reading from gdb")?;
    limits::check("the size of gdb's output", piped.len() as u64, limits::GDB_FACTS)?;
    let (question, facts) = gdb_script::parse(&text::lossy(&piped)).map_err(explain)?;
    let client = Client::from_environment()?.in_gdb();
    let session = Session::new(Process::find(args.debugger)?, client.socket().clone());
    let mut output = Output::new(&OutputArgs::text());
    let screen = Screen { json: wording::JSON, ..output.screen };
    let Reply { text, next } = match answer(question, &facts, client, &session, screen) {
        Err(error) if error.is::<NeedsMoreFacts>() => Next::SendMoreFacts.into(),
        reply => reply?,
    };
    output.text(&text)?;
    output.flush()?;
    Ok(next.status(&session)?.into())
}

fn answer(
    question: Question,
    facts: &Facts,
    client: Client,
    session: &Session,
    screen: Screen,
) -> anyhow::Result<Reply> {
    let locator = &mut Locator::new(client, session, facts)?;
    let typed = || session.text(Slot::Typed);
    Ok(match question {
        Question::Typed(command, words) => {
            session.write(Slot::Typed, words.as_bytes())?;
            match command {
                TypedAfter::Pcmap => typed::after_pcmap(&words)?,
                TypedAfter::List => typed::List::parse(&words)?.next().into(),
                TypedAfter::Break => typed::after_break(&words)?.into(),
                TypedAfter::Rebuild => settings::rebuild(session, &words, screen)?,
            }
        }
        Question::Where => show::location(locator, facts, screen)?.into(),
        Question::Offset => show::offset(locator, facts, &typed()?, screen)?.into(),
        Question::Line => lines::instructions(locator, &typed::unquoted(&typed()?), screen)?.into(),
        Question::Backtrace => show::backtrace(locator, facts, screen)?.into(),
        Question::List(count) => show::listing(locator, facts, (None, count), screen)?.into(),
        Question::ListTyped => {
            let words = typed()?;
            let list = typed::List::parse(&words)?;
            show::listing(locator, facts, (list.offset(), list.count), screen)?.into()
        }
        Question::Arguments => arguments::of_focus(locator, session, facts, screen)?,
        Question::Break => lines::breakpoints(locator, &typed::unquoted(&typed()?), screen)?,
        Question::Rebuilt => settings::rebuilt(locator, session, facts, screen)?.into(),
        Question::Stop => show::stop(locator, facts, screen)?.into(),
        Question::Dump => hang::of_dump(session, facts, screen)?,
        Question::Hang(tables) => hang::of_tables(tables, session, facts, screen)?.into(),
        Question::With(words) => settings::with(session, &words, screen)?.into(),
        Question::Digit(index) => Next::TakeDigit(index).into(),
        Question::Hooks(StopHook::Undefined) => Next::DefineHook.into(),
        Question::Hooks(StopHook::CallsPcmap) => Next::Done.into(),
        Question::Hooks(StopHook::Foreign) => bail!(
            "you have a hook-stop of your own, and gdb allows only one; add the line `pcmap-on-stop` to it."
        ),
    })
}

fn explain(fault: Malformed) -> anyhow::Error {
    anyhow!(match fault {
        Malformed::UnknownQuestion => {
            "these gdb commands do not fit this pcmap; `pcmap gdb-script` prints its own"
        }
        Malformed::Count => "the N of `pcmap-list N` is a count of instructions",
        Malformed::Address => "gdb printed no address",
    })
}
