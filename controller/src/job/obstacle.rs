//! What would keep a Job from running on a node, found before the node is cordoned for it.

use std::fmt;

use k8s_openapi::api::core::v1::Toleration;

use super::build::tolerations;
use crate::facts::{NodeFacts, Taint};
use crate::plan::{ContainerSpec, PlanSpec, is_placeholder};

/// By default, the API server gives every pod a five-minute `NoExecute` toleration for these taints.
const TOLERATED_BY_DEFAULT: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Taint(Taint),
    /// The version is a template's variable that nothing has filled in. SUC can make no Job of that either.
    Placeholder(String),
    /// A Secret is missing. `field` is the list in the Plan's spec that names it.
    Secret {
        name: String,
        field: String,
    },
}

pub fn obstacle(spec: &PlanSpec, node: &NodeFacts, has_secret: impl Fn(&str) -> bool) -> Option<Obstacle> {
    if let Some((name, (holder, list))) = needed_secrets(spec).find(|(name, _)| !has_secret(name)) {
        let field = format!("{holder}.{list}");
        return Some(Obstacle::Secret { name: name.to_owned(), field });
    }
    if is_placeholder(&spec.version) {
        return Some(Obstacle::Placeholder(spec.version.clone()));
    }
    if node.taints.is_empty() {
        return None;
    }
    let tolerations = tolerations(spec);
    let bars = |taint: &&Taint| match &*taint.effect {
        "NoExecute" if TOLERATED_BY_DEFAULT.contains(&&*taint.key) => false,
        "NoSchedule" | "NoExecute" => !tolerations.iter().any(|toleration| tolerates(toleration, taint)),
        _ => false,
    };
    node.taints.iter().find(bars).cloned().map(Obstacle::Taint)
}

/// The Secrets without which no Job starts, each with the object and the list that name it.
pub fn needed_secrets(spec: &PlanSpec) -> impl Iterator<Item = (&str, (&'static str, &'static str))> {
    let containers = [("spec.prepare", &spec.prepare), ("spec.upgrade", &spec.upgrade)].into_iter();
    let read = containers.flat_map(|(holder, container)| {
        container.iter().flat_map(read_secrets).map(move |(name, list)| (name, (holder, list)))
    });
    spec.hashed_secrets().map(|name| (name, ("spec", "secrets"))).chain(read)
}

fn read_secrets(container: &ContainerSpec) -> impl Iterator<Item = (&str, &'static str)> {
    let keys = container.envs.iter().filter_map(|variable| variable.value_from.as_ref()?.secret_key_ref.as_ref());
    let whole = container.env_from.iter().filter_map(|source| source.secret_ref.as_ref());
    keys.map(|key| (&key.name, key.optional, "envs"))
        .chain(whole.map(|source| (&source.name, source.optional, "envFrom")))
        .filter(|(_, optional, _)| *optional != Some(true))
        .map(|(name, _, list)| (name.as_str(), list))
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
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
            Self::Placeholder(version) => write!(f, "spec.version is the placeholder {version:?}; fill it in"),
            Self::Secret { name, field } => write!(f, "Secret {name} is missing; create it, or take it out of {field}"),
        }
    }
}
