//! The variables of an expression, fetched one field at a time.

use std::cell::OnceCell;

use usher_sdk::prelude::*;
use usher_sdk::serde_json::{Value, json};
use usher_sdk::{TimeOfDay, Zone};

use crate::expression::Scope;
use crate::values::{self, Boxed, Shared};

/// How often a rule that uses `slot.seconds` is asked again.
const TICK: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Variable {
    Node,
    Plan,
    Slot,
    Now,
    Reads,
    Slots,
}

/// Each variable with its fields. Those of `reads` are the names in the manifest.
const VARIABLES: [(Variable, &str, &[&str]); 6] = [
    (
        Variable::Node,
        "node",
        &[
            "name",
            "labels",
            "annotations",
            "taints",
            "conditions",
            "ready",
            "cordoned",
            "kubeletVersion",
            "osImage",
            "kernelVersion",
            "created",
            "upgradedAt",
        ],
    ),
    (
        Variable::Plan,
        "plan",
        &["name", "labels", "annotations", "version", "hash", "spec", "pending", "underWay", "failed", "done", "total"],
    ),
    (Variable::Slot, "slot", &["seconds", "attempt", "rebooted", "since", "phase", "step"]),
    (Variable::Now, "now", &["date", "weekday", "hour", "minute", "time"]),
    (Variable::Reads, "reads", &[]),
    (Variable::Slots, "slots", &[]),
];

impl Variable {
    pub fn name(self) -> &'static str {
        VARIABLES[self as usize].1
    }

    /// The fields of the variable with this name that are timestamps.
    pub fn times_of(name: &str) -> &'static [&'static str] {
        if name == Self::Plan.name() { &[] } else { &["created", "upgradedAt", "since", "time"] }
    }
}

/// What a rule is asked about.
pub struct Subject<'a> {
    pub plan: Plan,
    pub node: Option<Node>,
    pub slot: Option<Slot>,
    /// Set under `proceed`.
    pub step: Option<Step>,
    pub zone: &'a Zone,
    pub cache: &'a Cache,
}

/// Work that all the rules of a pass share.
#[derive(Default)]
pub struct Cache {
    scope: OnceCell<Scope>,
    slots: Memo<(), Vec<(Slot, Shared)>>,
}

impl Subject<'_> {
    pub fn scope(&self) -> &Scope {
        self.cache.scope.get_or_init(Scope::new)
    }

    /// The slots of all Plans, but for its own.
    pub fn other_slots(&self) -> Boxed {
        let describe = |slot: Slot| {
            let fields = json!({
                "plan": slot.plan().name(),
                "node": slot.node().name(),
                "phase": phase(slot),
                "since": slot.since().unix_millis(),
                "attempt": slot.attempt(),
            });
            values::from_json(fields, &["since"])
        };
        let all = || fleet::slots().into_iter().map(|slot| (slot, Shared::new(move || describe(slot)))).collect();
        let all = self.cache.slots.get((), all);
        values::list(all.iter().filter(|(slot, _)| Some(*slot) != self.slot).map(|(_, value)| value.boxed()))
    }
}

fn phase(slot: Slot) -> String {
    format!("{:?}", slot.phase()).to_lowercase()
}

/// A field that an expression names, and of a map such as `labels` the one key, if it names one.
#[derive(PartialEq)]
pub struct Fact {
    pub variable: Variable,
    pub field: String,
    pub key: Option<String>,
}

impl Fact {
    pub fn named(path: &[&str]) -> Result<Self, String> {
        let Some((variable, name, fields)) = VARIABLES.into_iter().find(|(_, name, _)| *name == path[0]) else {
            return Err(format!(
                "there is no `{}`; use node, plan, slot, slots, now or reads, and put text in quotes",
                path[0]
            ));
        };
        if variable == Variable::Slots {
            let whole = Self { variable, field: String::new(), key: None };
            return if path.len() == 1 { Ok(whole) } else { Err("`slots` is a list, as in slots.all(s, …)".into()) };
        }
        let Some(&field) = path.get(1) else {
            return Err(format!("name a field of `{name}`, as in {name}.{}", fields.first().unwrap_or(&"errors")));
        };
        if variable != Variable::Reads && !fields.contains(&field) {
            return Err(format!("`{name}` has no `{field}`; it has {}", fields.join(", ")));
        }
        let is_map = variable != Variable::Reads && matches!(field, "labels" | "annotations" | "conditions");
        let key = path.get(2).filter(|_| is_map).map(|key| (*key).to_owned());
        // The controller lists a node's labels. The other maps it gives key by key.
        if is_map && key.is_none() && (variable, field) != (Variable::Node, "labels") {
            return Err(format!("name one key of {name}.{field}, as in {name}.{field}['key']"));
        }
        Ok(Self { variable, field: field.into(), key })
    }

    /// Null for a key that is missing. A read is not fetched here, since it is the same for every subject.
    pub fn of(&self, subject: &Subject<'_>) -> Value {
        match (self.variable, subject.node, subject.slot) {
            (Variable::Node, Some(node), _) => self.of_node(node),
            (Variable::Slot, _, Some(slot)) => self.of_slot(slot, subject.step),
            (Variable::Plan, ..) => self.of_plan(subject.plan),
            (Variable::Now, ..) => self.of_clock(subject.zone),
            _ => Value::Null,
        }
    }

    fn of_node(&self, node: Node) -> Value {
        let taint = |taint: usher_sdk::Taint| json!({"key": taint.key, "value": taint.value, "effect": taint.effect});
        match (self.field.as_str(), self.key.as_deref()) {
            ("name", _) => node.name().into(),
            ("labels", Some(key)) => node.label(key).into(),
            ("labels", None) => node.labels().into_iter().collect(),
            ("annotations", Some(key)) => node.annotation(key).into(),
            ("conditions", Some(kind)) => node.condition(kind).map(|condition| condition.status.to_string()).into(),
            ("taints", _) => node.taints().into_iter().map(taint).collect(),
            ("ready", _) => node.is_ready().into(),
            ("cordoned", _) => (node.is(State::CordonedByUsher) || node.is(State::CordonedByOther)).into(),
            ("kubeletVersion", _) => node.kubelet_version().into(),
            ("osImage", _) => node.os_image().into(),
            ("kernelVersion", _) => node.kernel_version().into(),
            ("created", _) => node.created().unix_millis().into(),
            ("upgradedAt", _) => node.upgraded_at().map(Time::unix_millis).into(),
            _ => Value::Null,
        }
    }

    fn of_plan(&self, plan: Plan) -> Value {
        match (self.field.as_str(), self.key.as_deref()) {
            ("name", _) => plan.name().into(),
            ("labels", Some(key)) => plan.label(key).into(),
            ("annotations", Some(key)) => plan.annotation(key).into(),
            ("version", _) => plan.target().version().into(),
            ("hash", _) => plan.target().hash().into(),
            ("spec", _) => plan.spec("").unwrap_or_default(),
            ("pending", _) => plan.count(&[Standing::Pending]).into(),
            ("underWay", _) => plan.count(&[Standing::UnderWay]).into(),
            ("failed", _) => plan.count(&[Standing::Failed]).into(),
            ("done", _) => plan.count(&[Standing::Done]).into(),
            ("total", _) => plan.count(Standing::SELECTED).into(),
            _ => Value::Null,
        }
    }

    fn of_slot(&self, slot: Slot, step: Option<Step>) -> Value {
        match self.field.as_str() {
            "seconds" => {
                let age = slot.since().elapsed();
                (slot.since() + Duration::from_secs((age.as_secs() / TICK.as_secs() + 1) * TICK.as_secs())).wake();
                age.as_secs().into()
            }
            "attempt" => slot.attempt().into(),
            "rebooted" => slot.boot_id_changed().into(),
            "since" => slot.since().unix_millis().into(),
            "phase" => phase(slot).into(),
            "step" => step.map_or("release".into(), |step| format!("{step:?}").to_lowercase()).into(),
            _ => Value::Null,
        }
    }

    /// Asks for a pass at the time when the field next changes.
    fn of_clock(&self, zone: &Zone) -> Value {
        let now = Time::now();
        let (date, clock) = zone.local(now);
        let next_minute = Time::from_unix_millis((now.unix_millis() / 60_000 + 1) * 60_000);
        let tomorrow = || zone.time(date, TimeOfDay::END_OF_DAY);
        let (value, changes) = match self.field.as_str() {
            "time" => return now.unix_millis().into(),
            "date" => (date.to_string().into(), tomorrow()),
            "weekday" => (date.weekday().to_string().into(), tomorrow()),
            "hour" => (clock.hour().into(), next_minute + Duration::from_minutes((59 - clock.minute()).into())),
            _ => (clock.minute().into(), next_minute),
        };
        changes.wake();
        value
    }
}
