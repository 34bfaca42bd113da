//! Applications for drains to evict and policies to watch. They live in the namespace `default`.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::api::text;
use crate::manifests::merge;
use crate::{Cluster, Health, Stop, eventually};

impl Cluster {
    /// A ReplicaSet with one pod `<app>-<node>` on each of `nodes`, labelled `app: <app>`.
    /// Waits until they are ready. The scheduler places their replacements.
    #[track_caller]
    pub fn workload(&self, app: &str, nodes: &[&str]) {
        for node in nodes {
            self.pod(&format!("{app}-{node}"), node, json!({"metadata": {"labels": {"app": app}}}));
        }
        self.apply(json!({
            "apiVersion": "apps/v1", "kind": "ReplicaSet",
            "metadata": {"name": app, "namespace": "default"},
            "spec": {
                "replicas": nodes.len(), "selector": {"matchLabels": {"app": app}},
                "template": {"metadata": {"labels": {"app": app}}, "spec": pod_spec()},
            },
        }));
        eventually(&format!("{app} is ready"), || {
            self.get("ReplicaSet", &format!("default/{app}"))["status"]["readyReplicas"] == nodes.len()
        });
    }

    /// A Deployment, StatefulSet or DaemonSet of one pod, with `fields` merged into its spec. Waits until it is ready.
    #[track_caller]
    pub fn app(&self, kind: &str, app: &str, fields: Value) {
        let mut template = json!({"metadata": {"labels": {"app": app}}, "spec": pod_spec()});
        merge(&mut template["spec"], fields);
        self.apply(json!({
            "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": app, "namespace": "default"},
            "spec": {"selector": {"matchLabels": {"app": app}}, "template": template},
        }));
        eventually(&format!("{app} is ready"), || {
            let status = self.get(kind, &format!("default/{app}"))["status"].take();
            status["readyReplicas"] == 1 || status["numberReady"] == 1
        });
    }

    /// A pod on `node` that nothing manages, with `fields` merged into it.
    #[track_caller]
    pub fn pod(&self, name: &str, node: &str, fields: Value) {
        let metadata = json!({"name": name, "namespace": "default"});
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec()});
        pod["spec"]["nodeName"] = node.into();
        merge(&mut pod, fields);
        self.apply(pod);
    }

    /// Creates many pods at once, and waits until all run.
    #[track_caller]
    pub fn add_pods(&self, pods: impl IntoIterator<Item = Value>) {
        let create = |pod| async move { self.api.create("/api/v1/namespaces/default/pods", &pod).await.map(drop) };
        let all = stream::iter(pods).map(create).buffer_unordered(8).try_collect::<()>();
        self.block_on(all).expect("the pods are accepted");
        let pending = ["get", "pods", "-n", "default", "--field-selector=status.phase=Pending", "-o", "name"];
        eventually("all pods run", || self.kubectl(&pending).succeeded().is_empty());
    }

    /// A disruption budget `keep-<app>`. Waits until the disruption controller has seen it.
    #[track_caller]
    pub fn disruption_budget(&self, app: &str, min_available: usize) {
        self.apply(json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
            "metadata": {"name": format!("keep-{app}"), "namespace": "default"},
            "spec": {"minAvailable": min_available, "selector": {"matchLabels": {"app": app}}},
        }));
        eventually("the budget has a status", || {
            let budget = self.get("PodDisruptionBudget", &format!("default/keep-{app}"));
            budget["status"]["observedGeneration"] == budget["metadata"]["generation"]
        });
    }

    /// Decides whether the pods labelled `app: <app>` are ready.
    pub fn set_health(&self, app: &str, health: Health) {
        self.kubelets.set_health(app, health);
    }

    /// The names of the pods on `node`, sorted.
    #[track_caller]
    pub fn pods_on(&self, node: &str) -> Vec<String> {
        let pods = self.list("Pod", "default").into_iter();
        let pods = pods.filter(|pod| pod["spec"]["nodeName"] == node);
        pods.map(|pod| text(&pod["metadata"]["name"]).to_owned()).collect()
    }

    /// Every workload pod that a kubelet was told to stop, in order.
    pub fn stops(&self) -> Vec<Stop> {
        self.kubelets.stops()
    }
}

/// With the bulk of a production pod. Every ten in a row share an application.
pub fn realistic_pod(number: usize, node: &str) -> Value {
    let app = format!("web-{}", number / 10);
    let variable =
        |at: usize| json!({"name": format!("SETTING_NUMBER_{at}"), "value": format!("{app}.example.com/{at}")});
    let container = |name: &str| {
        json!({
            "name": name, "image": format!("registry.example.com/shop/{name}:v1.2.3"),
            "env": Vec::from_iter((0..10).map(variable)), "ports": [{"containerPort": 8080}],
            "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
            "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
        })
    };
    let labels = json!({
        "app.kubernetes.io/name": app, "app.kubernetes.io/instance": app, "app.kubernetes.io/version": "1.2.3",
        "app.kubernetes.io/managed-by": "Helm", "pod-template-hash": format!("{:010x}", number / 10),
    });
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("web-{number}"), "labels": labels},
        "spec": {"nodeName": node, "containers": [container("app"), container("proxy")]},
    })
}

fn pod_spec() -> Value {
    json!({"containers": [{"name": "app", "image": "example/app"}]})
}
