//! Plays a scenario to its end with one controller, and tells how it went.

mod blockers;
mod harm;
mod horizon;
mod notes;
mod recorder;
mod stall;
mod timed_event;

use std::fmt;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

pub use blockers::Blocker;
pub use harm::Harm;
pub use timed_event::TimedEvent;

use self::blockers::Blockers;
use self::harm::HarmMeter;
use self::horizon::Horizon;
use self::notes::Remarks;
use self::recorder::Recorder;
use self::stall::StallDetector;
use super::agenda::Millis;
use super::driver::{Simulation, Unreliable};
use super::world::{Run, World};
use crate::facts::{Text, Timestamp};
use crate::policy::Loader;
use crate::report;
use crate::rollout::{Phase, PlanReport, Standing};

/// The result of a simulation. Its `Display` is the timeline.
pub struct Rehearsal {
    pub ending: Ending,
    pub start: Timestamp,
    /// The time from the start to the last thing that happened.
    pub took: Millis,
    /// Why each Plan that is not complete cannot finish.
    pub causes: Vec<String>,
    /// The budgets, pods and lack of room that are in the way of the nodes that are not done.
    pub blockers: Vec<Blocker>,
    /// It started from a real cluster, so its times are dates that matter.
    pub is_forecast: bool,
    pub harm: Harm,
    /// The Scenario's limit on [`Harm::harmed`].
    pub most_harmed: Option<usize>,
    /// Those at the start.
    pub node_names: Vec<Text>,
    /// The runs of `upgrade`, in the order in which they started.
    pub runs: Vec<Run>,
    pub lines: Vec<Line>,
    pub stretches: Vec<Stretch>,
    /// The longest first.
    pub waits: Vec<Waited>,
    /// The reports of the last pass.
    pub reports: Vec<PlanReport>,
    pub nodes: usize,
    pub passes: u64,
    /// What was assumed, or could not be done.
    pub notes: Vec<String>,
    /// The expectations that were not met. None if the scenario has none.
    pub unmet: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    Complete,
    /// It waits, or retries, without end.
    Stuck,
    /// A node has failed, and nothing will try it again.
    Failed,
}

/// One thing that happened, to one node or to several at once.
pub struct Line {
    pub at: Millis,
    pub plan: Option<Text>,
    pub nodes: Vec<Text>,
    pub text: String,
}

/// A slot's time in one phase.
pub struct Stretch {
    pub plan: Text,
    pub node: Text,
    pub phase: Phase,
    pub start: Millis,
    pub end: Millis,
}

/// The time that one Plan spent waiting for one policy or cause, for one kind of reason.
pub struct Waited {
    pub plan: Text,
    /// The policy that caused the wait. None if usher itself did.
    pub policy: Option<Text>,
    pub shadow: bool,
    /// The first few wordings.
    pub reasons: Vec<String>,
    pub periods: Vec<(Millis, Millis)>,
}

impl Rehearsal {
    /// Whether it went as the scenario expects, or else whether it completed.
    pub fn is_good(&self) -> bool {
        self.unmet.as_ref().map_or(self.ending == Ending::Complete, Vec::is_empty)
    }

    /// When the last Plan is complete. None if that never happens.
    pub fn end(&self) -> Option<Timestamp> {
        self.start.checked_add(SignedDuration::from_millis(self.took)).ok().filter(|_| self.ending == Ending::Complete)
    }

    /// The most runs of `upgrade` that overlapped.
    pub fn most_at_once(&self) -> usize {
        let ends = self.runs.iter().filter_map(|run| Some((run.end?.0, -1)));
        let mut steps = Vec::from_iter(self.runs.iter().map(|run| (run.start, 1)).chain(ends));
        steps.sort_unstable();
        let levels = steps.iter().scan(0_isize, |level, (_, step)| {
            *level += step;
            Some(*level)
        });
        levels.max().unwrap_or_default().max(0) as usize
    }
}

impl Waited {
    pub fn total(&self) -> Millis {
        self.periods.iter().map(|(start, end)| end - start).sum()
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Complete => "complete",
            Self::Stuck => "stuck",
            Self::Failed => "failed",
        })
    }
}

/// Schedules fire `until` that long after the start, or until the last event if that is later.
pub fn play(
    mut world: World,
    mut events: Vec<TimedEvent>,
    until: Millis,
    network: Option<Unreliable>,
    loader: &Loader,
    mut progress: impl FnMut(u64, u64),
) -> Rehearsal {
    world.happenings.clear();
    let end = events.iter().map(|event| event.at).fold(until, Millis::max);
    let horizon = Horizon { start: world.start, end: world.start + SignedDuration::from_millis(end), network };
    let (mut meter, node_names) = (HarmMeter::new(&world), world.nodes.keys().cloned().collect());
    let mut simulation = Simulation::new(world, loader.standard(), horizon);
    simulation.restart(0, 0);
    events.sort_by_key(|event| event.at);
    let mut events = events.into_iter().peekable();
    let (mut recorder, mut stalls, mut notes) = (Recorder::default(), StallDetector::default(), Vec::new());
    let (mut remarks, mut blockers) = (Remarks::default(), Blockers::default());
    let endless = loop {
        // A scenario's event goes before anything else that is due at the same time, except the controller's first
        // list.
        let limit = events.peek().map_or(stalls.deadline(), |event| (event.at - 1).max(0));
        if !simulation.step(limit) {
            let Some(event) = events.next() else { break None };
            simulation.world.now = event.at;
            recorder.note(event.at, event.plan.as_ref(), event.node.as_ref(), event.words.clone(), &simulation.world);
            notes.extend(event.apply(&mut simulation, &recorder.reports, loader).err());
            stalls.reset(simulation.world.now);
        }
        meter.follow(&simulation.world);
        recorder.follow(&mut simulation.world);
        let Some(decision) = simulation.decisions.pop() else { continue };
        let endless = stalls.check(&decision, &simulation.world, events.peek().is_some());
        let is_finished = |report: &PlanReport| report.complete && report.schedule.next_firing.is_none();
        let is_over = decision.at_rest && events.peek().is_none() && decision.reports.iter().all(is_finished);
        let counts = || decision.reports.iter().map(|report| report.counts);
        let done = counts().map(|counts| u64::from(counts[Standing::Done] + counts[Standing::Skipped])).sum();
        progress(done, counts().map(|counts| u64::from(counts.total())).sum());
        remarks.hear(&decision.reports);
        blockers.hear(&decision, &simulation.world);
        recorder.hear(decision, &simulation.world);
        if endless.is_some() || (is_over && !simulation.world.is_busy()) {
            break endless;
        }
    };

    let passes = simulation.passes();
    let mut world = simulation.world;
    let (took, reports, lines, stretches, waits) = recorder.finish(&world);
    let unfinished = || reports.iter().filter(|report| !report.complete);
    let mut causes =
        Vec::from_iter(unfinished().map(|report| format!("{}: {}", report.name, report::message(report, &reports))));
    let ending = if causes.is_empty() && endless.is_none() {
        Ending::Complete
    } else if endless.is_none() && unfinished().any(|report| report.counts[Standing::Failed] > 0) {
        Ending::Failed
    } else {
        Ending::Stuck
    };
    causes.splice(..0, endless.filter(|cause| !cause.is_empty()));
    notes.extend(notes::at_the_end(&world, &reports).into_iter().chain(remarks.into_notes()));
    let blockers = blockers.finish(&mut world, &reports);
    let runs = world.runs.into_iter().filter(|run| run.is_the_work).collect();
    let (start, nodes) = (world.start, world.nodes.len());
    Rehearsal {
        ending,
        start,
        took,
        causes,
        blockers,
        is_forecast: false,
        harm: meter.finish(),
        most_harmed: None,
        node_names,
        runs,
        lines,
        stretches,
        waits,
        reports,
        nodes,
        passes,
        notes,
        unmet: None,
    }
}
