//! A map whose copies share memory.

use std::borrow::Borrow;

use rpds::RedBlackTreeMapSync;

/// Cloning is one reference count. A write afterwards copies only the path to its entry.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct SharedMap<K: Ord, V>(pub RedBlackTreeMapSync<K, V>);

impl<K: Ord, V> Default for SharedMap<K, V> {
    fn default() -> Self {
        Self(RedBlackTreeMapSync::new_sync())
    }
}

impl<K: Ord + Clone, V: Clone> SharedMap<K, V> {
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.0.get(key)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.0.get_mut(key)
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        if !self.0.contains_key(&key) {
            self.insert(key.clone(), make());
        }
        self.0.get_mut(&key).expect("the key is there")
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.0.insert_mut(key, value);
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let value = self.get(key)?.clone();
        self.0.remove_mut(key);
        Some(value)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The entries in the order of their keys.
    pub fn sorted(&self) -> impl Iterator<Item = (&K, &V)> {
        self.0.iter()
    }
}
