//! One reading of the cluster for a command, with no write and no watch.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use tokio::task::LocalSet;

use crate::cluster::task::Task;
use crate::cluster::watch::cache::{Feed, FeedState, Shared};
use crate::cluster::watch::feeds;
use crate::cluster::watch::list_watch::ListMode;
use crate::cluster::watch::on_demand::OnDemand;
use crate::cluster::watch::reads::Reads;
use crate::cluster::write::ledger::read_ledger;
use crate::cluster::{ApiError, Capture, Home, PolicyStatuses};
use crate::facts::{Availability, ChannelFacts, Facts, Text};
use crate::job::{PublishedSettings, needed_secrets};
use crate::plan::PlanStatus;
use crate::policy::{Registry, Source};
use crate::report::Progress;
use crate::rollout::{Ledger, Needs, Unreadable};

/// Nothing in it has been seen unchanged for any time, so a wait for unbroken health starts anew. Each Plan's
/// [`Progress`] has the controller's own account of that.
pub struct Snapshot {
    /// A channel's answer is the one that its Plan's status has.
    pub facts: Arc<Facts>,
    /// None where usher has not run.
    pub ledger: Result<Option<Ledger>, Unreadable>,
    pub sources: Vec<Source>,
    /// By Plan.
    pub statuses: BTreeMap<Text, PlanStatus>,
    /// The user may not list Secrets, so the facts have only the hashes that the Plans' status gives.
    pub secrets_hidden: bool,
    /// None where no controller has published its own.
    pub settings: Option<PublishedSettings>,
    has_read_budgets: bool,
}

pub async fn snapshot(home: &Home) -> anyhow::Result<Snapshot> {
    let ledger = read_ledger(home).await?.content;
    let shared = Shared::default();
    LocalSet::new().run_until(async { finish(&mut feeds::start(home, &shared, ListMode::Once)).await }).await;
    let mut cache = shared.write(std::mem::take);
    let mut secrets_hidden = false;
    for (feed, state) in &cache.feeds {
        let FeedState::Lost(outage) = state else { continue };
        match (feed, &outage.error) {
            (Feed::Secrets, ApiError::MissingRight(_)) => secrets_hidden = true,
            (Feed::Secrets, _) if home.api.capture().is_some() => {}
            // Without the CRD there are no Plans.
            (Feed::Plans, error) if error.is_not_found() => {}
            (_, error) => return Err(error.clone()).context("cannot read the cluster"),
        }
    }
    if let Some(capture) = home.api.capture() {
        secrets_hidden = capture.secrets.is_none();
        complete_from(capture, cache.facts_mut());
    }
    let statuses = std::mem::take(&mut cache.plans).into_iter().map(|(name, plan)| (name, plan.status)).collect();
    fill_from_statuses(cache.facts_mut(), &statuses, secrets_hidden);
    let sources = cache.changed_sources.into_values().flatten().map(|source| super::with_module_copy(home, source));
    let sources = futures::future::try_join_all(sources).await?;
    let settings = PolicyStatuses::read(home).await?.and_then(|published| published.settings);
    Ok(Snapshot { facts: cache.facts, ledger, sources, statuses, secrets_hidden, settings, has_read_budgets: false })
}

impl Snapshot {
    /// Reads what a pass has asked for, and what the policies are granted. Prometheus and URLs are not asked.
    ///
    /// Gives whether that added anything, and so whether another pass can tell more.
    pub async fn fill(&mut self, home: &Home, needs: &Needs, registry: &Registry) -> bool {
        let facts = &self.facts;
        let missing = Needs {
            pods: needs.pods.iter().filter(|it| !facts.pods.contains_key(*it)).cloned().collect(),
            workloads: needs.workloads.iter().filter(|it| !facts.workloads.contains_key(*it)).cloned().collect(),
            leases: needs.leases.iter().filter(|it| !facts.leases.contains_key(*it)).cloned().collect(),
            claims: needs.claims.iter().filter(|it| !facts.claims.contains_key(*it)).cloned().collect(),
            attachments: needs.attachments.iter().filter(|it| !facts.attachments.contains_key(*it)).cloned().collect(),
            budgets: needs.budgets && !std::mem::replace(&mut self.has_read_budgets, true),
            all_pods: needs.all_pods && facts.all_pods.is_none(),
            all_budgets: needs.all_budgets && facts.all_budgets.is_none(),
            requests: needs.requests.iter().filter(|it| !facts.replies.contains_key(*it)).cloned().collect(),
            timed_requests: Default::default(),
        };
        let shared = Shared::default();
        let fetch = async {
            let (mut on_demand, mut reads) =
                (OnDemand::new(&home.api, &shared, ListMode::Once), Reads::new(home, &shared, ListMode::Once));
            on_demand.meet(&missing);
            reads.grant(registry.reads().filter(|(key, _)| !facts.reads.contains_key(key)));
            reads.request(&missing);
            finish(on_demand.tasks().chain(reads.tasks())).await;
        };
        LocalSet::new().run_until(fetch).await;
        let cache = shared.write(std::mem::take);
        let (found, facts) = (Arc::unwrap_or_clone(cache.facts), Arc::make_mut(&mut self.facts));
        facts.pods.extend(found.pods);
        facts.workloads.extend(found.workloads);
        facts.leases.extend(found.leases);
        facts.claims.extend(found.claims);
        facts.attachments.extend(found.attachments);
        facts.reads.extend(found.reads);
        facts.replies.extend(found.replies);
        facts.all_pods = facts.all_pods.take().or(found.all_pods);
        facts.all_budgets = facts.all_budgets.take().or(found.all_budgets);
        facts.protected_pods.extend(found.protected_pods);
        if let Some(capture) = home.api.capture() {
            date_workloads(facts, capture);
        }
        !cache.inbox.is_empty()
    }
}

async fn finish(tasks: impl IntoIterator<Item = &mut Task>) {
    for task in tasks {
        task.finished().await;
    }
}

/// Adds what a capture holds in place of objects, and dates everything by when it was taken.
fn complete_from(capture: &Capture, facts: &mut Facts) {
    facts.secrets = capture.secrets.clone().unwrap_or_default();
    facts.reads = capture.reads();
    facts.live_digests = capture.digests.clone();
    for plan in facts.plans.values_mut() {
        *plan = Arc::new(capture.digests.restore_plan((**plan).clone()));
    }
    facts.nodes.lose_sight(capture.taken_at);
}

fn date_workloads(facts: &mut Facts, capture: &Capture) {
    for availability in facts.workloads.values_mut() {
        if let Availability::Known(workload) = availability {
            let seen = std::mem::take(workload);
            workload.observe(seen.ready(), seen.desired, capture.taken_at);
        }
    }
}

fn fill_from_statuses(facts: &mut Facts, statuses: &BTreeMap<Text, PlanStatus>, secrets_hidden: bool) {
    for (plan, status) in facts.plans.values().zip(statuses.values()) {
        if plan.spec.version.is_empty() && !plan.spec.channel.is_empty() && !status.latest_version.is_empty() {
            let (url, version) = (plan.spec.channel.as_str().into(), Some(status.latest_version.as_str().into()));
            facts.channels.insert(plan.name.clone(), ChannelFacts { url, version, error: None, is_soaking: false });
        }
        if secrets_hidden {
            facts.secrets.extend(Progress::read(status).unwrap_or_default().secrets);
            // Of those that enter no hash nothing is known, and none must be called missing.
            for (name, _) in needed_secrets(&plan.spec).filter(|(_, (container, _))| container.is_some()) {
                facts.secrets.entry(name.into()).or_insert_with(|| "hidden".into());
            }
        }
    }
}
