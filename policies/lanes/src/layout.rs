//! Which lane and group each node is in, and which groups are on hold. It is the same for every Plan.

use usher_sdk::Groups;
use usher_sdk::prelude::*;

use crate::Lanes;

const UNLABELLED: &str = "unlabelled";

/// Lanes and groups are known by their positions, first to last.
pub struct Layout {
    lanes: Axis,
    groups: Axis,
    /// For each lane, its first group on hold.
    holds: Vec<Option<usize>>,
    /// A remark for each label, and each entry of `order`, that no node has.
    pub strays: Vec<String>,
    /// An entry of `hold` that names no lane and group.
    pub stray_hold: Option<String>,
}

/// The values of one label, in order.
struct Axis {
    values: Option<Groups>,
    names: Vec<String>,
    /// The position of each of the label's values.
    positions: Vec<usize>,
}

impl Layout {
    pub fn new(config: &Lanes) -> Self {
        let lanes = Axis::new(config.lane_label.as_deref(), &[]);
        let groups = Axis::new(config.group_label.as_deref(), &config.order);
        let (mut holds, mut strays) = (vec![None; lanes.names.len()], Vec::new());
        for (label, axis) in [(&config.lane_label, &lanes), (&config.group_label, &groups)] {
            let unused = label.as_ref().filter(|_| axis.positions.len() == 1);
            strays.extend(unused.map(|label| format!("no node has the label {label}")));
        }
        let is_used = |group: &&String| groups.positions.iter().any(|at| groups.names[*at] == **group);
        let unused = config.order.iter().filter(|group| !is_used(group));
        strays.extend(unused.map(|group| format!("order lists {group}, which no node is in")));
        let mut stray_hold = None;
        for entry in &config.hold {
            let alone = if config.group_label.is_some() { ("*", entry.as_str()) } else { (entry.as_str(), "*") };
            let (lane, group) = entry.split_once('/').unwrap_or(alone);
            let (held, first) = (lanes.matching(lane), groups.matching(group).first().copied());
            if held.is_empty() || first.is_none() {
                stray_hold.get_or_insert_with(|| entry.clone());
            }
            for lane in held {
                holds[lane] = holds[lane].into_iter().chain(first).min();
            }
        }
        Self { lanes, groups, holds, strays, stray_hold }
    }

    pub fn lane_count(&self) -> usize {
        self.lanes.names.len()
    }

    pub fn group_count(&self) -> usize {
        self.groups.names.len()
    }

    /// A node's lane and group. In the sandbox, a call would cost more than the look-up.
    #[inline(always)]
    pub fn place(&self, node: Node) -> (usize, usize) {
        (self.lanes.position(node), self.groups.position(node))
    }

    pub fn first_held(&self, lane: usize) -> Option<usize> {
        self.holds[lane]
    }

    pub fn is_held(&self, lane: usize, group: usize) -> bool {
        self.holds[lane].is_some_and(|first| first <= group)
    }

    pub fn lane_name(&self, lane: usize) -> &str {
        &self.lanes.names[lane]
    }

    /// Such as `db/b`.
    pub fn name(&self, lane: usize, group: usize) -> String {
        let (lane, group) = (&self.lanes.names[lane], &self.groups.names[group]);
        match (&self.lanes.values, &self.groups.values) {
            (Some(_), Some(_)) => format!("{lane}/{group}"),
            (Some(_), None) => lane.clone(),
            (None, _) => group.clone(),
        }
    }
}

impl Axis {
    fn new(label: Option<&str>, first: &[String]) -> Self {
        let values = label.map(fleet::groups);
        let mut names = first.to_vec();
        let mut position = |name: &str| {
            first.iter().position(|listed| listed == name).unwrap_or_else(|| {
                names.push(name.into());
                names.len() - 1
            })
        };
        let all = values.iter().flat_map(Groups::values).map(String::as_str).chain([UNLABELLED]);
        let positions = all.map(&mut position).collect();
        Self { values, names, positions }
    }

    #[inline(always)]
    fn position(&self, node: Node) -> usize {
        let labelled = self.values.as_ref().and_then(|values| values.index_of(node));
        self.positions[labelled.unwrap_or(self.positions.len() - 1)]
    }

    fn matching(&self, pattern: &str) -> Vec<usize> {
        let pattern = Glob::new(pattern);
        (0..self.names.len()).filter(|position| pattern.matches(&self.names[*position])).collect()
    }
}
