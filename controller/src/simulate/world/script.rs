//! What the pretend containers do.

use std::collections::HashMap;

use super::World;
use crate::facts::{Step, Text};
use crate::simulate::agenda::{MINUTE, Millis, SECOND};

/// Which containers it is about, and what they do.
#[derive(Clone, Debug, Default)]
pub struct Rule {
    pub plan: Option<Text>,
    pub node: Option<Text>,
    pub version: Option<Text>,
    pub step: Step,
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
    /// A probe's answer. By default the node needs the work.
    pub needed: Option<bool>,
    /// How long it goes on once it is told to stop.
    pub lingers: Option<Millis>,
}

/// What a Plan's slots have taken in a real cluster besides their containers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// From a pod's scheduling to its hold, which is mostly the pulling of its image.
    pub pod_start: Millis,
    /// From the first eviction until the last pod is gone.
    pub drain: Option<Millis>,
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
    pub(super) fn behaviour(&mut self, job_uid: &Text, step: Step) -> Behaviour {
        let job = &self.jobs[job_uid];
        if job.has_rebooted {
            return Behaviour { takes: Some(5 * SECOND), ..Behaviour::default() };
        }
        // The default duration is shortened to fit the Job's deadline, so that it never causes a failure.
        let usual = match step {
            Step::Upgrade => MINUTE,
            Step::Probe | Step::Reboot => 2 * SECOND,
            Step::Prepare | Step::Before | Step::After => 10 * SECOND,
        };
        let usual = self.settings.deadline(&job.spec).map_or(usual, |it| usual.min(it.as_millis() as Millis / 3));
        let does = self.follow_rules(job_uid, step, |does| !does.is_about_image());
        let mut does = Behaviour { takes: does.takes.or(Some(usual)), ..does };
        if step == Step::Reboot {
            (does.reboots, does.reboot_delay) = (does.reboots.or(Some(2 * MINUTE)), does.reboot_delay.or(Some(SECOND)));
        }
        if let Some(probe) = self.jobs[job_uid].spec.probe.as_ref().filter(|_| does.needed == Some(false)) {
            does.fails =
                does.fails.or((1..=255).find(|code| probe.means_not_needed(*code)).map(|code| (code, "".into())));
        }
        does
    }

    /// What becomes of pulling its image.
    pub(super) fn pull(&mut self, job_uid: &Text, step: Step) -> Behaviour {
        self.follow_rules(job_uid, step, Behaviour::is_about_image)
    }

    fn follow_rules(&mut self, job_uid: &Text, step: Step, is_wanted: impl Fn(&Behaviour) -> bool) -> Behaviour {
        let (facts, mut all) = (&self.jobs[job_uid].facts, Behaviour::default());
        let allows = |wanted: &Option<Text>, actual: &Text| wanted.as_ref().is_none_or(|wanted| wanted == actual);
        for (at, rule) in self.rules.iter().enumerate().filter(|(_, rule)| is_wanted(&rule.does)) {
            let fits = allows(&rule.plan, &facts.plan) && allows(&rule.node, &facts.node);
            if !(fits && allows(&rule.version, &facts.version) && rule.step == step) {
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
                needed: does.needed.or(all.needed),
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
