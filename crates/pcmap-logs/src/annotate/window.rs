//! Judges consecutive instruction rows together: which image, which kernel, loaded where.

use super::finding::{Finding, MOST_MATCHES};
use super::origin::Seen;
use super::process::{CurrentFunction, Process, is_one_kernel};
use super::search::Search;
use crate::place::{Clue, Symbols, preferring};
use crate::record::Row;
use crate::remark::{Difference, Remark};
use pcmap_core::Location;
use pcmap_core::internal::{CodeRef, Comparison, Fit, ResolverExt};
use pcmap_sass::SECTION_ALIGNMENT;

/// Fewer rows than this, with nothing else to go by, may fit one place by chance.
const FEWEST_ROWS: usize = 3;

struct Candidate {
    /// Of the first row.
    place: CodeRef,
    comparison: Comparison,
    /// The first of the worst rows.
    difference: Difference,
    locations: Vec<Location>,
}

impl Candidate {
    fn fit(&self) -> Fit {
        self.comparison.fit()
    }

    fn score(&self) -> (Fit, usize) {
        (self.fit(), self.comparison.agreeing())
    }
}

/// Where one run of rows is.
#[derive(Default)]
struct Placed {
    candidates: Vec<Candidate>,
    /// Places that fit the opcodes, and were too many to look at.
    unexamined: usize,
    remarks: Vec<Remark>,
}

pub struct WindowMatcher<'a> {
    pub symbols: &'a Symbols<'a>,
    pub search: &'a Search,
    pub process: &'a mut Process,
    pub within: Option<&'a CurrentFunction>,
    /// Later lines may yet give an anchor.
    pub can_wait: bool,
}

impl WindowMatcher<'_> {
    /// One finding for each row. `None` if an anchor in a later line may yet place them.
    pub fn window(&mut self, seen: &[Seen<Row>]) -> Option<Vec<Finding>> {
        let rows: Vec<&Row> = seen.iter().map(|row| &row.what).collect();
        let mut runs = Vec::new();
        for run in rows.chunk_by(|a, b| symbol_start(a) == symbol_start(b)) {
            match self.place(run) {
                Err(Remark::ShortWindow { .. }) if self.can_wait => {
                    run.iter().for_each(|&row| self.process.add_clue(&row.into()));
                    return None;
                }
                // The excerpt may have some of them.
                Err(Remark::NotInExcerpt) if run.len() > 1 => {
                    runs.extend(run.chunks(1).map(|row| (1, self.place(row))));
                }
                Err(reason) if run[0].symbol.is_none() && run[0].is_address => {
                    runs.extend(self.place_across_functions(run, reason));
                }
                placed => runs.push((run.len(), placed)),
            }
        }
        // An image that one run of rows rules out is ruled out for the other runs too.
        let mut seen = seen;
        for (_, placed) in &mut runs {
            if let Ok(Placed { candidates, unexamined, .. }) = placed {
                keep_common_images(candidates, self.process);
                let places: Vec<_> = candidates.iter().map(|it| it.place.clone()).collect();
                if *unexamined == 0 && candidates.iter().all(|it| it.fit() >= Fit::Partly) {
                    self.process.confirm(self.symbols, &places);
                }
            }
        }
        let mut findings = Vec::new();
        for (length, placed) in runs {
            let run = seen.split_off(..length)?;
            findings.extend(self.findings(run, placed));
        }
        Some(findings)
    }

    fn findings(&mut self, rows: &[Seen<Row>], placed: Result<Placed, Remark>) -> Vec<Finding> {
        let Placed { mut candidates, unexamined, mut remarks } =
            placed.unwrap_or_else(|reason| Placed { remarks: vec![reason], ..Placed::default() });
        keep_common_images(&mut candidates, self.process);
        let first = &rows[0].what;
        let places: Vec<_> = candidates.iter().map(|it| it.place.clone()).collect();
        if is_one_kernel(&places) && unexamined == 0 {
            if first.is_address {
                self.process.anchor(first.position, &places);
            }
        } else if !places.is_empty() {
            remarks.insert(0, Remark::AmbiguousWindow { places: places.len() + unexamined });
        }
        if candidates.iter().any(|it| it.fit() == Fit::Partly) {
            remarks.push(Remark::RowsNotCompared);
        }
        let mut columns: Vec<_> =
            candidates.into_iter().map(|it| it.locations.into_iter()).collect();
        let finding = |(index, row): (usize, &Seen<Row>)| {
            let matches = columns.iter_mut().filter_map(Iterator::next).collect();
            let mut finding = Finding::new(&row.origin, matches, remarks.clone());
            finding.total += unexamined;
            finding.continues_window = index > 0;
            if row.what.is_address { finding.with_address(row.what.position) } else { finding }
        };
        rows.iter().enumerate().map(finding).collect()
    }

    fn place(&mut self, rows: &[&Row]) -> Result<Placed, Remark> {
        let first = rows[0];
        let heading = self.within.map(|within| within.name.as_str());
        let own_name = first.symbol.as_ref().map(|symbol| symbol.name.as_str());
        let name = own_name.filter(|name| !name.is_empty()).or(heading);
        let offset = first.symbol.as_ref().map(|symbol| symbol.offset.0);
        if let (Some(name), Some(offset)) =
            (name, offset.or((!first.is_address).then_some(first.position)))
        {
            let starts = self.symbols.named(name)?;
            return self.check_named(name, &starts, offset, rows);
        }
        if first.is_address {
            let mut known = self.symbols.loaded_at(first.position);
            if known.is_empty() {
                known = self.process.anchored(first.position).0;
            }
            let candidates = best_fitting(self.examine(known, rows), Fit::Unchecked);
            if !candidates.is_empty() {
                return Ok(Placed { candidates, ..Placed::default() });
            }
        }
        let is_narrowed =
            name.is_some() || !first.is_address || self.symbols.query.kernel.is_some();
        if rows.len() < FEWEST_ROWS && !is_narrowed {
            let too_short = Remark::ShortWindow { needed: FEWEST_ROWS };
            if self.can_wait {
                return Err(too_short);
            }
            if offset.is_none() {
                let loads = self.process.place(self.symbols, &Clue::from(first));
                let places =
                    loads.iter().flatten().filter_map(|it| it.at(first.position)).collect();
                let candidates = best_fitting(self.examine(places, rows), Fit::Partly);
                let placed =
                    Placed { candidates, unexamined: 0, remarks: vec![Remark::BaseUnknown] };
                return Some(placed).filter(|it| !it.candidates.is_empty()).ok_or(too_short);
            }
        }
        match name {
            Some(name) => self.look_for(&self.symbols.named(name)?, rows),
            None => (self.look_for(self.symbols.all()?, rows))
                .or_else(|reason| self.look_for(self.symbols.hidden(), rows).map_err(|_| reason)),
        }
    }

    /// For rows that name their function and offset: finds the images whose code agrees with them.
    fn check_named(
        &mut self,
        name: &str,
        starts: &[CodeRef],
        offset: u64,
        rows: &[&Row],
    ) -> Result<Placed, Remark> {
        let different_code =
            |difference| Remark::DifferentCode { function: name.to_owned(), difference };
        let places = starts.iter().filter_map(|start| start.plus(offset)).collect();
        let mut examined = self.examine(places, rows);
        examined.sort_by_key(|it| std::cmp::Reverse(it.score()));
        let Some(best) = examined.first() else {
            if starts.iter().any(CodeRef::is_in_excerpt) {
                return Err(Remark::NotInExcerpt);
            }
            let to = offset.saturating_add(rows[rows.len() - 1].position - rows[0].position);
            let reason = different_code(Difference::NoInstructions { from: offset, to });
            self.process.refute(starts, &reason);
            return Err(reason);
        };
        let warning = different_code(best.difference.clone());
        if best.comparison.is_other_build() {
            self.process.refute(starts, &warning);
            return Err(warning);
        }
        if best.fit() == Fit::OperandsDiffer {
            let score = best.score();
            examined.retain(|it| it.score() == score);
            return Ok(Placed { candidates: examined, unexamined: 0, remarks: vec![warning] });
        }
        Ok(Placed { candidates: best_fitting(examined, Fit::Unchecked), ..Placed::default() })
    }

    fn look_for(&self, sections: &[CodeRef], rows: &[&Row]) -> Result<Placed, Remark> {
        let sites = self.search.find(self.symbols, sections, rows);
        let mut likely = sites.likely;
        if self.within.is_some_and(|within| within.is_at_entry) {
            likely = preferring(likely, |place| place.offset.0 == 0);
        }
        if let Some(symbol) = &rows[0].symbol {
            let is_counted = |place: &CodeRef| is_counted_from_a_symbol(place, symbol.offset.0);
            // Only a long window is surer than its offset, which may count from a symbol we lack.
            likely = preferring(likely, is_counted);
            likely.retain(|place| rows.len() >= FEWEST_ROWS || is_counted(place));
        }
        // The likeliest first. The others stay, since a paste's addresses may have been edited.
        likely
            .sort_by_key(|at| rows[0].position.wrapping_sub(at.offset.0) % SECTION_ALIGNMENT != 0);
        let unexamined = likely.split_off(likely.len().min(MOST_MATCHES)).len();
        let mut similar = sites.similar.into_iter().chain(likely.first().cloned());
        let candidates = best_fitting(self.examine(likely, rows), Fit::Partly);
        if !candidates.is_empty() {
            return Ok(Placed { candidates, unexamined, remarks: Vec::new() });
        }
        if sections.iter().any(CodeRef::is_in_excerpt) {
            return Err(Remark::NotInExcerpt);
        }
        Err(Remark::WindowNotFound(similar.next_back().filter(|_| rows.len() >= FEWEST_ROWS)))
    }

    /// `x/20i $pc-80` near a function's start or end runs on into its neighbour.
    fn place_across_functions(
        &mut self,
        rows: &[&Row],
        reason: Remark,
    ) -> Vec<(usize, Result<Placed, Remark>)> {
        let is_padding = |row: &&Row| row.instruction.is_nop() || is_self_branch(row);
        let is_border = |last: &&Row, next: &&Row| {
            next.position.is_multiple_of(SECTION_ALIGNMENT)
                && is_padding(last)
                && !next.instruction.is_nop()
        };
        let parts: Vec<_> = rows.chunk_by(|last, next| !is_border(last, next)).collect();
        if parts.len() == 1 {
            return vec![(rows.len(), Err(reason))];
        }
        let mut place = |part: &[&Row]| {
            if part.iter().all(is_padding) {
                return Err(Remark::Padding);
            }
            self.place(part)
        };
        parts.into_iter().map(|part| (part.len(), place(part))).collect()
    }

    /// Compares the rows with the code at each place that has room for them.
    fn examine(&self, firsts: Vec<CodeRef>, rows: &[&Row]) -> Vec<Candidate> {
        let spread = |first: &CodeRef| -> Option<Vec<CodeRef>> {
            rows.iter().map(|row| first.plus(row.position - rows[0].position)).collect()
        };
        let places: Vec<CodeRef> = firsts.iter().filter_map(spread).flatten().collect();
        let mut locations = self.symbols.locate(&places).into_iter();
        let candidate = |places: &[CodeRef]| {
            let locations: Vec<_> = locations.by_ref().take(places.len()).collect();
            self.compare(&places[0], locations.into_iter().collect::<Option<_>>()?, rows)
        };
        places.chunks(rows.len()).filter_map(candidate).collect()
    }

    fn compare(
        &self,
        place: &CodeRef,
        locations: Vec<Location>,
        rows: &[&Row],
    ) -> Option<Candidate> {
        let binary = place.file.binary().ok()?;
        let prepared = self.symbols.resolver.prepare(&binary, place.function()).ok()?;
        let base = rows[0].position.checked_sub(place.offset.0);
        let shown = locations.iter().zip(rows).map(|(at, row)| (at.offset, &row.instruction));
        let text_at = |offset| locations.iter().find(|at| at.offset == offset)?.sass.text.clone();
        let comparison = Comparison::of(&prepared.function, base, shown, text_at);
        let worst = comparison.worst()?;
        let Location { offset, sass, image, .. } = &locations[worst];
        let difference = Difference::Instruction {
            offset: *offset,
            arch: image.arch,
            shown: rows[worst].text.clone(),
            actual: sass.text.clone().or(sass.opcode.clone()).unwrap_or_default(),
        };
        Some(Candidate { place: place.clone(), comparison, difference, locations })
    }
}

/// Those that agree with the rows, or else those that are no worse than `least`.
fn best_fitting(mut candidates: Vec<Candidate>, least: Fit) -> Vec<Candidate> {
    candidates.retain(|it| it.fit() >= least);
    preferring(candidates, |it| it.fit() >= Fit::Partly)
}

fn keep_common_images(candidates: &mut Vec<Candidate>, process: &Process) {
    let places: Vec<_> = candidates.iter().map(|it| it.place.clone()).collect();
    if is_one_kernel(&places) {
        *candidates = preferring(std::mem::take(candidates), |it| process.allows(&it.place));
    }
}

/// The same for the rows of one symbol.
fn symbol_start(row: &Row) -> Option<u64> {
    row.symbol.as_ref().map(|symbol| row.position.wrapping_sub(symbol.offset.0))
}

fn is_counted_from_a_symbol(place: &CodeRef, offset: u64) -> bool {
    place.symbol_starts().any(|start| place.offset.0.checked_sub(start.offset.0) == Some(offset))
}

/// Its target may be an address or an offset, which agree only in their low bits.
fn is_self_branch(row: &Row) -> bool {
    let is_here = |target: u64| row.position.wrapping_sub(target).is_multiple_of(SECTION_ALIGNMENT);
    row.instruction.jump_target().is_some_and(is_here)
}
