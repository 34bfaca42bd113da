//! What passes a test behaves the same live: the test kit, the simulator and the controller give the same answers.
//!
//! A seed makes a world and its steps. The policy of `tests/census` asks every getter after each step: first in the kit,
//! and then as a module in the two others, where it reports what differs.

mod kit;
mod live;
mod simulated;
mod world;

use std::collections::BTreeSet;

use census::{Answers, Question};
use usher::policy::{STANDARD_PARTS, WIT};
use usher::simulate::SeededRandom;
use usher_tests::*;

use self::kit::{Kit, kind_of};
use self::world::{FOREIGN_PLAN, Setting, Step};
use crate::policies::built_module;

const STEPS: usize = 30;
const SIMULATED_SEEDS: [u64; 3] = [1, 2, 3];
/// Between them they take every kind of step.
const LIVE_SEEDS: [u64; 2] = [1, 3];

struct Story {
    seed: u64,
    setting: Setting,
    /// The first has no step.
    steps: Vec<Played>,
}

struct Played {
    step: Option<Step>,
    selectors: Vec<String>,
    /// The kit's answers afterwards.
    expected: Answers,
}

impl Story {
    fn new(seed: u64) -> Self {
        let random = &mut SeededRandom::new(seed);
        let setting = Setting::new(random);
        let mut kit = Kit::new(&setting);
        let mut steps = vec![kit.play(None, vec!["zone,".repeat(1000) + "zone"])];
        for _ in 0..STEPS {
            let step = kit.choose(random);
            steps.push(kit.play(Some(step), world::selectors(random)));
        }
        Self { seed, setting, steps }
    }

    fn up_to(&self, last: usize) -> String {
        let steps = self.steps[..=last]
            .iter()
            .enumerate()
            .filter_map(|(at, it)| Some(format!("\n  {at}. {:?}", it.step.as_ref()?)));
        format!("seed {}, step {last}:{}", self.seed, String::from_iter(steps))
    }
}

fn question_object(question: &Question) -> Value {
    json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": {"json": serde_json::to_string(question).unwrap()},
        "metadata": {"name": "question", "namespace": NAMESPACE, "labels": {"census": "question"}},
    })
}

/// The module is installed twice, so that it has another policy beside it.
fn manifests(tickets: &str) -> [(&'static str, String); 2] {
    let read = |name, label| json!({"name": name, "apiVersion": "v1", "kind": "ConfigMap", "namespace": NAMESPACE, "selector": label});
    let ticket = json!({"name": "ticket", "url": format!("{tickets}/$(PLAN)/$(NODE)")});
    let reads = json!([
        "workloads",
        "pods",
        "budgets",
        read("question", "census=question"),
        read("items", "census=item"),
        ticket
    ]);
    [
        ("census", json!({"exceptPlans": [FOREIGN_PLAN], "reads": reads, "replaces": STANDARD_PARTS}).to_string()),
        (
            "bystander",
            json!({"exceptPlans": [FOREIGN_PLAN], "reads": reads, "config": {"bystander": true}}).to_string(),
        ),
    ]
}

/// Each function with a result that the world `policy` imports, as in `nodes.label`.
fn getters(wit: &str) -> BTreeSet<String> {
    let code = String::from_iter(wit.lines().map(|line| line.split("//").next().unwrap()));
    let words =
        |text: &str| Vec::from_iter(text.split([' ', ':', ';', '{']).filter(|it| !it.is_empty()).map(str::to_owned));
    let (mut all, mut interface) = (BTreeSet::new(), String::new());
    for statement in code.split([';', '{', '}']) {
        match &words(statement)[..] {
            [keyword, name] if keyword == "interface" => interface = name.clone(),
            [name, ..] if statement.contains("->") && code.contains(&format!("import {interface};")) => {
                all.insert(format!("{interface}.{}", name.trim_start_matches('%')));
            }
            _ => {}
        }
    }
    // It gives an id for what the policy has said, and no fact.
    all.remove("say.reason");
    all
}

fn not_asked(wit: &str, stories: &[Story]) -> Vec<String> {
    let keys = stories.iter().flat_map(|story| &story.steps).flat_map(|played| played.expected.keys());
    let asked = BTreeSet::from_iter(keys.filter_map(|key| key.split(' ').next()));
    getters(wit).into_iter().filter(|getter| !asked.contains(getter.as_str())).collect()
}

/// `USHER_SEEDS=5-40` tries others.
fn stories(usual: &[u64]) -> Vec<Story> {
    let asked = std::env::var("USHER_SEEDS").ok().map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((&range, &range));
        Vec::from_iter(first.parse().unwrap()..=last.parse().unwrap())
    });
    asked.unwrap_or(usual.to_vec()).into_iter().map(Story::new).collect()
}

#[test]
fn the_worlds_that_are_played_live_ask_every_getter_and_take_every_kind_of_step() {
    let stories = LIVE_SEEDS.map(Story::new);
    assert_eq!(not_asked(WIT, &stories), [""; 0], "ask these in tests/census/src/answers.rs");
    let grown =
        WIT.replace("world policy {", "interface later { fresh: func() -> bool; }\nworld policy { import later;");
    assert_eq!(
        not_asked(&grown.replace("interface nodes {", "interface nodes { age: func() -> u32;"), &stories),
        ["later.fresh", "nodes.age"]
    );

    let kinds = |stories: &[Story]| {
        BTreeSet::from_iter(stories.iter().flat_map(|it| &it.steps).filter_map(|it| it.step.as_ref()).map(kind_of))
    };
    assert_eq!(
        kinds(&stories).len(),
        world::KINDS_OF_STEP,
        "choose other seeds; these take only {:?}",
        kinds(&stories)
    );
}

#[test]
fn the_simulator_answers_as_the_kit_does() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("census.wasm"), built_module("census")).unwrap();
    simulated::assert_agrees(&stories(&SIMULATED_SEEDS), folder.path());
}

#[test]
fn the_controller_answers_as_the_kit_does() {
    let module = built_module("census");
    // Most of the time goes on waiting.
    for pair in stories(&LIVE_SEEDS).chunks(2) {
        std::thread::scope(|scope| {
            pair.iter().for_each(|story| _ = scope.spawn(|| live::assert_agrees(story, &module)))
        });
    }
}
