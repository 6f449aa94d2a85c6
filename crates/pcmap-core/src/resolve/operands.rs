//! The text of instructions that our decoder does not know: which disassembler to ask, and what
//! it has already said.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::function::Function;
use crate::io::cache::Cache;
use crate::io::stamp::FileStamp;
use crate::io::threads::joined;
use crate::memo::locked;
use crate::notes::Remark;
use crate::resolve::nvdisasm::{self, Window};
use crate::{Arch, Offset};

/// Windows start and end on multiples of this, so that nearby PCs share one.
const GRAIN: u64 = 1024;

/// The text of a run of instructions.
#[derive(Debug)]
pub struct OperandText {
    arch: Arch,
    start: Offset,
    pub lines: Vec<String>,
}

impl OperandText {
    pub fn at(&self, offset: Offset) -> Option<&str> {
        let index = self.arch.instruction_count(offset.0.checked_sub(self.start.0)?)?;
        self.lines.get(index as usize).map(String::as_str)
    }
}

/// The text, or why there is none.
pub type Fetched = Result<Arc<OperandText>, Remark>;

pub(super) fn window(function: &Function, range: Range<u64>) -> Window {
    let end = range.end.saturating_add(GRAIN - 1).min(function.size() + GRAIN - 1) / GRAIN * GRAIN;
    let start = range.start.min(function.size()) / GRAIN * GRAIN;
    let mut code = function.code[start as usize..end.min(function.size()) as usize].to_vec();
    code.truncate(code.len() / 16 * 16);
    Window { arch: function.arch(), start: Offset(start), code }
}

#[derive(Debug)]
pub(super) struct Disassemblers {
    tools: Vec<PathBuf>,
    stamps: Vec<Option<FileStamp>>,
    limit: Duration,
    /// How often each tool has failed on each architecture, and what it last said.
    failures: Mutex<HashMap<(usize, Arch), (u32, String)>>,
}

impl Disassemblers {
    pub fn new(tools: Vec<PathBuf>, limit: Duration) -> Self {
        Self {
            stamps: tools.iter().map(|tool| FileStamp::at(tool)).collect(),
            tools,
            limit,
            failures: Mutex::default(),
        }
    }

    pub fn fetch(&self, windows: &[Window], cache: &Cache) -> Vec<Fetched> {
        let key = |window| ("operands", &self.stamps, window);
        let mut lines: HashMap<&Window, Result<Vec<String>, Remark>> = HashMap::new();
        let mut missing: HashMap<Arch, Vec<&Window>> = HashMap::new();
        for window in windows {
            lines.entry(window).or_insert_with(|| {
                Ok(cache.get(&key(window)).unwrap_or_else(|| {
                    missing.entry(window.arch).or_default().push(window);
                    Vec::new()
                }))
            });
        }
        // Waiting on a tool must not tie up the pool that other requests search on.
        let outcomes: Vec<_> = std::thread::scope(|scope| {
            let runs: Vec<_> = missing
                .iter()
                .map(|(&arch, batch)| scope.spawn(move || self.run(arch, batch)))
                .collect();
            runs.into_iter().map(joined).collect()
        });
        for (batch, outcome) in missing.values().zip(outcomes) {
            match outcome {
                Ok(texts) => {
                    for (&window, text) in batch.iter().zip(texts) {
                        cache.put(&key(window), &text);
                        lines.insert(window, Ok(text));
                    }
                }
                Err(note) => lines.extend(batch.iter().map(|&window| (window, Err(note.clone())))),
            }
        }
        let text_of = |window: &Window| {
            lines[window].clone().map(|lines| {
                Arc::new(OperandText { arch: window.arch, start: window.start, lines })
            })
        };
        windows.iter().map(text_of).collect()
    }

    fn run(&self, arch: Arch, batch: &[&Window]) -> Result<Vec<Vec<String>>, Remark> {
        // One failure may be the fault of one window. More mean that the tool is old or broken.
        const MOST_TRIES: u32 = 2;
        let mut complaints = Vec::new();
        for (index, tool) in self.tools.iter().enumerate() {
            let (tries, mut complaint) =
                locked(&self.failures).get(&(index, arch)).cloned().unwrap_or_default();
            if tries < MOST_TRIES {
                match nvdisasm::disassemble(tool, batch, self.limit) {
                    Ok(texts) => return Ok(texts),
                    Err(error) => {
                        complaint = error.to_string().lines().next().unwrap_or_default().to_owned()
                    }
                }
                locked(&self.failures).insert((index, arch), (tries + 1, complaint.clone()));
            }
            complaints.push(complaint);
        }
        Err(Remark::NoOperandText { arch, complaints })
    }
}
