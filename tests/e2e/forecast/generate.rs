//! Generated clusters: a few nodes and harmless workloads, with one thing among them that blocks a rollout or nearly does.

use usher::simulate::SeededRandom;
use usher_tests::*;

pub const ARRANGEMENTS: u64 = 20;

/// Its nodes, pods and Plan all begin with its name, and keep to themselves. So several can share a control plane.
pub struct Case {
    pub name: String,
    pub plan: PlanBuilder,
    /// The kind and the name of what was planted to block it.
    pub planted: Option<(&'static str, String)>,
    /// The first is where that is.
    pub nodes: Vec<String>,
}

struct Builder<'a> {
    cluster: &'a Cluster,
    case: Case,
}

pub fn generate(cluster: &Cluster, seed: u64) -> Case {
    let (mut dice, name) = (SeededRandom::new(seed), format!("c{seed}"));
    let mut nodes = Vec::from_iter((1..=dice.between(3, 5)).map(|number| format!("{name}-n{number}")));
    let first = dice.between(0, nodes.len() as i64 - 1) as usize;
    nodes.swap(0, first);
    let plan = plan(&name).select("case", &name).drain(json!({})).concurrency(dice.between(1, 2) as usize);
    let mut builder = Builder { cluster, case: Case { name, plan, planted: None, nodes } };
    builder.arrange(seed % ARRANGEMENTS);
    // The first node may have no room to spare.
    let others = 1..builder.case.nodes.len();
    for number in 0..dice.between(1, 3) {
        let on = Vec::from_iter((0..dice.between(1, 3)).filter_map(|_| dice.pick(others.clone())));
        builder.app(&format!("web{number}"), &on, json!({}));
        if number == 0 && on.len() > 1 {
            builder.budget("web0", "web0", json!({"maxUnavailable": dice.pick([json!(1), json!("50%")])}));
        }
    }
    builder.case
}

fn cpu(amount: &str) -> Value {
    json!({"containers": [{"name": "app", "image": "example/app", "resources": {"requests": {"cpu": amount}}}]})
}

impl Builder<'_> {
    fn arrange(&mut self, arrangement: u64) {
        let (one, all) = (json!({"maxUnavailable": 1}), Vec::from_iter(0..self.case.nodes.len()));
        let db = json!({"matchLabels": {"app": self.named("db")}});
        let with_cpu = |amount: &str| json!({"status": {"allocatable": {"cpu": amount}}});
        let taint = json!({"spec": {"taints": [{"key": "dedicated", "effect": "NoSchedule"}]}});
        self.add_nodes(|at| match (arrangement, at) {
            (3, 1..) | (4 | 17, 2..) => with_cpu("2"),
            (8, 0) | (11, 1..) => taint.clone(),
            (13, 0) => json!({"status": {"allocatable": {"pods": "2"}}}),
            (14, _) => json!({"metadata": {"labels": {"zone": if at == 0 { "a" } else { "b" }}}}),
            _ => json!({}),
        });
        self.edit_plan(json!({"tolerations": [{"key": "dedicated", "operator": "Exists"}]}));
        match arrangement {
            0 => self.guarded(&[0, 0, 1], json!({}), one),
            1 => self.guarded(&[0, 1], json!({}), json!({"minAvailable": 2})),
            2 | 5 => self.cluster.pod(&self.named("db"), &self.case.nodes[0], json!({})),
            3 | 4 => self.guarded(&[0, 0], cpu("3"), one),
            6 => {
                self.guarded(&[0, 0], json!({}), one);
                self.failing("sick", "db");
            }
            7 => self.app("db", &[0], json!({"volumes": [{"name": "cache", "emptyDir": {}}]})),
            8 => self.app("db", &[0], json!({"nodeSelector": {"kubernetes.io/hostname": self.case.nodes[0]}})),
            9 => {
                let apart = json!([{"labelSelector": db, "topologyKey": "kubernetes.io/hostname"}]);
                let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}});
                self.guarded(&all, json!({"affinity": affinity}), one);
            }
            // A percentage is rounded up.
            10 => self.guarded(&[0, 1, 2], json!({}), json!({"minAvailable": "67%"})),
            11 => self.guarded(&[0, 0], json!({}), one),
            12 => {
                self.guarded(&[0, 0], json!({}), one.clone());
                self.budget("db-too", "db", one);
            }
            13 => self.app("db", &[0, 0], json!({})),
            14 => {
                let spread = json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": db});
                self.guarded(&[0, 0, 1, 2], json!({"topologySpreadConstraints": [spread]}), one);
            }
            15 => {
                let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": self.local_volume()}});
                self.guarded(&[0, 0], json!({"volumes": [volume]}), one);
            }
            16 => self.guarded(&[0], json!({}), json!({"maxUnavailable": 0})),
            17 => {
                let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 10});
                self.cluster.apply(class);
                let mut high = cpu("3");
                high["priorityClassName"] = "high".into();
                self.guarded(&[0, 0], high, one);
                self.app("batch", &[1], cpu("7"));
            }
            18 => self.guarded(&[0, 1, 2], json!({}), json!({"maxUnavailable": "10%"})),
            _ => {
                self.failing("db", "db");
                self.budget("db", "db", one);
            }
        }
        match arrangement {
            4 | 14 | 17 => self.edit_plan(json!({"concurrency": 1})),
            5 => self.edit_plan(json!({"drain": {"force": true}})),
            7 => self.edit_plan(json!({"drain": {"deleteEmptydirData": false}})),
            16 => self.edit_plan(json!({"drain": {"disableEviction": true}})),
            _ => {}
        }
        let db = format!("default/{}", self.named("db"));
        self.case.planted = match arrangement {
            1 | 6 | 10 | 12 | 19 => Some(("budget", db)),
            2 => Some(("unmanagedPod", db)),
            3 | 8 | 11 | 14 | 15 => Some(("room", db)),
            7 => Some(("emptyDir", format!("{db}-0"))),
            13 => Some(("room", self.case.nodes[0].clone())),
            _ => None,
        };
    }

    fn add_nodes(&self, fields: impl Fn(usize) -> Value) {
        let nodes = self.case.nodes.iter().enumerate();
        self.cluster.add_nodes(nodes.map(|(at, name)| node(name).label("case", &self.case.name).with(fields(at))));
    }

    fn edit_plan(&mut self, fields: Value) {
        self.case.plan = self.case.plan.clone().spec(fields);
    }

    /// The workload `db`, under a budget of the same name.
    fn guarded(&self, on: &[usize], fields: Value, limit: Value) {
        self.app("db", on, fields);
        self.budget("db", "db", limit);
    }

    fn app(&self, app: &str, on: &[usize], fields: Value) {
        self.replica_set(app, app, on, fields);
        let name = format!("default/{}", self.named(app));
        eventually("it is ready", || self.cluster.get("ReplicaSet", &name)["status"]["readyReplicas"] == on.len());
    }

    /// A workload whose one pod keeps restarting, on the first node, and which the budget of `group` selects.
    fn failing(&self, app: &str, group: &str) {
        self.cluster.set_health(&self.named(app), Health::Broken);
        self.replica_set(app, group, &[0], json!({}));
        let pod = format!("{}-0", self.named(app));
        let status = || self.cluster.get("Pod", &format!("default/{pod}"))["status"].take();
        eventually("it runs", || status()["phase"] == "Running");
        let mut containers = status()["containerStatuses"].take();
        containers[0]["restartCount"] = 7.into();
        let (path, patch) =
            (format!("/api/v1/namespaces/default/pods/{pod}"), json!({"status": {"containerStatuses": containers}}));
        self.cluster.block_on(self.cluster.api.patch_status(&path, &patch)).unwrap();
    }

    /// Its first pods are put on the given nodes, and the scheduler places their replacements.
    fn replica_set(&self, app: &str, group: &str, on: &[usize], fields: Value) {
        let (name, mut spec) = (self.named(app), cpu("0"));
        spec["nodeSelector"] = json!({"case": self.case.name});
        spec["tolerations"] = json!([{"key": if app == "db" { "other" } else { "dedicated" }, "operator": "Exists"}]);
        fields.as_object().unwrap().iter().for_each(|(key, value)| spec[key] = value.clone());
        let template = json!({"metadata": {"labels": {"app": name, "group": self.named(group)}}, "spec": spec});
        for (number, &at) in on.iter().enumerate() {
            self.cluster.pod(&format!("{name}-{number}"), &self.case.nodes[at], template.clone());
        }
        self.cluster.apply(json!({
            "apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": name, "namespace": "default"},
            "spec": {"replicas": on.len(), "selector": {"matchLabels": {"app": name}}, "template": template},
        }));
        let is_adopted = |number| {
            self.cluster.get("Pod", &format!("default/{name}-{number}"))["metadata"]["ownerReferences"].is_array()
        };
        eventually("its pods are adopted", || (0..on.len()).all(is_adopted));
    }

    fn budget(&self, name: &str, group: &str, mut spec: Value) {
        let name = self.named(name);
        spec["selector"] = json!({"matchLabels": {"group": self.named(group)}});
        let metadata = json!({"name": name, "namespace": "default"});
        self.cluster.apply(
            json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}),
        );
        let status = || self.cluster.get("PodDisruptionBudget", &format!("default/{name}"))["status"].take();
        eventually("the budget has a status", || status()["expectedPods"].as_u64() > Some(0));
    }

    /// A bound claim whose volume is on the first node.
    fn local_volume(&self) -> String {
        let (name, size, modes) = (self.named("data"), json!({"storage": "1Gi"}), ["ReadWriteOnce"]);
        let here = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [self.case.nodes[0]]});
        self.cluster.apply(json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
            "spec": {
                "capacity": size, "accessModes": modes, "local": {"path": "/data"},
                "claimRef": {"namespace": "default", "name": name},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
            },
        }));
        self.cluster.apply(json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim",
            "metadata": {"name": name, "namespace": "default", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {"accessModes": modes, "resources": {"requests": size}, "volumeName": name},
        }));
        name
    }

    fn named(&self, what: &str) -> String {
        format!("{}-{what}", self.case.name)
    }
}
