use std::time::Duration;

use jiff::SignedDuration;

use super::*;
use crate::facts::Timestamp;
use crate::rollout::{Action, NodePatch};

const POLL: DriverEvent = DriverEvent::Poll { can_pass: true };
const NOTHING: [&str; 0] = [];

struct Host {
    driver: Driver,
    now: Now,
}

impl Host {
    /// It has read version 1 of the ledger, and is in its first pass.
    fn in_a_pass() -> Self {
        let now = Now { steady: Duration::ZERO, wall: Timestamp::UNIX_EPOCH };
        let mut host = Self { driver: Driver::new(now, 0, MAX_IN_FLIGHT), now };
        assert_eq!(host.send(POLL), ["ReadLedger"]);
        assert_eq!(host.send(read("1")), ["Relist"]);
        assert_eq!(host.send(DriverEvent::Poll { can_pass: false }), NOTHING);
        assert_eq!(host.send(POLL), ["RunPass"]);
        host
    }

    fn idle() -> Self {
        let mut host = Self::in_a_pass();
        assert_eq!(host.send(ended(false, 0)), ["Publish", "Watch"]);
        assert_eq!(host.driver.deadlines(), Deadlines::default());
        host
    }

    /// Gives the names of the effects.
    fn send(&mut self, event: DriverEvent) -> Vec<String> {
        let name = |effect: &Effect| format!("{effect:?}").chars().take_while(|c| c.is_alphabetic()).collect();
        self.driver.handle(event, self.now).iter().map(name).collect()
    }

    fn freeze(&mut self, millis: u64) {
        let time = Duration::from_millis(millis);
        self.now = Now { steady: self.now.steady + time, wall: self.now.wall + time };
    }

    fn sleep(&mut self, millis: u64) {
        self.freeze(millis);
        self.send(DriverEvent::Slept(Duration::from_millis(millis)));
    }

    /// Ends the pass with patches of so many nodes, and gives how many are sent.
    fn ask_for(&mut self, nodes: usize) -> usize {
        self.send(ended(false, nodes));
        self.send(replied("1")).iter().filter(|name| *name == "Send").count()
    }
}

fn read(version: &str) -> DriverEvent {
    DriverEvent::LedgerRead(Some(LedgerCopy { version: version.into(), content: Ok(Some(Ledger::default())) }))
}

fn replied(version: &str) -> DriverEvent {
    DriverEvent::LedgerReplied(LedgerReply::Version(version.into()))
}

fn patch(node: usize) -> Action {
    Action::PatchNode(NodePatch { name: node.to_string().into(), ..NodePatch::default() })
}

fn ended(writes: bool, nodes: usize) -> DriverEvent {
    let (ledger, actions) = (writes.then(Ledger::default), (0..nodes).map(patch).collect());
    DriverEvent::PassEnded(Box::new(Outcome { ledger, actions, ..Outcome::default() }))
}

#[test]
fn actions_wait_until_the_ledger_is_written_or_confirmed() {
    for (writes, request, version) in [(true, "WriteLedger", "2"), (false, "ReadLedgerVersion", "1")] {
        let mut host = Host::in_a_pass();
        assert_eq!(host.send(ended(writes, 1)), [request]);
        // The watch may be quicker than the reply.
        host.send(DriverEvent::LedgerSeen(version.into()));
        assert_eq!(host.send(POLL), NOTHING);
        assert_eq!(host.send(replied(version)), ["Publish", "Watch", "Send"]);
        assert_eq!(host.send(POLL), NOTHING);
    }
}

#[test]
fn a_foreign_ledger_drops_the_outcome_and_brings_a_relist() {
    for (writes, reply) in [(true, DriverEvent::LedgerReplied(LedgerReply::Conflict)), (false, replied("7"))] {
        let mut host = Host::in_a_pass();
        host.send(ended(writes, 1));
        assert_eq!(host.send(reply), NOTHING);
        assert_eq!(host.send(POLL), ["ReadLedger"]);
        assert_eq!(host.send(read("7")), ["Relist"]);
    }
}

#[test]
fn a_failed_write_is_followed_by_reads_with_growing_pauses_and_no_relist_if_it_had_no_effect() {
    let mut host = Host::in_a_pass();
    host.send(ended(true, 1));
    assert_eq!(host.send(DriverEvent::LedgerReplied(LedgerReply::Failed)), NOTHING);
    let mut pauses = Vec::new();
    for _ in 0..20 {
        assert_eq!(host.send(POLL), NOTHING);
        pauses.push((host.driver.deadlines().work.unwrap() - host.now.steady).as_millis());
        host.sleep(8_001);
        assert_eq!(host.send(POLL), ["ReadLedger"]);
        host.send(DriverEvent::LedgerRead(None));
    }
    assert!((50..=100).contains(&pauses[0]) && (4_000..=8_000).contains(&pauses[19]), "{pauses:?}");
    host.sleep(8_001);
    host.send(POLL);
    assert_eq!(host.send(read("1")), NOTHING);
    assert_eq!(host.send(POLL), ["RunPass"]);
}

#[test]
fn a_freeze_or_a_clock_jump_brings_a_relist_and_a_sleep_does_not() {
    let mut host = Host::idle();
    host.sleep(60_000);
    host.freeze(1_000);
    assert_eq!(host.send(POLL), NOTHING);
    host.freeze(9_000);
    assert_eq!(host.send(POLL), ["Relist"]);
    for jump in [60, -60] {
        host.now.wall += SignedDuration::from_secs(jump);
        assert_eq!(host.send(POLL), ["Relist"]);
    }
}

#[test]
fn nothing_is_sent_after_a_freeze_between_the_pass_and_the_commit() {
    let mut host = Host::in_a_pass();
    host.send(ended(true, 1));
    host.freeze(9_000);
    assert_eq!(host.send(replied("2")), ["Publish"]);
    assert_eq!(host.send(POLL), ["Relist"]);
}

#[test]
fn a_long_pass_is_no_freeze_and_is_followed_by_a_pause() {
    let mut host = Host::in_a_pass();
    host.freeze(10_000);
    assert_eq!(host.send(ended(false, 0)), ["Publish", "Watch"]);
    host.send(DriverEvent::FactsChanged);
    assert_eq!(host.driver.deadlines().work, Some(Duration::from_secs(15)));
}

#[test]
fn a_routine_step_of_a_job_waits_unless_a_job_is_being_withdrawn() {
    for (withdraws, millis) in [(false, 500), (true, 0)] {
        let mut host = Host::in_a_pass();
        host.send(DriverEvent::PassEnded(Box::new(Outcome { withdraws, ..Outcome::default() })));
        host.send(DriverEvent::JobProgressed);
        assert_eq!(host.driver.deadlines().work, Some(Duration::from_millis(millis)));
    }
}

#[test]
fn actions_beyond_the_cap_follow_when_half_are_answered_and_none_is_repeated_too_soon() {
    let mut host = Host::in_a_pass();
    assert_eq!(host.ask_for(MAX_IN_FLIGHT + 3), MAX_IN_FLIGHT);
    for node in 0..MAX_IN_FLIGHT / 2 {
        assert_eq!(host.send(POLL), NOTHING);
        host.send(DriverEvent::ActionAnswered(Box::new(patch(node)), RequestResult::Done));
    }
    assert_eq!(host.send(POLL), ["RunPass"]);
    assert_eq!(host.ask_for(MAX_IN_FLIGHT + 3), 3);

    host.sleep(5_000);
    assert_eq!(host.send(POLL), ["RunPass"]);
    assert_eq!(host.ask_for(2), 2);
}

#[test]
fn a_heartbeat_brings_a_pass_only_after_a_conflict_on_that_node() {
    let mut host = Host::in_a_pass();
    host.ask_for(1);
    host.send(DriverEvent::ActionAnswered(Box::new(patch(0)), RequestResult::Conflict));
    assert_eq!(host.send(POLL), ["RunPass"]);
    assert_eq!(host.ask_for(1), 0);
    for (node, effects) in [("1", &[][..]), ("0", &["RunPass"])] {
        host.send(DriverEvent::NodeUpdated(node.into()));
        assert_eq!(host.send(POLL), effects);
    }
}
