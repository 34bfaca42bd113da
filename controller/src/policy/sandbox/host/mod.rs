//! The functions that a guest imports: glue over the view that checks each id and charges fuel for the host's work.

mod clock;
mod grants;
mod nodes;
mod plans;
mod pods;
mod reads;
mod say;
mod slots;
mod starts;
mod weight;

use std::collections::BTreeMap;
use std::sync::Arc;

use wasmtime::component::{ComponentNamedList, Lift, Linker, LinkerInstance, Lower};
use wasmtime::{Engine, Result, StoreContextMut, Trap};

pub(in crate::policy) use grants::Grants;
pub(in crate::policy) use say::LogBudget;

use super::interface;
use super::stop::{Limiter, stop};
use crate::facts::{NodeFacts, NodeId, Text};
use crate::rollout::{PlanId, Slot, SlotId, View};
use weight::Weight;

const FUEL_PER_HOST_CALL: u64 = 500;

/// The policy that an instance runs as.
pub(in crate::policy) struct Identity {
    pub name: Text,
    /// Its index among the view's policies.
    pub position: usize,
    pub grants: Arc<Grants>,
}

pub(super) struct Host {
    pub identity: Identity,
    pub view: Arc<View>,
    pub said: say::Said,
    pub log: LogBudget,
    pub panic: Option<String>,
    pub limiter: Limiter,
    /// Fuel for the work of the import under way, beyond moving its arguments and its result.
    owed: u64,
}

pub(super) fn linker(engine: &Engine) -> Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    clock::define(&mut Imports(linker.instance(&interface("clock"))?))?;
    plans::define(&mut Imports(linker.instance(&interface("plans"))?))?;
    nodes::define(&mut Imports(linker.instance(&interface("nodes"))?))?;
    slots::define(&mut Imports(linker.instance(&interface("slots"))?))?;
    reads::define(&mut Imports(linker.instance(&interface("reads"))?))?;
    reads::define_urls(&mut Imports(linker.instance(&interface("urls"))?))?;
    starts::define(&mut Imports(linker.instance(&interface("starts"))?))?;
    nodes::define_machines(&mut Imports(linker.instance(&interface("machines"))?))?;
    pods::define(&mut Imports(linker.instance(&interface("pods"))?))?;
    pods::define_budgets(&mut Imports(linker.instance(&interface("budgets"))?))?;
    say::define(&mut Imports(linker.instance(&interface("say"))?))?;
    Ok(linker)
}

impl Host {
    pub fn new(identity: Identity, log: LogBudget, view: Arc<View>) -> Self {
        Self { identity, view, said: say::Said::default(), log, panic: None, limiter: Limiter, owed: 0 }
    }

    fn plan_id(&self, id: u32) -> Result<PlanId> {
        Some(PlanId(id)).filter(|&plan| self.view.has_plan(plan)).ok_or_else(|| bad_id("Plan"))
    }

    fn node_id(&self, id: u32) -> Result<NodeId> {
        Some(NodeId(id)).filter(|&node| self.view.has_node(node)).ok_or_else(|| bad_id("node"))
    }

    fn slot_id(&self, id: u32) -> Result<SlotId> {
        Some(SlotId(id)).filter(|&slot| self.view.has_slot(slot)).ok_or_else(|| bad_id("slot"))
    }

    fn node(&self, id: u32) -> Result<&NodeFacts> {
        Ok(self.view.node(self.node_id(id)?))
    }

    fn slot(&self, id: u32) -> Result<&Slot> {
        Ok(self.view.slot(self.slot_id(id)?))
    }

    fn selects(&self, plan: PlanId) -> bool {
        self.view.plan(plan).policies.contains(&self.identity.position)
    }

    fn own_note(&self, notes: &BTreeMap<Text, Text>) -> Option<Text> {
        notes.get(&self.view.policies.get(self.identity.position)?.note_key()).cloned()
    }

    fn charge_per_node(&mut self, fuel: u64) {
        self.owed += fuel * self.view.facts.nodes.stamps().len() as u64;
    }

    fn charge_per_slot(&mut self) {
        self.owed += 20 * self.view.ledger.slots.len() as u64;
    }
}

fn bad_id(kind: &str) -> wasmtime::Error {
    stop(format!("used a {kind} id that usher did not give it"))
}

/// Defines the imports of one interface. They are function pointers, so those of one type share compiled code.
struct Imports<'a>(LinkerInstance<'a, Host>);

impl Imports<'_> {
    fn get<P, R>(&mut self, name: &str, body: fn(&mut Host, P) -> Result<R>) -> Result<()>
    where
        P: ComponentNamedList + Lift + Weight + 'static,
        R: Lower + Weight + 'static,
    {
        self.0.func_wrap(name, move |store, arguments| Ok((paid(store, arguments, body)?,)))
    }

    fn tell<P>(&mut self, name: &str, body: fn(&mut Host, P) -> Result<()>) -> Result<()>
    where
        P: ComponentNamedList + Lift + Weight + 'static,
    {
        self.0.func_wrap(name, move |store, arguments| paid(store, arguments, body))
    }
}

/// Charges fuel for a call to the host. wasmtime counts only the guest's instructions, so it would be nearly free.
fn paid<P: Weight, R: Weight>(
    mut store: StoreContextMut<'_, Host>,
    arguments: P,
    body: fn(&mut Host, P) -> Result<R>,
) -> Result<R> {
    let moved_in = arguments.weight();
    let result = body(store.data_mut(), arguments)?;
    let cost = FUEL_PER_HOST_CALL + moved_in + result.weight() + std::mem::take(&mut store.data_mut().owed);
    let left = store.get_fuel()?.checked_sub(cost);
    store.set_fuel(left.unwrap_or(0))?;
    left.map(|_| result).ok_or_else(|| Trap::OutOfFuel.into())
}
