//! An `upgrade` that is reported as started is never killed or doubled by usher.

use usher::facts::JobPod;
use usher::simulate::world::{Actor, Happening, World};

use super::{Verdict, ensure};

const KILLED: &str = "a started upgrade is not killed";
const DOUBLED: &str = "a started upgrade is not doubled";

pub fn check(world: &World, happening: &Happening) -> Verdict {
    let upgrading = || world.pods.values().map(|pod| &pod.facts).filter(|pod| pod.upgrade_started && !pod.ended);
    match happening {
        Happening::PodDeleted { by: Actor::Usher(_), pod, upgrading } => {
            ensure!(!upgrading, KILLED, "pod {pod} was deleted")
        }
        Happening::JobDeleted(Actor::Usher(_), uid) | Happening::JobEnded(Actor::Usher(_), uid) => {
            ensure!(!upgrading().any(|pod| pod.job_uid == *uid && !pod.deleting), KILLED, "Job {uid} was ended");
        }
        Happening::JobExpiring(Actor::Usher(_), uid) => {
            ensure!(world.jobs[uid].facts.is_finished(), KILLED, "Job {uid} got a TTL before it had ended");
        }
        Happening::JobSignalled(Actor::Usher(_), uid) => {
            let job = &world.jobs[uid].facts;
            let is_twin = |pod: &JobPod| pod.plan == job.plan && pod.node == job.node && pod.job_uid != *uid;
            ensure!(job.deleting || !upgrading().any(is_twin), DOUBLED, "Job {uid} on {} was let start", job.node);
        }
        _ => {}
    }
    Ok(())
}
