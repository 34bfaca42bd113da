//! What the pretend containers do.

use std::collections::HashMap;

use super::World;
use crate::facts::Text;
use crate::simulate::agenda::{MINUTE, Millis, SECOND};

/// Which containers it is about, and what they do.
#[derive(Clone, Debug, Default)]
pub struct Rule {
    pub plan: Option<Text>,
    pub node: Option<Text>,
    pub version: Option<Text>,
    /// The rule applies to `prepare`, and not to `upgrade`.
    pub prepare: bool,
    /// The rule applies to only this many runs of each Plan on each node.
    pub times: Option<u32>,
    pub does: Behaviour,
}

#[derive(Clone, Debug, Default)]
pub struct Behaviour {
    pub takes: Option<Millis>,
    /// The container fails with this exit code and termination message.
    pub fails: Option<(i32, Text)>,
    /// It ends by rebooting the node, for so long. The Job's next pod finds the work done.
    pub reboots: Option<Millis>,
    /// The reboot comes so long after the container has succeeded.
    pub reboot_delay: Option<Millis>,
    /// It succeeds, and so long afterwards the node dies. A person has to bring it back.
    pub kills: Option<(Millis, Death)>,
    pub image_missing: bool,
    pub lacks_shell: bool,
    /// How long it goes on once it is told to stop.
    pub lingers: Option<Millis>,
}

#[derive(Clone, Copy, Debug)]
pub enum Death {
    /// Its Lease stops, and it passes for Ready until the node controller notices.
    Silent,
    /// Its kubelet goes on renewing the Lease, and reports that it is not Ready.
    NotReady,
}

/// How often each rule has been applied, by its position, Plan and node.
pub(super) type Turns = HashMap<(usize, Text, Text), u32>;

impl World {
    /// What a container does that is about to start in this Job.
    pub(super) fn behaviour(&mut self, job_uid: &Text, prepare: bool) -> Behaviour {
        let job = &self.jobs[job_uid];
        if job.has_rebooted {
            return Behaviour { takes: Some(5 * SECOND), ..Behaviour::default() };
        }
        // The default duration is shortened to fit the Job's deadline, so that it never causes a failure.
        let usual = if prepare { 10 * SECOND } else { MINUTE };
        let usual = self.settings.deadline(&job.spec).map_or(usual, |it| usual.min(it.as_millis() as Millis / 3));
        let does = self.follow_rules(job_uid, prepare, |does| !does.is_about_image());
        Behaviour { takes: does.takes.or(Some(usual)), ..does }
    }

    /// What becomes of pulling its image.
    pub(super) fn pull(&mut self, job_uid: &Text, prepare: bool) -> Behaviour {
        self.follow_rules(job_uid, prepare, Behaviour::is_about_image)
    }

    fn follow_rules(&mut self, job_uid: &Text, prepare: bool, is_wanted: impl Fn(&Behaviour) -> bool) -> Behaviour {
        let (facts, mut all) = (&self.jobs[job_uid].facts, Behaviour::default());
        let allows = |wanted: &Option<Text>, actual: &Text| wanted.as_ref().is_none_or(|wanted| wanted == actual);
        for (at, rule) in self.rules.iter().enumerate().filter(|(_, rule)| is_wanted(&rule.does)) {
            let fits = allows(&rule.plan, &facts.plan) && allows(&rule.node, &facts.node);
            if !(fits && allows(&rule.version, &facts.version) && rule.prepare == prepare) {
                continue;
            }
            if let Some(times) = rule.times {
                let turns = self.turns.entry((at, facts.plan.clone(), facts.node.clone())).or_default();
                if *turns == times {
                    continue;
                }
                *turns += 1;
            }
            let does = rule.does.clone();
            all = Behaviour {
                takes: does.takes.or(all.takes),
                fails: does.fails.or(all.fails),
                reboots: does.reboots.or(all.reboots),
                reboot_delay: does.reboot_delay.or(all.reboot_delay),
                kills: does.kills.or(all.kills),
                image_missing: does.image_missing || all.image_missing,
                lacks_shell: does.lacks_shell || all.lacks_shell,
                lingers: does.lingers.or(all.lingers),
            };
        }
        all
    }
}

impl Behaviour {
    fn is_about_image(&self) -> bool {
        self.image_missing || self.lacks_shell
    }
}
