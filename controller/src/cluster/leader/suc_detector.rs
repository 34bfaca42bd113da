//! Notices a system-upgrade-controller that runs beside usher without a Lease, and notices when it has gone.
//!
//! An idle one writes nothing. But it corrects the reason of a Plan's `Validated` condition, so usher sets that to
//! `Probe` on one Plan and sees whether it stays.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use crate::cluster::api::home::MetadataOnly;
use crate::cluster::watch::cache::{Feed, Shared, StoredPlan};
use crate::cluster::{Home, Kind, Patch};
use crate::plan::PlanStatus;
use crate::report::{STALLED, STANDSTILL, VALIDATED};

const PROBE: &str = "Probe";
/// A takeover waits this long for an answer. One that comes later still stops usher.
const FIRST_WAIT: Duration = Duration::from_secs(2);
/// A controller that has been seen must stay silent for this long.
const LAST_WAIT: Duration = Duration::from_secs(6);
const BETWEEN_PROBES: Duration = Duration::from_secs(6);
const POLL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct SucDetector {
    pub presence: Presence,
    signs: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Presence {
    #[default]
    Unknown,
    Absent,
    /// With the evidence.
    Present(&'static str),
}

impl SucDetector {
    pub fn notice(&mut self, sign: &'static str) {
        self.signs += 1;
        if !matches!(self.presence, Presence::Present(_)) {
            self.presence = Presence::Present(sign);
        }
    }
}

/// Whether system-upgrade-controller turned the known status into this one. It drops `status.usher` when it writes.
pub(crate) fn wrote(status: &PlanStatus, known: &StoredPlan) -> bool {
    let shared_part = |status: &PlanStatus| {
        let conditions =
            status.conditions.iter().filter(|it| ![STANDSTILL, STALLED].contains(&&*it.type_)).cloned().collect();
        PlanStatus { conditions, usher: None, observed_generation: None, ..status.clone() }
    };
    let is_known = |other: &PlanStatus| shared_part(other) == shared_part(status);
    // Under the other's CRD, usher's own writes lose `status.usher` too. Only the very next version can be such a write:
    // the answer to a probe restores what usher last sent.
    let own = known.sent.as_ref().filter(|_| known.sent_over == known.resource_version);
    status.usher.is_none()
        && status.condition(VALIDATED).is_some_and(|validated| validated.reason != PROBE)
        && !is_known(&known.status)
        && !own.is_some_and(is_known)
}

pub(crate) async fn run(home: Home, shared: Shared) {
    while !shared.read().sees(Feed::Plans) {
        sleep(POLL).await;
    }
    let inherited = |plan: &StoredPlan| plan.status.usher.is_none() && plan.status.condition(VALIDATED).is_some();
    if shared.read().plans.values().any(inherited) {
        probe(&home, &shared).await;
        sleep(FIRST_WAIT).await;
    }
    shared.update(|cache| {
        if cache.suc.presence == Presence::Unknown {
            cache.suc.presence = Presence::Absent;
        }
        true
    });
    loop {
        sleep(BETWEEN_PROBES).await;
        if shared.read().suc.presence == Presence::Absent {
            continue;
        }
        let signs = shared.read().suc.signs;
        let asked = probe(&home, &shared).await;
        sleep(LAST_WAIT).await;
        shared.update(|cache| {
            let gone = asked && cache.suc.signs == signs && cache.sees(Feed::Plans);
            if gone {
                cache.suc.presence = Presence::Absent;
            }
            gone
        });
    }
}

/// Gives false if the write failed, so that silence proves nothing.
async fn probe(home: &Home, shared: &Shared) -> bool {
    let chosen = shared.read().plans.iter().find_map(|(name, plan)| {
        let at = plan.status.conditions.iter().position(|condition| condition.type_ == VALIDATED)?;
        Some((format!("{name}/status"), at))
    });
    let Some((name, at)) = chosen else { return true };
    let patch = Patch::Json(json!([
        {"op": "test", "path": format!("/status/conditions/{at}/type"), "value": VALIDATED},
        {"op": "add", "path": format!("/status/conditions/{at}/reason"), "value": PROBE},
    ]));
    home.api.patch::<MetadataOnly>(&home.own(Kind::PLANS), &name, &patch).await.is_ok()
}

/// What the Plans' status says while it runs.
pub(crate) fn message(sign: &str) -> String {
    format!("system-upgrade-controller is still running ({sign}): stop it, and usher takes over")
}
