//! A map whose copies share memory.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

const SHARDS: usize = 64;

type Shard<K, V> = Option<Arc<BTreeMap<K, V>>>;

/// Cloning is one reference count. The first write afterwards copies one shard, not the whole map.
#[derive(Clone, Debug)]
pub(super) struct SharedMap<K, V>(Arc<[Shard<K, V>; SHARDS]>);

impl<K, V> Default for SharedMap<K, V> {
    fn default() -> Self {
        Self(Arc::new([const { None }; SHARDS]))
    }
}

impl<K: Ord + Hash + Clone, V: Clone> SharedMap<K, V> {
    pub fn get<Q: Ord + Hash + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.0[shard_of(key)].as_ref()?.get(key)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.shard_mut(key).get_mut(key)
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        self.shard_mut(&key).entry(key).or_insert_with(make)
    }

    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        self.shard_mut(&key).insert(key, value)
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.get(key)?;
        self.shard_mut(key).remove(key)
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().flatten().all(|shard| shard.is_empty())
    }

    /// The entries in the order of their keys.
    pub fn sorted(&self) -> Vec<(&K, &V)> {
        let mut entries: Vec<_> = self.0.iter().flatten().flat_map(|shard| shard.iter()).collect();
        entries.sort_by_key(|&(key, _)| key);
        entries
    }

    fn shard_mut(&mut self, key: &K) -> &mut BTreeMap<K, V> {
        Arc::make_mut(Arc::make_mut(&mut self.0)[shard_of(key)].get_or_insert_default())
    }
}

impl<K: Ord + Hash + Clone, V: Clone + PartialEq> PartialEq for SharedMap<K, V> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.sorted() == other.sorted()
    }
}

fn shard_of<Q: Hash + ?Sized>(key: &Q) -> usize {
    foldhash::quality::FixedState::default().hash_one(key) as usize % SHARDS
}
