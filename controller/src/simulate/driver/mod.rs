//! Runs simulated controllers on the simulated cluster, one event at a time, over a network that may have faults.

mod caches;
mod controller;
mod surroundings;
mod unreliable;

pub use surroundings::{Calm, Leg, PlantedBug, RequestFault, Surroundings};
pub use unreliable::Unreliable;

use self::caches::Watch;
use self::controller::{Controller, Delivery};
use super::agenda::{Agenda, Millis};
use super::world::{Actor, Notice, Rejection, World};
use crate::driver::{LedgerReply, RequestResult};
use crate::facts::Text;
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

/// How stale the facts of a pass were. Tests need it to tell a wrong decision from a late watch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sighting {
    pub at: Millis,
    /// The watches had delivered all that happened before this.
    pub heard_until: Millis,
    /// `heard_until` of the last pass that had nothing to do. Any work that this pass continues was decided since.
    pub rested: Millis,
    /// The longest delay of a watch in any pass since then.
    pub lateness: Millis,
}

struct Network<S> {
    surroundings: S,
    agenda: Agenda<(Sender, Message)>,
    /// Tells apart the restarts of a controller, and those of a watch.
    serial: u64,
    /// One for each pass.
    sightings: Vec<Sighting>,
    rested: Millis,
    lateness: Millis,
}

/// A controller, from one start to its next crash.
#[derive(Clone, Copy)]
struct Sender {
    controller: usize,
    life: u64,
}

/// A request arrives even if its sender has crashed since.
enum Message {
    WriteLedger { pass: u64, expected: Text, json: String },
    ReadLedgerVersion,
    Act { pass: u64, action: Action },
    ToController(Delivery),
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
        let fresh =
            Controller::new(sender, self.standard.clone(), &self.world, self.network.surroundings.max_in_flight());
        match self.controllers.get_mut(controller) {
            Some(old) => *old = fresh,
            None => self.controllers.push(fresh),
        }
        self.network.agenda.add(self.world.now.saturating_add(after), (sender, Message::ToController(Delivery::Start)));
    }

    /// It stands still, and then goes on from where it was.
    pub fn freeze(&mut self, controller: usize, lasts: Millis) {
        let controller = &mut self.controllers[controller];
        if controller.frozen.is_none() {
            controller.freeze(&self.world);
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
        let rechecks = self.network.surroundings.max_idle_rechecks();
        let polls = self.controllers.iter().filter_map(|each| each.next_poll(rechecks));
        let next = polls.chain(self.world.next_time()).chain(self.network.agenda.next_time()).min();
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
        let rechecks = self.network.surroundings.max_idle_rechecks();
        // A pass comes last, so that it sees all that happened at one moment.
        if is_due(self.world.next_time()) {
            self.world.step();
        } else if is_due(self.network.agenda.next_time()) {
            self.network.agenda.pop().into_iter().for_each(|(sender, message)| self.deliver(sender, message));
        } else if let Some(controller) = self.controllers.iter_mut().find(|each| is_due(each.next_poll(rechecks))) {
            self.decisions.extend(controller.poll(&mut self.world, &mut self.network));
        }
        true
    }

    fn deliver(&mut self, sender: Sender, message: Message) {
        let controller = Some(&mut self.controllers[sender.controller]).filter(|each| each.sender.life == sender.life);
        let (world, network) = (&mut self.world, &mut self.network);
        match (message, controller) {
            (Message::WriteLedger { pass, expected, json }, _) => self.write_ledger(sender, pass, &expected, json),
            (Message::ReadLedgerVersion, _) => {
                let fault = network.surroundings.request_fault();
                let version = LedgerReply::Version(world.ledger.resource_version());
                self.reply_about_ledger(sender, fault, version);
            }
            (Message::Act { pass, action }, _) => self.act(sender, pass, action),
            (Message::ToController(delivery), Some(controller)) => {
                self.decisions.extend(controller.receive(delivery, world, network));
            }
            (Message::Thaw, Some(controller)) => self.decisions.extend(controller.thaw(world, network)),
            (Message::ToController(_) | Message::Thaw, None) => {}
        }
    }

    fn write_ledger(&mut self, sender: Sender, pass: u64, expected: &Text, json: String) {
        let fault = self.network.surroundings.request_fault();
        if self.world.ledger.resource_version() != *expected && !self.network.has_bug(PlantedBug::OverwritesTheLedger) {
            return self.reply_about_ledger(sender, fault, LedgerReply::Conflict);
        }
        if takes_effect(fault) {
            self.world.store_ledger(Actor::Usher(pass), Some(json.into()));
        }
        self.reply_about_ledger(sender, fault, LedgerReply::Version(self.world.ledger.resource_version()));
    }

    fn act(&mut self, sender: Sender, pass: u64, action: Action) {
        let fault = self.network.surroundings.request_fault();
        let mut request = action.clone();
        if self.network.has_bug(PlantedBug::DropsPreconditions) {
            request = self.world.without_preconditions(request);
        }
        let performed = takes_effect(fault).then(|| self.world.perform(Actor::Usher(pass), &request));
        let result = match performed.filter(|_| fault.is_none()) {
            Some(Ok(())) => RequestResult::Done,
            Some(Err(Rejection::Conflict)) => RequestResult::Conflict,
            Some(Err(Rejection::Refused(cause))) => RequestResult::Refused(cause.to_string()),
            None => RequestResult::Refused("the API server did not answer".to_owned()),
        };
        self.reply(sender, fault, Delivery::ActionResult(Box::new(action), result));
    }

    fn reply_about_ledger(&mut self, sender: Sender, fault: Option<RequestFault>, reply: LedgerReply) {
        self.reply(sender, fault, Delivery::LedgerReply(if fault.is_none() { reply } else { LedgerReply::Failed }));
    }

    fn reply(&mut self, sender: Sender, fault: Option<RequestFault>, delivery: Delivery) {
        match fault {
            Some(RequestFault::CrashBefore(downtime) | RequestFault::CrashAfter(downtime)) => {
                if self.controllers[sender.controller].sender.life == sender.life {
                    self.restart(sender.controller, downtime);
                }
            }
            _ => self.network.send(self.world.now, Leg::Reply, sender, Message::ToController(delivery)),
        }
    }

    fn broadcast(&mut self) {
        for notice in self.world.take_notices() {
            let watch = Watch::of(&notice);
            for controller in self.controllers.iter_mut().filter(|each| each.is_up) {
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

    fn has_bug(&self, bug: PlantedBug) -> bool {
        self.surroundings.planted_bug() == Some(bug)
    }

    /// Records how stale the facts of a pass are, and gives the pass's number.
    fn begin_pass(&mut self, now: Millis, heard_until: Millis) -> u64 {
        self.lateness = self.lateness.max(now - heard_until);
        let (rested, lateness) = (self.rested.min(heard_until), self.lateness);
        self.sightings.push(Sighting { at: now, heard_until, rested, lateness });
        self.sightings.len() as u64
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

fn takes_effect(fault: Option<RequestFault>) -> bool {
    !matches!(fault, Some(RequestFault::Lost | RequestFault::CrashBefore(_)))
}
