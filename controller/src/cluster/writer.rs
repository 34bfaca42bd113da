//! Carries out a pass's actions side by side, and none again that is on its way or has yet to show in the facts.

use std::cell::RefCell;
use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Home;
use super::requests::{Landing, carry_out};
use super::task::Task;
use super::world::{Shared, World};
use crate::facts::{Refusal, Subject, Text, Timestamp};
use crate::job::Settings;
use crate::report::Metrics;
use crate::rollout::Action;

/// Each takes a connection. The rest are not queued, where they would grow stale: a later pass asks again.
const MOST_IN_FLIGHT: usize = 16;
/// How long a watch is given to show what a request did, or met.
const SHOWS_WITHIN: Duration = Duration::from_secs(5);

/// The subject, the kind of action, and the version or UID on whose condition it is made.
type Key = (Subject, Discriminant<Action>, Text);

pub(super) struct Writer {
    context: Rc<Context>,
    tasks: Vec<Task>,
}

struct Context {
    home: Home,
    settings: Arc<Settings>,
    shared: Shared,
    metrics: Metrics,
    flights: RefCell<Flights>,
}

#[derive(Default)]
struct Flights {
    /// None while in flight; then until when the same action is left out.
    known: HashMap<Key, Option<Instant>>,
    in_flight: usize,
    /// The last pass asked for something that has to wait for a landing.
    left_over: bool,
    /// When something that the last pass asked for is no longer left out.
    due: Option<Instant>,
}

impl Writer {
    pub fn new(home: &Home, settings: &Arc<Settings>, shared: &Shared, metrics: &Metrics) -> Self {
        let (home, settings, shared, metrics) = (home.clone(), settings.clone(), shared.clone(), metrics.clone());
        Self {
            context: Rc::new(Context { home, settings, shared, metrics, flights: RefCell::default() }),
            tasks: Vec::new(),
        }
    }

    /// Those of a pass's actions that are to be sent.
    pub fn select(&mut self, mut actions: Vec<Action>) -> Vec<Action> {
        let flights = &mut *self.context.flights.borrow_mut();
        let now = Instant::now();
        flights.known.retain(|_, until| until.is_none_or(|until| until > now));
        flights.due = None;
        actions.retain(|action| {
            let Some(until) = flights.known.get(&key(action)) else { return true };
            flights.due = flights.due.into_iter().chain([until.unwrap_or(now + SHOWS_WITHIN)]).min();
            false
        });
        // A long drain must not keep another node's Job waiting.
        actions.sort_by_key(|action| matches!(action, Action::Evict(_) | Action::ExpireJob(..)));
        let room = MOST_IN_FLIGHT.saturating_sub(flights.in_flight);
        flights.left_over = actions.len() > room;
        actions.truncate(room);
        actions
    }

    /// Only once the ledger that they rest on is known to be stored.
    pub fn send(&mut self, actions: Vec<Action>) {
        self.tasks.retain(|task| !task.is_finished());
        for action in actions {
            let context = self.context.clone();
            {
                let mut flights = context.flights.borrow_mut();
                flights.known.insert(key(&action), None);
                flights.in_flight += 1;
                // Should it change nothing, or its event be lost, no news would bring the next pass.
                flights.due = flights.due.into_iter().chain([Instant::now() + SHOWS_WITHIN]).min();
            }
            self.tasks.push(Task::spawn(async move {
                let landing = carry_out(&context.home, &context.settings, &action).await;
                context.land(&action, landing);
            }));
        }
    }

    /// When a pass is wanted though nothing has changed.
    pub fn due(&self) -> Option<Instant> {
        self.context.flights.borrow().due
    }
}

impl Context {
    fn land(&self, action: &Action, landing: Landing) {
        let flights = &mut *self.flights.borrow_mut();
        flights.in_flight -= 1;
        match (&landing, action) {
            // The facts have these at once, and the pass paces what follows.
            (Landing::Refused(_), _) | (_, Action::TryPod(_)) => flights.known.remove(&key(action)),
            _ => flights.known.insert(key(action), Some(Instant::now() + SHOWS_WITHIN)),
        };
        let result = match &landing {
            Landing::Done => "done",
            Landing::Conflict => "conflict",
            Landing::Refused(_) => "refused",
        };
        tracing::debug!(action = action.describe(), result, "acted");
        self.metrics.count_action(name(action), result);
        let has_room = flights.left_over && flights.in_flight <= MOST_IN_FLIGHT / 2;
        self.shared.update(|world| record(world, action, landing) || has_room);
    }
}

/// Gives whether that is news.
fn record(world: &mut World, action: &Action, landing: Landing) -> bool {
    let (subject, now) = (action.subject(), Timestamp::now());
    match (landing, &subject) {
        (Landing::Done, Subject::Trial(job)) => {
            world.facts_mut().trials.insert(job.clone(), now);
            world.facts_mut().refusals.remove(&subject);
            true
        }
        (Landing::Done, _) => world.facts_mut().refusals.remove(&subject).is_some(),
        (Landing::Conflict, _) => {
            if let Subject::Node(node) = subject {
                world.contested.insert(node);
            }
            true
        }
        (Landing::Refused(cause), _) => {
            let refusals = &mut world.facts_mut().refusals;
            if refusals.get(&subject).is_none_or(|known| *known.cause != cause) {
                tracing::warn!(action = action.describe(), cause, "the API server turned down a request");
            }
            refusals.insert(subject, Refusal { at: now, cause: cause.into() });
            true
        }
    }
}

fn key(action: &Action) -> Key {
    let condition = match action {
        Action::PatchNode(patch) => patch.resource_version.clone(),
        Action::AdoptJob(it, _) | Action::DeleteJob(it) | Action::DeleteJobPod(it) => it.resource_version.clone(),
        Action::ResumeJob(job) | Action::ExpireJob(job, _) => job.uid.clone(),
        Action::CreateJob(_) | Action::TryPod(_) | Action::Evict(_) => Text::default(),
    };
    (action.subject(), discriminant(action), condition)
}

fn name(action: &Action) -> &'static str {
    match action {
        Action::PatchNode(_) => "patch_node",
        Action::CreateJob(_) => "create_job",
        Action::TryPod(_) => "try_pod",
        Action::ResumeJob(_) => "resume_job",
        Action::AdoptJob(..) => "adopt_job",
        Action::ExpireJob(..) => "expire_job",
        Action::DeleteJob(_) => "delete_job",
        Action::DeleteJobPod(_) => "delete_job_pod",
        Action::Evict(_) => "evict",
    }
}
