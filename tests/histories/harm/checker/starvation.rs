//! No node is passed over time and again, and in the end each has what its Plans want.

use std::collections::HashMap;

use usher::facts::Text;
use usher::plan::names;
use usher::simulate::world::World;

use super::Act;
use super::record::{Record, Target, last_outcome};
use crate::checker::{Verdict, ensure, selects};
use crate::start;

const STARVED: &str = "starved";

/// The run tokens that each node has been started for, by Plan and machine.
#[derive(Default)]
pub struct Queue(HashMap<(Text, usize), Vec<Text>>);

impl Queue {
    /// When no rollout reaches every node, they take turns: none is two runs ahead of one that could have gone.
    pub fn check(&mut self, act: &Act<'_>, target: &Target) -> Verdict {
        let Act { record, plan, node, .. } = act;
        let Some(token) = &target.run else { return Ok(()) };
        let tokens = self.0.entry(((*plan).into(), act.machine)).or_default();
        if !tokens.contains(token) {
            tokens.push(token.clone());
        }
        let (runs, role) = (tokens.len(), record.machines[act.machine].node.labels.get("role"));
        let starved = record.fleet().find(|(at, machine)| {
            let could_go = machine.added == 0 && machine.node.labels.get("role") == role;
            could_go && self.0.get(&((*plan).into(), *at)).map_or(0, Vec::len) + 2 < runs
        });
        let starved = starved.map(|(_, machine)| &machine.node.name);
        ensure!(starved.is_none(), STARVED, "{plan} runs on {node} for the {runs}th time, and passes over {starved:?}");
        Ok(())
    }
}

pub fn check_end(world: &World, record: &Record) -> Verdict {
    for (name, (plan, facts)) in &world.plans {
        let (hash, token) = (start::hash(world, plan), facts.run_token());
        for (at, machine) in record.fleet().filter(|(_, machine)| selects(plan, &machine.node)) {
            let mut upgrades = record.upgrades.iter().filter(|it| it.machine == at && it.plan == *name);
            let has_run = upgrades
                .any(|it| it.done.is_some() && *it.target.hash == hash && (token.is_none() || it.target.run == token));
            let is_done = has_run && machine.node.labels.get(&names::done_label(name)) == Some(&hash);
            let may_be_skipped = machine.was_asked(names::SKIP, name, 0) || record.config("failures").is_some();
            let is_skipped = may_be_skipped && last_outcome(name, &machine.node)["outcome"] == "skipped";
            ensure!(is_done || is_skipped, STARVED, "{name} is not done on {}", machine.node.name);
        }
    }
    Ok(())
}
