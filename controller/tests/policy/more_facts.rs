//! Past starts, replies from URLs, `fields`, and a rule in CEL on a large read.

use std::sync::Arc;

use serde_json::{Value, json};
use usher::facts::{Availability, ReadKey, Reading, Request};
use usher::policy::Source;
use usher::rollout::Ledger;

use crate::fleet::{Fleet, assert_fails_closed, assert_says};

fn known(items: Vec<Value>) -> Availability<Reading> {
    Availability::Known(Reading { items, ..Reading::default() })
}

#[test]
fn a_ledger_that_has_granted_slots_and_kept_no_starts_holds_a_rate_for_one_stretch() {
    let mut fleet = Fleet::new(3);
    fleet.install(&Source::stock("rate", "{stock: budget, config: {rate: {nodes: 1, per: 1h}}}"));
    fleet.pass();
    fleet.ledger = Some(Ledger { slots: Vec::new(), starts: None, ..fleet.ledger.take().unwrap() });
    for seconds in [0, 3_599] {
        assert_says(&fleet.after(seconds).pass().wait("os", "rate").unwrap().reason.text, "not all starts");
    }
    fleet.after(1).pass();
    assert_eq!(fleet.slots("os") + fleet.slots("k3s"), 1);
}

#[test]
fn a_reply_that_is_missing_or_stale_holds_only_its_own_node_and_a_slots_reply_is_kept() {
    let mut fleet = Fleet::new(6);
    fleet.edit_os(json!({"concurrency": 1}), json!({}));
    let reads = "[{name: ticket, url: 'http://desk/$(VERSION)/$(NODE)'}]";
    fleet.install(&Source::stock(
        "desk",
        format!("{{stock: cel, reads: {reads}, config: {{admit: 'reads.ticket[0]'}}}}"),
    ));
    let requests = fleet.pass().last.needs.requests.clone();
    let Request { plan, version, .. } = &requests[0];
    assert_eq!((requests.len(), plan, version.as_deref(), fleet.slots("os")), (6, &None, Some("v2"), 0));

    // The last five are asked about together.
    let stale = Reading { items: vec![true.into()], fetched: None, stale_at: Some(fleet.now) };
    let replies = [(1, Availability::Known(stale)), (2, known(vec![false.into()])), (4, known(vec![true.into()]))];
    Arc::make_mut(&mut fleet.facts).replies.extend(replies.map(|(at, reply)| (requests[at].clone(), reply)));
    assert_eq!(Some(&fleet.pass().report("os").slots[0].node), requests[4].node.as_ref());
    assert_eq!(fleet.pass().last.needs.requests, requests[4..5]);
}

#[test]
fn gate_asks_for_the_time_only_of_a_reply_that_would_pass_after_the_last_node() {
    let mut fleet = Fleet::new(3);
    fleet.edit_os(json!({}), json!({}));
    let check = "{name: ticket, when: [start], http: {url: 'http://desk/$(NODE)'}, require: {open: true}}";
    fleet.install(&Source::stock("desk", format!("{{stock: gate, config: {{delay: 0s, checks: [{check}]}}}}")));
    let requests = fleet.pass().last.needs.requests.clone();
    let fetched = Some(fleet.now);
    let reply = |open| Availability::Known(Reading { items: vec![json!({"open": open})], fetched, stale_at: None });
    Arc::make_mut(&mut fleet.facts).replies.extend(requests.iter().map(|request| (request.clone(), reply(false))));
    assert!(fleet.pass().last.needs.timed_requests.is_empty());

    let released = Some(fleet.after(1).now);
    fleet.ledger.as_mut().unwrap().plans.get_mut("os").unwrap().current.last_release = released;
    Arc::make_mut(&mut fleet.facts).replies.insert(requests[1].clone(), reply(true));
    assert_eq!(Vec::from_iter(fleet.pass().last.needs.timed_requests.clone()), requests[1..2]);
    assert_eq!(fleet.slots("os"), 0);
}

#[test]
fn a_rate_still_holds_after_the_clock_has_stepped_back_and_been_corrected() {
    let mut fleet = Fleet::new(3);
    fleet.install(&Source::stock("rate", "{stock: budget, config: {rate: {nodes: 1, per: 1h}}}"));
    fleet.pass().after(-7_200).pass().after(7_260).pass();
    assert_eq!(fleet.slots("os") + fleet.slots("k3s"), 1);
}

#[test]
fn asking_for_a_field_that_is_left_out_breaks_the_policy() {
    let manifest = "
stock: gate
reads: [{name: pods, apiVersion: v1, kind: Pod, fields: [spec.nodeName]}]
config: {checks: [{name: pods, where: {status.phase: Running}, expect: none}]}";
    let mut fleet = Fleet::new(1);
    fleet.install(&Source::stock("batch", manifest));
    let key = ReadKey { policy: "batch".into(), name: "pods".into() };
    Arc::make_mut(&mut fleet.facts).reads.insert(key, known(vec![json!({"spec": {"nodeName": "node-0"}})]));
    assert_says(
        fleet.pass().cause("os", "batch"),
        "status.phase of pods, which is left out; add it to that read's fields",
    );
}

#[test]
fn a_wrong_read_or_verdict_in_a_manifest_is_named() {
    for (keys, cause) in [
        ("reads: [pod]", "did you mean pods?"),
        ("allow: [notNeeded]", "did you mean not-needed?"),
        ("reads: [{name: a, url: desk/open}]", "reads[0].url is not an address"),
        ("reads: [{name: a, url: 'http://me:pw@desk/'}]", "holds a user or a password"),
        ("reads: [{name: a, url: 'http://desk/{node}'}]", "use one of $(PLAN), $(VERSION), $(NODE)"),
        ("reads: [{name: a, url: 'http://desk/', kind: Pod}]", "unknown key \"reads[0].kind\""),
        ("reads: [{name: a, apiVersion: v1, kind: Pod, fields: []}]", "reads[0].fields: it is empty"),
        ("reads: [{name: a, apiVersion: v1, kind: Pod, fieldSelector: running}]", "such as status.phase=Running"),
    ] {
        assert_fails_closed(&Source::stock("bad", format!("{{stock: skew, plans: [os], {keys}}}")), cause);
    }
}

#[test]
fn the_rule_on_last_replicas_serves_200_nodes_and_2000_volumes() {
    let example = include_str!("../../../examples/last-replica/configmap.yaml");
    let manifest = usher::policy::Manifest::document(example).unwrap()["data"]["policy.yaml"].take();
    // Each node's last volume has no other replica in the second case, so every item has to be looked at.
    for (lone_from, concurrency, slots) in [(2_000, 1, 1), (1_800, 200, 0), (2_000, 20, 20)] {
        let mut fleet = Fleet::new(200);
        fleet.edit_os(json!({"concurrency": concurrency}), json!({}));
        assert_eq!(fleet.install(&Source::stock("replicas", manifest.as_str().unwrap())).fault(), None);
        let replica = |(volume, copy): (usize, usize)| {
            let name = format!("pvc-{volume:08}-6d1b-4f0e-9c57-0242ac120002");
            let node = format!("node-{}", (volume + copy * (1 + volume / 200)) % 200);
            let failed_at = if copy > 0 && volume >= lone_from { "2026-01-02T00:00:00Z" } else { "" };
            json!({
                "apiVersion": "longhorn.io/v1beta2", "kind": "Replica",
                "metadata": {"name": format!("{name}-r-{copy:08}"), "namespace": "longhorn-system"},
                "spec": {"volumeName": name, "nodeID": node, "healthyAt": "2026-01-01T00:00:00Z", "failedAt": failed_at},
            })
        };
        let replicas = (0..2_000).flat_map(|volume| [0, 1, 2].map(|copy| (volume, copy))).map(replica).collect();
        let key = ReadKey { policy: "replicas".into(), name: "replicas".into() };
        Arc::make_mut(&mut fleet.facts).reads.insert(key, known(replicas));

        fleet.pass();
        let usage = fleet.registry.take_usage().remove(0);
        println!("{} slots: {usage:?}", fleet.slots("os"));
        assert_eq!(usage.faults, 0, "{:?}", fleet.wait("os", "replicas"));
        assert_eq!(fleet.slots("os"), slots);
    }
}
