//! What `rpds` lacks. Cloning one of its maps is one reference count, and a later write copies only the path to its entry.

use std::cmp::Ordering;

use rpds::RedBlackTreeMapSync;

pub(super) fn get_or_insert_with<K: Ord + Clone, V: Clone>(
    map: &mut RedBlackTreeMapSync<K, V>,
    key: K,
    make: impl FnOnce() -> V,
) -> &mut V {
    if !map.contains_key(&key) {
        map.insert_mut(key.clone(), make());
    }
    map.get_mut(&key).expect("the key is there")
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
