//! The `settle` policy: a slot opens only after a stretch of unbroken health.

use usher_policy_common::recovery::{Doubt, alive_after, condition_since, workloads_since};
use usher_sdk::prelude::*;

#[cfg(test)]
mod tests;

/// Keeps a node's slot until the node, and the workloads that were on it, have been healthy without a break.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase", default)]
struct Settle {
    /// How long health must last.
    r#for: Duration,
    /// When to give up on a node that is not healthy, fail it and stop the rollout. By default an hour more than `for`.
    timeout: Option<Duration>,
    /// The node conditions that count. `Ready` must be True and any other must not be; `Name=True` asks for another
    /// to be True.
    conditions: Vec<String>,
    /// Whether each workload that had pods on the node must have as many ready as before.
    workloads: bool,
    /// For scripts that may reboot after they exit: the cordon stays, and the wait begins, on a new boot ID or after
    /// this long.
    reboot_within: Option<Duration>,
}

impl Default for Settle {
    fn default() -> Self {
        Self {
            r#for: Duration::from_minutes(5),
            timeout: None,
            conditions: USUAL_CONDITIONS.map(String::from).into(),
            workloads: true,
            reboot_within: None,
        }
    }
}

const USUAL_CONDITIONS: [&str; 4] = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"];

/// Another policy may hold a slot long after it has settled. A lapse then replaces this note with its time, from which
/// the timeout runs anew.
const SETTLED: &str = "settled";

/// Begins the note of a stretch of health that began after the timeout. It may run its course, and no later one may.
const LAST_CHANCE: &str = "last chance from ";

/// A kubelet renews its Lease several times in this long.
const LEASE_TAKES: Duration = Duration::from_minutes(1);

/// After a gap, workloads are seen again within this long of the nodes.
const RELIST_TAKES: Duration = Duration::from_secs(10);

policy!(
    impl Policy for Settle {
        fn check(&self) -> Result<(), ConfigError> {
            if self.timeout() < self.r#for {
                return Err(ConfigError::new("timeout", format!("is shorter than `for`; make it {} or more", self.r#for)));
            }
            let Some(wrong) = self.conditions.iter().find(|condition| healthy_status(condition).is_none()) else {
                return Ok(());
            };
            Err(ConfigError::new("conditions", format!("has \"{wrong}\"; write DiskPressure or EtcdIsVoter=True, say")))
        }

        fn reads(&self) -> Vec<Grant> {
            self.workloads.then(Grant::workloads).into_iter().collect()
        }

        fn release(&self, slot: Slot) -> Verdict<Release> {
            let reboot_by = slot.since() + self.reboot_within.unwrap_or_default();
            let start = if slot.boot_id_changed() { slot.since() } else { reboot_by };
            if !start.has_come() {
                return Err(Wait::new("waiting for the node to reboot").until(start).keep_cordon().into());
            }
            let note = slot.note().unwrap_or_default();
            let lapsed = if note == SETTLED { Time::now() } else { note.parse().unwrap_or(reboot_by) };
            let deadline = lapsed + self.timeout();
            let since = match self.healthy_since(slot, start) {
                Ok(since) => since,
                Err(Doubt::Unknown(wait)) => return Err(wait.into()),
                Err(Doubt::Unhealthy(what)) => {
                    if note == SETTLED {
                        slot.set_note(lapsed.to_string());
                    }
                    return Err(self.unhealthy(&what, deadline));
                }
            };
            let end = since + self.r#for;
            if !end.has_come() {
                let gap = Some(fleet::watched_since()).filter(|gap| start < *gap && since <= *gap + RELIST_TAKES);
                let gap = gap.map(|gap| format!("the controller lost sight of the cluster at {gap}"));
                let chance = format!("{LAST_CHANCE}{}", since.unix_millis());
                if since > deadline && note != chance {
                    if note.starts_with(LAST_CHANCE) {
                        return Err(self.unhealthy(gap.as_deref().unwrap_or("its health keeps lapsing"), deadline));
                    }
                    slot.set_note(chance);
                }
                let anew = gap.map(|gap| format!(", counted anew since {gap}")).unwrap_or_default();
                return Err(Wait::new(format!("healthy, and must stay so for {}{anew}", self.r#for)).until(end).into());
            }
            match alive_after(slot.node(), end) {
                Ok(()) => {
                    slot.set_note(SETTLED);
                    Ok(())
                }
                Err(Doubt::Unknown(wait)) => Err(wait.into()),
                Err(Doubt::Unhealthy(what)) => Err(self.unhealthy(&what, deadline.max(end + LEASE_TAKES))),
            }
        }

        fn recover(&self, slot: Slot) -> Option<Recover> {
            let (name, failed_by) = (usher_sdk::policy_name(), slot.failure()?.policy?);
            // The ledger keeps only the start of a long name.
            let is_ours = failed_by.strip_suffix('…').map_or(name == failed_by, |start| name.starts_with(start));
            is_ours.then(|| Recover::Stop(Wait::new("no other node starts").awaits_person(slot.remedy())))
        }
    }
);

impl Settle {
    fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(self.r#for + Duration::from_hours(1))
    }

    /// When the present stretch of health began, at the earliest at `start`.
    fn healthy_since(&self, slot: Slot, start: Time) -> Result<Time, Doubt> {
        let mut since = start;
        for (kind, healthy) in self.conditions.iter().filter_map(|condition| healthy_status(condition)) {
            match condition_since(slot.node(), kind, healthy)? {
                Some(seen) => since = since.max(seen),
                None if USUAL_CONDITIONS.contains(&kind) => {}
                None => slot.plan().remark(format!("a node reports no {kind} condition; is it spelt right?")),
            }
        }
        let workloads = if self.workloads { workloads_since(slot)? } else { None };
        Ok(workloads.map_or(since, |workloads| since.max(workloads)))
    }

    fn unhealthy(&self, what: &str, deadline: Time) -> Release {
        if deadline.has_come() {
            return Release::Fail(Wait::new(format!("not healthy within {}: {what}", self.timeout())));
        }
        deadline.wake();
        Release::Wait(Wait::new(what).awaits_fact(what))
    }
}

/// A condition's type, and its status on a healthy node.
fn healthy_status(condition: &str) -> Option<(&str, Status)> {
    let (kind, status) = condition.split_once('=').unwrap_or((condition, ""));
    let status = match (kind, status) {
        ("Ready", "") | (_, "True") => Status::True,
        (_, "" | "False") => Status::False,
        _ => return None,
    };
    // A near miss of Ready would be a condition that no node has, and so would count for nothing.
    let misspelt =
        kind.is_empty() || kind.contains([' ', ',']) || (kind != "Ready" && kind.eq_ignore_ascii_case("ready"));
    (!misspelt).then_some((kind, status))
}
