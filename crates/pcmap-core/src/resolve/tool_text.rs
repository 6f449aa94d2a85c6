//! Decides how much code to send to nvdisasm, for the instructions that our decoder does not know.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::operands::{self, Disassemblers, Fetched};
use super::prepared::Prepared;
use crate::io::cache::Cache;
use crate::io::toolkit::Toolkits;
use crate::{Offset, Options};

/// nvdisasm takes about as long on a function this small as on one instruction.
const SMALL_FUNCTION: u64 = 32 << 10;
const DISASSEMBLER_SECONDS: u32 = 20;

#[derive(Debug)]
pub(super) struct ToolText {
    /// `None` if no tool may run.
    toolkits: Option<Arc<Toolkits>>,
    limit: Duration,
    cache: Cache,
    disassemblers: OnceLock<Disassemblers>,
}

impl ToolText {
    pub fn new(toolkits: Option<Arc<Toolkits>>, options: &Options, cache: Cache) -> Self {
        let limit = options.time_limit(DISASSEMBLER_SECONDS);
        Self { toolkits, limit, cache, disassemblers: OnceLock::new() }
    }

    /// `None` if our decoder knows all of these bytes.
    fn disassemblers(&self, prepared: &Prepared, range: Range<u64>) -> Option<&Disassemblers> {
        let toolkits = self.toolkits.as_ref().filter(|_| prepared.needs_a_disassembler(range))?;
        Some(
            self.disassemblers
                .get_or_init(|| Disassemblers::new(toolkits.find("nvdisasm"), self.limit)),
        )
    }

    /// The text that our decoder lacks around each place, from as few runs of nvdisasm as can be.
    pub fn around(
        &self,
        places: &[(Arc<Prepared>, Offset)],
        context: usize,
    ) -> Vec<Option<Fetched>> {
        let needed_at = |(prepared, offset): &(Arc<Prepared>, Offset)| {
            self.disassemblers(prepared, prepared.around(*offset, context))
        };
        let Some(disassemblers) = places.iter().find_map(needed_at) else {
            return vec![None; places.len()];
        };
        let is_one_function =
            places.iter().all(|(prepared, _)| Arc::ptr_eq(prepared, &places[0].0));
        let (mut windows, mut slots) = (Vec::new(), Vec::new());
        for group in places.chunk_by(|a, b| Arc::ptr_eq(&a.0, &b.0)) {
            let (prepared, offset) = &group[0];
            let function = &prepared.function;
            if prepared.whole_text.get().is_some() || group.iter().find_map(needed_at).is_none() {
                slots.push((group, None));
                continue;
            }
            // A second question about a function is likely to be followed by more.
            let wants_whole = prepared.had_a_window.swap(true, Ordering::Relaxed)
                || group.len() > 1
                || is_one_function && function.size() <= SMALL_FUNCTION;
            slots.push((group, Some((windows.len(), wants_whole))));
            windows.push(operands::window(
                function,
                if wants_whole { 0..u64::MAX } else { prepared.around(*offset, context) },
            ));
        }
        let fetched = if windows.is_empty() {
            Vec::new()
        } else {
            disassemblers.fetch(&windows, &self.cache)
        };
        let mut texts = Vec::with_capacity(places.len());
        for (group, slot) in slots {
            let whole_text = &group[0].0.whole_text;
            let text = match slot {
                Some((index, true)) => Some(whole_text.get_or_init(|| fetched[index].clone())),
                Some((index, false)) => Some(&fetched[index]),
                None => whole_text.get(),
            };
            texts.extend(std::iter::repeat_n(text.cloned(), group.len()));
        }
        texts
    }
}
