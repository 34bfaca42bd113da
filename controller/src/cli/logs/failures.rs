//! The last lines that failed Jobs wrote. The controller stores none, so they are read with the user's own rights.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::stream::Log;
use crate::cli::job_pods::JobPods;
use crate::cluster::{Home, Kind};
use crate::facts::{Step, Text, clip};
use crate::report::SlotProgress;

const LINES: u32 = 5;
const NODES: usize = 5;
/// A failed node's kubelet, which serves the log, may never answer.
const TIMEOUT: Duration = Duration::from_secs(3);

/// Logs already fetched, by Job name. A failed Job writes no more, so each is fetched once.
#[derive(Default)]
pub struct Logs(HashMap<Text, Vec<String>>);

impl Logs {
    /// The logs of failed nodes, by node name. One that cannot be read is left out: see [`hint`].
    pub async fn of_failures(&mut self, home: &Home, slots: &[SlotProgress]) -> BTreeMap<Text, Vec<String>> {
        let mut logs = BTreeMap::new();
        for slot in slots.iter().filter(|slot| slot.failure.is_some()).take(NODES) {
            let Some((job, container)) = source(slot) else { continue };
            if !self.0.contains_key(job) {
                let lines = tokio::time::timeout(TIMEOUT, tail(home, job, container)).await.ok().flatten();
                self.0.insert(job.clone(), lines.unwrap_or_default());
            }
            logs.extend(
                self.0.get(job).filter(|lines| !lines.is_empty()).map(|lines| (slot.node.clone(), lines.clone())),
            );
        }
        logs
    }
}

/// Tells the user how to get a failed node's log, when this command could not read it.
pub fn hint(plan: &str, slot: &SlotProgress) -> Option<String> {
    source(slot).map(|_| clip(&format!("for its log: usher logs {plan} {}", slot.node), 600))
}

/// The Job and the container that failed.
fn source(slot: &SlotProgress) -> Option<(&Text, &'static str)> {
    let stage = slot.failure.as_ref()?.stage;
    let step = Step::after(None).chain([Step::After]).find(|step| step.failure_stage() == stage)?;
    Some((slot.job.as_ref()?, step.name()))
}

async fn tail(home: &Home, job: &str, container: &str) -> Option<Vec<String>> {
    let pods = JobPods::list(home, &home.own(Kind::PODS).labelled(format!("job-name={job}"))).await.ok()?;
    let mut log = Log::open(home, &pods.runs(Some(container)).pop()?, Some(LINES), false).await.ok()?;
    let mut lines = Vec::new();
    while let Some(line) = log.next_line().await.ok()? {
        lines.push(clip(&line, 200));
    }
    lines.drain(..lines.len().saturating_sub(LINES as usize));
    Some(lines)
}
