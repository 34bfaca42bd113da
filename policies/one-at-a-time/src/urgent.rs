//! The annotation `urgent`, which lets one version of a Plan take the turn from a Plan that is on no node.

use usher_sdk::Target;
use usher_sdk::prelude::*;

const URGENT: &str = "usher.upgrade.cattle.io/urgent";

/// Whether the annotation names the version that the Plan's nodes are getting. So it lapses with the next.
pub fn is_urgent(plan: Plan) -> bool {
    names(plan, plan.target())
}

pub fn names(plan: Plan, target: Target) -> bool {
    plan.annotation(URGENT).is_some_and(|named| Some(named.trim().replace('+', "-")) == target.version())
}

pub fn how_to_go_first(plan: Plan, target: Target) -> String {
    format!("to go first, annotate {plan} with {URGENT}={}", target.version().unwrap_or_default())
}

pub fn how_to_end(plan: Plan) -> String {
    format!("to take it back, remove the annotation {URGENT} from {plan}")
}
