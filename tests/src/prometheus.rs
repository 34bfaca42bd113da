//! A real Prometheus on loopback, which scrapes metrics that the test sets.

use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::Cluster;
use crate::process::free_port;

pub struct Prometheus {
    pub url: String,
    metrics: Arc<Mutex<String>>,
    child: Child,
    command: Command,
}

impl Cluster {
    /// Each alert is a name, a severity and the query on which it fires.
    pub fn prometheus(&self, alerts: &[[&str; 3]]) -> Prometheus {
        self.prometheus_with_for(alerts, "0s")
    }

    /// Each alert is pending for `duration` before it fires.
    pub fn prometheus_with_for(&self, alerts: &[[&str; 3]], duration: &str) -> Prometheus {
        let metrics = Arc::new(Mutex::new(String::new()));
        let listener = self.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("a loopback port");
        let (target, served) = (listener.local_addr().expect("its address").to_string(), metrics.clone());
        let page = axum::routing::get(move || std::future::ready(served.lock().unwrap().clone()));
        self.spawn(async { drop(axum::serve(listener, axum::Router::new().route("/metrics", page)).await) });

        let rule = |[name, severity, query]: &[&str; 3]| json!({"alert": name, "expr": query, "for": duration, "labels": {"severity": severity}});
        let rules = json!({"groups": [{"name": "test", "rules": Vec::from_iter(alerts.iter().map(rule))}]});
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{"job_name": "test", "static_configs": [{"targets": [target]}]}],
        });
        for (name, content) in [("rules.yaml", rules), ("prometheus.yml", config)] {
            std::fs::write(self.scratch(name), content.to_string()).expect("a scratch file");
        }
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = Command::new("prometheus");
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=series", "--web.listen-address", &address]);
        let child = self.plane.workspace.spawn(&mut command, "prometheus.log");
        Prometheus { url: format!("http://{address}"), metrics, child, command }
    }
}

impl Prometheus {
    /// Replaces all that it scrapes, with lines such as `errors 0.5`.
    pub fn set(&self, lines: &[&str]) {
        *self.metrics.lock().unwrap() = lines.join("\n") + "\n";
    }

    /// As when its pod, with an `emptyDir`, is evicted.
    pub fn restart_without_data(&mut self, cluster: &Cluster) {
        self.child.kill().and_then(|()| self.child.wait()).expect("it is running");
        std::fs::remove_dir_all(cluster.scratch("series")).expect("it has data");
        self.child = cluster.plane.workspace.spawn(&mut self.command, "prometheus.log");
    }

    /// It takes connections, and answers none.
    pub fn freeze(&self) {
        kill_process(Pid::from_child(&self.child), Signal::STOP).expect("it is running");
    }

    pub fn thaw(&self) {
        kill_process(Pid::from_child(&self.child), Signal::CONT).expect("it is running");
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
