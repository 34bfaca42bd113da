//! Withholds what policies have written: reasons, remarks, notes and failures.
//!
//! A policy can read a container's last words, and repeat them in any form. So no text is searched for them. It is kept
//! or withheld by who wrote it, and a command that reads the capture asks the policy again.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use serde_json::{Map, Value, json};

use super::withhold::Withholder;
use crate::facts::{Exit, Text, Timestamp};
use crate::history::History;
use crate::plan::PlanStatus;
use crate::policy::STANDARD;
use crate::report::{COMPLETE, Progress, STALLED, STANDSTILL, VERSION_LOCKED};
use crate::rollout::Event;

/// The stock policies that quote no failure, no node's annotation and no read. `cel` and `gate` can.
const QUOTE_NOTHING: [&str; 12] = [
    STANDARD,
    "approval",
    "budget",
    "calendar",
    "canary",
    "failures",
    "finish-first",
    "lanes",
    "one-at-a-time",
    "sequence",
    "settle",
    "skew",
];
/// A changed policy stays in force until its new version has loaded, which takes less than this.
const LOADED_WITHIN: SignedDuration = SignedDuration::from_mins(10);

/// Whose words a capture may keep. By default, only those of `standard`.
#[derive(Default)]
pub(super) struct Trusted {
    /// By policy, the time since when its name has stood for a module that quotes nothing.
    since: BTreeMap<Text, Timestamp>,
    has_others: bool,
}

impl Trusted {
    /// `policies` has the name and the `stock` of each one, both as it is installed and as the controller last had it.
    pub fn new(policies: impl IntoIterator<Item = (Text, Option<String>)>, history: &History) -> Self {
        let (mut since, mut others) = (BTreeMap::new(), BTreeSet::new());
        for (name, stock) in policies {
            if stock.is_some_and(|stock| QUOTE_NOTHING.contains(&&*stock)) {
                since.insert(name, Timestamp::MIN);
            } else {
                others.insert(name);
            }
        }
        since.retain(|name, _| !others.contains(name));
        // The history does not say which module a name had before a change, and a gap may hide one.
        let is_change = |event| matches!(event, Event::PolicyChanged | Event::PolicyRemoved | Event::Gap);
        for entry in history.entries.iter().filter(|entry| is_change(entry.event)) {
            let loaded = entry.at.checked_add(LOADED_WITHIN).unwrap_or(Timestamp::MAX);
            let changed = since.iter_mut().filter(|(name, _)| entry.policy.as_ref().is_none_or(|it| it == *name));
            changed.for_each(|(_, since)| *since = loaded.max(*since));
        }
        Self { since, has_others: !others.is_empty() }
    }

    fn has(&self, policy: &str, at: Timestamp) -> bool {
        policy == STANDARD || self.since.get(policy).is_some_and(|since| *since <= at)
    }

    /// For words that do not say whose they are.
    fn has_all(&self, at: Timestamp) -> bool {
        !self.has_others && self.since.keys().all(|policy| self.has(policy, at))
    }
}

impl Withholder {
    /// The failures in it are left to [`Self::failure`].
    pub(super) fn plan_status(&mut self, plan: &mut Value, now: Timestamp) {
        let Some(json) = plan.get_mut("status") else { return };
        let mut status: PlanStatus = serde_json::from_value(json.take()).unwrap_or_default();
        // A standstill leaves the status as it was, however long ago.
        let at = if status.condition(STANDSTILL).is_some() { Timestamp::MIN } else { now };
        let (mut progress, has_all) = (Progress::read(&status), self.trusted.has_all(at));
        let had_words = progress.as_mut().is_some_and(|progress| self.progress(progress, at));
        for condition in status.conditions.iter_mut().filter(|condition| !condition.message.is_empty()) {
            let quotes_progress = [COMPLETE, STALLED].contains(&&*condition.type_);
            if (quotes_progress && had_words) || (condition.type_ == VERSION_LOCKED && !has_all) {
                condition.message = self.stand_in(&condition.message);
            }
        }
        *json = json!(PlanStatus { usher: progress.map(|progress| json!(progress)), ..status });
    }

    /// Gives whether the Plan's message, which is made of the same parts, may have words to withhold.
    fn progress(&mut self, progress: &mut Progress, at: Timestamp) -> bool {
        let before = progress.clone();
        for wait in &mut progress.waits {
            let Some(policy) = wait.policy.as_ref().filter(|policy| !self.trusted.has(policy, at)) else { continue };
            let reason = &mut wait.reason;
            reason.plans.retain(|plan| self.plans.contains(&**plan));
            let texts = [&mut reason.text].into_iter().chain(&mut reason.person).chain(&mut reason.facts);
            texts.for_each(|text| *text = self.stand_in(text).into());
            wait.message = format!("{policy}: {}", reason.text);
        }
        for remark in &mut progress.remarks {
            if !self.trusted.has(&remark.policy, at) {
                remark.text = self.stand_in(&remark.text).into();
            }
        }
        let has_all = self.trusted.has_all(at);
        progress.parts.iter_mut().filter(|_| !has_all).for_each(|part| part.name = self.stand_in(&part.name).into());
        let mut failures = progress.slots.iter().filter_map(|slot| slot.failure.as_ref());
        let has_failure = failures.any(|it| it.by.as_ref().is_some_and(|policy| !self.trusted.has(policy, it.at)));
        *progress != before || has_failure || (progress.is_cut_short() && !has_all)
    }

    /// It does nothing to an object that is no policy's failure. Statuses, marks and the ledger all have those.
    pub(super) fn failure(&mut self, object: &mut Map<String, Value>) {
        let text = |key: &str| object.get(key).and_then(Value::as_str);
        let (Some(_), Some(policy), Some(message)) = (text("stage"), text("by"), text("message")) else { return };
        if !self.trusted.has(policy, time(object.get("at"))) {
            let message = format!("{policy}: {}", self.stand_in(message));
            object.insert("message".into(), message.into());
        }
    }

    pub(super) fn ledger_notes(&mut self, ledger: &mut Value) {
        for slot in ledger.get_mut("slots").and_then(Value::as_array_mut).into_iter().flatten() {
            self.notes(time(slot.get("admitted")), slot.get_mut("notes"));
        }
        for (_, record) in ledger.get_mut("plans").and_then(Value::as_object_mut).into_iter().flatten() {
            for path in ["/current/earlyNotes", "/current/rollout/notes"] {
                self.notes(time(record.pointer("/current/appeared")), record.pointer_mut(path));
            }
        }
    }

    fn notes(&mut self, earliest: Timestamp, notes: Option<&mut Value>) {
        for (key, note) in notes.and_then(Value::as_object_mut).into_iter().flatten() {
            if !self.trusted.has(key.trim_end_matches(" (shadow)"), earliest) {
                self.replace(note);
            }
        }
    }

    pub(super) fn history(&mut self, history: &mut History) {
        // By Plan, the time of its last status, if that was kept whole.
        let mut kept = BTreeMap::new();
        for entry in &mut history.entries {
            if entry.event == Event::Status {
                kept.insert(entry.plan.clone(), entry.at);
            }
            for held in &mut entry.waits {
                if let Some(policy) = held.policy.as_ref().filter(|policy| !self.trusted.has(policy, entry.at)) {
                    held.message = format!("{policy}: {}", self.stand_in(&held.message)).into();
                    kept.remove(&entry.plan);
                }
            }
            // It repeats the waits of the status before it.
            if entry.event == Event::NeedsPerson && kept.get(&entry.plan) != Some(&entry.at) {
                entry.reason = self.stand_in(&entry.reason).into();
            }
            // A slot's entry does not say whom it quotes, but the core puts a colon before any quotation.
            if let Some((own, quoted)) = entry.reason.split_once(": ").filter(|_| entry.event.phase().is_some()) {
                let is_exit = Exit::last_words_in(&entry.reason) == Some(entry.reason.len() - quoted.len());
                if !is_exit && !self.trusted.has(own, entry.at) {
                    entry.reason = format!("{own}: {}", self.stand_in(quoted)).into();
                }
            }
        }
    }

    /// The cause of a broken policy may be its panic.
    pub(super) fn policy_statuses(&mut self, json: &mut String, now: Timestamp) {
        let mut statuses = serde_json::from_str::<Value>(json).unwrap_or_default();
        for status in statuses.get_mut("policies").and_then(Value::as_array_mut).into_iter().flatten() {
            let is_trusted = self.trusted.has(status["name"].as_str().unwrap_or_default(), now);
            status.get_mut("cause").into_iter().filter(|_| !is_trusted).for_each(|cause| self.replace(cause));
        }
        *json = statuses.to_string();
    }

    /// A granted Event or Plan has policies' words too, and GitOps tools copy a Plan's message into their own status.
    pub(super) fn granted_messages(&mut self, object: &mut Value) {
        if object["kind"] == "Event" {
            self.messages(object, false);
        } else if let Some(status) = object.get_mut("status") {
            for path in ["/usher/waits", "/usher/remarks", "/usher/parts"] {
                status.pointer_mut(path).into_iter().for_each(|words| self.messages(words, true));
            }
            self.messages(status, false);
        }
    }

    fn messages(&mut self, value: &mut Value, is_message: bool) {
        match value {
            Value::String(_) if is_message => self.replace(value),
            Value::Array(items) => items.iter_mut().for_each(|item| self.messages(item, is_message)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.messages(field, is_message || key == "message" || key == "note");
                }
            }
            _ => {}
        }
    }
}

/// What has no time may be of any age.
fn time(value: Option<&Value>) -> Timestamp {
    value.and_then(Value::as_str).and_then(|text| text.parse().ok()).unwrap_or(Timestamp::MIN)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EARLY: &str = "2030-01-07T09:00:00Z";
    const CHANGED: &str = "2030-01-07T10:00:00Z";
    const LATE: &str = "2030-01-07T11:00:00Z";

    /// All that is stored of a policy that said `hunter2` at some time, after a capture has cleaned it.
    fn captured(policy: &str, at: &str) -> Vec<String> {
        let said = format!("{policy}: hunter2");
        let failure = json!({"stage": "release", "at": at, "by": policy, "message": said, "started": true});
        let reason = json!({"text": "hunter2", "person": "hunter2", "facts": ["hunter2"], "plans": ["hunter2"]});
        let notes = json!({policy: "hunter2", format!("{policy} (shadow)"): "hunter2"});
        let mut history: History = serde_json::from_value(json!({"entries": [
            {"at": CHANGED, "event": "policy-changed", "policy": "swapped"},
            {"at": at, "event": "status", "plan": "os", "waits": [{"policy": policy, "message": said}]},
            {"at": at, "event": "needs-person", "plan": "os", "reason": said},
            {"at": at, "event": "skipped", "plan": "os", "reason": said},
        ]}))
        .unwrap();
        let installed = [("calm", Some("settle")), ("swapped", Some("settle")), ("rules", Some("cel")), ("site", None)];
        let mut withholder = Withholder::default();
        withholder.trusted =
            Trusted::new(installed.map(|(name, stock)| (name.into(), stock.map(Into::into))), &history);

        let plan = |progress: Value| {
            let conditions = [COMPLETE, STALLED].map(|kind| json!({"type": kind, "status": "True", "message": said}));
            json!({"status": {"conditions": conditions, "usher": progress}})
        };
        let mut all = vec![
            plan(json!({"waits": [{"policy": policy, "reason": reason, "message": said}]})),
            plan(json!({"remarks": [{"policy": policy, "text": "hunter2"}]})),
            plan(json!({"slots": [{"failure": failure}]})),
            json!({"slots": [{"admitted": at, "notes": notes}]}),
            json!({"plans": {"os": {"current": {"appeared": at, "earlyNotes": notes, "rollout": {"notes": notes}}}}}),
            json!({"annotations": {"mark.usher.upgrade.cattle.io/os": json!({"failed": failure}).to_string()}}),
        ];
        for object in &mut all {
            withholder.plan_status(object, at.parse().unwrap());
            withholder.ledger_notes(object);
            withholder.clean(object);
        }
        let mut statuses = json!({"policies": [{"name": policy, "cause": "hunter2"}]}).to_string();
        withholder.policy_statuses(&mut statuses, at.parse().unwrap());
        withholder.history(&mut history);
        all.extend(history.entries[1..].iter().map(|entry| json!(entry)));
        all.iter().map(Value::to_string).chain([statuses]).collect()
    }

    #[test]
    fn words_are_kept_only_if_their_policy_was_then_a_stock_one_that_quotes_nothing() {
        for (policy, at) in [("site", LATE), ("rules", LATE), ("removed", LATE), ("swapped", EARLY)] {
            captured(policy, at).iter().for_each(|json| assert!(!json.contains("hunter2"), "{json}"));
        }
        for (policy, at) in [(STANDARD, EARLY), ("calm", EARLY), ("swapped", LATE)] {
            captured(policy, at).iter().for_each(|json| assert!(!json.contains("withheld"), "{json}"));
        }
    }

    #[test]
    fn a_granted_event_or_status_loses_its_messages() {
        for mut object in [
            json!({"kind": "Event", "reason": "Stopped", "message": "hunter2", "note": "hunter2"}),
            json!({"kind": "Kustomization", "status": {"conditions": [{"reason": "Stopped", "message": "hunter2"}]}}),
            json!({"kind": "Plan", "status": {"usher": {"state": "Stopped", "remarks": [{"text": "hunter2"}]}}}),
        ] {
            Withholder::default().clean_granted(&mut object);
            assert!(!object.to_string().contains("hunter2") && object.to_string().contains("Stopped"), "{object}");
        }
    }
}
