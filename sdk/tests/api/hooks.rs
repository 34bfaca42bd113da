//! Which hooks a module has, and how their batches are answered.

use usher_sdk::prelude::*;
use usher_sdk::testing::{TestPlan, World, json};

#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde")]
struct Sample;

policy!(
    impl Policy for Sample {
        fn supersede_idle(&self, _: Plan) -> Verdict<Supersede> {
            Err(Wait::new("idle").into())
        }

        fn rank_node(&self, _: Plan, node: Node) -> Key {
            (node.label("zone"), Key::from(node.name()).reversed()).into()
        }

        fn admit_node(&self, _: Plan, node: Node) -> Verdict {
            Err(Wait::new(format!("zone {:?}", node.label("zone"))))
        }
    }
);

#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde")]
struct WithoutTheMacro;

impl Policy for WithoutTheMacro {}

#[test]
fn a_module_lists_the_hooks_that_were_written_and_all_when_that_is_not_known() {
    assert_eq!(World::<Sample>::describe()["hooks"], json!(["supersede", "rank", "admit"]));
    assert_eq!(World::<WithoutTheMacro>::describe()["hooks"].as_array().unwrap().len(), 9);
}

#[test]
fn a_policy_sees_each_step_and_each_changes_the_content() {
    let mut world = World::<Sample>::new(json!({}));
    let mut contents = std::collections::BTreeSet::new();
    let edits: [fn(&mut TestPlan) -> &mut TestPlan; 6] = [
        |plan| plan.probe_file("/run/reboot-required"),
        |plan| plan.probe("os", &[1]),
        |plan| plan.before("ceph"),
        |plan| plan.after("ceph"),
        |plan| plan.reboot(),
        |plan| plan.runs_on("after", "node"),
    ];
    for edit in edits {
        edit(world.plan("os"));
        assert!(contents.insert(world.inspect(|| fleet::plans()[0].content())));
    }
    assert_eq!(world.inspect(|| fleet::plans()[0].spec("probe.notNeededOn")), Some(vec![1_u8]));
}

#[test]
fn the_idle_rule_is_asked_only_without_a_rollout() {
    let mut world = World::<Sample>::new(json!({}));
    world.plan("os");
    assert_eq!(world.supersede("os"), "defer: idle");
    world.start("os", "a");
    assert_eq!(world.supersede("os"), "pass");
}

#[test]
fn nodes_are_ranked_by_their_keys_and_equal_reasons_are_given_once() {
    let mut world = World::<Sample>::new(json!({}));
    world.node("bare");
    for (node, zone) in [("n1", "b"), ("n2", "a"), ("n3", "b"), ("n4", "a")] {
        world.node(node).label("zone", zone);
    }
    world.plan("os");
    assert_eq!(world.rank_nodes("os"), ["n4", "n2", "n3", "n1", "bare"]);
    assert!(world.admitted("os").is_empty());
    assert_eq!(world.reasons_given(), 3);
}

#[test]
fn the_committed_bindings_have_every_function_of_the_interface() {
    let bindings = include_str!("../../src/host/bindings.rs");
    let functions = include_str!("../../wit/policy.wit").lines().filter_map(|line| line.trim().split_once(": func("));
    let names: Vec<_> = functions.map(|(name, _)| name.replace('-', "_")).collect();
    assert!(names.len() > 90);
    for name in names {
        assert!(bindings.contains(&format!("fn {name}(")), "{name} is missing: run `make bindings`");
    }
}

/// Takes an unknown read for an empty one.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde")]
struct Careless {}

impl Policy for Careless {
    fn reads(&self) -> Vec<Grant> {
        vec![Grant::objects("backups", "v1", "Pod")]
    }

    fn release(&self, _: Slot) -> Verdict<Release> {
        let is_busy = Read::named("backups").is_ok_and(|backups| !backups.is_empty());
        if is_busy { Err(Wait::new("a backup\nis running ").into()) } else { Ok(()) }
    }
}

#[test]
fn as_in_the_controller_nothing_goes_on_by_a_read_that_is_not_known() {
    let mut world = World::<Careless>::new(json!({}));
    world.nodes(&["a", "b"]).start("os", "a").phase(Phase::Settling);
    assert_eq!(world.admit_node("os", "b"), "hold: waiting to read backups");
    assert_eq!(world.release("os", "a"), "wait: waiting to read backups");
    world.read("backups", []);
    assert!(world.admit_node("os", "b").passes() && world.release("os", "a").passes());
    assert_eq!(world.read("backups", [json!({})]).release("os", "a"), "wait: a backup is running");
}
