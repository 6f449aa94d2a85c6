//! The recipe without pcmap: look at the same relative position in the other listing.

use std::collections::HashMap;

use pcmap_core::function::{Function, SourceFile};
use pcmap_core::{Offset, ptx};

use crate::score::{self, Answer, Line};

/// For each kernel, the line of each instruction of the reference, in order.
#[derive(Debug)]
pub struct Baseline(HashMap<String, Vec<Line>>);

impl Baseline {
    pub fn of_twin(kernels: &[Function]) -> Self {
        let lines = |kernel| {
            let offsets = score::scored_offsets(kernel).into_iter();
            offsets.filter_map(|offset| score::true_line(kernel, offset)).collect()
        };
        Self(kernels.iter().map(|kernel| (kernel.name.clone(), lines(kernel))).collect())
    }

    pub fn of_locs(module: &ptx::Module) -> Self {
        Self::of_module(module, |statement| {
            let frames = module.chain(statement.position?);
            let frames: Vec<(&SourceFile, u32)> =
                frames.map(|frame| (&module.files[&frame.file], frame.line)).collect();
            let own = frames.iter().find(|(file, _)| !file.is_library_header());
            own.or(frames.first()).map(|(file, line)| score::line(&file.path, *line))
        })
    }

    pub fn of_statements(module: &ptx::Module) -> Self {
        Self::of_module(module, |statement| Some(score::line("", statement.line)))
    }

    fn of_module(module: &ptx::Module, line: impl Fn(&ptx::Statement) -> Option<Line>) -> Self {
        let lines = |function: &ptx::Function| {
            (function.name.clone(), function.statements.iter().filter_map(&line).collect())
        };
        Self(module.functions.iter().map(lines).collect())
    }

    pub fn answers(&self, kernel: &Function) -> impl Fn(Offset) -> Answer {
        let ours = score::scored_offsets(kernel);
        let theirs = self.0.get(&kernel.name).map_or(&[][..], Vec::as_slice);
        move |offset| {
            let position =
                ours.partition_point(|&other| other < offset) * theirs.len() / ours.len();
            Answer {
                lines: theirs.get(position).cloned().into_iter().collect(),
                ..Answer::default()
            }
        }
    }
}
