//! A Scenario: the nodes, what their Jobs do, what happens in mid-rollout, and what is expected.

mod event;
mod expect;
mod fleet;
mod span;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

pub use event::{Edit, ScenarioEvent, describe, merge};
pub use expect::Expect;
pub use fleet::{Nodes, WorkloadSpec};
pub use span::{DAY, Moment, Span};

use super::world::{Behaviour, Outside, Rule};
use crate::facts::{Availability, Reading, Step, Text};
use crate::input::Document;
use crate::job::Settings;
use crate::plan::Invalid;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Scenario {
    api_version: IgnoredAny,
    kind: IgnoredAny,
    metadata: IgnoredAny,
    /// The file to start from, beside the Scenario's own. It is read before anything else.
    pub capture: Option<String>,
    pub start: Option<Moment>,
    /// How long schedules go on firing.
    pub until: Option<Moment>,
    pub nodes: Nodes,
    pub jobs: Vec<JobRule>,
    pub workloads: Vec<WorkloadSpec>,
    pub channels: BTreeMap<Text, Value>,
    pub reads: BTreeMap<Text, Value>,
    pub events: Vec<ScenarioEvent>,
    pub controller: ControllerSettings,
    pub expect: Option<Expect>,
}

impl Scenario {
    pub const API_VERSION: &str = Document::SCENARIO_API_VERSION;

    pub fn is(document: &Document) -> bool {
        document.kind() == "Scenario" && document.api_version() == Self::API_VERSION
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct JobRule {
    pub plan: Option<Text>,
    pub node: Option<Text>,
    version: Option<Text>,
    container: Step,
    times: Option<u32>,
    takes: Option<Span>,
    /// The container fails, with this termination message.
    fails: Option<Text>,
    exit_code: Option<u8>,
    reboots: Option<Span>,
    reboot_delay: Option<Span>,
    image_missing: bool,
    /// For `probe`, which this implies.
    needed: Option<bool>,
    stops_after: Option<Span>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ControllerSettings {
    backoff_limit: Option<u16>,
    job_deadline: Option<Span>,
    job_ttl: Option<Span>,
}

impl JobRule {
    pub fn rule(&self) -> Result<Rule, Invalid> {
        if self.exit_code == Some(0) {
            return Err(Invalid::new("exitCode", "0 is no failure; give 1 to 255, or leave it out"));
        }
        if self.reboot_delay.is_some() && self.reboots.is_none() {
            return Err(Invalid::new(
                "rebootDelay",
                "there is no reboot to delay; add reboots, with how long it takes",
            ));
        }
        let fails = self.fails.is_some() || self.exit_code.is_some();
        Ok(Rule {
            plan: self.plan.clone(),
            node: self.node.clone(),
            version: self.version.as_deref().map(|version| crate::plan::munge_version(version).into()),
            step: if self.needed.is_some() { Step::Probe } else { self.container },
            times: self.times,
            does: Behaviour {
                takes: self.takes.map(|span| span.0),
                fails: fails.then(|| (self.exit_code.unwrap_or(1).into(), self.fails.clone().unwrap_or_default())),
                reboots: self.reboots.map(|span| span.0),
                reboot_delay: self.reboot_delay.map(|span| span.0),
                kills: None,
                image_missing: self.image_missing,
                lacks_shell: false,
                needed: self.needed,
                lingers: self.stops_after.map(|span| span.0),
            },
        })
    }
}

impl ControllerSettings {
    pub fn apply(&self, settings: &mut Settings) {
        self.backoff_limit.inspect(|&limit| settings.backoff_limit = limit.into());
        self.job_deadline.inspect(|deadline| settings.active_deadline_seconds = deadline.0 / 1_000);
        self.job_ttl.inspect(|ttl| settings.ttl_seconds_after_finish = (ttl.0 / 1_000) as i32);
    }
}

/// The answers that `channels` and `reads` give.
pub fn answers(channels: &BTreeMap<Text, Value>, reads: &BTreeMap<Text, Value>) -> Result<Outside, Invalid> {
    let mut outside = Outside::default();
    for (name, given) in channels {
        let answer = given.as_str().map(|version| Ok(version.into())).or_else(|| error_in(given).map(Err));
        let unfit = || Invalid::new(format!("channels.{name}"), "give a version in quotes, or {error: why}");
        outside.channels.insert(name.clone(), answer.ok_or_else(unfit)?);
    }
    for (name, given) in reads {
        let known = |items| Availability::Known(Reading { items, ..Reading::default() });
        let item = |item: &Value| if item.is_number() { json!({"labels": {}, "value": item}) } else { item.clone() };
        let sight = match (given, error_in(given)) {
            (_, Some(error)) => Availability::Unavailable(error),
            (Value::Number(_) | Value::Object(_), _) => known(vec![item(given)]),
            (Value::Array(items), _) => known(items.iter().map(item).collect()),
            _ => return Err(Invalid::new(format!("reads.{name}"), "give a number, a list of items, or {error: why}")),
        };
        outside.reads.insert(name.clone(), sight);
    }
    Ok(outside)
}

fn error_in(answer: &Value) -> Option<Text> {
    answer.as_object().filter(|keys| keys.len() == 1)?.get("error")?.as_str().map(Text::from)
}
