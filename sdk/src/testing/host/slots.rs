//! The world's slots.

use super::see;
use crate::host::types::{self, Availability, FailureStage};
use crate::testing::plan::hash_of;
use crate::testing::slot::TestWorkload;
use crate::{Failure, Phase, Stage};

fn failure(slot: u32) -> Option<Failure> {
    see(|cluster| cluster.slot(slot).failure.clone())
}

fn workload<T>(slot: u32, position: u32, read: impl FnOnce(&TestWorkload) -> T) -> T {
    see(|cluster| read(&cluster.slot(slot).workloads[position as usize]))
}

pub fn all() -> Vec<u32> {
    see(|cluster| cluster.slot_ids(|_| true))
}

pub fn readmitted() -> Option<u32> {
    see(|cluster| cluster.hidden)
}

pub fn plan(slot: u32) -> u32 {
    see(|cluster| cluster.slot(slot).plan)
}

pub fn node(slot: u32) -> u32 {
    see(|cluster| cluster.slot(slot).node)
}

pub fn version(slot: u32) -> String {
    see(|cluster| cluster.slot(slot).version.clone())
}

pub fn hash(slot: u32) -> String {
    hash_of(&version(slot))
}

pub fn is_current(slot: u32) -> bool {
    see(|cluster| cluster.plan(plan(slot)).current.version == version(slot))
}

pub fn phase_of(slot: u32) -> types::Phase {
    match see(|cluster| cluster.slot(slot).phase) {
        Phase::Admitted => types::Phase::Admitted,
        Phase::Preparing => types::Phase::Preparing,
        Phase::Draining => types::Phase::Draining,
        Phase::Upgrading => types::Phase::Upgrading,
        Phase::Settling => types::Phase::Settling,
        Phase::Failed => types::Phase::Failed,
        Phase::Withdrawing => types::Phase::Withdrawing,
    }
}

pub fn since(slot: u32) -> i64 {
    see(|cluster| cluster.slot(slot).since)
}

pub fn admitted(slot: u32) -> i64 {
    see(|cluster| cluster.slot(slot).admitted)
}

pub fn running_step(slot: u32) -> Option<String> {
    see(|cluster| Some(cluster.slot(slot)).filter(|slot| slot.failure.is_none())?.running_step.clone())
}

pub fn attempt(slot: u32) -> u32 {
    see(|cluster| cluster.slot(slot).attempt)
}

pub fn upgrade_started(slot: u32) -> bool {
    see(|cluster| cluster.slot(slot).upgrade_started)
}

pub fn boot_id_changed(slot: u32) -> bool {
    see(|cluster| cluster.node(node(slot)).boots != cluster.slot(slot).boots)
}

pub fn note(slot: u32) -> Option<String> {
    see(|cluster| cluster.slot(slot).note.clone())
}

pub fn failed_stage(slot: u32) -> Option<FailureStage> {
    Some(match failure(slot)?.stage {
        Stage::Prepare => FailureStage::Prepare,
        Stage::Drain => FailureStage::Drain,
        Stage::Upgrade => FailureStage::Upgrade,
        Stage::Release => FailureStage::Release,
    })
}

pub fn failure_message(slot: u32) -> Option<String> {
    Some(failure(slot)?.message)
}

pub fn failure_exit_code(slot: u32) -> Option<i32> {
    failure(slot)?.exit_code
}

pub fn failed_by(slot: u32) -> Option<String> {
    failure(slot)?.policy
}

pub fn failed_with_reboot(slot: u32) -> bool {
    failure(slot).is_some_and(|failure| failure.rebooted)
}

pub fn workloads(slot: u32) -> Availability {
    assert!(
        see(|cluster| cluster.sees_workloads),
        "workloads are not granted; return Grant::workloads() from Policy::reads"
    );
    see(|cluster| cluster.slot(slot).workloads_state.clone())
}

pub fn workload_names(slot: u32) -> Vec<String> {
    see(|cluster| cluster.slot(slot).workloads.iter().map(|workload| workload.name.clone()).collect())
}

pub fn workload_ready_before(slot: u32, position: u32) -> u32 {
    workload(slot, position, |workload| workload.before)
}

pub fn workload_ready(slot: u32, position: u32) -> u32 {
    workload(slot, position, |workload| workload.history.last().map_or(0, |(ready, _)| *ready))
}

pub fn workload_desired(slot: u32, position: u32) -> u32 {
    workload(slot, position, |workload| workload.desired)
}

pub fn workload_ready_since(slot: u32, position: u32, at_least: u32) -> Option<i64> {
    workload(slot, position, |workload| {
        workload.history.iter().rev().take_while(|(ready, _)| *ready >= at_least).map(|(_, since)| *since).last()
    })
}

pub fn content(slot: u32) -> String {
    see(|cluster| cluster.slot(slot).content.clone())
}

pub fn held_by(slot: u32) -> Vec<String> {
    see(|cluster| cluster.slot(slot).held_by.clone())
}
