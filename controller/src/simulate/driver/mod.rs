//! Pretend controllers at work on the pretend cluster, one event at a time.

mod caches;
mod controller;
mod surroundings;

use std::sync::Arc;

pub use surroundings::{Breach, Calm, Fate, Leg, Surroundings};

use self::caches::Watch;
use self::controller::{Controller, Event, State};
use super::agenda::{Agenda, Millis};
use super::world::{Actor, Notice, Rejection, World};
use crate::policy::Loaded;
use crate::rollout::{Action, Change, PlanReport};

pub struct Simulation<S> {
    pub world: World,
    /// What passes have decided and stored since this was last emptied.
    pub decisions: Vec<Decision>,
    controllers: Vec<Controller>,
    network: Network<S>,
    standard: Loaded,
}

pub struct Decision {
    pub reports: Vec<PlanReport>,
    pub changes: Vec<Change>,
    pub wake: Option<Millis>,
    /// It wrote nothing and asked for nothing.
    pub at_rest: bool,
}

/// How old the news was on which a pass decided. Tests need it to tell a wrong decision from a late watch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sighting {
    pub at: Millis,
    /// It had heard of all that happened before this.
    pub heard_until: Millis,
    /// What the last pass that had nothing to do had heard. Whatever this pass carries on was decided since.
    pub rested: Millis,
    /// The most by which the news of any pass since then was late.
    pub lateness: Millis,
}

struct Network<S> {
    surroundings: S,
    agenda: Agenda<(Sender, Message)>,
    /// Numbers passes, and tells a controller's lives and watches apart.
    serial: u64,
    /// One for each pass.
    sightings: Vec<Sighting>,
    rested: Millis,
    lateness: Millis,
}

/// A controller, in one of its lives.
#[derive(Clone, Copy)]
struct Sender {
    controller: usize,
    life: u64,
}

/// A request arrives though its sender may have died since.
enum Message {
    /// Without `json` it only reads whether the ledger is still the one expected.
    Store {
        pass: u64,
        expects: Option<u64>,
        json: Option<Arc<str>>,
    },
    Act {
        pass: u64,
        action: Action,
    },
    Local(Event),
    Thaw,
}

impl<S: Surroundings> Simulation<S> {
    pub fn new(world: World, standard: Loaded, surroundings: S) -> Self {
        let network = Network {
            surroundings,
            agenda: Agenda::default(),
            serial: 0,
            sightings: Vec::new(),
            rested: 0,
            lateness: 0,
        };
        Self { world, decisions: Vec::new(), controllers: Vec::new(), network, standard }
    }

    pub fn surroundings(&mut self) -> &mut S {
        &mut self.network.surroundings
    }

    pub fn passes(&self) -> u64 {
        self.network.sightings.len() as u64
    }

    /// Of the pass that the cluster's record names by this number.
    pub fn sighting(&self, pass: u64) -> Sighting {
        self.network.sightings[pass as usize - 1]
    }

    /// Starts a controller after a delay, killing any that had this number. Numbers count from 0, without gaps.
    pub fn restart(&mut self, controller: usize, after: Millis) {
        let sender = Sender { controller, life: self.network.next_serial() };
        let fresh = Controller::new(sender, self.standard.clone());
        match self.controllers.get_mut(controller) {
            Some(old) => *old = fresh,
            None => self.controllers.push(fresh),
        }
        self.network.agenda.add(self.world.now.saturating_add(after), (sender, Message::Local(Event::List)));
    }

    /// It stands still, and then goes on from where it was.
    pub fn freeze(&mut self, controller: usize, lasts: Millis) {
        let controller = &mut self.controllers[controller];
        if controller.frozen.is_none() {
            controller.frozen = Some(Vec::new());
            self.network.agenda.add(self.world.now + lasts, (controller.sender, Message::Thaw));
        }
    }

    /// Sets how far a controller's clock is ahead of the cluster's.
    pub fn set_clock(&mut self, controller: usize, ahead: Millis) {
        self.controllers[controller].set_clock(ahead, &self.world);
    }

    /// When something will next happen by itself.
    pub fn next_time(&mut self) -> Option<Millis> {
        self.broadcast();
        let passes = self.controllers.iter().filter_map(Controller::next_pass);
        let next = passes.chain(self.world.next_time()).chain(self.network.agenda.next_time()).min();
        next.map(|next| next.max(self.world.now))
    }

    /// Plays the next event that is due by `limit`. If there is none, time moves on to `limit`.
    pub fn step(&mut self, limit: Millis) -> bool {
        let Some(now) = self.next_time().filter(|&next| next <= limit) else {
            self.world.now = self.world.now.max(limit);
            return false;
        };
        self.world.now = now;
        let is_due = |at: Option<Millis>| at.is_some_and(|at| at <= now);
        // A pass comes last, so that it sees all that happened at one moment.
        if is_due(self.world.next_time()) {
            self.world.step();
        } else if is_due(self.network.agenda.next_time()) {
            self.network.agenda.pop().into_iter().for_each(|(sender, message)| self.deliver(sender, message));
        } else if let Some(controller) = self.controllers.iter_mut().find(|each| is_due(each.next_pass())) {
            self.decisions.extend(controller.pass(&mut self.world, &mut self.network));
        }
        true
    }

    fn deliver(&mut self, sender: Sender, message: Message) {
        let controller = Some(&mut self.controllers[sender.controller]).filter(|each| each.sender.life == sender.life);
        let (world, network) = (&mut self.world, &mut self.network);
        match (message, controller) {
            (Message::Store { pass, expects, json }, _) => self.store(sender, pass, expects, json),
            (Message::Act { pass, action }, _) => self.act(sender, pass, action),
            (Message::Local(event), Some(Controller { frozen: Some(held), .. })) => held.push(event),
            (Message::Local(event), Some(controller)) => self.decisions.extend(controller.on(event, world, network)),
            (Message::Thaw, Some(controller)) => {
                let held = controller.frozen.take().unwrap_or_default();
                // A timer that ran out meanwhile fires before the watches have caught up.
                if controller.next_pass().is_some_and(|at| at <= world.now) {
                    self.decisions.extend(controller.pass(world, network));
                }
                self.decisions.extend(held.into_iter().filter_map(|event| controller.on(event, world, network)));
            }
            (Message::Local(_) | Message::Thaw, None) => {}
        }
    }

    fn store(&mut self, sender: Sender, pass: u64, expects: Option<u64>, json: Option<Arc<str>>) {
        let fate = self.network.surroundings.fate(None);
        let stored = self.world.ledger.json.is_some().then_some(self.world.ledger.version);
        let holds = stored == expects || self.network.surroundings.breach() == Some(Breach::OverwritesTheLedger);
        if holds && json.is_some() && takes_effect(fate) {
            self.world.store_ledger(Actor::Usher(pass), json);
        }
        let version = (holds && fate == Fate::Answered).then_some(self.world.ledger.version);
        self.reply(sender, fate, Event::Stored(version));
    }

    fn act(&mut self, sender: Sender, pass: u64, mut action: Action) {
        let fate = self.network.surroundings.fate(Some(&action));
        if self.network.surroundings.breach() == Some(Breach::DropsPreconditions) {
            action = self.world.without_preconditions(action);
        }
        let result = takes_effect(fate).then(|| self.world.perform(Actor::Usher(pass), &action));
        let silence = || Err(Rejection::Refused("the API server did not answer".into()));
        let result = result.filter(|_| fate == Fate::Answered).unwrap_or_else(silence);
        self.reply(sender, fate, Event::Acted(action.subject(), result));
    }

    fn reply(&mut self, sender: Sender, fate: Fate, event: Event) {
        match fate {
            Fate::CrashBefore(downtime) | Fate::CrashAfter(downtime) => {
                if self.controllers[sender.controller].sender.life == sender.life {
                    self.restart(sender.controller, downtime);
                }
            }
            _ => self.network.send(self.world.now, Leg::Reply, sender, Message::Local(event)),
        }
    }

    fn broadcast(&mut self) {
        for notice in self.world.take_notices() {
            let watch = Watch::of(&notice);
            for controller in self.controllers.iter_mut().filter(|each| !matches!(each.state, State::Down)) {
                if let Notice::Lease { node, renewed: true } | Notice::Node(node, Some(_)) = &notice
                    && controller.needs.leases.contains(node)
                {
                    self.world.renew_lease(node);
                }
                controller.enqueue(&watch, &notice, self.world.now, &mut self.network);
            }
        }
    }
}

impl<S: Surroundings> Network<S> {
    fn send(&mut self, now: Millis, leg: Leg, sender: Sender, message: Message) {
        self.agenda.add(now + self.surroundings.delay(leg), (sender, message));
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

fn takes_effect(fate: Fate) -> bool {
    !matches!(fate, Fate::Lost | Fate::CrashBefore(_))
}
