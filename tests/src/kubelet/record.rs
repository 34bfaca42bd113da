//! What the kubelets ran, where and when: the evidence that tests judge.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use jiff::Timestamp;

/// One container that started.
#[derive(Clone, Debug)]
pub struct Run {
    pub plan: String,
    /// The node that it is for.
    pub node: String,
    /// The node that it ran on.
    pub host: String,
    pub container: String,
    pub job: String,
    pub pod: String,
    pub image: String,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The mounted Secrets' content as it started, by `<secret>/<key>`.
    pub secrets: BTreeMap<String, String>,
    /// Whether the node was cordoned as it started.
    pub cordoned: bool,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub exit_code: Option<i32>,
    /// Whether it ended because its pod was deleted.
    pub killed: bool,
}

impl Run {
    pub fn version(&self) -> &str {
        self.env.get("SYSTEM_UPGRADE_PLAN_LATEST_VERSION").map_or("", String::as_str)
    }

    pub fn hash(&self) -> &str {
        self.env.get("SYSTEM_UPGRADE_PLAN_LATEST_HASH").map_or("", String::as_str)
    }

    pub fn is_running(&self) -> bool {
        self.ended.is_none()
    }

    pub fn ended_before(&self, time: Timestamp) -> bool {
        self.ended.is_some_and(|ended| ended <= time)
    }
}

/// A workload pod that its kubelet was told to stop.
#[derive(Clone, Debug)]
pub struct Stop {
    pub pod: String,
    pub node: String,
    pub at: Timestamp,
}

/// Runs in the order in which they started.
#[derive(Clone, Debug)]
pub struct Runs(pub Vec<Run>);

impl Runs {
    pub fn filter(&self, keep: impl Fn(&Run) -> bool) -> Self {
        Self(self.iter().filter(|run| keep(run)).cloned().collect())
    }

    pub fn plan(&self, plan: &str) -> Self {
        self.filter(|run| run.plan == plan)
    }

    pub fn on(&self, node: &str) -> Self {
        self.filter(|run| run.node == node)
    }

    pub fn container(&self, container: &str) -> Self {
        self.filter(|run| run.container == container)
    }

    pub fn version(&self, version: &str) -> Self {
        self.filter(|run| run.version() == version)
    }

    pub fn running(&self) -> Self {
        self.filter(Run::is_running)
    }

    /// The node of each run.
    pub fn nodes(&self) -> Vec<String> {
        self.iter().map(|run| run.node.clone()).collect()
    }

    /// The node of each run, sorted, repeats included.
    pub fn sorted_nodes(&self) -> Vec<String> {
        let mut nodes = self.nodes();
        nodes.sort();
        nodes
    }

    /// The Plan of each run.
    pub fn plans(&self) -> Vec<String> {
        self.iter().map(|run| run.plan.clone()).collect()
    }

    /// The version of each run.
    pub fn versions(&self) -> Vec<String> {
        self.iter().map(|run| run.version().to_owned()).collect()
    }

    /// The most that ran at any one moment.
    pub fn most_at_once(&self) -> usize {
        let at = |time| self.iter().filter(|run| run.started <= time && !run.ended_before(time)).count();
        self.iter().map(|run| at(run.started)).max().unwrap_or(0)
    }

    /// Whether all of these ended before any of `later` started. False if either has none.
    pub fn all_before(&self, later: &Self) -> bool {
        let ended_before = |first: &Run| self.iter().all(|run| run.ended_before(first.started));
        !self.is_empty() && later.first().is_some_and(ended_before)
    }
}

impl Deref for Runs {
    type Target = [Run];

    fn deref(&self) -> &[Run] {
        &self.0
    }
}

impl fmt::Display for Runs {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let clock = |time: Timestamp| time.strftime("%T%.3f").to_string();
        for run in self.iter() {
            let Run { plan, node, container, image, .. } = run;
            let ended = run.ended.map_or("running".into(), clock);
            write!(out, "{} - {ended:12} {plan} on {node}: {container} {image}", clock(run.started))?;
            if let Some(code) = run.exit_code {
                write!(out, ", exit {code}")?;
            }
            writeln!(out, "{}", if run.cordoned { ", cordoned" } else { "" })?;
        }
        Ok(())
    }
}
