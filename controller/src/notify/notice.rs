//! Which entries a notifier tells of, and in which words.

use super::{Format, Level, Notifier};
use crate::facts::{Text, Timestamp, clip};
use crate::report::text;
use crate::rollout::{Entry, Event};

/// Escaping can double it, and Discord takes 2,000 characters.
const TEXT_BYTES: usize = 950;
const NODES_NAMED: usize = 10;

/// One message.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    /// Of its first entry in the history.
    pub position: u64,
    /// Where the next message is looked for.
    pub next: u64,
    pub entry: Entry,
    /// Those of all the entries that it tells of.
    pub nodes: Vec<Text>,
}

impl Notifier {
    /// The first message for these entries. For people, the same thing on several nodes in a row is one message.
    pub fn first_notice(&self, entries: &[(u64, Entry)]) -> Option<Notice> {
        let mut wanted = entries.iter().filter(|(_, entry)| self.wants(entry));
        let (position, first) = wanted.next()?;
        let mut notice = Notice::new(*position, first.clone());
        let is_alike = |(_, entry): &&(u64, Entry)| {
            let is_same = (entry.event, &entry.plan, &entry.version, &entry.by)
                == (first.event, &first.plan, &first.version, &first.by);
            is_same && entry.node.is_some() && self.format != Format::CloudEvents
        };
        for (position, entry) in wanted.take_while(is_alike) {
            notice.nodes.extend(entry.node.clone().filter(|node| !notice.nodes.contains(node)));
            notice.next = position + 1;
        }
        Some(notice)
    }

    fn wants(&self, entry: &Entry) -> bool {
        level_of(entry.event).is_some_and(|level| level <= self.level)
            && entry.plan.as_ref().is_none_or(|plan| self.selection.selects(plan, None))
    }
}

impl Notice {
    pub fn new(position: u64, entry: Entry) -> Self {
        Self { position, next: position + 1, nodes: Vec::from_iter(entry.node.clone()), entry }
    }

    pub fn test(name: &str, now: Timestamp) -> Self {
        let position = now.as_microsecond().unsigned_abs();
        Self::new(position, Entry::new(now, Event::Test, format!("This is a test of the notifier {name}.")))
    }

    pub fn is_problem(&self) -> bool {
        level_of(self.entry.event) == Some(Level::Error)
    }

    /// One line with no markup. One that is late says when it happened.
    pub fn text(&self, cluster: Option<&str>, now: Timestamp) -> String {
        let Entry { at, event, reason, .. } = &self.entry;
        let [plan, version, policy] =
            [&self.entry.plan, &self.entry.version, &self.entry.policy].map(|text| text.as_deref().unwrap_or_default());
        let nodes = text::names(&self.nodes[..self.nodes.len().min(NODES_NAMED)], self.nodes.len());
        let first = self.nodes.first().map_or("", |node| node);
        let reason = &if self.nodes.len() > 1 && !reason.is_empty() {
            format!("on {first}, {reason}")
        } else {
            reason.to_string()
        };
        let words = match event {
            Event::Began => format!("Plan {plan} has begun to roll out {version}; {reason}."),
            Event::Ended => format!("Plan {plan} has finished rolling out {version}; {reason}."),
            Event::CutShort => format!("Plan {plan} has left its rollout of {version} unfinished: {reason}."),
            Event::Failed => {
                format!("Plan {plan} has failed with {version} on {nodes} (usher why {plan} {first}): {reason}")
            }
            Event::NeedsPerson if !plan.is_empty() => format!("Plan {plan} waits for a person: {reason}"),
            Event::Done => format!("Plan {plan} has finished {version} on {nodes}."),
            Event::Skipped => format!("Plan {plan} has skipped {nodes}: {reason}"),
            Event::Gap => format!("Some notifications may be missing. In the history, {reason}."),
            Event::NeedsPerson | Event::Test => reason.to_string(),
            _ => {
                let about =
                    [("Plan ", plan), ("Policy ", policy), ("node ", &nodes)].into_iter().filter(|it| !it.1.is_empty());
                let about = about.map(|(noun, name)| format!("{noun}{name}"));
                let by = self.entry.by.as_ref().map(|by| format!(" by {}", text::author(by))).unwrap_or_default();
                let parts = about.chain([format!("{}{by}", event.name().replace('-', " ")), reason.to_string()]);
                Vec::from_iter(parts.filter(|part| !part.is_empty())).join(": ")
            }
        };
        let cluster = cluster.map(|name| format!("{name}: ")).unwrap_or_default();
        let time = if now.duration_since(*at).as_mins() >= 5 { format!("At {at:.0}: ") } else { String::new() };
        clip(&format!("{cluster}{time}{words}"), TEXT_BYTES)
    }
}

/// None for what is never told.
fn level_of(event: Event) -> Option<Level> {
    use Event::*;
    match event {
        Failed | NeedsPerson | Gap => Some(Level::Error),
        Began | Ended | CutShort => Some(Level::Info),
        Done | Skipped | Deleted | Paused | Resumed | Aborted | Approved | Waived | RetryRequested | SkipRequested
        | ReleaseRequested | PolicyAdded | PolicyChanged | PolicyRemoved => Some(Level::All),
        _ => None,
    }
}
