//! The `approval` policy: nothing starts until a person has approved it, by its hash.

use std::cell::OnceCell;

use usher_sdk::prelude::*;

#[cfg(test)]
mod tests;

const APPROVE: &str = "usher.upgrade.cattle.io/approve";
/// `<hash>=<content>`: what the Job ran when `usher approve` approved that hash.
const APPROVED_JOB: &str = "usher.upgrade.cattle.io/approved-job";

/// Holds a target, each group of nodes or each node until a person runs `usher approve`.
///
/// An approval is for the target's hash and for what the Job ran when it was given. A new version, or an edit to the
/// Job, needs another.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
struct Approval {
    /// What one approval is for. An approval of the whole target covers all its groups and nodes.
    /// By default `group` if there is a `groupLabel`, and otherwise `target`.
    each: Option<Each>,
    /// The node label that names a group. A node that lacks it is approved by its own name.
    group_label: Option<String>,

    #[serde(skip)]
    given: Memo<Plan, Given>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
enum Each {
    Target,
    Group,
    Node,
}

/// The approvals that a Plan has for its current target.
struct Given {
    whole: bool,
    /// The names after the hash, of groups or nodes.
    parts: Vec<String>,
    nodes: Vec<Node>,
    /// Worked out once for each group, and last for the nodes that are in none.
    verdicts: Vec<OnceCell<Verdict>>,
}

policy!(
    impl Policy for Approval {
        fn check(&self) -> Result<(), ConfigError> {
            match (self.each(), self.group_label.as_deref()) {
                (Each::Group, None | Some("")) => {
                    Err(ConfigError::new("groupLabel", "is missing; name the node label that tells groups apart"))
                }
                (Each::Target | Each::Node, Some(_)) => {
                    Err(ConfigError::new("groupLabel", "has no use here; set `each` to group, or remove it"))
                }
                _ => Ok(()),
            }
        }

        fn admit_plan(&self, plan: Plan) -> Verdict {
            if self.each() != Each::Target || self.given(plan).whole { Ok(()) } else { Err(needed(plan, "", "")) }
        }

        fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
            let given = self.given(plan);
            if given.whole {
                return Ok(());
            }
            if let Some(label) = &self.group_label {
                let groups = fleet::groups(label);
                if let Some(index) = groups.index_of(node) {
                    let group = &groups.values()[index];
                    let wait = || needed(plan, &format!(" for {label}={group}"), &format!(" {group}"));
                    let verdict = || if given.parts.contains(group) { Ok(()) } else { Err(wait()) };
                    return given.verdicts[index].get_or_init(verdict).clone();
                }
            }
            if given.nodes.contains(&node) {
                return Ok(());
            }
            let verdict = &given.verdicts[given.verdicts.len() - 1];
            verdict.get_or_init(|| Err(needed(plan, " for each node", " NODE"))).clone()
        }

        /// An approval can be taken back until `upgrade` starts.
        fn proceed(&self, slot: Slot, _: Step) -> Verdict<Proceed> {
            let plan = slot.plan();
            self.admit_plan(plan).and_then(|()| self.admit_node(plan, slot.node())).map_err(Proceed::GiveBack)
        }
    }
);

impl Approval {
    fn each(&self) -> Each {
        self.each.unwrap_or(if self.group_label.is_some() { Each::Group } else { Each::Target })
    }

    fn given(&self, plan: Plan) -> std::rc::Rc<Given> {
        self.given.get(plan, || {
            let (hash, annotation) = (plan.target().hash(), plan.annotation(APPROVE).unwrap_or_default());
            let annotation = if was_edited(plan) { String::new() } else { annotation };
            let after_hash = annotation.split(',').filter_map(|entry| entry.trim().strip_prefix(hash.as_deref()?));
            let parts: Vec<String> =
                after_hash.clone().filter_map(|rest| Some(rest.strip_prefix('/')?.into())).collect();
            let groups = self.group_label.as_ref().map_or(0, |label| fleet::groups(label).values().len());
            Given {
                whole: after_hash.clone().any(str::is_empty),
                nodes: parts.iter().filter_map(|name| fleet::node(name)).collect(),
                parts,
                verdicts: vec![OnceCell::new(); groups + 1],
            }
        })
    }
}

/// Whether the Job has been edited since the current hash was approved.
fn was_edited(plan: Plan) -> bool {
    let written = plan.annotation(APPROVED_JOB).zip(plan.target().hash());
    let written = written.and_then(|(job, hash)| Some(job.trim().strip_prefix(&hash)?.strip_prefix('=')?.to_owned()));
    written.or_else(|| plan.approved_content()).is_some_and(|approved| approved != plan.content())
}

fn needed(plan: Plan, scope: &str, argument: &str) -> Wait {
    let version = plan.target().version().unwrap_or_default();
    let since = if was_edited(plan) { ", since its Job has been edited" } else { "" };
    let wait = Wait::new(format!("{version} needs approval{scope}{since}"));
    wait.awaits_person(format!("run `usher approve {plan}{argument}`"))
}
