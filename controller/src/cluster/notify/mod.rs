//! Delivers notifications. Each notifier is a task that reads the history from its own position, so none holds a rollout or
//! another notifier.

mod deliver;
mod states;

use std::collections::BTreeMap;
use std::rc::Rc;

use k8s_openapi::api::core::v1::ConfigMap;

use self::deliver::Delivery;
pub use self::deliver::send_notice;
use self::states::States;
pub use self::states::{NotifierState, read_notifier_states};
use crate::cluster::history::Newest;
use crate::cluster::task::Task;
use crate::cluster::watch::list_watch::{ListMode, WatchEvent, follow};
use crate::cluster::{Home, Kind};
use crate::facts::Text;
use crate::notify::{MAX_NOTIFIERS, Notifier};
use crate::plan::names;
use crate::report::Metrics;

struct Notifiers {
    home: Home,
    newest: Newest,
    metrics: Metrics,
    states: Rc<States>,
    wanted: BTreeMap<Text, Result<Notifier, String>>,
    running: BTreeMap<Text, (Result<Notifier, String>, Task)>,
    /// Notes which notifiers are gone.
    tidying: Option<Task>,
}

/// Runs until it is dropped.
pub(crate) async fn run(home: Home, newest: Newest, metrics: Metrics) {
    let (api, maps) = (home.api.clone(), home.own(Kind::CONFIG_MAPS).labelled(names::NOTIFY_LABEL));
    let (states, mut listed) = (Rc::new(States::new(&home)), BTreeMap::new());
    let mut all =
        Notifiers { home, newest, metrics, states, wanted: BTreeMap::new(), running: BTreeMap::new(), tidying: None };
    let name = |map: &ConfigMap| Text::from(map.metadata.name.as_deref().unwrap_or_default());
    let see = |seen: WatchEvent<ConfigMap>| {
        match seen {
            WatchEvent::Item(map) => listed.extend(Notifier::read(&map).map(|read| (name(&map), read))),
            WatchEvent::Lost(_) => listed.clear(),
            WatchEvent::Listed(_) => {
                all.wanted = std::mem::take(&mut listed);
                all.sync();
            }
            WatchEvent::Put(map) => all.set(name(&map), Notifier::read(&map)),
            WatchEvent::Deleted(map) => all.set(name(&map), None),
        }
        Ok(())
    };
    follow(api, maps, ListMode::ThenWatch, Rc::default(), see).await;
}

impl Notifiers {
    fn set(&mut self, name: Text, read: Option<Result<Notifier, String>>) {
        self.wanted.remove(&name);
        self.wanted.extend(read.map(|read| (name, read)));
        self.sync();
    }

    fn sync(&mut self) {
        let mut before = std::mem::take(&mut self.running);
        for (at, (name, read)) in self.wanted.iter().enumerate() {
            let too_many = || Err(format!("there are more than {MAX_NOTIFIERS} notifiers; remove some"));
            let read = if at < MAX_NOTIFIERS { read.clone() } else { too_many() };
            let running = before.remove(name).filter(|(known, _)| *known == read).unwrap_or_else(|| {
                let Self { home, newest, metrics, states, .. } = &*self;
                let (home, newest, metrics, states) = (home.clone(), newest.clone(), metrics.clone(), states.clone());
                let delivery = Delivery { name: name.clone(), home, newest, metrics, states };
                (read.clone(), Task::spawn(delivery.run(read)))
            });
            self.running.insert(name.clone(), running);
        }
        before.keys().for_each(|name| self.metrics.forget_notifier(name));
        let (states, names) = (self.states.clone(), Vec::from_iter(self.wanted.keys().cloned()));
        self.tidying = Some(Task::spawn(async move { states.keep_only(&names).await }));
    }
}
