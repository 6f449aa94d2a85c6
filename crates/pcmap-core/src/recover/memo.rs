//! Remembers the last few results of a slow job, and runs it once however many threads ask.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};

use crate::locked;

const MOST_KEPT: usize = 64;

#[derive(Debug)]
pub(super) struct Memo<K, V>(Mutex<VecDeque<(K, Arc<OnceLock<V>>)>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: PartialEq, V: Clone> Memo<K, V> {
    /// `make` must not use the thread pool, whose other threads may be waiting for it here.
    pub fn get(&self, key: K, make: impl FnOnce() -> V) -> V {
        let mut kept = locked(&self.0);
        let known = kept.iter().find(|(other, _)| *other == key).map(|(_, slot)| slot.clone());
        let slot = known.unwrap_or_else(|| {
            let slot = Arc::<OnceLock<V>>::default();
            kept.truncate(MOST_KEPT - 1);
            kept.push_front((key, slot.clone()));
            slot
        });
        drop(kept);
        slot.get_or_init(make).clone()
    }

    pub fn sum(&self, measure: impl Fn(&V) -> u64) -> u64 {
        locked(&self.0).iter().filter_map(|(_, slot)| slot.get()).map(measure).sum()
    }
}
