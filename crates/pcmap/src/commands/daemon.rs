//! `pcmap serve`, `status` and `stop`.

use anyhow::{Context, bail};
use pcmap_server::client::Client;
use pcmap_server::daemon::{self, Daemon, Limits, USUAL_BUDGET_MEBIBYTES, USUAL_IDLE_SECONDS};
use pcmap_server::protocol;
use pcmap_server::socket::Socket;
use serde_json::json;

use crate::args::OutputArgs;
use crate::commands::gdb::wording::GDB;
use crate::output::{Output, Status, complain};
use crate::render::wording::COMMAND_LINE;
use crate::render::{plural, printable};

const SERVE_EXAMPLES: &str = r#"The gdb commands start the daemon by themselves. PCMAP_SOCKET overrides its socket's path.

Examples:
  pcmap serve --idle 0                     stay in the foreground until Ctrl-C
  socket=$(pcmap serve --background)       start it if need be, and print where it listens
  echo '{"version":1,"op":"status"}' | socat - "UNIX-CONNECT:$socket""#;

const STATUS_EXAMPLES: &str = "\
Exit status: 0 if a daemon runs, 1 if none does.

Examples:
  pcmap status
  pcmap status --json";

const STOP_EXAMPLES: &str = "\
The next gdb command starts another, so nothing is lost but warm binaries.

Examples:
  pcmap stop";

#[derive(Debug, clap::Args)]
#[command(after_help = SERVE_EXAMPLES)]
pub struct ServeArgs {
    /// Leave after this long without a query; 0 stays [default: PCMAP_IDLE_SECONDS, or 1800]
    #[arg(long, value_name = "SECONDS")]
    idle: Option<u64>,
    /// Memory for binaries that are kept warm [default: PCMAP_MEMORY_MIB, or 1024]
    #[arg(long, value_name = "MIB")]
    memory: Option<u64>,
    /// Start it as clients do, unless one runs; print its socket's path and return
    #[arg(long)]
    background: bool,
    /// How clients start it.
    #[arg(long, hide = true, conflicts_with = "background")]
    detached: bool,
}

#[derive(Debug, clap::Args)]
#[command(after_help = STATUS_EXAMPLES)]
pub struct StatusArgs {
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Debug, clap::Args)]
#[command(after_help = STOP_EXAMPLES)]
pub struct StopArgs {
    #[command(flatten)]
    output: OutputArgs,
}

fn setting(flag: Option<u64>, variable: &str, usual: u64) -> anyhow::Result<u64> {
    match (flag, std::env::var(variable).ok().filter(|text| !text.is_empty())) {
        (None, Some(text)) => text.parse().with_context(|| format!("{variable}={text}")),
        _ => Ok(flag.unwrap_or(usual)),
    }
}

pub fn serve(args: &ServeArgs) -> anyhow::Result<Status> {
    if args.detached {
        daemon::detach().context("leaving the terminal")?;
    }
    let idle = setting(args.idle, "PCMAP_IDLE_SECONDS", USUAL_IDLE_SECONDS)?;
    let memory = setting(args.memory, "PCMAP_MEMORY_MIB", USUAL_BUDGET_MEBIBYTES)?;
    let socket = Socket::from_environment()?;
    let path = socket.path.to_string_lossy().into_owned();
    if args.background {
        let flags = [format!("--idle={idle}"), format!("--memory={memory}")];
        Client::from_environment()?.start_with(&flags)?;
        let mut output = Output::new(&OutputArgs::text());
        output.text(&format!("{}\n", printable(&path)))?;
        output.flush()?;
        return Ok(Status::Answered);
    }
    let Some(daemon) = Daemon::bind(socket, Limits::new(idle, memory))? else {
        bail!("a daemon already serves {path}; `pcmap stop` ends it");
    };
    if !args.detached {
        complain(format_args!("serving {path}"));
    }
    let daemon = daemon.worded(COMMAND_LINE, GDB);
    let outcome = daemon.serve(!crate::interrupt::is_ignored(signal_hook::consts::SIGHUP));
    pcmap_core::internal::cleanup::before_exit();
    outcome.with_context(|| format!("serving {path}"))?;
    Ok(Status::Answered)
}

pub fn describe(status: &protocol::Status) -> String {
    let mebibytes = |bytes: u64| bytes.div_ceil(1 << 20);
    format!(
        "pcmap {}, pid {}, up {} s, {}, {} of {} MiB",
        printable(&status.build.release),
        status.pid,
        status.uptime_seconds,
        plural(status.requests, "request"),
        mebibytes(status.memory),
        mebibytes(status.memory_budget),
    )
}

pub fn status(args: &StatusArgs) -> anyhow::Result<Status> {
    let client = Client::from_environment()?;
    let status = client.status()?;
    report(&client, status.as_ref(), &args.output, |status, socket| {
        let warm = status.binaries.iter().map(|path| path.to_string_lossy());
        let warm: String = warm.map(|path| format!("  {}\n", printable(&path))).collect();
        format!("A daemon serves {socket}: {}\n{warm}", describe(status))
    })?;
    Ok(if status.is_some() { Status::Answered } else { Status::NoMatch })
}

pub fn stop(args: &StopArgs) -> anyhow::Result<Status> {
    let client = Client::from_environment()?;
    report(&client, client.stop()?.as_ref(), &args.output, |status, socket| {
        format!("Stopped the daemon of {socket} (pid {}).\n", status.pid)
    })?;
    Ok(Status::Answered)
}

fn report(
    client: &Client,
    status: Option<&protocol::Status>,
    args: &OutputArgs,
    text: impl Fn(&protocol::Status, &str) -> String,
) -> anyhow::Result<()> {
    let socket = client.socket().path.to_string_lossy();
    let mut output = Output::new(args);
    match status {
        _ if output.is_json => output.json(&json!({"socket": socket, "daemon": status}))?,
        Some(status) => output.sentence(&text(status, &printable(&socket)))?,
        None => output.sentence(&format!("No daemon serves {}.", printable(&socket)))?,
    }
    Ok(output.flush()?)
}
