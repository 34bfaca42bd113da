//! Which Plans are locked as one, with all that has to be known of each. Hundreds may be linked, and each is judged
//! against the others, so every fact is fetched once.

use std::cell::OnceCell;

use usher_sdk::prelude::*;

struct Member {
    plan: Plan,
    version: String,
    /// Shared by the Plans that are linked to each other.
    group: usize,
    /// Shared by the Plans of one group that have the same version.
    round: usize,
    progress: OnceCell<Progress>,
}

struct Progress {
    started: bool,
    has_done_nodes: bool,
    is_unfinished: bool,
    is_broken: bool,
}

/// Of the Plans of one round.
struct Round {
    is_broken: bool,
    any_started: bool,
    with_done_nodes: usize,
}

/// Every Plan that exists, in the order of `fleet::plans`.
pub struct Links {
    members: Vec<Member>,
    rounds: Vec<OnceCell<Round>>,
}

impl Links {
    pub fn new(together: &[Glob]) -> Self {
        let plans: Vec<_> = fleet::plans().into_iter().filter(|plan| !plan.is_deleted()).collect();
        let mut groups: Vec<usize> = (0..plans.len()).collect();
        let mut join = |one: usize, other: usize| {
            let (from, to) = (groups[one], groups[other]);
            groups.iter_mut().filter(|group| **group == from).for_each(|group| *group = to);
        };
        let mut first_listed = None;
        for (at, plan) in plans.iter().enumerate() {
            let servers = plan.prerequisite().and_then(|name| fleet::plan(&name));
            if let Some(servers) = servers.and_then(|servers| plans.iter().position(|other| *other == servers)) {
                join(at, servers);
            }
            let name = plan.name();
            if together.iter().any(|pattern| pattern.matches(&name)) {
                join(at, *first_listed.get_or_insert(at));
            }
        }
        let mut members: Vec<Member> = Vec::new();
        for (plan, group) in plans.into_iter().zip(groups) {
            let version = crate::version(plan);
            let same = members.iter().position(|other| other.group == group && other.version == version);
            members.push(Member {
                plan,
                version,
                group,
                round: same.unwrap_or(members.len()),
                progress: OnceCell::new(),
            });
        }
        Self { rounds: members.iter().map(|_| OnceCell::new()).collect(), members }
    }

    /// A Plan that is linked to this one, or this one itself, whose round has begun and has yet to finish.
    pub fn unfinished_round(&self, plan: Plan, next: Option<&String>) -> Option<Plan> {
        let own = self.members.iter().find(|member| member.plan == plan)?;
        let linked = || self.members.iter().filter(|member| member.group == own.group);
        if linked().nth(1).is_none() || next == Some(&own.version) {
            return None;
        }
        let holds = |member: &&Member| {
            let round = self.round(member.round);
            let has_run = round.any_started || round.with_done_nodes > member.progress().has_done_nodes.into();
            has_run && !round.is_broken && next != Some(&member.version)
        };
        linked().filter(|member| member.progress().is_unfinished).find(holds).map(|member| member.plan)
    }

    fn round(&self, round: usize) -> &Round {
        self.rounds[round].get_or_init(|| {
            let all = || self.members.iter().filter(|member| member.round == round).map(Member::progress);
            Round {
                is_broken: all().any(|progress| progress.is_broken),
                any_started: all().any(|progress| progress.started),
                with_done_nodes: all().filter(|progress| progress.has_done_nodes).count(),
            }
        })
    }
}

impl Member {
    fn progress(&self) -> &Progress {
        self.progress.get_or_init(|| Progress {
            started: self.plan.upgrade_started(),
            has_done_nodes: self.plan.count(&[Standing::Done]) > 0,
            is_unfinished: crate::is_still_to_finish(self.plan),
            is_broken: crate::is_broken(self.plan),
        })
    }
}

/// Whether two Plans have to reach the same version: one's `prepare` names the other, or both name a third.
pub fn is_paired(one: Plan, other: Plan) -> bool {
    let [first, second] = [one, other].map(|plan| plan.prerequisite().unwrap_or_else(|| plan.name()));
    first == second || first == other.name() || second == one.name()
}
