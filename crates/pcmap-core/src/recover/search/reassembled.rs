//! Twins assembled from PTX: which texts, assemblers and options are tried.

use super::Search;
use crate::notes::{Refusal, Release, Remark};
use crate::recover::ptxas_options;
use crate::store::ptx_text::{self, PtxText};

/// A binary's own PTX seldom has `.loc` lines if its cubin has no table, so with no ptxas to use,
/// only a small text is looked into.
const SMALL_PTX: u64 = 1 << 20;

impl Search<'_> {
    pub(super) fn reassemble_embedded_ptx(&mut self) {
        let entries =
            self.readable(ptx_text::embedded(self.binary, self.wanted, self.context.cache));
        if self.texts.is_empty() && entries.as_ref().is_some_and(Vec::is_empty) {
            self.obstacles.push(Remark::NoPtx);
        }
        let mut texts = Vec::new();
        for (id, entry) in entries.into_iter().flatten() {
            if entry.payload.size() > SMALL_PTX && !self.has_matching_ptxas() {
                self.note_missing_ptxas();
                continue;
            }
            let (file, cache) = (entry.name.clone(), self.context.cache);
            let text = PtxText::defining(&self.key, self.binary, id, file, cache);
            texts.extend(self.readable(text).flatten());
        }
        let (texts, earlier) = (self.likeliest(texts), self.obstacles.len());
        self.reassemble(texts);
        // That the binary's own PTX has no lines is the failure that its first note tells.
        let is_known = |note: &Remark| {
            matches!(note, Remark::TwinRefused { why: Refusal::BuiltWithoutLineinfo, .. })
        };
        let added = self.obstacles.split_off(earlier);
        self.obstacles.extend(added.into_iter().filter(|note| !is_known(note)));
    }

    pub(super) fn has_matching_ptxas(&self) -> bool {
        let assemblers = self.recovery.reassembler.assemblers(self.context);
        assemblers.iter().any(|ptxas| self.wanted.recipe.admits(ptxas.release))
    }

    pub(super) fn note_missing_ptxas(&mut self) {
        if self.context.may_reassemble {
            let (release, no_tools) =
                (Release(self.wanted.recipe.release), self.context.options.no_tools);
            self.obstacles.push(Remark::NoMatchingPtxas { release, no_tools });
        }
    }

    pub(super) fn reassemble(&mut self, mut texts: Vec<PtxText>) {
        let arch = self.target.arch();
        let is_known = |text: &PtxText| self.texts.iter().any(|known| known.hash == text.hash);
        texts.retain(|text| !self.matched_texts.contains(&text.hash) && !is_known(text));
        for text in texts.iter().filter(|text| text.entry.arch.number() <= arch.number()) {
            let has_ptx_line =
                self.target.ptx.is_some() || self.ptx_only.is_some() || !self.identical.is_empty();
            // Every text with lines is tried, since two may fit and disagree.
            if text.has_lines || !has_ptx_line {
                self.assemble(text);
            }
        }
        self.texts.extend(texts);
    }

    /// PTX without `.loc` lines is of use only if it gives the very same code.
    fn assemble(&mut self, text: &PtxText) {
        let reassembler = &self.recovery.reassembler;
        let has_matching = self.has_matching_ptxas();
        if !has_matching {
            self.note_missing_ptxas();
        }
        let mut nearest = None;
        for ptxas in reassembler.assemblers(self.context) {
            let is_matching = self.wanted.recipe.admits(ptxas.release);
            if !is_matching && (!text.has_lines || nearest.is_some() || has_matching) {
                continue;
            }
            for options in self.recipes(text) {
                match reassembler.twin(self.target, text, ptxas, &options, self.context) {
                    Ok(twin) if self.is_identical(&twin) => {
                        return self.offer(twin, None, std::slice::from_ref(text));
                    }
                    Ok(twin) => drop(nearest.get_or_insert(twin)),
                    Err(error) => {
                        let (origin, error) = (text.file.clone(), Some(error));
                        self.obstacles.push(Remark::ReassemblyFailed { origin, error });
                        break;
                    }
                }
            }
        }
        match nearest {
            Some(twin) if twin.function.source.is_some() => {
                self.offer(twin, None, std::slice::from_ref(text));
            }
            Some(_) => {
                let origin = text.file.clone();
                self.obstacles.push(Remark::ReassemblyFailed { origin, error: None });
            }
            None => {}
        }
    }

    /// The options to try: those that the cubin records, or else those of the PTX beside it, then
    /// those of this text.
    pub(super) fn recipes(&self, text: &PtxText) -> Vec<Vec<String>> {
        let beside =
            ptx_text::embedded(self.binary, self.wanted, self.context.cache).unwrap_or_default();
        let beside = beside.first().map(|(_, entry)| &entry.ptxas_options);
        let recorded = [Some(&self.wanted.recipe.ptxas_options).filter(|known| known.is_some())];
        let recorded = recorded.into_iter().chain([beside, Some(&text.entry.ptxas_options)]);
        let mut recipes = Vec::new();
        for options in recorded.flatten() {
            let options = ptxas_options::repeatable(options.as_deref().unwrap_or_default());
            if !recipes.contains(&options) {
                recipes.push(options);
            }
        }
        recipes
    }
}
