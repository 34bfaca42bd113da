//! Registering pretend nodes, and what can befall them.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::Cluster;
use crate::api::{now, path, text};
use crate::kubelet::new_boot_id;
use crate::manifests::merge;

/// A Ready Linux node whose hostname is its name.
pub fn node(name: &str) -> NodeBuilder {
    let resources = json!({"cpu": "8", "memory": "32Gi", "pods": "110"});
    let pressures = ["MemoryPressure", "DiskPressure", "PIDPressure"].map(|it| condition(it, false));
    NodeBuilder(json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {
            "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
        }},
        "status": {
            "capacity": resources, "allocatable": resources,
            "addresses": [{"type": "Hostname", "address": name}, {"type": "InternalIP", "address": address_of(name)}],
            "conditions": ([&pressures[..], &[condition("Ready", true)]].concat()),
            "nodeInfo": {
                "bootID": new_boot_id(), "kubeletVersion": "v1.33.5+k3s1",
                "operatingSystem": "linux", "architecture": "amd64", "kernelVersion": "6.12.0",
                "osImage": "Pretend Linux", "containerRuntimeVersion": "containerd://2.1.4",
            },
        },
    }))
}

/// The internal address of a pretend node, in a range that is kept for documentation.
pub fn address_of(node: &str) -> String {
    let digest = Sha256::digest(node);
    format!("2001:db8::{:x}", u16::from_be_bytes([digest[0], digest[1]]))
}

/// The pools `db` and `app`, each with the zones `a` to `c`, and nodes named like `db-b-1`.
pub fn zoned_nodes(per_zone: usize) -> Vec<NodeBuilder> {
    let mut nodes = Vec::new();
    for pool in ["db", "app"] {
        for zone in ["a", "b", "c"] {
            let named = |number| node(&format!("{pool}-{zone}-{number}"));
            let placed = |node: NodeBuilder| node.label("pool", pool).label("topology.kubernetes.io/zone", zone);
            nodes.extend((1..=per_zone).map(named).map(placed));
        }
    }
    nodes
}

#[derive(Clone)]
pub struct NodeBuilder(pub Value);

impl NodeBuilder {
    /// Merges fields into the Node; `null` removes one.
    pub fn with(mut self, fields: Value) -> Self {
        merge(&mut self.0, fields);
        self
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn control_plane(self) -> Self {
        self.label("node-role.kubernetes.io/control-plane", "true")
    }

    pub fn taint(self, key: &str, value: &str, effect: &str) -> Self {
        self.with(json!({"spec": {"taints": [{"key": key, "value": value, "effect": effect}]}}))
    }

    /// Gives it the bulk of a production node: 15 labels and 30 images.
    pub fn realistic(mut self) -> Self {
        let present = self.0["metadata"]["labels"].as_object().map_or(0, |labels| labels.len());
        for number in present..15 {
            self = self.label(&format!("example.com/trait-{number}"), &format!("value-{number}"));
        }
        let image = |number: u8| {
            let name = format!("registry.example.com/platform/service-{number}");
            let names = [format!("{name}@sha256:{:x}", Sha256::digest([number])), format!("{name}:v1.{number}.0")];
            json!({"names": names, "sizeBytes": 50_000_000 + u64::from(number)})
        };
        self.with(json!({"status": {"images": (0..30).map(image).collect::<Vec<_>>()}}))
    }
}

fn condition(name: &str, holds: bool) -> Value {
    json!({
        "type": name, "status": if holds { "True" } else { "False" }, "reason": format!("Kubelet{name}"),
        "lastHeartbeatTime": now(), "lastTransitionTime": now(),
    })
}

impl Cluster {
    #[track_caller]
    pub fn add_nodes(&self, nodes: impl IntoIterator<Item = NodeBuilder>) {
        let register = |node: NodeBuilder| async move {
            self.kubelets.power_on(text(&node.0["metadata"]["name"]));
            self.api.create("/api/v1/nodes", &node.0).await
        };
        let all = stream::iter(nodes).map(register).buffer_unordered(8).try_collect::<()>();
        self.block_on(all).expect("the nodes are accepted");
    }

    #[track_caller]
    pub fn node_label(&self, node: &str, key: &str) -> Option<String> {
        self.get("Node", node)["metadata"]["labels"][key].as_str().map(String::from)
    }

    /// The node's `plan.upgrade.cattle.io/<plan>` label.
    #[track_caller]
    pub fn node_hash(&self, node: &str, plan: &str) -> Option<String> {
        self.node_label(node, &format!("plan.upgrade.cattle.io/{plan}"))
    }

    /// Sets a label, or removes it with `None`.
    #[track_caller]
    pub fn label_node<'a>(&self, node: &str, key: &str, value: impl Into<Option<&'a str>>) {
        self.patch("Node", node, json!({"metadata": {"labels": {key: value.into()}}}));
    }

    /// The names of the nodes that are cordoned now, sorted.
    #[track_caller]
    pub fn cordoned(&self) -> Vec<String> {
        let nodes = self.list("Node", "").into_iter();
        let cordoned = nodes.filter(|node| node["spec"]["unschedulable"] == true);
        cordoned.map(|node| text(&node["metadata"]["name"]).to_owned()).collect()
    }

    /// Has the node report a condition, such as `Ready` or `DiskPressure`.
    #[track_caller]
    pub fn set_condition(&self, node: &str, name: &str, holds: bool) {
        self.report(node, condition(name, holds));
    }

    /// For `probe.file`. It is gone after the next boot.
    pub fn put_file(&self, node: &str, path: &str) {
        self.kubelets.put_file(node, path);
    }

    /// Turns it off, and does what the node controller does when a kubelet falls silent.
    #[track_caller]
    pub fn lose_node(&self, node: &str) {
        self.power_off(node);
        self.report(node, json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": now()}));
    }

    /// One status report that changes nothing but the heartbeat's time.
    #[track_caller]
    pub fn heartbeat(&self, node: &str) {
        self.report(node, json!({"type": "Ready", "lastHeartbeatTime": now()}));
    }

    /// From now on every node that is up has a Lease, and renews it this often.
    pub fn renew_node_leases(&self, period: Duration) {
        self.spawn(self.kubelets.clone().renew_leases(period));
    }

    /// The node falls silent. Its Ready condition and its pods' statuses stay as they were.
    pub fn power_off(&self, node: &str) {
        self.kubelets.power_off(node);
    }

    /// The node comes up with a new boot ID, and finds that its containers died.
    pub fn boot(&self, node: &str) {
        self.block_on(self.kubelets.boot(node));
    }

    #[track_caller]
    fn report(&self, node: &str, condition: Value) {
        let patch = json!({"status": {"conditions": [condition]}});
        self.block_on(self.api.patch_status(&path("Node", node), &patch)).expect("the node exists");
    }
}
