//! The recipe without pcmap: look at the same relative position in the other listing.

use std::collections::HashMap;

use pcmap_core::Offset;
use pcmap_core::internal::{Function, ptx};

use crate::score::{self, Answer};

/// For each kernel, the line of each instruction of the reference, in order.
#[derive(Debug)]
pub struct Baseline(HashMap<String, Vec<Answer>>);

impl Baseline {
    pub fn of_twin(kernels: &[Function]) -> Self {
        let lines = |kernel: &Function| {
            let offsets = score::scored_offsets(kernel).into_iter();
            let answers = offsets.map(|offset| Answer::in_table(kernel.source.as_ref(), offset));
            answers.filter(|answer| !answer.lines.is_empty()).collect()
        };
        Self(kernels.iter().map(|kernel| (kernel.name.clone(), lines(kernel))).collect())
    }

    pub fn of_locs(module: &ptx::Module) -> Self {
        Self::of_module(module, |statement| {
            let frames = module.chain(statement.position?);
            let frames = frames.map(|frame| (module.files[&frame.file].path.clone(), frame.line));
            Some(Answer::of_chain(&frames.collect::<Vec<_>>()))
        })
    }

    pub fn of_statements(module: &ptx::Module) -> Self {
        Self::of_module(module, |statement| {
            Some(Answer::of_chain(&[(String::new(), statement.line)]))
        })
    }

    fn of_module(module: &ptx::Module, line: impl Fn(&ptx::Statement) -> Option<Answer>) -> Self {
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
            theirs.get(position).cloned().unwrap_or_default()
        }
    }
}
