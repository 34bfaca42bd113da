//! The controller's variables that have no flag. The code takes its names and defaults from here, and so does the manual.

pub struct Variable {
    pub name: &'static str,
    /// As a user would write it. Empty if there is none.
    pub default: &'static str,
    pub help: &'static str,
}

macro_rules! variables {
    ($($constant:ident: $name:literal = $default:literal, $help:literal;)*) => {
        $(pub const $constant: Variable = Variable { name: $name, default: $default, help: $help };)*

        pub const ALL: &[Variable] = &[$($constant),*];
    };
}

variables! {
    DEADLINE: "SYSTEM_UPGRADE_JOB_ACTIVE_DEADLINE_SECONDS" = "600",
        "The deadline of a Job whose Plan sets none. 0 is no deadline.";
    MAX_DEADLINE: "SYSTEM_UPGRADE_JOB_ACTIVE_DEADLINE_SECONDS_MAX" = "0",
        "The longest deadline that a Plan may set. 0 is no limit.";
    BACKOFF_LIMIT: "SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT" = "2",
        "How often Kubernetes replaces a Job's failed pod. The pod of `probe` or `reboot` is never replaced.";
    TTL: "SYSTEM_UPGRADE_JOB_TTL_SECONDS_AFTER_FINISH" = "900",
        "How long a finished Job is kept. A failed node's Job stays until a retry or a skip.";
    PRIVILEGED: "SYSTEM_UPGRADE_JOB_PRIVILEGED" = "true",
        "Whether the steps on a node, except `prepare`, are privileged by default. `reboot` needs it.";
    PULL_POLICY: "SYSTEM_UPGRADE_JOB_IMAGE_PULL_POLICY" = "IfNotPresent",
        "`Always`, `IfNotPresent` or `Never`. `upgrade` does not pull again what its pod pulled before the drain.";
    OWN_IMAGE: "SYSTEM_UPGRADE_JOB_USHER_IMAGE" = "",
        "The image for `probe.file` and `reboot`, by default that of the controller's pod. It is pulled with that \
         pod's pull secrets. Set it outside a cluster, or under `hostNetwork`.";
    POD_REPLACEMENT: "SYSTEM_UPGRADE_JOB_POD_REPLACEMENT_POLICY" = "TerminatingOrFailed",
        "The Jobs' `podReplacementPolicy`: `TerminatingOrFailed` or `Failed`.";
    OWN_SECURITY_CONTEXT: "ALLOW_USER_DEFINED_SECURITY_CONTEXT" = "true",
        "Whether a Plan's `securityContext` is used.";
    POLLING_INTERVAL: "SYSTEM_UPGRADE_PLAN_POLLING_INTERVAL" = "15m",
        "How often a Plan's channel and a policy module's tag are checked. At least `1s`.";
    LEASE_DURATION: "CATTLE_ELECTION_LEASE_DURATION" = "30s",
        "How long a leader that has died is waited for. It must be longer than the renew deadline.";
    RENEW_DEADLINE: "CATTLE_ELECTION_RENEW_DEADLINE" = "20s",
        "A leader that cannot renew its Lease for this long stands by. It must be longer than the retry period.";
    RETRY_PERIOD: "CATTLE_ELECTION_RETRY_PERIOD" = "5s",
        "How often the Lease is renewed.";
}

impl Variable {
    /// Its value, or else its default. An empty value counts as unset.
    pub fn text(&self, lookup: impl Fn(&str) -> Option<String>) -> String {
        lookup(self.name).filter(|value| !value.trim().is_empty()).unwrap_or_else(|| self.default.to_owned())
    }

    pub fn default_of(name: &str) -> Option<String> {
        ALL.iter().find(|variable| variable.name == name).map(|variable| variable.default.to_owned())
    }
}
