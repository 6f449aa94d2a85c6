//! Remembers the results of slow work, within a budget.

use std::borrow::Borrow;
use std::convert::Infallible;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use lru::LruCache;

/// Ignores poisoning: what our locks guard is consistent between statements, so a panic in one
/// request must not fail the next.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A map that threads share, and that drops the least recently used values when their weights add
/// up to more than its budget. The newest value stays whatever it weighs.
///
/// No value is made or dropped under the map's lock, so a slow one holds up no other key.
#[derive(Debug)]
pub struct Memo<K: Hash + Eq, V> {
    budget: u64,
    most_values: usize,
    entries: Mutex<Entries<K, V>>,
}

#[derive(Debug)]
struct Entries<K: Hash + Eq, V> {
    slots: LruCache<K, Arc<Slot<V>>>,
    weight: u64,
}

#[derive(Debug)]
struct Slot<V> {
    weight: u64,
    /// Held by the thread that makes the value.
    making: Mutex<()>,
    value: OnceLock<V>,
}

/// For the few results of a slow job that are worth keeping, each of weight 1.
impl<K: Hash + Eq, V: Clone> Default for Memo<K, V> {
    fn default() -> Self {
        Self::new(64)
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    pub fn new(budget: u64) -> Self {
        let entries = Mutex::new(Entries { slots: LruCache::unbounded(), weight: 0 });
        Self { budget, most_values: usize::MAX, entries }
    }

    /// Limits the number of values too.
    #[must_use]
    pub fn at_most(self, most_values: usize) -> Self {
        Self { most_values, ..self }
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        locked(&self.entries).slots.get(key)?.value.get().cloned()
    }

    pub fn insert(&self, key: K, value: V, weight: u64) {
        let slot = Slot { weight, making: Mutex::default(), value: value.into() };
        self.put(locked(&self.entries), key, Arc::new(slot));
    }

    /// Runs `make` once, however many threads ask. So `make` must not wait for the thread pool if
    /// the pool's threads ask too.
    pub fn get_or_make(&self, key: K, weight: u64, make: impl FnOnce() -> V) -> V {
        let Ok(value) = self.get_or_try(key, weight, || Ok::<_, Infallible>(make()));
        value
    }

    /// The same, but a failure is not remembered.
    pub fn get_or_try<E>(
        &self,
        key: K,
        weight: u64,
        make: impl FnOnce() -> Result<V, E>,
    ) -> Result<V, E> {
        let mut entries = locked(&self.entries);
        let empty = || Arc::new(Slot { weight, making: Mutex::default(), value: OnceLock::new() });
        let slot = entries.slots.get(&key).cloned().unwrap_or_else(empty);
        self.put(entries, key, slot.clone());
        let _making = locked(&slot.making);
        match slot.value.get() {
            Some(value) => Ok(value.clone()),
            None => make().map(|value| slot.value.get_or_init(|| value).clone()),
        }
    }

    pub fn remove(&self, key: &K) {
        let mut entries = locked(&self.entries);
        let removed = entries.slots.pop(key);
        entries.weight -= removed.as_ref().map_or(0, |slot| slot.weight);
        drop(entries);
    }

    /// Of all its values.
    pub fn weight(&self) -> u64 {
        locked(&self.entries).weight
    }

    /// `view` of each key and value, the most recently used first. It runs under the lock.
    pub fn map<T>(&self, view: impl Fn(&K, &V) -> T) -> Vec<T> {
        let entries = locked(&self.entries);
        entries.slots.iter().filter_map(|(key, slot)| Some(view(key, slot.value.get()?))).collect()
    }

    pub fn sum(&self, measure: impl Fn(&V) -> u64) -> u64 {
        self.map(|_, value| measure(value)).into_iter().sum()
    }

    fn put(&self, mut entries: MutexGuard<'_, Entries<K, V>>, key: K, slot: Arc<Slot<V>>) {
        entries.weight += slot.weight;
        let replaced = entries.slots.put(key, slot);
        entries.weight -= replaced.as_ref().map_or(0, |slot| slot.weight);
        let mut evicted = Vec::new();
        while entries.slots.len() > 1
            && (entries.weight > self.budget || entries.slots.len() > self.most_values)
            && let Some((_, oldest)) = entries.slots.pop_lru()
        {
            entries.weight -= oldest.weight;
            evicted.push(oldest);
        }
        drop(entries);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    fn kept(memo: &Memo<char, char>) -> (String, u64) {
        (memo.map(|_, &value| value).into_iter().collect(), memo.weight())
    }

    #[test]
    fn the_longest_unused_go_first_and_the_newest_always_stays() {
        let memo = Memo::new(10);
        for key in ['a', 'b', 'c', 'b'] {
            memo.insert(key, key, 3);
        }
        memo.get(&'a');
        memo.insert('d', 'd', 3);
        assert_eq!(kept(&memo), ("dab".to_owned(), 9));
        memo.remove(&'a');
        assert_eq!(kept(&memo), ("db".to_owned(), 6));
        memo.insert('e', 'e', 99);
        assert_eq!(kept(&memo), ("e".to_owned(), 99));
    }

    #[test]
    fn the_number_of_values_can_be_limited() {
        let memo = Memo::new(10).at_most(2);
        for key in ['a', 'b', 'a', 'c'] {
            memo.get_or_make(key, 1, || key);
        }
        assert_eq!(kept(&memo), ("ca".to_owned(), 2));
    }

    #[test]
    fn many_threads_make_a_value_once() {
        let (memo, runs) = (Memo::new(1), AtomicU32::new(0));
        let make = || {
            std::thread::sleep(std::time::Duration::from_millis(20));
            runs.fetch_add(1, Ordering::Relaxed)
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| assert_eq!(memo.get_or_make('a', 1, make), 0));
            }
        });
    }

    #[test]
    fn a_failure_is_tried_again() {
        let memo = Memo::new(1);
        assert_eq!(memo.get_or_try('a', 1, || Err("failed")), Err("failed"));
        assert_eq!(memo.get(&'a'), None);
        assert_eq!(memo.get_or_try('a', 1, || Ok::<_, ()>('a')), Ok('a'));
    }
}
