//! Plays a world on a real API server, under the controller.

use census::{AGREES, Question, Task, WATCH};
use jiff::Timestamp;
use usher_tests::*;

use super::world::{DATABASE_NODE, Fate, NodeEdit, Setting, Step, TAINTED_NODE};
use super::{Story, manifests, question_object};

pub fn assert_agrees(story: &Story, module: &[u8]) {
    let cluster = Cluster::start();
    let controller = set_up(&cluster, &story.setting, module);
    let mut question = Question::default();
    for (number, played) in story.steps.iter().enumerate() {
        if let Some(step) = &played.step {
            question.steps.push(Timestamp::now().as_millisecond());
            question.order = step.order();
        }
        // The test cluster runs no node controller.
        let task = Task::Compare(played.expected.clone(), vec!["from the node controller".into()]);
        cluster.apply(question_object(&Question { selectors: played.selectors.clone(), task, ..question.clone() }));
        played.step.iter().for_each(|step| take(&cluster, step));

        let (agrees, mut last) = (format!("step {number} {AGREES}"), String::new());
        eventually(&format!("the controller agrees with the kit on {}", story.up_to(number)), || {
            let result = result(&cluster);
            if std::mem::replace(&mut last, result.clone()) != result {
                eprintln!("{result}");
            }
            result == agrees
        });
    }
    assert!(!controller.log().contains("a policy failed"), "seed {}", story.seed);
}

/// The policy's note.
fn result(cluster: &Cluster) -> String {
    let ledger = cluster.get("ConfigMap", &format!("{CONTROLLER_NAME}-ledger"));
    let json = ledger["data"]["ledger.json"].as_str().unwrap_or("null");
    let ledger: Value = serde_json::from_str(json).unwrap();
    ledger["plans"][WATCH]["current"]["earlyNotes"]["census"].as_str().unwrap_or_default().to_owned()
}

fn set_up(cluster: &Cluster, setting: &Setting, module: &[u8]) -> Controller {
    cluster.add_nodes(setting.nodes.iter().map(|it| {
        let info = json!({"kubeletVersion": it.kubelet, "osImage": it.os_image, "kernelVersion": it.kernel});
        let plain = node(it.name).with(json!({"status": {"nodeInfo": info, "allocatable": {"cpu": it.cpu.0}}}));
        let labelled = it.labels.iter().fold(plain, |node, (key, value)| node.label(key, value));
        if it.name == TAINTED_NODE { labelled.taint("gpu", "yes", "NoSchedule") } else { labelled }
    }));
    cluster.renew_node_leases(secs(3));
    let containers = json!([{"name": "db", "image": "example/db", "resources": {"requests": {"cpu": "250m"}}}]);
    cluster.app("StatefulSet", "db", json!({"nodeName": DATABASE_NODE, "containers": containers}));
    cluster.apply(json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "db", "namespace": "default"},
        "spec": {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "db"}}},
    }));
    cluster.script(Script::plan("scan").container("probe").fails(1, ""));
    for (plan, node, fate) in &setting.fates {
        let script = Script::plan(plan).node(node);
        cluster.script(match fate {
            Fate::Succeeds => script,
            Fate::Fails => script.fails(1, ""),
            Fate::Hangs => script.held(),
        });
    }
    manifests(&serve_tickets(cluster))
        .into_iter()
        .for_each(|(name, manifest)| cluster.apply(module_policy(name, &manifest, module)));
    // The deadline is that of deploy/, which the kit and the simulator assume.
    let launch = cluster.controller().env("SYSTEM_UPGRADE_JOB_ACTIVE_DEADLINE_SECONDS", "900");
    let controller = launch.env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    setting.plans.iter().for_each(|plan| cluster.apply(plan.clone()));
    controller
}

/// Gives the address of a server that answers each request with its path.
fn serve_tickets(cluster: &Cluster) -> String {
    let listener = cluster.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let echo = axum::Router::new().fallback(async |uri: http::Uri| json!({"about": uri.path()}).to_string());
    cluster.spawn(async { axum::serve(listener, echo).await.unwrap() });
    address
}

fn take(cluster: &Cluster, step: &Step) {
    match step {
        Step::Order(_) => {}
        Step::Item(item) => {
            let mut item = item.clone();
            item["metadata"].as_object_mut().unwrap().remove("resourceVersion");
            cluster.apply(item);
        }
        Step::Plan(plan, edit) => match edit.patch(|| latest_hash(cluster, plan)) {
            Some((annotations, spec)) => {
                cluster.patch("Plan", plan, json!({"metadata": {"annotations": annotations}, "spec": spec}))
            }
            None => cluster.delete("Plan", plan),
        },
        Step::Node(node, edit) => match edit {
            NodeEdit::Cordon(is) => cluster.patch("Node", node, json!({"spec": {"unschedulable": is}})),
            NodeEdit::Ready(is) => cluster.set_condition(node, "Ready", *is),
            NodeEdit::DiskPressure(is) => cluster.set_condition(node, "DiskPressure", *is),
            NodeEdit::Reboot => {
                cluster.power_off(node);
                cluster.boot(node);
            }
            _ => cluster.patch("Node", node, json!({"metadata": edit.metadata()})),
        },
    }
}

fn latest_hash(cluster: &Cluster, plan: &str) -> String {
    until("the status is current", || {
        let (object, status) = (cluster.get("Plan", plan), cluster.status(plan));
        (status.0["usher"]["observedGeneration"] == object["metadata"]["generation"]).then(|| status.hash().to_owned())
    })
}
