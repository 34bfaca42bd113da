use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;
use usher_sdk::testing::{Answer, World, json};

use super::Settle;

const DB: &str = "StatefulSet default/db";

/// The Job on n1 has just succeeded. Its database had 3 of 3 ready before.
fn settling(config: Value) -> World<Settle> {
    let mut world = World::new(config);
    world.start("os", "n1").workload(DB, 3, 3);
    world.advance("10m").slot("os", "n1").phase(Phase::Settling);
    world
}

fn release(world: &mut World<Settle>) -> Answer {
    world.release("os", "n1")
}

#[test]
fn a_healthy_node_is_released_five_minutes_after_its_job() {
    let mut world = settling(json!({}));
    let wait = release(&mut world);
    assert_eq!(wait, "wait: healthy, and must stay so for 5m");
    assert_eq!((wait.until, wait.keeps_cordon), (Some(world.after("5m")), false));
    assert!(!release(world.advance("4m59s")).passes());
    assert_eq!(release(world.advance("1s")), "pass");
}

#[test]
fn a_lapse_of_the_node_restarts_the_wait() {
    for (kind, bad, good) in [("Ready", Status::Unknown, Status::True), ("DiskPressure", Status::True, Status::False)] {
        let mut world = settling(json!({}));
        world.advance("4m").node("n1").condition(kind, bad);
        assert_eq!(release(&mut world).reason, format!("its {kind} condition is {bad}"));
        world.advance("1s").node("n1").condition(kind, good);
        assert_eq!(release(&mut world).until, Some(world.after("5m")));
    }
}

#[test]
fn a_workload_must_have_as_many_ready_as_before_without_a_break() {
    let mut world = settling(json!({}));
    world.advance("4m").slot("os", "n1").workload(DB, 2, 3);
    assert_eq!(release(world.advance("10m")), "wait: StatefulSet default/db has 2 of 3 ready");
    world.slot("os", "n1").workload(DB, 3, 3);
    assert_eq!(release(&mut world).until, Some(world.after("5m")));
}

#[test]
fn a_workload_that_was_broken_or_has_shrunk_or_gone_holds_nothing() {
    let mut world = settling(json!({}));
    let slot = world.slot("os", "n1");
    slot.workload(DB, 1, 1).workload("broken", 0, 2).workload("limping", 1, 2);
    slot.workload("gone", 2, 2).workload("gone", 0, 0);
    assert_eq!(release(world.advance("5m")), "pass");
}

#[test]
fn the_settings_choose_what_counts() {
    let mut world = settling(json!({"for": "0s", "workloads": false, "conditions": ["KernelDeadlock", "Voter=True"]}));
    world.slot("os", "n1").workload(DB, 0, 3);
    world.node("n1").condition("DiskPressure", Status::True);
    assert_eq!(release(&mut world), "wait: it has no Voter condition");
    world.node("n1").condition("Voter", Status::True);
    assert_eq!(release(&mut world), "pass");
    assert_eq!(world.remarks("os"), ["a node reports no KernelDeadlock condition; is it spelt right?"]);
    assert!(World::<Settle>::check(json!({"workloads": false})).unwrap().is_empty());
}

#[test]
fn a_node_with_a_lease_must_renew_it_after_the_wait() {
    let mut world = settling(json!({}));
    world.advance("4m59s").node("n1").renew_lease();
    assert_eq!(release(world.advance("10s")), "wait: its kubelet has yet to renew its Lease");
    world.node("n1").renew_lease();
    assert_eq!(release(&mut world), "pass");
}

#[test]
fn a_node_that_is_not_healthy_in_time_fails_and_stops_the_rollout() {
    let mut world = settling(json!({}));
    world.node("n1").ready(false);
    assert_eq!((release(&mut world).verdict, world.wake()), ("wait", Some(world.after("1h5m"))));
    assert_eq!(release(world.advance("1h5m")), "fail: not healthy within 1h5m: its Ready condition is False");

    world.slot("os", "n1").fail_by("settle");
    assert_eq!(world.recover("os", "n1"), "stop: no other node starts");
    world.slot("os", "n1").fail(Stage::Upgrade);
    assert_eq!(world.recover("os", "n1"), "no opinion");
}

#[test]
fn a_controller_that_was_away_past_the_timeout_does_not_fail_a_healthy_node() {
    let mut world = settling(json!({}));
    world.advance("1d").slot("os", "n1").workloads_unavailable("cannot read Deployments");
    assert_eq!(release(&mut world), "wait: cannot read Deployments");

    let mut world = settling(json!({}));
    world.advance("1d").node("n1").ready(true);
    assert_eq!(release(&mut world).until, Some(world.after("5m")));
}

#[test]
fn the_cordon_stays_until_the_node_has_rebooted_or_had_its_chance() {
    let config = json!({"for": "1m", "rebootWithin": "3m"});
    let mut world = settling(config.clone());
    let wait = release(&mut world);
    assert_eq!((wait.until, wait.keeps_cordon), (Some(world.after("3m")), true));
    let wait = release(world.advance("3m"));
    assert_eq!((wait.until, wait.keeps_cordon), (Some(world.after("1m")), false));

    let mut world = settling(config);
    world.advance("30s").node("n1").reboot();
    let wait = release(&mut world);
    assert_eq!((wait.until, wait.keeps_cordon), (Some(world.after("1m")), false));
}

#[test]
fn wrong_settings_are_refused_with_their_key() {
    let error = |config| World::<Settle>::check(config).unwrap_err();
    assert_eq!(error(json!({"for": 5})), "`for` is wrong: \"5\" is not a duration such as 90s, 1h30m or 2d");
    assert_eq!(error(json!({"fro": "5m"})), "`fro` is not a setting; did you mean `for`?");
    assert_eq!(error(json!({"timeout": "1m"})), "`timeout` is shorter than `for`; make it 5m or more");
    for condition in ["ready", "Ready=yes", ""] {
        assert!(error(json!({"conditions": [condition]})).starts_with("`conditions`"));
    }
}

#[test]
fn a_node_that_has_settled_and_is_held_by_another_policy_gets_the_whole_timeout_after_a_lapse() {
    let mut world = settling(json!({"timeout": "1h"}));
    assert_eq!(release(world.advance("5m")), "pass");
    world.advance("48h").node("n1").condition("Ready", Status::False);
    assert_eq!(release(&mut world).verdict, "wait");
    assert_eq!(release(world.advance("59m")).verdict, "wait");
    assert_eq!(release(world.advance("1m")).verdict, "fail");
}

#[test]
fn gaps_in_the_watch_are_named_and_cannot_put_off_the_timeout() {
    let mut world = World::<Settle>::new(json!({"for": "5m", "timeout": "10m"}));
    world.start("os", "a").phase(Phase::Settling);
    let mut answers = (0..4).map(|_| world.advance("4m").interrupt_watch().release("os", "a"));
    let first = answers.next().unwrap();
    assert!(first.verdict == "wait" && first.reason.contains("lost sight of the cluster at"), "{first}");
    assert_eq!(Vec::from_iter(answers.map(|answer| answer.verdict)), ["wait", "wait", "fail"]);
}
