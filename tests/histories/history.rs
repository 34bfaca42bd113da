//! One history: a stormy spell, then calm, in which the rollout has to end.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use usher::policy::{Compiler, Loaded, Loader, Source};
use usher::simulate::{MINUTE, Millis, SECOND, SeededRandom, Simulation};

use crate::checker::{Checker, Violation};
use crate::faults::{Faults, LONGEST_DELAY};
use crate::mischief::People;
use crate::planted::Bug;
use crate::start;

/// How often the operator looks for failed nodes once it is calm.
pub const ROUND: Millis = 20 * MINUTE;
const ROUNDS: u32 = 72;
const MOST_PASSES: u64 = 4_000;

/// The policies, compiled once.
pub struct Stock {
    pub standard: Loaded,
    /// It does not load, and selects every Plan.
    pub broken: Loaded,
    /// It does not load, and selects only [`start::HELD_PLAN`].
    pub broken_for_one: Loaded,
    loader: Loader,
    /// Keeps each stock module compiled.
    kept: Mutex<BTreeMap<&'static str, Loaded>>,
}

#[derive(Clone, Copy)]
pub struct History {
    pub seed: u64,
    pub kind: Kind,
    pub bug: Option<Bug>,
    pub traces: bool,
}

#[derive(Clone, Copy)]
pub enum Kind {
    /// The core's guarantees, under any meddling and a policy that answers at random.
    Core,
    /// Each stock policy's promise, in a random mix of them.
    Mix,
    /// Harm to nodes and workloads, under the defaults or a mix.
    Harm,
    /// The same storm, on a Plan with a probe, `before`, a reboot and `after`.
    Steps,
}

/// How often each thing has happened, which shows that the histories reach it.
#[derive(Default)]
pub struct Totals(pub BTreeMap<&'static str, u64>);

pub struct Play<'a> {
    pub simulation: Simulation<Faults>,
    pub checker: Checker,
    pub totals: &'a mut Totals,
    steps: u64,
}

impl Stock {
    pub fn load() -> Self {
        let loader = Loader::new(Compiler::InProcess).expect("a sandbox");
        let junk = |name, manifest: &str| loader.load(&Source::with_module(name, manifest, b"junk".to_vec()));
        let broken_for_one = junk("broken-for-one", &format!("plans: [{}]", start::HELD_PLAN));
        let broken = junk("broken", "");
        Self { standard: loader.standard(), broken, broken_for_one, loader, kept: Mutex::default() }
    }

    pub fn policy(&self, stock: &'static str, config: &serde_json::Value) -> Loaded {
        self.named(stock, stock, &format!("config: {config}"))
    }

    /// `manifest` is all of it but the key `stock`.
    pub fn named(&self, name: &str, stock: &'static str, manifest: &str) -> Loaded {
        let loaded = self.loader.load(&Source::stock(name, format!("stock: {stock}\n{manifest}")));
        assert_eq!(loaded.fault(), None, "{stock} with {manifest}");
        self.kept.lock().unwrap().entry(stock).or_insert(loaded.clone());
        loaded
    }
}

impl Kind {
    /// What the command line takes to play it.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Core => "",
            Self::Mix => " --policies",
            Self::Harm => " --harm",
            Self::Steps => " --steps",
        }
    }
}

impl History {
    pub fn play(self, stock: &Stock, totals: &mut Totals) -> Result<(), Violation> {
        totals.add("histories", 1);
        let play = match self.kind {
            Kind::Core => Self::play_storm,
            Kind::Mix => crate::mix::play,
            Kind::Harm | Kind::Steps => crate::harm::play,
        };
        let played = catch_unwind(AssertUnwindSafe(|| play(self, stock, totals)));
        played.unwrap_or_else(|_| Err(Violation::new("no panic", "see the message above")))
    }

    fn play_storm(self, stock: &Stock, totals: &mut Totals) -> Result<(), Violation> {
        let mut dice = SeededRandom::new(self.seed);
        let world = start::world(&mut dice, stock);
        let faults = Faults::new(SeededRandom::new(dice.roll()), self.bug);
        let controllers = if dice.percent(35) { 2 } else { 1 };
        let mut play = Play::new(Simulation::new(world, stock.standard.clone(), faults), totals, self.traces);
        (0..controllers).for_each(|controller| play.simulation.restart(controller, dice.between(0, 5 * SECOND)));

        let storm = dice.between(20 * SECOND, 4 * MINUTE);
        let mut moments = Vec::from_iter((0..dice.between(0, 12)).map(|_| dice.between(0, storm)));
        moments.sort_unstable();
        let mut people = People::new(dice, controllers, stock);
        for moment in moments {
            play.until(moment)?;
            // What does harm is seldom a quiet moment: more often than not, strike just after a write.
            play.steps(people.dice.between(-20, 40), moment + 30 * SECOND)?;
            people.interfere(&mut play);
            play.check()?;
        }
        play.until(storm)?;

        play.simulation.surroundings().calm_down();
        people.make_amends(&mut play);
        play.check()?;
        play.until(play.simulation.world.now + 2 * LONGEST_DELAY)?;
        play.checker.is_calm = true;
        let mut unfinished = Ok(());
        for _ in 0..ROUNDS {
            people.retry_failed_nodes(&mut play);
            people.release_hopeless_nodes(&mut play);
            people.delete_stuck_jobs(&mut play);
            play.until(play.simulation.world.now + ROUND)?;
            unfinished = play.checker.has_ended(&play.simulation.world);
            if unfinished.is_ok() {
                break;
            }
        }
        play.add_up();
        unfinished
    }
}

impl<'a> Play<'a> {
    pub fn new(simulation: Simulation<Faults>, totals: &'a mut Totals, traces: bool) -> Self {
        Self { checker: Checker::new(&simulation.world, traces), simulation, totals, steps: 0 }
    }

    pub fn until(&mut self, limit: Millis) -> Result<(), Violation> {
        self.steps(i64::MAX, limit)
    }

    pub fn check(&mut self) -> Result<(), Violation> {
        let simulation = &mut self.simulation;
        self.checker.hear(simulation.surroundings().testimony.drain(..));
        let is_still = simulation.next_time().is_none_or(|next| next > simulation.world.now);
        self.checker.step(&mut simulation.world, simulation.decisions.drain(..), is_still)
    }

    pub fn add_up(&mut self) {
        self.totals.add("passes", self.simulation.passes());
        self.totals.add("steps", self.steps);
        self.totals.add("containers", self.simulation.world.runs.len() as u64);
        self.totals.merge(std::mem::take(&mut self.simulation.surroundings().totals));
    }

    fn steps(&mut self, most: i64, limit: Millis) -> Result<(), Violation> {
        for _ in 0..most {
            if !self.simulation.step(limit) {
                break;
            }
            self.check()?;
            self.steps += 1;
            if self.simulation.passes() > MOST_PASSES {
                return Err(Violation::new("it ends", "the controller never comes to rest"));
            }
        }
        Ok(())
    }
}

impl Totals {
    pub fn add(&mut self, what: &'static str, count: u64) {
        *self.0.entry(what).or_default() += count;
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(what, count)| self.add(what, count));
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(what, count)| writeln!(f, "{count:>12} {what}"))
    }
}
