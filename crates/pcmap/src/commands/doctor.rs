//! `pcmap doctor`: what is set up, what is missing, and what that costs.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anstyle::Style;
use pcmap_capture::{Process, Target};
use pcmap_core::internal::{Cache, Toolkits, cache, planted_part, release_of};
use pcmap_core::{JitCache, JitCompiler, Options};
use pcmap_server::client::Client;
use serde::Serialize;
use serde_json::json;

use super::daemon;
use crate::args::OutputArgs;
use crate::interrupt;
use crate::output::{Output, Status};
use crate::render::prose::wrapped;
use crate::render::{capture, paint};

const EXAMPLES: &str = "\
Mapping needs none of these, so the exit status is 0, or 1 if the given process cannot be captured.

Examples:
  pcmap doctor
  pcmap doctor 4711              can this process be captured?
  pcmap doctor --cuda /opt/cuda-12.4 --json";

/// Each tool, what is lost without it, and its package on conda-forge.
const TOOLS: [(&str, &str, &str); 4] = [
    (
        "nvdisasm",
        "instructions before sm_70, and any that pcmap does not know, have no text",
        "cuda-nvdisasm",
    ),
    ("ptxas", "a build without -lineinfo gets no exact line from its PTX", "cuda-nvcc"),
    ("nvcc", "--rebuild cannot make a -lineinfo twin", "cuda-nvcc"),
    ("cuda-gdb", "only core dumps and saved output can be read, and no live kernel", "cuda-gdb"),
];

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Also say whether this process can be captured
    pid: Option<u32>,
    /// A toolkit to look in, in place of those that are discovered. Repeatable
    #[arg(long, value_name = "DIR")]
    cuda: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Debug, Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    /// What was found, a line for each.
    found: Vec<String>,
    cost: Option<String>,
    fix: Option<String>,
}

impl Check {
    fn passed(name: &'static str, found: Vec<String>) -> Self {
        Self { name, ok: true, found, cost: None, fix: None }
    }

    fn failed(name: &'static str, found: impl ToString, cost: &str, fix: &str) -> Self {
        let found = found.to_string().lines().map(str::to_owned).collect();
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        Self { name, ok: false, found, cost: given(cost), fix: given(fix) }
    }
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    interrupt::clean_up_on_signals();
    crate::args::require_existing("--cuda", &args.cuda)?;
    let (toolkits, cache) = (Toolkits::new(&args.cuda), Cache::new(cache::default_folder()));
    let mut checks: Vec<_> = TOOLS.into_iter().map(|it| tool(it, &toolkits, &cache)).collect();
    checks.extend([on_path(), gdb_commands(), daemon(), disk_cache(&cache)]);
    checks.push(jit_caches());
    checks.extend(search_path());
    checks.extend(args.pid.map(process));

    let mut output = Output::new(&args.output);
    if output.is_json {
        output.json(&json!({"version": env!("CARGO_PKG_VERSION"), "checks": checks}))?;
    } else {
        for check in &checks {
            output.text(&render(check, &output))?;
        }
    }
    output.flush()?;
    let is_uncapturable = checks.iter().any(|check| check.name == "process" && !check.ok);
    Ok(if is_uncapturable { Status::NoMatch } else { Status::Answered })
}

fn render(check: &Check, output: &Output) -> String {
    let (mark, style) =
        if check.ok { ("ok", output.screen.exact) } else { ("no", output.screen.caution) };
    let found = check.found.iter().map(|line| ("", line));
    let cost = check.cost.iter().map(|cost| ("so ", cost));
    let fix = check.fix.iter().map(|fix| ("fix: ", fix));
    let mut first = Some(format!("{}  {:<13} ", paint(style, mark), check.name));
    let paragraph = |(word, text): (&str, &String)| {
        let first = first.take().unwrap_or_else(|| " ".repeat(18));
        wrapped(&(first + word), text, Style::new(), output.screen)
    };
    found.chain(cost).chain(fix).map(paragraph).collect()
}

fn tool(
    (name, cost, package): (&'static str, &str, &str),
    toolkits: &Toolkits,
    cache: &Cache,
) -> Check {
    let copies: Vec<_> =
        toolkits.find(name).into_iter().map(|path| (release_of(&path, cache), path)).collect();
    let line = |(release, path): &(Option<(u32, u32)>, PathBuf)| match release {
        Some((major, minor)) => format!("CUDA {major}.{minor}  {}", path.display()),
        None => format!("{} does not tell its release; try it with --version", path.display()),
    };
    let found: Vec<_> = copies.iter().map(line).collect();
    if copies.iter().any(|(release, _)| release.is_some()) {
        return Check::passed(name, found);
    }
    let fix =
        format!("set CUDA_HOME to a CUDA toolkit, or run `conda install -c conda-forge {package}`");
    Check::failed(
        name,
        if found.is_empty() { "not found".into() } else { found.join("\n") },
        cost,
        &fix,
    )
}

fn on_path() -> Check {
    let ours = std::env::current_exe().unwrap_or_default();
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let first = std::env::split_paths(&folders).map(|it| it.join("pcmap")).find(|it| it.is_file());
    let fix = format!("put {} first on PATH", ours.parent().unwrap_or(&ours).display());
    match first {
        Some(path) if path.canonicalize().is_ok_and(|real| real == ours) => {
            Check::passed("PATH", vec![path.display().to_string()])
        }
        Some(path) => {
            let found = format!("another pcmap comes first: {}", path.display());
            Check::failed("PATH", found, "the gdb commands run that one", &fix)
        }
        None => Check::failed("PATH", "pcmap is not on it", "the gdb commands cannot run", &fix),
    }
}

fn gdb_commands() -> Check {
    let startup = std::env::home_dir().unwrap_or_default().join(".cuda-gdbinit");
    let text =
        startup.is_file().then(|| std::fs::read(&startup).ok()).flatten().unwrap_or_default();
    let loads = |line: &str| {
        line.trim() == "define pcmap"
            || line.trim().starts_with("source ") && line.contains("pcmap")
    };
    if String::from_utf8_lossy(&text).lines().any(loads) {
        return Check::passed("gdb commands", vec![startup.display().to_string()]);
    }
    let cost = "each cuda-gdb needs a `source` line first";
    let fix = "pcmap gdb-script >> ~/.cuda-gdbinit";
    Check::failed("gdb commands", "not in ~/.cuda-gdbinit", cost, fix)
}

fn daemon() -> Check {
    let status = Client::from_environment().and_then(|client| {
        let socket = client.socket().path.display();
        Ok(match client.status()? {
            Some(status) => vec![daemon::describe(&status), socket.to_string()],
            None => vec![format!("not running; it starts on demand, at {socket}")],
        })
    });
    match status {
        Ok(found) => Check::passed("daemon", found),
        Err(failure) => {
            let fix = "set PCMAP_SOCKET to a short path in a folder of yours";
            Check::failed("daemon", failure, "the gdb commands cannot run", fix)
        }
    }
}

fn disk_cache(cache: &Cache) -> Check {
    let failed = |found: String| {
        let fix = "set PCMAP_CACHE_DIR to a folder that you can write";
        Check::failed("cache", found, "every run reads and disassembles anew", fix)
    };
    let Some(folder) = cache::default_folder() else { return failed("HOME is not set".into()) };
    // It is made on first use, so the nearest part that exists must take a file.
    let nearest = folder.ancestors().find(|part| part.exists()).unwrap_or(Path::new("."));
    match tempfile::tempfile_in(nearest) {
        Ok(_) => Check::passed("cache", vec![format!("{}: {}", folder.display(), cache.usage())]),
        Err(cause) => failed(format!("{}: {cause}", folder.display())),
    }
}

fn jit_caches() -> Check {
    let (mut found, mut has_planted) = (Vec::new(), false);
    for JitCache { compiler, folder, .. } in Options::from_environment().jit_caches {
        let name = match compiler {
            JitCompiler::Triton => "Triton",
            JitCompiler::Torchinductor => "TorchInductor",
            JitCompiler::TorchExtensions => "PyTorch extensions",
            JitCompiler::Flashinfer => "FlashInfer",
            JitCompiler::Cupy => "CuPy",
            _ => "another",
        };
        let planted = planted_part(&folder);
        has_planted |= planted.is_some();
        let state = match (planted, folder.read_dir()) {
            (Some(part), _) => format!(" (not searched: another user owns {})", part.display()),
            (None, Ok(_)) => String::new(),
            (None, Err(cause)) if cause.kind() == ErrorKind::NotFound => " (not there)".to_owned(),
            (None, Err(cause)) => format!(" ({cause})"),
        };
        found.push(format!("{name:<19} {}{state}", folder.display()));
    }
    if !has_planted {
        return Check::passed("JIT caches", found);
    }
    let fix = "name it with --with if you trust that user";
    Check::failed("JIT caches", found.join("\n"), "no lines come from that cache", fix)
}

fn search_path() -> Option<Check> {
    let listed = Options::from_environment().with;
    let name = |path: &PathBuf| path.display().to_string();
    Some(match listed.iter().find(|path| !path.exists()) {
        _ if listed.is_empty() => return None,
        Some(path) => {
            let found = format!("{} does not exist", name(path));
            Check::failed("PCMAP_PATH", found, "no lines come from there", "correct the variable")
        }
        None => Check::passed("PCMAP_PATH", listed.iter().map(name).collect()),
    })
}

fn process(pid: u32) -> Check {
    let process = match Process::find(pid) {
        Ok(process) => process,
        Err(error) => return Check::failed("process", error, "", ""),
    };
    let who = format!("{pid} ({})", process.name());
    match Target::of(process) {
        Ok(target) if target.risks.is_empty() => {
            let dump =
                format!("for `pcmap capture {pid}`, its driver writes {}", target.file().display());
            Check::passed("process", vec![format!("{who} can be captured, and lives on"), dump])
        }
        Ok(target) => {
            let risks = Vec::from_iter(
                target.risks.iter().map(capture::risk).map(|risk| format!("{who}: {risk}")),
            );
            let fix = format!("`pcmap capture --force {pid}` if that is acceptable");
            Check::failed("process", risks.join("\n"), "`pcmap capture` refuses it", &fix)
        }
        Err(obstacle) => {
            let why = format!("{who} cannot be captured: {}", capture::obstacle(pid, &obstacle));
            Check::failed("process", why, "", "")
        }
    }
}
