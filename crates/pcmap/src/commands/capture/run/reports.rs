//! The reports of one run, and where their dumps and summaries stay. None replaces another's, but
//! for the dumps of an earlier stall.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use pcmap_capture::job::Link;
use pcmap_capture::label::labels;
use pcmap_capture::{Taken, folder};

use crate::commands::capture::dumps::{self, Labelled};
use crate::commands::capture::report::ReportArgs;
use crate::output::complain;

pub struct Reports<'a> {
    args: &'a ReportArgs,
    job: &'a Link,
    folder: &'a Path,
    count: usize,
    /// The labels that earlier reports have used.
    used: HashSet<String>,
    last_stall: Option<PathBuf>,
}

impl<'a> Reports<'a> {
    pub fn new(args: &'a ReportArgs, job: &'a Link, folder: &'a Path) -> Self {
        Self { args, job, folder, count: 0, used: HashSet::new(), last_stall: None }
    }

    pub fn add(&mut self, dumps: Vec<Taken>) {
        let mut dumps = self.begin(dumps.into_iter().map(|dump| (dump, None)).collect());
        let folder = match self.is_repeat(&dumps) {
            true => self.folder.join(format!("report-{}", self.count)),
            false => self.folder.to_owned(),
        };
        dumps.iter_mut().for_each(|dump| file_under(&folder, &dump.label, &mut dump.written.path));
        self.publish(&dumps);
    }

    /// Each dump comes with the path of its process's earlier one.
    pub fn add_stall(&mut self, snapshots: Vec<(Taken, Option<PathBuf>)>) {
        let mut dumps = self.begin(snapshots);
        let folder = self.folder.join(format!("stall-{}", self.count));
        for Labelled { label, written, earlier, .. } in &mut dumps {
            file_under(&folder.join("later"), label, &mut written.path);
            earlier.iter_mut().for_each(|path| file_under(&folder.join("earlier"), label, path));
        }
        // The job has got over that one.
        let _ = self.last_stall.replace(folder).map(fs::remove_dir_all);
        self.publish(&dumps);
    }

    fn begin(&mut self, dumps: Vec<(Taken, Option<PathBuf>)>) -> Vec<Labelled> {
        self.count += 1;
        let processes: Vec<_> = dumps.iter().map(|(dump, _)| (dump.pid, dump.rank)).collect();
        let labels = labels(&processes, self.args.label.as_deref());
        let label = |((Taken { pid, written, .. }, earlier), label)| Labelled {
            pid,
            label,
            written,
            earlier,
        };
        dumps.into_iter().zip(labels).map(label).collect()
    }

    fn is_repeat(&self, dumps: &[Labelled]) -> bool {
        dumps.iter().any(|dump| self.used.contains(&dump.label))
    }

    fn publish(&mut self, dumps: &[Labelled]) {
        dumps.iter().for_each(|dump| dumps::tell_of_damage(&dump.written));
        let mut args = self.args.clone();
        if let Some(folder) = args.summary.as_mut().filter(|_| self.is_repeat(dumps)) {
            // Hidden, so that a merge of the folder does not take two moments for one.
            folder.push(format!(".report-{}", self.count));
        }
        self.used.extend(dumps.iter().map(|dump| dump.label.clone()));
        let summaries = args.summarise(dumps, Some(self.job));
        // With a summary for each rank, a report for each would bury the one that matters.
        if args.summary.is_none()
            && let Err(error) = args.print(dumps, self.job)
        {
            complain(format_args!("{error:#}"));
        }
        complain(format_args!("for the report, run: {}", args.next_command(dumps, &summaries)));
    }
}

/// `pcmap hang` takes a dump's label from its name. One that can't be moved stays where it is.
fn file_under(folder: &Path, label: &str, dump: &mut PathBuf) {
    let named = folder.join(format!("{label}.nvcudmp"));
    if !named.exists() && folder::make(folder).and_then(|()| fs::rename(&dump, &named)).is_ok() {
        *dump = named;
    }
}
