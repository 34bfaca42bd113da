use usher_sdk::prelude::*;
use usher_sdk::testing::{World, json};

#[test]
fn a_node_goes_only_while_its_ticket_is_open() {
    let mut world = World::<super::Ticket>::new(json!({}));
    world.nodes(&["a", "b", "c"]).plan("os");
    world.reply("tickets", "os", Some("a"), json!([]));
    world.reply("tickets", "os", Some("b"), json!([{"state": "closed"}, {"state": "open"}]));
    assert_eq!(world.admit_node("os", "a"), "hold: it has no open change ticket");
    assert_eq!(world.admit_node("os", "c"), "hold: waiting to read tickets");
    assert_eq!(world.fill("os"), ["b"]);

    world.reply("tickets", "os", Some("b"), json!([{"state": "closed"}]));
    assert_eq!(world.proceed("os", "b", Step::Upgrade), "give back: it has no open change ticket");
}

#[test]
fn a_drain_waits_for_a_reply_that_is_missing() {
    let mut world = World::<super::Ticket>::new(json!({}));
    world.nodes(&["a", "b"]).plan("os");
    world.reply("tickets", "os", Some("b"), json!([])).start("os", "a").phase(Phase::Draining);
    assert_eq!(world.proceed("os", "a", Step::Evict), "wait: waiting to read tickets");
    assert_eq!(world.read_unavailable("tickets", "refused").proceed("os", "a", Step::Evict).verdict, "wait");
}
