//! A full ledger admits no more and loses nothing.

use serde_json::json;
use usher::rollout::{Cause, Ledger, MAX_LEDGER_BYTES, MAX_SLOTS, Problem, WaitSource};

use crate::harness::Harness;

fn slots_in(fleet: &Harness, phase: &str) -> usize {
    fleet.slots().iter().filter(|slot| slot["phase"] == phase).count()
}

fn says_it_is_full(fleet: &Harness) -> bool {
    fleet.reports[0].waits.iter().any(|wait| wait.source == WaitSource::Core(Cause::Ledger))
}

#[test]
fn it_holds_five_hundred_slots_and_takes_more_as_they_end() {
    let mut fleet = crate::fleet(MAX_SLOTS + 20, &[]);
    fleet.put_plan("os", json!({"concurrency": 10_000}));
    fleet.run_for(1);
    assert_eq!(slots_in(&fleet, "upgrading"), MAX_SLOTS);
    assert!(says_it_is_full(&fleet));

    while fleet.end_containers(usize::MAX, None) > 0 {
        fleet.run_for(crate::RELEASE_SECONDS);
    }
    assert!(fleet.reports[0].complete);
    assert_eq!(fleet.world().jobs.len(), MAX_SLOTS + 20);
}

#[test]
fn with_the_longest_names_it_takes_fewer_and_all_of_them_can_still_fail() {
    let mut fleet = crate::fleet(0, &[]);
    (0..MAX_SLOTS).for_each(|number| fleet.add_node(number, &format!("{number:0253}")));
    let script = json!({"image": "example/upgrade", "args": ["x".repeat(200_000)]});
    fleet.put_plan(&"p".repeat(253), json!({"concurrency": 10_000, "upgrade": script}));
    fleet.run_for(1);
    let admitted = slots_in(&fleet, "upgrading");
    assert!((300..MAX_SLOTS).contains(&admitted) && says_it_is_full(&fleet), "{admitted} slots");

    fleet.end_containers(usize::MAX, Some(&"\"\\".repeat(500)));
    fleet.run_for(1);
    assert_eq!(slots_in(&fleet, "failed"), admitted);
    let stored = fleet.world().ledger.json.clone().unwrap();
    assert!(stored.len() <= MAX_LEDGER_BYTES, "{} bytes", stored.len());
    assert_eq!(Ledger::decode(&stored).unwrap().encode(), *stored);
}

#[test]
fn a_plan_that_does_not_fit_says_so_and_its_neighbours_run() {
    let mut fleet = crate::fleet(1, &[]);
    let script = json!({"image": "example/upgrade", "args": ["x".repeat(MAX_LEDGER_BYTES)]});
    fleet.put_plan("huge", json!({"concurrency": 1, "upgrade": script}));
    fleet.put_plan("os", json!({"concurrency": 1}));
    fleet.run_for(1);
    let [huge, os] = &fleet.reports[..] else { panic!("two Plans") };
    assert_eq!((&huge.problem, huge.slots.len(), os.slots.len()), (&Some(Problem::NoRoom), 0, 1));
}

#[test]
fn a_huge_plan_that_came_first_does_not_take_the_room_for_slots() {
    let mut fleet = crate::fleet(100, &[]);
    let script = |bytes: usize| json!({"image": "example/upgrade", "args": ["x".repeat(bytes)]});
    for (number, bytes) in [500_000, 400_000, 90_000, 5_000].into_iter().enumerate() {
        fleet.put_plan(&format!("idle-{number}"), json!({"concurrency": 0, "upgrade": script(bytes)}));
    }
    fleet.put_plan("os", json!({"concurrency": 100}));
    fleet.run_for(1);
    assert_eq!(slots_in(&fleet, "upgrading"), 100);
}
