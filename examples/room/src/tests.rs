use usher_sdk::prelude::*;
use usher_sdk::testing::{World, json};

/// Nodes of 4 cores, each with one pod of so many thousandths.
fn world(pods: &[(&str, u64)]) -> World<super::Room> {
    let mut world = World::new(json!({}));
    for (node, cpu) in pods {
        world.node(node).allocatable("cpu", 4_000).allocatable("pods", 110);
        world.pod(&format!("shop/on-{node}"), Some(node)).request("cpu", *cpu);
    }
    world.plan("os");
    world
}

#[test]
fn a_pod_has_to_fit_on_one_node_that_takes_pods() {
    let mut world = world(&[("a", 3_000), ("b", 2_000), ("c", 2_000)]);
    assert_eq!(world.admit_node("os", "a"), "hold: no other node has room for pod shop/on-a");
    assert_eq!(world.admitted("os"), ["b", "c"]);
    world.node("c").cordon(Cordon::ByOther);
    assert_eq!(world.admitted("os"), ["c"]);
    world.pod("shop/on-a", Some("a")).stays();
    assert_eq!(world.admitted("os"), ["a", "c"]);
}

#[test]
fn room_is_not_promised_twice() {
    let mut world = world(&[("a", 2_000), ("b", 2_000), ("c", 2_000)]);
    assert_eq!(world.fill("os"), ["a"]);
    world.pod("shop/on-a", None);
    assert_eq!(world.admitted("os"), [""; 0]);
    assert_eq!(world.remove_pod("shop/on-a").admitted("os"), ["b", "c"]);
    assert_eq!(world.pods_unavailable("forbidden").admit_node("os", "b"), "hold: cannot read pods: forbidden");
}

#[test]
fn an_empty_node_stays_while_another_nodes_pods_need_it_but_not_for_a_pod_that_fits_nowhere() {
    let mut world = world(&[("a", 2_000), ("b", 0)]);
    world.remove_pod("shop/on-b").start("os", "a");
    assert_eq!(world.admit_node("os", "b"), "hold: no other node has room for pod shop/on-a");
    world.pod("shop/on-a", None).request("cpu", 9_000);
    assert_eq!(world.admit_node("os", "b"), "pass");
}
