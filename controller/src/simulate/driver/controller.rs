//! One pretend controller. It keeps the contract that [`crate::rollout`] states for a driver.

use std::collections::{BTreeMap, VecDeque};

use super::caches::{Caches, Watch};
use super::{Breach, Decision, Leg, Message, Network, Sender, Sighting, Surroundings};
use crate::facts::{Refusal, Subject, Timestamp};
use crate::policy::Loaded;
use crate::rollout::{Action, Input, Ledger, Needs, NodeIndex, Outcome};
use crate::simulate::agenda::{Millis, SECOND};
use crate::simulate::world::{Notice, Rejection, World};

/// Were it nothing, two controllers that have seen different things could keep time from passing.
const LISTING_TAKES: Millis = 10;

pub struct Controller {
    pub sender: Sender,
    pub state: State,
    /// While it is frozen, what it has yet to hear.
    pub frozen: Option<Vec<Event>>,
    pub needs: Needs,
    caches: Caches,
    node_index: NodeIndex,
    watches: BTreeMap<Watch, Stream>,
    /// An error is why it cannot be read.
    ledger: Result<Option<Ledger>, String>,
    ledger_version: u64,
    newest_ledger_version: u64,
    clock_ahead: Millis,
    pass_due: Option<Millis>,
    /// A precondition failed. The cause may be a heartbeat, which is no news.
    conflicted: bool,
}

pub enum State {
    Down,
    Listing,
    Idle,
    /// With the pass's number.
    Storing(u64, Box<Outcome>),
}

pub enum Event {
    /// Reads the ledger, and then lists everything.
    List,
    Notice {
        stream: u64,
        notice: Notice,
    },
    /// The ledger's version, unless the write conflicted or its result is unknown.
    Stored(Option<u64>),
    Acted(Subject, Result<(), Rejection>),
}

#[derive(Default)]
struct Stream {
    id: u64,
    last_delivery: Millis,
    /// When each notice was sent that has yet to be heard.
    unheard: VecDeque<Millis>,
    /// How late the last renewal of a Lease came. The controller takes it to be that much newer than it is.
    renewal_was_late: Millis,
}

impl Stream {
    fn new(id: u64) -> Self {
        Self { id, ..Self::default() }
    }

    fn heard_until(&self, now: Millis) -> Millis {
        self.unheard.front().copied().unwrap_or(now).min(now - self.renewal_was_late)
    }
}

impl Controller {
    pub fn new(sender: Sender, standard: Loaded) -> Self {
        Self {
            sender,
            state: State::Down,
            frozen: None,
            needs: Needs::default(),
            caches: Caches::new(standard),
            node_index: NodeIndex::default(),
            watches: BTreeMap::new(),
            ledger: Ok(None),
            ledger_version: 0,
            newest_ledger_version: 0,
            clock_ahead: 0,
            pass_due: None,
            conflicted: false,
        }
    }

    pub fn next_pass(&self) -> Option<Millis> {
        self.pass_due.filter(|_| matches!(self.state, State::Idle) && self.frozen.is_none())
    }

    pub fn set_clock(&mut self, ahead: Millis, world: &World) {
        self.clock_ahead = ahead;
        let now = self.clock(world);
        self.caches.facts_mut().nodes.lose_sight(now);
        self.pass_by(world.now);
    }

    pub fn enqueue(&mut self, watch: &Watch, notice: &Notice, now: Millis, network: &mut Network<impl Surroundings>) {
        let Some(stream) = self.watches.get_mut(watch) else { return };
        stream.last_delivery = stream.last_delivery.max(now + network.surroundings.delay(Leg::Watch));
        stream.unheard.push_back(now);
        let event = Event::Notice { stream: stream.id, notice: notice.clone() };
        network.agenda.add(stream.last_delivery, (self.sender, Message::Local(event)));
    }

    pub fn on(
        &mut self,
        event: Event,
        world: &mut World,
        network: &mut Network<impl Surroundings>,
    ) -> Option<Decision> {
        match event {
            Event::List => self.list(world, network),
            Event::Notice { stream, notice } => self.hear(stream, notice, world),
            Event::Stored(Some(version)) => return self.carry_out(version, world, network),
            Event::Stored(None) => self.start_over(world, network),
            Event::Acted(subject, result) => self.note(subject, result, world),
        }
        None
    }

    pub fn pass(&mut self, world: &mut World, network: &mut Network<impl Surroundings>) -> Option<Decision> {
        if self.newest_ledger_version > self.ledger_version {
            self.start_over(world, network);
            return None;
        }
        let heard_until = self.watches.values().map(|stream| stream.heard_until(world.now)).min().unwrap_or(world.now);
        network.lateness = network.lateness.max(world.now - heard_until);
        let (rested, lateness) = (network.rested.min(heard_until), network.lateness);
        network.sightings.push(Sighting { at: world.now, heard_until, rested, lateness });
        let (number, now) = (network.sightings.len() as u64, self.clock(world));
        self.caches.facts_mut().forget_old(now);
        let input = Input {
            facts: &self.caches.facts,
            ledger: self.ledger.as_ref().ok().and_then(Option::as_ref),
            settings: &world.settings,
            now,
            standstill: self.ledger.as_ref().err().map(String::as_str),
            focus: None,
        };
        let mut outcome = network.surroundings.pass(number, input, &mut self.caches.policies, &mut self.node_index);
        self.pass_due = outcome.wake.map(|wake| world.millis_at(wake) - self.clock_ahead);
        self.watch(std::mem::take(&mut outcome.needs), world, network);

        let at_rest = outcome.ledger.is_none() && outcome.actions.is_empty();
        // A request that was turned down is still to be made.
        if at_rest && self.caches.facts.refusals.is_empty() {
            (network.rested, network.lateness) = (network.rested.max(heard_until), 0);
        }
        if !at_rest {
            if network.surroundings.breach() == Some(Breach::ActsBeforeStoring) {
                self.send_actions(number, std::mem::take(&mut outcome.actions), world, network);
            }
            let expects = matches!(self.ledger, Ok(Some(_))).then_some(self.ledger_version);
            let json = outcome.ledger.as_ref().map(|ledger| ledger.encode().into());
            network.send(world.now, Leg::Request, self.sender, Message::Store { pass: number, expects, json });
        }
        self.state = State::Storing(number, Box::new(outcome));
        if at_rest { self.carry_out(self.ledger_version, world, network) } else { None }
    }

    fn carry_out(&mut self, version: u64, world: &World, network: &mut Network<impl Surroundings>) -> Option<Decision> {
        let State::Storing(number, outcome) = std::mem::replace(&mut self.state, State::Idle) else { return None };
        let Outcome { ledger, actions, reports, changes, again, wake, .. } = *outcome;
        let at_rest = ledger.is_none() && actions.is_empty() && !again;
        if ledger.is_some() {
            (self.ledger, self.ledger_version) = (Ok(ledger), version);
        }
        self.send_actions(number, actions, world, network);
        if again || self.newest_ledger_version > self.ledger_version {
            self.pass_by(world.now);
        }
        Some(Decision { reports, changes, wake: wake.map(|wake| world.millis_at(wake) - self.clock_ahead), at_rest })
    }

    fn send_actions(&self, pass: u64, actions: Vec<Action>, world: &World, network: &mut Network<impl Surroundings>) {
        for action in actions {
            network.send(world.now, Leg::Request, self.sender, Message::Act { pass, action });
        }
    }

    fn start_over(&mut self, world: &World, network: &mut Network<impl Surroundings>) {
        self.state = State::Listing;
        network.send(world.now + LISTING_TAKES, Leg::Request, self.sender, Message::Local(Event::List));
    }

    fn list(&mut self, world: &World, network: &mut Network<impl Surroundings>) {
        let is_first = matches!(self.state, State::Down);
        // Its own write may have failed without effect: what it has is then still no older than the ledger.
        let is_foreign = self.ledger_version != world.ledger.version;
        if is_first || is_foreign {
            let stored = world.ledger.json.as_deref().map(Ledger::decode).transpose();
            (self.ledger, self.ledger_version) = (stored.map_err(|error| error.to_string()), world.ledger.version);
        }
        if is_first || (is_foreign && network.surroundings.breach() != Some(Breach::SkipsTheRelist)) {
            self.caches.relist(world, self.clock(world));
            self.needs = Needs::default();
            self.watches = Watch::STANDING.map(|watch| (watch, Stream::new(network.next_serial()))).into();
        }
        self.state = State::Idle;
        self.pass_by(world.now);
    }

    fn watch(&mut self, needs: Needs, world: &mut World, network: &mut Network<impl Surroundings>) {
        for watch in Watch::beyond(&self.needs, &needs) {
            self.watches.remove(&watch);
            self.caches.forget(&watch);
        }
        for watch in Watch::beyond(&needs, &self.needs) {
            self.watches.insert(watch.clone(), Stream::new(network.next_serial()));
            watch.first_notice(world).inspect(|notice| self.enqueue(&watch, notice, world.now, network));
            if let Watch::Lease(node) = &watch {
                world.renew_lease(node);
            }
        }
        self.needs = needs;
    }

    fn hear(&mut self, stream: u64, notice: Notice, world: &World) {
        let Some(stream) = self.watches.get_mut(&Watch::of(&notice)).filter(|current| current.id == stream) else {
            return;
        };
        if let (Some(sent), Notice::Lease { renewed: true, .. }) = (stream.unheard.pop_front(), &notice) {
            stream.renewal_was_late = world.now - sent;
        }
        let is_news = match notice {
            Notice::Ledger(version) => {
                self.newest_ledger_version = version;
                version > self.ledger_version && matches!(self.state, State::Idle)
            }
            notice => self.caches.take(notice, self.clock(world)),
        };
        if is_news || std::mem::take(&mut self.conflicted) {
            self.pass_by(world.now);
        }
    }

    fn note(&mut self, subject: Subject, result: Result<(), Rejection>, world: &World) {
        let at = self.clock(world);
        let facts = self.caches.facts_mut();
        match result {
            Ok(()) => {
                let was_refused = facts.refusals.remove(&subject).is_some();
                match subject {
                    Subject::Trial(job) => drop(facts.trials.insert(job, at)),
                    _ if was_refused => {}
                    _ => return,
                }
            }
            Err(Rejection::Refused(cause)) => drop(facts.refusals.insert(subject, Refusal { at, cause })),
            Err(Rejection::Conflict) => {
                // Asking again before the watches have caught up would only conflict again.
                self.conflicted = true;
                let caught_up = self.watches.values().map(|stream| stream.last_delivery).max().unwrap_or_default();
                return self.pass_by(caught_up.max(world.now + SECOND));
            }
        }
        self.pass_by(world.now);
    }

    fn pass_by(&mut self, at: Millis) {
        self.pass_due = Some(self.pass_due.map_or(at, |due| due.min(at)));
    }

    fn clock(&self, world: &World) -> Timestamp {
        world.time_at(world.now + self.clock_ahead)
    }
}
