use usher_sdk::testing::{World, json};

#[test]
fn the_next_node_starts_when_the_oldest_start_is_an_hour_old() {
    let mut world = World::<super::Rate>::new(json!({"nodes": 2, "per": "1h"}));
    world.nodes(&["a", "b", "c"]).finish("k3s", "a").advance("45m").plan("os");
    assert_eq!(world.fill("os"), ["a"]);
    assert_eq!(world.admit_plan("k3s"), "hold: 2 nodes have started in the last 1h");
    assert_eq!(world.advance("15m").fill("os"), ["b"]);
}
