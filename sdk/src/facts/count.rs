//! Counting nodes without visiting them.

use std::rc::Rc;

use super::columns;
use crate::host::{self, nodes, types};
use crate::{Groups, Memo, Node, Plan};

/// Where a node stands with a Plan's current target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// The Plan does not select it.
    Unselected,
    /// Its label for the Plan says `disabled`.
    Disabled,
    /// It needs the target, and has no slot yet.
    Pending,
    /// It holds a slot that has not failed.
    UnderWay,
    /// It holds a failed slot.
    Failed,
    /// It has the target.
    Done,
    /// The rollout went on without it.
    Skipped,
}

impl Standing {
    /// The nodes that the Plan is meant for.
    pub const SELECTED: &[Self] = &[Self::Pending, Self::UnderWay, Self::Failed, Self::Done, Self::Skipped];
    /// The nodes that the Plan still has to finish.
    pub const UNFINISHED: &[Self] = &[Self::Pending, Self::UnderWay, Self::Failed];

    /// In the order of the interface.
    const ALL: [(Self, types::Standing); 7] = [
        (Self::Unselected, types::Standing::Unselected),
        (Self::Disabled, types::Standing::Disabled),
        (Self::Pending, types::Standing::Pending),
        (Self::UnderWay, types::Standing::UnderWay),
        (Self::Failed, types::Standing::Failed),
        (Self::Done, types::Standing::Done),
        (Self::Skipped, types::Standing::Skipped),
    ];

    /// Whether the Plan still has to finish the node.
    pub fn is_unfinished(self) -> bool {
        matches!(self, Self::Pending | Self::UnderWay | Self::Failed)
    }

    pub(super) fn at(position: u8) -> Self {
        Self::ALL[usize::from(position)].0
    }

    pub(crate) fn for_host(self) -> types::Standing {
        Self::ALL[self as usize].1
    }
}

/// Something that is true of a node, whatever the Plan. Several can be at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// Its `Ready` condition is not `True`.
    NotReady,
    /// usher cordoned it.
    CordonedByUsher,
    /// Someone else cordoned it.
    CordonedByOther,
    /// It holds a slot of any Plan.
    HoldsSlot,
}

/// The bit of a state column that tells a node from a gap.
pub(crate) const EXISTS: u8 = 1;

impl State {
    pub(crate) fn bit(self) -> u8 {
        2 << self as u8
    }
}

/// A choice of nodes, to count or to list. [`fleet::count`](crate::fleet::count) begins with all of them.
///
/// Counts are remembered until a slot is granted, so a rule may ask for the same one about every node.
///
/// ```
/// # use usher_sdk::prelude::*;
/// fn is_zone_begun(plan: Plan, node: Node) -> bool {
///     fleet::count().standing(plan, &[Standing::UnderWay, Standing::Done]).by("zone").of(node) > 0
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Count {
    plan: Option<Plan>,
    standings: u8,
    states: u8,
}

thread_local! {
    static TOTALS: Memo<Count, u32> = const { Memo::new() };
    static TALLIES: Memo<(Count, String), Tally> = const { Memo::new() };
}

impl Count {
    pub(super) const ALL: Self = Self { plan: None, standings: 0, states: 0 };

    /// Only nodes that have one of these standings with a Plan.
    pub fn standing(self, plan: Plan, any_of: &[Standing]) -> Self {
        Self { plan: Some(plan), standings: any_of.iter().fold(0, |bits, one| bits | 1 << *one as u8), ..self }
    }

    /// Only nodes that are in at least one of these states. An empty list leaves out no node.
    pub fn state(self, any_of: &[State]) -> Self {
        Self { states: any_of.iter().fold(0, |bits, one| bits | one.bit()), ..self }
    }

    /// How many there are.
    pub fn total(self) -> u32 {
        *TOTALS.with(|memo| memo.get(self, || self.ask(None).iter().sum()))
    }

    /// How many there are for each value of a label.
    pub fn by(self, label: &str) -> Tally {
        TALLIES.with(|memo| {
            let known = memo.find(host::revision(), |(count, key)| *count == self && key == label);
            let tally = || Tally { groups: columns::label(label), counts: self.ask(Some(label)).into() };
            Tally::clone(&known.unwrap_or_else(|| memo.keep((self, label.into()), tally())))
        })
    }

    /// The nodes themselves. This goes through the whole fleet: do it once for a Plan, not once for each node.
    pub fn nodes(self) -> Vec<Node> {
        let states = columns::bytes(None);
        let standings = self.plan.map(|plan| columns::bytes(Some(plan)));
        let wanted = if self.states == 0 { EXISTS } else { self.states };
        let stands = |id: usize| {
            standings.as_ref().is_none_or(|all| all.get(id).is_some_and(|one| self.standings & 1 << one != 0))
        };
        (0..states.len()).filter(|id| states[*id] & wanted != 0 && stands(*id)).map(|id| Node(id as u32)).collect()
    }

    fn ask(self, label: Option<&str>) -> Vec<u32> {
        nodes::count(self.plan.map(|plan| plan.0), self.standings, self.states, label)
    }
}

/// A count for each value of a label. The nodes that lack the label are one more group, `None`.
#[derive(Clone, Debug)]
pub struct Tally {
    groups: Groups,
    counts: Rc<[u32]>,
}

impl Tally {
    /// The count of the group that a node is in.
    pub fn of(&self, node: Node) -> u32 {
        self.at(self.groups.index_of(node))
    }

    /// The count for a value.
    pub fn get(&self, value: Option<&str>) -> u32 {
        match value {
            Some(value) => self.groups.position(value).map_or(0, |index| self.at(Some(index))),
            None => self.at(None),
        }
    }

    /// Each value with its count, in order, and then the nodes without the label.
    pub fn iter(&self) -> impl Iterator<Item = (Option<&str>, u32)> {
        let labelled = self.groups.values().iter().enumerate();
        labelled.map(|(index, value)| (Some(value.as_str()), self.at(Some(index)))).chain([(None, self.at(None))])
    }

    fn at(&self, index: Option<usize>) -> u32 {
        self.counts.get(index.map_or(0, |index| index + 1)).copied().unwrap_or(0)
    }
}
