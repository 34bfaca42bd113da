//! Which of a pass's actions to send.
//!
//! Every pass asks for all that the facts do not show as done. An action is left out while it is in flight, and for a
//! while after its answer, until the watch has had time to show its effect.

use std::collections::{HashMap, HashSet};
use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use super::RequestResult;
use crate::facts::{Subject, Text};
use crate::rollout::Action;

/// For a real API server, where each request takes a connection.
pub const MAX_IN_FLIGHT: usize = 16;
/// How long a watch is given to show what a request did, or what it conflicted with.
const WATCH_DELAY: Duration = Duration::from_secs(5);

/// The subject, the kind of action, and the resource version or UID that is its precondition.
type Key = (Subject, Discriminant<Action>, Text);

enum Sent {
    Unanswered,
    Answered { resend_at: Duration },
}

#[derive(Default)]
pub(super) struct InFlight {
    /// Further actions are not queued, where they would grow stale: a later pass asks again.
    limit: usize,
    sent: HashMap<Key, Sent>,
    unanswered: usize,
    /// The last pass asked for more than there was room for.
    has_backlog: bool,
    resend_at: Option<Duration>,
    /// Nodes whose patch conflicted. The cause may be a heartbeat, which would otherwise bring no pass.
    conflicted_nodes: HashSet<Text>,
}

impl InFlight {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Keeps those of a pass's actions that are to be sent.
    pub fn select(&mut self, actions: &mut Vec<Action>, now: Duration) {
        self.sent.retain(|_, sent| !matches!(sent, Sent::Answered { resend_at } if *resend_at <= now));
        self.resend_at = None;
        actions.retain(|action| {
            let at = match self.sent.get(&key(action)) {
                None => return true,
                Some(Sent::Unanswered) => now + WATCH_DELAY,
                Some(Sent::Answered { resend_at }) => *resend_at,
            };
            self.look_again_by(at);
            false
        });
        // A long drain must not keep another node's Job waiting.
        actions.sort_by_key(|action| matches!(action, Action::Evict(_) | Action::ExpireJob(..)));
        let room = self.limit.saturating_sub(self.unanswered);
        self.has_backlog = actions.len() > room;
        actions.truncate(room);
    }

    pub fn start(&mut self, action: &Action, now: Duration) {
        self.sent.insert(key(action), Sent::Unanswered);
        self.unanswered += 1;
        // If it changes nothing, or its watch event is lost, nothing else brings the next pass.
        self.look_again_by(now + WATCH_DELAY);
    }

    /// Gives whether a pass should follow.
    pub fn finish(&mut self, action: &Action, result: &RequestResult, now: Duration) -> bool {
        self.unanswered = self.unanswered.saturating_sub(1);
        match (result, action) {
            // The facts show these at once, and the pass itself paces the retries.
            (RequestResult::Refused(_), _) | (_, Action::TryPod(_)) => self.sent.remove(&key(action)),
            _ => self.sent.insert(key(action), Sent::Answered { resend_at: now + WATCH_DELAY }),
        };
        if let (RequestResult::Conflict, Action::PatchNode(patch)) = (result, action) {
            self.conflicted_nodes.insert(patch.name.clone());
        }
        *result == RequestResult::Conflict || (self.has_backlog && self.unanswered <= self.limit / 2)
    }

    /// Gives whether a patch of this node has conflicted since this was last asked.
    pub fn take_conflict(&mut self, node: &Text) -> bool {
        self.conflicted_nodes.remove(node)
    }

    /// When the first action that the last pass asked for may be sent again.
    pub fn resend_at(&self) -> Option<Duration> {
        self.resend_at
    }

    fn look_again_by(&mut self, at: Duration) {
        self.resend_at = Some(self.resend_at.map_or(at, |known| known.min(at)));
    }
}

fn key(action: &Action) -> Key {
    let precondition = match action {
        Action::PatchNode(patch) => patch.resource_version.clone(),
        Action::SetDeadline(it, _)
        | Action::SignalPod { pod: it, .. }
        | Action::TakeSignalBack(it)
        | Action::AdoptJob(it, _)
        | Action::DeleteJob(it)
        | Action::DeleteJobPod(it) => it.resource_version.clone(),
        Action::ResumeJob(job) | Action::ExpireJob(job, _) => job.uid.clone(),
        Action::CreateJob(_) | Action::TryPod(_) | Action::Evict(_) => Text::default(),
    };
    (action.subject(), discriminant(action), precondition)
}
