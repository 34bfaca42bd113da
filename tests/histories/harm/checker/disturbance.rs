//! A node is cordoned or drained only for a pod that is ready to start, and `upgrade` starts only on a drained node.

use std::collections::{HashMap, HashSet};

use usher::facts::Text;
use usher::simulate::world::{Actor, Happening, Run, World};
use usher::simulate::{Millis, Sighting};

use crate::checker::{Verdict, ensure};

#[derive(Default)]
pub struct Disturbance {
    /// By node, the pods that have their place and their image there, and wait.
    waiting: HashMap<Text, HashSet<Text>>,
    /// By node, when such a pod last stopped waiting.
    last_left: HashMap<Text, Millis>,
    /// By node, when a person last uncordoned it or created it again.
    opened: HashMap<Text, Millis>,
    /// By Job that has yet to run, the time up to which its controller had heard everything when it let it start.
    let_go: HashMap<Text, Millis>,
}

impl Disturbance {
    pub fn judge(&mut self, world: &World, happening: &Happening, sighting: impl Fn(u64) -> Sighting) -> Verdict {
        match happening {
            Happening::PodHeld { pod, node, is_held: true } => {
                self.waiting.entry(node.clone()).or_default().insert(pod.clone());
            }
            Happening::PodHeld { pod, node, is_held: false } => {
                self.waiting.entry(node.clone()).or_default().remove(pod);
                self.last_left.insert(node.clone(), world.now);
            }
            Happening::NodeAdded(node) => _ = self.opened.insert(node.clone(), world.now),
            Happening::Node { by, before, after } => match (by, before.unschedulable, after.unschedulable) {
                (Actor::Usher(pass), false, true) => {
                    return self.check_purpose(&after.name, "cordoned", sighting(*pass));
                }
                (Actor::Person, true, false) => _ = self.opened.insert(after.name.clone(), world.now),
                _ => {}
            },
            Happening::Evicted { by: Actor::Usher(pass), node, .. } => {
                return self.check_purpose(node, "drained", sighting(*pass));
            }
            Happening::JobSignalled(Actor::Usher(pass), job) => {
                self.let_go.insert(job.clone(), sighting(*pass).heard_until);
            }
            &Happening::Started(run) => return self.check_drained(world, &world.runs[run]),
            _ => {}
        }
        Ok(())
    }

    fn check_purpose(&self, node: &Text, what: &str, seen: Sighting) -> Verdict {
        let has_pod = self.waiting.get(node).is_some_and(|pods| !pods.is_empty());
        let had_pod = self.last_left.get(node).is_some_and(|left| *left >= seen.heard_until);
        ensure!(has_pod || had_pod, "disturbed in vain", "{node} was {what} with no pod ready to start there");
        Ok(())
    }

    /// Only the Job's first `upgrade` counts: after that, the node is half upgraded whatever else happens.
    fn check_drained(&mut self, world: &World, run: &Run) -> Verdict {
        let Some(heard_until) = run.is_the_work.then(|| self.let_go.remove(&run.job)).flatten() else { return Ok(()) };
        let (spec, Some(node)) = (&world.jobs[&run.job].spec, world.nodes.get(&run.node)) else { return Ok(()) };
        let node = &node.object;
        if self.opened.get(&run.node).is_some_and(|opened| *opened >= heard_until) {
            return Ok(());
        }
        ensure!(node.unschedulable || !spec.cordons(), "upgraded undrained", "{run:?} started with no cordon");
        let pods = world.pods_on(&run.node);
        let left = pods.iter().find(|pod| pod.owner.as_ref().is_none_or(|owner| &*owner.kind != "DaemonSet"));
        ensure!(left.is_none() || spec.drain.is_none(), "upgraded undrained", "{run:?} started beside {left:?}");
        Ok(())
    }
}
