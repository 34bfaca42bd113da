//! Polls the channel of each Plan that follows one.

use std::collections::BTreeMap;

use tokio::time::sleep;

use super::cache::Shared;
use super::on_demand::keep;
use crate::cluster::api::home::MetadataOnly;
use crate::cluster::task::Task;
use crate::cluster::{Api, Kind};
use crate::facts::{ChannelFacts, Text};
use crate::fetch::channel::{self, Resolved, Schedule};

pub(crate) struct Channels {
    api: Api,
    shared: Shared,
    schedule: Schedule,
    /// By Plan and URL.
    polls: BTreeMap<(Text, Text), Task>,
}

impl Channels {
    pub fn new(api: &Api, shared: &Shared, schedule: Schedule) -> Self {
        Self { api: api.clone(), shared: shared.clone(), schedule, polls: BTreeMap::new() }
    }

    pub fn follow_plans(&mut self) {
        let followed = self.shared.write(|cache| {
            let facts = cache.facts_mut();
            let following = facts.plans.values().filter(|plan| plan.spec.version.is_empty() && plan.invalid.is_none());
            let urls = following.map(|plan| (plan.name.clone(), Text::from(plan.spec.channel.as_str())));
            let urls: std::collections::BTreeSet<_> = urls.filter(|(_, url)| !url.is_empty()).collect();
            facts.channels.retain(|plan, channel| urls.contains(&(plan.clone(), channel.url.clone())));
            urls
        });
        keep(&mut self.polls, &followed, |(plan, url)| {
            Task::spawn(poll(self.api.clone(), self.shared.clone(), self.schedule, plan.clone(), url.clone()))
        });
    }
}

async fn poll(api: Api, shared: Shared, schedule: Schedule, plan: Text, url: Text) {
    let mut answers = ChannelFacts { url, ..ChannelFacts::default() };
    let (mut cluster_id, mut failures) = (Text::default(), 0);
    loop {
        if cluster_id.is_empty() {
            let system = api.get::<MetadataOnly>(&Kind::NAMESPACES.everywhere(), "kube-system").await;
            cluster_id = system.ok().flatten().unwrap_or_default().metadata.uid;
        }
        let latest = shared.read().plans.get(&plan).map(|plan| plan.status.latest_version.clone());
        match channel::resolve(&answers.url, &cluster_id, &latest.unwrap_or_default()).await {
            Ok(Resolved::Version(version)) => {
                (answers.version, answers.error, answers.is_soaking, failures) = (Some(version.into()), None, false, 0);
            }
            Ok(Resolved::NotYet(why)) => (answers.error, answers.is_soaking, failures) = (Some(why.into()), true, 0),
            Err(error) => {
                tracing::warn!(plan = &*plan, %error, "a channel gave no version");
                (answers.error, answers.is_soaking, failures) = (Some(error.to_string().into()), false, failures + 1);
            }
        }
        shared.update(|cache| {
            cache.facts_mut().channels.insert(plan.clone(), answers.clone()).as_ref() != Some(&answers)
        });
        sleep(schedule.delay(failures)).await;
    }
}
