//! Handles, counts and reads.

use usher_sdk::prelude::*;
use usher_sdk::testing::{World, json};

#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde")]
struct Reader;

policy!(
    impl Policy for Reader {
        fn reads(&self) -> Vec<Grant> {
            vec![Grant::objects("pods", "v1", "Pod")]
        }
    }
);

/// Of 120 nodes, every fifth is not Ready and every twentieth holds a slot. Two in three have a zone.
fn fleet_of_120() -> World<Reader> {
    let mut world = World::new(json!({}));
    for number in 0..120 {
        let name = format!("n{number:03}");
        world.node(&name).ready(number % 5 != 0);
        if let Some(zone) = ["a", "b"].get(number % 3) {
            world.node(&name).label("zone", zone);
        }
        if number % 20 == 0 {
            world.start("os", &name);
        }
    }
    world
}

#[test]
fn getters_answer_alike_before_and_after_they_switch_to_columns() {
    fleet_of_120().inspect(|| {
        let os = fleet::plan("os").unwrap();
        for (number, node) in fleet::nodes().into_iter().enumerate() {
            assert_eq!(node.label("zone").as_deref(), ["a", "b"].get(number % 3).copied());
            assert_eq!(node.has_label("zone", "b"), number % 3 == 1);
            assert_eq!(node.is_ready(), number % 5 != 0);
            assert_eq!(node.slots().len(), usize::from(number % 20 == 0));
            assert_eq!(os.standing(node) == Standing::UnderWay, number % 20 == 0);
        }
    });
}

#[test]
fn counts_agree_with_the_nodes_that_they_count_and_follow_a_grant() {
    let mut world = fleet_of_120();
    let waiting_and_down = |world: &mut World<Reader>| {
        world.inspect(|| {
            let count =
                fleet::count().standing(fleet::plan("os").unwrap(), &[Standing::Pending]).state(&[State::NotReady]);
            let tally = count.by("zone");
            assert_eq!(count.nodes().len(), count.total() as usize);
            assert_eq!(tally.iter().map(|(_, count)| count).sum::<u32>(), count.total());
            assert_eq!(tally.of(fleet::node("n001").unwrap()), tally.get(Some("b")));
            [Some("a"), Some("b"), None, Some("nowhere")].map(|zone| tally.get(zone))
        })
    };
    assert_eq!(waiting_and_down(&mut world), [6, 6, 6, 0]);
    world.start("os", "n005");
    assert_eq!(waiting_and_down(&mut world), [6, 6, 5, 0]);
}

#[test]
fn a_selector_matches_as_kubectl_would() {
    fleet_of_120().inspect(|| {
        for (selector, expected) in
            [("zone=a", 40), ("zone!=a", 80), ("zone in (a, b),zone notin (a)", 40), ("!zone", 40)]
        {
            assert_eq!(selector.parse::<Selector>().unwrap().nodes().len(), expected, "{selector}");
        }
    });
}

#[test]
fn a_read_that_is_not_known_or_has_another_shape_is_a_wait() {
    let mut world = World::<Reader>::new(json!({}));
    let phases = |world: &mut World<Reader>, name| {
        let column = world.inspect(|| Read::named(name)?.column::<String>(&["status", "phase"]));
        column.map_err(|wait| wait.reason().to_owned())
    };
    assert_eq!(phases(&mut world, "jobs").unwrap_err(), "the read jobs is not granted");
    assert_eq!(phases(&mut world, "pods").unwrap_err(), "waiting to read pods");
    assert_eq!(phases(world.read_unavailable("pods", "forbidden"), "pods").unwrap_err(), "cannot read pods: forbidden");
    world.read("pods", [json!({"status": {"phase": "Running"}}), json!({})]);
    assert_eq!(phases(&mut world, "pods").unwrap(), [Some("Running".into()), None]);
    world.read("pods", [json!({"status": {"phase": []}})]);
    assert!(phases(&mut world, "pods").unwrap_err().starts_with("cannot read status.phase of pods: it must be text"));
}

#[test]
fn only_the_prepare_of_k3s_and_rke2_names_a_prerequisite() {
    let k3s = "rancher/k3s-upgrade";
    for (prepare, expected) in [
        (json!({"image": k3s, "args": ["prepare", "server"]}), Some("server")),
        (
            json!({"image": "mirror.example:5000/rke2-upgrade:v1@sha256:0a", "args": ["prepare", "server"]}),
            Some("server"),
        ),
        (json!({"image": k3s, "command": ["/bin/upgrade.sh", "prepare"], "args": ["server"]}), Some("server")),
        (json!({"image": k3s, "command": ["/fw.sh"], "args": ["prepare", "server"]}), None),
        (json!({"image": "example/firmware", "args": ["prepare", "server"]}), None),
        (json!({"image": k3s, "args": ["prepare"]}), None),
        (json!({"image": k3s, "args": ["prepare", "agent"]}), None),
        (json!({"image": k3s, "args": ["prepare", "--verbose"]}), None),
        (json!({"image": k3s, "args": ["-c", "server"]}), None),
    ] {
        let mut world = World::<Reader>::new(json!({}));
        world.plan("agent").spec(json!({"prepare": prepare}));
        assert_eq!(world.inspect(|| fleet::plan("agent").unwrap().prerequisite()).as_deref(), expected, "{prepare}");
    }
}
