use serde_json::json;

use super::*;
use crate::plan::Selector;

fn plan(selector: Value) -> Plan {
    serde_json::from_value(json!({"spec": {"nodeSelector": selector}})).unwrap()
}

fn expression(key: &str, operator: &str, values: &[&str]) -> Plan {
    plan(json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]}))
}

fn selected(plans: &[Plan], count: usize) -> Vec<usize> {
    let nodes = nodes(count, plans.iter(), &[]);
    assert_eq!(nodes.len(), count);
    let count = |plan: &Plan| {
        let selector = Selector::new(plan.spec.node_selector.as_ref().unwrap()).unwrap();
        nodes.iter().filter(|node| selector.matches(|key| node.labels.get(key))).count()
    };
    plans.iter().map(count).collect()
}

#[test]
fn a_pair_gets_a_few_servers_and_many_agents_and_a_third_plan_gets_both() {
    let role = "node-role.kubernetes.io/control-plane";
    let plans =
        [expression(role, "DoesNotExist", &[]), expression(role, "In", &["true"]), expression("os", "Exists", &[])];
    assert_eq!(selected(&plans, 2), [1, 1, 2]);
    assert_eq!(selected(&plans, 5), [4, 1, 5]);
    assert_eq!(selected(&plans, 100), [97, 3, 100]);
}

#[test]
fn servers_and_workers_stay_apart_though_one_node_could_be_both() {
    let plans = ["control-plane", "worker"].map(|role| expression(&format!("{ROLE_PREFIX}{role}"), "Exists", &[]));
    assert_eq!(selected(&plans, 10), [3, 7]);
}

#[test]
fn the_plan_that_another_prepares_for_has_the_servers_whatever_their_label() {
    let [mut servers, mut agents] = ["first", "second"].map(|key| expression(key, "Exists", &[]));
    servers.metadata.name = Some("servers".into());
    let prepare = agents.spec.prepare.get_or_insert_default();
    (prepare.image, prepare.args) = ("rancher/k3s-upgrade".into(), vec!["prepare".into(), "servers".into()]);
    assert_eq!(selected(&[servers, agents], 10), [3, 7]);
}

#[test]
fn a_plan_for_every_node_has_more_than_the_servers() {
    let servers = expression("node-role.kubernetes.io/control-plane", "Exists", &[]);
    assert_eq!(selected(&[servers, plan(json!({}))], 10), [3, 10]);
}

#[test]
fn plans_that_exclude_each_other_split_the_fleet() {
    let plans = [plan(json!({"matchLabels": {"pool": "db"}})), expression("pool", "NotIn", &["db"]), plan(json!({}))];
    assert_eq!(selected(&plans, 6), [3, 3, 6]);
    assert_eq!(selected(&[expression(names::OS_LABEL, "NotIn", &["linux"])], 2), [2]);
}

#[test]
fn a_plan_that_lists_hostnames_gets_those_and_no_more() {
    assert_eq!(selected(&[expression(names::HOSTNAME_LABEL, "In", &["x", "y"])], 5), [2]);
}

#[test]
fn every_lane_has_every_group() {
    let config = json!({"laneLabel": "pool", "groupLabel": "zone", "hold": ["web/b"]});
    let nodes = nodes(6, [plan(json!({}))].iter(), &[config]);
    let place = |node: &NodeFacts| ["pool", "zone"].map(|key| node.labels.get(key).unwrap()).join("/");
    let mut places = Vec::from_iter(nodes.iter().map(place));
    places.sort();
    assert_eq!(places, ["app/a", "app/b", "app/c", "web/a", "web/b", "web/c"]);
}

#[test]
fn kubelets_start_one_step_behind_the_plans() {
    let before = |version| kubelet_version_before([version, "v2"].into_iter());
    assert_eq!(["v1.34.1+k3s1", "v1.34.0-rke2r1", "v1.2.3"].map(before), ["v1.34.0+k3s1", "v1.33.0+rke2r1", "v1.34.0"]);
}
