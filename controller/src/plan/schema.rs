//! The shape of a Plan, as a table: the CRD is made from it, and files are checked against it.
//!
//! The API server drops the fields that are not listed, so the list must equal SUC's for hashes to agree. Each field
//! that usher adds is also in [`super::OWN_FIELDS`].

use super::window::DAYS;
use Shape::{Flag, Int32, Int64, Integer, List, Map, Object, Text};

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Text,
    /// Text from a fixed set.
    OneOf(&'static [&'static str]),
    Flag,
    Integer,
    Int32,
    Int64,
    IntegerOrText,
    /// An amount such as `1Mi`.
    Quantity,
    /// A map from strings to strings.
    Map,
    List(&'static Shape),
    Object(&'static [Field]),
    /// An object whose content is kept, whatever it is.
    Open,
    Metadata,
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub name: &'static str,
    pub shape: Shape,
    pub rule: Rule,
    /// What `kubectl explain` prints.
    pub help: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Optional,
    Required,
    /// The API server fills in `""` or `false`.
    Defaulted,
    /// The API server fills in a status that has observed no generation.
    Unobserved,
    /// A list with at least one item, if it is there.
    NotEmpty,
    /// Server-side apply replaces it whole.
    Atomic,
    /// Server-side apply merges its items by their `type`.
    KeyedByType,
}

const fn field(name: &'static str, shape: Shape) -> Field {
    Field { name, shape, rule: Rule::Optional, help: "" }
}

const fn required(name: &'static str, shape: Shape) -> Field {
    field(name, shape).rule(Rule::Required)
}

const fn atomic(name: &'static str, shape: Shape) -> Field {
    field(name, shape).rule(Rule::Atomic)
}

impl Field {
    const fn rule(self, rule: Rule) -> Self {
        Self { rule, ..self }
    }

    const fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }
}

const TEXTS: Shape = List(&Text);
const NAME: Field = field("name", Text).rule(Rule::Defaulted);
const WHOLE_SOURCE: Shape = Object(&[NAME, field("optional", Flag)]);
const KEY_SOURCE: Shape = Object(&[required("key", Text), NAME, field("optional", Flag)]);
const PROFILE: Shape = Object(&[field("localhostProfile", Text), required("type", Text)]);

const EXPRESSION: Shape = Object(&[required("key", Text), required("operator", Text), atomic("values", TEXTS)]);
const SELECTOR: Shape = Object(&[atomic("matchExpressions", List(&EXPRESSION)), field("matchLabels", Map)]);

const VALUE_FROM: Shape = Object(&[
    atomic("configMapKeyRef", KEY_SOURCE),
    atomic("fieldRef", Object(&[field("apiVersion", Text), required("fieldPath", Text)])),
    atomic(
        "fileKeyRef",
        Object(&[
            required("key", Text),
            field("optional", Flag).rule(Rule::Defaulted),
            required("path", Text),
            required("volumeName", Text),
        ]),
    ),
    atomic(
        "resourceFieldRef",
        Object(&[field("containerName", Text), field("divisor", Shape::Quantity), required("resource", Text)]),
    ),
    atomic("secretKeyRef", KEY_SOURCE),
]);

const SECURITY_CONTEXT: Shape = Object(&[
    field("allowPrivilegeEscalation", Flag),
    field("appArmorProfile", PROFILE),
    field("capabilities", Object(&[atomic("add", TEXTS), atomic("drop", TEXTS)])),
    field("privileged", Flag),
    field("procMount", Text),
    field("readOnlyRootFilesystem", Flag),
    field("runAsGroup", Int64),
    field("runAsNonRoot", Flag),
    field("runAsUser", Int64),
    field(
        "seLinuxOptions",
        Object(&[field("level", Text), field("role", Text), field("type", Text), field("user", Text)]),
    ),
    field("seccompProfile", PROFILE),
    field(
        "windowsOptions",
        Object(&[
            field("gmsaCredentialSpec", Text),
            field("gmsaCredentialSpecName", Text),
            field("hostProcess", Flag),
            field("runAsUserName", Text),
        ]),
    ),
]);

const VARIABLE: Shape = Object(&[required("name", Text), field("value", Text), field("valueFrom", VALUE_FROM)]);
const VARIABLES_FROM: Shape =
    Object(&[atomic("configMapRef", WHOLE_SOURCE), field("prefix", Text), atomic("secretRef", WHOLE_SOURCE)]);
const VOLUME: Shape = Object(&[required("destination", Text), required("name", Text), required("source", Text)]);

const ARGS: Field = field("args", TEXTS).help("As a container's args.");
const COMMAND: Field = field("command", TEXTS).help("As a container's command.");
const ENV_FROM: Field = field("envFrom", List(&VARIABLES_FROM)).help("As a container's envFrom.");
const ENVS: Field = field("envs", List(&VARIABLE)).help("As a container's env.");
const IMAGE: Field = field("image", Text).help("Without a tag or digest, it gets the Plan's version as its tag.");
const RUNS_ON: Field = field("runsOn", Shape::OneOf(&["node", "cluster"]))
    .help("With `node`, it has the node's root under /host, and its network, processes and IPC. With `cluster`, it is an \
         ordinary pod with none of these, no volumes and no privileges. That runs on another node that is neither cordoned \
         nor down, if there is one. The `after` step may also run on a cordoned node. It gets the node's name and IP in \
         SYSTEM_UPGRADE_NODE_NAME and SYSTEM_UPGRADE_NODE_ADDRESS. Default: `cluster` for `before` and `after`, and otherwise `node`.");
const CONTEXT: Field =
    field("securityContext", SECURITY_CONTEXT).help("Replaces the default, under which upgrade is privileged.");
const VOLUMES: Field = field("volumes", List(&VOLUME))
    .help("Each has a name, a path on the node as source, and a destination in the container.");

const CONTAINER: Shape =
    Object(&[ARGS, COMMAND, ENV_FROM, ENVS, IMAGE.rule(Rule::Required), RUNS_ON, CONTEXT, VOLUMES]);

const PROBE: Shape = Object(&[
    ARGS,
    COMMAND,
    ENV_FROM,
    ENVS,
    field("file", Text).help(
        "In place of a container: an absolute path on the node, with no /host and no pattern. The node needs the work \
         if the file exists.",
    ),
    IMAGE,
    atomic("notNeededOn", List(&Int32)).help(
        "Required with a container: the exit codes, from 1 to 125, that mean the node does not need the work. 0 means \
         that it does, and any other code fails the node.",
    ),
    RUNS_ON,
    CONTEXT,
    VOLUMES,
]);

const REBOOT: Shape =
    Object(&[field("timeout", Text).help("How long the node has to be Ready with a new boot ID. Default: 30m.")]);

const DRAIN: Shape = Object(&[
    field("avoidPending", Flag)
        .help("Steer evicted pods away from the nodes that have yet to be upgraded. Default: false."),
    field("deleteEmptydirData", Flag).help("Evict pods that have emptyDir volumes. Default: true."),
    field("deleteLocalData", Flag).help("The old name of deleteEmptydirData. Set only one."),
    field("disableEviction", Flag).help("Delete pods outright, ignoring disruption budgets. Default: false."),
    field("excludeFromLoadBalancers", Text).help(
        "Take the node out of load balancers this long before the first eviction, such as 30s. By default it stays in.",
    ),
    field("force", Flag).help("Evict pods that no controller would replace. Default: false."),
    field("gracePeriod", Int32).help("Seconds for each pod to stop. Default: the pod's own."),
    field("ignoreDaemonSets", Flag).help("Drain although DaemonSet pods stay. Default: true."),
    atomic("podSelector", SELECTOR).help("Evict only these pods. Default: all."),
    field("skipWaitForDeleteTimeout", Integer)
        .help("Stop waiting for a pod this many seconds after it should have gone. By default it is awaited."),
    field("timeout", Shape::IntegerOrText)
        .help("When the drain fails, such as 10m. A bare number counts nanoseconds. Default: the Job's deadline."),
]);

const SECRET: Shape = Object(&[
    field("defaultMode", Int32).help("The mode of the mounted files."),
    field("ignoreUpdates", Flag)
        .help("Leave it out of the hash, so that a change upgrades no node. It may then be missing."),
    required("name", Text).help("A Secret in the Plan's namespace."),
    required("path", Text).help(
        "Where to mount it. A relative path is under /run/system-upgrade/secrets, and an empty one is its name there.",
    ),
]);

const TOLERATION: Shape = Object(&[
    field("effect", Text),
    field("key", Text),
    field("operator", Text),
    field("tolerationSeconds", Int64),
    field("value", Text),
]);

const WINDOW: Shape = Object(&[
    field("days", List(&Shape::OneOf(DAYS))).rule(Rule::NotEmpty).help(
        "The days on which it opens, such as monday, mon, mo or \"1\". Sunday is \"0\". Without it, it never opens.",
    ),
    field("endTime", Text).help("When it closes, such as 04:00. A time before startTime is on the next day."),
    field("startTime", Text).help("When it opens, such as 22:00, 22:00:30, 22, 10pm or 09:30pm."),
    field("timeZone", Text).help("An IANA name. Default: UTC."),
]);

const SCHEDULE: Shape = Object(&[
    required("cron", Text).help("Minute, hour, day of month, month and day of week, such as 0 2 * * *; or @hourly, @daily, @weekly, @monthly or \
         @yearly. Sunday is 0, 7 or sun. If neither day is *, either one fires. L is a month's last day, and tue#2 its \
         second Tuesday."),
    field("timeZone", Text).help("An IANA name. Default: UTC. A time that daylight saving skips fires when the clocks jump, and one that it \
         repeats fires the first time."),
]);

const SPEC: Shape = Object(&[
    field("after", CONTAINER).help("A container that runs after the uncordon. Once `before` has started, it runs however the attempt ends."),
    field("before", CONTAINER).help("A container that runs just before the node is cordoned."),
    field("channel", Text).help("A URL that redirects to the version. Polled when version is not set."),
    field("concurrency", Int64).help("How many nodes may be upgraded at once, within the safeguards. Absent or 0 starts none."),
    field("cordon", Flag).help("Cordon the node while it is upgraded."),
    field("drain", DRAIN).help("Cordon the node and evict its pods before it is upgraded. {} takes the defaults."),
    field("exclusive", Flag).help("Never share a node with another exclusive Plan, even a failed or delayed one."),
    field("imagePullSecrets", List(&Object(&[NAME]))).help("As a pod's imagePullSecrets."),
    field("jobActiveDeadlineSecs", Int64).help("Seconds after which a Job is ended, not counting the drain. 0 is never. Absent or negative takes the \
         controller's default."),
    atomic("nodeSelector", SELECTOR).help("The nodes to upgrade. Absent selects none; {} selects all. A node also needs the label kubernetes.io/hostname."),
    field("postCompleteDelay", Text).help("How long a node keeps its slot after its Job, such as 5m or 168h. It is uncordoned meanwhile."),
    field("postCompleteLabels", Map)
        .help("Labels for a finished node. $(LATEST_VERSION) and $(LATEST_HASH) are filled in."),
    field("prepare", CONTAINER).help("A container that must succeed first, before the node is cordoned."),
    field("priorityClassName", Text).help("The priority class of the Jobs' pods."),
    field("probe", PROBE).help("A file or a container that says whether the node needs the work, before anything is disturbed."),
    field("reboot", REBOOT).help("Reboot the node after `upgrade`, and wait until it is back. It implies cordon. {} takes the defaults."),
    field("schedule", SCHEDULE).help("Run on every node at these times, and not in between."),
    field("secrets", List(&SECRET)).help("Secrets to mount. A change to one upgrades the nodes again."),
    field("serviceAccountName", Text).help("The service account of the Jobs' pods."),
    field("tolerations", List(&TOLERATION)).help("Taints that the Jobs' pods tolerate, besides a cordon. A node with another taint waits, uncordoned."),
    field("upgrade", CONTAINER).help("The container that upgrades the node. Required unless there is reboot."),
    field("version", Text).help("The version to roll out. Each + becomes -. Quote one that looks like a number."),
    field("window", WINDOW).help("When a rollout may begin. One under way goes on, but a new target waits. To limit every node's start, use the policy `calendar`."),
]);

const CONDITION: Shape = Object(&[
    field("lastTransitionTime", Text),
    field("lastUpdateTime", Text),
    field("message", Text),
    field("reason", Text),
    required("status", Text),
    required("type", Text),
]);

const STATUS: Shape = Object(&[
    field("applying", TEXTS).help("The hostnames of the nodes under way, or of the next one."),
    field("conditions", List(&CONDITION)).rule(Rule::KeyedByType),
    field("latestHash", Text).help("The value of this Plan's label on a node that is done."),
    field("latestVersion", Text).help("The newest version, from the spec or the channel."),
    field("observedGeneration", Int64).rule(Rule::Unobserved).help("The generation that the conditions speak of."),
    field("usher", Shape::Open).help("The rollout's progress, and what it waits for."),
]);

pub const PLAN: Shape = Object(&[
    field("apiVersion", Text),
    field("kind", Text),
    field("metadata", Shape::Metadata),
    field("spec", SPEC),
    field("status", STATUS).rule(Rule::Unobserved),
]);
