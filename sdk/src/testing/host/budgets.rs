//! The world's disruption budgets.

use super::{pods, see};
use crate::host::types::Availability;
use crate::testing::TestBudget;
use crate::testing::cluster::ids;

pub fn state() -> Availability {
    super::reads::noting(see(|cluster| cluster.budgets.state("budgets")))
}

pub fn all() -> Vec<u32> {
    see(|cluster| ids(cluster.budgets.all("budgets"), |_| true))
}

pub fn of_pod(id: u64) -> Vec<u32> {
    pods::pod(id, |pod| see(|cluster| ids(cluster.budgets.all("budgets"), |budget| budget.selects(pod))))
}

pub fn namespace(id: u32) -> String {
    budget(id, |budget| budget.name.0.clone())
}

pub fn name(id: u32) -> String {
    budget(id, |budget| budget.name.1.clone())
}

pub fn disruptions_allowed(id: u32) -> u32 {
    budget(id, |budget| budget.current_healthy.saturating_sub(budget.desired_healthy))
}

pub fn current_healthy(id: u32) -> u32 {
    budget(id, |budget| budget.current_healthy)
}

pub fn desired_healthy(id: u32) -> u32 {
    budget(id, |budget| budget.desired_healthy)
}

fn budget<T>(id: u32, read: impl FnOnce(&TestBudget) -> T) -> T {
    see(|cluster| read(&cluster.budgets.all("budgets")[id as usize]))
}
