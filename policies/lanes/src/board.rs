//! How far one Plan is in each lane and group, and so which of them may start a node.

use std::cell::OnceCell;
use std::num::NonZeroU32;

use usher_policy_common::versions::servers_behind;
use usher_sdk::prelude::*;

use crate::Lanes;
use crate::layout::Layout;

pub struct Board {
    pub lanes: Vec<Lane>,
    /// The question is whether a failed node may be tried again.
    pub is_retry: bool,
    /// While there are any, no other node starts: the servers go through the lanes first, and then the rest.
    pub servers: Vec<Node>,
}

#[derive(Default)]
pub struct Lane {
    /// Those in which the Plan has nodes, in order.
    pub groups: Vec<Group>,
    /// Its nodes that hold a slot.
    pub busy: Vec<Node>,
    pub finished: u32,
    pub total: u32,
    /// The groups whose turn it is, less those on hold.
    open: Vec<usize>,
    /// It would be open, but for `maxLanes`.
    queued: bool,
    /// It is that of the nodes without the label, and others have yet to finish.
    goes_last: bool,
}

#[derive(Default)]
pub struct Group {
    pub position: usize,
    pub finished: u32,
    pub total: u32,
    busy: u32,
    /// One of its nodes that has yet to start.
    next: Option<Node>,
    verdict: OnceCell<Verdict>,
}

fn limit(setting: Option<NonZeroU32>) -> usize {
    setting.map_or(usize::MAX, |most| most.get() as usize)
}

/// This is the policy's only work for each node, and it is done again after every grant.
fn count_nodes(layout: &Layout, plan: Plan, servers: &[Node]) -> Vec<Lane> {
    let mut lanes: Vec<_> = (0..layout.lane_count()).map(|_| Lane::default()).collect();
    // For each group, where it was last found in a lane. That mostly spares the search.
    let mut last_found = vec![0; layout.group_count()];
    for (node, standing) in plan.standings() {
        let waits_for_servers = standing == Standing::Pending && !servers.is_empty() && !servers.contains(&node);
        if standing == Standing::Disabled || waits_for_servers {
            continue;
        }
        let (lane, position) = layout.place(node);
        let (lane, index) = (&mut lanes[lane], &mut last_found[position]);
        if lane.groups.get(*index).is_none_or(|group| group.position != position) {
            *index = lane.find_or_add(position);
        }
        let group = &mut lane.groups[*index];
        group.total += 1;
        match standing {
            Standing::Pending => group.next = Some(node),
            Standing::UnderWay | Standing::Failed => {
                group.busy += 1;
                lane.busy.push(node);
            }
            _ => group.finished += 1,
        }
    }
    for lane in &mut lanes {
        lane.total = lane.groups.iter().map(|group| group.total).sum();
        lane.finished = lane.groups.iter().map(|group| group.finished).sum();
    }
    lanes
}

impl Board {
    /// One look at each node, rather than one at the fleet for each node.
    pub fn new(config: &Lanes, plan: Plan) -> Self {
        Self::with(config, plan, servers_behind(plan))
    }

    /// With every node, for reports of progress.
    pub fn whole(config: &Lanes, plan: Plan) -> Self {
        Self::with(config, plan, Vec::new())
    }

    fn with(config: &Lanes, plan: Plan, servers: Vec<Node>) -> Self {
        let layout = config.layout();
        let mut lanes = count_nodes(layout, plan, &servers);
        for (index, lane) in lanes.iter_mut().enumerate() {
            lane.open = lane.due(config.groups_at_once.get() as usize);
            lane.open.retain(|group| !layout.is_held(index, *group));
        }
        if let Some((unlabelled, named)) = lanes.split_last_mut()
            && named.iter().any(|lane| lane.finished < lane.total)
        {
            (unlabelled.goes_last, unlabelled.open) = (true, Vec::new());
        }

        // Lanes with nodes running keep their places, then come those that have begun, then the rest.
        let mut room =
            limit(config.max_lanes).saturating_sub(lanes.iter().filter(|lane| !lane.busy.is_empty()).count());
        for begun in [true, false] {
            let wanting = |lane: &&mut Lane| lane.busy.is_empty() && lane.is_open() && (lane.finished > 0) == begun;
            for lane in lanes.iter_mut().filter(wanting) {
                lane.queued = room == 0;
                room = room.saturating_sub(1);
            }
        }
        Self { lanes, is_retry: plan.retrying().is_some(), servers }
    }

    /// The answer for every pending node of a group.
    pub fn verdict(&self, config: &Lanes, lane: usize, position: usize) -> Verdict {
        let Ok(index) = self.lanes[lane].find(position) else { return Ok(()) };
        let group = &self.lanes[lane].groups[index];
        group.verdict.get_or_init(|| self.judge(config, lane, group)).clone()
    }

    fn judge(&self, config: &Lanes, index: usize, group: &Group) -> Verdict {
        let (layout, lane) = (config.layout(), &self.lanes[index]);
        if let Some(held) = layout.first_held(index).filter(|held| *held <= group.position) {
            let wait = Wait::new(format!("{} is on hold", layout.name(index, held)));
            return Err(wait.awaits_person("take it out of the policy's hold list"));
        }
        if lane.goes_last {
            let awaited = self.lanes[..index].iter().flat_map(Lane::awaited);
            return Err(Wait::new("the lane of unlabelled nodes goes last").awaits_nodes(awaited));
        }
        if lane.queued {
            let open = || self.lanes.iter().enumerate().filter(|(_, lane)| lane.is_open() || !lane.busy.is_empty());
            let names = words::list(open().map(|(index, _)| layout.lane_name(index)));
            let wait = Wait::new(format!("maxLanes is reached with {names}"));
            return Err(wait.awaits_nodes(open().flat_map(|(_, lane)| lane.awaited())));
        }
        if !lane.open.contains(&group.position) {
            let running = lane.groups.iter().find(|other| other.busy > 0 && other.position != group.position);
            let first = running.map(|other| other.position).or(lane.open.first().copied()).unwrap_or(group.position);
            return Err(Wait::new(format!("{} goes first", layout.name(index, first))).awaits_nodes(lane.awaited()));
        }
        if group.busy as usize >= limit(config.nodes_per_group) {
            let name = layout.name(index, group.position);
            return Err(Wait::new(format!("nodesPerGroup is reached in {name}")).awaits_nodes(lane.awaited()));
        }
        Ok(())
    }
}

impl Lane {
    pub fn is_open(&self) -> bool {
        !self.queued && !self.open.is_empty()
    }

    pub fn is_open_for(&self, group: usize) -> bool {
        !self.queued && self.open.contains(&group)
    }

    fn find(&self, position: usize) -> Result<usize, usize> {
        self.groups.binary_search_by_key(&position, |group| group.position)
    }

    fn find_or_add(&mut self, position: usize) -> usize {
        self.find(position).unwrap_or_else(|index| {
            self.groups.insert(index, Group { position, ..Group::default() });
            index
        })
    }

    /// The first unfinished groups. If a node has joined an earlier group, that waits for a later one's running nodes.
    fn due(&self, at_once: usize) -> Vec<usize> {
        let mut room = at_once.saturating_sub(self.groups.iter().filter(|group| group.busy > 0).count());
        let first = self.groups.iter().filter(|group| group.finished < group.total).take(at_once);
        let fits = |group: &&Group| group.busy > 0 || room.checked_sub(1).inspect(|left| room = *left).is_some();
        first.filter(fits).map(|group| group.position).collect()
    }

    /// A few of the nodes that have to finish before the lane moves on.
    fn awaited(&self) -> impl Iterator<Item = Node> {
        let next = self.groups.iter().find_map(|group| group.next).filter(|_| self.busy.is_empty());
        self.busy.iter().copied().take(8).chain(next)
    }
}
