//! What is known of a function without its code or lines.

use std::sync::Arc;

use pcmap_sass::listing;
use serde::{Deserialize, Serialize};

use crate::function::{Function, Routine};
use crate::{Arch, Offset, VirtualPc};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FunctionSummary {
    pub name: String,
    pub is_kernel: bool,
    /// `static`, so that other source files may have one of that name.
    pub is_local: bool,
    pub size: u64,
    pub padding: Option<u64>,
    /// Of its code, if no linker or loader patches that.
    pub code_hash: Option<u64>,
    pub load_address: Option<VirtualPc>,
    pub routines: Vec<Routine>,
    /// Its section's index: names can repeat in a linked cubin.
    pub section: usize,
    /// Where its instructions start, if the architecture alone does not say.
    pub starts: Option<Arc<[Offset]>>,
}

impl FunctionSummary {
    pub(super) fn of_listed(section: usize, function: &Function) -> Self {
        let is_regular =
            function.offsets().eq(function.arch().instruction_offsets(function.size()));
        Self {
            name: function.name.clone(),
            is_kernel: function.is_kernel,
            is_local: false,
            size: function.size(),
            padding: function.listed.as_ref().map(|it| listing::padding(&it.rows) as u64),
            code_hash: None,
            load_address: function.load_address,
            routines: function.routines.clone(),
            section,
            starts: (!is_regular).then(|| function.offsets().collect()),
        }
    }

    /// How many offsets cuobjdump prints.
    pub fn instruction_count(&self, arch: Arch) -> Option<u64> {
        let listed = self.starts.as_ref().map(|starts| starts.len() as u64);
        listed.or_else(|| arch.instruction_count(self.size))
    }
}
