//! usher beside the real system-upgrade-controller, on the same Plans.
//!
//! `SUC_BIN` is its binary. `USHER_COMPARE_PLANS` may name a folder of more Plans, and `USHER_COMPARE_SEED` gives
//! other generated ones. Whatever these tests let differ is listed in `docs/migration.md`.

mod cases;
mod generate;
mod jobs;

use std::collections::BTreeMap;

use cases::{Cases, name};
use usher_tests::*;

#[derive(Clone, Copy)]
enum Which {
    Suc,
    Usher,
}

fn start(cluster: &Cluster, which: Which) -> Controller {
    match which {
        Which::Suc => cluster.controller().suc().env("SYSTEM_UPGRADE_JOB_KUBECTL_IMAGE_WINDOWS", "example/kubectl:v1"),
        Which::Usher => cluster.controller(),
    }
    .start()
}

/// Fails with every path at which two values differ.
#[track_caller]
fn assert_same(suc: &Value, usher: &Value) {
    fn walk(path: &str, suc: &Value, usher: &Value, found: &mut Vec<String>) {
        match (suc, usher) {
            (Value::Object(left), Value::Object(right)) => {
                for key in left.keys().chain(right.keys().filter(|key| !left.contains_key(*key))) {
                    walk(&format!("{path}.{key}"), &suc[key], &usher[key], found);
                }
            }
            (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
                (0..left.len()).for_each(|at| walk(&format!("{path}[{at}]"), &left[at], &right[at], found));
            }
            _ if suc == usher => {}
            _ => found.push(format!("{path}\n    SUC:   {suc}\n    usher: {usher}")),
        }
    }
    let mut found = Vec::new();
    walk("", suc, usher, &mut found);
    assert!(found.is_empty(), "{} differences:\n{}", found.len(), found.join("\n"));
}

fn remove(value: &mut Value, pointer: &str) {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    if let Some(Value::Object(fields)) = value.pointer_mut(parent) {
        fields.remove(&key.replace("~1", "/"));
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[test]
#[ignore = "needs SUC_BIN, the path of a system-upgrade-controller"]
fn the_crd_is_sucs_but_for_descriptions_and_ushers_own_fields() {
    fn undescribed(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.remove("description");
                fields.values_mut().for_each(undescribed);
            }
            Value::Array(items) => items.iter_mut().for_each(undescribed),
            _ => {}
        }
    }
    let cluster = Cluster::start();
    let stored = || {
        let mut spec = cluster.get("CustomResourceDefinition", "plans.upgrade.cattle.io")["spec"].take();
        undescribed(&mut spec);
        spec
    };
    start(&cluster, Which::Suc).kill();
    let suc = stored();
    start(&cluster, Which::Usher);
    let own = "/versions/0/schema/openAPIV3Schema/properties/status/properties/usher";
    let mut usher = until("usher has updated the CRD", || Some(stored()).filter(|spec| spec.pointer(own).is_some()));
    remove(&mut usher, own);
    for path in ["properties/observedGeneration", "default"] {
        remove(&mut usher, &format!("/versions/0/schema/openAPIV3Schema/properties/status/{path}"));
    }
    for path in usher::plan::OWN_FIELDS {
        let path = path.replace('.', "/properties/");
        remove(&mut usher, &format!("/versions/0/schema/openAPIV3Schema/properties/spec/properties/{path}"));
    }
    // SUC requires `upgrade`, and usher either that or `reboot`.
    let spec = usher.pointer_mut("/versions/0/schema/openAPIV3Schema/properties/spec").unwrap();
    spec["required"] = spec.as_object_mut().unwrap().remove("anyOf").unwrap()[0]["required"].take();
    // Only server-side apply heeds this, and only on a list that several managers merge, which this one is not.
    let mut suc = suc;
    remove(
        &mut suc,
        "/versions/0/schema/openAPIV3Schema/properties/spec/properties/imagePullSecrets/items/x-kubernetes-map-type",
    );
    assert_same(&suc, &usher);
}

/// By Plan: whether it is valid, and if so its version and hash. One that the API server refuses is not valid.
fn verdicts(cluster: &Cluster, cases: &Cases) -> Value {
    cluster.apply(Objects(cases.others.clone()));
    let accepted = cases.plans.iter().filter(|plan| cluster.try_apply((*plan).clone()).is_ok()).count();
    let verdicts: BTreeMap<String, Value> = until("every Plan is complete or refused", || {
        // SUC calls a Plan with a malformed selector valid, and tells of the fault only in an Event.
        let mut unselectable = cluster.list("Event", NAMESPACE);
        unselectable.retain(|event| event["reason"] == "SelectNodesFailed");
        let verdict = |plan: &Value| {
            let status = PlanStatus(plan["status"].clone());
            let refused = status.condition("Validated")["status"] == "False"
                || unselectable.iter().any(|event| event["involvedObject"]["name"] == name(plan));
            let verdict =
                if refused { json!("refused") } else { json!({"version": status.version(), "hash": status.hash()}) };
            (refused || status.is("Complete")).then(|| (name(plan).to_owned(), verdict))
        };
        Some(cluster.list("Plan", NAMESPACE).iter().filter_map(verdict).collect::<BTreeMap<_, _>>())
            .filter(|all| all.len() == accepted)
    });
    let verdict = |plan| verdicts.get(name(plan)).cloned().unwrap_or(json!("refused"));
    cases.plans.iter().map(|plan| (name(plan), verdict(plan))).collect()
}

#[test]
#[ignore = "needs SUC_BIN, the path of a system-upgrade-controller"]
fn the_controller_accepts_refuses_and_hashes_plans_as_suc_does() {
    let [suc, usher] = [Which::Suc, Which::Usher].map(|which| {
        let cluster = Cluster::start();
        start(&cluster, which);
        verdicts(&cluster, &Cases::to_judge())
    });
    assert_same(&suc, &usher);
}

#[test]
#[ignore = "needs SUC_BIN, the path of a system-upgrade-controller"]
fn check_accepts_refuses_and_hashes_plans_as_suc_does_with_no_cluster() {
    let cluster = Cluster::start();
    start(&cluster, Which::Suc);
    let mut cases = Cases::to_judge();
    cases.plans.retain(|plan| plan["spec"]["version"].is_string());
    let suc = verdicts(&cluster, &cases);
    let refused = suc.as_object().unwrap().values().filter(|verdict| *verdict == "refused").count();
    println!("{} Plans, of which {refused} are refused", cases.plans.len());
    assert!(refused > 0 && refused < cases.plans.len() / 2);

    let file = cluster.scratch("cases.json");
    std::fs::write(&file, json!([cases.others, cases.plans]).to_string()).unwrap();
    let report: Value =
        serde_json::from_str(&cluster.cli(&["check", "-o", "json", file.to_str().unwrap()]).stdout).unwrap();
    let verdict = |plan: &Value| match plan["valid"].as_bool().unwrap() {
        true => json!({"version": plan["version"], "hash": plan["hash"]}),
        false => json!("refused"),
    };
    assert_same(
        &suc,
        &items(&report["plans"]).iter().map(|plan| (plan["name"].as_str().unwrap(), verdict(plan))).collect(),
    );
}

/// Rolls every Plan over a node of its own, hands the cluster to the other controller, and gives what the first left.
fn roll(first: Which, second: Which) -> Value {
    let cluster = Cluster::start();
    let controller = start(&cluster, first);
    let cases = Cases::to_run();
    cluster.add_nodes(cases.nodes.clone());
    cluster.apply(Objects([&cases.others[..], &cases.plans[..]].concat()));
    let all_are = |holds: &dyn Fn(&PlanStatus) -> bool| {
        cluster.list("Plan", NAMESPACE).iter().all(|plan| holds(&PlanStatus(plan["status"].clone())))
    };
    eventually("every node is upgraded", || cluster.upgrades().len() >= cases.plans.len());
    eventually("every Plan is complete", || all_are(&|status| status.is("Complete")) && cluster.cordoned().is_empty());
    eventually("every Job will expire", || {
        cluster.list("Job", NAMESPACE).iter().all(|job| job["spec"]["ttlSecondsAfterFinished"].is_number())
    });
    let outcome = |plan| (name(plan), outcome(&cluster, name(plan)));
    let outcomes: Value = cases.plans.iter().map(outcome).collect();
    println!("{} Plans have run", cases.plans.len());

    let report = cluster.cli(&["check", "--live"]).succeeded();
    assert!(report.contains("No node would be upgraded again"), "{report}");
    controller.kill();
    let runs = cluster.runs().len();
    cluster.apply(plan("witness").select("witness", "none"));
    start(&cluster, second);
    cluster.wait_complete("witness", "v1");
    never("the second controller runs anything", secs(10), || cluster.runs().len() != runs);
    assert!(all_are(&|status| status.is("Complete")));
    outcomes
}

fn outcome(cluster: &Cluster, plan: &str) -> Value {
    let status = cluster.status(plan);
    let conditions = ["Validated", "LatestResolved", "Complete"].map(|type_| {
        let condition = status.condition(type_);
        json!([condition["status"], condition["reason"]])
    });
    let upgrades = cluster.upgrades().plan(plan);
    json!({
        "status": {"version": status.version(), "hash": status.hash(), "applying": status.0["applying"], "conditions": conditions},
        "cordoned": upgrades.iter().map(|run| run.cordoned).collect::<Vec<_>>(),
        "labels": cluster.get("Node", &upgrades[0].node)["metadata"]["labels"],
        "job": jobs::in_common_form(cluster.jobs(plan)),
    })
}

#[test]
#[ignore = "needs SUC_BIN, the path of a system-upgrade-controller"]
fn both_leave_the_same_jobs_labels_and_status_and_neither_reruns_the_others_nodes() {
    assert_same(&roll(Which::Suc, Which::Usher), &roll(Which::Usher, Which::Suc));
}
