//! Playing examples in `usher simulate`, for what takes hours or a fleet.

use std::process::Command;

use serde_json::Value;

use crate::api::{items, text};
use crate::{Objects, Output, Section, usher_binary};

/// What `usher simulate -o json` printed.
pub struct Rehearsal(pub Value);

/// Plays a section's `yaml` examples with more objects, and a Scenario given without its `kind`. Fails unless the
/// Scenario's `expect` is met.
#[track_caller]
pub fn rehearse(examples: &Section, more: impl IntoIterator<Item = Objects>, scenario: &str) -> Rehearsal {
    play(examples.blocks("yaml"), more, scenario)
}

/// As [`rehearse`], with no examples.
#[track_caller]
pub fn simulate(objects: impl IntoIterator<Item = Objects>, scenario: &str) -> Rehearsal {
    play(Vec::new(), objects, scenario)
}

#[track_caller]
fn play(examples: Vec<&str>, more: impl IntoIterator<Item = Objects>, scenario: &str) -> Rehearsal {
    let mut scenario = Objects::from(scenario).0.remove(0);
    (scenario["apiVersion"], scenario["kind"]) = ("usher.upgrade.cattle.io/v1".into(), "Scenario".into());
    let objects = more.into_iter().flat_map(|objects| objects.0).chain([scenario]).map(|object| object.to_string());
    let documents = Vec::from_iter(examples.into_iter().map(str::to_owned).chain(objects));
    let mut command = Command::new(usher_binary());
    let output = Output::of(command.args(["simulate", "-o", "json", "-"]), &documents.join("\n---\n"));
    let played: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{}", output.stderr));
    assert_eq!(output.code, Some(0), "{}\ncauses: {}\nwaits: {}", played["unmet"], played["causes"], played["waits"]);
    Rehearsal(played)
}

impl Rehearsal {
    /// The node of each run of `upgrade`, with the second at which it started.
    pub fn starts(&self) -> Vec<(&str, u64)> {
        let second = |run: &Value| run["start"].as_f64().expect("a number") as u64;
        items(&self.0["runs"]).iter().map(|run| (text(&run["node"]), second(run))).collect()
    }

    /// Each minute in which some `upgrade` started, with how many did.
    pub fn waves(&self) -> Vec<(u64, usize)> {
        self.starts().chunk_by(|a, b| a.1 / 60 == b.1 / 60).map(|wave| (wave[0].1 / 60, wave.len())).collect()
    }
}
