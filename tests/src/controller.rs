//! Starting, signalling and watching controller processes.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};

use crate::api::{self, items};
use crate::control_plane::User;
use crate::process::read_log;
use crate::{CONTROLLER_NAME, Cluster, NAMESPACE, eventually, has_words, until, usher_binary};

impl Cluster {
    /// Starts usher under the RBAC of `deploy/`, and waits until Plans can be applied.
    #[track_caller]
    pub fn usher(&self) -> Controller {
        self.controller().start()
    }

    /// A controller to set up before it starts.
    pub fn controller(&self) -> Launch<'_> {
        let kubeconfig = self.plane.kubeconfig(User::ServiceAccount);
        Launch { cluster: self, binary: None, kubeconfig, args: vec![], env: vec![] }
    }
}

#[must_use]
pub struct Launch<'a> {
    cluster: &'a Cluster,
    binary: Option<PathBuf>,
    kubeconfig: PathBuf,
    args: Vec<String>,
    env: Vec<(String, String)>,
}

impl Launch<'_> {
    pub fn arg(mut self, arg: &str) -> Self {
        self.args.push(arg.into());
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Runs another program with the same flags.
    pub fn binary(mut self, binary: impl AsRef<OsStr>) -> Self {
        self.binary = Some(binary.as_ref().into());
        self
    }

    /// Runs the system-upgrade-controller at `SUC_BIN`, with every right.
    pub fn suc(self) -> Self {
        let binary = std::env::var_os("SUC_BIN");
        self.binary(binary.expect("SUC_BIN is the path of a system-upgrade-controller")).unrestricted()
    }

    /// Gives it every right, as the user `controller`.
    pub fn unrestricted(mut self) -> Self {
        self.kubeconfig = self.cluster.plane.kubeconfig(User::Unrestricted);
        self
    }

    /// Starts it without waiting for anything.
    pub fn spawn(self) -> Controller {
        let mut command = Command::new(self.binary.unwrap_or_else(usher_binary));
        command.arg("--kubeconfig").arg(self.kubeconfig);
        command.args(["--name", CONTROLLER_NAME, "--namespace", NAMESPACE]).args(self.args);
        // The developer's proxies and settings must not reach it.
        command.env_clear().env("TMPDIR", self.cluster.scratch(""));
        command.env("SYSTEM_UPGRADE_CONTROLLER_SERVICE_ACCOUNT", "system-upgrade");
        command.env("SYSTEM_UPGRADE_JOB_USHER_IMAGE", concat!("localhost/usher:", env!("CARGO_PKG_VERSION")));
        let inherited = ["SYSTEM_UPGRADE_CONTROLLER_DEBUG", "USHER_MODULE_CACHE"];
        command.envs(std::env::vars().filter(|(name, _)| inherited.contains(&name.as_str())));
        let mut controllers = self.cluster.controllers.lock().unwrap();
        let host = format!("host-{}", controllers.len() + 1);
        command.env("SYSTEM_UPGRADE_CONTROLLER_NODE_NAME", &host).envs(self.env);
        let log = format!("controller-on-{host}.log");
        let child = Arc::new(Mutex::new(self.cluster.plane.workspace.spawn(&mut command, &log)));
        let controller = Controller { child, log_file: self.cluster.scratch(&log) };
        controllers.push(controller.clone());
        controller
    }

    /// Starts it, and waits until Plans can be applied.
    #[track_caller]
    pub fn start(self) -> Controller {
        let cluster = self.cluster;
        let controller = self.spawn();
        let plans = api::collection(api::api_version("Plan"), "Plan", NAMESPACE);
        eventually("the controller has registered the CRD", || {
            assert!(controller.is_running(), "the controller ended as it started");
            let crd = cluster.get("CustomResourceDefinition", "plans.upgrade.cattle.io");
            let mut conditions = items(&crd["status"]["conditions"]).iter();
            conditions.any(|it| it["type"] == "Established" && it["status"] == "True")
                && cluster.block_on(cluster.api.get(&plans)).is_ok_and(|list| !list.is_null())
        });
        controller
    }
}

/// A controller process. It runs until it is told to end, or its cluster is dropped.
#[derive(Clone)]
pub struct Controller {
    child: Arc<Mutex<Child>>,
    pub(crate) log_file: PathBuf,
}

impl Controller {
    pub fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    pub fn is_running(&self) -> bool {
        self.exit_status().is_none()
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().expect("a child of this process")
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        read_log(&self.log_file)
    }

    /// Waits until one line of the log has all of `parts`.
    #[track_caller]
    pub fn wait_log(&self, parts: &[&str]) {
        eventually(&format!("the controller has logged {parts:?}"), || {
            self.log().lines().any(|line| parts.iter().all(|part| has_words(line, part)))
        });
    }

    /// `kill -9`, and waits until it is gone.
    pub fn kill(&self) {
        let mut child = self.child.lock().unwrap();
        let _ = child.kill();
        let _ = child.wait();
    }

    /// SIGTERM, and waits until it has ended.
    #[track_caller]
    pub fn terminate(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        until("the controller has ended", || self.exit_status())
    }

    /// SIGSTOP.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    /// SIGCONT.
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// Its children, which compile policies.
    pub fn children(&self) -> Vec<u32> {
        of_threads(self.pid(), "children")
            .collect::<String>()
            .split_whitespace()
            .filter_map(|id| id.parse().ok())
            .collect()
    }

    /// Waits for a child, and sends it SIGSTOP.
    #[track_caller]
    pub fn freeze_child(&self) -> Pid {
        let child = until("the controller has a child", || Pid::from_raw(self.children().pop()?.cast_signed()));
        kill_process(child, Signal::STOP).expect("it is still compiling");
        child
    }

    fn signal(&self, signal: Signal) {
        // Once it has been reaped, its id may be another process's.
        assert!(self.is_running(), "the controller has ended");
        let pid = Pid::from_child(&self.child.lock().unwrap());
        kill_process(pid, signal).expect("a child of this process");
    }
}

/// One file of each of a process's threads, from Linux's /proc.
pub fn of_threads(pid: u32, file: &str) -> impl Iterator<Item = String> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.filter_map(move |thread| std::fs::read_to_string(thread.path().join(file)).ok())
}

/// The most resident memory that a process has had.
pub fn peak_mebibytes(pid: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().strip_suffix(" kB")?;
    Some(kibibytes.parse::<f64>().ok()? / 1024.0)
}
