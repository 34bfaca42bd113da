//! The labels and annotations that usher reads and writes, and Kubernetes' rules for names.

use sha2::{Digest, Sha256};

pub use super::label_syntax::{MAX_LABEL, is_dns_subdomain, is_label_key, is_label_value};
pub(super) use super::label_syntax::{check_label_key, check_label_value};
use super::label_syntax::{is_dns_part, is_label_char};

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const OS_LABEL: &str = "kubernetes.io/os";
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub const NODE_LEASE_NAMESPACE: &str = "kube-node-lease";

// On Jobs and their pods.
pub const CONTROLLER_LABEL: &str = "upgrade.cattle.io/controller";
pub const PLAN_LABEL: &str = "upgrade.cattle.io/plan";
pub const NODE_LABEL: &str = "upgrade.cattle.io/node";
pub const VERSION_LABEL: &str = "upgrade.cattle.io/version";
pub const EXCLUSIVE_LABEL: &str = "upgrade.cattle.io/exclusive";
pub const SLOT: &str = "usher.upgrade.cattle.io/slot";
/// On the Job of any other step than `upgrade`, in place of [`PLAN_LABEL`].
pub const STEP_PLAN_LABEL: &str = "usher.upgrade.cattle.io/plan";
pub const STEP_LABEL: &str = "usher.upgrade.cattle.io/step";
/// On a pod that reboots its node, with its signal: the boot that it is to end.
pub const BOOT_ID: &str = "usher.upgrade.cattle.io/boot-id";
/// On a pod: `true` lets its `upgrade` start, and an empty value takes that back.
pub const START: &str = "usher.upgrade.cattle.io/start";
/// How long SUC keeps a finished Job that has no TTL of its own.
pub const TTL_ANNOTATION: &str = "upgrade.cattle.io/ttl-seconds-after-finished";

// On nodes.
pub const DONE_LABEL_PREFIX: &str = "plan.upgrade.cattle.io/";
/// The value of a done label that opts its node out.
pub const DISABLED: &str = "disabled";
/// How the value begins that `usher rerun` gives a done label.
pub const RERUN_LABEL_PREFIX: &str = "rerun-";
pub const MARK_PREFIX: &str = "mark.usher.upgrade.cattle.io/";
pub const RETRY: &str = "usher.upgrade.cattle.io/retry";
pub const SKIP: &str = "usher.upgrade.cattle.io/skip";
pub const RELEASE: &str = "usher.upgrade.cattle.io/release";
pub const CORDON: &str = "usher.upgrade.cattle.io/cordon";
/// Which of other programs' labels and annotations usher has set, and has to take off again.
pub const ADDED: &str = "usher.upgrade.cattle.io/added";
/// The key of the taint for `drain.avoidPending`, before the controller's namespace.
pub const PENDING_TAINT_PREFIX: &str = "pending.usher.upgrade.cattle.io/";
pub const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// With the value `true`, these keep cluster-autoscaler and Karpenter from removing the node.
pub const AUTOSCALER_ANNOTATIONS: [&str; 2] =
    ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"];
/// The taints of a node that is on its way out of the cluster.
pub const REMOVAL_TAINTS: [&str; 5] = [
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "aws-node-termination-handler/asg-lifecycle-termination",
    "aws-node-termination-handler/spot-itn",
];

// On Plans.
pub const DIGEST: &str = "upgrade.cattle.io/digest";
pub const RUN: &str = "usher.upgrade.cattle.io/run";
pub const ROLL_ON: &str = "usher.upgrade.cattle.io/roll-on";
pub const PAUSED: &str = "usher.upgrade.cattle.io/paused";
/// Never stored. Policies find it on every Plan while [`PAUSE_CONFIG_MAP`] exists.
pub const PAUSED_ALL: &str = "usher.upgrade.cattle.io/paused-all";
/// Counts only beside [`PAUSED`].
pub const ABORTED: &str = "usher.upgrade.cattle.io/aborted";
pub const URGENT: &str = "usher.upgrade.cattle.io/urgent";
pub const OVERRIDE: &str = "usher.upgrade.cattle.io/override";
pub const REQUIRES: &str = "usher.upgrade.cattle.io/requires";
pub const APPROVE: &str = "usher.upgrade.cattle.io/approve";
/// `<hash>=<content>`: what the Job ran when that hash was approved.
pub const APPROVED_JOB: &str = "usher.upgrade.cattle.io/approved-job";
/// A `metadata.generation` whose spec is to run although another CRD has dropped fields from it.
pub const ACCEPT_GENERATION: &str = "usher.upgrade.cattle.io/accept-generation";
pub const WAIVE: &str = "usher.upgrade.cattle.io/waive";
/// With the value `true`, the Plan's soaked versions are served as a channel.
pub const PUBLISH: &str = "usher.upgrade.cattle.io/publish";
/// Who made the last request, on a Plan, a node or a ConfigMap: see `history::Signature`.
pub const SIGNATURE: &str = "usher.upgrade.cattle.io/by";
/// The parts of `standard` that `waive` can name.
pub const SAFEGUARDS: [&str; 5] = ["one-per-node", "quorum", "health", WORKLOADS_SAFEGUARD, "skew"];
pub const WORKLOADS_SAFEGUARD: &str = "workloads";

// On ConfigMaps.
/// While a ConfigMap of this name exists, every Plan of its namespace is paused. No manifest has it, so no install or
/// GitOps tool removes it.
pub const PAUSE_CONFIG_MAP: &str = "usher-pause";
pub const PAUSE_REASON_KEY: &str = "reason";
pub const POLICY_LABEL: &str = "usher.upgrade.cattle.io/policy";
pub const NOTIFY_LABEL: &str = "usher.upgrade.cattle.io/notify";
/// On each page of the history, with the controller's name.
pub const HISTORY_LABEL: &str = "usher.upgrade.cattle.io/history";
pub const HISTORY_PAGE: &str = "usher.upgrade.cattle.io/page";

// On Secrets.
/// With the value `true`, policies may name the Secret.
pub const OFFERED_LABEL: &str = "usher.upgrade.cattle.io/offered";

// Where every container finds the host and its own labels.
pub const HOST_VOLUME: (&str, &str) = ("host-root", "/host");
pub const POD_INFO_VOLUME: (&str, &str) = ("pod-info", "/run/system-upgrade/pod");

// What holds a pod before its `upgrade`: see `facts::Hold`.
pub const WAIT_CONTAINER: &str = "wait";
/// It finds out before the drain that the node can be rebooted, and pulls the image for that.
pub const CHECK_CONTAINER: &str = "check";
pub const START_VOLUME: (&str, &str) = ("usher-start", "/run/usher-start");
pub const START_VARIABLE: &str = "USHER_START";
/// The exit code of the `wait` container when its signal is taken back.
pub const TAKEN_BACK: i32 = 75;

/// The label that holds a Plan's hash on a node that is done.
pub fn done_label(plan: &str) -> String {
    format!("{DONE_LABEL_PREFIX}{}", label_safe(plan))
}

/// The annotation that holds a Plan's mark on a node.
pub fn mark_annotation(plan: &str) -> String {
    format!("{MARK_PREFIX}{}", label_safe(plan))
}

/// `text` itself if it is a legal label value; otherwise what is left of it, and a digest.
pub fn label_safe(text: &str) -> String {
    if is_label_value(text) {
        return text.to_owned();
    }
    let digest = short_digest(text.as_bytes(), 10);
    let cleaned: String =
        text.chars().map(|c| if is_label_char(c) { c } else { '-' }).take(MAX_LABEL - digest.len() - 1).collect();
    match cleaned.trim_matches(|c: char| !c.is_ascii_alphanumeric()) {
        "" => digest,
        stem => format!("{stem}-{digest}"),
    }
}

/// The first `digits` hex digits of SHA-256, at most 64.
pub fn short_digest(bytes: &[u8], digits: usize) -> String {
    let mut hex = format!("{:x}", Sha256::digest(bytes));
    hex.truncate(digits);
    hex
}

/// The rule for the names of volumes and namespaces.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= MAX_LABEL && is_dns_part(text)
}
