//! What would keep a Job from running on a node, found before the node is cordoned for it.

use std::fmt;

use k8s_openapi::api::core::v1::Toleration;

use super::placement::own_tolerations;
use super::{OWN_IMAGE_VARIABLE, Settings};
use crate::facts::{NodeFacts, Taint};
use crate::plan::{ContainerSpec, PlanSpec, RunsOn, is_placeholder, names};

/// By default, the API server gives every pod a five-minute `NoExecute` toleration for these taints.
const TOLERATED_BY_DEFAULT: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Taint(Taint),
    /// The step of this field runs in usher's own image, which is for Linux.
    Windows(&'static str),
    /// It runs in that image, and the controller does not know its name.
    OwnImage {
        field: &'static str,
        cause: String,
    },
    /// The version is a template's variable that nothing has filled in. SUC can make no Job of that either.
    Placeholder(String),
    /// A Secret is missing. `field` is the list in the Plan's spec that names it.
    Secret {
        name: String,
        field: String,
    },
}

pub fn obstacle(spec: &PlanSpec, node: &NodeFacts, has_secret: impl Fn(&str) -> bool) -> Option<Obstacle> {
    if let Some((name, (step, list))) = needed_secrets(spec).find(|(name, _)| !has_secret(name)) {
        let field = step.map_or_else(|| format!("spec.{list}"), |step| format!("spec.{step}.{list}"));
        return Some(Obstacle::Secret { name: name.to_owned(), field });
    }
    if is_placeholder(&spec.version) {
        return Some(Obstacle::Placeholder(spec.version.clone()));
    }
    if let Some(field) = spec.needs_own_image().filter(|_| node.labels.get(names::OS_LABEL) == Some("windows")) {
        return Some(Obstacle::Windows(field));
    }
    let needs_node = spec.runs_on("upgrade") == RunsOn::Node
        || spec.needs_own_image().is_some()
        || spec.containers().any(|(step, _)| spec.runs_on(step) == RunsOn::Node);
    untolerated(spec, node).filter(|_| needs_node).cloned().map(Obstacle::Taint)
}

pub(super) fn untolerated<'a>(spec: &PlanSpec, node: &'a NodeFacts) -> Option<&'a Taint> {
    if node.taints.is_empty() {
        return None;
    }
    let tolerations = own_tolerations(spec);
    let bars = |taint: &&Taint| match &*taint.effect {
        "NoExecute" if TOLERATED_BY_DEFAULT.contains(&&*taint.key) => false,
        "NoSchedule" | "NoExecute" => !tolerations.iter().any(|toleration| tolerates(toleration, taint)),
        _ => false,
    };
    node.taints.iter().find(bars)
}

pub fn lacks_own_image(settings: &Settings, spec: &PlanSpec) -> Option<Obstacle> {
    Some(Obstacle::OwnImage { field: spec.needs_own_image()?, cause: settings.own_image.as_ref().err()?.clone() })
}

/// The Secrets without which no Job starts, each with the container and the list that name it.
pub fn needed_secrets(spec: &PlanSpec) -> impl Iterator<Item = (&str, (Option<&'static str>, &'static str))> {
    let read = spec
        .containers()
        .flat_map(|(step, container)| read_secrets(container).map(move |(name, list)| (name, (Some(step), list))));
    spec.hashed_secrets().map(|name| (name, (None, "secrets"))).chain(read)
}

fn read_secrets(container: &ContainerSpec) -> impl Iterator<Item = (&str, &'static str)> {
    let keys = container.envs.iter().filter_map(|variable| variable.value_from.as_ref()?.secret_key_ref.as_ref());
    let whole = container.env_from.iter().filter_map(|source| source.secret_ref.as_ref());
    keys.map(|key| (&key.name, key.optional, "envs"))
        .chain(whole.map(|source| (&source.name, source.optional, "envFrom")))
        .filter(|(_, optional, _)| *optional != Some(true))
        .map(|(name, _, list)| (name.as_str(), list))
}

pub fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let [key, operator, value, effect] = [&toleration.key, &toleration.operator, &toleration.value, &toleration.effect]
        .map(|field| field.as_deref().unwrap_or_default());
    let numbers = || taint.value.parse::<i64>().ok().zip(value.parse::<i64>().ok());
    let value_fits = match operator {
        "Exists" => true,
        "Lt" => numbers().is_some_and(|(actual, bound)| actual < bound),
        "Gt" => numbers().is_some_and(|(actual, bound)| actual > bound),
        _ => value == &*taint.value,
    };
    value_fits && (key.is_empty() || key == &*taint.key) && (effect.is_empty() || effect == &*taint.effect)
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Taint(Taint { key, value, effect, .. }) => {
                let equals = if value.is_empty() { "" } else { "=" };
                let remedy = if TOLERATED_BY_DEFAULT.contains(&&**key) {
                    "bring the node back"
                } else {
                    "add it to spec.tolerations"
                };
                write!(f, "the Plan does not tolerate the taint {key}{equals}{value}:{effect}; {remedy}")
            }
            Self::Windows(field) => write!(f, "{field} works only on Linux; leave Windows out of spec.nodeSelector"),
            Self::OwnImage { field, cause } => {
                write!(f, "{field} runs in usher's own image, and {cause}; set the controller's {OWN_IMAGE_VARIABLE}")
            }
            Self::Placeholder(version) => write!(f, "spec.version is the placeholder {version:?}; fill it in"),
            Self::Secret { name, field } => write!(f, "Secret {name} is missing; create it, or take it out of {field}"),
        }
    }
}
