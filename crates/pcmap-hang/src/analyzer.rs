//! The way in: one snapshot becomes one summary.

use std::io::Read;

use pcmap_core::internal::BinaryExt;
use pcmap_core::{Binary, Options, Query, Resolver, Result};

use crate::graph::WaitGraph;
use crate::phrases::FlagNames;
use crate::program::{Loader, Program};
use crate::report::Summary;
use crate::scene::Scene;
use crate::snapshot::{self, Snapshot};
use crate::values::Values;
use crate::{findings, summary};

/// Analyses snapshots, from any number of threads. It decodes a function and finds its lines once,
/// however many snapshots hold it and wherever they loaded it.
///
/// Those threads must not be rayon's: one waits here while another's work needs the pool.
#[derive(Debug)]
pub struct Analyzer {
    loader: Loader,
    pub(crate) flags: FlagNames,
    trims: bool,
}

impl Analyzer {
    /// `query` holds what the user said of the kernel (name, base, architecture and image), and
    /// how many instructions of context each location gets.
    pub fn new(options: Options, query: Query) -> Self {
        let loader = Loader::new(Resolver::new(options), query);
        Self { loader, flags: FlagNames::default(), trims: false }
    }

    /// Has its advice name a front end's flags.
    #[must_use]
    pub fn with_flags(self, flags: FlagNames) -> Self {
        Self { flags, ..self }
    }

    /// Makes each summary small, by [`Summary::trim`].
    #[must_use]
    pub fn trimming(self) -> Self {
        Self { trims: true, ..self }
    }

    /// `dump` is an opened core dump. A damaged one gives what survives, with notes.
    pub fn dump(&self, dump: &Binary, label: &str) -> Result<Summary> {
        Ok(self.summarize(&snapshot::of_dump(dump.dump()?), Some(dump), label))
    }

    /// Saved cuda-gdb output. It gives a summary for each process that has a table in it, with the
    /// process's prefix added to `label` if there are several.
    pub fn transcript(&self, input: impl Read, label: &str) -> Result<Vec<Summary>> {
        let snapshots = snapshot::of_transcript(input)?;
        let summarize = |(process, snapshot): &(String, Snapshot)| match snapshots.len() {
            1 => self.summarize(snapshot, None, label),
            _ => self.summarize(snapshot, None, &format!("{label}{process}")),
        };
        Ok(snapshots.iter().map(summarize).collect())
    }

    fn summarize(&self, snapshot: &Snapshot, dump: Option<&Binary>, label: &str) -> Summary {
        let scene = Scene::new(snapshot, &mut Program::new(&self.loader, snapshot, dump));
        let values = Values::new(&scene);
        let graph = WaitGraph::new(&values);
        let mut summary = summary::summarize(&findings::diagnose(&graph), label, &self.flags);
        if self.trims {
            summary.trim();
        }
        summary
    }
}
