use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;
use usher_sdk::testing::{World, json};

use super::Lanes;

/// Two pools of three zones of two nodes, named like `db-a1`.
fn world(settings: Value) -> World<Lanes> {
    let mut config = json!({"laneLabel": "pool", "groupLabel": "zone"});
    config.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    let mut world = World::new(config);
    for pool in ["app", "db"] {
        for node in ["a1", "a2", "b1", "b2", "c1", "c2"] {
            world.node(&format!("{pool}-{node}")).label("pool", pool).label("zone", &node[..1]);
        }
    }
    world.plan("os").spec(json!({"concurrency": 4}));
    world
}

/// Starts all that may start, finishes them, and so on to the end.
fn waves(world: &mut World<Lanes>) -> Vec<String> {
    let wave = || {
        let mut started = world.fill("os");
        started.iter().for_each(|node| _ = world.finish("os", node));
        started.sort();
        (!started.is_empty()).then(|| started.join(" "))
    };
    std::iter::from_fn(wave).collect()
}

#[test]
fn groups_go_one_after_another_and_lanes_side_by_side() {
    let expected = ["app-a1 app-a2 db-a1 db-a2", "app-b1 app-b2 db-b1 db-b2", "app-c1 app-c2 db-c1 db-c2"];
    assert_eq!(waves(&mut world(json!({}))), expected);
}

#[test]
fn a_lane_does_not_wait_for_another() {
    let mut world = world(json!({}));
    world.fill("os");
    assert_eq!(world.finish("os", "db-a1").finish("os", "db-a2").admitted("os"), ["db-b1", "db-b2"]);
    let hold = world.admit_node("os", "app-c1");
    assert_eq!(hold, "hold: app/a goes first");
    assert_eq!(hold.nodes, ["app-a1", "app-a2"]);
}

#[test]
fn lanes_share_the_concurrency_fairly() {
    let mut world = world(json!({}));
    assert_eq!(world.admitted("os"), ["app-a1", "db-a1", "app-a2", "db-a2"]);
    world.start("os", "app-a1");
    assert_eq!(world.admitted("os")[0], "db-a1", "fewest running");
    assert_eq!(world.finish("os", "app-a1").admitted("os")[0], "db-a1", "fewest done");
}

#[test]
fn the_status_has_each_lanes_progress_and_says_when_concurrency_is_too_low() {
    let mut world = world(json!({}));
    world.finish("os", "db-a1").review("os");
    assert_eq!(world.progress("os"), ["app 0/6", "db 1/6"]);
    assert!(world.remarks("os").is_empty());
    world.plan("os").spec(json!({"concurrency": 1}));
    world.review("os");
    assert_eq!(world.remarks("os"), ["concurrency 1 is too low for 2 lanes to go side by side"]);
}

#[test]
fn without_a_lane_label_there_is_one_lane_in_the_listed_order() {
    let mut world = world(json!({"laneLabel": null, "order": ["c", "missing", "a"]}));
    assert_eq!(
        waves(&mut world),
        ["app-c1 app-c2 db-c1 db-c2", "app-a1 app-a2 db-a1 db-a2", "app-b1 app-b2 db-b1 db-b2"]
    );
}

#[test]
fn the_width_is_bounded_by_lanes_groups_and_nodes() {
    let narrow = waves(&mut world(json!({"maxLanes": 1})));
    assert_eq!(narrow[..4], ["app-a1 app-a2", "app-b1 app-b2", "app-c1 app-c2", "db-a1 db-a2"]);
    let wide = waves(&mut world(json!({"maxLanes": 1, "groupsAtOnce": 2, "nodesPerGroup": 1})));
    assert_eq!(wide[..4], ["app-a1 app-b1", "app-a2 app-b2", "app-c1", "app-c2"]);
}

#[test]
fn a_hold_stops_that_group_and_those_after_it_and_frees_the_lanes_place() {
    let mut world = world(json!({"hold": ["app/b"], "maxLanes": 1}));
    assert_eq!(waves(&mut world), ["app-a1 app-a2", "db-a1 db-a2", "db-b1 db-b2", "db-c1 db-c2"]);
    let hold = world.admit_node("os", "app-c1");
    assert_eq!(hold, "hold: app/b is on hold");
    assert!(hold.person.is_some());
}

#[test]
fn a_hold_without_a_lane_is_for_all_and_one_that_matches_nothing_holds_everything() {
    assert_eq!(waves(&mut world(json!({"hold": ["b"]}))), ["app-a1 app-a2 db-a1 db-a2"]);
    assert_eq!(world(json!({"hold": ["b", "bd/a"]})).admit_plan("os"), "hold: the hold on bd/a matches no node");
}

#[test]
fn nodes_that_lack_a_label_form_a_last_named_group() {
    let mut world = world(json!({}));
    world.node("bare").label("pool", "db");
    assert_eq!(waves(&mut world).last().unwrap(), "bare");
    world.node("stray");
    world.review("os");
    assert_eq!(world.progress("os"), ["app 6/6", "db 7/7", "unlabelled 0/1"]);
}

#[test]
fn nodes_that_are_in_no_lane_go_after_all_lanes() {
    let mut world = world(json!({}));
    world.node("stray").label("zone", "a");
    assert_eq!(world.admit_node("os", "stray"), "hold: the lane of unlabelled nodes goes last");
    assert_eq!(waves(&mut world).last().unwrap(), "stray");
}

#[test]
fn a_label_that_no_node_has_is_remarked_on() {
    let mut world = world(json!({"groupLabel": "znoe"}));
    world.admit_plan("os");
    assert_eq!(world.remarks("os"), ["no node has the label znoe"]);
}

#[test]
fn a_node_that_joins_a_finished_group_waits_for_the_running_one() {
    let mut world = world(json!({}));
    world.finish("os", "db-a1").finish("os", "db-a2").start("os", "db-b1");
    world.node("db-a3").label("pool", "db").label("zone", "a");
    assert_eq!(world.admit_node("os", "db-a3"), "hold: db/b goes first");
    assert!(!world.admit_node("os", "db-b2").passes());
    assert_eq!(world.finish("os", "db-b1").admit_node("os", "db-a3"), "pass");
}

#[test]
fn a_failed_node_holds_its_lane_and_gets_the_mended_version_out_of_order() {
    let mut world = world(json!({}));
    world.finish("os", "db-a1").finish("os", "db-a2").start("os", "db-b1").fail(Stage::Upgrade);
    world.plan("os").version("v2");
    assert_eq!(world.admit_node("os", "db-a1"), "hold: db/b goes first");
    assert_eq!(world.admit_retry("os", "db-b1"), "pass");
}

#[test]
fn wrong_settings_are_refused_with_their_key() {
    let error = |config| World::<Lanes>::check(config).unwrap_err();
    assert!(error(json!({})).starts_with("`groupLabel` is missing"));
    assert!(error(json!({"groupLabel": "zone", "hold": ["db/b"]})).starts_with("`hold` has \"db/b\""));
    assert!(error(json!({"groupLabel": "zone", "order": ["db/b"]})).starts_with("`order`"));
    assert_eq!(error(json!({"groupLabel": "zone", "maxLanes": 0})), "`maxLanes` must be 1 or more, not 0");
}
