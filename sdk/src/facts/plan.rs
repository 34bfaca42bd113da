//! A Plan and its rollout.

use std::fmt;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{columns, time};
use crate::host::{plans, say, slots, types::WhichTarget};
use crate::{
    Duration, Node, ParseError, Phase, Slot, Standing, Target, Time, TimeOfDay, Window, Zone, config, upgrade_image,
};

/// A Plan. It displays as its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Plan(pub(crate) u32);

/// Its metadata and spec.
impl Plan {
    /// Its name.
    pub fn name(self) -> String {
        plans::name(self.0)
    }

    /// Its UID.
    pub fn uid(self) -> String {
        plans::uid(self.0)
    }

    /// Whether it is gone from the cluster, and here only until its last slots end.
    pub fn is_deleted(self) -> bool {
        plans::deleted(self.0)
    }

    /// Whether this policy's manifest selects it. Hooks are asked only about such Plans.
    pub fn is_selected(self) -> bool {
        plans::selected(self.0)
    }

    /// The parts of `standard` that are waived for it, or that other policies take over through `replaces`.
    pub fn replaced_parts(self) -> Vec<String> {
        plans::replaced_parts(self.0)
    }

    /// One of its labels.
    pub fn label(self, key: &str) -> Option<String> {
        plans::label(self.0, key)
    }

    /// One of its annotations.
    pub fn annotation(self, key: &str) -> Option<String> {
        plans::annotation(self.0, key)
    }

    /// The reason in its `paused` annotation, which may be empty.
    pub fn paused(self) -> Option<String> {
        self.annotation("usher.upgrade.cattle.io/paused")
    }

    /// A field of the spec in force, by a dotted path: `plan.spec::<Vec<String>>("upgrade.args")`.
    ///
    /// # Panics
    ///
    /// If the field is there and is not a `T`.
    #[track_caller]
    pub fn spec<T: DeserializeOwned>(self, path: &str) -> Option<T> {
        match config::read_fact(plans::spec(self.0, path)) {
            Ok(field) => field,
            Err(error) => panic!("cannot read spec.{path} of Plan {self}: {}", error.about("it")),
        }
    }

    /// `spec.concurrency`; 0 if it is missing or negative.
    pub fn concurrency(self) -> u32 {
        self.spec::<i64>("concurrency").unwrap_or(0).clamp(0, u32::MAX.into()) as u32
    }

    /// `spec.window`. As in system-upgrade-controller, the second that `endTime` names is still inside it.
    pub fn window(self) -> Option<Result<Window, ParseError>> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Written {
            days: Vec<String>,
            start_time: String,
            end_time: String,
            time_zone: String,
        }

        self.spec("window").map(|written: Written| {
            let days = written.days.iter().filter(|day| !day.is_empty()).map(|day| day.parse());
            let zone = match written.time_zone.as_str() {
                "" | "Local" => Zone::UTC,
                name => name.parse()?,
            };
            let end = written.end_time.parse::<TimeOfDay>()?.next_second();
            Ok(Window::new(days.collect::<Result<Vec<_>, _>>()?, written.start_time.parse()?, end, zone))
        })
    }

    /// The name of the Plan that its `prepare` container waits for: it runs the `k3s-upgrade` or `rke2-upgrade` image
    /// with `args: [prepare, <server plan>]`.
    pub fn prerequisite(self) -> Option<String> {
        let image: String = self.spec("prepare.image")?;
        let [command, args] =
            ["prepare.command", "prepare.args"].map(|path| self.spec::<Vec<String>>(path).unwrap_or_default());
        upgrade_image::awaited_plan(&image, &command, &args).filter(|name| *name != self.name()).map(Into::into)
    }

    /// If `upgrade` runs the `k3s-upgrade` or `rke2-upgrade` image, from any registry: the tag that the Plan gives it,
    /// which is empty if the version is the tag.
    pub fn kubernetes_image_tag(self) -> Option<String> {
        upgrade_image::kubernetes_tag(&self.spec::<String>("upgrade.image")?).map(Into::into)
    }

    /// A digest of what its Job runs: `prepare`, `upgrade` and `secrets`. An edit to these need not change the hash.
    pub fn content(self) -> String {
        plans::content(self.0)
    }

    /// [`content`](Self::content) as it was when its `approve` annotation first named the current hash.
    pub fn approved_content(self) -> Option<String> {
        plans::approved_content(self.0)
    }

    /// How long a finished Job of its is kept.
    pub fn job_ttl(self) -> Duration {
        Duration::from_host(plans::job_ttl(self.0))
    }

    /// How long a Job of its may run, if there is a limit.
    pub fn job_deadline(self) -> Option<Duration> {
        plans::job_deadline(self.0).map(Duration::from_host)
    }
}

/// Its targets and its rollout.
impl Plan {
    /// Why it has no target that can run: it is invalid, or its version or a Secret is missing.
    pub fn problem(self) -> Option<String> {
        plans::problem(self.0)
    }

    /// The target that its nodes are getting.
    pub fn target(self) -> Target {
        Target(self.0, WhichTarget::Current)
    }

    /// The newest target. It differs from [`target`](Self::target) while an edit is deferred.
    pub fn latest(self) -> Target {
        Target(self.0, WhichTarget::Latest)
    }

    /// Whether a new target, or an edit to what the Job runs, has yet to take effect.
    pub fn has_candidate(self) -> bool {
        plans::has_candidate(self.0)
    }

    /// Whether its latest target is a way back: nodes that the current target has not reached still have it.
    pub fn is_return(self) -> bool {
        plans::is_return(self.0)
    }

    /// Whether a rollout has begun and not ended.
    pub fn is_under_way(self) -> bool {
        self.began().is_some()
    }

    /// When the rollout under way got its first slot.
    pub fn began(self) -> Option<Time> {
        time(plans::began(self.0))
    }

    /// When the current target got its first slot ever. A node that joins later begins another rollout, and does not
    /// change this.
    pub fn first_began(self) -> Option<Time> {
        time(plans::first_began(self.0))
    }

    /// When the current target's last rollout ended.
    pub fn ended(self) -> Option<Time> {
        time(plans::ended(self.0))
    }

    /// When a node was last released as done for the current target.
    pub fn last_release(self) -> Option<Time> {
        time(plans::last_release(self.0))
    }

    /// Whether any `upgrade` container of the rollout under way has started, or may have.
    pub fn upgrade_started(self) -> bool {
        plans::upgrade_started(self.0)
    }

    /// Its slots, failed ones and those of an earlier target too.
    pub fn slots(self) -> Vec<Slot> {
        plans::slots(self.0).into_iter().map(Slot).collect()
    }

    /// During `admit`: its failed slot, if the question is whether that may be tried again.
    ///
    /// Everywhere else that node looks pending, and the slot is left out. A rule about order should let it pass: the
    /// slot counts toward the Plan's concurrency, so the nodes before it may be unable to start until it has ended.
    pub fn retrying(self) -> Option<Slot> {
        slots::readmitted().map(Slot).filter(|slot| slot.plan() == self && slot.phase() == Phase::Failed)
    }

    /// Where a node stands with its current target.
    pub fn standing(self, node: Node) -> Standing {
        let known = columns::byte_if_worthwhile(Some(self), node);
        Standing::at(known.unwrap_or_else(|| plans::standing_of(self.0, node.0) as u8))
    }

    /// How many nodes have one of these standings. It costs no scan.
    pub fn count(self, any_of: &[Standing]) -> u32 {
        any_of.iter().map(|standing| plans::count(self.0, standing.for_host())).sum()
    }

    /// How many of its done nodes have not run its present [`content`](Self::content): they ran something else, or
    /// their probe found nothing to do.
    pub fn done_before_edit(self) -> u32 {
        plans::done_before_edit(self.0)
    }

    /// For each node, the time of its [mark](Node::mark).
    pub fn last_runs(self, nodes: &[Node]) -> Vec<Option<Time>> {
        let times = plans::last_runs(self.0, &nodes.iter().map(|node| node.0).collect::<Vec<_>>());
        times.into_iter().map(|millis| time((millis != 0).then_some(millis))).collect()
    }

    /// For each node, a number that it shares with the nodes whose [mark](Node::mark) is for the same target.
    pub fn last_targets(self, nodes: &[Node]) -> Vec<Option<u32>> {
        let targets = plans::last_targets(self.0, &nodes.iter().map(|node| node.0).collect::<Vec<_>>());
        targets.into_iter().map(|target| (target != 0).then_some(target)).collect()
    }

    /// The nodes whose drain a disruption budget would block now, as far as the controller knows. It reads the budgets
    /// only while they are asked for, so outside `rank` the first answer may be empty.
    ///
    /// Use it to order nodes and not to hold them: some operators loosen a budget only once the node is cordoned.
    pub fn blocked_by_budgets(self) -> Vec<Node> {
        plans::blocked_by_budgets(self.0).into_iter().map(Node).collect()
    }

    /// The nodes that have one of these standings. This goes through the whole fleet.
    pub fn nodes(self, any_of: &[Standing]) -> Vec<Node> {
        crate::fleet::count().standing(self, any_of).nodes()
    }

    /// Each node that it selects or holds a slot on, with its standing. This goes through the whole fleet, quickly.
    pub fn standings(self) -> impl Iterator<Item = (Node, Standing)> {
        let column = columns::bytes(Some(self));
        let all = (0..column.len()).map(move |id| (Node(id as u32), Standing::at(column[id])));
        all.filter(|(_, standing)| *standing != Standing::Unselected)
    }

    /// For each node, a number that looks random but is fixed by the node, the Plan and its current hash.
    /// system-upgrade-controller takes nodes in the order of these.
    pub fn digests(self, nodes: &[Node]) -> Vec<u64> {
        plans::digests(self.0, &nodes.iter().map(|node| node.0).collect::<Vec<_>>())
    }
}

/// What a policy can say about it.
impl Plan {
    /// This policy's note on the rollout under way, or else on the next.
    pub fn note(self) -> Option<String> {
        plans::note(self.0)
    }

    /// Leaves a note of at most 256 bytes on the rollout under way, or else on the next, for later calls and passes.
    /// It goes when that rollout ends or is cut short. An empty note removes it. Each change is a write to the ledger.
    pub fn set_note(self, note: impl AsRef<str>) {
        say::set_rollout_note(self.0, note.as_ref());
    }

    /// Adds a line to its status for this pass, and holds nothing.
    pub fn remark(self, text: impl AsRef<str>) {
        say::remark(self.0, text.as_ref());
    }

    /// Reports, for this pass, how far a named part of it is, such as a lane.
    pub fn report_progress(self, part: &str, done: u32, total: u32) {
        say::progress(self.0, part, done, total);
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}
