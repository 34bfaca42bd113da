//! The standing watches, and how each event changes the facts.

use std::collections::HashSet;
use std::rc::Rc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use super::home::Bare;
use super::task::Task;
use super::watch::{Object, Seen, Stay, follow};
use super::world::{Feed, FeedState, Shared, Trouble, World};
use super::{Collection, Home, Kind, plans};
use crate::facts::{JobFacts, Text, Timestamp, wire};
use crate::plan::{self, names};
use crate::policy::Source;

/// Secrets and policies can be a megabyte each.
const FEW: u32 = 10;

/// Lists everything afresh. Until that is done, [`World::sees_all`] is false.
pub(super) fn start(home: &Home, shared: &Shared, stay: Stay) -> Vec<Task> {
    // The controller's own pod has the first label too.
    let ours = format!("{}={},{}", names::CONTROLLER_LABEL, names::label_safe(&home.name), names::PLAN_LABEL);
    let policies = home.own(Kind::CONFIG_MAPS).labelled(names::POLICY_LABEL).in_pages_of(FEW);
    let ledger = home.own(Kind::CONFIG_MAPS).named(&home.ledger_name()).watching_metadata();
    let feeds = Starter { home, shared, stay };
    vec![
        feeds.start(Feed::Plans, home.own(Kind::PLANS), plans::see),
        feeds.start(Feed::Nodes, Kind::NODES.everywhere(), see_node),
        feeds.start(Feed::Jobs, home.own(Kind::JOBS).labelled(&ours), see_job),
        feeds.start(Feed::JobPods, home.own(Kind::PODS).labelled(&ours), see_job_pod),
        feeds.start(Feed::Secrets, home.own(Kind::SECRETS).in_pages_of(FEW), secrets()),
        feeds.start(Feed::Policies, policies, sources()),
        feeds.start(Feed::Ledger, ledger, see_ledger),
    ]
}

struct Starter<'a> {
    home: &'a Home,
    shared: &'a Shared,
    stay: Stay,
}

impl Starter<'_> {
    /// `see` gives whether the event was news.
    fn start<W: Object + 'static>(
        &self,
        feed: Feed,
        collection: Collection,
        mut see: impl FnMut(&mut World, Seen<W>) -> bool + 'static,
    ) -> Task {
        let (shared, kind) = (self.shared.clone(), collection.kind.clone());
        shared.write(|world| world.feeds.insert(feed, FeedState::Listing));
        let pulse = if feed == Feed::Nodes { shared.pulses().add() } else { Rc::default() };
        Task::spawn(follow(self.home.api.clone(), collection, self.stay, pulse, move |seen| {
            shared.update(|world| {
                let state = match (&seen, &world.feeds[&feed]) {
                    (Seen::Listed(_), _) => FeedState::Current,
                    (Seen::Lost(error), FeedState::Lost(earlier)) if earlier.error == *error => {
                        return see(world, seen);
                    }
                    (Seen::Lost(error), state) => {
                        tracing::warn!(%kind, %error, "a watch has a gap; nothing is decided until it is closed");
                        let earlier = if let FeedState::Lost(earlier) = state { Some(earlier) } else { None };
                        FeedState::Lost(Trouble::new(error.clone(), earlier))
                    }
                    _ => return see(world, seen),
                };
                world.feeds.insert(feed, state);
                see(world, seen);
                true
            });
            if matches!(feed, Feed::Plans | Feed::Ledger) {
                shared.nudge();
            }
            Ok(())
        }))
    }
}

fn see_node(world: &mut World, seen: Seen<wire::Node>) -> bool {
    let now = Timestamp::now();
    match seen {
        Seen::Item(node) | Seen::Put(node) => {
            world.reruns.notice(world.facts.nodes.named(&node.metadata.name), &node);
            let contested = world.contested.remove(&node.metadata.name);
            world.facts_mut().nodes.put(node.into(), now) || contested
        }
        Seen::Deleted(node) => {
            world.contested.remove(&node.metadata.name);
            world.facts_mut().nodes.remove(&node.metadata.name)
        }
        Seen::Listed(uids) => {
            let nodes = &mut world.facts_mut().nodes;
            let gone: Vec<Text> = nodes.iter().filter(|it| !uids.contains(&it.uid)).map(|it| it.name.clone()).collect();
            gone.iter().for_each(|name| _ = nodes.remove(name));
            nodes.lose_sight(now);
            true
        }
        Seen::Lost(_) => false,
    }
}

fn see_job(world: &mut World, seen: Seen<wire::Job>) -> bool {
    match seen {
        Seen::Item(job) => world.facts_mut().jobs.put(job.into()),
        Seen::Put(job) => {
            let job = JobFacts::from(job);
            if job.stamp.is_none() && world.facts.jobs.get(&job.uid).is_none() {
                world.rival.notice("it creates Jobs");
            }
            let routine = world.facts.jobs.is_routine(&job);
            let changed = world.facts_mut().jobs.put(job);
            world.weigh(changed, routine)
        }
        Seen::Deleted(job) => world.facts_mut().jobs.remove(job.uid()),
        Seen::Listed(uids) => {
            let jobs = &mut world.facts_mut().jobs;
            let gone: Vec<Text> = jobs.iter().map(|job| job.uid.clone()).filter(|uid| !uids.contains(uid)).collect();
            gone.iter().for_each(|uid| _ = jobs.remove(uid));
            true
        }
        Seen::Lost(_) => false,
    }
}

fn see_job_pod(world: &mut World, seen: Seen<wire::JobPod>) -> bool {
    let jobs = &mut world.facts_mut().jobs;
    match seen {
        Seen::Item(pod) | Seen::Put(pod) => {
            let pod = pod.into();
            let routine = jobs.is_routine_for_pod(&pod);
            let changed = jobs.put_pod(pod);
            world.weigh(changed, routine)
        }
        Seen::Deleted(pod) => jobs.remove_pod(pod.into()),
        Seen::Listed(uids) => {
            jobs.retain_pods(|pod| uids.contains(&pod.uid));
            true
        }
        Seen::Lost(_) => false,
    }
}

fn secrets() -> impl FnMut(&mut World, Seen<Secret>) -> bool {
    let name = |secret: &Secret| Text::from(secret.metadata.name.as_deref().unwrap_or_default());
    let mut listed = HashSet::new();
    move |world, seen| {
        if let Seen::Item(secret) = &seen {
            listed.insert(name(secret));
        }
        let hashes = &mut world.facts_mut().secrets;
        match seen {
            Seen::Item(secret) | Seen::Put(secret) => {
                let hash = Text::from(plan::secret_hash(&secret));
                hashes.insert(name(&secret), hash.clone()) != Some(hash)
            }
            Seen::Deleted(secret) => hashes.remove(&name(&secret)).is_some(),
            Seen::Listed(_) => {
                let listed = std::mem::take(&mut listed);
                hashes.retain(|name, _| listed.contains(name));
                true
            }
            Seen::Lost(_) => {
                listed.clear();
                false
            }
        }
    }
}

fn sources() -> impl FnMut(&mut World, Seen<ConfigMap>) -> bool {
    let name = |map: &ConfigMap| Text::from(map.metadata.name.as_deref().unwrap_or_default());
    let mut listed = HashSet::new();
    move |world, seen| {
        if let Seen::Item(map) = &seen {
            listed.insert(name(map));
        }
        match seen {
            Seen::Item(map) | Seen::Put(map) => set_source(world, name(&map), Source::from_config_map(&map)),
            Seen::Deleted(map) => set_source(world, name(&map), None),
            Seen::Listed(_) => {
                let listed = std::mem::take(&mut listed);
                let gone: Vec<Text> = world.sources.keys().filter(|name| !listed.contains(*name)).cloned().collect();
                gone.into_iter().for_each(|name| _ = set_source(world, name, None));
                true
            }
            Seen::Lost(_) => {
                listed.clear();
                false
            }
        }
    }
}

fn set_source(world: &mut World, name: Text, source: Option<Source>) -> bool {
    let digest = source.as_ref().map(Source::digest);
    let before = match &digest {
        Some(digest) => world.sources.insert(name.clone(), digest.clone()),
        None => world.sources.remove(&name),
    };
    if before != digest {
        world.changed_sources.insert(name, source);
    }
    before != digest
}

fn see_ledger(world: &mut World, seen: Seen<Bare>) -> bool {
    match seen {
        Seen::Item(ledger) | Seen::Put(ledger) => world.ledger_seen = Some(ledger.metadata.resource_version),
        Seen::Listed(uids) if !uids.is_empty() => {}
        Seen::Deleted(_) | Seen::Listed(_) => world.ledger_seen = Some(Text::default()),
        Seen::Lost(_) => {}
    }
    false
}
