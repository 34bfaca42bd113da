//! The input of a simulation, gathered from files and perhaps a live cluster. Later objects replace earlier ones.

mod assume;
mod durations;
mod inventory;
mod live;
mod names;

use std::collections::BTreeMap;

use serde_json::Value;

use super::agenda::Millis;
use super::faults::Fault;
use super::invent::{self, MAX_NODES};
use super::object::Object;
use super::rehearsal::{self, Rehearsal, TimedEvent};
use super::scenario::{self, Expect, Moment, Nodes, Scenario, Span};
use super::world::{Outside, Rule, Workload, World};
use crate::cluster::Capture;
use crate::facts::{NodeFacts, Text, Timestamp};
use crate::input::{Document, Problem};
use crate::job::Settings;
use crate::plan::{Invalid, Plan};
use crate::policy::{Loader, Manifest, Source};

#[derive(Clone)]
pub struct Setup {
    /// These two override the Scenario's.
    pub start: Option<Timestamp>,
    pub invented_nodes: Option<usize>,
    /// The default start time. It is not used if the Scenario has expectations, which must be repeatable.
    pub now: Timestamp,
    /// Rules for containers. The Scenario's rules override them.
    pub rules: Vec<Rule>,
    pub settings: Settings,
    pub plans: BTreeMap<Text, Plan>,
    pub nodes: BTreeMap<Text, NodeFacts>,
    pub policies: BTreeMap<Text, Source>,
    /// Their hashes, by name.
    pub secrets: BTreeMap<Text, Text>,
    pub outside: Outside,
    /// About the files, for standard error.
    pub warnings: Vec<Problem>,
    notes: Vec<String>,
    live: Option<live::Live>,
    scenario: Option<Document>,
    /// What goes wrong besides what the Scenario says.
    pub(super) fault: Option<Fault>,
}

impl Default for Setup {
    fn default() -> Self {
        // As in the manifests that install usher.
        let settings = Settings::new("system-upgrade-controller", "system-upgrade");
        Self {
            start: None,
            invented_nodes: None,
            now: Self::USUAL_START,
            rules: Vec::new(),
            settings: Settings { active_deadline_seconds: 900, backoff_limit: 99, ..settings },
            plans: BTreeMap::new(),
            nodes: BTreeMap::new(),
            policies: BTreeMap::new(),
            secrets: BTreeMap::new(),
            outside: Outside::default(),
            notes: Vec::new(),
            live: None,
            warnings: Vec::new(),
            scenario: None,
            fault: None,
        }
    }
}

impl Setup {
    /// Monday, 2030-01-07, at 09:00 UTC.
    pub const USUAL_START: Timestamp = Timestamp::constant(1_894_006_800, 0);

    pub fn read(&mut self, documents: &[Document]) -> Result<(), Problem> {
        self.read_capture(documents)?;
        documents.iter().filter(|document| !Capture::is(document)).try_for_each(|document| self.read_one(document))
    }

    /// `progress` is told how many nodes are done, and of how many.
    pub fn play(mut self, loader: &Loader, progress: impl FnMut(u64, u64)) -> Result<Rehearsal, Problem> {
        let document = self.scenario.take();
        let scenario = &mut document.as_ref().map(Document::parse::<Scenario>).transpose()?.unwrap_or_default();
        let locate = |invalid: Invalid| match &document {
            Some(document) => document.error(&invalid.path, &invalid.message),
            None => Problem::about("simulate", &invalid.message),
        };
        let written = document.as_ref().map_or(&Value::Null, |document| &document.value);
        let expect: Option<Expect> = scenario.expect.take();
        let start = match (self.start, scenario.start) {
            (Some(start), _) | (None, Some(Moment::At(start))) => start,
            (None, None) if let Some(live) = &self.live => live.read_at,
            (None, None) if expect.is_some() => Self::USUAL_START,
            (None, None) => self.now,
            (None, Some(Moment::After(_))) => {
                return Err(locate(Invalid::new("start", "give a time, such as 2030-01-07T09:00:00Z")));
            }
        };
        if !(1970..9000).contains(&start.to_zoned(jiff::tz::TimeZone::UTC).year()) {
            return Err(locate(Invalid::new("start", "the start must be in a year from 1970 to 8999")));
        }
        let mut events = timed_events(scenario, written, start).map_err(&locate)?;
        let until = scenario.until.map_or(Ok(0), |until| since_start(until, start, "until")).map_err(&locate)?;
        let workloads =
            self.take_in(scenario).and_then(|workloads| self.check_names(scenario, &events).map(|()| workloads));
        let workloads = workloads.map_err(&locate)?;
        self.assume(&events);
        let (notes, fault, is_forecast) = (std::mem::take(&mut self.notes), self.fault.take(), self.live.is_some());
        self.rules.extend(fault.iter().flat_map(Fault::rules));
        events.extend(fault.iter().flat_map(Fault::events));
        let world = self.into_world(start, workloads, loader);
        names::check_reads(&world, scenario, &events, loader).map_err(&locate)?;
        let mut rehearsal = rehearsal::play(world, events, until, fault.map(|it| it.network), loader, progress);
        rehearsal.is_forecast = is_forecast;
        rehearsal.notes.splice(..0, notes);
        rehearsal.most_harmed = expect.as_ref().and_then(|expect| expect.max_harmed);
        rehearsal.unmet = expect.map(|expect| expect.unmet(&rehearsal));
        Ok(rehearsal)
    }

    fn read_one(&mut self, document: &Document) -> Result<(), Problem> {
        if Scenario::is(document) {
            if let Some(first) = &self.scenario {
                return Err(document.error("kind", format!("{} has a Scenario too; give one at a time", first.file())));
            }
            self.warnings.extend(document.repeated_keys());
            document.parse::<Scenario>()?;
            self.scenario = Some(document.clone());
            return Ok(());
        }
        let name = Text::from(document.name());
        match Object::from_document(document)? {
            Object::Plan(mut plan) => {
                self.warnings.extend(document.plan_warnings());
                if let Some(known) = self.plans.remove(&name).filter(|_| self.live.is_some()) {
                    live::lay_over(&mut plan, known, &self.outside.digests);
                }
                self.plans.insert(name, *plan);
            }
            Object::Node(node) => drop(self.nodes.insert(name, *node)),
            Object::Secret { hash, .. } => drop(self.secrets.insert(name, hash)),
            Object::Policy(source) => drop(self.policies.insert(name, source)),
            Object::Other(_) if document.kind().is_empty() => {
                self.warnings.push(document.warning("", "this has no kind, and is passed over"));
            }
            Object::Other(value) if document.kind() != "ConfigMap" => self.outside.objects.push(value),
            Object::Other(value) => {
                // The ConfigMap that gives the controller its environment.
                let variable = |name: &str| value["data"][name].as_str().map(str::to_owned);
                let settings = self.settings.clone().with_variables(variable);
                self.settings =
                    settings.map_err(|bad| document.error(&format!("data.{}", bad.name), bad.to_string()))?;
                self.outside.objects.push(value);
            }
        }
        Ok(())
    }

    fn take_in(&mut self, scenario: &Scenario) -> Result<Vec<Workload>, Invalid> {
        scenario.controller.apply(&mut self.settings);
        let answers = scenario::answers(&scenario.channels, &scenario.reads)?;
        self.outside.channels.extend(answers.channels);
        self.outside.reads.extend(answers.reads);
        self.rules.extend(each("jobs", &scenario.jobs, |rule| rule.rule())?);

        let (count, groups) = match &scenario.nodes {
            Nodes::Invented(count) => (self.invented_nodes.unwrap_or(*count as usize), &[][..]),
            Nodes::Listed(groups) => (self.invented_nodes.unwrap_or_default(), &groups[..]),
        };
        let too_many = || Invalid::new("nodes", invent::too_many());
        for (at, group) in groups.iter().enumerate() {
            let nodes = group.nodes().map_err(|invalid| invalid.within(&format!("nodes[{at}]")))?;
            self.nodes.extend(nodes.into_iter().map(|node| (node.name.clone(), node)));
            (self.nodes.len() <= MAX_NODES).then_some(()).ok_or_else(too_many)?;
        }
        (count.saturating_add(self.nodes.len()) <= MAX_NODES).then_some(()).ok_or_else(too_many)?;
        let configs = Vec::from_iter(self.policies.values().map(|source| Manifest::of(source).0.config.into()));
        for node in invent::nodes(count, self.plans.values(), &configs) {
            self.nodes.entry(node.name.clone()).or_insert(node);
        }
        let answered = self.outside.channels.values().flatten().map(|version| &**version);
        let version =
            invent::kubelet_version_before(self.plans.values().map(|plan| &*plan.spec.version).chain(answered));
        let unversioned = self.nodes.values_mut().filter(|node| node.kubelet_version.is_empty());
        unversioned.for_each(|node| node.kubelet_version = version.as_str().into());
        each("workloads", &scenario.workloads, |workload| workload.workload())
    }

    fn into_world(self, start: Timestamp, workloads: Vec<Workload>, loader: &Loader) -> World {
        let mut world = World::new(self.settings, start, 0);
        world.rules = self.rules;
        world.edit_outside(|outside| *outside = self.outside);
        self.secrets.into_iter().for_each(|(name, hash)| world.set_secret(&name, Some(hash)));
        self.policies.iter().for_each(|(name, source)| world.set_policy(name, Some(loader.load(source))));
        self.plans.into_values().for_each(|plan| world.apply_plan(plan));
        self.nodes.into_values().for_each(|node| world.add_node(node));
        self.live.into_iter().for_each(|live| live.add_to(&mut world));
        workloads.into_iter().for_each(|workload| world.add_workload(workload));
        world
    }
}

fn timed_events(scenario: &mut Scenario, written: &Value, start: Timestamp) -> Result<Vec<TimedEvent>, Invalid> {
    let timed = |(at, event): (usize, scenario::ScenarioEvent)| {
        let (written, place) = (&written["events"][at], format!("events[{at}]"));
        let at = since_start(event.at, start, "at").map_err(|invalid| invalid.within(&place))?;
        let (plan, node) = (event.plan.clone(), event.node.clone());
        let edits = event.edits(written).map_err(|invalid| invalid.within(&place))?;
        Ok(TimedEvent { at, plan, node, words: format!("scenario: {}", scenario::describe(written)), edits })
    };
    std::mem::take(&mut scenario.events).into_iter().enumerate().map(timed).collect()
}

fn since_start(moment: Moment, start: Timestamp, field: &str) -> Result<Millis, Invalid> {
    let at = match moment {
        Moment::After(span) => span.0,
        Moment::At(time) => time.duration_since(start).as_millis() as Millis,
    };
    let too_far = || Invalid::new(field, format!("give a time within {} after the start, {start}", Span::LONGEST));
    (0..=Span::LONGEST.0).contains(&at).then_some(at).ok_or_else(too_far)
}

fn each<T, U>(field: &str, items: &[T], read: impl Fn(&T) -> Result<U, Invalid>) -> Result<Vec<U>, Invalid> {
    let read = |(at, item)| read(item).map_err(|invalid| invalid.within(&format!("{field}[{at}]")));
    items.iter().enumerate().map(read).collect()
}
