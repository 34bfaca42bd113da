//! A Job's pod: the scheduler binds it, and the kubelet walks it through its containers and reports on them.

use super::{Actor, Behaviour, Happening, Notice, Run, RunResult, World, jobs, nodes};
use crate::facts::{Exit, Hold, JobPod, Signal, Step, Text};
use crate::job::{self, Obstacle};
use crate::plan::{RunsOn, names};
use crate::simulate::agenda::Millis;
use crate::simulate::invent::kubelet_version_of;

pub struct Pod {
    /// The pod as the API server has it, which lags behind the kubelet.
    pub facts: JobPod,
    /// The status that the kubelet has yet to report, or last did.
    status: JobPod,
    stage: Stage,
    was_held: bool,
    /// Its first container is not created before this.
    starts_at: Millis,
    /// The boot that its reboot is to end.
    pub(super) boot_id: Option<Text>,
    pub(super) succeeded: bool,
    /// The Job controller has counted it, and so lets it be deleted.
    pub(super) counted: bool,
}

enum Stage {
    Unbound,
    /// Waiting to start the container at this index.
    Waiting(usize),
    Pulling,
    /// The container at this index awaits its signal.
    Held(usize),
    Running {
        container: usize,
        run: usize,
        does: Behaviour,
    },
    Over,
}

pub(super) enum PodEvent {
    /// Something that it may have been waiting for has changed.
    Nudge,
    /// The container exits. This and `Kill` carry an index into `World::runs`.
    Exit(usize),
    Kill(usize),
    Report,
}

impl World {
    pub fn delete_pod(&mut self, by: Actor, uid: &Text) {
        let Some(pod) = self.pods.get_mut(uid).filter(|pod| !pod.facts.deleting) else { return };
        let upgrading = pod.facts.upgrade_started && !pod.facts.ended;
        self.happenings.push(Happening::PodDeleted { by, pod: uid.clone(), upgrading });
        pod.facts.deleting = true;
        if matches!(pod.stage, Stage::Unbound) {
            (pod.stage, pod.facts.ended, pod.status.ended) = (Stage::Over, true, true);
        }
        self.pod_changed(uid);
        self.pod_soon(uid, PodEvent::Nudge);
        self.collect_pod(uid);
    }

    /// Has a pod's running container exit now. `fails` is its exit code and last words. Gives whether one was running.
    pub fn exit_container(&mut self, uid: &Text, fails: Option<(i32, Text)>) -> bool {
        let Some(&Stage::Running { run, .. }) = self.pods.get(uid).map(|pod| &pod.stage) else { return false };
        self.exit(uid, run, Behaviour { fails, ..Behaviour::default() });
        true
    }

    pub(super) fn signal_pod(&mut self, by: Actor, uid: &Text, is_given: bool) {
        let Some(pod) = self.pods.get_mut(uid) else { return };
        let taken_back = if pod.facts.hold == Some(Hold::Mount) { Signal::None } else { Signal::TakenBack };
        pod.facts.signal = if is_given { Signal::Given } else { taken_back };
        let is_first = is_given && self.jobs.get(&pod.facts.job_uid).is_some_and(|job| !job.has_run);
        self.happenings.extend(is_first.then(|| Happening::JobSignalled(by, pod.facts.job_uid.clone())));
        self.pod_changed(uid);
        self.pod_soon(uid, PodEvent::Nudge);
    }

    pub(super) fn add_pod(&mut self, facts: JobPod) {
        let uid = facts.uid.clone();
        let Some(job) = self.jobs.get_mut(&facts.job_uid) else { return };
        job.pods.push(uid.clone());
        self.pods_for.entry(place_of(&facts).clone()).or_default().push(uid.clone());
        let is_the_work = job.step() == if job.spec.upgrade.is_some() { Step::Upgrade } else { Step::Reboot };
        let pace = self.paces.get(&facts.plan).filter(|_| is_the_work && !facts.is_held);
        let starts_at = self.now + pace.map_or(0, |pace| pace.pod_start);
        let stage = match (facts.ended, facts.upgrade_started) {
            (true, _) => Stage::Over,
            (false, true) => Stage::Held(job.containers().len() - 1),
            (false, false) => Stage::Unbound,
        };
        self.pods.insert(
            uid.clone(),
            Pod {
                status: facts.clone(),
                stage,
                was_held: false,
                starts_at,
                boot_id: None,
                succeeded: false,
                counted: facts.ended,
                facts,
            },
        );
        self.pod_changed(&uid);
        self.pod_soon(&uid, PodEvent::Nudge);
    }

    /// Removes a deleted pod once nothing keeps it.
    pub(super) fn collect_pod(&mut self, uid: &Text) {
        if !self.pods.get(uid).is_some_and(|pod| pod.facts.deleting && pod.facts.ended && pod.counted) {
            return;
        }
        let Some(Pod { facts, .. }) = self.pods.remove(uid) else { return };
        let lists =
            [self.jobs.get_mut(&facts.job_uid).map(|job| &mut job.pods), self.pods_for.get_mut(place_of(&facts))];
        lists.into_iter().flatten().for_each(|pods| pods.retain(|pod| pod != uid));
        self.soon(super::WorldEvent::Job(facts.job_uid.clone(), jobs::JobEvent::Sync));
        self.notices.push(Notice::JobPodGone(Box::new(facts)));
    }

    pub(super) fn nudge_pods(&mut self, node: &str) {
        for uid in self.pods_meant_for(node) {
            if !self.pods[&uid].facts.ended {
                self.pod_soon(&uid, PodEvent::Nudge);
            }
        }
    }

    /// The node has gone down, and its containers with it. Nothing reports that until it is back.
    pub(super) fn stop_containers(&mut self, node: &str, result: RunResult) {
        for uid in self.pods_meant_for(node) {
            self.end_container(&uid, result, 255, "".into());
            let pod = &self.pods[&uid];
            if matches!(pod.stage, Stage::Held(_)) && pod.facts.hold == Some(Hold::Shell) {
                self.end_wait(&uid, Some(255));
            }
        }
    }

    /// What the garbage collector does to the pods of a deleted node, and the taint manager to those of a dead one.
    pub(super) fn abandon_pods(&mut self, node: &str, node_is_gone: bool) {
        for uid in self.pods_meant_for(node) {
            let Some(pod) = self.pods.get_mut(&uid).filter(|pod| !matches!(pod.stage, Stage::Unbound)) else {
                continue;
            };
            if node_is_gone {
                pod.succeeded &= pod.facts.ended;
                (pod.stage, pod.facts.ended) = (Stage::Over, true);
                pod.status = pod.facts.clone();
                self.pod_changed(&uid);
                self.delete_pod(Actor::Kubernetes, &uid);
                self.collect_pod(&uid);
            } else if !pod.facts.ended {
                self.delete_pod(Actor::Kubernetes, &uid);
            }
        }
    }

    pub(super) fn on_pod(&mut self, uid: &Text, event: PodEvent) {
        let Some(pod) = self.pods.get(uid) else { return };
        let node_is_up = self.nodes.get(place_of(&pod.facts)).is_some_and(|node| node.is_up);
        match (event, &pod.stage) {
            (PodEvent::Nudge, Stage::Unbound) => self.schedule_pod(uid),
            (PodEvent::Nudge | PodEvent::Report, _) if !node_is_up => {}
            (PodEvent::Nudge, Stage::Running { run, does, .. }) if pod.facts.deleting => {
                self.after(does.lingers.unwrap_or(0), super::WorldEvent::Pod(uid.clone(), PodEvent::Kill(*run)));
            }
            (PodEvent::Nudge, Stage::Waiting(_) | Stage::Pulling | Stage::Held(_)) if pod.facts.deleting => {
                self.end_wait(uid, None);
            }
            (PodEvent::Nudge, Stage::Waiting(_)) if self.now < pod.starts_at => {
                self.agenda.add(pod.starts_at, super::WorldEvent::Pod(uid.clone(), PodEvent::Nudge));
            }
            (PodEvent::Nudge, &Stage::Waiting(container)) => self.create_container(uid, container),
            (PodEvent::Nudge, &Stage::Held(container))
                if pod.facts.upgrade_started || pod.facts.signal == Signal::Given =>
            {
                self.start_container(uid, container);
            }
            (PodEvent::Nudge, Stage::Held(_)) if pod.facts.signal == Signal::TakenBack => self.end_wait(uid, None),
            (PodEvent::Nudge | PodEvent::Report, _) => self.report(uid),
            (PodEvent::Exit(due), Stage::Running { run, does, .. }) if due == *run => self.exit(uid, due, does.clone()),
            (PodEvent::Kill(due), Stage::Running { run, .. }) if due == *run => {
                self.end_container(uid, RunResult::Killed, 137, "".into());
            }
            (PodEvent::Exit(_) | PodEvent::Kill(_), _) => {}
        }
    }

    fn schedule_pod(&mut self, uid: &Text) {
        let facts = &self.pods[uid].facts;
        let job = &self.jobs[&facts.job_uid];
        let (spec, is_on_node) = (&job.spec, job.spec.runs_on(job.step().name()) == RunsOn::Node);
        let mut others = self.nodes.iter().take_while(|_| !is_on_node).filter(|(name, _)| **name != facts.node);
        let elsewhere = others.find(|(_, node)| node.object.is_ready() && !node.object.unschedulable);
        let host = elsewhere.map_or(&facts.node, |(name, _)| name).clone();
        let is_rival = |other: &Text| {
            let other = &self.pods[other];
            let both_exclusive = spec.exclusive && self.jobs[&other.facts.job_uid].spec.exclusive;
            let is_bound = !matches!(other.stage, Stage::Unbound) && !other.facts.ended;
            is_bound
                && is_on_node
                && other.facts.node == facts.node
                && (other.facts.plan == facts.plan || both_exclusive)
        };
        let barred = match self.nodes.get(&facts.node) {
            _ if host != facts.node => None,
            None => Some("its node does not exist"),
            Some(node) if job::obstacle(spec, &node.object, |_| true).is_some() => {
                Some("its node has an untolerated taint")
            }
            Some(_) if self.pods_for[&facts.node].iter().any(is_rival) => Some("another pod is in its way"),
            Some(_) if self.keeping_job_out(&facts.node, spec).is_some() => Some("Too many pods"),
            Some(_) => None,
        };
        let trouble = barred.map(|why| format!("Unschedulable: {why}").into());
        if let Some(pod) = self.pods.get_mut(uid).filter(|pod| trouble.is_none() || pod.facts.trouble != trouble) {
            (pod.facts.trouble, pod.status.trouble) = (trouble.clone(), trouble);
            if barred.is_none() {
                self.pods_for.entry(pod.facts.node.clone()).or_default().retain(|other| other != uid);
                self.pods_for.entry(host.clone()).or_default().push(uid.clone());
                (pod.stage, pod.facts.host, pod.status.host) = (Stage::Waiting(0), host.clone(), host);
                self.pod_soon(uid, PodEvent::Nudge);
            }
            self.pod_changed(uid);
        }
    }

    /// Brings a container as far as its start, or its hold.
    fn create_container(&mut self, uid: &Text, container: usize) {
        let JobPod { job_uid, hold, .. } = self.pods[uid].facts.clone();
        let job = &self.jobs[&job_uid];
        let bare_node = Default::default();
        if let Some(Obstacle::Secret { name, .. }) =
            job::obstacle(&job.spec, &bare_node, |name| self.secrets.contains_key(name))
        {
            let trouble = format!("CreateContainerConfigError: secret {name:?} not found").into();
            return self.set_stage(uid, Stage::Waiting(container), |status| status.trouble = Some(trouble));
        }
        let step = job.containers()[container];
        let (image, pulled) = (job.image(step), self.pull(&job_uid, step));
        match hold.filter(|_| step.disrupts()) {
            _ if pulled.image_missing => {
                let trouble = format!("ImagePullBackOff: cannot pull image {image:?}").into();
                self.set_stage(uid, Stage::Pulling, |status| status.trouble = Some(trouble));
            }
            Some(Hold::Shell) if pulled.lacks_shell => self.end_wait(uid, Some(127)),
            Some(_) => {
                self.set_stage(uid, Stage::Held(container), |status| {
                    (status.is_held, status.prepares, status.trouble) = (true, false, None);
                });
                // It may have had its signal before the simulation began.
                if self.pods[uid].facts.signal != Signal::None {
                    self.pod_soon(uid, PodEvent::Nudge);
                }
            }
            None => self.start_container(uid, container),
        }
    }

    /// Ends a pod that runs nothing of the Plan's. `code` is that of a `wait` container that has failed.
    fn end_wait(&mut self, uid: &Text, code: Option<i32>) {
        let exit = code.map(|code| Exit { container: names::WAIT_CONTAINER.into(), code, last_words: "".into() });
        self.set_stage(uid, Stage::Over, |status| {
            (status.ended, status.is_held, status.lacks_shell, status.exit) = (true, false, code == Some(127), exit);
        });
    }

    fn start_container(&mut self, uid: &Text, container: usize) {
        let JobPod { job_uid, plan, node, .. } = self.pods[uid].facts.clone();
        let job = &self.jobs[&job_uid];
        let step = job.containers()[container];
        let is_the_work = step == Step::Upgrade || (step == Step::Reboot && job.spec.upgrade.is_none());
        let (version, hash, image) = (job.facts.version.clone(), job.facts.hash.clone(), job.image(step));
        let mut does = self.behaviour(&job_uid, step);
        let has_booted = |expected: &Text| self.nodes.get(&node).is_none_or(|node| node.object.boot_id != *expected);
        does.reboots = does.reboots.filter(|_| !self.pods[uid].boot_id.as_ref().is_some_and(has_booted));
        self.jobs.entry(job_uid.clone()).and_modify(|job| job.has_run |= step.disrupts());
        let run = self.runs.len();
        self.runs.push(Run {
            plan,
            node,
            container: step.name(),
            is_the_work,
            version,
            hash,
            image,
            job: job_uid,
            start: self.now,
            end: None,
        });
        self.happenings.push(Happening::Started(run));
        self.after(does.takes.unwrap_or(0), super::WorldEvent::Pod(uid.clone(), PodEvent::Exit(run)));
        self.set_stage(uid, Stage::Running { container, run, does }, |status| {
            (status.trouble, status.is_held, status.has_run) = (None, false, true);
            status.upgrade_started |= step.disrupts();
        });
    }

    fn exit(&mut self, uid: &Text, run: usize, does: Behaviour) {
        let JobPod { job_uid, node, .. } = self.pods[uid].facts.clone();
        match (does.fails, does.reboots, does.reboot_delay) {
            (Some((code, last_words)), ..) => self.end_container(uid, RunResult::Failed, code, last_words),
            (None, Some(downtime), None) => {
                self.jobs.entry(job_uid).and_modify(|job| job.has_rebooted = true);
                self.reboot(&node, downtime);
                // From another node it sees the reboot through.
                self.end_container(uid, RunResult::Succeeded, 0, "".into());
            }
            (None, downtime, delay) => {
                self.end_container(uid, RunResult::Succeeded, 0, "".into());
                if let Some(((delay, death), uid)) =
                    does.kills.zip(self.nodes.get(&node).map(|it| it.object.uid.clone()))
                {
                    self.after(delay, super::WorldEvent::Node(node, nodes::NodeEvent::Die { uid, run, death }));
                } else if let Some((downtime, delay)) = downtime.zip(delay) {
                    self.after(delay, super::WorldEvent::Node(node, nodes::NodeEvent::Reboot(downtime)));
                }
            }
        }
    }

    fn end_container(&mut self, uid: &Text, result: RunResult, code: i32, last_words: Text) {
        let Some(pod) = self.pods.get_mut(uid) else { return };
        let Stage::Running { container, run, .. } = pod.stage else { return };
        self.runs[run].end = Some((self.now, result));
        self.happenings.push(Happening::Ended(run));
        let Run { container: name, node, version, .. } = self.runs[run].clone();
        pod.succeeded = result == RunResult::Succeeded;
        if pod.succeeded && container + 1 < self.jobs[&pod.facts.job_uid].containers().len() {
            (pod.stage, pod.succeeded) = (Stage::Waiting(container + 1), false);
            return self.pod_soon(uid, PodEvent::Nudge);
        }
        let exit = (!pod.succeeded).then(|| Exit { container: name.into(), code, last_words });
        if let Some(version) = kubelet_version_of(&version).filter(|_| exit.is_none() && name == "upgrade") {
            self.edit_node(Actor::Kubernetes, &node, |node| node.kubelet_version = version.into());
        }
        self.set_stage(uid, Stage::Over, |status| {
            (status.ended, status.succeeded, status.exit) = (true, exit.is_none(), exit);
        });
    }

    fn set_stage(&mut self, uid: &Text, stage: Stage, edit: impl FnOnce(&mut JobPod)) {
        let Some(pod) = self.pods.get_mut(uid) else { return };
        pod.stage = stage;
        edit(&mut pod.status);
        self.pod_soon(uid, PodEvent::Report);
    }

    fn report(&mut self, uid: &Text) {
        let Some(pod) = self.pods.get_mut(uid) else { return };
        let JobPod { resource_version, signal, deleting, .. } = pod.facts.clone();
        let reported = JobPod { resource_version, signal, deleting, ..pod.status.clone() };
        let ended = reported.ended;
        if reported != pod.facts {
            let node = place_of(&reported).clone();
            pod.facts = reported;
            self.pod_changed(uid);
            self.collect_pod(uid);
            if ended {
                self.nudge_pods(&node);
            }
        }
    }

    fn pod_changed(&mut self, uid: &Text) {
        let version = self.next_version();
        let Some(pod) = self.pods.get_mut(uid) else { return };
        pod.facts.resource_version = version;
        let is_held = pod.facts.awaits_signal();
        if std::mem::replace(&mut pod.was_held, is_held) != is_held {
            self.happenings.push(Happening::PodHeld { pod: uid.clone(), node: pod.facts.node.clone(), is_held });
        }
        self.notices.push(Notice::JobPod(Box::new(pod.facts.clone())));
        let job = pod.facts.job_uid.clone();
        self.soon(super::WorldEvent::Job(job, jobs::JobEvent::Sync));
    }

    fn pod_soon(&mut self, uid: &Text, event: PodEvent) {
        self.soon(super::WorldEvent::Pod(uid.clone(), event));
    }

    fn pods_meant_for(&self, node: &str) -> Vec<Text> {
        self.pods_for.get(node).cloned().unwrap_or_default()
    }
}

/// The node that it is on, or else the one that it is for.
fn place_of(pod: &JobPod) -> &Text {
    if pod.host.is_empty() { &pod.node } else { &pod.host }
}
