//! From dumps to a report or to summaries, by running `pcmap hang`.
//!
//! It runs as a child so that whatever a dump does to it, the job is still looked after.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use pcmap_capture::job::JobHandle;
use pcmap_capture::label::LabelledDump;
use pcmap_capture::monitor::{Event, Report, Reporter};
use pcmap_core::internal::ErrorExt;
use pcmap_core::{Error, ErrorKind};
use pcmap_hang::ranks::{Rank, read_summaries};
use pcmap_hang::report::Summary;

use crate::args::require_existing;
use crate::output::{complain, suggest};
use crate::render;

/// For one run of `pcmap hang`. After a timeout, the job keeps its GPUs until that has ended.
const TIME_LIMIT: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Summaries")]
pub struct ReportArgs {
    /// Write each dump's summary to DIR/LABEL.json, for `pcmap hang DIR` to merge
    #[arg(long, value_name = "DIR")]
    pub summary: Option<PathBuf>,
    /// The label, in place of the rank that the process has in its environment
    #[arg(long, value_name = "NAME", value_parser = parse_label)]
    pub label: Option<String>,
    /// A -lineinfo build, -keep folder, PTX or build tree that may know this code. Repeatable
    #[arg(long, value_name = "PATH")]
    with: Vec<PathBuf>,
}

fn parse_label(text: &str) -> anyhow::Result<String> {
    let is_name = !text.is_empty() && !text.starts_with('.') && !text.contains('/');
    ensure!(is_name, "it names a file, so it has no / and no leading dot");
    Ok(text.to_owned())
}

pub fn shell_quoted(word: &Path) -> String {
    let text = word.to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), Into::into)
}

/// A scheduler may pass on the `TMPDIR` of another machine.
fn lacks_tmpdir() -> bool {
    !std::env::temp_dir().is_dir()
}

/// Not with the core's runner of tools: this child needs our terminal, for its colours.
fn start_hang(
    arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    [stdout, stderr]: [Stdio; 2],
    job: Option<&JobHandle>,
) -> anyhow::Result<Child> {
    let mut hang = Command::new("/proc/self/exe");
    hang.arg("hang").args(arguments).stdin(Stdio::null()).stdout(stdout).stderr(stderr);
    if lacks_tmpdir() {
        hang.env_remove("TMPDIR");
    }
    let child = match job {
        Some(job) => job.tree.spawn_helper(&mut hang),
        None => hang.spawn(),
    };
    child.context("running `pcmap hang`")
}

fn finish(
    mut hang: Child,
    limit: Duration,
    is_unwanted: impl Fn() -> bool,
) -> anyhow::Result<ExitStatus> {
    let start = Instant::now();
    while start.elapsed() < limit && !is_unwanted() {
        if let Some(status) = hang.try_wait()? {
            return Ok(status);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    hang.kill().and_then(|()| hang.wait())?;
    bail!("`pcmap hang` did not finish in {} s", limit.as_secs_f32())
}

/// Status 1 means that a dump's code was not found. Its summary is kept, or the rank would seem
/// to be missing.
fn check_status(status: ExitStatus) -> anyhow::Result<()> {
    ensure!(matches!(status.code(), Some(0 | 1)), "`pcmap hang` failed ({status})");
    Ok(())
}

fn bare_summaries(
    dumps: &[&Path],
    scratch: &Path,
    job: &JobHandle,
) -> anyhow::Result<Vec<Summary>> {
    let mut file = tempfile::tempfile_in(scratch)?;
    let flags = ["--json", "--no-tools", "--context=0"].map(Path::new);
    let streams = [file.try_clone()?.into(), Stdio::null()];
    let hang = start_hang(flags.iter().chain(dumps), streams, Some(job))?;
    check_status(finish(hang, TIME_LIMIT, || job.has_event())?)?;
    let mut json = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut json))?;
    let read = read_summaries(&json)?.context("`pcmap hang` gave no summary")?;
    Ok(read.snapshots.iter().map(Rank::summary).collect())
}

pub fn warn_if_damaged(LabelledDump { file, .. }: &LabelledDump) {
    if let Some(problem) = &file.problem {
        complain(format_args!("{} is not whole: {problem}", file.path.display()));
    }
}

impl Reporter for ReportArgs {
    fn notify(&self, event: Event<'_>) {
        complain(render::capture::event(event));
    }

    fn report(&self, Report { number, dumps, is_repeat }: &Report, job: &JobHandle) {
        dumps.iter().for_each(warn_if_damaged);
        let mut args = self.clone();
        if let Some(folder) = args.summary.as_mut().filter(|_| *is_repeat) {
            // Hidden, so that a merge of the folder does not take two moments for one.
            folder.push(format!(".report-{number}"));
        }
        let summaries = args.write_summaries(dumps, Some(job));
        // With a summary for each rank, a report for each would bury the one that matters.
        if args.summary.is_none()
            && let Err(error) = args.print(dumps, job)
        {
            complain(format_args!("{error:#}"));
        }
        suggest("for the report, run:", &args.next_command(dumps, &summaries));
    }

    fn summarise(
        &self,
        dumps: &[&Path],
        scratch: &Path,
        job: &JobHandle,
    ) -> Result<Vec<Summary>, Error> {
        bare_summaries(dumps, scratch, job)
            .map_err(|error| Error::new(ErrorKind::Tool, format_args!("{error:#}")))
    }
}

impl ReportArgs {
    /// Finds mistakes now, and not hours later when the job hangs.
    pub fn prepare(&self) -> anyhow::Result<()> {
        if lacks_tmpdir() {
            // A large compressed dump is read through a temporary file.
            let _ = tempfile::env::override_temp_dir("/tmp".as_ref());
        }
        require_existing("--with", &self.with)?;
        let Some(folder) = &self.summary else { return Ok(()) };
        fs::create_dir_all(folder).with_context(|| format!("--summary {}", folder.display()))
    }

    fn summary_path(&self, label: &str) -> Option<PathBuf> {
        Some(self.summary.as_ref()?.join(format!("{label}.json")))
    }

    pub fn check_summary_is_new(&self, label: &str) -> Result<(), Error> {
        let Some(path) = self.summary_path(label).filter(|path| path.exists()) else {
            return Ok(());
        };
        let message =
            format!("{} is there from before; give --summary a new folder", path.display());
        Err(Error::new(ErrorKind::Io, message))
    }

    /// The arguments for `pcmap hang`.
    fn arguments<'a>(&'a self, dumps: &'a [LabelledDump]) -> Vec<&'a Path> {
        let earlier = dumps.iter().flat_map(|dump| &dump.earlier).map(|path| ("--since", path));
        let options = earlier.chain(self.with.iter().map(|path| ("--with", path)));
        let options = options.flat_map(|(flag, path)| [Path::new(flag), path]);
        dumps.iter().map(|dump| &*dump.file.path).chain(options).collect()
    }

    /// On stderr, since stdout is the job's. Each file must be named for its label.
    fn print(&self, dumps: &[LabelledDump], job: &JobHandle) -> anyhow::Result<()> {
        let streams = [io::stderr().into(), Stdio::inherit()];
        finish(start_hang(self.arguments(dumps), streams, Some(job))?, TIME_LIMIT, || false)?;
        Ok(())
    }

    /// For each dump, the summary that was written. Failures are told on stderr.
    pub fn write_summaries(
        &self,
        dumps: &[LabelledDump],
        job: Option<&JobHandle>,
    ) -> Vec<Option<PathBuf>> {
        let one = |dump: &LabelledDump| {
            let path = self.summary_path(&dump.label)?;
            let outcome = self.write_summary(dump, &path, job);
            let failed = |error| complain(format_args!("{} has no summary: {error:#}", dump.label));
            outcome.map_err(failed).ok()?;
            Some(path)
        };
        dumps.iter().map(one).collect()
    }

    fn write_summary(
        &self,
        dump: &LabelledDump,
        path: &Path,
        job: Option<&JobHandle>,
    ) -> anyhow::Result<()> {
        self.check_summary_is_new(&dump.label)?;
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut partial = tempfile::Builder::new();
        partial.prefix(".partial-").permissions(fs::Permissions::from_mode(0o666));
        let partial = partial.tempfile_in(folder)?;
        let label = format!("--label={}", dump.label);
        let mut arguments = self.arguments(std::slice::from_ref(dump));
        arguments.extend(["--json", &label].map(Path::new));
        let hang = start_hang(arguments, [partial.reopen()?.into(), Stdio::inherit()], job)?;
        check_status(finish(hang, TIME_LIMIT, || false)?)?;
        partial.as_file().sync_all()?;
        let kept = partial.persist_noclobber(path).map_err(|failure| failure.error);
        kept.map(drop).with_context(|| path.display().to_string())
    }

    /// For a shell. It names the dumps if one has no summary, since the folder may hold an old one.
    pub fn next_command(&self, dumps: &[LabelledDump], summaries: &[Option<PathBuf>]) -> String {
        let words = match &self.summary {
            Some(folder) if summaries.iter().all(Option::is_some) => vec![&**folder],
            _ => self.arguments(dumps),
        };
        format!("pcmap hang {}", Vec::from_iter(words.into_iter().map(shell_quoted)).join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_that_stalls_is_ended() {
        let child = Command::new("sleep").arg("60").spawn().unwrap();
        let error = finish(child, Duration::from_millis(50), || false);
        assert!(error.unwrap_err().to_string().contains("did not finish in 0.05 s"));
    }
}
