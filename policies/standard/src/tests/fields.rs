use usher_sdk::prelude::*;
use usher_sdk::testing::{World, json};

use crate::Standard;

fn world() -> World<Standard> {
    let mut world = World::new(json!({}));
    world.nodes(&["a", "b", "c"]).plan("os");
    world
}

#[test]
fn a_plan_gets_as_many_slots_as_its_concurrency_and_then_awaits_their_nodes() {
    let mut world = world();
    world.plan("os").spec(json!({"concurrency": 2}));
    let started = world.fill("os");
    let full = world.admit_plan("os");
    assert_eq!(full, "hold: concurrency 2 is in use");
    assert_eq!((started.len(), &full.nodes, full.plans.len(), full.dormant), (2, &started, 0, false));

    world.slot("os", &started[0]).fail(Stage::Upgrade);
    assert!(world.fill("os").is_empty(), "a failed node keeps its slot");
    world.finish("os", &started[1]);
    assert_eq!(world.fill("os").len(), 1);
}

#[test]
fn without_concurrency_nothing_starts_and_the_field_is_named() {
    for concurrency in [json!(null), json!(0), json!(-1)] {
        let mut world = world();
        world.plan("os").spec(json!({"concurrency": concurrency}));
        let hold = world.admit_plan("os");
        assert_eq!(hold, "hold: spec.concurrency is missing or 0, so no node starts");
        assert!(hold.dormant && hold.person.is_some());
    }
}

#[test]
fn a_closed_window_names_its_next_opening_and_a_rollout_under_way_goes_on() {
    let mut world = world();
    let window = json!({"days": ["fri"], "startTime": "10pm", "endTime": "04:00", "timeZone": "Europe/Berlin"});
    world.plan("os").spec(json!({"window": window}));
    let closed = world.admit_plan("os");
    assert_eq!(closed, "hold: the window (Fri 22:00-04:00 Europe/Berlin) is closed");
    assert_eq!((closed.until, closed.dormant), ("2026-01-09T21:00:00Z".parse().ok(), true));

    for (time, open) in [("09T02:00:00", false), ("09T21:00:00", true), ("10T03:00:00", true), ("10T03:00:01", false)] {
        assert_eq!(world.at(&format!("2026-01-{time}Z")).admit_plan("os").passes(), open, "{time}");
    }
    assert_eq!(world.finish("os", "a").admit_plan("os"), "pass");
}

#[test]
fn a_window_that_can_never_open_asks_for_a_person() {
    let mut world = world();
    world.plan("os").spec(json!({"window": {"startTime": "1am", "endTime": "2am"}}));
    assert_eq!(world.admit_plan("os"), "hold: spec.window lists no days, so it never opens");
    world.plan("os").spec(json!({"window": {"days": ["mon"], "startTime": "soon", "endTime": "2am"}}));
    assert!(world.admit_plan("os").reason.starts_with("spec.window is wrong: \"soon\""));
}

#[test]
fn exclusive_plans_never_share_a_node_even_after_one_is_deleted() {
    let mut world = world();
    world.plan("os").spec(json!({"exclusive": true})).replace("one-per-node");
    world.plan("k3s").spec(json!({"exclusive": true}));
    world.start("k3s", "a");
    world.start("plain", "b");
    world.plan("k3s").delete();
    assert_eq!(world.admit_node("os", "a"), "hold: k3s has the node, and both are exclusive");
    assert_eq!(world.admit_node("os", "b"), "pass");
    world.plan("other").replace("one-per-node");
    assert_eq!(world.admit_node("other", "a"), "pass");
}

#[test]
fn the_delay_holds_a_slot_from_the_end_of_its_job() {
    let mut world = world();
    world.start("os", "a");
    world.advance("1h").slot("os", "a").phase(Phase::Settling);
    assert_eq!(world.release("os", "a"), "pass");

    world.plan("os").spec(json!({"postCompleteDelay": "168h0m0s"}));
    let wait = world.release("os", "a");
    assert_eq!(wait, "wait: waiting out the postCompleteDelay of 7d");
    assert_eq!(wait.until, Some(world.after("7d")));
    assert_eq!(world.advance("7d").release("os", "a"), "pass");
}

#[test]
fn nodes_go_in_the_order_of_their_digests_as_unsigned_numbers() {
    let mut world = world();
    (0..20).for_each(|number| _ = world.node(&format!("n{number}")));
    let mut expected = world.inspect(|| {
        let digests = fleet::plan("os").unwrap().digests(&fleet::nodes());
        digests.into_iter().zip(fleet::nodes().into_iter().map(Node::name)).collect::<Vec<_>>()
    });
    expected.sort();
    assert_eq!(world.rank_nodes("os"), expected.into_iter().map(|(_, name)| name).collect::<Vec<_>>());
}

#[test]
fn an_agent_plan_waits_until_the_servers_are_complete_at_its_version() {
    let mut world = world();
    world.node("a").label("role", "server");
    world.plan("agent").version("v2").spec(json!({"prepare": {"image": "k3s-upgrade", "args": ["prepare", "server"]}}));
    assert_eq!(world.admit_plan("agent"), "hold: its prepare step waits for Plan server, which does not exist");

    world.plan("server").selects("role=server");
    world.finish("server", "a");
    assert_eq!(world.admit_plan("agent"), "hold: server must run v2 first, but its version is v1");

    world.plan("server").version("v2");
    let hold = world.admit_plan("agent");
    assert_eq!(hold, "hold: server must finish v2 first");
    assert_eq!((hold.plans, hold.dormant), (vec!["server".into()], false));

    world.finish("server", "a").plan("server").candidate("v3");
    assert_eq!(world.admit_plan("agent"), "pass", "a deferred version of the servers holds nothing");
}

#[test]
fn a_failure_is_retried_only_if_upgrade_never_ran_or_the_node_rebooted() {
    let mut world = world();
    world.start("os", "a").fail(Stage::Drain);
    world.start("os", "b").fail(Stage::Upgrade).upgrade_started(false);
    world.start("os", "c").fail_with_reboot();
    for (node, pause) in [("a", "15m"), ("b", "1m"), ("c", "1s")] {
        let answer = world.recover("os", node);
        assert_eq!((answer.verdict, answer.until), ("retry", Some(world.after(pause))), "{node}");
    }
    for stage in [Stage::Upgrade, Stage::Release] {
        world.slot("os", "a").fail(stage);
        let answer = world.recover("os", "a");
        assert_eq!(answer.verdict, "stay");
        assert!(answer.person.unwrap().contains("usher retry os a"));
    }
}

#[test]
fn a_pause_starts_no_node_and_gives_back_slots_that_have_not_reached_upgrade() {
    let mut world = world();
    world.start("os", "a").phase(Phase::Draining);
    world.start("os", "b").phase(Phase::Upgrading);
    world.plan("os").spec(json!({"concurrency": 3})).pause("db is slow");
    let hold = world.admit_plan("os");
    assert_eq!(hold, "hold: paused: db is slow");
    assert_eq!((hold.person.as_deref(), hold.dormant), (Some("run `usher resume os`"), false));
    assert_eq!(world.proceed("os", "a", Step::Evict), "give back: paused: db is slow");
    assert_eq!(world.proceed("os", "b", Step::Upgrade), "pass");
}

#[test]
fn a_replaced_part_has_no_say() {
    let mut world = world();
    world.plan("k3s").spec(json!({"exclusive": true}));
    world.start("k3s", "a");
    world.start("os", "b").phase(Phase::Settling);
    world.plan("os").spec(json!({
        "concurrency": 0, "exclusive": true, "postCompleteDelay": "1h", "prepare": {"image": "k3s-upgrade", "args": ["prepare", "missing"]},
    }));
    world
        .plan("late")
        .spec(json!({"window": {"days": ["sun"], "startTime": "1am", "endTime": "2am"}}))
        .replace("window");
    for part in ["concurrency", "exclusive", "delay", "order", "prerequisite", "failure", "one-per-node"] {
        world.plan("os").replace(part);
    }
    assert_eq!(world.admit_plan("late"), "pass");
    assert_eq!(world.admitted("os"), ["a", "c"]);
    assert_eq!(world.release("os", "b"), "pass");
    world.slot("os", "b").fail(Stage::Upgrade);
    assert_eq!(world.recover("os", "b"), "no opinion");
}

#[test]
fn a_node_that_a_budget_would_block_goes_after_its_peers_and_before_those_that_ran_later() {
    let mut world = world();
    world.plan("os").spec(json!({"drain": {}}));
    let usual = world.rank_nodes("os");
    world.node(&usual[0]).blocked_by_budget(true);
    assert_eq!(world.rank_nodes("os"), [&usual[1..], &usual[..1]].concat());
    assert!(world.admit_node("os", &usual[0]).passes());

    for node in &usual {
        world.advance("1m").finish("os", node);
    }
    world.plan("os").version("v2");
    assert_eq!(world.rank_nodes("os"), [&usual[1..], &usual[..1]].concat());

    // The window closes before the blocked node's turn.
    world.advance("1m").finish("os", &usual[1]).advance("1m").finish("os", &usual[2]);
    world.plan("os").version("v3");
    assert_eq!(world.rank_nodes("os"), usual);
}
