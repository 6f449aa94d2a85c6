//! What one process's cuda-gdb session shows.

mod reader;

use std::collections::BTreeMap;
use std::path::PathBuf;

use pcmap_core::VirtualPc;
use pcmap_core::internal::SymbolicAddress;
use pcmap_logs::forms::Kernel;
use pcmap_logs::place::Clue;
use pcmap_logs::record::{FileLine, Thread, ThreadRow, WarpRow};

use self::reader::Context;
use super::Device;

/// Kernels go by cuda-gdb's number for them.
#[derive(Debug, Default)]
pub struct Transcript {
    pub devices: BTreeMap<u32, Device>,
    pub kernels: BTreeMap<u32, Kernel>,
    /// A later table of a kernel replaces an earlier one.
    pub threads: BTreeMap<u32, Table<ThreadRow>>,
    pub warps: Table<ListedWarp>,
    pub clues: Vec<Clue>,
    pub lines: BTreeMap<VirtualPc, FileLine>,
    /// `info symbol $pc` prints no address. With each, the thread that was in focus.
    pub symbols_of_focus: Vec<(Option<Thread>, SymbolicAddress)>,
    pub image_files: Vec<PathBuf>,
    pub exception: Option<Exception>,
    /// It said that there are no threads.
    pub is_idle: bool,
    /// The PC of the row that was marked as the focus, before any was announced.
    pub marked_pc: Option<VirtualPc>,
    context: Context,
}

#[derive(Debug)]
pub struct Table<Row> {
    pub rows: Vec<Row>,
    /// It was filtered, cut short or abridged.
    pub is_partial: bool,
    /// It took the place of an earlier one.
    pub is_repeat: bool,
}

/// A row of the table of warps, with what the heading above it said.
#[derive(Debug)]
pub struct ListedWarp {
    pub device: u32,
    pub sm: Option<u32>,
    pub warp: WarpRow,
}

#[derive(Debug, Default)]
pub struct Exception {
    pub name: Option<String>,
    /// cuda-gdb announced SIGTRAP. The host gets that too, so it counts only with a `thread`.
    pub is_stop: bool,
    pub error_pc: Option<VirtualPc>,
    pub thread: Option<Thread>,
    /// What `info symbol $errorpc` printed for that thread.
    pub symbol: Option<SymbolicAddress>,
}

impl<Row> Default for Table<Row> {
    fn default() -> Self {
        Self { rows: Vec::new(), is_partial: false, is_repeat: false }
    }
}

impl<Row> Table<Row> {
    fn start_anew(&mut self, is_partial: bool) {
        // Nothing is lost if a whole table replaces a filtered one.
        self.is_repeat |= !self.rows.is_empty() && (is_partial || !self.is_partial);
        self.is_partial = is_partial;
        self.rows.clear();
    }
}
