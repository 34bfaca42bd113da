//! A real OCI registry on loopback.

use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::manifests::merge;
use crate::process::free_port;
use crate::{Cluster, eventually};

pub struct Registry<'a> {
    /// Its host and port.
    pub address: String,
    cluster: &'a Cluster,
    child: Option<Child>,
}

impl Cluster {
    /// `config` is merged into the registry's own.
    pub fn registry(&self, config: Value) -> Registry<'_> {
        let address = format!("127.0.0.1:{}", free_port());
        let mut whole = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": self.scratch("registry")}},
            "http": {"addr": address},
        });
        merge(&mut whole, config);
        fs::write(self.scratch(&format!("{address}.yml")), whole.to_string()).expect("a scratch file");
        let mut registry = Registry { address, cluster: self, child: None };
        registry.start();
        registry
    }
}

impl Registry<'_> {
    pub fn start(&mut self) {
        let mut command = Command::new("docker-registry");
        command.args(["serve", &format!("{}.yml", self.address)]);
        self.child = Some(self.cluster.plane.workspace.spawn(&mut command, "registry.log"));
        eventually("the registry listens", || TcpStream::connect(&self.address).is_ok());
    }

    pub fn stop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    /// Where it keeps the blob or the manifest with this digest. All registries of a cluster share their files.
    pub fn file(&self, digest: &str) -> PathBuf {
        let hex = digest.trim_start_matches("sha256:");
        self.cluster.scratch(&format!("registry/docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }
}

impl Drop for Registry<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}
