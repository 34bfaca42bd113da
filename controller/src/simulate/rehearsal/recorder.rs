//! Turns what the cluster did and the passes reported into lines, stretches and waits.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Line, Stretch, Waited};
use crate::facts::{Text, clip};
use crate::report::text;
use crate::rollout::{ChangeKind, Hook, Phase, PlanReport, Wait, WaitSource};
use crate::simulate::agenda::Millis;
use crate::simulate::driver::Decision;
use crate::simulate::scenario::Span;
use crate::simulate::world::{Actor, Happening, RunResult, World};

const WORDINGS_KEPT: usize = 50;

#[derive(Default)]
pub struct Recorder {
    pub reports: Vec<PlanReport>,
    /// The time of `reports`, until they are recorded. Of several passes at one moment, only the last is recorded.
    fresh: Option<Millis>,
    lines: Vec<Line>,
    /// The lines of the latest moment, by Plan and text.
    latest_lines: HashMap<(Option<Text>, String), usize>,
    stretches: Vec<Stretch>,
    /// By Plan and node.
    open_stretches: BTreeMap<(Text, Text), (Phase, Millis)>,
    waits: Vec<Waited>,
    /// By Plan, policy and the reason's shape.
    wait_kinds: HashMap<(Text, Option<Text>, String), usize>,
    open_waits: BTreeMap<usize, Millis>,
    /// The waits that already have a line in the timeline, with the node if it holds a slot.
    told: HashSet<(usize, Option<Text>)>,
}

impl Recorder {
    pub fn note(&mut self, at: Millis, plan: Option<&Text>, node: Option<&Text>, text: String, world: &World) {
        self.take_in_reports(at, world);
        if self.lines.last().is_some_and(|line| line.at != at) {
            self.latest_lines.clear();
        }
        let text = clip(&text, 1_000);
        let line = *self.latest_lines.entry((plan.cloned(), text.clone())).or_insert(self.lines.len());
        if line == self.lines.len() {
            self.lines.push(Line { at, plan: plan.cloned(), nodes: Vec::new(), text });
        }
        let nodes = &mut self.lines[line].nodes;
        nodes.extend(node.filter(|node| nodes.last() != Some(node)).cloned());
    }

    pub fn follow(&mut self, world: &mut World) {
        for happening in std::mem::take(&mut world.happenings) {
            let (plan, node, text) = match &happening {
                Happening::Node { by: Actor::Usher(_), before, after }
                    if before.unschedulable != after.unschedulable =>
                {
                    (None, &after.name, if after.unschedulable { "cordoned" } else { "uncordoned" }.to_owned())
                }
                Happening::Node { before, after, .. } if before.boot_id != after.boot_id => {
                    (None, &after.name, "back up".to_owned())
                }
                Happening::Rebooting(node) if world.will_boot(node) => (None, node, "reboots".to_owned()),
                &Happening::Killed(run) => {
                    (Some(&world.runs[run].plan), &world.runs[run].node, "the version takes it down".to_owned())
                }
                Happening::Evicted { node, .. } => (None, node, "pods evicted".to_owned()),
                &Happening::Started(run) => {
                    let run = &world.runs[run];
                    let version =
                        if *run.version == *run.container { String::new() } else { format!(" {}", run.version) };
                    (Some(&run.plan), &run.node, format!("{}{version} starts", run.container))
                }
                &Happening::Ended(run) => match &world.runs[run] {
                    // Its exit code is an answer.
                    run if run.container == "probe" => continue,
                    run if run.end.is_some_and(|(_, result)| result == RunResult::Failed) => {
                        (Some(&run.plan), &run.node, format!("{} exits with an error", run.container))
                    }
                    run if run.end.is_some_and(|(_, result)| result == RunResult::Killed) => {
                        (Some(&run.plan), &run.node, format!("{} is killed", run.container))
                    }
                    _ => continue,
                },
                _ => continue,
            };
            self.note(world.now, plan, Some(node), text, world);
        }
    }

    pub fn hear(&mut self, decision: Decision, world: &World) {
        self.take_in_reports(world.now, world);
        for change in decision.changes {
            let detail = &change.detail;
            let text = match change.kind {
                ChangeKind::Fired => format!("schedule fires for {detail}"),
                ChangeKind::Began => format!("rollout of {detail} begins"),
                ChangeKind::Ended => format!("rollout of {detail} ends"),
                ChangeKind::Admitted | ChangeKind::PodFailed | ChangeKind::PodFailedAgain => continue,
                ChangeKind::Retried => "tried again".to_owned(),
                ChangeKind::Adopted => "taken over".to_owned(),
                ChangeKind::NotNeeded => "not needed".to_owned(),
                ChangeKind::Done => "done".to_owned(),
                ChangeKind::Failed => format!("failed: {detail}"),
                ChangeKind::Skipped => format!("skipped: {detail}"),
                ChangeKind::Returned => format!("slot given back: {detail}"),
            };
            self.note(world.now, Some(&change.plan), change.node.as_ref(), text, world);
        }
        (self.reports, self.fresh) = (decision.reports, Some(world.now));
    }

    /// Closes whatever is still open at the time of the last line, and returns that time with the results.
    pub fn finish(mut self, world: &World) -> (Millis, Vec<PlanReport>, Vec<Line>, Vec<Stretch>, Vec<Waited>) {
        self.take_in_reports(Millis::MAX, world);
        let end = self.lines.last().map_or(0, |line| line.at);
        let reports = std::mem::take(&mut self.reports);
        self.fresh = Some(end);
        self.take_in_reports(Millis::MAX, world);
        for (start, until) in self.waits.iter_mut().flat_map(|wait| &mut wait.periods) {
            (*start, *until) = (end.min(*start), end.min(*until));
        }
        self.waits.sort_by_key(|wait| -wait.total());
        (end, reports, self.lines, self.stretches, self.waits)
    }

    fn take_in_reports(&mut self, now: Millis, world: &World) {
        let Some(at) = self.fresh.take_if(|at| *at < now) else { return };
        let reports = std::mem::take(&mut self.reports);
        let mut ended = std::mem::take(&mut self.open_stretches);
        let (mut over, told) = (std::mem::take(&mut self.open_waits), std::mem::take(&mut self.told));
        for report in &reports {
            for slot in &report.slots {
                let key = (report.name.clone(), slot.node.clone());
                let goes_on = ended.get(&key).is_some_and(|(phase, _)| *phase == slot.phase);
                let open = goes_on.then(|| ended.remove(&key)).flatten().unwrap_or((slot.phase, at));
                self.open_stretches.insert(key, open);
            }
            for wait in &report.waits {
                let kind = self.kind_of(&report.name, wait, world);
                let since = over.remove(&kind).unwrap_or(at);
                self.open_waits.entry(kind).or_insert(since);
                let is_about_slots =
                    !matches!(wait.source, WaitSource::Policy { hook: Hook::Admit, .. }) && !wait.nodes.is_empty();
                let subjects = if is_about_slots { wait.nodes.iter().map(Some).collect() } else { vec![None] };
                for node in subjects {
                    let key = (kind, node.cloned());
                    if !told.contains(&key) && !self.told.contains(&key) {
                        self.note(at, Some(&report.name), node, waiting(wait, world), world);
                    }
                    self.told.insert(key);
                }
            }
        }
        for ((plan, node), (phase, start)) in ended {
            self.stretches.push(Stretch { plan, node, phase, start, end: at.max(start) });
        }
        over.into_iter().for_each(|(kind, since)| self.waits[kind].periods.push((since, at)));
        self.reports = reports;
    }

    fn kind_of(&mut self, plan: &Text, wait: &Wait, world: &World) -> usize {
        let shape = text::shape(&wait.reason.text, |word| world.nodes.contains_key(word));
        let kind =
            *self.wait_kinds.entry((plan.clone(), wait.source.policy().cloned(), shape)).or_insert(self.waits.len());
        if kind == self.waits.len() {
            let (policy, shadow) = (wait.source.policy().cloned(), wait.source.is_shadow());
            self.waits.push(Waited { plan: plan.clone(), policy, shadow, reasons: Vec::new(), periods: Vec::new() });
        }
        let reasons = &mut self.waits[kind].reasons;
        if reasons.len() < WORDINGS_KEPT && !reasons.iter().any(|known| **known == *wait.reason.text) {
            reasons.push(wait.reason.text.to_string());
        }
        kind
    }
}

fn waiting(wait: &Wait, world: &World) -> String {
    let verb = match &wait.source {
        source if source.is_shadow() => "in shadow, would wait",
        WaitSource::Policy { hook: Hook::Schedule, .. } => "firing deferred",
        WaitSource::Policy { hook: Hook::Supersede, .. } => "edit deferred",
        _ if wait.stops => "stopped",
        _ => "waits",
    };
    let party = wait.source.policy().map(|policy| format!(" ({policy})")).unwrap_or_default();
    let reason = text::reason(&(*wait.reason).clone().until(None));
    let until = wait.reason.until.map(|until| format!(", until {}", Span(world.millis_at(until)))).unwrap_or_default();
    format!("{verb}{party}: {reason}{until}")
}
