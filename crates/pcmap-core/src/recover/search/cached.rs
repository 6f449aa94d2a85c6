//! JIT caches: only what is proved to be this code is taken, and nothing is ever aligned.

use std::collections::HashSet;

use super::{MOST_TEXTS, Search};
use crate::ErrorKind;
use crate::formats::container::Format;
use crate::notes::Remark;
use crate::store::Twin;
use crate::store::jit::{Cached, CachedBuild, JitSearch};
use crate::store::ptx_text::PtxText;

impl<'a> Search<'a> {
    fn jit(&self) -> JitSearch<'a> {
        self.recovery.jit(self.wanted, self.context)
    }

    fn find_cached(&self) -> Cached {
        if self.context.may_reassemble { self.jit().find(self.target) } else { Cached::default() }
    }

    /// For code with no table. The caches' twins come before the binary's own PTX, and their PTX
    /// after it.
    pub(super) fn search_unasked(&mut self) {
        let cached = self.find_cached();
        self.quietly(|search| {
            for CachedBuild { build, twin, texts } in &cached.identical {
                if search.is_identical(twin) {
                    search.offer(twin.clone(), Some(build), texts);
                }
            }
        });
        if self.identical.is_empty() {
            self.reassemble_embedded_ptx();
        }
        if self.identical.is_empty() {
            self.reassemble_cached_ptx(cached);
        }
    }

    fn reassemble_cached_ptx(&mut self, cached: Cached) {
        for text in self.cached_texts(cached) {
            let has_ptx_line =
                self.target.ptx.is_some() || self.ptx_only.is_some() || !self.identical.is_empty();
            if has_ptx_line && !text.has_lines || self.texts.iter().any(|it| it.hash == text.hash) {
                continue;
            }
            if !text.is_unproved && !self.has_matching_ptxas() {
                return self.note_missing_ptxas();
            }
            if let Some(twin) = self.identical_assembly(&text) {
                self.quietly(|search| search.offer(twin, None, std::slice::from_ref(&text)));
            }
        }
    }

    /// For a loaded image whose table leaves something open, and for all of Triton's.
    pub(super) fn take_cached_callers(&mut self) {
        let table = self.target.source.iter();
        let has_doubts = table.flat_map(|table| &table.rows).any(|row| row.doubt.is_some());
        let is_loaded = matches!(self.binary.format(), Format::Dump | Format::Cubin | Format::Cupy);
        if !(is_loaded && has_doubts || self.target.is_from_python()) {
            return;
        }
        let mut texts = self.cached_texts(self.find_cached());
        texts.retain(|text| text.has_lines);
        self.quietly(|search| {
            texts.iter().any(|text| {
                (!text.is_unproved || search.identical_assembly(text).is_some())
                    && search.take_callers(std::slice::from_ref(text))
            });
        });
    }

    /// The PTX beside the identical builds or, if there are none, that which lies by itself.
    fn cached_texts(&self, Cached { mut identical, unproved }: Cached) -> Vec<PtxText> {
        let (jit, own) = (self.jit(), self.wanted.identity());
        let unproved = if identical.is_empty() { &unproved[..] } else { &[] };
        let alone = unproved.iter().flat_map(|path| jit.texts_in(path));
        let alone = alone.map(|text| PtxText { is_unproved: true, ..text });
        identical.sort_by_key(|cached| cached.build.function.identity() != own);
        let beside = identical.into_iter().flat_map(|cached| cached.texts);
        let mut seen = HashSet::new();
        beside.chain(alone).filter(|text| seen.insert(text.hash)).take(MOST_TEXTS).collect()
    }

    /// Any failure but a want of time may be that of a damaged entry, and is not told.
    fn identical_assembly(&mut self, text: &PtxText) -> Option<Twin> {
        let (reassembler, context) = (&self.recovery.reassembler, self.context);
        let (recipes, recipe) = (self.recipes(text), &self.wanted.recipe);
        for ptxas in reassembler.assemblers(context).iter().filter(|it| recipe.admits(it.release)) {
            for options in &recipes {
                match reassembler.twin(self.target, text, ptxas, options, context) {
                    Ok(twin) if self.is_identical(&twin) => return Some(twin),
                    Err(error) if !text.is_unproved && error.kind() == ErrorKind::Timeout => {
                        let (origin, error) = (text.file.clone(), Some(error));
                        self.obstacles.push(Remark::ReassemblyFailed { origin, error });
                        return None;
                    }
                    Ok(_) => {}
                    Err(_) => break,
                }
            }
        }
        None
    }

    /// Drops what `work` has to say of entries that were of no use.
    fn quietly(&mut self, work: impl FnOnce(&mut Self)) {
        let (remarks, obstacles) = (self.remarks.len(), self.obstacles.len());
        work(self);
        self.remarks.truncate(remarks);
        self.obstacles.truncate(obstacles);
    }
}
