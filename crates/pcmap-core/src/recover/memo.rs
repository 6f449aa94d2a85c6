//! Remembers the last few results of a slow job, and runs it once however many threads ask.

use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock};

use crate::recent::{Recent, locked};

const MOST_KEPT: u64 = 64;

#[derive(Debug)]
pub(super) struct Memo<K: Hash + Eq, V>(Mutex<Recent<K, Arc<OnceLock<V>>>>);

impl<K: Hash + Eq, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::new(Recent::new(MOST_KEPT)))
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    /// `make` must not use the thread pool, whose other threads may be waiting for it here.
    pub fn get(&self, key: K, make: impl FnOnce() -> V) -> V {
        let mut kept = locked(&self.0);
        let slot = kept.get(&key).unwrap_or_default();
        kept.keep(key, slot.clone(), 1);
        drop(kept);
        slot.get_or_init(make).clone()
    }

    pub fn sum(&self, measure: impl Fn(&V) -> u64) -> u64 {
        locked(&self.0).values().filter_map(|slot| slot.get()).map(measure).sum()
    }
}
