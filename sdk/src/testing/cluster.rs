//! The facts of a test's world, and what follows from them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::kept_fields::KeptFields;
use super::pods::Watched;
use super::starts::Starts;
use super::{Answer, TestBudget, TestNode, TestPlan, TestPod, TestSlot};
use crate::facts::EXISTS;
use crate::host::types::Availability;
use crate::{Cordon, Phase, Standing, State, Time};

/// Ids are positions in these lists.
#[derive(Debug, Default)]
pub(super) struct Cluster {
    pub now: i64,
    pub revision: u64,
    pub watched_since: i64,
    pub plans: Vec<TestPlan>,
    pub nodes: Vec<TestNode>,
    pub slots: Vec<TestSlot>,
    /// The slot whose retry is being admitted.
    pub hidden: Option<u32>,
    pub reads: BTreeMap<String, Reading>,
    /// The reads whose `url` names the node.
    pub per_node_reads: BTreeSet<String>,
    pub starts: Starts,
    pub pods: Watched<TestPod>,
    pub budgets: Watched<TestBudget>,
    /// What the policy asked for, by name.
    pub grants: BTreeMap<String, Value>,
    /// The `fields` of those that have any.
    pub kept_fields: BTreeMap<String, KeptFields>,
    /// The policy asked for the `workloads` grant.
    pub sees_workloads: bool,
    pub said: Said,
}

#[derive(Debug)]
pub(super) struct Reading {
    pub state: Availability,
    /// None for watched objects, which are always current.
    pub as_of: Option<i64>,
    pub items: Vec<Value>,
}

/// What the policy said while it answered the last question.
#[derive(Debug, Default)]
pub(super) struct Said {
    pub reasons: Vec<Answer>,
    pub remarks: Vec<(u32, String)>,
    pub progress: Vec<(u32, String)>,
    pub wake: Option<i64>,
    pub log: Vec<String>,
    /// By id. They take effect when the call returns.
    pub slot_notes: Vec<(u32, Option<String>)>,
    pub plan_notes: Vec<(u32, Option<String>)>,
    /// Why a read that it asked for was not known.
    pub unknown_read: Option<String>,
}

impl Reading {
    /// Why it is not known.
    pub fn obstacle(&self) -> Option<&String> {
        match &self.state {
            Availability::Known => None,
            Availability::Pending(why) | Availability::Unavailable(why) => Some(why),
        }
    }
}

impl Cluster {
    pub fn time(&self) -> Time {
        Time::from_unix_millis(self.now)
    }

    pub fn kept_fields(&self, read: &str) -> Option<&KeptFields> {
        self.kept_fields.get(read.split('/').next()?)
    }

    pub fn await_read(&mut self, name: &str) {
        let state = Availability::Pending(format!("waiting to read {name}"));
        self.reads.insert(name.into(), Reading { state, as_of: None, items: Vec::new() });
    }

    /// Does what the controller would have done by now: it notes that `upgrade` has run, ends the rollouts that
    /// have no node left, and labels the nodes.
    pub fn catch_up(&mut self) {
        for slot in self.slots.iter().filter(|slot| slot.upgrade_ended().is_some()) {
            let course = &mut self.plans[slot.plan as usize].current;
            course.upgrade_started |= course.began.is_some() && course.version == slot.version;
        }
        for id in ids(&self.plans, |plan| !plan.deleted && plan.problem.is_none() && plan.current.began.is_some()) {
            if !self.standings(id).any(Standing::is_unfinished) {
                let course = &mut self.plans[id as usize].current;
                (course.began, course.ended) = (None, Some(self.now));
                (course.upgrade_started, course.note) = (false, None);
            }
        }
        for plan in &self.plans {
            let key = format!("plan.upgrade.cattle.io/{}", plan.name);
            for node in &mut self.nodes {
                match plan.node_labels.get(&node.name) {
                    Some((value, _)) if value.is_empty() => node.labels.remove(&key),
                    Some((value, _)) => node.labels.insert(key.clone(), value.clone()),
                    None => None,
                };
            }
        }
    }

    /// Whether a read has a `url`, and so is fetched only when the policy asks for it.
    pub fn is_reply(&self, read: &str) -> bool {
        let has_replies = || self.reads.keys().any(|other| other.split_once('/').is_some_and(|(own, _)| own == read));
        read.contains('/') || self.grants.get(read).is_some_and(|grant| grant["url"].is_string()) || has_replies()
    }

    pub fn keep_notes(&mut self) {
        self.said.slot_notes.drain(..).for_each(|(slot, note)| self.slots[slot as usize].note = note);
        self.said.plan_notes.drain(..).for_each(|(plan, note)| self.plans[plan as usize].current.note = note);
    }

    pub fn plan(&self, id: u32) -> &TestPlan {
        &self.plans[id as usize]
    }

    pub fn node(&self, id: u32) -> &TestNode {
        &self.nodes[id as usize]
    }

    pub fn slot(&self, id: u32) -> &TestSlot {
        &self.slots[id as usize]
    }

    pub fn find_plan(&self, name: &str) -> Option<u32> {
        ids(&self.plans, |plan| plan.name == name).pop()
    }

    pub fn find_node(&self, name: &str) -> Option<u32> {
        ids(&self.nodes, |node| node.name == name).pop()
    }

    pub fn find_slot(&self, plan: u32, node: u32) -> Option<u32> {
        self.slot_ids(|slot| (slot.plan, slot.node) == (plan, node)).pop()
    }

    pub fn slot_ids(&self, wanted: impl Fn(&TestSlot) -> bool) -> Vec<u32> {
        ids(&self.slots, wanted).into_iter().filter(|id| Some(*id) != self.hidden).collect()
    }

    pub fn plans_by_name(&self) -> Vec<u32> {
        let mut all = ids(&self.plans, |_| true);
        all.retain(|id| !self.plan(*id).deleted || self.slots.iter().any(|slot| slot.plan == *id));
        all.sort_by_key(|id| &self.plan(*id).name);
        all
    }

    pub fn nodes_by_name(&self) -> Vec<u32> {
        let mut all = ids(&self.nodes, |_| true);
        all.sort_by_key(|id| &self.node(*id).name);
        all
    }

    pub fn standing(&self, plan_id: u32, node_id: u32) -> Standing {
        let (plan, node) = (self.plan(plan_id), self.node(node_id));
        if self.hidden.is_some_and(|id| (self.slot(id).plan, self.slot(id).node) == (plan_id, node_id)) {
            return Standing::Pending;
        }
        match self.find_slot(plan_id, node_id).map(|slot| self.slot(slot).phase) {
            Some(Phase::Failed) => Standing::Failed,
            Some(_) => Standing::UnderWay,
            None if plan.deleted => Standing::Unselected,
            None if !plan.selector.as_ref().is_some_and(|selector| selector.matches(&node.labels)) => {
                let finished = plan.standings.get(&node.name).filter(|standing| **standing != Standing::Disabled);
                finished.copied().unwrap_or(Standing::Unselected)
            }
            None => plan.standings.get(&node.name).copied().unwrap_or_else(|| {
                // A firing leaves out a node that the Plan has gone on without, for as long as that is down.
                let was_skipped =
                    node.marks.get(&plan_id).is_some_and(|it| it.excused && it.version == plan.current.version);
                let is_left_out = was_skipped && plan.current.last_firing.is_some() && !node.is_ready();
                if is_left_out { Standing::Skipped } else { Standing::Pending }
            }),
        }
    }

    pub fn standings(&self, plan: u32) -> impl Iterator<Item = Standing> {
        (0..self.nodes.len() as u32).map(move |node| self.standing(plan, node))
    }

    pub fn state(&self, id: u32) -> u8 {
        let node = self.node(id);
        let states = [
            (State::NotReady, !node.is_ready()),
            (State::CordonedByUsher, node.cordon == Cordon::ByUsher),
            (State::CordonedByOther, node.cordon == Cordon::ByOther),
            (State::HoldsSlot, !self.slot_ids(|slot| slot.node == id).is_empty()),
        ];
        states.into_iter().filter(|(_, holds)| *holds).fold(EXISTS, |bits, (state, _)| bits | state.bit())
    }

    /// The distinct values of something that nodes have, and each node's group.
    pub fn groups(&self, value: impl Fn(&TestNode) -> Option<&String>) -> (Vec<String>, Vec<u32>) {
        let mut values: Vec<_> = self.nodes.iter().filter_map(&value).cloned().collect();
        values.sort();
        values.dedup();
        let group = |node| value(node).and_then(|own| values.binary_search(own).ok()).map_or(0, |at| at as u32 + 1);
        let column = self.nodes.iter().map(group).collect();
        (values, column)
    }
}

pub(super) fn ids<T>(all: &[T], wanted: impl Fn(&T) -> bool) -> Vec<u32> {
    (0..).zip(all).filter(|(_, one)| wanted(one)).map(|(id, _)| id).collect()
}
