//! Keeps parsed PTX, and corrects line tables with it.

use std::sync::Arc;

use crate::Result;
use crate::correct::{self, Verdict};
use crate::formats::ptx::Module;
use crate::function::{Function, SourceTable};
use crate::memo::Memo;
use crate::store::ptx_text::PtxText;

/// Bytes of parsed PTX kept for a binary's other functions.
const PARSED_BUDGET: u64 = 512 << 20;
/// Parsed, PTX takes about this many times its size.
const GROWTH: u64 = 3;

#[derive(Debug)]
pub(super) struct PtxModules(Memo<u128, Result<Arc<Module>>>);

impl Default for PtxModules {
    fn default() -> Self {
        Self(Memo::new(PARSED_BUDGET))
    }
}

impl PtxModules {
    pub fn memory(&self) -> u64 {
        self.0.weight()
    }

    pub fn parse(&self, text: &PtxText) -> Result<Arc<Module>> {
        self.0.get_or_make(text.hash, GROWTH * text.entry.payload.size(), || {
            (text.entry.payload.bytes())
                .and_then(|bytes| Module::parse(&String::from_utf8_lossy(&bytes)))
                .map(Arc::new)
                .map_err(|error| error.within(&text.file))
        })
    }

    /// Corrects `function` if it was compiled from `text`.
    pub fn apply(&self, text: &PtxText, function: &mut Function) -> Result<PtxMatch> {
        if !text.has_lines || function.source.is_none() || function.ptx.is_none() {
            return Ok(PtxMatch::None);
        }
        Ok(match correct::with_ptx(function, &*self.parse(text)?, &text.function) {
            Verdict::Corrected(table) => {
                function.source = Some(table);
                PtxMatch::Own
            }
            Verdict::OtherLines(mut table) => {
                table.date_by(text.written);
                PtxMatch::OtherLines(table)
            }
            Verdict::OtherCode => PtxMatch::None,
        })
    }
}

#[derive(Debug)]
pub(super) enum PtxMatch {
    /// The function was compiled from it.
    Own,
    /// It has the function's statements at other source lines, which give this table.
    OtherLines(SourceTable),
    None,
}
