//! Plays a world as a scenario of `usher policy test`.

use std::path::Path;
use std::process::Command;

use census::{AGREES, Question, Task};
use usher::simulate::Setup;
use usher_tests::*;

use super::world::{DATABASE_NODE, Fate, NodeEdit, Step, TAINTED_NODE};
use super::{Story, manifests, question_object};

const STEP_SECONDS: i64 = 120;
/// By then a step has come to rest. The policy answers until the step ends, which leaves time for a Lease's renewal.
const ASKED_AFTER: i64 = 105;

/// `folder` has the module, as `census.wasm`.
pub fn assert_agrees(stories: &[Story], folder: &Path) {
    let mut command = Command::new(usher_binary());
    command.current_dir(folder).args(["policy", "test", "--module", "census.wasm", "-o", "json"]);
    for story in stories {
        let file = format!("seed-{:06}.yaml", story.seed);
        let documents = Vec::from_iter(documents(story).iter().map(Value::to_string));
        std::fs::write(folder.join(&file), documents.join("\n---\n")).unwrap();
        command.args(["--scenario", &file]);
    }
    let output = Output::of(&mut command, "");
    let report: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{}", output.stderr));
    let scenarios = report["scenarios"].as_array().unwrap();
    assert_eq!(scenarios.len(), stories.len());
    let faults = Vec::from_iter(stories.iter().zip(scenarios).filter_map(|(story, played)| first_fault(story, played)));
    assert!(faults.is_empty(), "the simulator differs from the kit:\n{}", faults.join("\n\n"));
}

fn first_fault(story: &Story, played: &Value) -> Option<String> {
    let log = played["log"].as_array().unwrap();
    let differs = (0..story.steps.len()).find_map(|step| {
        let prefix = format!("step {step} ");
        let lines = Vec::from_iter(log.iter().filter(|line| line["text"].as_str().unwrap().starts_with(&prefix)));
        let last = lines.iter().filter(|line| line["at"] == lines[lines.len() - 1]["at"]);
        let last = Vec::from_iter(last.map(|line| line["text"].as_str().unwrap()));
        let agrees = last.last() == Some(&&*format!("{prefix}{AGREES}"));
        (!agrees).then(|| format!("{}\n{}\n{}", story.up_to(step), last.join("\n"), played["faults"]))
    });
    // No world comes to an end, and it is no matter whether a failed node is part of that.
    let mut faults = played["faults"].as_array().unwrap().iter().filter_map(Value::as_str);
    differs.or_else(|| Some(format!("seed {}: {}", story.seed, faults.find(|fault| !fault.starts_with("outcome:"))?)))
}

fn documents(story: &Story) -> Vec<Value> {
    let nodes = story.setting.nodes.iter().map(|node| {
        let labels = Value::from_iter(node.labels.iter().copied());
        let taints = Vec::from_iter((node.name == TAINTED_NODE).then_some("gpu=yes:NoSchedule"));
        json!({"name": node.name, "labels": labels, "kubeletVersion": node.kubelet, "osImage": node.os_image,
            "kernelVersion": node.kernel, "allocatable": {"cpu": node.cpu.0, "memory": "32Gi"}, "taints": taints})
    });
    let fates = story.setting.fates.iter().map(|(plan, node, fate)| match fate {
        Fate::Succeeds => json!({"plan": plan, "node": node, "takes": "5s"}),
        Fate::Fails => json!({"plan": plan, "node": node, "takes": "5s", "exitCode": 1}),
        Fate::Hangs => json!({"plan": plan, "node": node, "takes": "3h"}),
    });
    let scenario = json!({
        "apiVersion": "usher.upgrade.cattle.io/v1", "kind": "Scenario",
        "nodes": Vec::from_iter(nodes),
        "workloads": [{"name": "db", "kind": "StatefulSet", "labels": {"app": "db"}, "requests": {"cpu": "250m"}, "nodes": [DATABASE_NODE], "maxUnavailable": 0}],
        "jobs": Vec::from_iter(fates.chain([json!({"plan": "scan", "needed": false})])),
        "reads": {"http://tickets.invalid/watch/n1": {"about": "/watch/n1"}},
        "controller": {"backoffLimit": 0},
        "events": events(story),
        "expect": {"outcome": "stuck"},
    });
    let policies = manifests("http://tickets.invalid").map(|(name, manifest)| policy(name, &manifest));
    let question = question_object(&Question::default());
    [scenario, question].into_iter().chain(policies).chain(story.setting.plans.clone()).collect()
}

fn events(story: &Story) -> Vec<Value> {
    let (mut events, mut question) = (Vec::new(), Question::default());
    for (played, began) in story.steps.iter().zip((0..).map(|number| number * STEP_SECONDS)) {
        let mut add = |after: i64, mut event: Value| {
            event["at"] = format!("{}s", began + after).into();
            events.push(event);
        };
        if let Some(step) = &played.step {
            question.steps.push(Setup::USUAL_START.as_millisecond() + began * 1000);
            question.order = step.order();
            add(0, json!({"apply": question_object(&question)}));
            event(step).into_iter().for_each(|event| add(0, event));
        }
        let (selectors, task) = (played.selectors.clone(), Task::Compare(played.expected.clone(), Vec::new()));
        add(ASKED_AFTER, json!({"apply": question_object(&Question { selectors, task, ..question.clone() })}));
        add(STEP_SECONDS - 1, json!({"apply": question_object(&Question::default())}));
    }
    events
}

fn event(step: &Step) -> Option<Value> {
    Some(match step {
        Step::Order(_) => return None,
        Step::Item(item) => json!({"apply": item}),
        Step::Plan(plan, edit) => match edit.patch(|| "$(LATEST_HASH)".into()) {
            Some((annotations, spec)) => json!({"plan": plan, "annotations": annotations, "spec": spec}),
            None => json!({"plan": plan, "delete": true}),
        },
        Step::Node(node, edit) => {
            let mut event = match edit {
                NodeEdit::Cordon(is) => json!({"cordoned": is}),
                NodeEdit::Ready(is) => json!({"ready": is}),
                NodeEdit::DiskPressure(is) => json!({"conditions": {"DiskPressure": is}}),
                NodeEdit::Reboot => json!({"reboots": "5s"}),
                _ => edit.metadata()?,
            };
            event["node"] = json!(node);
            event
        }
    })
}
