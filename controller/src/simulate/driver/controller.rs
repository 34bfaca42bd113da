//! One simulated controller: the simulated I/O around the real [`Driver`].

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::caches::{Caches, Watch};
use super::{Decision, Leg, Message, Network, PlantedBug, Sender, Surroundings};
use crate::driver::{Deadlines, Driver, DriverEvent, Effect, LedgerCopy, LedgerReply, Now, RelistCause, RequestResult};
use crate::policy::Loaded;
use crate::rollout::{Action, Input, Ledger, Needs, NodeIndex, Outcome};
use crate::simulate::agenda::Millis;
use crate::simulate::world::{Notice, World};

/// If it took no time, two controllers that overwrite each other's ledger could keep time from passing.
const LEDGER_READ_TAKES: Millis = 10;

pub struct Controller {
    pub sender: Sender,
    pub is_up: bool,
    /// While it is frozen, what it has yet to receive.
    pub frozen: Option<Vec<Delivery>>,
    pub needs: Needs,
    driver: Driver,
    caches: Caches,
    node_index: NodeIndex,
    watches: BTreeMap<Watch, Stream>,
    clock_ahead: Millis,
    /// The time from this until the next event is sleep, and not a freeze.
    asleep_since: Millis,
    idle_rechecks: u32,
    last_pass: LastPass,
}

/// What reaches a controller from outside.
pub enum Delivery {
    Start,
    Notice {
        stream: u64,
        notice: Notice,
    },
    /// Its read of the ledger is served, with the ledger as it is now.
    LedgerRead,
    LedgerReply(LedgerReply),
    ActionResult(Box<Action>, RequestResult),
}

#[derive(Clone, Copy, Default)]
struct LastPass {
    number: u64,
    wake: Option<Millis>,
    at_rest: bool,
}

/// The connection of one watch.
#[derive(Default)]
struct Stream {
    id: u64,
    last_delivery: Millis,
    /// When each notice was sent that has yet to arrive.
    undelivered: VecDeque<Millis>,
    /// How late the last renewal of a Lease came. The controller takes it to be that much newer than it is.
    renewal_was_late: Millis,
}

impl Stream {
    fn new(id: u64) -> Self {
        Self { id, ..Self::default() }
    }

    fn heard_until(&self, now: Millis) -> Millis {
        self.undelivered.front().copied().unwrap_or(now).min(now - self.renewal_was_late)
    }
}

impl Controller {
    pub fn new(sender: Sender, standard: Loaded, world: &World, max_in_flight: usize) -> Self {
        Self {
            sender,
            is_up: false,
            frozen: None,
            needs: Needs::default(),
            driver: Driver::new(clocks(world, 0), sender.life, max_in_flight),
            caches: Caches::new(standard),
            node_index: NodeIndex::default(),
            watches: BTreeMap::new(),
            clock_ahead: 0,
            asleep_since: world.now,
            idle_rechecks: 0,
            last_pass: LastPass::default(),
        }
    }

    /// See [`Surroundings::max_idle_rechecks`].
    pub fn next_poll(&self, max_idle_rechecks: u32) -> Option<Millis> {
        let Deadlines { work, recheck } = self.driver.deadlines();
        let recheck = recheck.filter(|_| self.idle_rechecks < max_idle_rechecks);
        Deadlines { work, recheck }.earliest().filter(|_| self.is_up && self.frozen.is_none()).map(millis)
    }

    pub fn poll(&mut self, world: &mut World, network: &mut Network<impl Surroundings>) -> Option<Decision> {
        let has_work = self.driver.deadlines().work.is_some_and(|at| millis(at) <= world.now);
        self.idle_rechecks = if has_work { 0 } else { self.idle_rechecks + 1 };
        self.handle([DriverEvent::Poll { can_pass: true }], world, network)
    }

    pub fn set_clock(&mut self, ahead: Millis, world: &World) {
        self.clock_ahead = ahead;
        if self.frozen.is_none() {
            self.wake_up(world);
        }
    }

    pub fn freeze(&mut self, world: &World) {
        self.wake_up(world);
        self.frozen = Some(Vec::new());
    }

    pub fn thaw(&mut self, world: &mut World, network: &mut Network<impl Surroundings>) -> Vec<Decision> {
        let held = self.frozen.take().unwrap_or_default();
        self.asleep_since = world.now;
        // The loop's timer fires before the watches have caught up.
        let first = if self.is_up { self.poll(world, network) } else { None };
        first.into_iter().chain(held.into_iter().filter_map(|held| self.receive(held, world, network))).collect()
    }

    pub fn enqueue(&mut self, watch: &Watch, notice: &Notice, now: Millis, network: &mut Network<impl Surroundings>) {
        let Some(stream) = self.watches.get_mut(watch) else { return };
        stream.last_delivery = stream.last_delivery.max(now + network.surroundings.delay(Leg::Watch));
        stream.undelivered.push_back(now);
        let delivery = Delivery::Notice { stream: stream.id, notice: notice.clone() };
        network.agenda.add(stream.last_delivery, (self.sender, Message::ToController(delivery)));
    }

    pub fn receive(
        &mut self,
        delivery: Delivery,
        world: &mut World,
        network: &mut Network<impl Surroundings>,
    ) -> Option<Decision> {
        if let Some(held) = &mut self.frozen {
            held.push(delivery);
            return None;
        }
        let events = match delivery {
            Delivery::Start => {
                self.is_up = true;
                return self.poll(world, network);
            }
            Delivery::Notice { stream, notice } => self.take_notice(stream, notice, world),
            Delivery::LedgerRead => vec![read_ledger(world)],
            Delivery::LedgerReply(reply) => vec![DriverEvent::LedgerReplied(reply)],
            Delivery::ActionResult(action, result) => {
                let changed = result.record(&action, self.caches.facts_mut(), clocks(world, self.clock_ahead).wall);
                let answer = DriverEvent::ActionAnswered(action, result);
                [answer].into_iter().chain(changed.then_some(DriverEvent::FactsChanged)).collect()
            }
        };
        self.handle(events, world, network)
    }

    /// Stands in for the live loop's ticks, which would be most of a simulation's work.
    fn wake_up(&mut self, world: &World) {
        let slept = duration(world.now - std::mem::replace(&mut self.asleep_since, world.now));
        self.driver.handle(DriverEvent::Slept(slept), clocks(world, self.clock_ahead));
    }

    /// Sends the driver these events, and then the answers that its effects have at once.
    fn handle(
        &mut self,
        events: impl IntoIterator<Item = DriverEvent>,
        world: &mut World,
        network: &mut Network<impl Surroundings>,
    ) -> Option<Decision> {
        self.wake_up(world);
        let (mut events, mut decision) = (VecDeque::from_iter(events), None);
        while let Some(event) = events.pop_front() {
            for effect in self.driver.handle(event, clocks(world, self.clock_ahead)) {
                let LastPass { number: pass, wake, at_rest } = self.last_pass;
                let (sender, now) = (self.sender, world.now);
                let mut request = |after, message| network.send(now + after, Leg::Request, sender, message);
                match effect {
                    // A controller is ready as soon as it starts.
                    Effect::ReadLedger if self.watches.is_empty() => events.push_back(read_ledger(world)),
                    Effect::ReadLedger => request(LEDGER_READ_TAKES, Message::ToController(Delivery::LedgerRead)),
                    Effect::WriteLedger { expected, json } => request(0, Message::WriteLedger { pass, expected, json }),
                    Effect::ReadLedgerVersion => request(0, Message::ReadLedgerVersion),
                    Effect::Send(action) => request(0, Message::Act { pass, action }),
                    Effect::Relist(cause) => events.extend(self.relist(cause, world, network)),
                    Effect::RunPass => events.push_back(DriverEvent::PassEnded(Box::new(self.pass(world, network)))),
                    // A simulated watch may be late, but never dies in silence.
                    Effect::CheckWatches => events.push_back(DriverEvent::WatchesChecked { reopened: false }),
                    Effect::Watch(needs) => self.watch(needs, world, network),
                    Effect::Publish { reports, changes, .. } => {
                        decision = Some(Decision { reports, changes, wake, at_rest });
                    }
                }
            }
        }
        decision
    }

    fn pass(&mut self, world: &World, network: &mut Network<impl Surroundings>) -> Outcome {
        let heard_until = self.watches.values().map(|stream| stream.heard_until(world.now)).min().unwrap_or(world.now);
        let (number, now) = (network.begin_pass(world.now, heard_until), clocks(world, self.clock_ahead).wall);
        self.caches.facts_mut().forget_old(now);
        let (facts, ledger) = (&self.caches.facts, self.driver.ledger().and_then(Result::ok).flatten());
        let input = Input { facts, ledger, settings: &world.settings, now, standstill: None, focus: None };
        let mut outcome = network.surroundings.pass(number, input, &mut self.caches.policies, &mut self.node_index);

        let does_nothing = outcome.ledger.is_none() && outcome.actions.is_empty();
        // A request that was refused is still to be made.
        if does_nothing && self.caches.facts.refusals.is_empty() {
            (network.rested, network.lateness) = (network.rested.max(heard_until), 0);
        }
        let wake = outcome.wake.map(|wake| world.millis_at(wake) - self.clock_ahead);
        self.last_pass = LastPass { number, wake, at_rest: does_nothing && !outcome.again };
        if network.has_bug(PlantedBug::ActsBeforeStoring) {
            for action in std::mem::take(&mut outcome.actions) {
                network.send(world.now, Leg::Request, self.sender, Message::Act { pass: number, action });
            }
        }
        outcome
    }

    /// Gives what the list of the ledger shows.
    fn relist(
        &mut self,
        cause: RelistCause,
        world: &World,
        network: &mut Network<impl Surroundings>,
    ) -> Option<DriverEvent> {
        if cause != RelistCause::Start && network.has_bug(PlantedBug::SkipsTheRelist) {
            return None;
        }
        self.caches.relist(world, clocks(world, self.clock_ahead).wall);
        self.needs = Needs::default();
        self.watches = Watch::ALWAYS.map(|watch| (watch, Stream::new(network.next_serial()))).into();
        Some(DriverEvent::LedgerSeen(world.ledger.resource_version()))
    }

    fn watch(&mut self, needs: Needs, world: &mut World, network: &mut Network<impl Surroundings>) {
        for watch in Watch::difference(&self.needs, &needs) {
            self.watches.remove(&watch);
            self.caches.forget(&watch);
        }
        for watch in Watch::difference(&needs, &self.needs) {
            self.watches.insert(watch.clone(), Stream::new(network.next_serial()));
            watch.first_notice(world).inspect(|notice| self.enqueue(&watch, notice, world.now, network));
            if let Watch::Lease(node) = &watch {
                world.renew_lease(node);
            }
        }
        if self.caches.request(&needs.requests) {
            self.enqueue(&Watch::Outside, &Notice::Outside(world.outside.clone()), world.now, network);
        }
        self.needs = needs;
    }

    /// A notice from a watch that has since been stopped is dropped.
    fn take_notice(&mut self, stream: u64, notice: Notice, world: &World) -> Vec<DriverEvent> {
        let Some(stream) = self.watches.get_mut(&Watch::of(&notice)).filter(|current| current.id == stream) else {
            return Vec::new();
        };
        if let (Some(sent), Notice::Lease { renewed: true, .. }) = (stream.undelivered.pop_front(), &notice) {
            stream.renewal_was_late = world.now - sent;
        }
        self.caches.take(notice, clocks(world, self.clock_ahead).wall)
    }
}

fn read_ledger(world: &World) -> DriverEvent {
    let content = world.ledger.json.as_deref().map(Ledger::decode).transpose();
    DriverEvent::LedgerRead(Some(LedgerCopy { version: world.ledger.resource_version(), content }))
}

fn clocks(world: &World, ahead: Millis) -> Now {
    Now { steady: duration(world.now), wall: world.time_at(world.now + ahead) }
}

fn duration(time: Millis) -> Duration {
    Duration::from_millis(time.max(0).unsigned_abs())
}

/// Rounded up, so that a timer never fires early.
fn millis(time: Duration) -> Millis {
    time.as_nanos().div_ceil(1_000_000) as Millis
}
