//! The checker's own reading of the stored ledger, and of every one before it.

use serde::Deserialize;
use serde_json::Value;
use usher::facts::Text;
use usher::simulate::world::Actor;

use super::{Verdict, ensure};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Slot {
    pub id: Text,
    pub plan: Text,
    pub node: Text,
    pub node_uid: Text,
    pub phase: String,
    pub attempt: u32,
    pub tries: u32,
    #[serde(default)]
    pub cordon: bool,
    pub target: Target,
    pub job: Option<Job>,
    pub ending: Option<String>,
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Target {
    pub version: Text,
    pub hash: Text,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Job {
    pub uid: Text,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Failure {
    pub stage: String,
    pub started: bool,
}

#[derive(Deserialize)]
struct Ledger {
    format: u32,
    slots: Vec<Slot>,
}

struct Stored {
    is_late: bool,
    by: Actor,
    /// None if it cannot be read.
    slots: Option<Vec<Slot>>,
}

pub struct Ledgers {
    all: Vec<Stored>,
    last_json: Option<String>,
    /// A person has written slots that usher did not, or taken some away.
    pub was_forged: bool,
    /// How many had been stored when a person last deleted or changed it.
    last_loss: usize,
}

impl Slot {
    pub fn is_released(&self) -> bool {
        self.phase == "released"
    }

    pub fn is_done(&self) -> bool {
        self.is_released() && self.ending.as_deref() == Some("done")
    }
}

impl Default for Ledgers {
    fn default() -> Self {
        let none = Stored { by: Actor::Person, slots: Some(Vec::new()), is_late: false };
        Self { all: vec![none], last_json: None, was_forged: false, last_loss: 0 }
    }
}

impl Ledgers {
    /// A write `is_late` if a person has deleted the ledger since its pass: only one that creates a ledger can be.
    pub fn store(&mut self, by: Actor, json: Option<&str>, is_late: bool) -> Verdict {
        let is_late = is_late && self.last_json.is_none();
        let read = |json| serde_json::from_str::<Ledger>(json).ok().filter(|it| it.format <= 2).map(|it| it.slots);
        let slots = json.map_or(Some(Vec::new()), read);
        if by == Actor::Person && json != self.last_json.as_deref() {
            self.was_forged |= json.is_some() && slots.is_some();
            self.last_loss = self.all.len();
        }
        if by != Actor::Person {
            ensure!(self.is_readable(), "an unreadable ledger stays", "usher overwrote it");
            ensure!(slots.is_some(), "an unreadable ledger stays", "usher wrote one: {json:?}");
        }
        self.last_json = json.map(str::to_owned);
        self.all.push(Stored { by, slots, is_late });
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn was_ever_written(&self) -> bool {
        self.all.iter().any(|stored| stored.by != Actor::Person)
    }

    pub fn slots(&self) -> &[Slot] {
        self.back(0)
    }

    /// The slot as the ledger before had it.
    pub fn before(&self, slot: &Slot) -> Option<&Slot> {
        self.back(1).iter().find(|known| known.id == slot.id)
    }

    /// The slots and attempts that the last write added. One that stands for work which was there already, in an
    /// earlier ledger or in a Job of SUC's, was adopted and not granted.
    pub fn granted(&self) -> Vec<&Slot> {
        let is_adopted = |slot: &Slot| {
            let mut times_stored = self.slots_since(0).filter(|it| it.id == slot.id && it.attempt >= slot.attempt);
            times_stored.nth(1).is_some() || slot.job.as_ref().is_some_and(|job| &*job.uid == "suc-job")
        };
        let is_new = |slot: &Slot| self.before(slot).is_none_or(|known| known.attempt < slot.attempt);
        self.slots().iter().filter(|slot| is_new(slot) && !is_adopted(slot)).collect()
    }

    pub fn is_readable(&self) -> bool {
        self.all.last().is_some_and(|last| last.slots.is_some())
    }

    /// Whether a person has taken it away or changed it, and usher has written none in the knowledge of that.
    pub fn is_lost(&self) -> bool {
        let since = &self.all[self.last_loss..];
        self.last_loss > 0 && since.iter().all(|stored| stored.by == Actor::Person || stored.is_late)
    }

    pub fn was_lost_since(&self, count: usize) -> bool {
        self.last_loss >= count
    }

    /// The slots of the ledger that was stored when there were so many, and of all since.
    pub fn slots_since(&self, count: usize) -> impl Iterator<Item = &Slot> {
        self.all[count.saturating_sub(1)..].iter().flat_map(|stored| stored.slots.iter().flatten())
    }

    fn back(&self, steps: usize) -> &[Slot] {
        self.all.iter().nth_back(steps).and_then(|stored| stored.slots.as_deref()).unwrap_or_default()
    }
}

/// For a trace.
pub fn outline(json: Option<&str>) -> String {
    let Some(Ok(Value::Object(ledger))) = json.map(serde_json::from_str) else { return format!("{json:?}") };
    let plans = ledger.get("plans").and_then(Value::as_object).into_iter().flatten();
    let plans = plans.map(|(name, plan)| format!("{name}:{}", plan["current"]["target"]["version"]));
    let slots = ledger.get("slots").and_then(Value::as_array).into_iter().flatten().map(|slot| {
        let dull = ["nodeUid", "recipe", "since", "admitted", "bootId", "target"];
        let fields = slot.as_object().into_iter().flatten().filter(|(key, _)| !dull.contains(&key.as_str()));
        let fields = Vec::from_iter(fields.map(|(key, value)| format!("{key}={value}")));
        format!("\n{:12}{} {}", "", slot["target"]["version"], fields.join(" "))
    });
    Vec::from_iter(plans.chain(slots)).join(" ").replace('"', "")
}
