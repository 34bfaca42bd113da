//! Plays one container of a Job: follows its script, and records what ran.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::sleep;

use super::Run;
use super::pod::{BoundPod, Start};
use super::script::{Ending, Script, Subject};
use crate::api::{items, path, strings, text};
use crate::millis;

const CONTROL_PLANE_NODES: &str = "/api/v1/nodes?labelSelector=node-role.kubernetes.io%2Fcontrol-plane";

pub(super) enum Exit {
    /// It ended by itself, with these last words.
    Code(i32, String),
    /// Its pod was deleted.
    Killed,
    /// The machine went down under it.
    Rebooted,
    /// Its program is not in its image.
    NotFound,
}

impl Exit {
    pub fn code(&self) -> i32 {
        match self {
            Self::Code(code, _) => *code,
            Self::Killed => 137,
            Self::Rebooted => 255,
            Self::NotFound => 128,
        }
    }
}

pub(super) struct Container<'a> {
    pod: &'a BoundPod,
    spec: &'a Value,
    env: BTreeMap<String, String>,
    script: Script,
}

impl<'a> Container<'a> {
    pub fn new(pod: &'a BoundPod, spec: &'a Value) -> Self {
        let env = environment(pod, spec);
        let is_wait = spec["name"] == "wait";
        let subject = Subject {
            plan: pod.label("upgrade.cattle.io/plan"),
            node: env.get("SYSTEM_UPGRADE_NODE_NAME").unwrap_or(&pod.node),
            container: if is_wait { "upgrade" } else { text(&spec["name"]) },
            version: env.get("SYSTEM_UPGRADE_PLAN_LATEST_VERSION").map_or("", String::as_str),
        };
        let mut script = Script::any();
        pod.kubelets.scripts.send_modify(|scripts| script = scripts.take(&subject, !is_wait));
        Self { pod, spec, env, script }
    }

    pub fn log(&self) -> &str {
        &self.script.log
    }

    pub fn image_is_missing(&self) -> bool {
        self.script.image_is_missing
    }

    pub async fn wait_for_image(&self) {
        let mut scripts = self.pod.kubelets.scripts.subscribe();
        let _ = scripts.wait_for(|scripts| scripts.has_released(&self.script)).await;
    }

    /// Why the kubelet cannot work out its variables and mounts.
    pub async fn config_error(&self) -> Option<String> {
        let whole = items(&self.spec["envFrom"]).iter().map(|source| &source["configMapRef"]);
        let keys = items(&self.spec["env"]).iter().map(|variable| &variable["valueFrom"]["configMapKeyRef"]);
        for wanted in whole.chain(keys).filter(|wanted| wanted.is_object() && wanted["optional"] != true) {
            let name = text(&wanted["name"]);
            let map = self.pod.get(&self.pod.beside("ConfigMap", name)).await;
            match wanted["key"].as_str() {
                _ if map.is_null() => return Some(format!("configmap {name:?} not found")),
                Some(key) if map["data"][key].is_null() => {
                    return Some(format!(
                        "couldn't find key {key} in ConfigMap {}/{name}",
                        self.pod.metadata("namespace")
                    ));
                }
                _ => {}
            }
        }
        None
    }

    /// The variable that one of its mounts takes its path from, which usher fills in through an annotation.
    pub fn mount_variable(&self) -> Option<&str> {
        let path = items(&self.spec["volumeMounts"]).iter().find_map(|mount| mount["subPathExpr"].as_str())?;
        Some(path.trim_matches(['$', '(', ')']))
    }

    pub fn cannot_start(&self) -> bool {
        self.spec["name"] == "wait" && self.script.lacks_shell
    }

    pub async fn secrets_exist(&self) -> bool {
        self.mounted_secrets().await.is_some()
    }

    pub async fn wait_for_secrets(&self) {
        while !self.secrets_exist().await {
            sleep(millis(500)).await;
        }
    }

    /// The record of this container, were it to start now.
    pub async fn describe(&self) -> Run {
        let pod = self.pod;
        pod.machine_up().await;
        let name = self.env.get("SYSTEM_UPGRADE_NODE_NAME").unwrap_or(&pod.node);
        let node = pod.get(&path("Node", name)).await;
        Run {
            plan: pod.label("upgrade.cattle.io/plan").into(),
            node: name.clone(),
            host: pod.node.clone(),
            container: text(&self.spec["name"]).into(),
            job: pod.label("job-name").into(),
            pod: pod.metadata("name").into(),
            image: text(&self.spec["image"]).into(),
            command: strings(&self.spec["command"]),
            args: strings(&self.spec["args"]),
            env: self.env.clone(),
            secrets: self.mounted_secrets().await.unwrap_or_default(),
            cordoned: node["spec"]["unschedulable"] == true,
            started: Timestamp::now(),
            ended: None,
            exit_code: None,
            killed: false,
        }
    }

    pub async fn run(&self, run: Run) -> Exit {
        let (pod, kubelets) = (self.pod, &self.pod.kubelets);
        let machine = pod.machine_up().await;
        // These are usher's own, and are not recorded.
        if run.container == "check" {
            return Exit::Code(0, String::new());
        }
        if run.container == "wait" {
            return tokio::select! {
                biased;
                () = pod.machine_lost(machine) => Exit::Rebooted,
                () = pod.deleted() => Exit::Killed,
                start = pod.start_is(&[Start::Given, Start::TakenBack]) => {
                    Exit::Code(if start == Start::Given { 0 } else { 75 }, String::new())
                }
            };
        }
        let index = {
            let mut runs = kubelets.runs.lock().unwrap();
            runs.push(Run { started: Timestamp::now(), ..run.clone() });
            runs.len() - 1
        };
        let killed = async {
            pod.deleted().await;
            sleep(self.script.lingers).await;
        };
        let exit = tokio::select! {
            biased;
            () = pod.machine_lost(machine) => Exit::Rebooted,
            () = killed => Exit::Killed,
            exit = self.work(&run, index) => exit,
        };
        let record = &mut kubelets.runs.lock().unwrap()[index];
        record.ended = Some(Timestamp::now());
        record.exit_code = Some(exit.code());
        record.killed = matches!(exit, Exit::Killed);
        exit
    }

    async fn work(&self, run: &Run, index: usize) -> Exit {
        let kubelets = &self.pod.kubelets;
        let is_k3s = ["k3s-upgrade", "rke2-upgrade"].iter().any(|name| run.image.contains(name));
        match (run.container.as_str(), &run.args[..]) {
            ("cordon" | "drain", args) => return self.kubectl(args).await,
            ("probe", [_, verb, file]) if verb == "probe-file" && matches!(self.script.ending, Ending::Exit(0, _)) => {
                let has_file = kubelets.files.lock().unwrap().contains(&(run.node.clone(), file.clone()));
                return Exit::Code(if has_file { 0 } else { 10 }, String::new());
            }
            ("reboot", _) if !self.script.held && matches!(self.script.ending, Ending::Exit(0, _)) => {
                let (pod, node) = (self.pod.beside("Pod", &run.pod), path("Node", &run.node));
                let expected =
                    self.pod.get(&pod).await["metadata"]["annotations"]["usher.upgrade.cattle.io/boot-id"].take();
                if self.pod.get(&node).await["status"]["nodeInfo"]["bootID"] == expected {
                    kubelets.reboot(&run.node, millis(1000));
                }
                return Exit::Code(0, String::new());
            }
            ("prepare", [verb, servers]) if is_k3s && verb == "prepare" => {
                while !self.servers_are_at(servers, run.version()).await {
                    sleep(millis(500)).await;
                }
            }
            _ => {}
        }
        sleep(self.script.takes).await;
        if self.script.held {
            let mut scripts = kubelets.scripts.subscribe();
            let _ = scripts.wait_for(|it| it.has_released(&self.script) || it.has_finished(index)).await;
        }
        match self.script.ending.clone() {
            Ending::Exit(code, words) => {
                if code == 0 && is_k3s && run.container == "upgrade" {
                    let version = run.version().replace("-k3s", "+k3s").replace("-rke2", "+rke2");
                    kubelets.report_node_info(&run.node, "kubeletVersion", &version).await;
                }
                Exit::Code(code, words)
            }
            Ending::Reboot(downtime) => {
                kubelets.reboot(&run.node, downtime);
                if run.host == run.node { Exit::Rebooted } else { Exit::Code(0, String::new()) }
            }
        }
    }

    /// What the k3s agent's `prepare` waits for.
    async fn servers_are_at(&self, plan: &str, version: &str) -> bool {
        let plan = self.pod.get(&self.pod.beside("Plan", plan)).await;
        if plan.is_null() || !items(&plan["status"]["applying"]).is_empty() {
            return false;
        }
        let servers = self.pod.get(CONTROL_PLANE_NODES).await;
        let runs = |node: &Value| text(&node["status"]["nodeInfo"]["kubeletVersion"]).replace('+', "-");
        items(&servers["items"]).iter().all(|node| runs(node) == version)
    }

    /// system-upgrade-controller cordons and drains with kubectl, in containers of its Job.
    async fn kubectl(&self, args: &[String]) -> Exit {
        let kubelets = &self.pod.kubelets;
        let mut kubectl = tokio::process::Command::new("kubectl");
        kubectl.args(args).env("KUBECONFIG", &kubelets.kubeconfig);
        kubectl.env("KUBECACHEDIR", kubelets.kubeconfig.with_file_name("cache"));
        kubectl.process_group(kubelets.process_group).kill_on_drop(true);
        let output = kubectl.output().await.expect("kubectl is on PATH");
        Exit::Code(output.status.code().unwrap_or(1), String::from_utf8_lossy(&output.stderr).into())
    }

    /// The content of the pod's Secret volumes, or `None` if one that it needs is missing.
    async fn mounted_secrets(&self) -> Option<BTreeMap<String, String>> {
        let mut files = BTreeMap::new();
        for volume in items(&self.pod.object["spec"]["volumes"]) {
            let Some(name) = volume["secret"]["secretName"].as_str() else { continue };
            let secret = self.pod.get(&self.pod.beside("Secret", name)).await;
            if secret.is_null() && volume["secret"]["optional"] != true {
                return None;
            }
            for (key, value) in secret["data"].as_object().into_iter().flatten() {
                let bytes = BASE64_STANDARD.decode(text(value)).expect("the server sends base64");
                files.insert(format!("{name}/{key}"), String::from_utf8_lossy(&bytes).into());
            }
        }
        Some(files)
    }
}

fn environment(pod: &BoundPod, spec: &Value) -> BTreeMap<String, String> {
    let value = |variable: &Value| match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
        Some(field) => {
            let pointer = format!("/{}", field.replace('.', "/"));
            pod.object.pointer(&pointer).map_or("", text).to_owned()
        }
        None => text(&variable["value"]).to_owned(),
    };
    items(&spec["env"]).iter().map(|it| (text(&it["name"]).to_owned(), value(it))).collect()
}
