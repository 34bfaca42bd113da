//! A fact about every node at once, for when asking node by node would cost more.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use crate::host::{self, nodes, plans};
use crate::{Memo, Node, Plan};

/// After so many questions about single nodes, the whole column is the cheaper way.
const WORTHWHILE: u32 = 48;

pub(super) struct Column<T> {
    asked: Cell<u32>,
    loaded: OnceCell<T>,
}

impl<T> Column<T> {
    fn new() -> Self {
        Self { asked: Cell::new(0), loaded: OnceCell::new() }
    }

    fn load(&self, load: impl FnOnce() -> T) -> &T {
        self.loaded.get_or_init(load)
    }

    fn if_worthwhile(&self, load: impl FnOnce() -> T) -> Option<&T> {
        if self.asked.get() < WORTHWHILE {
            self.asked.set(self.asked.get() + 1);
            return self.loaded.get();
        }
        Some(self.load(load))
    }
}

thread_local! {
    static LABELS: Memo<String, Column<Groups>> = const { Memo::new() };
    /// A Plan's standings, or with no Plan the nodes' states.
    static BYTES: Memo<Option<Plan>, Column<Rc<[u8]>>> = const { Memo::new() };
    static KUBELETS: Memo<(), Groups> = const { Memo::new() };
}

fn label_column(key: &str) -> Rc<Column<Groups>> {
    LABELS.with(|memo| {
        memo.find(host::pass(), |known| known == key).unwrap_or_else(|| memo.keep(key.into(), Column::new()))
    })
}

fn load_label(key: &str) -> Groups {
    Groups(Rc::new((nodes::label_values(key), nodes::label_column(key))))
}

pub(super) fn label(key: &str) -> Groups {
    label_column(key).load(|| load_label(key)).clone()
}

pub(super) fn label_if_worthwhile(key: &str) -> Option<Groups> {
    label_column(key).if_worthwhile(|| load_label(key)).cloned()
}

pub(super) fn kubelet_versions() -> Groups {
    let load = || Groups(Rc::new((nodes::kubelet_versions(), nodes::kubelet_version_column())));
    KUBELETS.with(|memo| Groups::clone(&memo.find(host::pass(), |()| true).unwrap_or_else(|| memo.keep((), load()))))
}

fn load_bytes(plan: Option<Plan>) -> Rc<[u8]> {
    plan.map_or_else(nodes::state_column, |plan| plans::standing_column(plan.0)).into()
}

pub(super) fn bytes(plan: Option<Plan>) -> Rc<[u8]> {
    Rc::clone(BYTES.with(|memo| memo.get(plan, Column::new)).load(|| load_bytes(plan)))
}

pub(super) fn byte_if_worthwhile(plan: Option<Plan>, node: Node) -> Option<u8> {
    BYTES.with(|memo| memo.get(plan, Column::new)).if_worthwhile(|| load_bytes(plan))?.get(node.index()).copied()
}

/// The fleet, split by a label's value or by kubelet version. See [`fleet::groups`](crate::fleet::groups).
#[derive(Clone, Debug)]
pub struct Groups(Rc<(Vec<String>, Vec<u32>)>);

impl Groups {
    /// The distinct values, sorted.
    pub fn values(&self) -> &[String] {
        &self.0.0
    }

    /// The position of a node's value in [`values`](Self::values); none if it lacks the label.
    pub fn index_of(&self, node: Node) -> Option<usize> {
        (*self.0.1.get(node.index())? as usize).checked_sub(1)
    }

    /// A node's value.
    pub fn value_of(&self, node: Node) -> Option<&str> {
        self.values().get(self.index_of(node)?).map(String::as_str)
    }

    /// The position of a value in [`values`](Self::values), if any node has it.
    pub fn position(&self, value: &str) -> Option<usize> {
        self.values().binary_search_by(|other| other.as_str().cmp(value)).ok()
    }
}
