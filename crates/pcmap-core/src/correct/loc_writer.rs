//! Writes a function's `.loc` lines as LLVM would have, from what its rows give away.

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::draft::{Draft, positions};
use super::stretches::{Stretch, Stretches};
use crate::formats::ptx::inlined_at::{Call, Loc, Place};
use crate::function::TableFrame;

/// How many stretches ahead a later line of the same call is looked for.
const LOOKAHEAD: usize = 64;

/// What the instructions of a stretch say of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Seen {
    Nothing,
    /// A chain of which only the innermost line is known to hold.
    Line(u32),
    Chain(u32),
}

/// The `.loc` that a stretch is taken to be under.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub loc: usize,
    pub is_guess: bool,
}

fn place(frame: &TableFrame) -> Place {
    [frame.file, frame.line, 0]
}

fn has_one_site(calls: &[Call]) -> bool {
    calls.windows(2).all(|pair| pair[0].site == pair[1].site)
}

fn fingerprint(chain: &[TableFrame]) -> u64 {
    let words: SmallVec<[[u32; 2]; 16]> = positions(chain).map(Into::into).collect();
    xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(&words))
}

pub(super) struct LocWriter<'a> {
    draft: &'a Draft,
    /// Equal for the lines of one function, whatever its template arguments.
    functions: HashMap<Place, u32>,
    /// Equal for the frames of one instance of a template.
    instances: HashMap<&'a str, u32>,
    pub locs: Vec<Loc>,
    /// One for each of `locs`.
    pub frames: Vec<TableFrame>,
    /// For each place, the chain that ptxas would read into it.
    latest_at: HashMap<Place, &'a [TableFrame]>,
    /// The fingerprints of the chains that have a `.loc`, and of those that make each call.
    written: HashSet<u64>,
    callers_of: HashMap<Call, HashSet<u64>>,
    /// For each function: its last two different calls, and that use's stretch.
    calls: HashMap<u32, (Vec<Call>, usize)>,
    /// The call that a place was in when it last came after some `.loc`.
    call_after: HashMap<((Place, Option<Call>), Place), Call>,
    /// The lines that have several `.loc`s in a row within one call.
    with_columns: HashSet<Place>,
    /// The latest stretch that was written, if its rows give its whole chain.
    latest: Option<(usize, Reading)>,
    /// The latest stretch that has call sites which no row gave away.
    last_unseen: usize,
}

impl<'a> LocWriter<'a> {
    pub fn new(draft: &'a Draft) -> Self {
        // Lines that share a name are in one function, and so are names that share a line.
        let (mut instances, mut functions) = (HashMap::default(), HashMap::default());
        let mut function_of_instance: Vec<u32> = Vec::new();
        let inlined = || draft.table.chains.iter().flat_map(|it| it.iter().rev().skip(1));
        for frame in inlined().filter(|frame| frame.function.is_some()).chain(inlined()) {
            let (fresh, known) = (function_of_instance.len() as u32, functions.get(&place(frame)));
            let instance = match frame.function.as_deref() {
                Some(name) => *instances.entry(name).or_insert(fresh),
                None => known.copied().unwrap_or(fresh),
            };
            function_of_instance.extend((instance == fresh).then(|| *known.unwrap_or(&fresh)));
            functions.entry(place(frame)).or_insert(function_of_instance[instance as usize]);
        }
        let (locs, frames, latest_at, calls, call_after) = Default::default();
        let (written, callers_of, with_columns, last_unseen) = Default::default();
        Self {
            draft,
            functions,
            instances,
            locs,
            frames,
            latest_at,
            written,
            callers_of,
            calls,
            call_after,
            with_columns,
            latest: None,
            last_unseen,
        }
    }

    pub fn write(&mut self, stretches: &Stretches, seen: &[Seen], at: usize) -> Option<Reading> {
        let (stretch, first) = (stretches.all[at], self.locs.len());
        if stretch.least_locs == 0
            && let Some((_, reading)) =
                self.latest.filter(|(it, _)| *it == at - 1 && seen[*it] == seen[at])
        {
            self.latest = Some((at, reading));
            return Some(reading);
        }
        let previous = self.locs.last().map(|loc| (loc.place, loc.call));
        let is_guess = match seen[at] {
            Seen::Line(chain) if self.draft.chain(chain).len() > 1 => {
                self.write_line(&self.draft.chain(chain)[0], stretches, seen, at)
            }
            Seen::Chain(chain) | Seen::Line(chain) => {
                self.write_chain(self.draft.chain(chain), stretch.least_locs as usize, at);
                Some(stretch.least_locs > 0 && self.may_be_skipped(first))
            }
            Seen::Nothing => None,
        };
        let Some(is_guess) = is_guess else {
            self.last_unseen = if stretch.most_locs > 1 { at } else { self.last_unseen };
            return None;
        };
        self.locs[first].follows_branch = stretch.follows_branch;
        let own = self.locs.last_mut()?;
        own.has_statement = true;
        self.call_after.extend(previous.map(|previous| (previous, own.place)).zip(own.call));
        let reading = Reading { loc: self.locs.len() - 1, is_guess };
        self.latest = matches!(seen[at], Seen::Chain(_)).then_some((at, reading));
        Some(reading)
    }

    /// ptxas skips a `.loc` on the line of the one before, though it may be of another call.
    fn may_be_skipped(&mut self, index: usize) -> bool {
        let Some([before, own]) = self.locs.get(index.saturating_sub(1)..) else { return false };
        let is_repeat = (before.place, before.call) == (own.place, own.call);
        let calls = self.functions.get(&own.place).and_then(|function| self.calls.get(function));
        if is_repeat && calls.is_none_or(|(calls, _)| has_one_site(calls)) {
            self.with_columns.insert(own.place);
        }
        is_repeat && !self.with_columns.contains(&own.place)
    }

    /// For a stretch of which only the line is known. Returns whether its call is a guess.
    fn write_line(
        &mut self,
        frame: &TableFrame,
        stretches: &Stretches,
        seen: &[Seen],
        at: usize,
    ) -> Option<bool> {
        let Stretch { most_locs, least_locs, .. } = stretches.all[at];
        let function = *self.functions.get(&place(frame))?;
        let (calls, used_at) = self.calls.get(&function).map_or((&[][..], 0), |it| (&it.0, it.1));
        let latest = calls.last().copied().filter(|_| least_locs <= 1);
        let is_clear = used_at > self.last_unseen && most_locs == 1;
        let previous = self.locs.last().map(|loc| (loc.place, loc.call));
        let goes_on = previous.is_some_and(|(line, call)| line != place(frame) && call == latest);
        let as_before = previous.and_then(|it| self.call_after.get(&(it, place(frame))).copied());
        let later = || self.call_seen_later(function, stretches, seen, at);
        let (call, is_sure) = match (latest.is_none() || !is_clear).then(later).flatten() {
            Some(chain) => {
                self.write_frames(&chain[1..], chain.len(), at);
                (self.call(chain, at)?, false)
            }
            None if goes_on || as_before.is_none() => {
                (latest?, is_clear && (calls.len() == 1 || goes_on && has_one_site(calls)))
            }
            None => (latest.and(as_before)?, is_clear && calls.len() == 1),
        };
        self.push(frame, Some(call));
        Some(!is_sure)
    }

    /// The chain of the next line of `function`, if its own `.loc` lines are too few to name it.
    fn call_seen_later(
        &self,
        function: u32,
        stretches: &Stretches,
        seen: &[Seen],
        after: usize,
    ) -> Option<&'a [TableFrame]> {
        let (at, depth, chain) = (after + 1..seen.len()).take(LOOKAHEAD).find_map(|at| {
            let Seen::Chain(chain) = seen[at] else { return None };
            let chain = self.draft.chain(chain);
            let is_its = |frame| self.functions.get(&place(frame)) == Some(&function);
            Some((at, chain[..chain.len() - 1].iter().position(is_its)?, chain))
        })?;
        (stretches.all[at].most_locs as usize <= depth + 1).then(|| &chain[depth..])
    }

    /// The call that a chain's innermost frame is in, which becomes its function's latest.
    fn call(&mut self, chain: &[TableFrame], at: usize) -> Option<Call> {
        let [frame, caller, ..] = chain else { return None };
        let function = *self.functions.get(&place(frame))?;
        let (calls, used_at) = self.calls.entry(function).or_default();
        let named = frame.function.as_deref().and_then(|name| self.instances.get(name).copied());
        let instance = named.or(calls.last().map(|latest| latest.function)).unwrap_or(function);
        let call = Call { function: instance, site: place(caller) };
        calls.retain(|known| *known != call);
        calls.drain(..calls.len().saturating_sub(1));
        calls.push(call);
        *used_at = at;
        Some(call)
    }

    fn push(&mut self, frame: &TableFrame, call: Option<Call>) {
        self.locs.push(Loc {
            place: place(frame),
            call,
            has_statement: false,
            follows_branch: false,
        });
        self.frames.push(frame.clone());
    }

    /// Spells out at least `locs` frames, and as many as it takes for ptxas to read this chain.
    fn write_chain(&mut self, chain: &'a [TableFrame], locs: usize, at: usize) {
        let is_latest = |depth: &usize| {
            let latest = self.latest_at.get(&place(&chain[*depth]));
            latest.is_some_and(|latest| positions(latest).eq(positions(&chain[*depth..])))
        };
        // A call site has one callee. With another's name under it, ptxas has read a wrong one.
        let is_misread = |depth: &usize| {
            let name = chain[depth - 1].function.as_deref();
            name.and_then(|name| self.instances.get(name)).is_some_and(|&function| {
                let callers = self.callers_of.get(&Call { function, site: place(&chain[*depth]) });
                let read = fingerprint(&chain[*depth..]);
                self.written.contains(&read) && callers.is_some_and(|known| !known.contains(&read))
            })
        };
        let count = (locs.max(1)..chain.len()).find(|depth| is_latest(depth) || is_misread(depth));
        let count = count.unwrap_or(chain.len());
        self.write_frames(chain, count, at);
    }

    fn write_frames(&mut self, chain: &'a [TableFrame], count: usize, at: usize) {
        for (depth, frame) in chain.iter().enumerate().rev() {
            let call = self.call(&chain[depth..], at);
            if depth < count {
                self.push(frame, call);
                self.latest_at.insert(place(frame), &chain[depth..]);
                self.written.insert(fingerprint(&chain[depth..]));
                if let Some(call) = call.filter(|_| depth + 1 < count) {
                    self.callers_of
                        .entry(call)
                        .or_default()
                        .insert(fingerprint(&chain[depth + 1..]));
                }
            }
        }
    }
}
