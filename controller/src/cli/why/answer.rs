//! Combines the verdicts from running the policies locally with the controller's status.
//!
//! Only the controller knows how long nodes have been healthy, what Prometheus said and which requests were refused. So
//! a wait in its status takes precedence.

use std::collections::BTreeMap;

use serde::Serialize;

use super::order::Queue;
use crate::cli::live_plan::LivePlan;
use crate::cli::node_request::describe;
use crate::cluster::{Liveness, is_stand_in};
use crate::facts::{NodeFacts, Text};
use crate::policy::{Mode, Read, Registry};
use crate::report::{self, State, WaitProgress, printed_message, text};
use crate::rollout::{Heard, Hook, Outcome, Phase, PlanReport, PolicyState, Reason, Standing, Verdict};

const START_CONTROLLER: &str =
    "get the controller running: look at its pod and its log, or move the Plan to the namespace in which it runs";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Why {
    pub plan: Text,
    pub state: State,
    pub message: String,
    /// Whether a controller has seen the Plan's latest edit.
    pub current: bool,
    /// None if the Leases cannot tell.
    pub controller_alive: Option<bool>,
    #[serde(skip)]
    pub liveness: Liveness,
    pub node: Option<Node>,
    /// At least one for each policy that selects the Plan.
    pub verdicts: Vec<Said>,
    /// What holds it besides policies.
    pub waits: Vec<WaitProgress>,
    pub unblock: Vec<String>,
    /// Among the Plans that have pending nodes.
    pub plan_order: Option<Queue>,
    pub node_order: Option<Queue>,
    /// By policy, what it logged while it was asked here.
    pub policy_logs: BTreeMap<Text, Vec<Logged>>,
    /// The last lines of each failed node's log, if the user may read it.
    pub logs: BTreeMap<Text, Vec<String>>,
}

#[derive(Serialize)]
pub struct Node {
    pub name: Text,
    pub standing: Standing,
    pub phase: Option<Phase>,
    pub reason: String,
}

#[derive(Serialize)]
pub struct Logged {
    pub hook: Option<Hook>,
    pub text: String,
}

#[derive(Serialize)]
pub struct Said {
    pub policy: Text,
    pub shadow: bool,
    /// The hook that was asked. None if the policy has nothing to decide now, or is broken.
    pub hook: Option<Hook>,
    /// The node that the verdict is about. None if it is about the whole Plan.
    pub node: Option<Text>,
    pub verdict: &'static str,
    pub reason: Option<Reason>,
}

impl Why {
    pub fn new(
        plan: &LivePlan,
        node: Option<&NodeFacts>,
        outcome: &Outcome,
        registry: &Registry,
        liveness: Liveness,
    ) -> Option<Self> {
        let report = outcome.reports.iter().find(|report| report.name == plan.facts.name)?;
        // What a dead controller wrote last may no longer be so.
        let mut progress = plan.progress().filter(|_| liveness.problem().is_none());
        let own: Vec<WaitProgress> = report.waits.iter().map(|wait| WaitProgress::new(wait, report)).collect();
        progress.iter_mut().flat_map(|it| &mut it.waits).for_each(|wait| restore_words(wait, &own, registry));
        let concerns =
            |wait: &&WaitProgress| node.is_none_or(|node| wait.nodes.is_empty() || wait.nodes.contains(&node.name));
        let reported: Vec<&WaitProgress> = progress.iter().flat_map(|it| &it.waits).filter(concerns).collect();

        let standing = outcome.standing.unwrap_or(Standing::Unselected);
        let is_left = node.is_none() || matches!(standing, Standing::Pending | Standing::UnderWay | Standing::Failed);
        let (mut verdicts, mut waits) = (Vec::new(), Vec::<WaitProgress>::new());
        if is_left {
            verdicts = said(plan, report, &outcome.heard, &reported, registry);
            let seen_here = own.iter().filter(concerns).filter(|wait| progress.is_none() || &*wait.kind == "node");
            for wait in reported.iter().copied().chain(seen_here).filter(|wait| wait.policy.is_none()) {
                if waits.iter().all(|known| known.reason != wait.reason) {
                    waits.push(wait.clone());
                }
            }
        }
        let enforced = verdicts.iter().filter(|said| !said.shadow).filter_map(|said| said.reason.as_ref());
        let mut steps = Vec::from_iter(liveness.problem().map(|_| START_CONTROLLER.to_owned()));
        steps.extend(unblock(enforced.chain(waits.iter().map(|wait| &wait.reason))));
        Some(Self {
            plan: report.name.clone(),
            state: progress.as_ref().map_or(State::of(report), |progress| progress.state),
            message: match &progress {
                Some(_) if !is_stand_in(printed_message(&plan.status)) => printed_message(&plan.status).to_owned(),
                // The pass that ran here would not name a wait that only the controller knows.
                _ => match progress.iter().flat_map(|it| &it.waits).find(|wait| is_stand_in(&wait.reason.text)) {
                    Some(wait) => wait.message.clone(),
                    None => report::message(report, &outcome.reports),
                },
            },
            current: progress.is_some(),
            node: node.map(|node| Node::new(plan, report, node, standing)),
            controller_alive: liveness.is_alive(),
            liveness,
            unblock: steps,
            plan_order: Queue::new(&outcome.order.plans, Some(&report.name)),
            node_order: Queue::new(&outcome.order.nodes, node.map(|node| &*node.name)),
            policy_logs: BTreeMap::new(),
            verdicts,
            waits,
            logs: BTreeMap::new(),
        })
    }
}

impl Node {
    fn new(plan: &LivePlan, report: &PlanReport, node: &NodeFacts, standing: Standing) -> Self {
        let slot = report.slots.iter().find(|slot| slot.node == node.name).filter(|_| standing != Standing::Pending);
        let (plan_name, name) = (&report.name, &node.name);
        let reason = match (standing, slot) {
            (Standing::Unselected, _) => plan.passes_over(node).unwrap_or_else(|| "the Plan has no target".to_owned()),
            (Standing::Done, _) if !node.is_ready() => {
                format!("it is done, and not Ready; to go on without it: usher skip {plan_name} {name}")
            }
            (Standing::Done | Standing::Skipped, _) => {
                format!("{}; to run it again: usher rerun {plan_name} {name}", describe(standing))
            }
            (_, Some(slot)) => match &slot.failure {
                Some(failure) => format!("it has failed: {}", text::failure(failure)),
                None => {
                    format!("it is {}, since {}", text::activity(slot.phase, slot.step), text::whole_second(slot.since))
                }
            },
            _ => describe(standing).to_owned(),
        };
        Self { name: name.clone(), standing, phase: slot.map(|slot| slot.phase), reason }
    }
}

/// A capture withholds the words of some policies. Where the policy has given the same wait here, that has them.
fn restore_words(wait: &mut WaitProgress, seen_here: &[WaitProgress], registry: &Registry) {
    let Some(policy) = wait.policy.as_ref().filter(|_| is_stand_in(&wait.reason.text)) else { return };
    let is_same = |own: &&WaitProgress| {
        let shares_nodes = own.nodes == wait.nodes || own.nodes.iter().any(|node| wait.nodes.contains(node));
        let rests_on_a_query = has_queries(policy, registry) && !own.reason.facts.is_empty();
        (&own.policy, &own.kind) == (&wait.policy, &wait.kind) && shares_nodes && !rests_on_a_query
    };
    if let Some(own) = seen_here.iter().find(is_same) {
        (wait.reason, wait.message) = (own.reason.clone(), own.message.clone());
    }
}

/// Whether the policy asks servers that a command does not.
fn has_queries(policy: &Text, registry: &Registry) -> bool {
    registry
        .reads()
        .any(|(key, read)| key.policy == *policy && matches!(read, Read::Prometheus { .. } | Read::Url { .. }))
}

fn said(
    plan: &LivePlan,
    report: &PlanReport,
    heard: &[Heard],
    reported: &[&WaitProgress],
    registry: &Registry,
) -> Vec<Said> {
    let mut all = Vec::new();
    let selects = |listed: &crate::policy::Listed| listed.selection.selects(&plan.facts.name, Some(&plan.facts.labels));
    for listed in registry.list().into_iter().filter(selects) {
        let (policy, shadow) = (&listed.name, listed.mode == Mode::Shadow);
        let entry = |hook, node, verdict, reason| Said { policy: policy.clone(), shadow, hook, node, verdict, reason };
        let mut reported: Vec<_> = reported.iter().filter(|wait| wait.policy.as_ref() == Some(policy)).collect();
        let broken = match &listed.state {
            PolicyState::Broken(fault) => {
                Some(Reason::new(&fault.cause).awaiting_person(format!("mend or remove {policy}")))
            }
            _ => reported.iter().find(|wait| &*wait.kind == "unusable").map(|wait| wait.reason.clone()),
        };
        if broken.is_some() {
            all.push(entry(None, None, "broken", broken));
            continue;
        }

        let queries = has_queries(policy, registry);
        let before = all.len();
        for Heard { hook, node, verdict, .. } in
            heard.iter().filter(|heard| heard.policy == *policy && matters(heard, report))
        {
            let about_it =
                |wait: &&&WaitProgress| node.as_ref().map_or(wait.nodes.is_empty(), |node| wait.nodes.contains(node));
            let same = reported.iter().position(|wait| &*wait.kind == hook.name() && about_it(wait));
            let rests_on_a_query = queries && verdict.reason().is_some_and(|reason| !reason.facts.is_empty());
            let (verdict, reason) = match same.map(|at| reported[at]) {
                Some(wait) if *verdict == Verdict::Pass => (holding(*hook, wait), Some(wait.reason.clone())),
                Some(wait) => (hook.name_of(verdict), Some(wait.reason.clone())),
                None if rests_on_a_query => ("no wait reported", None),
                None => (hook.name_of(verdict), verdict.reason().map(|reason| Reason::clone(reason))),
            };
            all.push(entry(Some(*hook), node.clone(), verdict, reason));
        }
        // Holds on pending nodes, when no one node was asked about.
        reported.retain(|wait| all[before..].iter().all(|said| said.reason.as_ref() != Some(&wait.reason)));
        for (wait, hook) in
            reported.iter().filter_map(|wait| Some((wait, Hook::ALL.into_iter().find(|it| it.name() == &*wait.kind)?)))
        {
            all.push(entry(Some(hook), wait.nodes.first().cloned(), holding(hook, wait), Some(wait.reason.clone())));
        }
        if all.len() == before {
            all.push(entry(None, None, "pass", None));
        }
    }
    all
}

/// Whether a verdict is worth showing. Two hooks are asked in every pass, even when their answer has no effect.
fn matters(heard: &Heard, report: &PlanReport) -> bool {
    let counts = &report.counts;
    match (heard.hook, &heard.verdict) {
        (Hook::Schedule, verdict) => *verdict != Verdict::Pass,
        (Hook::Supersede, _) => report.deferred,
        (Hook::Review, Verdict::Stop(_)) => true,
        (Hook::Review, _) => counts[Standing::Done] + counts[Standing::Skipped] == counts.total(),
        _ => true,
    }
}

fn holding(hook: Hook, wait: &WaitProgress) -> &'static str {
    if wait.stops { "stop" } else { hook.name_of(&Verdict::Wait(Default::default())) }
}

fn unblock<'a>(reasons: impl Iterator<Item = &'a Reason>) -> Vec<String> {
    let mut steps = Vec::new();
    for reason in reasons {
        let wait_for = |one: &str, many: &str, names: &[Text]| {
            let what = if names.len() == 1 { one } else { many };
            (!names.is_empty()).then(|| format!("wait for {what} {}", text::few_names(names, names.len())))
        };
        let awaited = [
            reason.until.map(|at| format!("wait until {}", text::whole_second(at))),
            wait_for("Plan", "Plans", &reason.plans),
            wait_for("node", "nodes", &reason.nodes),
            wait_for("this to change:", "these to change:", &reason.facts),
            reason.person.as_deref().map(str::to_owned),
        ];
        let awaited: Vec<String> = awaited.into_iter().flatten().chain(ways_out(reason)).collect();
        let step = if awaited.is_empty() { format!("deal with this: {}", reason.text) } else { awaited.join(", or ") };
        if !steps.contains(&step) {
            steps.push(step);
        }
    }
    steps
}

/// A routine wait asks for no person, and names the way past it only in its text.
fn ways_out(reason: &Reason) -> impl Iterator<Item = String> {
    let quoted = reason.text.split('`').skip(1).step_by(2).filter(|quote| quote.starts_with("usher "));
    let is_new = |command: &&str| !reason.person.as_ref().is_some_and(|person| person.contains(*command));
    let annotation = reason.text.split_once("to go first, ").map(|(_, how)| how.to_owned());
    quoted.filter(is_new).map(|command| format!("run `{command}`")).chain(annotation)
}
