//! The controller's side of the interface, answered from a test's world.

pub mod budgets;
pub mod clock;
pub mod machines;
pub mod nodes;
pub mod plans;
pub mod pods;
pub mod reads;
pub mod say;
pub mod slots;
pub mod starts;
pub mod urls;

use std::cell::{Cell, RefCell};
use std::mem;

use serde_json::Value;

use super::cluster::Cluster;

thread_local! {
    static CLUSTER: RefCell<Cluster> = RefCell::default();
    static CALLS: Cell<u64> = const { Cell::new(0) };
}

/// Has the functions of this module answer from a cluster while some code runs.
pub(super) fn within<T>(cluster: &mut Cluster, code: impl FnOnce() -> T) -> T {
    CALLS.set(CALLS.get() + 1);
    cluster.revision = CALLS.get();
    cluster.catch_up();
    CLUSTER.set(mem::take(cluster));
    let result = code();
    *cluster = CLUSTER.take();
    cluster.keep_notes();
    result
}

fn see<T>(read: impl FnOnce(&Cluster) -> T) -> T {
    CLUSTER.with_borrow(read)
}

fn change(write: impl FnOnce(&mut Cluster)) {
    CLUSTER.with_borrow_mut(write);
}

fn json_at<'a>(value: &Value, mut path: impl Iterator<Item = &'a str>) -> Option<String> {
    let found = path.try_fold(value, |value, key| value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?)))?;
    Some(found.to_string())
}
