//! usher's own image, in which the steps run that a Plan names no image for.

use k8s_openapi::api::core::v1::Pod;

use crate::plan::variables;

/// The variable that names it, for a controller that runs outside the cluster or should not hand out its own.
pub const OWN_IMAGE_VARIABLE: &str = variables::OWN_IMAGE.name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnImage {
    /// Its entry point is the usher binary, and its user is not root.
    pub image: String,
    pub pull_policy: String,
    /// Names of Secrets in the controller's namespace.
    pub pull_secrets: Vec<String>,
}

impl OwnImage {
    /// The chart's default. It stands in for the real one wherever no Job is made, as in a simulation.
    pub(super) fn assumed() -> Self {
        let image = concat!("localhost/usher:", env!("CARGO_PKG_VERSION")).to_owned();
        Self { image, pull_policy: "IfNotPresent".to_owned(), pull_secrets: Vec::new() }
    }

    /// From the controller's own pod, which may have been given sidecars. None if usher's container cannot be told.
    pub fn of_pod(pod: &Pod) -> Option<Self> {
        let spec = pod.spec.as_ref()?;
        let container = match &spec.containers[..] {
            [only] => only,
            several => several.iter().find(|it| matches!(&*it.name, "system-upgrade-controller" | "usher"))?,
        };
        Some(Self {
            image: container.image.clone()?,
            pull_policy: container.image_pull_policy.clone()?,
            pull_secrets: spec.image_pull_secrets.iter().flatten().map(|secret| secret.name.clone()).collect(),
        })
    }

    /// The `args` of a container that looks for a file on its node.
    pub fn probe_file_args(path: &str) -> Vec<String> {
        // The kubelet would fill in `$(NAME)`.
        ["node", "probe-file", &path.replace('$', "$$")].map(str::to_owned).into()
    }

    /// The `args` of a container that reboots its node, unless that no longer has this boot ID.
    pub fn reboot_args(boot_id: &str) -> Vec<String> {
        ["node", "reboot", &format!("--boot-id={boot_id}")].map(str::to_owned).into()
    }
}
