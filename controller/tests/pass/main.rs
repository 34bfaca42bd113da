//! The pass on generated facts, with the real policies in the real sandbox.

mod cost;
mod fleet;
mod full_ledger;
mod layers;
mod many_plans;
mod mishaps;
mod neighbours;
mod stored;

use usher::policy::Compiler;

use crate::fleet::Fleet;

fn fleet(nodes: usize, policies: &[(&str, &str)]) -> Fleet {
    Fleet::new(nodes, policies, Compiler::InProcess)
}
