//! Labels and files the dumps of each report. All are kept, but for those of an earlier stall.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Context, Report};
use crate::label::{LabelledDump, labels};
use crate::{ProcessDump, folder};

pub struct Reports<'a> {
    context: Context<'a>,
    count: usize,
    /// The labels that earlier reports have used.
    used: HashSet<String>,
    last_stall: Option<PathBuf>,
}

impl<'a> Reports<'a> {
    pub fn new(context: Context<'a>) -> Self {
        Self { context, count: 0, used: HashSet::new(), last_stall: None }
    }

    pub fn add(&mut self, dumps: Vec<ProcessDump>) {
        let mut dumps = self.begin(dumps.into_iter().map(|dump| (dump, None)).collect());
        let folder = match self.is_repeat(&dumps) {
            true => self.context.folder.join(format!("report-{}", self.count)),
            false => self.context.folder.to_owned(),
        };
        dumps.iter_mut().for_each(|dump| move_into(&folder, &dump.label, &mut dump.file.path));
        self.publish(dumps);
    }

    /// Each dump comes with the path of its process's earlier one.
    pub fn add_stall(&mut self, snapshots: Vec<(ProcessDump, Option<PathBuf>)>) {
        let mut dumps = self.begin(snapshots);
        let folder = self.context.folder.join(format!("stall-{}", self.count));
        for LabelledDump { label, file, earlier, .. } in &mut dumps {
            move_into(&folder.join("later"), label, &mut file.path);
            earlier.iter_mut().for_each(|path| move_into(&folder.join("earlier"), label, path));
        }
        // The job recovered from the last stall, so its dumps can go.
        let _ = self.last_stall.replace(folder).map(fs::remove_dir_all);
        self.publish(dumps);
    }

    fn begin(&mut self, dumps: Vec<(ProcessDump, Option<PathBuf>)>) -> Vec<LabelledDump> {
        self.count += 1;
        let processes: Vec<_> = dumps.iter().map(|(dump, _)| (dump.pid, dump.rank)).collect();
        let labels = labels(&processes, self.context.settings.label.as_deref());
        let label = |((ProcessDump { pid, file, .. }, earlier), label)| LabelledDump {
            pid,
            label,
            file,
            earlier,
        };
        dumps.into_iter().zip(labels).map(label).collect()
    }

    fn is_repeat(&self, dumps: &[LabelledDump]) -> bool {
        dumps.iter().any(|dump| self.used.contains(&dump.label))
    }

    fn publish(&mut self, dumps: Vec<LabelledDump>) {
        let report = Report { number: self.count, is_repeat: self.is_repeat(&dumps), dumps };
        self.used.extend(report.dumps.iter().map(|dump| dump.label.clone()));
        self.context.reporter.report(&report, self.context.job);
    }
}

/// `pcmap hang` takes a dump's label from its name. One that can't be moved stays where it is.
fn move_into(folder: &Path, label: &str, dump: &mut PathBuf) {
    let named = folder.join(format!("{label}.nvcudmp"));
    if !named.exists() && folder::make(folder).and_then(|()| fs::rename(&dump, &named)).is_ok() {
        *dump = named;
    }
}
