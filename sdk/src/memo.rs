//! Work that is saved for as long as the facts stay the same.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;

use crate::host;

/// Remembers what a rule works out for a Plan, so that the next thousand nodes need not work it out again.
///
/// It forgets whenever a slot is granted or a target changes. Keep one in a field marked `#[serde(skip)]`. Keys are
/// searched in turn: use a few, such as Plans, or `()`.
///
/// ```
/// use usher_sdk::prelude::*;
///
/// #[derive(Deserialize, JsonSchema)]
/// #[serde(crate = "usher_sdk::serde")]
/// struct OneZone {
///     #[serde(skip)]
///     busy: Memo<Plan, Option<String>>,
/// }
///
/// policy!(
///     impl Policy for OneZone {
///         fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
///             match &*self.busy.get(plan, || plan.slots().first()?.node().label("zone")) {
///                 Some(zone) if !node.has_label("zone", zone) => Err(Wait::new(format!("zone {zone} is under way"))),
///                 _ => Ok(()),
///             }
///         }
///     }
/// );
/// ```
pub struct Memo<K, V> {
    stamp: Cell<u64>,
    entries: RefCell<Vec<(K, Rc<V>)>>,
}

impl<K, V> Memo<K, V> {
    /// An empty memo.
    pub const fn new() -> Self {
        Self { stamp: Cell::new(0), entries: RefCell::new(Vec::new()) }
    }

    /// The value for a key, computed if it is not remembered.
    pub fn get(&self, key: K, compute: impl FnOnce() -> V) -> Rc<V>
    where
        K: PartialEq,
    {
        let known = self.find(host::revision(), |other| *other == key);
        known.unwrap_or_else(|| self.keep(key, compute()))
    }

    /// Looks a key up, having forgotten whatever was kept under another stamp.
    pub(crate) fn find(&self, stamp: u64, is_key: impl Fn(&K) -> bool) -> Option<Rc<V>> {
        if self.stamp.replace(stamp) != stamp {
            self.entries.borrow_mut().clear();
        }
        self.entries.borrow().iter().find(|(key, _)| is_key(key)).map(|(_, value)| Rc::clone(value))
    }

    pub(crate) fn keep(&self, key: K, value: V) -> Rc<V> {
        let value = Rc::new(value);
        self.entries.borrow_mut().push((key, Rc::clone(&value)));
        value
    }
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K, V> fmt::Debug for Memo<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memo").finish_non_exhaustive()
    }
}
