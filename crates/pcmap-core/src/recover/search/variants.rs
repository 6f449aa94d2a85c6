//! Which variant of a Triton kernel some code is.

use std::path::PathBuf;

use super::Recovery;
use crate::TritonVariant;
use crate::binary::{Binary, FunctionRef};
use crate::formats::container::Format;
use crate::function::Function;
use crate::recover::Context;
use crate::store::jit::triton;

impl Recovery {
    /// `function` has the best lines that could be had.
    pub fn triton_variants(
        &self,
        binary: &Binary,
        wanted: &FunctionRef,
        function: &Function,
        context: &Context<'_>,
    ) -> Vec<TritonVariant> {
        let is_from_python = function.is_from_python();
        let may_be_triton =
            is_from_python || function.source.is_none() && triton::may_have_made(wanted);
        if !may_be_triton || !context.may_reassemble {
            return Vec::new();
        }
        let own = triton::variants((binary.format() == Format::Cubin).then(|| binary.path()));
        if !own.is_empty() {
            return own;
        }
        // A folder that the user named may be a cache from another machine.
        let with = context.options.with.iter().map(|path| context.options.locate(path));
        let named = with.chain([binary.path().to_owned()]);
        let named: Vec<PathBuf> = named.filter(|path| is_from_python && path.is_dir()).collect();
        self.jit(wanted, context).variants(function, &named)
    }
}
