//! A fleet with servers, zones and workloads, under the defaults or a mix of the stock policies, through a storm of
//! everyday changes. No harm may come to it, and once it is calm every node has to get what its Plans want.

mod checker;
mod fleet;
mod operator;
mod policies;
mod steps;
mod storm;
#[cfg(test)]
mod tests;

use std::fmt;

use usher::rollout::PlanReport;
use usher::simulate::world::{Happening, World};
use usher::simulate::{MINUTE, Millis, SECOND, SeededRandom, Simulation};

use self::checker::{Checker, DAY};
use crate::checker::{Verdict, describe, ensure};
use crate::faults::{Faults, LONGEST_DELAY};
use crate::history::{History, Kind, Stock, Totals};

/// How many in a hundred histories run one Plan day after day, in a window that is too short for the fleet.
const ROUTINES: u64 = 4;
const ROUND: Millis = 2 * MINUTE;
const LONGEST_ROUND: Millis = 60 * MINUTE;
const MOST_PASSES_PER_NODE: u64 = 800;

struct Play<'a> {
    simulation: Simulation<Faults>,
    checker: Checker,
    /// What the Plans' statuses say. People read them, and the checker does not.
    reports: Vec<PlanReport>,
    dice: SeededRandom,
    stock: &'a Stock,
    totals: &'a mut Totals,
    controllers: usize,
    traces: bool,
}

pub fn play(history: History, stock: &Stock, totals: &mut Totals) -> Verdict {
    let mut dice = SeededRandom::new(history.seed);
    let has_steps = matches!(history.kind, Kind::Steps);
    let is_routine = dice.percent(ROUTINES) && !has_steps;
    let mut world = fleet::world(&mut dice, is_routine);
    if has_steps {
        steps::add_to(&mut world, &mut dice);
    }
    policies::install(&mut world, &mut dice, stock, is_routine, history.bug, totals);
    totals.add(if world.policies.is_empty() { "default installs" } else { "installs with policies" }, 1);
    totals.add("fleets of 30", (world.nodes.len() == 30).into());

    let mut faults = Faults::new(SeededRandom::new(dice.roll()), history.bug);
    faults.testifies = false;
    // A controller that hears of everything at once has no excuse.
    if dice.percent(50) {
        faults.calm_down();
    } else {
        world.lag = dice.pick([0, 2 * SECOND]).unwrap();
    }
    let mut play = Play {
        simulation: Simulation::new(world, stock.standard.clone(), faults),
        checker: Checker::new(has_steps),
        reports: Vec::new(),
        controllers: if dice.percent(10) { 2 } else { 1 },
        dice,
        stock,
        totals,
        traces: history.traces,
    };
    let verdict = play.run(is_routine);
    play.totals.add("passes", play.simulation.passes());
    play.totals.add("containers", play.simulation.world.runs.len() as u64);
    play.totals.merge(std::mem::take(&mut play.simulation.surroundings().totals));
    verdict
}

impl Play<'_> {
    fn run(&mut self, is_routine: bool) -> Verdict {
        let world = &self.simulation.world;
        self.trace(format_args!("{:?}, lag {}\n{:?}", world.settings, world.lag, world.rules));
        self.check()?;
        (0..self.controllers).for_each(|controller| self.simulation.restart(controller, 0));
        if is_routine {
            self.routine()?;
        } else {
            self.storm()?;
        }
        self.simulation.surroundings().calm_down();
        self.world().lag = 0;
        self.wait(2 * LONGEST_DELAY)?;
        self.calm()
    }

    /// The operator comes by until all is done, less and less often while nothing starts.
    fn calm(&mut self) -> Verdict {
        let mut last_start = self.world().now;
        loop {
            let (runs, idle) = (self.world().runs.len(), self.world().now - last_start);
            self.tend(idle)?;
            self.wait(idle.clamp(ROUND, LONGEST_ROUND))?;
            let Err(unfinished) = self.checker.has_ended(&self.simulation.world) else { return Ok(()) };
            if self.world().runs.len() > runs {
                last_start = self.world().now;
            }
            // No window stays closed for longer.
            ensure!(
                idle < DAY + 2 * LONGEST_ROUND,
                unfinished.guarantee,
                "{}: {:?}",
                unfinished.detail,
                self.statuses()
            );
        }
    }

    fn world(&mut self) -> &mut World {
        &mut self.simulation.world
    }

    fn wait(&mut self, time: Millis) -> Verdict {
        let limit = self.world().now + time;
        self.steps(i64::MAX, limit)
    }

    fn steps(&mut self, most: i64, limit: Millis) -> Verdict {
        self.check()?;
        for _ in 0..most {
            if !self.simulation.step(limit) {
                break;
            }
            self.check()?;
            let most_passes = MOST_PASSES_PER_NODE * (2 + self.simulation.world.nodes.len() as u64);
            ensure!(self.simulation.passes() < most_passes, "starved", "it never ends: {:?}", self.statuses());
        }
        Ok(())
    }

    fn check(&mut self) -> Verdict {
        for happening in std::mem::take(&mut self.simulation.world.happenings) {
            if self.traces {
                self.trace_happening(&happening);
            }
            self.checker.judge(&self.simulation.world, &happening, |pass| self.simulation.sighting(pass))?;
        }
        if let Some(decision) = std::mem::take(&mut self.simulation.decisions).pop() {
            let before = self.traces.then(|| self.statuses());
            self.reports = decision.reports;
            if before.is_some_and(|before| before != self.statuses()) {
                self.trace(format_args!("Status {:?}", self.statuses()));
            }
        }
        Ok(())
    }

    fn statuses(&self) -> Vec<String> {
        let status =
            |report: &PlanReport| format!("{}: {}", report.name, usher::report::message(report, &self.reports));
        self.reports.iter().map(status).collect()
    }

    fn note(&mut self, what: &'static str) {
        self.trace(format_args!("{what}"));
        self.totals.add(what, 1);
    }

    fn trace(&self, what: fmt::Arguments<'_>) {
        if self.traces {
            println!("{:>9.3} {what}", self.simulation.world.now as f64 / 1000.0);
        }
    }

    fn trace_happening(&self, happening: &Happening) {
        let world = &self.simulation.world;
        let detail = match happening {
            Happening::Plan(name) => world.plans.get(name).and_then(|(plan, _)| serde_json::to_string(plan).ok()),
            Happening::Policy(name) => world.policies.get(name).map(|it| format!("{:?}", it.manifest().config)),
            Happening::NodeAdded(name) => world.nodes.get(name).map(|node| format!("{:?}", node.object.labels)),
            _ => None,
        };
        self.trace(format_args!("{} {}", describe(world, happening), detail.unwrap_or_default()));
    }
}
