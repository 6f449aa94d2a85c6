//! `pcmap gdb-script`, and `pcmap from-gdb`, the other end of that script's pipe.

mod show;
pub mod wording;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, anyhow};
use pcmap_capture::Process;
use pcmap_core::Options;
use pcmap_core::internal::{limits, text};
use pcmap_logs::gdb_script::{self, Malformed, Question, StopHook};
use pcmap_server::client::Client;
use pcmap_server::gdb::{Locator, Session};

use self::show::NeedsMoreFacts;
use crate::args::OutputArgs;
use crate::output::{Output, Status, complain};
use crate::render::printable;

const SCRIPT: &str = include_str!("pcmap.gdb");

// Exit statuses that the script acts on. It takes 1 to mean that pcmap is not on PATH.
const SEND_MORE_FACTS: u8 = 3;
const DEFINE_THE_HOOK: u8 = 4;

const EXAMPLES: &str = "\
The commands are pcmap, pcmap-bt, pcmap-list, pcmap-with, pcmap-auto and pcmap-hang.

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
    let palette = output.palette;
    let locator = &mut Locator::new(client, &session, &facts)?;
    let text = match question {
        Question::Where => show::location(locator, &facts, palette),
        Question::Backtrace => show::backtrace(locator, &facts, palette),
        Question::List(count) => show::listing(locator, &facts, count, palette),
        Question::Stop => show::stop(locator, &facts, palette),
        Question::Hang(transcript) => {
            return hang(transcript, &session.options(&facts)?);
        }
        Question::With(typed) => with(&session, &typed),
        Question::Hooks(StopHook::Undefined) => return Ok(DEFINE_THE_HOOK.into()),
        Question::Hooks(StopHook::CallsPcmap) => return Ok(ExitCode::SUCCESS),
        Question::Hooks(StopHook::Foreign) => {
            complain(
                "you have a hook-stop of your own, and gdb allows only one; add the line `pcmap-on-stop` to it.",
            );
            return Ok(ExitCode::SUCCESS);
        }
    };
    match text {
        Err(error) if error.is::<NeedsMoreFacts>() => return Ok(SEND_MORE_FACTS.into()),
        text => output.text(&text?)?,
    }
    output.flush()?;
    Ok(ExitCode::SUCCESS)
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

fn hang(transcript: Option<String>, options: &Options) -> anyhow::Result<ExitCode> {
    let transcript = transcript.context(
        "no GPU thread is running; if the program hangs, it waits on the host: try `thread apply all bt`.",
    )?;
    let mut hang = Command::new("/proc/self/exe");
    hang.args(["hang", "-"]).env_remove("PCMAP_PATH");
    for (flag, paths) in [("--with", &options.with), ("--cuda", &options.cuda)] {
        for path in paths.iter().filter(|path| path.exists()) {
            hang.arg(flag).arg(path);
        }
    }
    for (old, new) in &options.source_map {
        hang.arg(format!("--source-map={}={}", old.display(), new.display()));
    }
    let mut child = hang.stdin(Stdio::piped()).spawn().context("running `pcmap hang`")?;
    // If it stops reading, it says why.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(transcript.as_bytes()));
    Ok(if child.wait()?.success() { Status::Answered } else { Status::Failed }.into())
}

fn with(session: &Session, typed: &str) -> anyhow::Result<String> {
    match typed {
        "" => {}
        "--clear" => session.clear()?,
        _ => existing_paths(typed)?.into_iter().try_for_each(|path| session.add(path))?,
    }
    let paths = session.paths()?;
    if paths.is_empty() {
        return Ok("Nothing is added; `pcmap-with PATH` adds a build, folder or PTX.\n".to_owned());
    }
    Ok(paths.iter().map(|path| format!("with {}\n", printable(&path.to_string_lossy()))).collect())
}

/// One path, whose spaces need no quotes, or else several as a shell would split them.
fn existing_paths(typed: &str) -> anyhow::Result<Vec<PathBuf>> {
    let existing = |word: &str| {
        let home = Path::new(word).strip_prefix("~").ok().zip(std::env::home_dir());
        let path = home.map_or_else(|| word.into(), |(below, home)| home.join(below));
        // Not canonical: a link that a later build points elsewhere is followed there.
        path.metadata().and_then(|_| std::path::absolute(&path)).with_context(|| word.to_owned())
    };
    match (existing(typed), shlex::split(typed)) {
        (Ok(path), _) => Ok(vec![path]),
        (Err(error), None) => Err(error),
        (Err(error), Some(words)) => match &words[..] {
            [first, _, ..] if existing(first).is_err() => Err(error),
            _ => words.iter().map(|word| existing(word)).collect(),
        },
    }
}
