//! An instruction in a stored file, before any code is read.

use std::collections::HashSet;
use std::sync::Arc;

use super::file::StoredFile;
use crate::binary::{FunctionRef, Selection};
use crate::formats::container::Format;
use crate::{Offset, Result};

#[derive(Clone, Debug)]
pub struct CodeRef {
    pub file: Arc<StoredFile>,
    pub selection: Arc<Selection>,
    /// Of its function in the selection.
    pub index: usize,
    pub offset: Offset,
}

impl CodeRef {
    /// The start of each selected symbol: a function, or a callee inside one.
    pub(super) fn starts(file: &Arc<StoredFile>, selection: &Arc<Selection>) -> Vec<Self> {
        let start = |(index, function): (usize, &FunctionRef)| {
            let offset = function.routine().map_or(Offset(0), |routine| routine.range.start);
            Self { file: file.clone(), selection: selection.clone(), index, offset }
        };
        selection.functions.iter().enumerate().map(start).collect()
    }

    pub fn function(&self) -> &FunctionRef {
        &self.selection.functions[self.index]
    }

    /// The image's id and the function's name. A linked image can have two functions of one name.
    pub fn section(&self) -> (&str, &str) {
        (&self.function().image.id, &self.function().summary.name)
    }

    /// The name of the symbol that was selected.
    pub fn symbol(&self) -> &str {
        let function = self.function();
        function.routine().map_or(&function.summary.name, |routine| &routine.name)
    }

    /// Whether it is the start of a kernel, and not of a function or callee.
    pub fn is_kernel(&self) -> bool {
        self.function().summary.is_kernel && self.offset.0 == 0
    }

    pub fn is_in_image_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.file, &other.file) && self.function().entry == other.function().entry
    }

    /// `None` unless an instruction of the same function starts there.
    pub fn at(&self, offset: u64) -> Option<Self> {
        let FunctionRef { image, summary, .. } = self.function();
        let is_instruction = offset < summary.size
            && offset.is_multiple_of(image.arch.instruction_size().unwrap_or(4))
            && !image.arch.is_control_word(Offset(offset))
            && summary.starts.as_ref().is_none_or(|all| all.binary_search(&Offset(offset)).is_ok());
        is_instruction.then(|| Self { offset: Offset(offset), ..self.clone() })
    }

    /// The start of each function of its image.
    pub fn image_functions(&self) -> Result<Vec<Self>> {
        let selection = self.file.binary()?.select_image(self.function().entry)?;
        Ok(Self::starts(&self.file, &Arc::new(selection)))
    }

    /// The start of its section, and of each callee in that.
    pub fn symbol_starts(&self) -> impl Iterator<Item = Self> {
        let routines = self.function().summary.routines.iter().map(|routine| routine.range.start);
        std::iter::once(Offset(0)).chain(routines).map(|offset| Self { offset, ..self.clone() })
    }

    /// Whether it is from a listing that has gaps, or stops before its function's padding.
    pub fn is_in_excerpt(&self) -> bool {
        let summary = &self.function().summary;
        (summary.starts.is_some() || summary.padding == Some(0))
            && self.file.binary().is_ok_and(|binary| binary.format() == Format::Listing)
    }

    pub fn plus(&self, bytes: u64) -> Option<Self> {
        self.at(self.offset.0.checked_add(bytes)?)
    }

    /// The instruction before this one, from Fermi on.
    pub fn previous(&self) -> Option<Self> {
        let step = self.function().image.arch.instruction_size()?;
        (1..=2).find_map(|steps| self.at(self.offset.0.checked_sub(steps * step)?))
    }

    /// Drops those that repeat an earlier one, as when two files hold one image.
    pub fn distinct(mut all: Vec<Self>) -> Vec<Self> {
        let mut seen = HashSet::new();
        all.retain(|code| seen.insert((code.function().identity(), code.offset)));
        all
    }
}
