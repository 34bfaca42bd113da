use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;
use usher_sdk::testing::{Answer, World, json};

use super::{FinishFirst, OVERRIDE};

/// v1.0.1 is on one of three nodes.
fn rolling(config: Value) -> World<FinishFirst> {
    let mut world = World::new(config);
    world.nodes(&["n1", "n2", "n3"]).plan("os").version("v1.0.1");
    world.finish("os", "n1");
    world
}

/// Both Plans are at v1, and no node has it yet.
fn k3s_pair(edits: &str) -> World<FinishFirst> {
    let mut world = World::new(json!({"edits": edits}));
    world.node("s1").label("server", "true");
    world.nodes(&["a1", "a2"]).plan("server").selects("server");
    world
        .plan("agent")
        .selects("!server")
        .spec(json!({"prepare": {"image": "k3s-upgrade", "args": ["prepare", "server"]}}));
    world
}

#[track_caller]
fn assert_deferred(answer: Answer, start: &str) {
    assert!(
        answer.verdict == "defer" && answer.reason.starts_with(start) && answer.reason.contains(OVERRIDE),
        "{answer}"
    );
}

#[test]
fn a_new_version_or_an_edit_is_deferred_until_the_rollout_has_ended() {
    let mut world = rolling(json!({}));
    assert_eq!(world.supersede("os"), "pass", "nothing is locked");
    world.plan("os").candidate("v1.0.1");
    assert_deferred(world.supersede("os"), "the edit waits for v1.0.1 to finish");
    world.plan("os").candidate("v1.0.2");
    assert_deferred(world.supersede("os"), "v1.0.2 waits for v1.0.1 to finish");
    assert_eq!(world.finish("os", "n2").finish("os", "n3").supersede("os"), "pass");
}

#[test]
fn a_refusal_is_one_sentence_with_the_version_the_progress_and_the_way_round() {
    let mut world = rolling(json!({"edits": "refuse"}));
    assert_eq!(
        world.supersede("os"),
        "refuse: os is still rolling out v1.0.1 (1 of 3 nodes done): wait for it to finish, \
         or set the annotation usher.upgrade.cattle.io/override to the new version"
    );
    assert_eq!(world.finish("os", "n2").finish("os", "n3").supersede("os"), "pass");
}

#[test]
fn a_rollout_gives_way_when_a_node_has_failed() {
    let mut world = rolling(json!({"edits": "refuse"}));
    world.start("os", "n2").fail(Stage::Upgrade);
    assert_eq!(world.supersede("os"), "pass");
}

#[test]
fn a_rollout_gives_way_until_an_upgrade_container_has_started() {
    let mut world = World::<FinishFirst>::new(json!({"edits": "refuse"}));
    world.start("os", "n1").phase(Phase::Upgrading).upgrade_started(false);
    assert_eq!(world.supersede("os"), "pass");
    world.slot("os", "n1").upgrade_started(true);
    assert_eq!(world.supersede("os").verdict, "refuse");
}

#[test]
fn an_override_lets_through_only_the_version_that_it_names() {
    let mut world = rolling(json!({}));
    world.plan("os").annotation(OVERRIDE, "v1.0.2+k3s1").candidate("v1.0.3+k3s1");
    assert_eq!(world.supersede("os").verdict, "defer");
    world.plan("os").candidate("v1.0.2+k3s1");
    assert_eq!(world.supersede("os"), "pass");
}

#[test]
fn an_override_that_was_there_before_its_version_began_lets_no_edit_through_until_it_is_set_again() {
    let mut world = World::<FinishFirst>::new(json!({}));
    world.nodes(&["n1", "n2"]).plan("os").annotation(OVERRIDE, "v1");
    world.start("os", "n1");
    world.supersede("os");
    world.finish("os", "n1").plan("os").candidate("v1");
    assert_deferred(world.supersede("os"), "the edit waits for v1 to finish");

    world.plan("os").annotation(OVERRIDE, "");
    world.supersede("os");
    world.plan("os").annotation(OVERRIDE, "v1");
    assert_eq!(world.supersede("os"), "pass");
}

#[test]
fn neither_servers_nor_agents_move_on_while_the_agents_are_still_to_get_the_last_version() {
    let mut world = k3s_pair("defer");
    world.plan("server").candidate("v2");
    world.plan("agent").candidate("v2");
    assert!(world.supersede("server").passes() && world.supersede("agent").passes(), "nothing has run yet");

    world.finish("server", "s1");
    assert_deferred(world.supersede("server"), "v2 waits for agent to finish v1 (0 of 2 nodes done");
    assert_deferred(world.supersede("agent"), "v2 waits for v1 to finish");
    world.finish("agent", "a1").finish("agent", "a2");
    assert!(world.supersede("server").passes() && world.supersede("agent").passes());
}

#[test]
fn the_first_edit_of_a_pair_does_not_lock_out_the_second() {
    let mut world = k3s_pair("refuse");
    world.finish("server", "s1").finish("agent", "a1").finish("agent", "a2");
    world.plan("agent").version("v2");
    assert!(world.supersede("server").passes() && world.supersede("agent").passes(), "agents first");

    world.plan("server").version("v2");
    world.finish("server", "s1").finish("agent", "a1").finish("agent", "a2");
    world.plan("server").version("v3");
    world.start("server", "s1").phase(Phase::Upgrading);
    assert_eq!(world.supersede("agent"), "pass", "servers first");
    world.plan("agent").candidate("v3");
    assert_eq!(world.supersede("agent"), "pass");
    world.plan("agent").candidate("v4");
    assert_eq!(world.supersede("agent").verdict, "defer");
}

#[test]
fn a_failure_of_the_agents_frees_the_pair_and_so_does_an_override_of_the_servers() {
    let mut world = k3s_pair("refuse");
    world.finish("server", "s1").finish("agent", "a1");
    assert!(world.supersede("server").reason.starts_with("server moves with agent, which is still rolling out v1"));
    world.start("agent", "a2").fail(Stage::Upgrade);
    assert!(world.supersede("server").passes() && world.supersede("agent").passes());

    world.give_back("agent", "a2").plan("server").version("v2");
    world.plan("agent").candidate("v2");
    assert_eq!(world.supersede("agent"), "pass", "v1 can never finish now");
}

#[test]
fn agents_that_have_not_run_can_be_mended_at_the_same_version() {
    let mut world = k3s_pair("defer");
    world.finish("server", "s1").start("agent", "a1");
    world.plan("agent").candidate("v1");
    assert_eq!(world.supersede("agent"), "pass");
}

#[test]
fn plans_listed_together_are_locked_as_one() {
    let mut world = rolling(json!({"edits": "refuse", "together": ["os", "driver-*"]}));
    world.plan("driver-gpu");
    world.plan("other");
    assert!(world.supersede("driver-gpu").reason.starts_with("driver-gpu moves with os"));
    assert_eq!(world.supersede("other"), "pass");
    assert!(World::<FinishFirst>::check(json!({"together": ["os"]})).unwrap_err().starts_with("`together`"));
}

#[test]
fn a_return_to_the_previous_version_passes_and_a_drain_that_failed_lets_no_other_version_in() {
    let mut world = World::<FinishFirst>::new(json!({"edits": "refuse"}));
    world.finish("os", "n1").finish("os", "n2").finish("os", "n3").plan("os").version("v2");
    world.finish("os", "n1").plan("os").candidate("v1");
    assert_eq!(world.supersede("os"), "pass");
    world.start("os", "n2").fail(Stage::Drain);
    world.plan("os").candidate("v3");
    assert_eq!(world.supersede("os").verdict, "refuse");
}

#[test]
fn a_spent_override_stays_spent_when_the_note_is_lost() {
    let mut world = World::<FinishFirst>::new(json!({}));
    world.nodes(&["n1", "n2"]).plan("os").annotation(OVERRIDE, "v1");
    world.finish("os", "n1").lose_notes().plan("os").candidate("v1");
    assert_deferred(world.supersede("os"), "the edit waits");
}
