//! The Plans to compare, generated and from a folder, with all that they need around them.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::LazyLock;

use axum::Router;
use axum::http::{StatusCode, header};
use usher_tests::*;

use super::generate::Generator;
use super::items;

pub struct Cases {
    pub plans: Vec<Value>,
    /// Secrets, service accounts and whatever else the Plans name.
    pub others: Vec<Value>,
    pub nodes: Vec<NodeBuilder>,
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

impl Cases {
    /// Sound Plans and faulty ones, for a cluster with no nodes.
    pub fn to_judge() -> Self {
        let mut generator = Generator::new();
        let generated = (0..150).map(|_| generator.plan_to_judge());
        Self::around(generated.chain(from_folder(|text| text)).collect())
    }

    /// Plans that run at once, each on a node of its own.
    pub fn to_run() -> Self {
        let mut generator = Generator::new();
        let generated = (0..25).map(|_| generator.plan_to_run());
        let mut cases = Self::around(generated.chain(from_folder(fill_placeholders)).collect());
        for (number, plan) in cases.plans.iter_mut().enumerate() {
            let own = name(plan).to_owned();
            let os = if number % 10 == 3 { "windows" } else { "linux" };
            cases.nodes.push(node(&format!("n{number}.example.org")).label("case", &own).label("kubernetes.io/os", os));
            // A published Plan may name any version of Kubernetes, whatever these nodes run.
            plan["metadata"]["annotations"]["usher.upgrade.cattle.io/waive"] = json!("skew");
            let spec = plan["spec"].as_object_mut().unwrap();
            spec.insert("nodeSelector".into(), json!({"matchLabels": {"case": own}}));
            spec.insert("concurrency".into(), json!(1));
            spec.remove("window");
            spec.entry("postCompleteDelay").and_modify(|delay| *delay = json!("1s"));
            // An agent's Plan waits for the servers' Plan: this one has its version and no node.
            if plan["spec"]["prepare"]["args"][0] == "prepare" {
                let servers = format!("servers-{number}");
                plan["spec"]["prepare"]["args"][1] = json!(servers);
                let source = json!({"version": plan["spec"]["version"], "channel": plan["spec"]["channel"]});
                cases.others.push(usher_tests::plan(&servers).select("case", "none").spec(source).0);
            }
        }
        cases
    }

    fn around(mut plans: Vec<Value>) -> Self {
        let mut needed = BTreeSet::new();
        for (number, plan) in plans.iter_mut().enumerate() {
            plan["metadata"]["name"] = json!(format!("{}-{number}", name(plan)));
            plan["metadata"]["namespace"] = json!(NAMESPACE);
            // No channel but the test's own is ever asked.
            if let Some(url) = plan["spec"].get_mut("channel") {
                *url = json!(*CHANNEL);
            }
            collect_names(&plan["spec"], &mut needed);
        }
        let mut generator = Generator::new();
        let others = needed.iter().map(|(kind, name)| {
            let (api_version, mut object) = match *kind {
                "Secret" => ("v1", generator.secret()),
                "PriorityClass" => ("scheduling.k8s.io/v1", json!({"value": 1})),
                _ => ("v1", json!({})),
            };
            (object["apiVersion"], object["kind"]) = (json!(api_version), json!(kind));
            object["metadata"] = json!({"name": name});
            object
        });
        Self { others: others.collect(), plans, nodes: Vec::new() }
    }
}

fn collect_names(spec: &Value, into: &mut BTreeSet<(&'static str, String)>) {
    let mut add = |kind, name: &Value| {
        let built_in = |name: &&str| name.is_empty() || *name == "system-upgrade" || name.ends_with("-critical");
        into.extend(
            name.as_str()
                .filter(|name| kind == "Secret" && !name.is_empty() || !built_in(name))
                .map(|name| (kind, name.to_owned())),
        );
    };
    add("ServiceAccount", &spec["serviceAccountName"]);
    add("PriorityClass", &spec["priorityClassName"]);
    items(&spec["secrets"]).iter().for_each(|secret| add("Secret", &secret["name"]));
    for container in [&spec["prepare"], &spec["upgrade"]] {
        for variable in items(&container["envs"]) {
            add("Secret", &variable["valueFrom"]["secretKeyRef"]["name"]);
            add("ConfigMap", &variable["valueFrom"]["configMapKeyRef"]["name"]);
        }
        for source in items(&container["envFrom"]) {
            add("Secret", &source["secretRef"]["name"]);
            add("ConfigMap", &source["configMapRef"]["name"]);
        }
    }
}

/// One for all clusters, since its address can enter a hash.
static CHANNEL: LazyLock<String> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/channels/stable", listener.local_addr().unwrap());
    let answer = async || (StatusCode::FOUND, [(header::LOCATION, "/releases/v1.34.1%2Bk3s1")]);
    std::thread::spawn(move || runtime.block_on(axum::serve(listener, Router::new().fallback(answer)).into_future()));
    url
});

/// The Plans of `USHER_COMPARE_PLANS`, as kubectl reads them.
fn from_folder(edit: fn(String) -> String) -> Vec<Value> {
    let Some(folder) = std::env::var_os("USHER_COMPARE_PLANS") else { return Vec::new() };
    let mut kubectl = Command::new("kubectl");
    kubectl.args(["annotate", "--local", "--output=json", "absent-", "--filename"]).arg(folder);
    let json = edit(Output::of(&mut kubectl, "").succeeded());
    let objects = serde_json::Deserializer::from_str(&json).into_iter::<Value>().map(Result::unwrap);
    let plans: Vec<_> = objects.filter(|object| object["kind"] == "Plan").collect();
    assert!(!plans.is_empty(), "USHER_COMPARE_PLANS holds no Plan");
    plans
}

/// Does what Flux would to each `${NAME}`.
fn fill_placeholders(text: String) -> String {
    let mut parts = text.split("${");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |filled, part| filled + "v1.2.3" + part.split_once('}').map_or(part, |(_, rest)| rest))
}
