//! Reads the volumes behind pods' claims, and watches which are attached to the nodes that are being drained.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::cache::Shared;
use super::list_watch::{ListMode, WatchEvent, follow};
use super::on_demand::{keep, show};
use crate::cluster::task::Task;
use crate::cluster::{Api, ApiError, Kind, backoff};
use crate::facts::{Availability, Facts, Text, Volume, wire};
use crate::rollout::Needs;

const READS_AT_ONCE: usize = 8;
/// VolumeAttachments cannot be listed by node, so one watch of them all is kept for the next drain.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);

pub(crate) struct Volumes {
    api: Api,
    shared: Shared,
    mode: ListMode,
    claims: BTreeMap<Text, Task>,
    reads: Rc<Semaphore>,
    watch: Option<Watch>,
}

struct Watch {
    attachments: Rc<RefCell<Attachments>>,
    idle_since: Option<Instant>,
    task: Task,
}

#[derive(Default)]
struct Attachments {
    /// By node, and then by the VolumeAttachment's name: its PersistentVolume.
    by_node: BTreeMap<Text, BTreeMap<Text, Text>>,
    /// None until the first list has ended.
    state: Option<Availability<()>>,
    needed: BTreeSet<Text>,
}

impl Volumes {
    pub fn new(api: &Api, shared: &Shared, mode: ListMode) -> Self {
        let reads = Rc::new(Semaphore::new(READS_AT_ONCE));
        Self { api: api.clone(), shared: shared.clone(), mode, claims: BTreeMap::new(), reads, watch: None }
    }

    pub fn meet(&mut self, needs: &Needs) {
        let Self { api, shared, mode, reads, .. } = self;
        keep(&mut self.claims, &needs.claims, |claim| {
            Task::spawn(follow_claim(api.clone(), shared.clone(), *mode, reads.clone(), claim.clone()))
        });
        shared.write(|cache| {
            let facts = cache.facts_mut();
            facts.claims.retain(|claim, _| needs.claims.contains(claim));
            facts.attachments.retain(|node, _| needs.attachments.contains(node));
        });
        if self.watch.is_none() && !needs.attachments.is_empty() {
            self.watch = Some(self.start());
        }
        let Some(watch) = &mut self.watch else { return };
        watch.idle_since = needs.attachments.is_empty().then(|| watch.idle_since.unwrap_or_else(Instant::now));
        watch.attachments.borrow_mut().needed.clone_from(&needs.attachments);
        self.shared.update(|cache| watch.attachments.borrow().show(cache.facts_mut()));
    }

    pub fn stop_idle(&mut self) {
        self.watch.take_if(|watch| watch.idle_since.is_some_and(|since| since.elapsed() >= IDLE_TIMEOUT));
    }

    pub fn stop_watch(&mut self) {
        self.watch = None;
    }

    pub fn tasks(&mut self) -> impl Iterator<Item = &mut Task> {
        self.claims.values_mut().chain(self.watch.iter_mut().map(|watch| &mut watch.task))
    }

    fn start(&self) -> Watch {
        let attachments = Rc::new(RefCell::new(Attachments::default()));
        let (shared, known) = (self.shared.clone(), attachments.clone());
        let all = Kind::VOLUME_ATTACHMENTS.everywhere().in_large_pages();
        let task = Task::spawn(follow(self.api.clone(), all, self.mode, Rc::default(), move |seen| {
            known.borrow_mut().see(seen);
            shared.update(|cache| known.borrow().show(cache.facts_mut()));
            Ok(())
        }));
        Watch { attachments, idle_since: None, task }
    }
}

impl Attachments {
    fn see(&mut self, seen: WatchEvent<wire::VolumeAttachment>) {
        let is_deleted = matches!(seen, WatchEvent::Deleted(_));
        match seen {
            WatchEvent::Item(it) | WatchEvent::Put(it) | WatchEvent::Deleted(it) => {
                let (name, node) = (it.metadata.name.clone(), it.node().clone());
                let on_node = self.by_node.entry(node.clone()).or_default();
                match it.attached_volume().filter(|_| !is_deleted) {
                    Some(volume) => on_node.insert(name, volume),
                    None => on_node.remove(&name),
                };
                if on_node.is_empty() {
                    self.by_node.remove(&node);
                }
            }
            WatchEvent::Listed(_) => self.state = Some(Availability::Known(())),
            WatchEvent::Lost(error) => {
                self.by_node.clear();
                self.state = Some(Availability::Unavailable(error.to_string().into()));
            }
        }
    }

    /// Gives whether that changed anything.
    fn show(&self, facts: &mut Facts) -> bool {
        let mut has_changed = false;
        for node in &self.needed {
            let volumes = self.by_node.get(node).into_iter().flat_map(BTreeMap::values).cloned();
            let availability = match &self.state {
                Some(Availability::Known(())) => Availability::Known(volumes.collect()),
                Some(Availability::Unavailable(why)) => Availability::Unavailable(why.clone()),
                None => break,
            };
            has_changed |= show(&mut facts.attachments, node, availability);
        }
        has_changed
    }
}

/// A claim keeps its volume for as long as a pod uses it, so one good answer is enough.
async fn follow_claim(api: Api, shared: Shared, mode: ListMode, reads: Rc<Semaphore>, claim: Text) {
    let mut backoff = backoff();
    loop {
        let permit = reads.acquire().await;
        let answer = read_claim(&api, &claim).await;
        drop(permit);
        let is_last = answer.is_ok() || mode == ListMode::Once;
        let availability =
            answer.map_or_else(|error| Availability::Unavailable(error.to_string().into()), Availability::Known);
        shared.update(|cache| show(&mut cache.facts_mut().claims, &claim, availability));
        if is_last {
            return;
        }
        sleep(backoff.next_pause()).await;
    }
}

async fn read_claim(api: &Api, claim: &str) -> Result<Option<Volume>, ApiError> {
    let Some((namespace, name)) = claim.split_once('/') else { return Ok(None) };
    let claim = api.get::<wire::Claim>(&Kind::CLAIMS.within(namespace), name).await?;
    let Some(name) = claim.and_then(wire::Claim::volume_name) else { return Ok(None) };
    let volume = api.get::<wire::PersistentVolume>(&Kind::VOLUMES.everywhere(), &name).await?;
    Ok(Some(Volume { name, unique_name: volume.and_then(wire::PersistentVolume::unique_name) }))
}
