//! The `lanes` policy: group by group within a lane, and lanes side by side.

use std::num::NonZeroU32;
use std::rc::Rc;

use usher_sdk::prelude::*;

use self::board::Board;
use self::layout::Layout;

mod board;
mod layout;
#[cfg(test)]
mod tests;

/// Splits nodes into lanes, and each lane into groups. Groups go one after another; lanes go side by side.
///
/// Nodes that lack a label form a last lane or group, named `unlabelled`.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
struct Lanes {
    /// The node label that names a lane. Without it there is one lane.
    lane_label: Option<String>,
    /// The node label that names a group. Without it a lane is one group.
    group_label: Option<String>,
    /// The groups that go first, in this order. The others follow by name.
    #[serde(default)]
    order: Vec<String>,
    /// Groups to stop before, as `lane/group`, or as `group` for every lane. `*` stands for any text. One that matches no node holds them all.
    #[serde(default)]
    hold: Vec<String>,
    /// How many lanes may be under way at once. By default, all.
    max_lanes: Option<NonZeroU32>,
    /// How many groups of a lane may be under way at once.
    #[serde(default = "one")]
    groups_at_once: NonZeroU32,
    /// How many nodes of a group may be under way at once. By default the Plan's concurrency is the only limit.
    nodes_per_group: Option<NonZeroU32>,
    #[serde(skip)]
    layout: std::cell::OnceCell<Layout>,
    #[serde(skip)]
    boards: Memo<Plan, Board>,
    #[serde(skip)]
    servers_first: Memo<Plan, Wait>,
}

fn one() -> NonZeroU32 {
    NonZeroU32::MIN
}

policy!(
    impl Policy for Lanes {
        fn check(&self) -> Result<(), ConfigError> {
            if self.group_label.is_none() && (self.lane_label.is_none() || !self.order.is_empty()) {
                return Err(ConfigError::new("groupLabel", "is missing; name a node label, such as topology.kubernetes.io/zone"));
            }
            if let Some(entry) = self.order.iter().find(|entry| entry.contains(['/', ','])) {
                return Err(ConfigError::new("order", format!("has \"{entry}\"; list groups one by one, without their lanes")));
            }
            let slashes = usize::from(self.lane_label.is_some() && self.group_label.is_some());
            let is_wrong = |entry: &&String| entry.split('/').skip(1).count() > slashes || entry.split('/').any(str::is_empty) || entry.contains(',');
            let Some(entry) = self.hold.iter().find(is_wrong) else { return Ok(()) };
            let form = if slashes == 0 { "a value of the label, without a slash" } else { "lane/group" };
            Err(ConfigError::new("hold", format!("has \"{entry}\"; write {form}")))
        }

        /// Deals the nodes that may start out to the lanes in turn, beginning with those that have fewest running.
        fn rank_nodes(&self, plan: Plan, nodes: &[Node]) -> Vec<Key> {
            let (layout, board) = (self.layout(), self.board(plan));
            let mut next: Vec<u64> = board.lanes.iter().map(|lane| lane.busy.len() as u64).collect();
            let side_by_side = board.lanes.iter().filter(|lane| lane.is_open()).count() > 1;
            let key = |node: &Node| {
                let (lane, group) = layout.place(*node);
                if !board.lanes[lane].is_open_for(group) {
                    return Key::none();
                }
                // Within a single lane the order is left to the next policy.
                next[lane] += u64::from(side_by_side);
                (next[lane] << 32 | u64::from(board.lanes[lane].finished)).into()
            };
            nodes.iter().map(key).collect()
        }

        fn admit_plan(&self, plan: Plan) -> Verdict {
            for entry in &self.layout().strays {
                plan.remark(entry);
            }
            // Misspelt, it would let the rollout through the very group that it is meant to spare.
            let Some(entry) = &self.layout().stray_hold else { return Ok(()) };
            Err(Wait::new(format!("the hold on {entry} matches no node")).awaits_person("mend it, or take it out of the hold list"))
        }

        fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
            let (layout, board) = (self.layout(), self.board(plan));
            let (lane, group) = layout.place(node);
            // A failed node is disrupted already, and keeps the groups before it waiting.
            if board.is_retry && !layout.is_held(lane, group) {
                return Ok(());
            }
            if !board.servers.is_empty() && !board.servers.contains(&node) {
                let wait = || Wait::new("the control plane goes first").awaits_nodes(board.servers.iter().copied());
                return Err(Wait::clone(&self.servers_first.get(plan, wait)));
            }
            board.verdict(self, lane, group)
        }

        fn review(&self, plan: Plan) -> Verdict<Review> {
            let (layout, mut board) = (self.layout(), self.board(plan));
            if !board.servers.is_empty() {
                board = Rc::new(Board::whole(self, plan));
            }
            for (index, lane) in board.lanes.iter().enumerate().filter(|(_, lane)| lane.total > 0) {
                if self.lane_label.is_some() {
                    plan.report_progress(layout.lane_name(index), lane.finished, lane.total);
                    continue;
                }
                for group in &lane.groups {
                    plan.report_progress(&layout.name(index, group.position), group.finished, group.total);
                }
            }
            let (open, concurrency) = (board.lanes.iter().filter(|lane| lane.is_open()).count(), plan.concurrency());
            if (concurrency as usize) < open && !plan.replaced_parts().iter().any(|part| part == "concurrency") {
                plan.remark(format!("concurrency {concurrency} is too low for {open} lanes to go side by side"));
            }
            Ok(())
        }
    }
);

impl Lanes {
    /// Labels stay the same all through a pass.
    fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| Layout::new(self))
    }

    fn board(&self, plan: Plan) -> Rc<Board> {
        self.boards.get(plan, || Board::new(self, plan))
    }
}
