//! The pass on the simulator's cluster, with the real policies in the real sandbox.

mod cost;
mod full_ledger;
mod harness;
mod layers;
mod many_plans;
mod mishaps;
mod neighbours;
mod steps;
mod stored;

use usher::facts::Facts;
use usher::policy::Compiler;
use usher::simulate::MINUTE;

use crate::harness::{Harness, PassRecord};

/// Long enough for a node to renew its Lease after its Job, which `standard` waits for before the node is done.
const RELEASE_SECONDS: i64 = 30;

fn fleet(nodes: usize, policies: &[(&str, &str)]) -> Harness {
    Harness::new(nodes, policies, Compiler::InProcess)
}

/// For `Probe::edit_facts`.
fn hide_job_pods(facts: &mut Facts) {
    facts.jobs.retain_pods(|_| false);
}

impl Harness {
    fn run_until(&mut self, what: &str, is_reached: impl Fn(&Self) -> bool) {
        let limit = self.world().now + 5 * MINUTE;
        while !is_reached(self) {
            assert!(self.step(limit), "never reached: {what}");
        }
    }

    /// Causes one pass, and runs until that is committed.
    fn next_pass(&mut self) -> &PassRecord {
        self.world().edit_outside(|_| {});
        let before = self.commits;
        self.run_until("a pass", |fleet| fleet.commits > before);
        self.probe().passes.last().unwrap()
    }
}
