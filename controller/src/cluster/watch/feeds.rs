//! The watches that always run, and how each event changes the facts.

use std::collections::HashSet;
use std::rc::Rc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use super::cache::{Cache, Feed, FeedState, Outage, Shared};
use super::list_watch::{ListMode, Object, WatchEvent, follow};
use super::plans;
use crate::cluster::api::home::MetadataOnly;
use crate::cluster::task::Task;
use crate::cluster::{Collection, Home, Kind};
use crate::driver::DriverEvent;
use crate::facts::{JobFacts, Text, Timestamp, clip, wire};
use crate::plan::{self, names};
use crate::policy::Source;

/// Secrets and policies can be a megabyte each.
const SMALL_PAGE: u32 = 10;

/// Lists everything afresh. Until that is done, [`Cache::sees_all`] is false.
pub(crate) fn start(home: &Home, shared: &Shared, mode: ListMode) -> Vec<Task> {
    // The controller's own pod has the first label too.
    let ours = format!("{}={},{}", names::CONTROLLER_LABEL, names::label_safe(&home.name), names::NODE_LABEL);
    let policies = home.own(Kind::CONFIG_MAPS).labelled(names::POLICY_LABEL).in_pages_of(SMALL_PAGE);
    let ledger = home.own(Kind::CONFIG_MAPS).named(&home.ledger_name()).metadata_only();
    let feeds = Starter { home, shared, mode };
    vec![
        feeds.start(Feed::Plans, home.own(Kind::PLANS), plans::see),
        feeds.start(Feed::Nodes, Kind::NODES.everywhere(), see_node),
        feeds.start(Feed::Jobs, home.own(Kind::JOBS).labelled(&ours), see_job),
        feeds.start(Feed::JobPods, home.own(Kind::PODS).labelled(&ours), see_job_pod),
        feeds.start(Feed::Secrets, home.own(Kind::SECRETS).in_pages_of(SMALL_PAGE), secrets()),
        feeds.start(Feed::Policies, policies, sources()),
        feeds.start(Feed::Pause, home.own(Kind::CONFIG_MAPS).named(names::PAUSE_CONFIG_MAP), see_pause),
        feeds.start(Feed::Ledger, ledger, see_ledger),
    ]
}

struct Starter<'a> {
    home: &'a Home,
    shared: &'a Shared,
    mode: ListMode,
}

impl Starter<'_> {
    /// `see` applies an event to the cache, and gives whether a pass should follow at once.
    fn start<W: Object + 'static>(
        &self,
        feed: Feed,
        collection: Collection,
        mut see: impl FnMut(&mut Cache, WatchEvent<W>) -> bool + 'static,
    ) -> Task {
        let (shared, kind) = (self.shared.clone(), collection.kind.clone());
        shared.write(|cache| cache.feeds.insert(feed, FeedState::Listing));
        let liveness = if feed == Feed::Nodes { shared.liveness_checks().add() } else { Rc::default() };
        Task::spawn(follow(self.home.api.clone(), collection, self.mode, liveness, move |seen| {
            shared.update(|cache| {
                let state = match (&seen, &cache.feeds[&feed]) {
                    (WatchEvent::Listed(_), _) => FeedState::Current,
                    (WatchEvent::Lost(error), FeedState::Lost(earlier)) if earlier.error == *error => {
                        return see(cache, seen);
                    }
                    (WatchEvent::Lost(error), state) => {
                        tracing::warn!(%kind, %error, "a watch has a gap; nothing is decided until it is closed");
                        let earlier = if let FeedState::Lost(earlier) = state { Some(earlier) } else { None };
                        FeedState::Lost(Outage::new(error.clone(), earlier))
                    }
                    _ => return see(cache, seen),
                };
                cache.set_feed(feed, state);
                see(cache, seen);
                true
            });
            // A new version of a Plan may let its next status be written.
            if feed == Feed::Plans {
                shared.wake_loop();
            }
            Ok(())
        }))
    }
}

fn see_node(cache: &mut Cache, seen: WatchEvent<wire::Node>) -> bool {
    let now = Timestamp::now();
    if let WatchEvent::Put(node) | WatchEvent::Deleted(node) = &seen {
        cache.inbox.push(DriverEvent::NodeUpdated(node.metadata.name.clone()));
    }
    match seen {
        WatchEvent::Item(node) | WatchEvent::Put(node) => {
            cache.reruns.notice(cache.facts.nodes.named(&node.metadata.name), &node);
            cache.facts_mut().nodes.put(node.into(), now)
        }
        WatchEvent::Deleted(node) => cache.facts_mut().nodes.remove(&node.metadata.name),
        WatchEvent::Listed(uids) => {
            let nodes = &mut cache.facts_mut().nodes;
            let gone: Vec<Text> = nodes.iter().filter(|it| !uids.contains(&it.uid)).map(|it| it.name.clone()).collect();
            gone.iter().for_each(|name| _ = nodes.remove(name));
            nodes.lose_sight(now);
            true
        }
        WatchEvent::Lost(_) => false,
    }
}

fn see_job(cache: &mut Cache, seen: WatchEvent<wire::Job>) -> bool {
    match seen {
        WatchEvent::Item(job) => cache.facts_mut().jobs.put(job.into()),
        WatchEvent::Put(job) => {
            let job = JobFacts::from(job);
            if job.stamp.is_none() && cache.facts.jobs.get(&job.uid).is_none() {
                cache.suc.notice("it creates Jobs");
            }
            let event = DriverEvent::for_job(&cache.facts.jobs, &job);
            let changed = cache.facts_mut().jobs.put(job);
            cache.inbox.extend(changed.then_some(event));
            false
        }
        WatchEvent::Deleted(job) => cache.facts_mut().jobs.remove(job.uid()),
        WatchEvent::Listed(uids) => {
            let jobs = &mut cache.facts_mut().jobs;
            let gone: Vec<Text> = jobs.iter().map(|job| job.uid.clone()).filter(|uid| !uids.contains(uid)).collect();
            gone.iter().for_each(|uid| _ = jobs.remove(uid));
            true
        }
        WatchEvent::Lost(_) => false,
    }
}

fn see_job_pod(cache: &mut Cache, seen: WatchEvent<wire::JobPod>) -> bool {
    let jobs = &mut cache.facts_mut().jobs;
    match seen {
        WatchEvent::Item(pod) | WatchEvent::Put(pod) => {
            let pod = pod.into();
            let event = DriverEvent::for_job_pod(jobs, &pod);
            let changed = jobs.put_pod(pod);
            cache.inbox.extend(changed.then_some(event));
            false
        }
        WatchEvent::Deleted(pod) => jobs.remove_pod(pod.into()),
        WatchEvent::Listed(uids) => {
            jobs.retain_pods(|pod| uids.contains(&pod.uid));
            true
        }
        WatchEvent::Lost(_) => false,
    }
}

fn secrets() -> impl FnMut(&mut Cache, WatchEvent<Secret>) -> bool {
    let name = |secret: &Secret| Text::from(secret.metadata.name.as_deref().unwrap_or_default());
    let mut listed = HashSet::new();
    move |cache, seen| {
        if let WatchEvent::Item(secret) = &seen {
            listed.insert(name(secret));
        }
        let hashes = &mut cache.facts_mut().secrets;
        match seen {
            WatchEvent::Item(secret) | WatchEvent::Put(secret) => {
                let hash = Text::from(plan::secret_hash(&secret));
                hashes.insert(name(&secret), hash.clone()) != Some(hash)
            }
            WatchEvent::Deleted(secret) => hashes.remove(&name(&secret)).is_some(),
            WatchEvent::Listed(_) => {
                let listed = std::mem::take(&mut listed);
                hashes.retain(|name, _| listed.contains(name));
                true
            }
            WatchEvent::Lost(_) => {
                listed.clear();
                false
            }
        }
    }
}

fn sources() -> impl FnMut(&mut Cache, WatchEvent<ConfigMap>) -> bool {
    let name = |map: &ConfigMap| Text::from(map.metadata.name.as_deref().unwrap_or_default());
    let mut listed = HashSet::new();
    move |cache, seen| {
        if let WatchEvent::Item(map) = &seen {
            listed.insert(name(map));
        }
        match seen {
            WatchEvent::Item(map) | WatchEvent::Put(map) => {
                set_source(cache, name(&map), Source::from_config_map(&map))
            }
            WatchEvent::Deleted(map) => set_source(cache, name(&map), None),
            WatchEvent::Listed(_) => {
                let listed = std::mem::take(&mut listed);
                let gone: Vec<Text> = cache.sources.keys().filter(|name| !listed.contains(*name)).cloned().collect();
                gone.into_iter().for_each(|name| _ = set_source(cache, name, None));
                true
            }
            WatchEvent::Lost(_) => {
                listed.clear();
                false
            }
        }
    }
}

fn set_source(cache: &mut Cache, name: Text, source: Option<Source>) -> bool {
    let digest = source.as_ref().map(Source::digest);
    let before = match &digest {
        Some(digest) => cache.sources.insert(name.clone(), digest.clone()),
        None => cache.sources.remove(&name),
    };
    if before != digest {
        cache.changed_sources.insert(name, source);
    }
    before != digest
}

fn see_pause(cache: &mut Cache, seen: WatchEvent<ConfigMap>) -> bool {
    let reason = match seen {
        WatchEvent::Item(map) | WatchEvent::Put(map) => Some(pause_reason(&map)),
        WatchEvent::Listed(uids) if !uids.is_empty() => return false,
        WatchEvent::Deleted(_) | WatchEvent::Listed(_) => None,
        WatchEvent::Lost(_) => return false,
    };
    std::mem::replace(&mut cache.facts_mut().paused_all, reason.clone()) != reason
}

/// The reason in the ConfigMap that pauses all Plans. It may be empty.
pub fn pause_reason(map: &ConfigMap) -> Text {
    let reason = map.data.as_ref().and_then(|data| data.get(names::PAUSE_REASON_KEY));
    clip(reason.map_or("", String::as_str), 300).into()
}

fn see_ledger(cache: &mut Cache, seen: WatchEvent<MetadataOnly>) -> bool {
    match seen {
        WatchEvent::Item(ledger) | WatchEvent::Put(ledger) => {
            cache.inbox.push(DriverEvent::LedgerSeen(ledger.metadata.resource_version))
        }
        WatchEvent::Listed(uids) if !uids.is_empty() => {}
        WatchEvent::Deleted(_) | WatchEvent::Listed(_) => cache.inbox.push(DriverEvent::LedgerSeen(Text::default())),
        WatchEvent::Lost(_) => {}
    }
    false
}
