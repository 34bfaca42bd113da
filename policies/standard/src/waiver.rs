//! The safeguards, and how a person turns them off. The controller applies a waiver, as it applies `replaces`.

use usher_sdk::prelude::*;

const WAIVE: &str = "usher.upgrade.cattle.io/waive";
const SAFEGUARDS: [&str; 5] = ["one-per-node", "quorum", "health", "workloads", "skew"];

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "kebab-case")]
pub enum Safeguard {
    OnePerNode,
    Quorum,
    Health,
    Workloads,
    Skew,
}

/// The last way out of a safeguard's wait.
pub fn how_to_waive(plan: Plan, safeguard: &str) -> String {
    format!("annotate {plan} with {WAIVE}={safeguard}")
}

pub fn remark_on_unknown(plan: Plan) {
    let Some(waived) = plan.annotation(WAIVE) else { return };
    for name in waived.split(',').map(str::trim).filter(|name| !name.is_empty() && !SAFEGUARDS.contains(name)) {
        plan.remark(format!("\"{name}\" in {WAIVE} waives nothing: list some of {}", SAFEGUARDS.join(",")));
    }
}
