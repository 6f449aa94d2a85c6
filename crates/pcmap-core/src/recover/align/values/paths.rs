//! The conditions under which each block runs. They tell copies of one body apart, such as those
//! for a full tile and a partial one, which compute the same values.

/// A fingerprint of what a predicate tests, with two flags in its lowest bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Condition(u32);

impl Condition {
    const IS_KNOWN: u32 = 2;
    const IS_FOLLOWED: u32 = 1;

    /// `is_followed` says whether the sample thread would go this way, if both sides agree on that.
    pub fn new(test: u32, is_followed: Option<bool>) -> Self {
        let flags = is_followed.map_or(0, |it| Self::IS_KNOWN | u32::from(it));
        Self(if test == 0 { 0 } else { test << 2 | flags })
    }

    pub fn is_some(self) -> bool {
        self.0 != 0
    }

    fn opposite(self) -> Self {
        Self(self.0 ^ Self::IS_FOLLOWED)
    }
}

const KEPT: usize = 8;

/// The outermost conditions, and the innermost. The very innermost is last.
type Kept = [Condition; KEPT];

#[derive(Clone, Copy, Debug, Default)]
struct Step {
    parent: u32,
    depth: u32,
    kept: Kept,
}

/// A tree, in which a path is known by its last step. 0 is the empty one.
#[derive(Debug, Default)]
pub struct Paths(Vec<Step>);

/// How two nodes' conditions compare.
#[derive(Clone, Copy, Debug, Default)]
pub struct Agreement {
    pub shared: u8,
    pub only_ours: u8,
    pub only_theirs: u8,
    /// One needs a predicate to hold, and the other needs it not to.
    pub is_opposed: bool,
    pub shares_innermost: bool,
}

impl Paths {
    pub fn new() -> Self {
        Self(vec![Step::default()])
    }

    pub fn extended(&mut self, path: u32, condition: Condition) -> u32 {
        let Step { depth, mut kept, .. } = self.0[path as usize];
        if !condition.is_some() || kept[KEPT - 1] == condition {
            return path;
        }
        let first = if (depth as usize) < KEPT { 0 } else { KEPT / 2 };
        kept[first..].rotate_left(1);
        kept[KEPT - 1] = condition;
        self.0.push(Step { parent: path, depth: depth + 1, kept });
        self.0.len() as u32 - 1
    }

    /// What still holds where two paths meet.
    pub fn joined(&self, mut a: u32, mut b: u32) -> u32 {
        // An unrolled loop can have thousands of exits, each one step deeper.
        for _ in 0..256 {
            match a.cmp(&b) {
                std::cmp::Ordering::Equal => break,
                std::cmp::Ordering::Greater => a = self.0[a as usize].parent,
                std::cmp::Ordering::Less => b = self.0[b as usize].parent,
            }
        }
        a.min(b)
    }

    pub fn compare(&self, path: u32, other: &Self, their_path: u32) -> Agreement {
        let (ours, theirs) = (&self.0[path as usize], &other.0[their_path as usize]);
        let has = |kept: &Kept, it: Condition| {
            kept.iter().fold(false, |is_found, &own| is_found | (own == it))
        };
        let mut agreement = Agreement::default();
        for &condition in ours.kept.iter().rev().take(ours.depth as usize) {
            let is_shared = has(&theirs.kept, condition);
            agreement.shared += u8::from(is_shared);
            agreement.only_ours += u8::from(!is_shared);
            agreement.is_opposed |= !is_shared && has(&theirs.kept, condition.opposite());
        }
        agreement.only_theirs =
            (theirs.depth.min(KEPT as u32) as u8).saturating_sub(agreement.shared);
        agreement.shares_innermost = path != 0 && ours.kept[KEPT - 1] == theirs.kept[KEPT - 1];
        agreement
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arms_of_a_branch_are_opposed_until_they_meet() {
        let mut paths = Paths::new();
        let outer = paths.extended(0, Condition::new(7, None));
        let [one, other] =
            [true, false].map(|it| paths.extended(outer, Condition::new(9, Some(it))));
        let agreement = paths.compare(one, &paths, other);
        assert!(agreement.is_opposed && agreement.shared == 1);
        assert_eq!(paths.joined(one, other), outer);
        assert!(!paths.compare(one, &paths, outer).is_opposed);
    }
}
