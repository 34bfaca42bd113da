//! Plays the user's Plans and policies under faults, one seed at a time, and keeps the worst of each kind.

use serde::Serialize;

use super::agenda::{MINUTE, Millis, SECOND};
use super::driver::Unreliable;
use super::random::SeededRandom;
use super::rehearsal::{Ending, Harm, Rehearsal, TimedEvent};
use super::scenario::{Edit, Span};
use super::setup::Setup;
use super::world::{Behaviour, Death, Rule, Run};
use crate::facts::{Step, Text};
use crate::input::Problem;
use crate::policy::Loader;
use crate::report::text::{counted, few_names};

/// When a bad version takes its node down. The later it does, the more nodes have it by then.
const DEATH_DELAYS: [Millis; 4] = [SECOND, 30 * SECOND, 2 * MINUTE, 10 * MINUTE];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum FaultKind {
    BadVersion,
    DyingNodes,
    Crashes,
}

/// All that goes wrong under one seed. The controller crashes, and its network is unreliable, under every kind.
#[derive(Clone)]
pub(super) struct Fault {
    kind: FaultKind,
    words: String,
    rule: Option<Rule>,
    deaths: Vec<(Millis, Text)>,
    /// When, and for how long.
    crashes: Vec<(Millis, Millis)>,
    pub network: Unreliable,
}

#[derive(Clone, Serialize)]
pub struct FaultRun {
    pub seed: u64,
    pub kind: FaultKind,
    pub fault: String,
    pub outcome: Ending,
    pub harm: Harm,
}

pub struct FaultReport {
    /// The same without faults.
    pub calm: Rehearsal,
    pub seeds: u64,
    /// The worst of each kind, and the worst of those first.
    pub worst: Vec<FaultRun>,
    /// The first run with the most nodes harmed. One that lost quorum may have pushed it out of `worst`.
    most_harmful: Option<FaultRun>,
}

impl Setup {
    /// Plays the seeds from 1. `progress` is told how many are done.
    pub fn play_faults(
        self,
        loader: &Loader,
        seeds: u64,
        mut progress: impl FnMut(u64),
    ) -> Result<FaultReport, Problem> {
        let _compiled = Vec::from_iter(self.policies.values().map(|it| loader.load(it)).chain([loader.standard()]));
        let (calm, mut worst) = (self.play_calm(loader)?, Vec::<FaultRun>::new());
        let rank = |run: &FaultRun| (run.harm.rank(), run.outcome != Ending::Complete);
        let mut most_harmful = None::<FaultRun>;
        for seed in 1..=seeds {
            let (run, _) = self.clone().play_fault(loader, &calm, seed)?;
            if most_harmful.as_ref().is_none_or(|known| run.harm.harmed.len() > known.harm.harmed.len()) {
                most_harmful = Some(run.clone());
            }
            match worst.iter_mut().find(|known| known.kind == run.kind) {
                Some(known) if rank(&run) > rank(known) => *known = run,
                Some(_) => {}
                None => worst.push(run),
            }
            progress(seed);
        }
        worst.sort_by_key(|run| std::cmp::Reverse(rank(run)));
        Ok(FaultReport { calm, seeds, worst, most_harmful })
    }

    /// Plays one seed again.
    pub fn replay(self, loader: &Loader, seed: u64) -> Result<(FaultRun, Rehearsal), Problem> {
        let calm = self.play_calm(loader)?;
        self.play_fault(loader, &calm, seed)
    }

    fn play_calm(&self, loader: &Loader) -> Result<Rehearsal, Problem> {
        let calm = self.clone().play(loader, |_, _| {})?;
        if calm.runs.is_empty() {
            let why =
                calm.causes.first().map_or("every Plan is complete; give a file with the next version", String::as_str);
            return Err(Problem::about("simulate", format!("no node is upgraded even without faults: {why}")));
        }
        Ok(calm)
    }

    fn play_fault(mut self, loader: &Loader, calm: &Rehearsal, seed: u64) -> Result<(FaultRun, Rehearsal), Problem> {
        let fault = Fault::draw(seed, calm);
        let (kind, words) = (fault.kind, fault.words.clone());
        self.fault = Some(fault);
        let mut played = self.play(loader, |_, _| {})?;
        played.notes.insert(0, format!("under seed {seed}, {words}"));
        played.unmet = Some(Vec::from_iter(played.harm.beyond(played.most_harmed)));
        Ok((FaultRun { seed, kind, fault: words, outcome: played.ending, harm: played.harm.clone() }, played))
    }
}

impl FaultReport {
    /// The other expectations are about the rollout without faults.
    pub fn unmet(&self) -> Vec<String> {
        let beyond =
            |run: &FaultRun| Some(format!("{} under seed {}", run.harm.beyond(self.calm.most_harmed)?, run.seed));
        let beyond = self.most_harmful.as_ref().and_then(beyond);
        self.calm.unmet.iter().flatten().cloned().chain(beyond).collect()
    }
}

impl Harm {
    fn beyond(&self, most: Option<usize>) -> Option<String> {
        let count = self.harmed.len();
        most.filter(|most| count > *most).map(|most| format!("maxHarmed: expected at most {most}, got {count}"))
    }
}

impl Fault {
    /// Faults strike while something runs in `calm`, and so are not lost in the wait for a window.
    fn draw(seed: u64, calm: &Rehearsal) -> Self {
        let mut dice = SeededRandom::new(seed);
        let kind = [FaultKind::Crashes, FaultKind::BadVersion, FaultKind::DyingNodes][(seed % 3) as usize];
        let network = Unreliable::new(SeededRandom::new(dice.roll()));
        let mut fault =
            Self { kind, words: String::new(), rule: None, deaths: Vec::new(), crashes: Vec::new(), network };
        for _ in 0..if kind == FaultKind::Crashes { dice.between(3, 8) } else { dice.between(0, 2) } {
            fault
                .crashes
                .push((moment(&mut dice, calm).0, dice.between(1, Unreliable::LONGEST_DELAY / SECOND) * SECOND));
        }
        fault.words = match kind {
            FaultKind::BadVersion => fault.spoil_a_version(seed / 3, &mut dice, calm),
            FaultKind::DyingNodes => fault.kill_nodes(&mut dice, calm),
            FaultKind::Crashes => format!("the controller is killed {}", counted(fault.crashes.len() as u64, "time")),
        };
        fault
    }

    /// The ways of being bad are taken in turn, so that a few seeds meet them all.
    fn spoil_a_version(&mut self, turn: u64, dice: &mut SeededRandom, calm: &Rehearsal) -> String {
        let (_, Run { plan, version, container, .. }) = moment(dice, calm);
        let (does, what) = match DEATH_DELAYS.get(turn as usize % (DEATH_DELAYS.len() + 1)) {
            Some(&delay) => {
                let (death, how) =
                    if dice.percent(50) { (Death::Silent, "dead") } else { (Death::NotReady, "NotReady") };
                let does = Behaviour { kills: Some((delay, death)), ..Behaviour::default() };
                (does, format!("leaves each node {how} {} after it has run", Span(delay)))
            }
            None => (
                Behaviour { fails: Some((1, "a bad version".into())), ..Behaviour::default() },
                "fails on each node".into(),
            ),
        };
        let step = if *container == Step::Reboot.name() { Step::Reboot } else { Step::Upgrade };
        self.rule =
            Some(Rule { plan: Some(plan.clone()), version: Some(version.clone()), step, does, ..Rule::default() });
        format!("{version} of {plan} {what}")
    }

    fn kill_nodes(&mut self, dice: &mut SeededRandom, calm: &Rehearsal) -> String {
        // Two deaths would break a small cluster whatever the rollout does.
        for _ in 0..if calm.node_names.len() < 10 { 1 } else { dice.between(1, 2) } {
            let (at, run) = moment(dice, calm);
            let node = dice.pick(&calm.node_names).filter(|_| dice.percent(50)).unwrap_or(&run.node);
            self.deaths.push((at, node.clone()));
        }
        let deaths = Vec::from_iter(self.deaths.iter().map(|(at, node)| format!("{node} dies at {}", Span(*at))));
        few_names(&deaths, deaths.len())
    }

    pub fn rules(&self) -> Option<Rule> {
        self.rule.clone()
    }

    pub fn events(&self) -> impl Iterator<Item = TimedEvent> {
        let event = |at, node, words: String, edit| TimedEvent { at, plan: None, node, words, edits: vec![edit] };
        let deaths = self.deaths.iter().map(move |(at, node)| {
            event(*at, Some(node.clone()), "fault: the node dies".to_owned(), Edit::PowerOff(node.clone()))
        });
        deaths.chain(self.crashes.iter().map(move |&(at, lasts)| {
            event(at, None, format!("fault: the controller is down for {}", Span(lasts)), Edit::ControllerDown(lasts))
        }))
    }
}

/// One of the runs, and a whole second in it or shortly before it.
fn moment<'a>(dice: &mut SeededRandom, calm: &'a Rehearsal) -> (Millis, &'a Run) {
    let run = &calm.runs[dice.between(0, calm.runs.len() as i64 - 1) as usize];
    let (from, until) = ((run.start - 30 * SECOND).max(0), run.end.map_or(run.start, |(at, _)| at));
    (dice.between(from, until) / SECOND * SECOND, run)
}
