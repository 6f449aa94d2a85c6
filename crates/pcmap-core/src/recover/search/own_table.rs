//! For code that has a table: finds its PTX, whose `.loc` lines have the callers.

use super::Search;
use crate::notes::Remark;
use crate::recover::ptx_modules::PtxMatch;
use crate::store::ptx_text::{self, PtxText};

impl Search<'_> {
    pub(super) fn complete_callers(&mut self) {
        if self.target.ptx.is_none() || !self.context.may_reassemble {
            return;
        }
        self.take_embedded_callers();
        if !self.has_loc_callers()
            && let Some(store) = self.named_store()
        {
            let texts = self.texts_in(&store);
            self.take_callers(&texts);
        }
        if !self.has_loc_callers() {
            self.take_cached_callers();
        }
        if !self.has_loc_callers() {
            self.take_rebuilt_callers();
        }
        if self.has_loc_callers() {
            self.remarks.retain(|note| !matches!(note, Remark::PtxOfOtherSources(_)));
        }
    }

    fn has_loc_callers(&self) -> bool {
        self.target.source.as_ref().is_some_and(|table| table.has_loc_callers)
    }

    pub(super) fn take_callers(&mut self, texts: &[PtxText]) -> bool {
        texts.iter().any(|text| {
            let fit = self.recovery.modules.apply(text, self.target);
            let fit = self.readable(fit);
            if matches!(fit, Some(PtxMatch::OtherLines(_))) {
                self.remarks.push(Remark::PtxOfOtherSources(text.file.clone()));
            }
            matches!(fit, Some(PtxMatch::Own))
        })
    }

    fn take_embedded_callers(&mut self) {
        let (binary, wanted, cache) = (self.binary, self.wanted, self.context.cache);
        let make = || {
            for (id, entry) in ptx_text::embedded(binary, wanted, cache)? {
                let text = PtxText::defining(&self.key, binary, id, entry.name.clone(), cache)?;
                if self.take_callers(text.as_slice()) {
                    return Ok(self.target.source.clone());
                }
            }
            Ok(None)
        };
        let key = ("loc callers", wanted.entry, wanted.summary.section);
        let table = binary.cached(cache, &key, make, Option::is_some);
        if let Some(table) = self.readable(table).flatten() {
            self.target.source = Some(table);
        }
    }

    fn take_rebuilt_callers(&mut self) {
        let (rebuilder, context) = (&self.recovery.rebuilder, self.context);
        if context.options.rebuild.is_none() {
            return;
        }
        if let Some(known) = rebuilder.recall(self.target, context) {
            self.target.source = known.source;
            return;
        }
        let outcome =
            rebuilder.try_builds((self.binary, self.wanted), &self.key.clone(), context, |built| {
                let texts = self.texts_in(&built);
                self.take_callers(&texts)
            });
        self.remarks.extend(outcome.err().map(Remark::RebuildFailed));
        if self.has_loc_callers() {
            rebuilder.remember(self.target, self.target.clone(), context);
        }
    }
}
