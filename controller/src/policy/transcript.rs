//! Keeps what policies log, and how they fail, for a command that runs them in order to show it.

use std::cell::RefCell;
use std::collections::{HashSet, VecDeque};

use crate::facts::{NodeId, Text, Timestamp};
use crate::rollout::{Focus, Hook, PlanId, Question, View};

const MAX_LINES: usize = 10_000;

#[derive(Debug, Default)]
pub struct Transcript {
    /// The latest lines. A policy is asked the same many times in a pass, so a line is kept once for each moment.
    pub lines: VecDeque<LogLine>,
    /// How many earlier lines there were.
    pub dropped: usize,
    /// The first failure of each policy that has had one.
    pub faults: Vec<LogLine>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LogLine {
    pub at: Timestamp,
    pub policy: Text,
    pub hook: Option<Hook>,
    pub text: String,
}

#[derive(Default)]
struct Recording {
    transcript: Transcript,
    /// The Plan, and perhaps the node, that a call must be about.
    focus: Option<(Text, Option<Text>)>,
    /// Of the call under way.
    hook: Option<Hook>,
    is_muted: bool,
    of_this_moment: HashSet<LogLine>,
}

thread_local! {
    /// Guests run on their caller's thread, under a registry that a simulation makes anew with each restart.
    static RECORDING: RefCell<Option<Recording>> = const { RefCell::new(None) };
}

impl Transcript {
    /// Runs code that asks policies. With a focus, calls that are about something else are left out.
    pub fn record<T>(focus: Option<Focus<'_>>, run: impl FnOnce() -> T) -> (T, Self) {
        let focus = focus.map(|focus| (focus.plan.into(), focus.node.map(Text::from)));
        RECORDING.set(Some(Recording { focus, ..Recording::default() }));
        let result = run();
        (result, RECORDING.take().unwrap_or_default().transcript)
    }
}

pub(super) fn begin_call(view: &View, question: Option<Question<'_>>) {
    with_recording(|recording| {
        recording.hook = question.map(Question::hook);
        let both = recording.focus.as_ref().zip(question);
        recording.is_muted = both.is_some_and(|((plan, node), it)| !is_about(view, it, plan, node.as_deref()));
    });
}

pub(super) fn log(policy: &Text, at: Timestamp, text: impl FnOnce() -> String) {
    with_recording(|Recording { transcript, hook, is_muted, of_this_moment, .. }| {
        if *is_muted {
            return;
        }
        if transcript.lines.back().is_some_and(|last| last.at != at) || of_this_moment.len() == MAX_LINES {
            of_this_moment.clear();
        }
        let line = LogLine { at, policy: policy.clone(), hook: *hook, text: text() };
        if of_this_moment.insert(line.clone()) {
            transcript.lines.push_back(line);
        }
        if transcript.lines.len() > MAX_LINES {
            transcript.lines.pop_front();
            transcript.dropped += 1;
        }
    });
}

pub(super) fn fault(policy: &Text, at: Timestamp, cause: &str) {
    with_recording(|Recording { transcript, hook, .. }| {
        if transcript.faults.iter().all(|known| known.policy != *policy) {
            transcript.faults.push(LogLine { at, policy: policy.clone(), hook: *hook, text: cause.to_owned() });
        }
    });
}

fn with_recording(change: impl FnOnce(&mut Recording)) {
    RECORDING.with_borrow_mut(|recording| recording.as_mut().map(change));
}

fn is_about(view: &View, question: Question<'_>, plan: &str, node: Option<&str>) -> bool {
    let Some(plan) = view.find_plan(plan) else { return false };
    let is_the_node = |id: NodeId| node.is_none_or(|name| *view.node(id).name == *name);
    let mut subjects = (0..question.subjects()).map(|at| question.subject(view, at));
    let is_in_focus = |(of, on): (PlanId, Option<NodeId>)| of == plan && on.is_none_or(is_the_node);
    // A node in focus is asked about by itself in these two hooks.
    if matches!(question, Question::AdmitNodes(..) | Question::Need(..)) {
        subjects.all(is_in_focus)
    } else {
        subjects.any(is_in_focus)
    }
}
