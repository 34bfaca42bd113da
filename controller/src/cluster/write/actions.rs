//! Sends each action in a task of its own, and reports its result to the driver.

use std::rc::Rc;
use std::sync::Arc;

use super::requests::carry_out;
use crate::cluster::Home;
use crate::cluster::task::Task;
use crate::cluster::watch::cache::Shared;
use crate::driver::{DriverEvent, RequestResult};
use crate::facts::Timestamp;
use crate::job::Settings;
use crate::report::Metrics;
use crate::rollout::Action;

pub(crate) struct ActionSender {
    context: Rc<Context>,
    tasks: Vec<Task>,
}

struct Context {
    home: Home,
    settings: Arc<Settings>,
    shared: Shared,
    metrics: Metrics,
}

impl ActionSender {
    pub fn new(home: &Home, settings: &Arc<Settings>, shared: &Shared, metrics: &Metrics) -> Self {
        let (home, settings, shared, metrics) = (home.clone(), settings.clone(), shared.clone(), metrics.clone());
        Self { context: Rc::new(Context { home, settings, shared, metrics }), tasks: Vec::new() }
    }

    pub fn send(&mut self, action: Action) {
        let context = self.context.clone();
        self.tasks.retain(|task| !task.is_finished());
        self.tasks.push(Task::spawn(async move {
            let result = carry_out(&context.home, &context.settings, &action).await;
            context.log(&action, &result);
            context.shared.update(|cache| {
                let changed = result.record(&action, cache.facts_mut(), Timestamp::now());
                cache.inbox.push(DriverEvent::ActionAnswered(Box::new(action), result));
                changed
            });
        }));
    }
}

impl Context {
    fn log(&self, action: &Action, result: &RequestResult) {
        let label = match result {
            RequestResult::Done => "done",
            RequestResult::Conflict => "conflict",
            RequestResult::Refused(_) => "refused",
        };
        tracing::debug!(action = action.describe(), result = label, "acted");
        self.metrics.count_action(name(action), label);
        if let RequestResult::Refused(cause) = result
            && self.shared.read().facts.refusals.get(&action.subject()).is_none_or(|known| *known.cause != **cause)
        {
            tracing::warn!(action = action.describe(), cause, "the API server turned down a request");
        }
    }
}

fn name(action: &Action) -> &'static str {
    match action {
        Action::PatchNode(_) => "patch_node",
        Action::CreateJob(_) => "create_job",
        Action::TryPod(_) => "try_pod",
        Action::ResumeJob(_) => "resume_job",
        Action::SetDeadline(..) => "set_deadline",
        Action::SignalPod { .. } => "signal_pod",
        Action::TakeSignalBack(_) => "take_signal_back",
        Action::AdoptJob(..) => "adopt_job",
        Action::ExpireJob(..) => "expire_job",
        Action::DeleteJob(_) => "delete_job",
        Action::DeleteJobPod(_) => "delete_job_pod",
        Action::Evict(_) => "evict",
    }
}
