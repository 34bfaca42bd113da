//! What earlier releases made must work in this one. A release adds a folder of fixtures, and none is ever changed.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use usher::facts::{Availability, Reading};
use usher::policy::{Source, WIT};
use usher::rollout::PolicyState;

use crate::fleet::Fleet;

fn releases() -> Vec<PathBuf> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/releases")).unwrap();
    let releases = Vec::from_iter(folder.map(|entry| entry.unwrap().path()));
    assert!(!releases.is_empty());
    releases
}

#[test]
fn each_releases_manifest_and_module_still_load_and_decide() {
    for release in releases() {
        let manifest = std::fs::read_to_string(release.join("policy.yaml")).unwrap();
        let module = std::fs::read(release.join("policy.wasm.gz")).unwrap();
        let mut fleet = Fleet::new(4);
        let loaded = fleet.install(&Source::with_module("old", manifest, module));
        assert_eq!((loaded.fault(), loaded.workloads(), loaded.reads().len()), (None, true, 2), "{release:?}");
        let answers = fleet.registry.reads().map(|(key, _)| (key, Availability::Known(Reading::default())));
        Arc::make_mut(&mut fleet.facts).reads.extend(answers);

        let nodes = Vec::from_iter(fleet.pass().pass().report("os").slots.iter().map(|slot| &*slot.node));
        assert_eq!(nodes, ["node-1", "node-3"], "{release:?}");
        assert!(fleet.wait("os", "old").is_some(), "{release:?}");
        assert_eq!((fleet.slots("k3s"), &fleet.registry.list()[0].state), (1, &PolicyState::Ready));
    }
}

/// Each type and function of each interface, without comments or spaces.
fn declarations(wit: &str) -> BTreeSet<String> {
    let lines = wit.lines().map(|line| line.split("//").next().unwrap().replace(' ', ""));
    let (mut all, mut within, mut open) = (BTreeSet::new(), String::new(), String::new());
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with("use")) {
        if open.is_empty() && ["interface", "world"].iter().any(|word| line.starts_with(word)) {
            within = line;
            continue;
        }
        open += &line;
        if line.ends_with([';', '}']) {
            all.insert(format!("{within}{}", std::mem::take(&mut open)));
        }
    }
    all
}

/// One module uses only a part of the interface, and a case added to an enum breaks it only when that case comes.
#[test]
fn nothing_of_a_released_interface_has_changed_or_gone() {
    let now = declarations(WIT);
    assert_ne!(now, declarations(&WIT.replace("skipped,", "skipped, later,")));
    for release in releases() {
        let then = declarations(&std::fs::read_to_string(release.join("policy.wit")).unwrap());
        assert_eq!(Vec::from_iter(then.difference(&now)), [""; 0], "{release:?}");
    }
}
