//! Decides which earlier `.loc` an `inlined_at` means.
//!
//! It names a file, line and column, and LLVM prints each call site only once. So after a helper
//! was inlined twice, the name fits both copies. ptxas takes the latest, which is wrong where an
//! unrolled loop comes back to the first: one wait is then given another's callers.

use foldhash::{HashMap, HashSet};
use smallvec::{SmallVec, smallvec};

/// File, line and column.
pub type Place = [u32; 3];

/// The search for a copy looks no further back than this many.
const MOST_COPIES: usize = 16;
/// How many `.loc` lines ahead the end of an inlined call is looked for.
const LONGEST_CALL: usize = 64;

/// A `.loc` line.
#[derive(Clone, Copy, Debug)]
pub struct Loc {
    pub place: Place,
    pub call: Option<Call>,
    /// Whether a statement follows it. If not, it is the call site of the next.
    pub has_statement: bool,
    /// Whether the statement before it is a branch, which may have either arm after it.
    pub follows_branch: bool,
}

/// What `function_name` and `inlined_at` say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// Equal for lines of one function.
    pub function: u32,
    pub site: Place,
}

/// The `.loc` that another was inlined at, by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller {
    pub loc: usize,
    /// Another that may be meant.
    pub rival: Option<usize>,
}

/// Each line's caller. `None` if it is not inlined, or names a place that was never printed.
pub fn callers(locs: &[Loc]) -> Vec<Option<Caller>> {
    let mut history = History { locs, ..History::default() };
    // These get an entry for most lines, and growing them costs as much as filling them.
    history.first_with.reserve(locs.len() / 2);
    history.printed.reserve(locs.len() / 2);
    (0..locs.len()).for_each(|index| history.add(index));
    history.callers
}

/// Lines are indexes into `locs`. A copy of a function is known by the line of its call site.
#[derive(Default)]
struct History<'a> {
    locs: &'a [Loc],
    callers: Vec<Option<Caller>>,
    are_sure: Vec<bool>,
    /// For each line, the first one that has its whole chain.
    chains: Vec<usize>,
    first_with: HashMap<(Place, Option<Call>, Option<usize>), usize>,
    latest_at: HashMap<Place, usize>,
    /// Oldest first.
    copies: HashMap<Call, Vec<usize>>,
    /// The chains that have been a copy's call site.
    sites: HashSet<usize>,
    /// The chains that have been printed.
    printed: HashSet<(usize, Place)>,
    /// The place that each copy was entered at.
    entries: HashMap<usize, Place>,
    /// The copies in which a place came after a statement with some chain.
    came_after: HashMap<(usize, Place, Call), HashSet<usize>>,
    /// The copies in which a place came before some place outside the call.
    came_before: HashMap<(Place, Place, Call), HashSet<usize>>,
    /// The line of the latest statement.
    previous: Option<usize>,
}

impl History<'_> {
    fn add(&mut self, index: usize) {
        let Loc { place, call, has_statement, .. } = self.locs[index];
        let (caller, is_sure) = call.and_then(|call| self.caller(index, call)).unzip();
        let is_sure = is_sure.unwrap_or(true);
        let copy = caller.map(|caller| self.chains[caller.loc]);
        if let Some(copy) = copy {
            self.printed.insert((copy, place));
            self.entries.entry(copy).or_insert(place);
        }
        // A guess is no evidence for the next.
        if let Some((call, copy)) = call.zip(copy).filter(|_| is_sure) {
            if let Some(previous) = self.previous {
                self.came_after
                    .entry((self.chains[previous], place, call))
                    .or_default()
                    .insert(copy);
            }
            if let Some(exit) = self.exit_after(index, call) {
                self.came_before.entry((exit, place, call)).or_default().insert(copy);
            }
        }
        self.callers.push(caller);
        self.are_sure.push(is_sure);
        self.chains.push(*self.first_with.entry((place, call, copy)).or_insert(index));
        self.latest_at.insert(place, index);
        self.previous = if has_statement { Some(index) } else { self.previous };
    }

    /// Also says whether all signs point to it.
    fn caller(&mut self, index: usize, call: Call) -> Option<(Caller, bool)> {
        let site = *self.latest_at.get(&call.site)?;
        let latest = self.chains[site];
        // A site that was printed for a statement of its own is not printed again for its call.
        let is_unused = self.sites.insert(latest);
        let is_spelled_out = site == index - 1 && (is_unused || !self.locs[site].has_statement);
        let copies = self.copies.entry(call).or_default();
        let is_first = copies.is_empty();
        if is_spelled_out || is_first || is_unused {
            copies.retain(|&copy| copy != latest);
            copies.drain(..copies.len().saturating_sub(MOST_COPIES - 1));
            copies.push(latest);
        }
        if is_spelled_out || is_first {
            return Some((Caller { loc: site, rival: None }, self.are_sure[site]));
        }
        // A call site has one callee, so a later one that calls another function is not meant.
        let copies = &self.copies[&call];
        let (copy, is_sure) = self.likeliest(index, call, copies)?;
        let rival = copies.iter().copied().rfind(|&other| other != copy);
        // Every other tool takes the latest, and nothing here proves it wrong.
        let is_latest = copy == latest || Some(&copy) == copies.last();
        let rival = rival.filter(|_| !is_sure || !is_latest);
        Some((Caller { loc: copy, rival }, is_sure))
    }

    /// The copy that the lines around this one speak for, and whether they speak for no other.
    fn likeliest(&self, index: usize, call: Call, copies: &[usize]) -> Option<(usize, bool)> {
        let (&latest, Loc { place, follows_branch, .. }) = (copies.last()?, self.locs[index]);
        let Some(previous) = self.previous.filter(|_| copies.len() > 1) else {
            return Some((latest, true));
        };
        let before = self.outermost_first(previous);
        let came_after = self.came_after.get(&(self.chains[previous], place, call));
        // A copy that starts over, or repeats itself, may be in another round.
        let goes_on = |copy: &&usize| {
            let restarts =
                self.locs[previous].place == place || self.entries.get(copy) == Some(&place);
            before.last() == Some(copy) || before.contains(copy) && !restarts
        };
        let is_new_to = |copy: &usize| !self.printed.contains(&(*copy, place));
        if let Some(&copy) = copies.iter().find(goes_on)
            && came_after.is_none_or(|known| known.contains(&copy))
        {
            return Some((copy, self.are_sure[previous]));
        } else if came_after.is_none() && is_new_to(&latest) {
            let waiting = copies.iter().copied().filter(is_new_to);
            return Some((waiting.max_by_key(|&copy| self.nearness(&before, copy))?, true));
        }
        let shared = |copy: &usize| self.nearness(&before, *copy).0;
        let most = copies.iter().map(shared).max();
        let nearest = copies.iter().copied().filter(|copy| Some(shared(copy)) == most).collect();
        let exit = self.exit_after(index, call);
        let came_before = exit.and_then(|exit| self.came_before.get(&(exit, place, call)));
        let signs = match follows_branch {
            true => [came_before, came_after, Some(&nearest)],
            false => [came_after, came_before, Some(&nearest)],
        };
        let (mut left, mut is_disputed) = (copies.to_vec(), false);
        for sign in signs.into_iter().flatten() {
            if left.iter().any(|copy| sign.contains(copy)) {
                left.retain(|copy| sign.contains(copy));
            } else {
                is_disputed = true;
            }
        }
        Some((*left.last()?, left.len() == 1 && !is_disputed && self.are_sure[previous]))
    }

    fn outermost_first(&self, index: usize) -> SmallVec<[usize; 8]> {
        let outwards = std::iter::successors(Some(index), |&at| Some(self.callers[at]?.loc));
        let limit = crate::limits::INLINE_DEPTH as usize;
        let mut chain: SmallVec<_> = outwards.take(limit).map(|at| self.chains[at]).collect();
        chain.reverse();
        chain
    }

    /// How many callers a copy shares with a chain, and then how soon after it the source has it.
    fn nearness(&self, chain: &[usize], copy: usize) -> (usize, i64) {
        let own = self.outermost_first(copy);
        let shared = own.iter().zip(chain).take_while(|(ours, theirs)| ours == theirs).count();
        let line = |chain: &[usize]| chain.get(shared).map(|&at| self.locs[at].place[1]);
        let distance = line(&own).zip(line(chain)).and_then(|(to, from)| to.checked_sub(from));
        (shared, distance.map_or(i64::MIN, |lines| -i64::from(lines)))
    }

    /// The place of the first statement that is past this call and the calls inside it.
    fn exit_after(&self, index: usize, call: Call) -> Option<Place> {
        let mut inside: SmallVec<[Place; 16]> = smallvec![self.locs[index].place];
        let mut is_past = false;
        for loc in self.locs[index + 1..].iter().take(LONGEST_CALL) {
            is_past |= inside[..] == [loc.place];
            is_past |= !loc.call.is_some_and(|own| own == call || inside.contains(&own.site));
            if is_past && loc.has_statement {
                return Some(loc.place);
            }
            inside.push(loc.place);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        /// Few places make every name fit many copies, of which some were never entered.
        #[test]
        fn a_caller_is_an_earlier_line_at_the_place_that_is_named(
            lines in proptest::collection::vec((0..4u32, 0..6u32, 0..2u32, 0..4u8), 0..200),
        ) {
            let loc = |&(line, site, function, flags): &(u32, u32, u32, u8)| Loc {
                place: [1, line, 0],
                call: (site < 4).then_some(Call { function, site: [1, site, 0] }),
                has_statement: flags & 1 == 1,
                follows_branch: flags & 2 == 2,
            };
            let locs = Vec::from_iter(lines.iter().map(loc));
            for (index, caller) in callers(&locs).into_iter().enumerate() {
                let site = locs[index].call.map(|call| call.site);
                assert!(caller.is_none_or(|it| it.loc < index && Some(locs[it.loc].place) == site));
            }
        }
    }
}
