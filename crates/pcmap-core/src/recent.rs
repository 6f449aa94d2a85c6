//! Keeps the values that were used last, within a budget.

use std::borrow::Borrow;
use std::hash::Hash;

use lru::LruCache;

/// Every lock here guards a memo that is whole between statements, so a panic elsewhere must not
/// make it unusable.
pub fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

#[derive(Debug)]
pub struct Recent<K: Hash + Eq, V> {
    weighed: LruCache<K, (V, u64)>,
    total: u64,
    budget: u64,
}

impl<K: Hash + Eq, V: Clone> Recent<K, V> {
    pub fn new(budget: u64) -> Self {
        Self { weighed: LruCache::unbounded(), total: 0, budget }
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.weighed.get(key).map(|(value, _)| value.clone())
    }

    /// The newest value stays whatever its weight, since the next query is likely to want it.
    pub fn keep(&mut self, key: K, value: V, weight: u64) {
        let replaced = self.weighed.put(key, (value, weight));
        self.total = self.total + weight - replaced.map_or(0, |(_, weight)| weight);
        while self.total > self.budget && self.weighed.len() > 1 {
            self.total -= self.weighed.pop_lru().map_or(0, |(_, (_, weight))| weight);
        }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.weighed.iter().map(|(_, (value, _))| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_unused_go_first_and_the_newest_always_stays() {
        let mut recent = Recent::new(10);
        let kept =
            |recent: &Recent<char, char>| (recent.values().collect::<String>(), recent.total());
        for key in ['a', 'b', 'c', 'b'] {
            recent.keep(key, key, 3);
        }
        recent.get(&'a');
        recent.keep('d', 'd', 3);
        assert_eq!(kept(&recent), ("dab".to_owned(), 9));
        recent.keep('e', 'e', 99);
        assert_eq!(kept(&recent), ("e".to_owned(), 99));
    }
}
