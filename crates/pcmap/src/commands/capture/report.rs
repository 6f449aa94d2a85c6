//! From dumps to a report or to summaries, by running `pcmap hang`.
//!
//! It runs as a child so that whatever a dump does to it, the job is still looked after.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use pcmap_core::toolkit::cleanup::Scratch;

use super::dumps::Taken;
use crate::output::complain;

/// For one run of `pcmap hang`. The job keeps its GPUs until that has ended.
const TIME_LIMIT: Duration = Duration::from_secs(10 * 60);

#[derive(Debug, clap::Args)]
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

/// The toolkit's runner won't do: this child needs our terminal, for its colours and for Ctrl-C.
fn run_within(hang: &mut Command, limit: Duration) -> anyhow::Result<ExitStatus> {
    let (mut child, start) = (hang.spawn().context("running `pcmap hang`")?, Instant::now());
    while start.elapsed() < limit {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    child.kill().and_then(|()| child.wait())?;
    bail!("`pcmap hang` did not finish in {} s", limit.as_secs_f32())
}

impl ReportArgs {
    /// Finds mistakes now, and not hours later when the job hangs.
    pub fn prepare(&self) -> anyhow::Result<()> {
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

    /// A label is a file's stem, so each dump is given by a link with that name.
    fn hang(&self, dumps: &[Taken], links: &Scratch) -> anyhow::Result<Command> {
        let mut hang = Command::new("/proc/self/exe");
        hang.arg("hang").stdin(Stdio::null());
        for path in &self.with {
            hang.arg("--with").arg(path);
        }
        for Taken { label, written, .. } in dumps {
            let link = links.path().join(format!("{label}.nvcudmp"));
            std::os::unix::fs::symlink(std::path::absolute(&written.path)?, &link)?;
            hang.arg(link);
        }
        Ok(hang)
    }

    /// On stderr, since stdout is the job's.
    pub fn print(&self, dumps: &[Taken]) -> anyhow::Result<()> {
        let links = Scratch::new()?;
        run_within(self.hang(dumps, &links)?.stdout(io::stderr()), TIME_LIMIT)?;
        Ok(())
    }

    /// For each dump, the summary that was written. Failures are told on stderr.
    pub fn summarise(&self, dumps: &[Taken]) -> Vec<Option<PathBuf>> {
        let one = |dump: &Taken| {
            let path = self.summary_path(&dump.label)?;
            let outcome = self.write_summary(dump, &path);
            let failed = |error| complain(format_args!("{} has no summary: {error:#}", dump.label));
            outcome.map_err(failed).ok()?;
            Some(path)
        };
        dumps.iter().map(one).collect()
    }

    fn write_summary(&self, dump: &Taken, path: &Path) -> anyhow::Result<()> {
        self.check_room(&dump.label)?;
        let links = Scratch::new()?;
        let mut partial = tempfile::Builder::new();
        partial.prefix(".partial-").permissions(fs::Permissions::from_mode(0o666));
        let partial = partial.tempfile_in(path.parent().unwrap_or(path))?;
        let mut hang = self.hang(std::slice::from_ref(dump), &links)?;
        let status = run_within(hang.arg("--json").stdout(partial.reopen()?), TIME_LIMIT)?;
        // 1 is a dump whose code is not at hand. Without its summary, the rank would seem missing.
        ensure!(matches!(status.code(), Some(0 | 1)), "`pcmap hang` failed ({status})");
        partial.as_file().sync_all()?;
        let kept = partial.persist_noclobber(path).map_err(|failure| failure.error);
        kept.map(drop).with_context(|| path.display().to_string())
    }

    /// For a shell. It names the dumps if one has no summary, since the folder may hold an old one.
    pub fn next_command(&self, dumps: &[Taken], summaries: &[Option<PathBuf>]) -> String {
        let quoted = |path: &PathBuf| {
            let text = path.to_string_lossy();
            shlex::try_quote(&text).map_or_else(|_| text.to_string(), Into::into)
        };
        let words: Vec<String> = match &self.summary {
            Some(folder) if summaries.iter().all(Option::is_some) => vec![quoted(folder)],
            _ => (dumps.iter().map(|dump| quoted(&dump.written.path)))
                .chain(self.with.iter().map(|path| format!("--with {}", quoted(path))))
                .collect(),
        };
        format!("pcmap hang {}", words.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_that_stalls_is_ended() {
        let error = run_within(Command::new("sleep").arg("60"), Duration::from_millis(50));
        assert!(error.unwrap_err().to_string().contains("did not finish in 0.05 s"));
    }
}
