//! docs/ordering.md: an urgent version takes the turn from a Plan that only waits.

use usher_tests::*;

use crate::commands::{ask, says};

const PAGE: &str = "ordering";

fn taking_turns(nodes: usize) -> Cluster {
    let cluster = Cluster::with_nodes(nodes);
    manual(PAGE, "one-at-a-time").follow(&cluster);
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("firmware").annotate("requires", "take-turns"));
    cluster.wait_upgrades("firmware", 1);
    cluster
}

#[test]
fn it_passes_a_half_done_plan_that_waits_for_its_window_and_lapses_with_the_next_version() {
    let cluster = taking_turns(3);
    let freeze = "{stock: calendar, plans: [firmware], config: {freezes: [{from: 2000-01-01, to: 2999-01-01}]}}";
    cluster.apply(policy("nights", freeze));
    cluster.wait_message("firmware", &["nights"]);
    cluster.release_all();
    cluster.apply(plan("kernel").version("v6.12.9+fix1"));
    let section = manual(PAGE, "Let an urgent version go first");
    cluster.wait_message("kernel", &[&section.quote()]);
    assert!(ask(&cluster, "why kernel").1["unblock"].to_string().contains("or annotate kernel with"));

    section.follow(&cluster);
    cluster.wait_complete("kernel", "v6.12.9-fix1");
    says(&cluster, "check --live --strict", 0, &[]);
    cluster.set_version("kernel", "v6.12.10");
    cluster.wait_message("kernel", &["firmware has the turn", "urgent=v6.12.10"]);
    cluster.delete("ConfigMap", "nights");
    cluster.wait_complete("kernel", "v6.12.10");
    let expected = [vec!["firmware"], vec!["kernel"; 3], vec!["firmware"; 2], vec!["kernel"; 3]].concat();
    assert_eq!(cluster.upgrades().plans(), expected);
}

#[test]
fn it_waits_for_a_plan_that_is_rolling() {
    let cluster = taking_turns(3);
    cluster.apply(plan("aaa"));
    cluster.apply(plan("kernel").annotate("urgent", "v1"));
    cluster.wait_message("kernel", &["firmware has the turn"]);
    cluster.release_all();
    cluster.wait_complete("aaa", "v1");
    assert_eq!(cluster.upgrades().plans(), [["firmware"; 3], ["kernel"; 3], ["aaa"; 3]].concat());
    assert_eq!(cluster.upgrades().most_at_once(), 1);
}

#[test]
fn an_urgent_plan_that_was_passed_while_paused_does_not_take_the_turn_back() {
    let cluster = taking_turns(3);
    cluster.annotate("Plan", "firmware", "urgent", "v1");
    says(&cluster, "pause firmware", 0, &[]);
    cluster.apply(plan("kernel").annotate("urgent", "v1"));
    cluster.wait_message("kernel", &["firmware has the turn"]);
    cluster.assert_stays_at("kernel", 0);
    cluster.finish(&cluster.upgrades()[0].node);
    cluster.wait_upgrades("kernel", 1);
    says(&cluster, "resume firmware", 0, &[]);
    cluster.release_all();
    cluster.wait_complete("firmware", "v1");
    assert_eq!(cluster.upgrades().plans(), [vec!["firmware"], vec!["kernel"; 3], vec!["firmware"; 2]].concat());
    assert_eq!(cluster.upgrades().most_at_once(), 1);
}
