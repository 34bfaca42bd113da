//! Real nodes for a test cluster. Each is a root folder that `machine.sh` boots in namespaces of its own.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::net::{TcpListener, TcpStream};
use usher_tests::*;

pub const BUSYBOX: &str = "localhost/busybox:v1";
/// It has `/bin/busybox`, and nothing else.
pub const NO_SHELL: &str = "localhost/no-shell:v1";
/// The Service `kubernetes`. `isolate.sh` gives its address to the bridge that the nodes plug into.
const API_SERVICE: &str = "10.43.0.1:443";

pub struct Machines<'a> {
    cluster: &'a Cluster,
    pub names: Vec<String>,
    processes: Vec<Child>,
}

impl<'a> Machines<'a> {
    /// Boots the nodes `n1` to `n<count>`, and waits until they are Ready.
    pub fn boot(cluster: &'a Cluster, count: usize) -> Self {
        assert!(std::env::var_os("USHER_TEST_ISOLATED").is_some(), "run this with `make test-nodes`");
        serve_api(cluster);
        let scripts = repository().join("tests/nodes");
        let mut build = cluster.command(scripts.join("build-root.sh"));
        Output::of(build.arg(cluster.scratch("root")), "").succeeded();
        write_credentials(cluster);

        let mut machines = Self { cluster, names: Vec::new(), processes: Vec::new() };
        for number in 1..=count {
            let name = format!("n{number}");
            // Keeps the pretend kubelets off its pods.
            cluster.power_off(&name);
            cluster.shell(&format!("cp --archive --link root {name}")).succeeded();
            let log = File::create(machines.path(&name, "var/log/boot.log")).expect("a log");
            let mut machine = cluster.command(scripts.join("machine.sh"));
            machine.arg(cluster.scratch(&name)).arg(number.to_string());
            machine.stdin(Stdio::null()).stdout(log.try_clone().expect("a log")).stderr(log);
            machines.processes.push(machine.spawn().expect("the node boots"));
            machines.names.push(name);
        }
        for (name, process) in machines.names.iter().zip(&mut machines.processes) {
            eventually(&format!("{name} is Ready"), || {
                assert!(process.try_wait().is_ok_and(|exit| exit.is_none()), "{name} did not boot");
                holds(&cluster.get("Node", name), "Ready")
            });
        }
        machines
    }

    /// A file in a node's root.
    pub fn path(&self, node: &str, file: &str) -> PathBuf {
        self.cluster.scratch(node).join(file)
    }

    fn explain(&self) {
        let logs = "tail -n 25 n?/var/log/*.log n?/var/log/pods/system-upgrade_*/*/*.log | cut -c -400";
        let objects = "kubectl get nodes,pods,events --all-namespaces";
        eprintln!("{}", self.cluster.shell(&format!("{logs}; {objects}")).stdout);
    }
}

impl Drop for Machines<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.explain();
        }
        // The rest of each node ends with the cluster's process group.
        for process in &mut self.processes {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

/// Whether a node or a pod has this condition.
pub fn holds(object: &Value, condition: &str) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|it| it["type"] == condition && it["status"] == "True")
}

/// Does kube-proxy's work for the one Service.
fn serve_api(cluster: &Cluster) {
    let listener = cluster.block_on(TcpListener::bind(API_SERVICE)).expect("the bridge has the address");
    let port = cluster.api_server_port();
    cluster.spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
}

/// The kubelets are the admin. Pods get a real token, and the certificate that is mounted beside it.
fn write_credentials(cluster: &Cluster) {
    let certificate = fs::read_to_string(cluster.scratch("certs/apiserver.crt")).expect("a certificate");
    for namespace in ["default", NAMESPACE] {
        cluster.apply(json!({
            "apiVersion": "v1", "kind": "ConfigMap", "data": {"ca.crt": certificate},
            "metadata": {"name": "kube-root-ca.crt", "namespace": namespace},
        }));
    }
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(cluster.kubeconfig()).unwrap()).unwrap();
    kubeconfig["clusters"][0]["cluster"] = json!({
        "server": format!("https://{API_SERVICE}"),
        "certificate-authority-data": BASE64_STANDARD.encode(certificate),
    });
    fs::write(cluster.scratch("root/etc/kubeconfig"), kubeconfig.to_string()).expect("a kubeconfig");
}
