//! A generated world: its first objects, and the steps that change it.

use census::{Act, DEFER, Order, WATCH};
use usher::simulate::SeededRandom;
use usher_tests::*;

/// It has the pod of a StatefulSet whose disruption budget lets nothing go, and it stays healthy.
pub const DATABASE_NODE: &str = "n1";
/// It has a taint that only some Plans tolerate.
pub const TAINTED_NODE: &str = "n5";
/// Not in the order of their names, so that an id cannot pass for a place in that order.
pub const NODES: [&str; 5] = ["n3", DATABASE_NODE, TAINTED_NODE, "n2", "n4"];
/// The first drains, the second may cordon, and the third only probes and finds nothing to do.
pub const PLANS: [&str; 3] = ["os", "k3s", "scan"];
/// The policy does not select it, and it selects no node.
pub const FOREIGN_PLAN: &str = "foreign";

/// Each case of `Act`, `PlanEdit` and `NodeEdit`, and `Item`.
pub const KINDS_OF_STEP: usize = 25;

pub struct Setting {
    pub nodes: Vec<NodeSetting>,
    pub plans: Vec<Value>,
    pub fates: Vec<(&'static str, &'static str, Fate)>,
}

pub struct NodeSetting {
    pub name: &'static str,
    pub labels: Vec<(&'static str, &'static str)>,
    pub kubelet: &'static str,
    pub os_image: &'static str,
    pub kernel: &'static str,
    /// Allocatable, as Kubernetes writes it and in thousandths.
    pub cpu: (&'static str, u64),
}

/// What a Plan's `upgrade` does on a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Succeeds,
    Fails,
    Hangs,
}

#[derive(Clone, Debug)]
pub enum Step {
    /// The policy is told to do it.
    Order(Order),
    Plan(&'static str, PlanEdit),
    Node(&'static str, NodeEdit),
    /// A ConfigMap that the policy reads is made or replaced.
    Item(Value),
}

#[derive(Clone, Debug)]
pub enum PlanEdit {
    Version(&'static str),
    /// A version that the policy defers, until the next `Version`.
    Defer(&'static str),
    /// Of `upgrade`, which changes no hash.
    Args(String),
    Approve,
    NameMissingSecret,
    Delete,
}

#[derive(Clone, Debug)]
pub enum NodeEdit {
    Pool(&'static str),
    Owner(String),
    Cordon(bool),
    Ready(bool),
    DiskPressure(bool),
    Reboot,
    Disable(&'static str),
    Rerun(&'static str),
}

impl Setting {
    pub fn new(random: &mut SeededRandom) -> Self {
        let nodes = NODES.map(|name| {
            let mut labels = vec![("kubernetes.io/os", "linux"), ("kubernetes.io/arch", "amd64")];
            labels.push(("pool", pick(random, &["db", "app", "app"])));
            labels.extend(pick(random, &[None, Some(("zone", "a")), Some(("zone", ""))]));
            NodeSetting {
                name,
                labels,
                kubelet: pick(random, &["v1.33.5+k3s1", "v1.32.0"]),
                os_image: pick(random, &["Pretend Linux 1", "Pretend Linux 2"]),
                kernel: pick(random, &["6.12.0", "6.1.0-9"]),
                cpu: pick(random, &[("8", 8000), ("3500m", 3500), ("1.5", 1500)]),
            }
        });
        let tolerations =
            [json!([]), json!([{"key": "gpu", "operator": "Exists"}]), json!([{"key": "gpu", "value": "no"}])];
        let selectors = [
            json!({}),
            json!({"matchLabels": {"pool": "app"}}),
            json!({"matchExpressions": [{"key": "pool", "operator": "NotIn", "values": ["db"]}]}),
        ];
        let [os, k3s, scan] = PLANS.map(|name| {
            plan(name).version(pick(random, &["v1", "v1+k3s1"])).label("tier", name).spec(json!({
                "concurrency": pick(random, &[0, 2]),
                // The pods of two exclusive Plans cannot share a node.
                "exclusive": pick(random, &[false, name == "os"]),
                "jobActiveDeadlineSecs": pick(random, &[0, 86_400]),
                "tolerations": pick(random, &tolerations),
                "upgrade": {"args": pick(random, &[json!([]), json!(["first"])])},
            }))
        });
        let plans = [
            os.drain(json!({"force": pick(random, &[false, true]), "ignoreDaemonSets": true})).waive("skew, nonsense"),
            k3s.spec(json!({"cordon": pick(random, &[false, true]), "nodeSelector": pick(random, &selectors)})),
            scan.annotate("run", "monday").spec(json!({"probe": {"image": "example/probe", "notNeededOn": [1]}})),
            plan(WATCH),
            plan(FOREIGN_PLAN).select("pool", "none"),
        ];
        let pairs = PLANS[..2].iter().flat_map(|plan| NODES.map(|node| (*plan, node)));
        let fates = [Fate::Succeeds, Fate::Succeeds, Fate::Succeeds, Fate::Fails, Fate::Fails, Fate::Hangs];
        let fates = pairs.map(|(plan, node)| (plan, node, pick(random, &fates))).collect();
        Self { nodes: nodes.into(), plans: plans.map(|plan| plan.0).into(), fates }
    }

    pub fn fate(&self, plan: &str, node: &str) -> Fate {
        self.fates.iter().find(|it| (it.0, it.1) == (plan, node)).map_or(Fate::Succeeds, |it| it.2)
    }
}

impl Step {
    pub fn order(&self) -> Option<Order> {
        if let Self::Order(order) = self { Some(order.clone()) } else { None }
    }

    pub fn holds_retry(&self) -> bool {
        self.order().is_some_and(|order| order.act == Act::HoldRetry)
    }
}

impl PlanEdit {
    /// As a merge patch's annotations and spec. None for a deletion.
    pub fn patch(&self, latest_hash: impl FnOnce() -> String) -> Option<(Value, Value)> {
        const APPROVE: &str = "usher.upgrade.cattle.io/approve";
        Some(match self {
            Self::Version(version) => (json!({DEFER: null, APPROVE: null}), json!({"version": version})),
            Self::Defer(version) => (json!({DEFER: "true"}), json!({"version": version})),
            Self::Args(arg) => (json!({}), json!({"upgrade": {"args": [arg]}})),
            Self::Approve => (json!({APPROVE: latest_hash()}), json!({})),
            Self::NameMissingSecret => (json!({}), json!({"secrets": [{"name": "missing", "path": "/keys"}]})),
            Self::Delete => return None,
        })
    }
}

impl NodeEdit {
    /// Its labels and annotations as a merge patch, if that is what it changes.
    pub fn metadata(&self) -> Option<Value> {
        let done_label = |plan, value| json!({"labels": {format!("plan.upgrade.cattle.io/{plan}"): value}});
        match self {
            Self::Pool(pool) => Some(json!({"labels": {"pool": pool}})),
            Self::Owner(owner) => Some(json!({"annotations": {"example.org/owner": owner}})),
            Self::Disable(plan) => Some(done_label(plan, "disabled")),
            Self::Rerun(plan) => Some(done_label(plan, "rerun-1")),
            _ => None,
        }
    }
}

pub fn pick<T: Clone>(random: &mut SeededRandom, choices: &[T]) -> T {
    random.pick(choices).unwrap().clone()
}

/// Terms that are right, and nearly right.
pub fn selectors(random: &mut SeededRandom) -> Vec<String> {
    let keys = ["pool", "pool", "zone", "!zone", "kubernetes.io/os", "a/b/c", "-pool", ""];
    let tests = [
        "",
        "=db",
        "==app",
        "!=db",
        " in (db,app)",
        " notin (a)",
        " in(app)",
        "\tin (db)",
        " in db",
        "=(db)",
        "=",
        " in ()",
        "=-x",
        " = app ",
        "=a/b",
        " in (db",
        ">1",
    ];
    let mut selector = || {
        let terms = (0..=random.between(0, 1)).map(|_| format!("{}{}", pick(random, &keys), pick(random, &tests)));
        Vec::from_iter(terms).join(",")
    };
    Vec::from_iter((0..8).map(|_| selector()))
}

/// One of the objects that the policy reads, as `kubectl get` would print it.
pub fn item(name: &str, text: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": {"text": text},
        "metadata": {
            "name": name, "namespace": NAMESPACE, "labels": {"census": "item"}, "resourceVersion": "7",
            "finalizers": ["example.org/keep"],
        },
    })
}
