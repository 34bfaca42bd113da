//! The independent checker. It shares no code with `rollout`, and takes no controller's word: it judges what the
//! pretend cluster recorded, the ledger's stored JSON, and what the policies really answered.
//!
//! `docs/guarantees.md` states the guarantees and their limits. Each limit is a named condition here.

mod attempts;
mod cordons;
mod ending;
mod ledger;
mod promises;
mod slots;
mod upgrades;

use std::collections::HashMap;
use std::fmt;

use usher::rollout::PlanReport;
use usher::simulate::Decision;
use usher::simulate::world::{Actor, Happening, World};

pub use self::ending::selects;
use self::ledger::Ledgers;
pub use self::ledger::Slot;
pub use self::promises::Promises;
use crate::witness::Testimony;

#[derive(Debug)]
pub struct Violation {
    pub guarantee: &'static str,
    pub detail: String,
}

pub type Verdict = Result<(), Violation>;

pub struct Checker {
    /// No fault is left, nor any message from before.
    pub is_calm: bool,
    /// What the controller last told its users.
    pub reports: Vec<PlanReport>,
    /// Those of the stock policies that are installed.
    pub promises: Promises,
    traces: bool,
    ledgers: Ledgers,
    /// By number, each pass's testimony and how many ledgers had been stored by then.
    passes: HashMap<u64, (Testimony, usize)>,
    limits: slots::Limits,
    attempts: attempts::Attempts,
    cordons: cordons::Cordons,
}

impl Violation {
    pub fn new(guarantee: &'static str, detail: impl fmt::Display) -> Self {
        Self { guarantee, detail: detail.to_string() }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}", self.guarantee, self.detail)
    }
}

macro_rules! ensure {
    ($holds:expr, $guarantee:expr, $($detail:tt)*) => {
        if !$holds {
            return Err($crate::checker::Violation::new($guarantee, format_args!($($detail)*)));
        }
    };
}
pub(crate) use ensure;

impl Checker {
    pub fn new(world: &World, traces: bool) -> Self {
        let checker = Self {
            is_calm: false,
            reports: Vec::new(),
            promises: Promises::default(),
            traces,
            ledgers: Ledgers::default(),
            passes: HashMap::new(),
            limits: slots::Limits::default(),
            attempts: attempts::Attempts::default(),
            cordons: cordons::Cordons::new(world),
        };
        checker.trace(world, format_args!("{:?}, lag {}\n{:?}", world.settings, world.lag, world.rules));
        checker
    }

    /// Those of the stored ledger.
    pub fn slots(&self) -> &[Slot] {
        self.ledgers.slots()
    }

    pub fn ledger_is_readable(&self) -> bool {
        self.ledgers.is_readable()
    }

    pub fn hear(&mut self, testimonies: impl Iterator<Item = Testimony>) {
        for testimony in testimonies {
            self.attempts.hear(&testimony);
            self.passes.insert(testimony.pass, (testimony, self.ledgers.count()));
        }
    }

    /// `is_still` is whether nothing else is due at this moment.
    pub fn step(&mut self, world: &mut World, decisions: impl Iterator<Item = Decision>, is_still: bool) -> Verdict {
        for (plan, _) in self.attempts.edited_plans(world) {
            self.limits.note(plan);
            self.trace(world, format_args!("Plan {}", serde_json::to_string(plan).unwrap_or_default()));
        }
        for happening in std::mem::take(&mut world.happenings) {
            self.trace_happening(world, &happening);
            if let Happening::Ledger(by) = happening {
                let began = if let Actor::Usher(pass) = by { self.passes[&pass].1 } else { usize::MAX };
                self.ledgers.store(by, world.ledger.json.as_deref(), self.ledgers.was_lost_since(began))?;
            }
            self.check_slots(world, &happening)?;
            self.check_attempts(world, &happening)?;
            upgrades::check(world, &happening)?;
            self.check_cordons(world, &happening)?;
            self.promises.check(world, &self.ledgers, &happening)?;
        }
        if let Some(decision) = decisions.last() {
            self.reports = decision.reports;
        }
        if self.is_calm && is_still { self.check_at_rest(world) } else { Ok(()) }
    }

    pub fn trace(&self, world: &World, what: fmt::Arguments<'_>) {
        if self.traces {
            println!("{:>9.3} {what}", world.now as f64 / 1000.0);
        }
    }

    fn trace_happening(&self, world: &World, happening: &Happening) {
        if self.traces {
            self.trace(world, format_args!("{}", describe(world, happening)));
        }
    }
}

/// For a trace.
pub fn describe(world: &World, happening: &Happening) -> String {
    match happening {
        Happening::Ledger(by) => format!("Ledger({by:?}) {}", ledger::outline(world.ledger.json.as_deref())),
        Happening::Node { by, after, .. } => {
            let labels = after.labels.iter().filter(|(key, _)| key.starts_with("plan"));
            let pairs = labels.chain(after.annotations.iter()).map(|(key, value)| format!("{key}={value}"));
            let (cordoned, ready, pairs) = (after.unschedulable, after.is_ready(), Vec::from_iter(pairs).join(" "));
            format!("Node({by:?}) {} cordoned={cordoned} ready={ready} {pairs}", after.name)
        }
        Happening::Started(run) | Happening::Ended(run) => format!("{:?}", world.runs[*run]),
        Happening::JobCreated(_, uid) => format!("{happening:?} {:?}", world.jobs[uid].facts.stamp),
        _ => format!("{happening:?}"),
    }
}
