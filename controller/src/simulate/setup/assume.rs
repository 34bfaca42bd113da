//! Fills in defaults for what users' files usually lack, and notes each assumption.

use super::Setup;
use crate::facts::NodeFacts;
use crate::job::{Obstacle, obstacle};
use crate::plan::names;
use crate::report::text::few_names;
use crate::simulate::object::Object;
use crate::simulate::rehearsal::TimedEvent;
use crate::simulate::scenario::Edit;
use crate::simulate::world::{Outside, Rule};

impl Setup {
    pub(super) fn assume(&mut self, events: &[TimedEvent]) {
        self.assume_channels();
        self.assume_durations();
        if self.live.is_none() {
            self.assume_secrets(events);
            self.assume_idle_nodes();
        }
        match self.meets_pods() {
            Err(why) => self.notes.push(format!("drains meet none of the cluster's pods and budgets, since {why}")),
            Ok(_) => self.notes.extend(self.notes_on_pods()),
        }
    }

    /// Those of the history come first, so that a flag or a Scenario overrides them.
    fn assume_durations(&mut self) {
        let Some(live) = &self.live else { return };
        let (mut rules, mut unknown) = (Vec::new(), Vec::new());
        for (name, plan) in &self.plans {
            let is_given = |rule: &Rule| rule.does.takes.is_some() && rule.plan.as_ref().is_none_or(|it| it == name);
            match live.durations.get(name).filter(|durations| durations.nodes() > 0) {
                Some(durations) => rules.extend(durations.rules(name, &plan.spec)),
                None if self.rules.iter().any(is_given) => {}
                None => unknown.push(name),
            }
        }
        self.rules.splice(..0, rules);
        if !unknown.is_empty() {
            let plans = few_names(&unknown, unknown.len());
            self.notes.push(format!(
                "the history has no finished node of {plans}, so the times are guesses; see --job-duration"
            ));
        }
    }

    fn assume_channels(&mut self) {
        for (name, plan) in &self.plans {
            let channel = plan.spec.channel.as_str();
            let is_answered = self.outside.channels.contains_key(name) || self.outside.channels.contains_key(channel);
            if !plan.spec.version.is_empty() || channel.is_empty() || is_answered {
                continue;
            }
            let last = plan.status.as_ref().map(|status| &*status.latest_version).filter(|last| !last.is_empty());
            self.outside.channels.extend(last.map(|version| (channel.into(), Ok(version.into()))));
            let version = last.unwrap_or(Outside::ASSUMED_VERSION);
            self.notes.push(format!(
                "the channel of {name} is taken to answer {version}; a Scenario's channels can say otherwise"
            ));
        }
    }

    fn assume_secrets(&mut self, events: &[TimedEvent]) {
        let comes_later = |name: &str| {
            let mut edits = events.iter().flat_map(|event| &event.edits);
            edits.any(|edit| matches!(edit, Edit::Apply(Object::Secret { name: applied, .. }) if **applied == *name))
        };
        let untainted = NodeFacts::default();
        for plan in self.plans.values() {
            while let Some(Obstacle::Secret { name, .. }) =
                obstacle(&plan.spec, &untainted, |name| self.secrets.contains_key(name) || comes_later(name))
            {
                self.notes.push(format!("Secret {name} is not in the files, and is taken to exist"));
                self.secrets.insert(name.into(), "assumed".into());
            }
        }
    }

    /// Nodes that were exported in mid-rollout come without their Jobs and the ledger.
    fn assume_idle_nodes(&mut self) {
        let mut busy = Vec::new();
        for node in self.nodes.values_mut().filter(|node| node.marks.iter().any(|(_, mark)| mark.slot.is_some())) {
            node.marks.iter_mut().for_each(|(_, mark)| mark.slot = None);
            node.unschedulable &= node.annotations.get(names::CORDON).is_none();
            node.annotations = node.annotations.with(names::CORDON, None);
            busy.push(&node.name);
        }
        if !busy.is_empty() {
            let busy = few_names(&busy, busy.len());
            self.notes.push(format!("what was under way on {busy} starts over; --live would carry it on"));
        }
    }
}
