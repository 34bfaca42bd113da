//! The `slots` interface.

use wasmtime::Result;

use super::reads::not_granted;
use super::{Host, Imports, bad_id};
use crate::facts::{Baseline, Failure, FailureStage, WorkloadFacts};
use crate::policy::manifest::WORKLOADS;
use crate::policy::sandbox::wire::{self, Availability, millis};
use crate::rollout::{Phase, SlotId};

pub(super) fn define(imports: &mut Imports<'_>) -> Result<()> {
    define_life(imports)?;
    define_failure(imports)?;
    define_workloads(imports)
}

fn define_life(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("all", |host, (): ()| {
        host.charge_per_slot();
        Ok(Vec::from_iter(host.view.slots().map(|slot| slot.0)))
    })?;
    imports.get("readmitted", |host, (): ()| Ok(host.view.readmitted().map(|slot| slot.0)))?;
    imports.get("plan", |host, (slot,): (u32,)| Ok(host.view.plan_of(host.slot_id(slot)?).0))?;
    imports.get("node", |host, (slot,): (u32,)| {
        host.view.node_of(host.slot_id(slot)?).map(|node| node.0).ok_or_else(|| bad_id("slot"))
    })?;
    imports.get("version", |host, (slot,): (u32,)| Ok(host.slot(slot)?.target().version.clone()))?;
    imports.get("hash", |host, (slot,): (u32,)| Ok(host.slot(slot)?.target().hash.clone()))?;
    imports
        .get("content", |host, (slot,): (u32,)| Ok(host.slot(slot)?.target().content.clone().unwrap_or_default()))?;
    imports.get("held-by", |host, (slot,): (u32,)| {
        let holders = host.view.held_by(host.slot_id(slot)?).iter();
        Ok(Vec::from_iter(holders.filter(|name| **name != host.identity.name).cloned()))
    })?;
    imports.get("is-current", |host, (slot,): (u32,)| Ok(host.view.is_current(host.slot_id(slot)?)))?;
    imports.get("phase-of", |host, (slot,): (u32,)| {
        Ok(match host.view.phase_for_policies(host.slot_id(slot)?) {
            Phase::Admitted => wire::Phase::Admitted,
            Phase::Preparing => wire::Phase::Preparing,
            Phase::Draining => wire::Phase::Draining,
            Phase::Upgrading | Phase::Rebooting => wire::Phase::Upgrading,
            Phase::Settling => wire::Phase::Settling,
            Phase::Failed => wire::Phase::Failed,
            Phase::Withdrawing | Phase::Released => wire::Phase::Withdrawing,
        })
    })?;
    imports.get("running-step", |host, (slot,): (u32,)| {
        Ok(host.view.step_of(host.slot_id(slot)?).map(|step| step.name().to_owned()))
    })?;
    imports.get("since", |host, (slot,): (u32,)| Ok(millis(host.slot(slot)?.since())))?;
    imports.get("admitted", |host, (slot,): (u32,)| Ok(millis(host.slot(slot)?.attempt().admitted)))?;
    imports.get("attempt", |host, (slot,): (u32,)| Ok(host.slot(slot)?.attempt().number))?;
    imports.get("upgrade-started", |host, (slot,): (u32,)| {
        let touched = host.slot(slot)?.failure().is_some_and(Failure::has_touched_node);
        Ok(touched || host.view.may_have_started(host.slot_id(slot)?))
    })?;
    imports.get("boot-id-changed", |host, (slot,): (u32,)| Ok(host.view.boot_id_changed(host.slot_id(slot)?)))?;
    imports.get("note", |host, (slot,): (u32,)| Ok(host.own_note(host.slot(slot)?.notes())))
}

fn define_failure(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("failed-stage", |host, of| {
        Ok(failure(host, of)?.map(|failure| match failure.stage {
            FailureStage::Prepare | FailureStage::Probe | FailureStage::Before => wire::FailureStage::Prepare,
            FailureStage::Drain => wire::FailureStage::Drain,
            FailureStage::Upgrade | FailureStage::Reboot => wire::FailureStage::Upgrade,
            FailureStage::After | FailureStage::Release => wire::FailureStage::Release,
        }))
    })?;
    imports.get("failure-message", |host, of| Ok(failure(host, of)?.map(|failure| failure.message.clone())))?;
    imports.get("failure-exit-code", |host, of| Ok(failure(host, of)?.and_then(|failure| failure.exit_code)))?;
    imports.get("failed-by", |host, of| Ok(failure(host, of)?.and_then(|failure| failure.by.clone())))?;
    imports.get("failed-with-reboot", |host, of| Ok(failure(host, of)?.is_some_and(|failure| failure.rebooted)))
}

fn define_workloads(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("workloads", |host, (slot,): (u32,)| {
        let slot = granted(host, slot)?;
        let count = host.view.baselines(slot).len();
        host.owed += 200 * count as u64;
        let mut each = (0..count).filter_map(|at| host.view.workload(slot, at));
        Ok(Availability::from(each.try_for_each(|workload| workload.map(drop))))
    })?;
    imports.get("workload-names", |host, (slot,): (u32,)| {
        let baselines = host.view.baselines(granted(host, slot)?);
        Ok(Vec::from_iter(baselines.iter().map(|baseline| baseline.workload.to_string())))
    })?;
    imports.get("workload-ready-before", |host, of| Ok(workload(host, of)?.0.ready))?;
    imports.get("workload-ready", |host, of| Ok(workload(host, of)?.1.map_or(0, WorkloadFacts::ready)))?;
    // An unknown workload must not report zero desired pods, or a policy would take it for deleted and not wait.
    imports.get("workload-desired", |host, of| {
        workload(host, of).map(|(before, now)| now.map_or(before.ready, |now| now.desired))
    })?;
    imports.get("workload-ready-since", |host, (slot, at, at_least): (u32, u32, u32)| {
        Ok(workload(host, (slot, at))?.1.and_then(|now| now.ready_since(at_least)).map(millis))
    })
}

fn failure(host: &Host, (slot,): (u32,)) -> Result<Option<&Failure>> {
    Ok(host.slot(slot)?.failure())
}

fn granted(host: &Host, slot: u32) -> Result<SlotId> {
    if host.identity.grants.workloads { host.slot_id(slot) } else { Err(not_granted(WORKLOADS)) }
}

/// A workload's baseline from before the disruption, and its present state if that is known.
fn workload(host: &Host, (slot, at): (u32, u32)) -> Result<(&Baseline, Option<&WorkloadFacts>)> {
    let slot = granted(host, slot)?;
    let before = host.view.baselines(slot).get(at as usize).ok_or_else(|| bad_id("workload"))?;
    Ok((before, host.view.workload(slot, at as usize).and_then(Result::ok)))
}
