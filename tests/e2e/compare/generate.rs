//! Seeded Plans that use every field, with the empty, false and odd values on which two readers could disagree.

use rand::prelude::*;
use usher_tests::{Value, json, plan};

use super::items;

pub struct Generator(StdRng);

const DIGEST_PATHS: &str = "spec,spec,spec,spec.upgrade,spec.prepare,spec.drain,spec.drain.timeout,spec.window,\
    spec.window.days,spec.secrets,spec.tolerations,spec.nodeSelector,spec.postCompleteDelay,spec.postCompleteLabels,\
    spec.upgrade.envs,spec.upgrade.args,spec.upgrade.securityContext,spec.imagePullSecrets,spec.jobActiveDeadlineSecs,\
    spec.exclusive, spec.version,metadata.name,metadata.labels,metadata.annotations,kind,apiVersion,status.latestVersion";

impl Generator {
    pub fn new() -> Self {
        Self(StdRng::seed_from_u64(std::env::var("USHER_COMPARE_SEED").map_or(1, |seed| seed.parse().unwrap())))
    }

    fn pick(&mut self, choices: Value) -> Value {
        items(&choices).choose(&mut self.0).unwrap().clone()
    }

    /// An object with about half of the keys, each with one of its choices.
    fn some_of(&mut self, choices: Value) -> Value {
        let mut fields = json!({});
        for (key, choices) in choices.as_object().unwrap() {
            if self.0.random_bool(0.5) {
                fields[key] = self.pick(choices.clone());
            }
        }
        fields
    }

    fn subset(&mut self, choices: Value) -> Value {
        items(&choices).iter().filter(|_| self.0.random_bool(0.4)).cloned().collect()
    }

    pub fn secret(&mut self) -> Value {
        self.some_of(json!({
            "stringData": [{}, {"k": ""}, {"k": "v", "B": "<é>&", "10": "\u{2028}"}],
            "immutable": [true, false],
            "type": ["Opaque", "example.org/<a>&\u{2029}"],
        }))
    }

    pub fn plan_to_run(&mut self) -> Value {
        let drain = self.some_of(json!({
            "timeout": ["90s", "0s", 0, 2_000_000_000],
            "gracePeriod": [0, -1, 30],
            "deleteEmptydirData": [true, false],
            "ignoreDaemonSets": [true, false],
            "force": [true, false],
            "disableEviction": [true, false],
            "skipWaitForDeleteTimeout": [0, 60],
            "podSelector": [{}, {"matchLabels": {}}, {"matchExpressions": [{"key": "a", "operator": "Exists", "values": []}]}],
        }));
        let secrets = self.subset(json!([
            {"name": "first", "path": ""},
            {"name": "second", "path": "a/../b/", "ignoreUpdates": false, "defaultMode": 0},
            {"name": "third", "path": "/host/run/third", "ignoreUpdates": true, "defaultMode": 493},
            {"name": "fourth", "path": "/run/fourth"},
        ]));
        let tolerations = self.subset(json!([
            {"operator": "Exists", "key": "", "value": "", "effect": ""},
            {"key": "a", "value": "b", "operator": ""},
            {"key": "c", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0},
        ]));
        let prepare = self.container(false);
        let mut spec = self.some_of(json!({
            "cordon": [true, false],
            "drain": [drain],
            "exclusive": [true, false],
            "imagePullSecrets": [[], [{"name": "registry"}]],
            "jobActiveDeadlineSecs": [-1, 0, 3600],
            "postCompleteDelay": ["0", "90s", "1.5h", "1500us", "168h", "1m0.25s"],
            "postCompleteLabels": [{}, {"a": "", "example.org/os": "at-$(LATEST_VERSION)", "hash": "$(LATEST_HASH)"}],
            "prepare": [prepare],
            "priorityClassName": ["", "system-node-critical", "low"],
            "secrets": [secrets],
            "serviceAccountName": ["", "other"],
            "tolerations": [tolerations],
            "version": ["v1.34.1+k3s1", "2026.01", "latest", null],
        }));
        if spec.get("version").is_some_and(Value::is_null) {
            spec["channel"] = json!("to be set");
        }
        spec["upgrade"] = self.container(true);
        let mut plan = plan("generated").spec(spec).0;
        let digest = self.digest();
        plan["metadata"]["labels"] = self.some_of(json!({"team": ["a", ""], "cattle.io/creator": ["x"]}));
        plan["metadata"]["annotations"] =
            self.some_of(json!({"note": [" <é> \n"], "kubectl.kubernetes.io/note": ["x"]}));
        plan["metadata"]["annotations"]["upgrade.cattle.io/digest"] = digest;
        plan
    }

    /// One in five has a fault that the API server or the controller refuses.
    pub fn plan_to_judge(&mut self) -> Value {
        let window = json!({
            "days": [self.pick(json!(["0", "mo", "tue", "wednesday"])), "sa"],
            "startTime": self.pick(json!(["7", "7:05", "12am", "09:30pm", "23:59:59", "1:00:00.5", "0pm"])),
            "endTime": "4am",
            "timeZone": self.pick(json!(["", "UTC", "Local", "Europe/Berlin"])),
        });
        let rest = self.some_of(json!({
            "concurrency": [0, -1, 5],
            "nodeSelector": [null, {"matchLabels": {"a": ""}, "matchExpressions": []}],
            "window": [window],
        }));
        let bad_window = |field: &str, value: &str| {
            let mut window = json!({"days": ["mo"], "startTime": "1", "endTime": "2"});
            window[field] = json!(value);
            json!({"window": window})
        };
        let fault = self.pick(json!([
            {"drain": {"deleteLocalData": true, "deleteEmptydirData": false}},
            {"drain": {"podSelector": {"matchLabels": {"a b": "c"}}}},
            {"drain": {"gracePeriod": "30"}},
            {"nodeSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}},
            {"postCompleteDelay": "-1s"},
            {"version": 1.3},
            {"upgrade": null},
            {"upgrade": {"image": null}},
            {"secrets": [{"name": "first"}]},
            {"window": {"days": ["Monday"], "startTime": "1", "endTime": "2"}},
            {"window": {"days": [], "startTime": "1", "endTime": "2"}},
            bad_window("startTime", ""),
            bad_window("startTime", "24:00"),
            bad_window("endTime", "9:30pm"),
            bad_window("endTime", "9PM"),
            bad_window("timeZone", "europe/berlin"),
        ]));
        let fault = if self.0.random_bool(0.2) { fault } else { json!({}) };
        usher_tests::PlanBuilder(self.plan_to_run()).spec(rest).spec(fault).0
    }

    fn digest(&mut self) -> Value {
        let paths: Vec<_> = DIGEST_PATHS.split(',').filter(|_| self.0.random_bool(0.2)).collect();
        json!(paths.join(","))
    }

    /// SUC can give `prepare` no volume of its own.
    fn container(&mut self, with_volumes: bool) -> Value {
        let divisor = self.pick(json!([1, "1", "1000m", "1m", "0.001", "0"]));
        let variables = self.subset(json!([
            {"name": "EMPTY", "value": ""},
            {"name": "TEXT", "value": " a  <é> $(SYSTEM_UPGRADE_NODE_NAME)\n"},
            {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP", "apiVersion": ""}}},
            {"name": "CPU", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu", "containerName": "", "divisor": divisor}}},
            {"name": "RAM", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1024Ki"}}},
            {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "first", "key": "k", "optional": true}}},
            {"name": "MAP", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "k", "optional": true}}},
        ]));
        let context = self.some_of(json!({
            "capabilities": [{}, {"add": [], "drop": ["ALL"]}],
            "privileged": [true, false],
            "runAsUser": [0, 1_000_000_000],
            "seLinuxOptions": [{"level": "", "type": "spc_t"}],
            "seccompProfile": [{"type": "Unconfined"}],
        }));
        let volume = json!({"name": "etc", "source": "/etc", "destination": "/mnt/etc"});
        let mut container = self.some_of(json!({
            "args": [[], [""], [" one ", "two"]],
            "command": [[], ["sh", "-c"]],
            "envFrom": [[], [{"prefix": "", "secretRef": {"name": "second", "optional": false}}]],
            "envs": [variables],
            "securityContext": [context],
            "volumes": [if with_volumes { json!([volume]) } else { json!([]) }],
        }));
        let pinned = format!("os@sha256:{}", "0".repeat(64));
        let images = json!([
            "os",
            "docker.io/library/os",
            "index.docker.io/example/os",
            "registry.example:5000/os",
            "os:v0",
            pinned
        ]);
        container["image"] = self.pick(images);
        container
    }
}
