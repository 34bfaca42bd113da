//! Posts Events, one at a time and off the decision path. A busy Plan's changes are batched.
//!
//! kube's `Recorder` is not used because it writes to `events.k8s.io`, for which system-upgrade-controller's role has no
//! right, and folds Events with the same reason into one series, which would lose the names of the nodes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::cluster::api::home::MetadataOnly;
use crate::cluster::task::Task;
use crate::cluster::{Collection, Home, Kind};
use crate::facts::{Facts, Text, Timestamp};
use crate::report::{self, KubeEvent};
use crate::rollout::{Change, ChangeKind, Entry};

const BETWEEN_BATCHES: Duration = Duration::from_secs(5);
/// Further ones are dropped: the log has them all.
const MAX_QUEUED: usize = 1000;
/// Kubernetes takes the Events of an object that has no namespace only here.
const NODE_EVENTS_NAMESPACE: &str = "default";

#[derive(Clone)]
pub(crate) struct Events(Rc<Inner>);

struct Inner {
    home: Home,
    host: String,
    queue: mpsc::Sender<Value>,
    /// Apart, so that a large fleet's Events cannot crowd out the Plans'.
    node_queue: mpsc::Sender<Value>,
    /// By Plan.
    batches: RefCell<BTreeMap<Text, Batch>>,
    _posters: [Task; 2],
}

struct Batch {
    uid: Text,
    changes: Vec<Change>,
    due: Instant,
}

impl Events {
    pub fn new(home: &Home, host: &str) -> Self {
        let [(queue, poster), (node_queue, node_poster)] = [&home.namespace, NODE_EVENTS_NAMESPACE].map(|namespace| {
            let (queue, queued) = mpsc::channel(MAX_QUEUED);
            (queue, Task::spawn(post(home.clone(), Kind::EVENTS.within(namespace), queued)))
        });
        let (home, host, _posters) = (home.clone(), host.to_owned(), [poster, node_poster]);
        Self(Rc::new(Inner { home, host, queue, node_queue, batches: RefCell::default(), _posters }))
    }

    pub fn of_entries(&self, entries: &[Entry]) {
        for (node, event) in entries.iter().filter_map(|entry| entry.node.as_ref().zip(report::event_of_node(entry))) {
            // As the kubelet does, since that is what every version of `kubectl describe node` looks for.
            let object = json!({"apiVersion": "v1", "kind": "Node", "name": node, "uid": node});
            let _ = self.0.node_queue.try_send(self.event(node, object, event));
        }
    }

    pub fn of_changes(&self, changes: Vec<Change>, facts: &Facts) {
        let (mut batches, now) = (self.0.batches.borrow_mut(), Instant::now());
        for change in changes {
            let Change { plan, node, kind, detail } = &change;
            tracing::info!(
                plan = &**plan,
                node = node.as_deref(),
                detail = &**detail,
                "{}",
                report::text::change(*kind)
            );
            let Some(plan) = facts.plans.get(plan) else { continue };
            let batch = batches.entry(plan.name.clone());
            let batch = batch.or_insert_with(|| Batch { uid: Text::default(), changes: Vec::new(), due: now });
            if change.kind == ChangeKind::Failed {
                batch.due = now;
            }
            batch.uid = plan.uid.clone();
            batch.changes.push(change);
        }
    }

    pub fn of_status(&self, plan: &Text, uid: &str, events: Vec<KubeEvent>) {
        // The changes that led to this status are posted first.
        if let Some(batch) = self.0.batches.borrow_mut().get_mut(plan).filter(|_| !events.is_empty()) {
            self.send_batch(plan, batch);
        }
        for event in events {
            tracing::info!(plan = &**plan, reason = event.reason, "{}", event.message);
            self.send(plan, uid, event);
        }
    }

    /// Sends the batches that are due, or all of them at shutdown (`is_final`), and gives when the next one is.
    pub fn flush(&self, is_final: bool) -> Option<Instant> {
        let (mut batches, now) = (self.0.batches.borrow_mut(), Instant::now());
        batches.retain(|_, batch| batch.due > now || !batch.changes.is_empty());
        for (plan, batch) in batches.iter_mut().filter(|(_, batch)| is_final || batch.due <= now) {
            self.send_batch(plan, batch);
        }
        batches.values().filter(|batch| !batch.changes.is_empty()).map(|batch| batch.due).min()
    }

    /// Waits until the poster has taken the last one.
    pub async fn drain(&self) {
        // It takes the end mark only after it has posted all before that.
        for queue in [&self.0.queue, &self.0.node_queue] {
            let _ = queue.send(Value::Null).await;
            let _ = queue.reserve_many(MAX_QUEUED).await;
        }
    }

    fn send_batch(&self, plan: &str, batch: &mut Batch) {
        let events = report::events_of_changes(&std::mem::take(&mut batch.changes));
        events.into_iter().for_each(|event| self.send(plan, &batch.uid, event));
        batch.due = Instant::now() + BETWEEN_BATCHES;
    }

    fn send(&self, plan: &str, uid: &str, event: KubeEvent) {
        let (version, namespace) = (Kind::PLANS.api_version, &self.0.home.namespace);
        let object = json!({"apiVersion": version, "kind": "Plan", "namespace": namespace, "name": plan, "uid": uid});
        let _ = self.0.queue.try_send(self.event(plan, object, event));
    }

    fn event(&self, name: &str, object: Value, KubeEvent { kind, reason, message }: KubeEvent) -> Value {
        let Inner { home, host, .. } = &*self.0;
        let now = Timestamp::now();
        let stem = name[..name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
        let time = now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        json!({
            "metadata": {"name": format!("{stem}.{:x}{:02x}", now.as_nanosecond(), rand::random::<u8>())},
            "involvedObject": object,
            "type": kind,
            "reason": reason,
            "message": message,
            "source": {"component": home.name, "host": host},
            "reportingComponent": home.name,
            "reportingInstance": host,
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        })
    }
}

async fn post(home: Home, events: Collection, mut queued: mpsc::Receiver<Value>) {
    let mut last_error = None;
    while let Some(event) = queued.recv().await {
        if event.is_null() {
            continue;
        }
        let error = home.api.create::<MetadataOnly>(&events, &event).await.err();
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::warn!(%error, "cannot post an Event");
        }
        last_error = error;
    }
}
