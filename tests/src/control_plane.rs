//! Real etcd, API server, controller manager and scheduler, trimmed to start cheaply.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Mutex;

use http::Method;
use serde_json::json;
use tokio::runtime::Runtime;

use crate::process::{Workspace, free_port, last_lines};
use crate::{Api, NAMESPACE, eventually, until};

/// What a cluster has beyond the default.
#[derive(Default)]
pub struct Options {
    /// Log the controller's requests and all writes to Jobs, for [`crate::Cluster::audit_log`].
    pub audit: bool,
    /// More controllers for the controller manager to run, such as `resourcequota`.
    pub controllers: Vec<&'static str>,
    /// More flags for the API server. They win over the defaults.
    pub api_server_flags: Vec<String>,
}

const CONTROLLERS: &str = "job,disruption,replicaset,deployment,daemonset,statefulset,\
    garbagecollector,ttl-after-finished,podgc,serviceaccount";

const AUDIT_POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Request, verbs: [create, update, patch, delete], resources: [{group: batch}]}
  - {level: None, users: [admin, 'system:apiserver']}
  - {level: Metadata}
";

/// The identity that a client has at the API server.
#[derive(Clone, Copy)]
pub(crate) enum User {
    /// The test, the kubelets and the control plane.
    Admin,
    /// The service account of `deploy/rbac.yaml`.
    ServiceAccount,
    /// A controller with every right, told from the admin in the audit log.
    Unrestricted,
}

impl User {
    const ALL: [Self; 3] = [Self::Admin, Self::ServiceAccount, Self::Unrestricted];

    fn name_and_group(self) -> (&'static str, &'static str) {
        match self {
            Self::Admin => ("admin", "system:masters"),
            Self::ServiceAccount => ("system:serviceaccount:system-upgrade:system-upgrade", "system:serviceaccounts"),
            Self::Unrestricted => ("controller", "system:masters"),
        }
    }

    fn kubeconfig(self) -> String {
        format!("user-{}.kubeconfig", self as u8)
    }
}

pub(crate) struct ControlPlane {
    pub port: u16,
    api_server_flags: Vec<String>,
    api_server: Mutex<Option<Child>>,
    others: Vec<Child>,
    pub workspace: Workspace,
}

impl ControlPlane {
    pub fn start(options: Options, runtime: &Runtime) -> (Self, Api) {
        let (workspace, port) = (Workspace::new(), free_port());
        write_credentials(&workspace, port);
        let [etcd, peer] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let mut flags = api_server_flags(port, &etcd);
        if options.audit {
            fs::write(workspace.path("audit.yaml"), AUDIT_POLICY).expect("an audit policy");
            let audit = "--audit-policy-file=audit.yaml --audit-log-path=audit.log";
            flags.extend(audit.split(' ').map(String::from));
        }
        flags.extend(options.api_server_flags);
        let api_server = Mutex::default();
        let mut plane = Self { port, api_server_flags: flags, api_server, others: vec![], workspace };

        plane.add(
            "etcd",
            &format!(
                "--data-dir=etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} \
                 --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} \
                 --initial-cluster=default={peer}"
            ),
        );
        plane.spawn_api_server();
        let api = until("the API server has made its certificate", || {
            plane.assert_api_server_runs();
            plane.workspace.path("certs/apiserver.key").exists().then_some(())?;
            runtime.block_on(Api::connect(&plane.kubeconfig(User::Admin))).ok()
        });
        plane.wait_ready(&api, runtime);

        let common = format!(
            "--kubeconfig={} --leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=500",
            User::Admin.kubeconfig()
        );
        let controllers = [&[CONTROLLERS], &options.controllers[..]].concat().join(",");
        plane.add("kube-controller-manager", &format!("{common} --controllers={controllers}"));
        plane.add("kube-scheduler", &common);
        (plane, api)
    }

    pub fn kubeconfig(&self, user: User) -> PathBuf {
        self.workspace.path(&user.kubeconfig())
    }

    pub fn spawn_api_server(&self) {
        let child = self.spawn("kube-apiserver", self.api_server_flags.iter().map(String::as_str));
        *self.api_server.lock().unwrap() = Some(child);
    }

    pub fn kill_api_server(&self) {
        if let Some(mut child) = self.api_server.lock().unwrap().take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    pub fn api_server_pid(&self) -> Option<u32> {
        self.api_server.lock().unwrap().as_ref().map(Child::id)
    }

    pub fn wait_ready(&self, api: &Api, runtime: &Runtime) {
        eventually("the API server is ready", || {
            self.assert_api_server_runs();
            runtime.block_on(api.text(Method::GET, "/readyz", &[], vec![])).is_ok()
        });
    }

    fn assert_api_server_runs(&self) {
        let exit = self.api_server.lock().unwrap().as_mut().and_then(|child| child.try_wait().ok()?);
        if let Some(exit) = exit {
            let [server, etcd] =
                ["kube-apiserver.log", "etcd.log"].map(|log| last_lines(&self.workspace.path(log), 15));
            panic!("the API server ended ({exit}):\n{server}\netcd:\n{etcd}");
        }
    }

    fn add(&mut self, program: &str, flags: &str) {
        let child = self.spawn(program, flags.split_whitespace());
        self.others.push(child);
    }

    fn spawn<'a>(&self, program: &str, flags: impl Iterator<Item = &'a str>) -> Child {
        // Test processes are short-lived, so trade memory for CPU. This etcd starts on Arm only when told to.
        let mut command = Command::new(program);
        command.args(flags).env("GOGC", "400").env("ETCD_UNSUPPORTED_ARCH", "arm64");
        self.workspace.spawn(&mut command, &format!("{program}.log"))
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        for child in &mut self.others {
            let _ = child.kill();
            let _ = child.wait();
        }
        self.kill_api_server();
    }
}

/// The serving key, which the server makes for itself, also signs service account tokens.
/// No node controller runs to lift the taint that `TaintNodesByCondition` would set,
/// and this etcd cannot serve streaming lists.
fn api_server_flags(port: u16, etcd: &str) -> Vec<String> {
    let flags = format!(
        "--etcd-servers={etcd} --cert-dir=certs --secure-port={port} --bind-address=127.0.0.1 \
         --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
         --token-auth-file=tokens.csv --authorization-mode=RBAC --allow-privileged \
         --service-account-key-file=certs/apiserver.key \
         --service-account-signing-key-file=certs/apiserver.key \
         --service-account-issuer=https://kubernetes.default.svc \
         --service-cluster-ip-range=10.43.0.0/24 --disable-admission-plugins=TaintNodesByCondition \
         --enable-priority-and-fairness=false --profiling=false"
    );
    // An old server has no such gate, and refuses to start with it.
    let help = Command::new("kube-apiserver").arg("--help").output().expect("kube-apiserver is on PATH").stdout;
    let gate = String::from_utf8_lossy(&help).contains("WatchList=").then_some("--feature-gates=WatchList=false");
    flags.split_whitespace().chain(gate).map(String::from).collect()
}

fn write_credentials(workspace: &Workspace, port: u16) {
    let mut tokens = String::new();
    for user in User::ALL {
        let token = format!("{:032x}", rand::random::<u128>());
        let (name, group) = user.name_and_group();
        tokens += &format!("{token},{name},{name},{group}\n");
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {
                "server": format!("https://127.0.0.1:{port}"),
                "certificate-authority": workspace.path("certs/apiserver.crt"),
            }}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context":
                {"cluster": "test", "user": "test", "namespace": NAMESPACE}}],
        });
        fs::write(workspace.path(&user.kubeconfig()), kubeconfig.to_string()).expect("a kubeconfig");
    }
    fs::write(workspace.path("tokens.csv"), tokens).expect("a token file");
}
