//! A map whose copies share memory.

use std::cmp::Ordering;
use std::ops::Deref;

use rpds::RedBlackTreeMapSync;

/// A map in the order of its keys. Cloning is one reference count. A later write copies only the path to its entry.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct SharedMap<K: Ord, V>(RedBlackTreeMapSync<K, V>);

impl<K: Ord, V> Default for SharedMap<K, V> {
    fn default() -> Self {
        Self(RedBlackTreeMapSync::new_sync())
    }
}

impl<K: Ord, V> Deref for SharedMap<K, V> {
    type Target = RedBlackTreeMapSync<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K: Ord + Clone, V: Clone> SharedMap<K, V> {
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
}

/// Each key whose entry the maps do not share, in order, with its old and its new value. A map shares with its clone
/// every entry that neither has written since, so no value needs comparing.
pub(crate) fn differences<'a, K: Ord, V>(
    old: &'a RedBlackTreeMapSync<K, V>,
    new: &'a RedBlackTreeMapSync<K, V>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    let most = if old.ptr_eq(new) { 0 } else { usize::MAX };
    let [mut old, mut new] = [old, new].map(|map| map.iter().take(most).peekable());
    std::iter::from_fn(move || {
        loop {
            let order = match (old.peek(), new.peek()) {
                (Some((a, _)), Some((b, _))) if std::ptr::eq(*a, *b) => {
                    (_, _) = (old.next(), new.next());
                    continue;
                }
                (Some((a, _)), Some((b, _))) => a.cmp(b),
                (Some(_), None) => Ordering::Less,
                (None, _) => Ordering::Greater,
            };
            let (before, after) = (old.next_if(|_| order.is_le()), new.next_if(|_| order.is_ge()));
            return Some((before.or(after)?.0, before.map(|(_, value)| value), after.map(|(_, value)| value)));
        }
    })
}
