//! The pretend kubelets report what a real one does. The same Jobs meet the same fates on a node of each kind.

use std::fs;

use usher_tests::*;

use crate::machines::{BUSYBOX, Machines};

const REAL: &str = "n1";
const PRETEND: &str = "pretend";
const NODES: [&str; 2] = [REAL, PRETEND];

/// What a container does.
#[derive(Clone, Copy)]
enum Does {
    Succeed,
    Fail,
    Hang,
    LackItsImage,
}

/// What befalls its pod then.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    None,
    Deadline,
    Deletion,
    Reboot,
}

struct Case {
    name: &'static str,
    prepare: Option<Does>,
    upgrade: Does,
    fate: Fate,
}

const fn case(name: &'static str, prepare: Option<Does>, upgrade: Does, fate: Fate) -> Case {
    Case { name, prepare, upgrade, fate }
}

const CASES: [Case; 10] = [
    case("succeeds", Some(Does::Succeed), Does::Succeed, Fate::None),
    case("fails", None, Does::Fail, Fate::None),
    case("prepare-fails", Some(Does::Fail), Does::Succeed, Fate::None),
    case("deadline", None, Does::Hang, Fate::Deadline),
    case("deleted-unstarted", None, Does::LackItsImage, Fate::Deletion),
    case("deleted-unprepared", Some(Does::LackItsImage), Does::Succeed, Fate::Deletion),
    case("deleted-preparing", Some(Does::Hang), Does::Succeed, Fate::Deletion),
    case("deleted-prepared", Some(Does::Succeed), Does::LackItsImage, Fate::Deletion),
    case("reboot", Some(Does::Succeed), Does::Hang, Fate::Reboot),
    case("reboot-preparing", Some(Does::Hang), Does::Succeed, Fate::Reboot),
];

impl Does {
    /// The container for the real kubelet, once the pretend ones have been told to do the same.
    fn container(self, cluster: &Cluster, case: &str, name: &str) -> Value {
        let script = Script::plan(case).container(name);
        let (script, image, command) = match self {
            Self::Succeed => (script, BUSYBOX, "true"),
            Self::Fail => (script.fails(3, "disk full"), BUSYBOX, "echo disk full; exit 3"),
            Self::Hang => (script.held(), BUSYBOX, "sleep 3600"),
            Self::LackItsImage => (script.image_is_missing(), "localhost/missing:v1", "true"),
        };
        cluster.script(script);
        json!({"name": name, "image": image, "command": ["sh", "-c", command],
            "terminationMessagePolicy": "FallbackToLogsOnError"})
    }
}

impl Case {
    /// A finalizer keeps the pod's last status to be read.
    fn start(&self, cluster: &Cluster, node: &str) {
        let prepare = Vec::from_iter(self.prepare.map(|does| does.container(cluster, self.name, "prepare")));
        cluster.apply(json!({
            "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": format!("{}-{node}", self.name)},
            "spec": {"backoffLimit": 0, "template": {
                "metadata": {"labels": {"upgrade.cattle.io/plan": self.name}, "finalizers": ["example.com/keep"]},
                "spec": {
                    "nodeName": node, "restartPolicy": "Never", "hostNetwork": true, "terminationGracePeriodSeconds": 2,
                    "initContainers": prepare, "containers": [self.upgrade.container(cluster, self.name, "upgrade")],
                },
            }},
        }));
    }

    fn pod(&self, cluster: &Cluster, node: &str) -> Value {
        let job = format!("{}-{node}", self.name);
        let mut pods = cluster.list("Pod", NAMESPACE).into_iter();
        pods.find(|pod| pod["metadata"]["labels"]["job-name"] == job).unwrap_or_default()
    }

    fn wait_until_stuck(&self, cluster: &Cluster, node: &str) {
        let (name, does) = match self.prepare {
            Some(does @ (Does::Hang | Does::LackItsImage)) => ("prepare", does),
            _ => ("upgrade", self.upgrade),
        };
        eventually(&format!("{} is stuck on {node}", self.name), || {
            let state = &essence(&self.pod(cluster, node))[name]["state"];
            match does {
                Does::Hang => state.get("running").is_some(),
                _ => state["waiting"]["reason"] == "ImagePullBackOff",
            }
        });
    }

    fn last_status(&self, cluster: &Cluster, node: &str) -> Value {
        until(&format!("{} has ended on {node}", self.name), || {
            Some(essence(&self.pod(cluster, node))).filter(|it| it["phase"] == "Failed" || it["phase"] == "Succeeded")
        })
    }
}

/// What usher reads of a pod's status, without times and IDs.
fn essence(pod: &Value) -> Value {
    let status = &pod["status"];
    let mut essence = json!({"phase": status["phase"], "reason": status["reason"]});
    let lists = ["initContainerStatuses", "containerStatuses"].map(|list| status[list].as_array());
    for container in lists.into_iter().flatten().flatten() {
        for field in ["state", "lastState"] {
            for (kind, detail) in container[field].as_object().into_iter().flatten() {
                let mut detail = detail.as_object().cloned().unwrap_or_default();
                detail.retain(|key, _| ["reason", "message", "exitCode"].contains(&key.as_str()));
                essence[container["name"].as_str().unwrap()][field][kind] = detail.into();
            }
        }
    }
    essence
}

#[test]
#[ignore = "needs root: make test-nodes"]
fn the_pretend_kubelets_end_a_pod_as_a_real_one_does() {
    let cluster = Cluster::start();
    let machines = Machines::boot(&cluster, 1);
    cluster.add_nodes([node(PRETEND)]);
    let each = || CASES.iter().flat_map(|case| NODES.map(|node| (case, node)));
    each().for_each(|(case, node)| case.start(&cluster, node));
    for (case, node) in each().filter(|(case, _)| case.fate != Fate::None) {
        case.wait_until_stuck(&cluster, node);
        match case.fate {
            Fate::Deadline => {
                cluster.patch("Job", &format!("{}-{node}", case.name), json!({"spec": {"activeDeadlineSeconds": 1}}));
            }
            Fate::Deletion => cluster.delete("Pod", case.pod(&cluster, node)["metadata"]["name"].as_str().unwrap()),
            Fate::None | Fate::Reboot => {}
        }
    }

    let mut differences = Vec::new();
    let mut compare = |case: &Case| {
        let [real, pretend] = NODES.map(|node| case.last_status(&cluster, node));
        eprintln!("{}: {real}", case.name);
        if real != pretend {
            differences.push(format!("{}\n  real:    {real}\n  pretend: {pretend}", case.name));
        }
    };
    CASES.iter().filter(|case| case.fate != Fate::Reboot).for_each(&mut compare);
    fs::write(machines.path(REAL, "reboot"), "").unwrap();
    cluster.power_off(PRETEND);
    cluster.boot(PRETEND);
    CASES.iter().filter(|case| case.fate == Fate::Reboot).for_each(&mut compare);
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
