//! Makes up nodes that the Plans select, with the labels that the policies group by.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::Value;

use crate::facts::NodeFacts;
use crate::plan::{Plan, names};

pub const MAX_NODES: usize = 20_000;

const ROLE_PREFIX: &str = "node-role.kubernetes.io/";
const SERVER_ROLES: [&str; 3] = ["control-plane", "master", "etcd"];
const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// Keys, each with the values that nodes take in turn.
type Labels = Vec<(String, Vec<String>)>;

/// What selectors ask of one kind of node, by label.
#[derive(Clone, Default, PartialEq)]
struct Role {
    demands: BTreeMap<String, Demand>,
    /// The `prepare` of another Plan waits for these nodes.
    leads: bool,
}

#[derive(Clone, Default, PartialEq)]
struct Demand {
    one_of: Option<Vec<String>>,
    none_of: Vec<String>,
    present: bool,
    absent: bool,
}

pub fn too_many() -> String {
    format!("a simulation has at most {MAX_NODES} nodes; give fewer")
}

/// `configs` are those of the policies.
pub fn nodes<'a>(count: usize, plans: impl Iterator<Item = &'a Plan>, configs: &[Value]) -> Vec<NodeFacts> {
    let roles = roles(plans);
    let groupings = groupings(configs);
    let has_servers = roles.iter().any(Role::is_server);
    let mut made: BTreeMap<&str, usize> = BTreeMap::new();
    let mut nodes = Vec::new();
    for (role, share) in roles.iter().zip(shares(&roles, count)) {
        let mut labels = role.labels();
        labels.extend(
            groupings
                .iter()
                .filter(|(key, _)| role.demands.get(key).is_none_or(|it| !it.absent && it.one_of.is_none()))
                .cloned(),
        );
        let stem = if role.is_server() {
            "server"
        } else if has_servers {
            "agent"
        } else {
            "node"
        };
        for at in 0..share {
            let number = made.entry(stem).or_default();
            let name = role.hostnames().map_or_else(|| numbered(stem, *number, count), |names| names[at].clone());
            *number += 1;
            nodes.push(node(&name, &labels, at));
        }
    }
    nodes
}

/// The node at a position in its group. The last of the labels with several values changes slowest.
pub fn node(name: &str, labels: &[(String, Vec<String>)], mut at: usize) -> NodeFacts {
    let hostname = names::label_safe(name);
    let usual =
        [(names::HOSTNAME_LABEL, hostname.as_str()), (names::OS_LABEL, "linux"), ("kubernetes.io/arch", "amd64")];
    let mut all = BTreeMap::from(usual);
    for (key, values) in labels.iter().filter(|(_, values)| !values.is_empty()) {
        all.insert(key, &values[at % values.len()]);
        at /= values.len();
    }
    NodeFacts { name: name.into(), labels: all.into_iter().collect(), ..NodeFacts::default() }
}

/// Padded, so that names sort as their numbers do.
pub fn numbered(stem: &str, at: usize, count: usize) -> String {
    format!("{stem}-{:0width$}", at + 1, width = count.to_string().len())
}

/// What a kubelet reports after an upgrade to this version, if it is one of Kubernetes.
pub fn kubelet_version_of(version: &str) -> Option<String> {
    let (minor, patch, rest) = parts(version)?;
    let distribution = rest.strip_prefix(['-', '+']).filter(|name| name.starts_with("k3s") || name.starts_with("rke2"));
    Some(format!("v1.{minor}.{patch}{}", distribution.map_or(rest.to_owned(), |name| format!("+{name}"))))
}

/// A version from which the oldest Kubernetes version that a Plan names is a small step up.
pub fn kubelet_version_before<'a>(versions: impl Iterator<Item = &'a str>) -> String {
    let before = versions.filter_map(parts).min().and_then(|(minor, patch, rest)| {
        let (minor, patch) = patch.checked_sub(1).map_or((minor - 1, 0), |patch| (minor, patch));
        kubelet_version_of(&format!("v1.{minor}.{patch}{rest}"))
    });
    before.unwrap_or_else(|| "v1.34.0".to_owned())
}

fn parts(version: &str) -> Option<(u32, u32, &str)> {
    let (minor, rest) = version.strip_prefix("v1.")?.split_once('.')?;
    let (patch, rest) = rest.split_at(rest.find(['-', '+']).unwrap_or(rest.len()));
    Some((minor.parse().ok().filter(|minor| *minor >= 16)?, patch.parse().ok()?, rest))
}

/// Servers, their agents, and Plans that select by role or by hostname get nodes of their own. The others share every
/// node that they can.
fn roles<'a>(plans: impl Iterator<Item = &'a Plan>) -> Vec<Role> {
    let plans = Vec::from_iter(plans);
    let (mut own, mut sharing) = (Vec::new(), Vec::new());
    for plan in &plans {
        let Some(role) = plan.spec.node_selector.as_ref().map(Role::of).filter(Role::is_possible) else { continue };
        let leads = plans
            .iter()
            .filter_map(|other| awaited_plan(other))
            .any(|name| Some(name) == plan.metadata.name.as_deref());
        let by_role = role.demands.keys().any(|key| key.starts_with(ROLE_PREFIX));
        let is_apart = leads || by_role || role.hostnames().is_some() || awaited_plan(plan).is_some();
        if is_apart { &mut own } else { &mut sharing }.push(Role { leads, ..role });
    }
    if !sharing.is_empty() && own.iter().all(|role| role.is_server() || role.hostnames().is_some()) {
        own.push(Role::default());
    }
    let mut roles: Vec<Role> = Vec::new();
    for (role, shares) in own.into_iter().map(|role| (role, false)).chain(sharing.into_iter().map(|role| (role, true)))
    {
        let mut is_placed = false;
        for known in roles.iter_mut().filter(|known| shares || (known.kind() == role.kind())) {
            if let Some(both) = Some(known.and(&role)).filter(Role::is_possible) {
                (*known, is_placed) = (both, true);
            }
        }
        if !is_placed {
            roles.push(role);
        }
    }
    if roles.iter().all(|role| role.hostnames().is_some()) {
        roles.push(Role::default());
    }
    roles.sort_by_key(|role| !role.is_server());
    roles
}

fn awaited_plan(plan: &Plan) -> Option<&str> {
    plan.spec.prerequisite(plan.metadata.name.as_deref().unwrap_or_default())
}

/// How many nodes each role gets. They are dealt out in turn, but servers get one in a small cluster, else three.
fn shares(roles: &[Role], count: usize) -> Vec<usize> {
    let has_workers = roles.iter().any(|role| !role.is_server() && role.hostnames().is_none());
    let most = |role: &Role| match role.hostnames() {
        Some(names) => names.len(),
        None if role.is_server() && has_workers => {
            if count < 6 {
                1
            } else {
                3
            }
        }
        None => count,
    };
    let turns = (0..count).flat_map(|round| (0..roles.len()).filter(move |&at| round < most(&roles[at])));
    let mut shares = vec![0; roles.len()];
    turns.take(count).for_each(|at| shares[at] += 1);
    shares
}

/// The labels that policies name, with the values that they name and some more.
fn groupings(configs: &[Value]) -> Labels {
    let mut labels = Labels::new();
    let mut add = |key: Option<&str>, named: Vec<&str>, usual: &[&str]| {
        let Some(key) = key.filter(|key| labels.iter().all(|(known, _)| known != key)) else { return };
        let mut values: Vec<String> = Vec::new();
        for (at, value) in named.iter().chain(usual).enumerate() {
            if !values.iter().any(|known| known == value) && (at < named.len() || values.len() < usual.len()) {
                values.push((*value).to_owned());
            }
        }
        labels.push((key.to_owned(), values));
    };
    for config in configs {
        let listed = |key: &str| config[key].as_array().into_iter().flatten().filter_map(Value::as_str);
        let named = || listed("order").chain(listed("hold"));
        let lanes = named().filter_map(|name| Some(name.split_once('/')?.0));
        let groups = named().map(|name| name.split_once('/').map_or(name, |(_, group)| group));
        add(config["groupLabel"].as_str(), groups.collect(), &["a", "b", "c"]);
        add(config["laneLabel"].as_str(), lanes.collect(), &["app", "db"]);
        let others = config
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| *key == "per" || key.to_lowercase().ends_with("label"));
        others.for_each(|(_, label)| add(label.as_str(), Vec::new(), &["a", "b", "c"]));
    }
    add(Some(ZONE_LABEL), Vec::new(), &["a", "b", "c"]);
    labels
}

impl Role {
    fn of(selector: &LabelSelector) -> Self {
        let exact = selector.match_labels.iter().flatten().map(|(key, value)| (key, "In", vec![value.clone()]));
        let expressions = selector.match_expressions.iter().flatten();
        let expressions =
            expressions.map(|each| (&each.key, each.operator.as_str(), each.values.clone().unwrap_or_default()));
        exact.chain(expressions).fold(Self::default(), |role, (key, operator, values)| {
            let demand = match operator {
                "In" => Demand { one_of: Some(values), present: true, ..Demand::default() },
                "NotIn" => Demand { none_of: values, ..Demand::default() },
                _ => Demand { present: operator == "Exists", absent: operator != "Exists", ..Demand::default() },
            };
            role.and(&Self { demands: [(key.clone(), demand)].into(), leads: false })
        })
    }

    fn and(&self, other: &Self) -> Self {
        let mut both = Self { leads: self.leads || other.leads, ..self.clone() };
        for (key, added) in &other.demands {
            let demand = both.demands.entry(key.clone()).or_default();
            (demand.present, demand.absent) = (demand.present | added.present, demand.absent | added.absent);
            demand.none_of.extend(added.none_of.iter().cloned());
            let allowed = |value: &String| {
                added.one_of.as_ref().is_none_or(|it| it.contains(value)) && !demand.none_of.contains(value)
            };
            demand.one_of = demand
                .one_of
                .take()
                .or(added.one_of.clone())
                .map(|values| values.into_iter().filter(allowed).collect());
        }
        both
    }

    fn is_possible(&self) -> bool {
        self.demands
            .values()
            .all(|demand| !(demand.present && demand.absent) && demand.one_of.as_ref().is_none_or(|it| !it.is_empty()))
    }

    fn is_server(&self) -> bool {
        self.leads
            || SERVER_ROLES
                .iter()
                .any(|role| self.demands.get(&format!("{ROLE_PREFIX}{role}")).is_some_and(|demand| demand.present))
    }

    fn hostnames(&self) -> Option<&Vec<String>> {
        self.demands.get(names::HOSTNAME_LABEL)?.one_of.as_ref()
    }

    fn kind(&self) -> (bool, Option<&Vec<String>>) {
        (self.is_server(), self.hostnames())
    }

    fn labels(&self) -> Labels {
        let values = |(key, demand): (&String, &Demand)| {
            let usual = node("", &[], 0).labels.get(key).map(str::to_owned);
            let any = usual
                .iter()
                .map(String::as_str)
                .chain(["true", "enabled", "simulated"])
                .find(|it| !demand.none_of.iter().any(|no| no == it));
            let is_needed =
                (demand.present || usual.is_some()) && (key != names::HOSTNAME_LABEL || demand.one_of.is_some());
            is_needed.then(|| (key.clone(), demand.one_of.clone().unwrap_or(Vec::from_iter(any.map(str::to_owned)))))
        };
        let mut labels = Labels::from_iter(self.demands.iter().filter_map(values));
        // A node's hostname must be its name, which goes by its position alone.
        labels.sort_by_key(|(key, _)| key != names::HOSTNAME_LABEL);
        labels
    }
}

#[cfg(test)]
mod tests;
