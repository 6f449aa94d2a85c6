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
use pcmap_capture::job::Link;
use pcmap_hang::ranks::read_summaries;
use pcmap_hang::report::Summary;

use super::dumps::Labelled;
use crate::output::complain;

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

/// For a shell.
pub fn quoted(word: &Path) -> String {
    let text = word.to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), Into::into)
}

/// A scheduler may pass on the `TMPDIR` of another machine.
fn lacks_tmpdir() -> bool {
    !std::env::temp_dir().is_dir()
}

/// The toolkit's runner won't do: this child needs our terminal, for its colours.
fn start_hang(
    arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    [stdout, stderr]: [Stdio; 2],
    job: Option<&Link>,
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

/// 1 is a dump whose code is not at hand. Without its summary, the rank would seem missing.
fn check_status(status: ExitStatus) -> anyhow::Result<()> {
    ensure!(matches!(status.code(), Some(0 | 1)), "`pcmap hang` failed ({status})");
    Ok(())
}

/// Summaries with no more than it takes to compare them, each labelled with its file's stem. It
/// gives up as soon as something happens to the job.
pub fn bare_summaries(dumps: &[&Path], scratch: &Path, job: &Link) -> anyhow::Result<Vec<Summary>> {
    let mut file = tempfile::tempfile_in(scratch)?;
    let flags = ["--json", "--no-tools", "--context=0"].map(Path::new);
    let streams = [file.try_clone()?.into(), Stdio::null()];
    let hang = start_hang(flags.iter().chain(dumps), streams, Some(job))?;
    check_status(finish(hang, TIME_LIMIT, || job.has_event())?)?;
    let mut json = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut json))?;
    Ok(read_summaries(&json)?.context("`pcmap hang` gave no summary")?.snapshots)
}

impl ReportArgs {
    /// Finds mistakes now, and not hours later when the job hangs.
    pub fn prepare(&self) -> anyhow::Result<()> {
        if lacks_tmpdir() {
            // A large compressed dump is read through a temporary file.
            let _ = tempfile::env::override_temp_dir("/tmp".as_ref());
        }
        for path in &self.with {
            path.metadata().with_context(|| format!("--with {}", path.display()))?;
        }
        let Some(folder) = &self.summary else { return Ok(()) };
        fs::create_dir_all(folder).with_context(|| format!("--summary {}", folder.display()))
    }

    fn summary_path(&self, label: &str) -> Option<PathBuf> {
        Some(self.summary.as_ref()?.join(format!("{label}.json")))
    }

    pub fn check_room(&self, label: &str) -> anyhow::Result<()> {
        let taken = self.summary_path(label).filter(|path| path.exists());
        taken.map_or(Ok(()), |path| {
            bail!("{} is there from before; give --summary a new folder", path.display())
        })
    }

    /// Those of `pcmap hang`.
    fn arguments<'a>(&'a self, dumps: &'a [Labelled]) -> Vec<&'a Path> {
        let earlier = dumps.iter().flat_map(|dump| &dump.earlier).map(|path| ("--since", path));
        let options = earlier.chain(self.with.iter().map(|path| ("--with", path)));
        let options = options.flat_map(|(flag, path)| [Path::new(flag), path]);
        dumps.iter().map(|dump| &*dump.written.path).chain(options).collect()
    }

    /// On stderr, since stdout is the job's. Each file must be named for its label.
    pub fn print(&self, dumps: &[Labelled], job: &Link) -> anyhow::Result<()> {
        let streams = [io::stderr().into(), Stdio::inherit()];
        finish(start_hang(self.arguments(dumps), streams, Some(job))?, TIME_LIMIT, || false)?;
        Ok(())
    }

    /// For each dump, the summary that was written. Failures are told on stderr.
    pub fn summarise(&self, dumps: &[Labelled], job: Option<&Link>) -> Vec<Option<PathBuf>> {
        let one = |dump: &Labelled| {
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
        dump: &Labelled,
        path: &Path,
        job: Option<&Link>,
    ) -> anyhow::Result<()> {
        self.check_room(&dump.label)?;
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
    pub fn next_command(&self, dumps: &[Labelled], summaries: &[Option<PathBuf>]) -> String {
        let words = match &self.summary {
            Some(folder) if summaries.iter().all(Option::is_some) => vec![&**folder],
            _ => self.arguments(dumps),
        };
        format!("pcmap hang {}", Vec::from_iter(words.into_iter().map(quoted)).join(" "))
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
