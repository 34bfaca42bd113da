//! The controller's Prometheus metrics. No label names a node, so their number does not grow with the fleet.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::{NodeCounts, State, progress};
use crate::facts::{Text, Timestamp};
use crate::policy::{Listed, Usage};
use crate::rollout::{Change, ChangeKind, PlanReport, PolicyState};

/// Their values are Kubernetes names and words of our own, so none needs escaping.
type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge>;
type Counters = Family<Labels, Counter>;

#[derive(Clone, Default)]
pub struct Metrics(Arc<Inner>);

struct Inner {
    /// What the gauges of Plans and policies are made from, only when they are scraped.
    latest: Mutex<(Vec<PlanReport>, Vec<Listed>)>,
    leader: Gauge,
    synced: Gauge,
    standstill: Gauge,
    passes: Counter,
    pass_time: Histogram,
    ledger_writes: Counters,
    history_writes: Counters,
    notifications: Counters,
    failing_notifiers: Gauges,
    actions: Counters,
    outcomes: Counters,
    pod_failures: Counters,
    policy_calls: Counters,
    policy_fuel: Counters,
    policy_errors: Counters,
    policy_time: Family<Labels, Counter<f64, AtomicU64>>,
}

impl Default for Inner {
    fn default() -> Self {
        Self {
            latest: Mutex::default(),
            leader: Gauge::default(),
            synced: Gauge::default(),
            standstill: Gauge::default(),
            passes: Counter::default(),
            pass_time: Histogram::new(exponential_buckets(0.001, 4.0, 7)),
            ledger_writes: Family::default(),
            history_writes: Family::default(),
            notifications: Family::default(),
            failing_notifiers: Family::default(),
            actions: Family::default(),
            outcomes: Family::default(),
            pod_failures: Family::default(),
            policy_calls: Family::default(),
            policy_fuel: Family::default(),
            policy_errors: Family::default(),
            policy_time: Family::default(),
        }
    }
}

const OUTCOMES: [(ChangeKind, &str); 5] = [
    (ChangeKind::Done, "done"),
    (ChangeKind::NotNeeded, "not_needed"),
    (ChangeKind::Failed, "failed"),
    (ChangeKind::Skipped, "skipped"),
    (ChangeKind::Retried, "retried"),
];

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(key, value)| (key, value.to_owned())).into()
}

impl Metrics {
    /// Records a change of leadership, and clears the Plan and policy gauges, which only the leader reports.
    pub fn set_leader(&self, leads: bool) {
        self.0.leader.set(leads.into());
        self.set_health(false, false);
        *self.latest() = Default::default();
        self.0.failing_notifiers.clear();
    }

    pub fn set_health(&self, synced: bool, standstill: bool) {
        self.0.synced.set(synced.into());
        self.0.standstill.set(standstill.into());
    }

    /// A standby counts as ready. Otherwise a rolling update would never stop the old leader.
    pub fn is_ready(&self) -> bool {
        self.0.leader.get() == 0 || self.0.synced.get() == 1
    }

    pub fn count_pass(&self, took: Duration, policies: Vec<Listed>, usage: Vec<Usage>) {
        let Inner { policy_calls, policy_fuel, policy_errors, policy_time, .. } = &*self.0;
        self.0.passes.inc();
        self.0.pass_time.observe(took.as_secs_f64());
        for used in usage {
            let policy = labels([("policy", &used.policy)]);
            policy_calls.get_or_create(&policy).inc_by(used.calls);
            policy_fuel.get_or_create(&policy).inc_by(used.fuel);
            policy_errors.get_or_create(&policy).inc_by(used.faults);
            policy_time.get_or_create(&policy).inc_by(used.time.as_secs_f64());
        }
        let mut latest = self.latest();
        for gone in latest.1.iter().filter(|known| !policies.iter().any(|policy| policy.name == known.name)) {
            let policy = labels([("policy", &gone.name)]);
            [policy_calls, policy_fuel, policy_errors].iter().for_each(|family| _ = family.remove(&policy));
            policy_time.remove(&policy);
        }
        latest.1 = policies;
    }

    pub fn set_plans(&self, reports: Vec<PlanReport>, changes: &[Change]) {
        let mut latest = self.latest();
        let names = |reports: &[PlanReport]| reports.iter().map(|it| it.name.clone()).collect::<BTreeSet<Text>>();
        let (before, now) = (names(&latest.0), names(&reports));
        let count = |counters: &Counters, kinds: &[ChangeKind], of: &dyn Fn(&str) -> Labels| {
            before.difference(&now).for_each(|plan| _ = counters.remove(&of(plan)));
            // Create each counter at zero: Prometheus sees no increase in one that first appears at one.
            now.difference(&before).for_each(|plan| drop(counters.get_or_create(&of(plan))));
            for change in changes.iter().filter(|change| kinds.contains(&change.kind) && now.contains(&change.plan)) {
                counters.get_or_create(&of(&change.plan)).inc();
            }
        };
        for (kind, outcome) in OUTCOMES {
            count(&self.0.outcomes, &[kind], &|plan| labels([("plan", plan), ("outcome", outcome)]));
        }
        let pod_failures = [ChangeKind::PodFailed, ChangeKind::PodFailedAgain];
        count(&self.0.pod_failures, &pod_failures, &|plan| labels([("plan", plan)]));
        latest.0 = reports;
    }

    pub fn count_ledger_write(&self, result: &'static str) {
        self.0.ledger_writes.get_or_create(&labels([("result", result)])).inc();
    }

    pub fn count_history_write(&self, result: &'static str) {
        self.0.history_writes.get_or_create(&labels([("result", result)])).inc();
    }

    pub fn count_notification(&self, notifier: &str, result: &'static str) {
        self.0.notifications.get_or_create(&labels([("notifier", notifier), ("result", result)])).inc();
    }

    pub fn set_notifier(&self, notifier: &str, is_failing: bool) {
        self.0.failing_notifiers.get_or_create(&labels([("notifier", notifier)])).set(is_failing.into());
    }

    pub fn forget_notifier(&self, notifier: &str) {
        self.0.failing_notifiers.remove(&labels([("notifier", notifier)]));
        for result in ["sent", "error"] {
            self.0.notifications.remove(&labels([("notifier", notifier), ("result", result)]));
        }
    }

    pub fn count_action(&self, action: &'static str, result: &'static str) {
        self.0.actions.get_or_create(&labels([("action", action), ("result", result)])).inc();
    }

    /// In the OpenMetrics text format.
    pub fn encode(&self) -> String {
        let (own, mut registry) = (&*self.0, Registry::with_prefix("usher"));
        let build = Gauges::default();
        build.get_or_create(&labels([("version", env!("CARGO_PKG_VERSION"))])).set(1);
        registry.register("build_info", "The version of usher", build);
        registry.register("leader", "Whether this controller is the one that acts", own.leader.clone());
        registry.register("synced", "Whether it sees the ledger and all that it watches", own.synced.clone());
        registry.register(
            "standstill",
            "Whether it does nothing, for a reason that each Plan gives",
            own.standstill.clone(),
        );
        registry.register("passes", "Passes run", own.passes.clone());
        registry.register("pass_duration_seconds", "The time of a pass", own.pass_time.clone());
        registry.register("ledger_writes", "Writes of the ledger", own.ledger_writes.clone());
        registry.register("history_writes", "Writes of the history", own.history_writes.clone());
        registry.register("notifications", "Attempts to send a notification", own.notifications.clone());
        registry.register("notifier_failing", "Whether a notifier cannot send", own.failing_notifiers.clone());
        registry.register("actions", "Requests that act on nodes, Jobs and pods", own.actions.clone());
        registry.register("node_outcomes", "Nodes done, failed, skipped and retried", own.outcomes.clone());
        registry.register("job_pod_failures", "Pods of a Plan's Jobs that have failed", own.pod_failures.clone());
        registry.register("policy_calls", "Calls into a policy", own.policy_calls.clone());
        registry.register("policy_fuel", "Fuel that a policy has used", own.policy_fuel.clone());
        registry.register("policy_errors", "Calls that trapped or met a limit", own.policy_errors.clone());
        registry.register("policy_seconds", "Time spent in a policy", own.policy_time.clone());
        let latest = self.latest();
        register_plans(&mut registry, &latest.0);
        register_policies(&mut registry, &latest.1);
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }

    fn latest(&self) -> std::sync::MutexGuard<'_, (Vec<PlanReport>, Vec<Listed>)> {
        self.0.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn register_plans(registry: &mut Registry, reports: &[PlanReport]) {
    let [states, nodes, waits, deadlocked, progressed]: [Gauges; 5] = Default::default();
    for report in reports {
        let plan = ("plan", &*report.name);
        for state in State::ALL {
            states.get_or_create(&labels([plan, ("state", state.name())])).set((State::of(report) == state).into());
        }
        let NodeCounts { pending, under_way, failed, done, skipped, disabled, .. } = NodeCounts::of(report);
        let names = ["pending", "under_way", "failed", "done", "skipped", "disabled"];
        for (state, count) in names.into_iter().zip([pending, under_way, failed, done, skipped, disabled]) {
            nodes.get_or_create(&labels([plan, ("state", state)])).set(count.into());
        }
        for wait in &report.waits {
            let policy = ("policy", wait.source.policy().map_or("", |name| name));
            let mode = ("mode", if wait.source.is_shadow() { "shadow" } else { "enforce" });
            let of = labels([plan, policy, ("kind", progress::kind(&wait.source)), mode]);
            waits.get_or_create(&of).inc_by(wait.count.max(1).into());
        }
        deadlocked.get_or_create(&labels([plan])).set((!report.deadlock.is_empty()).into());
        let moves = report.slots.iter().map(|slot| slot.since).chain(report.began).chain(report.last_release);
        if let Some(at) = moves.max().filter(|_| report.began.is_some()).map(Timestamp::as_second) {
            progressed.get_or_create(&labels([plan])).set(at);
        }
    }
    registry.register("plan_state", "1 for the state that a Plan is in", states);
    registry.register("plan_nodes", "A Plan's nodes by their state", nodes);
    registry.register("plan_waits", "Nodes that wait, or 1 if the Plan as a whole does", waits);
    registry.register("plan_deadlocked", "Whether a Plan is a party to a deadlock", deadlocked);
    registry.register("plan_last_progress_timestamp_seconds", "When a rollout under way last moved", progressed);
}

fn register_policies(registry: &mut Registry, policies: &[Listed]) {
    let states = Gauges::default();
    for policy in policies {
        let now = match policy.state {
            PolicyState::Ready => "loaded",
            PolicyState::Loading => "loading",
            PolicyState::Broken(_) => "broken",
        };
        for state in ["loaded", "loading", "broken"] {
            let of = labels([("policy", &policy.name), ("mode", policy.mode.name()), ("state", state)]);
            states.get_or_create(&of).set((state == now).into());
        }
    }
    registry.register("policy_state", "1 for the state that a policy is in", states);
}
