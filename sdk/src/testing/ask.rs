//! Putting the controller's questions to the policy of a test's world.

use super::cluster::Said;
use super::{Answer, World, host};
use crate::host::bindings::exports::usher::policy::{
    admit, need, proceed, rank, recover, release, review, schedule, setup, supersede,
};
use crate::host::export::Module;
use crate::host::types;
use crate::{Firings, Policy, Standing, Step, Time};

/// Questions. Each is a pass of its own, with a fresh instance of the policy.
impl<P: Policy> World<P> {
    /// When does the Plan run again?
    #[track_caller]
    pub fn schedule(&mut self, plan: &str) -> Firings {
        let plans = vec![self.plan_id(plan)];
        let times = self.inspect(|| <Module<P> as schedule::Guest>::firings(plans))[0];
        Firings { last: times.last.map(Time::from_unix_millis), next: times.next.map(Time::from_unix_millis) }
    }

    /// A firing of the Plan is due: may it take effect?
    #[track_caller]
    pub fn schedule_firing(&mut self, plan: &str) -> Answer {
        let plans = vec![self.plan_id(plan)];
        match self.inspect(|| <Module<P> as schedule::Guest>::fire(plans))[0] {
            schedule::Verdict::Pass => self.unless_blind("defer", plain("pass")),
            schedule::Verdict::Defer(reason) => self.answer("defer", reason),
        }
    }

    /// May the Plan's [candidate](super::TestPlan::candidate) take effect? Without one: would it be refused?
    #[track_caller]
    pub fn supersede(&mut self, plan: &str) -> Answer {
        let plans = vec![self.plan_id(plan)];
        match self.inspect(|| <Module<P> as supersede::Guest>::supersede(plans))[0] {
            supersede::Verdict::Pass => self.unless_blind("defer", plain("pass")),
            supersede::Verdict::Defer(reason) => self.answer("defer", reason),
            supersede::Verdict::Refuse(reason) => self.answer("refuse", reason),
        }
    }

    /// The selected Plans in the policy's order, and by name where it has none.
    pub fn rank_plans(&mut self) -> Vec<String> {
        let mut plans = self.cluster.plans_by_name();
        plans.retain(|id| self.cluster.plan(*id).selected && !self.cluster.plan(*id).deleted);
        let keys = self.inspect(|| <Module<P> as rank::Guest>::rank_plans(plans.clone()));
        ordered(plans, &keys).map(|id| self.cluster.plan(id).name.clone()).collect()
    }

    /// The Plan's pending nodes in the policy's order, and by name where it has none.
    #[track_caller]
    pub fn rank_nodes(&mut self, plan: &str) -> Vec<String> {
        self.ranked(self.plan_id(plan)).into_iter().map(|id| self.cluster.node(id).name.clone()).collect()
    }

    /// May the Plan start another node? As in the controller, it may not while any of the policy's reads is unknown.
    #[track_caller]
    pub fn admit_plan(&mut self, plan: &str) -> Answer {
        let plans = vec![self.plan_id(plan)];
        let has_hook = P::__SOURCE.has("admit");
        let mut needed = self.cluster.reads.iter().filter(|(name, _)| has_hook && !self.cluster.is_reply(name));
        if let Some(why) = needed.find_map(|(_, reading)| reading.obstacle()) {
            return awaiting_read("hold", why);
        }
        let verdict = self.inspect(|| <Module<P> as admit::Guest>::admit_plans(plans))[0];
        self.admission(verdict)
    }

    /// May the Plan start this node? As in the controller, a hold of the whole Plan is the answer for each node.
    #[track_caller]
    pub fn admit_node(&mut self, plan: &str, node: &str) -> Answer {
        let whole = self.admit_plan(plan);
        if !whole.passes() {
            return whole;
        }
        let (plan, nodes) = (self.plan_id(plan), vec![self.node_id(node)]);
        let verdict = self.inspect(|| <Module<P> as admit::Guest>::admit_nodes(plan, nodes))[0];
        self.admission(verdict)
    }

    /// May the Plan's failed slot on this node be tried again? It is asked about as though it had no slot.
    #[track_caller]
    pub fn admit_retry(&mut self, plan: &str, node: &str) -> Answer {
        self.cluster.hidden = Some(self.slot_id(plan, node));
        let answer = self.admit_node(plan, node);
        self.cluster.hidden = None;
        answer
    }

    /// The pending nodes of which the Plan may start any one now, in the policy's order.
    #[track_caller]
    pub fn admitted(&mut self, plan: &str) -> Vec<String> {
        if !self.admit_plan(plan).passes() {
            return Vec::new();
        }
        let plan = self.plan_id(plan);
        let nodes = self.ranked(plan);
        let verdicts = self.inspect(|| <Module<P> as admit::Guest>::admit_nodes(plan, nodes.clone()));
        let passed = nodes.into_iter().zip(verdicts).filter(|(_, verdict)| matches!(verdict, admit::Verdict::Pass));
        let mut passed = Vec::from_iter(passed.map(|(id, _)| self.cluster.node(id).name.clone()));
        if self.cluster.said.unknown_read.is_some() {
            let plan = self.cluster.plan(plan).name.clone();
            passed.retain(|node| self.admit_node(&plan, node).passes());
        }
        passed
    }

    /// Grants slots as a pass of the controller would with this policy alone: ranks once, and asks again after each
    /// grant. Gives the nodes in the order in which they started. Only `standard` heeds the Plan's concurrency.
    #[track_caller]
    pub fn fill(&mut self, plan: &str) -> Vec<String> {
        let mut waiting = self.rank_nodes(plan);
        let mut started = Vec::new();
        while let Some(next) = waiting.iter().position(|node| self.admit_node(plan, node).passes()) {
            let node = waiting.remove(next);
            self.start(plan, &node);
            started.push(node);
        }
        started
    }

    /// Does this node need the Plan at all?
    #[track_caller]
    pub fn need(&mut self, plan: &str, node: &str) -> Answer {
        let (plan, nodes) = (self.plan_id(plan), vec![self.node_id(node)]);
        match self.inspect(|| <Module<P> as need::Guest>::need(plan, nodes))[0] {
            need::Verdict::Pass => self.unless_blind("wait", plain("pass")),
            need::Verdict::Wait(reason) => self.answer("wait", reason),
            need::Verdict::NotNeeded(reason) => self.unless_blind("wait", self.answer("not needed", reason)),
        }
    }

    /// May the Plan's slot on this node take a step?
    #[track_caller]
    pub fn proceed(&mut self, plan: &str, node: &str, step: Step) -> Answer {
        let slots = vec![self.slot_id(plan, node)];
        let step = match step {
            Step::Evict => types::Step::Evict,
            Step::Upgrade => types::Step::Upgrade,
        };
        match self.inspect(|| <Module<P> as proceed::Guest>::proceed(slots, step))[0] {
            proceed::Verdict::Pass => self.unless_blind("wait", plain("pass")),
            proceed::Verdict::Wait(reason) => self.answer("wait", reason),
            proceed::Verdict::GiveBack(reason) => self.answer("give back", reason),
        }
    }

    /// Is this node done with the Plan?
    #[track_caller]
    pub fn release(&mut self, plan: &str, node: &str) -> Answer {
        let slots = vec![self.slot_id(plan, node)];
        match self.inspect(|| <Module<P> as release::Guest>::release(slots))[0] {
            release::Verdict::Pass => self.unless_blind("wait", plain("pass")),
            release::Verdict::Wait(reason) => self.answer("wait", reason),
            release::Verdict::Fail(reason) => self.answer("fail", reason),
        }
    }

    /// The Plan's slot on this node has failed: what now?
    #[track_caller]
    pub fn recover(&mut self, plan: &str, node: &str) -> Answer {
        let slots = vec![self.slot_id(plan, node)];
        match self.inspect(|| <Module<P> as recover::Guest>::recover(slots))[0] {
            recover::Verdict::NoOpinion => self.unless_blind("stay", plain("no opinion")),
            recover::Verdict::Retry(reason) => self.unless_blind("stay", self.answer("retry", reason)),
            recover::Verdict::Skip(reason) => self.unless_blind("stay", self.answer("skip", reason)),
            recover::Verdict::Stay(reason) => self.answer("stay", reason),
            recover::Verdict::Stop(reason) => self.answer("stop", reason),
        }
    }

    /// How is the Plan's rollout as a whole?
    #[track_caller]
    pub fn review(&mut self, plan: &str) -> Answer {
        let plans = vec![self.plan_id(plan)];
        match self.inspect(|| <Module<P> as review::Guest>::review(plans))[0] {
            review::Verdict::Pass => self.unless_blind("not complete", plain("pass")),
            review::Verdict::NotComplete(reason) => self.answer("not complete", reason),
            review::Verdict::Stop(reason) => self.answer("stop", reason),
        }
    }

    /// Runs any code as a hook would run, where [`fleet`](crate::fleet) and the handles answer from this world.
    pub fn inspect<T>(&mut self, code: impl FnOnce() -> T) -> T {
        self.cluster.said = Said::default();
        let (name, config) = (P::__SOURCE.name().into(), self.config.clone());
        host::within(&mut self.cluster, || {
            <Module<P> as setup::Guest>::configure(name, config).unwrap_or_else(|error| panic!("{error}"));
            crate::host::begin_call();
            code()
        })
    }

    fn ranked(&mut self, plan: u32) -> Vec<u32> {
        let mut nodes = self.cluster.nodes_by_name();
        nodes.retain(|node| self.cluster.standing(plan, *node) == Standing::Pending);
        let keys = self.inspect(|| <Module<P> as rank::Guest>::rank_nodes(plan, nodes.clone()));
        ordered(nodes, &keys).collect()
    }

    fn admission(&self, verdict: admit::Verdict) -> Answer {
        match verdict {
            admit::Verdict::Pass => self.unless_blind("hold", plain("pass")),
            admit::Verdict::Hold(reason) => self.answer("hold", reason),
        }
    }

    /// The controller lets nothing go on by a verdict that rests on a read that was not known.
    fn unless_blind(&self, wait: &'static str, answer: Answer) -> Answer {
        self.cluster.said.unknown_read.as_ref().map_or(answer, |why| awaiting_read(wait, why))
    }

    fn answer(&self, verdict: &'static str, reason: u32) -> Answer {
        Answer { verdict, ..self.cluster.said.reasons[reason as usize].clone() }
    }
}

/// What the policy said while it answered the last question.
impl<P> World<P> {
    /// Its [remarks](crate::Plan::remark) on a Plan.
    #[track_caller]
    pub fn remarks(&self, plan: &str) -> Vec<String> {
        about(&self.cluster.said.remarks, self.plan_id(plan))
    }

    /// The [progress](crate::Plan::report_progress) that it reported for a Plan, each part as in `db 1/3`.
    #[track_caller]
    pub fn progress(&self, plan: &str) -> Vec<String> {
        about(&self.cluster.said.progress, self.plan_id(plan))
    }

    /// The lines that it [logged](crate::log).
    pub fn log(&self) -> &[String] {
        &self.cluster.said.log
    }

    /// The earliest time at which it asked to be [woken](Time::wake).
    pub fn wake(&self) -> Option<Time> {
        self.cluster.said.wake.map(Time::from_unix_millis)
    }

    /// How many distinct reasons it gave.
    pub fn reasons_given(&self) -> usize {
        self.cluster.said.reasons.len()
    }
}

fn plain(verdict: &'static str) -> Answer {
    Answer { verdict, ..Answer::default() }
}

fn awaiting_read(verdict: &'static str, why: &str) -> Answer {
    Answer { reason: why.into(), fact: Some(why.into()), ..plain(verdict) }
}

fn about(lines: &[(u32, String)], plan: u32) -> Vec<String> {
    lines.iter().filter(|(id, _)| *id == plan).map(|(_, line)| line.clone()).collect()
}

fn ordered(ids: Vec<u32>, keys: &[i64]) -> impl Iterator<Item = u32> + use<> {
    let mut keyed: Vec<_> = ids.into_iter().enumerate().map(|(at, id)| (keys.get(at).copied(), at, id)).collect();
    keyed.sort_unstable();
    keyed.into_iter().map(|(.., id)| id)
}
