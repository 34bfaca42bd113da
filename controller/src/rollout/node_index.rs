//! Where every node stands with every Plan, slots aside. It is kept between passes, which redo only what changed.

use std::collections::{BTreeSet, HashMap};
use std::ops::Index;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::view::state;
use crate::facts::{Mark, NodeFacts, NodeId, Nodes, Outcome, Record, Target, Text, Timestamp};
use crate::plan::{Selector, names};

/// In the order of the policy interface's `standing`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[repr(u8)]
pub enum Standing {
    Unselected,
    Disabled,
    Pending,
    UnderWay,
    Failed,
    Done,
    Skipped,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts([u32; 7]);

/// Nodes grouped by a value.
#[derive(Debug, Default)]
pub struct Groups {
    /// Sorted.
    pub values: Vec<Text>,
    /// By node id: 1 + the position of its value, or 0 if it has none.
    pub column: Vec<u32>,
}

#[derive(Debug, Default)]
pub struct NodeIndex {
    stamps: Vec<u64>,
    /// By node id, the bits of [`state`] that the node alone decides. Every cordon is put down to another.
    pub(super) states: Vec<u8>,
    /// Each bit that any of those has.
    pub(super) any_state: u8,
    columns: HashMap<Text, Arc<Column>>,
    /// By label; the kubelet version goes under none.
    groups: Mutex<HashMap<Option<Text>, Arc<Groups>>>,
}

/// All that decides a node's standing, besides the node.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Wanted {
    pub plan_uid: Text,
    pub selector: Option<Selector>,
    pub target: Target,
    pub assumed_content: Text,
    pub content: Text,
    pub firing: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    wanted: Wanted,
    label: Text,
    mark: Text,
    /// By node id.
    pub standings: Vec<Standing>,
    pub counts: Counts,
    /// The nodes that are done with other content than the Plan's.
    pub unrolled: BTreeSet<NodeId>,
    /// Those that are done only in that their probe found nothing to do.
    pub not_needed: BTreeSet<NodeId>,
    digests: OnceLock<Vec<u64>>,
}

impl Standing {
    /// Where a node that holds no slot stands, from its done label and the last record in its mark.
    ///
    /// A node that has the label and no record of it is taken to have run `assumed_content`.
    pub fn judge(
        selected: bool,
        label: Option<&Text>,
        last: Option<&Record>,
        target: &Target,
        assumed_content: &Text,
    ) -> Self {
        // An upgrade may take its node out of the Plan, by `postCompleteLabels` say. It still counts for its target.
        if !selected && last.is_none_or(|last| !last.target.serves(target)) {
            return Self::Unselected;
        }
        if label.is_some_and(|label| &**label == names::DISABLED) {
            return if selected { Self::Disabled } else { Self::Unselected };
        }
        if label == Some(&target.hash) {
            let assumed = Target { run: None, ..target.running(assumed_content) };
            let done = last.filter(|last| last.is_done_at(&target.hash));
            if done.map_or(&assumed, |last| &last.target).serves(target) {
                return Self::Done;
            }
        }
        if last.is_some_and(|last| last.is_still_skipped(label) && last.target.serves(target)) {
            return Self::Skipped;
        }
        if selected { Self::Pending } else { Self::Unselected }
    }

    /// A firing makes each node pending again that has not had its turn since.
    ///
    /// A node that the Plan has gone on without is left out while it is down, and so goes on counting as skipped.
    pub fn after_firing(
        self,
        firing: Option<Timestamp>,
        selected: bool,
        node: &NodeFacts,
        mark: Option<&Mark>,
    ) -> Self {
        if firing.is_none() || !matches!(self, Self::Done | Self::Skipped) {
            return self;
        }
        let last = mark.and_then(|mark| mark.last.as_ref());
        let is_left_out = last.is_some_and(|last| last.excused || last.outcome == Outcome::Skipped)
            && mark.is_some_and(|mark| mark.slot.is_none())
            && !node.is_ready();
        if is_left_out || last.is_some_and(|last| last.is_since(firing)) {
            return self;
        }
        if selected { Self::Pending } else { Self::Unselected }
    }
}

impl Counts {
    /// The nodes that the Plan has to do, or has done.
    pub fn total(&self) -> u32 {
        self.0[Standing::Pending as usize..].iter().sum()
    }

    pub(super) fn shift(&mut self, from: Standing, to: Standing) {
        self.0[from as usize] = self.0[from as usize].saturating_sub(1);
        self.0[to as usize] += 1;
    }
}

impl FromIterator<(Standing, u32)> for Counts {
    fn from_iter<I: IntoIterator<Item = (Standing, u32)>>(items: I) -> Self {
        let mut counts = Self::default();
        items.into_iter().for_each(|(standing, count)| counts.0[standing as usize] += count);
        counts
    }
}

impl Index<Standing> for Counts {
    type Output = u32;

    fn index(&self, standing: Standing) -> &u32 {
        &self.0[standing as usize]
    }
}

impl NodeIndex {
    const GROUPINGS_KEPT: usize = 32;

    pub(super) fn refresh(&mut self, nodes: &Nodes, exists: impl Fn(&str) -> bool) {
        self.columns.retain(|plan, _| exists(plan));
        if self.stamps == nodes.stamps() {
            return;
        }
        if self.stamps.len() > nodes.stamps().len() {
            *self = Self::default();
        }
        let stamps = nodes.stamps().iter().enumerate();
        let differing = stamps.filter(|(at, stamp)| self.stamps.get(*at) != Some(stamp));
        let changed: Vec<NodeId> = differing.map(|(at, _)| NodeId(at as u32)).collect();
        self.stamps = nodes.stamps().to_vec();
        self.states.resize(self.stamps.len(), 0);
        changed.iter().for_each(|&id| self.states[id.index()] = nodes.get(id).map_or(0, own_state));
        self.any_state = self.states.iter().fold(0, |any, bits| any | bits);
        for column in self.columns.values_mut() {
            Arc::make_mut(column).update(nodes, changed.iter().copied());
        }
        self.groups.get_mut().unwrap_or_else(PoisonError::into_inner).retain(|label, groups| {
            changed.iter().all(|&id| {
                let known = groups.column.get(id.index()).map(|group| group.checked_sub(1));
                let now = nodes.get(id).and_then(|node| grouped_by(node, label.as_deref()));
                known.is_some_and(|at| at.map(|at| &groups.values[at as usize]) == now)
            })
        });
    }

    pub(super) fn column(&mut self, nodes: &Nodes, plan: &Text, wanted: Wanted) -> Arc<Column> {
        if let Some(column) = self.columns.get(plan).filter(|column| column.wanted == wanted) {
            return column.clone();
        }
        let mut column = Column {
            wanted,
            label: names::done_label(plan).into(),
            mark: names::mark_annotation(plan).into(),
            standings: Vec::new(),
            counts: Counts::default(),
            unrolled: BTreeSet::new(),
            not_needed: BTreeSet::new(),
            digests: OnceLock::new(),
        };
        column.update(nodes, nodes.ids());
        let column = Arc::new(column);
        self.columns.insert(plan.clone(), column.clone());
        column
    }

    pub(super) fn groups(&self, nodes: &Nodes, label: Option<&str>) -> Arc<Groups> {
        let mut known = self.groups.lock().unwrap_or_else(PoisonError::into_inner);
        if known.len() > Self::GROUPINGS_KEPT {
            known.clear();
        }
        let groups = known.entry(label.map(Text::from)).or_insert_with(|| {
            let ids = (0..nodes.stamps().len() as u32).map(NodeId);
            let cells: Vec<_> = ids.map(|id| nodes.get(id).and_then(|node| grouped_by(node, label))).collect();
            let values =
                Vec::from_iter(cells.iter().flatten().collect::<BTreeSet<_>>().into_iter().map(|&v| v.clone()));
            let group = |cell: &Option<&Text>| cell.and_then(|v| values.binary_search(v).ok()).map_or(0, |at| at + 1);
            Arc::new(Groups { column: cells.iter().map(|cell| group(cell) as u32).collect(), values })
        });
        groups.clone()
    }
}

fn own_state(node: &NodeFacts) -> u8 {
    let cordon = if node.unschedulable { state::CORDONED_BY_OTHER } else { 0 };
    state::EXISTS | cordon | if node.is_ready() { 0 } else { state::NOT_READY }
}

fn grouped_by<'a>(node: &'a NodeFacts, label: Option<&str>) -> Option<&'a Text> {
    label.map_or(Some(&node.kubelet_version), |label| node.labels.text(label))
}

impl Column {
    pub fn digests(&self, nodes: &Nodes) -> &[u64] {
        let ids = (0..self.standings.len() as u32).map(NodeId);
        self.digests.get_or_init(|| ids.map(|id| self.wanted.digest(nodes.get(id))).collect())
    }

    fn update(&mut self, nodes: &Nodes, changed: impl Iterator<Item = NodeId>) {
        let size = nodes.stamps().len();
        self.standings.resize(size, Standing::Unselected);
        for id in changed {
            let node = nodes.get(id);
            let (standing, unrolled) = node.map_or((Standing::Unselected, false), |node| self.judge(node));
            self.counts.shift(std::mem::replace(&mut self.standings[id.index()], standing), standing);
            let last = node.and_then(|node| node.mark(&self.mark)?.last.as_ref());
            let not_needed = standing == Standing::Done
                && last.is_some_and(|last| last.not_needed && last.is_done_at(&self.wanted.target.hash));
            for (set, is_in) in [(&mut self.unrolled, unrolled && !not_needed), (&mut self.not_needed, not_needed)] {
                let _ = if is_in { set.insert(id) } else { set.remove(&id) };
            }
            if let Some(digests) = self.digests.get_mut() {
                digests.resize(size, 0);
                digests[id.index()] = self.wanted.digest(node);
            }
        }
        self.counts.0[Standing::Unselected as usize] =
            nodes.len() as u32 - self.counts.total() - self.counts[Standing::Disabled];
    }

    /// Whether the node would be done if the Plan had this other target.
    pub fn has(&self, node: &NodeFacts, target: &Target) -> bool {
        self.judge_for(node, target).0 == Standing::Done
    }

    fn judge(&self, node: &NodeFacts) -> (Standing, bool) {
        self.judge_for(node, &self.wanted.target)
    }

    /// Also gives whether it is done with other content than the Plan's.
    fn judge_for(&self, node: &NodeFacts, target: &Target) -> (Standing, bool) {
        if node.is_being_removed() {
            return (Standing::Unselected, false);
        }
        let Wanted { selector, assumed_content, content, firing, .. } = &self.wanted;
        let selected = selector.as_ref().is_some_and(|selector| selector.matches(|key| node.labels.get(key)))
            && node.labels.get(names::HOSTNAME_LABEL).is_some();
        let label = node.labels.text(&self.label);
        let mark = node.mark(&self.mark);
        let last = mark.and_then(|mark| mark.last.as_ref());
        let standing = Standing::judge(selected, label, last, target, assumed_content);
        let firing = firing.filter(|_| *target == self.wanted.target);
        let standing = standing.after_firing(firing, selected, node, mark);
        let ran = last
            .filter(|last| last.is_done_at(&target.hash))
            .map_or(Some(assumed_content), |last| last.target.content.as_ref());
        (standing, standing == Standing::Done && ran != Some(content))
    }
}

impl Wanted {
    fn digest(&self, node: Option<&NodeFacts>) -> u64 {
        let Some(node) = node else { return 0 };
        let parts = [&node.uid, &self.plan_uid, &self.target.hash];
        let digest = parts.iter().fold(Sha256::new(), |digest, part| digest.chain_update(part.as_bytes())).finalize();
        digest.first_chunk().map_or(0, |first| u64::from_be_bytes(*first))
    }
}
