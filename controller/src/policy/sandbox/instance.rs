//! One instance of a module, for one pass. Each call gets its fuel and its deadline, and its reply is checked.

use std::sync::Arc;

use wasmtime::Store;
use wasmtime::component::{ComponentNamedList, Lift, Lower};

use super::host::Host;
use super::stop::{Budget, explain, stop};
use super::watchdog::TICKS_PER_CALL;
use super::wire::{self, Reply};
use super::{Identity, LogBudget, Module};
use crate::facts::NodeId;
use crate::policy::limits::{
    CALLS_OF_FUEL_PER_PASS, FUEL_PER_CALL, FUEL_PER_FACT, FUEL_PER_SUBJECT, MAX_TRANSFER_BYTES,
};
use crate::rollout::{Answer, FiringTimes, PlanId, Question, SlotId, SlotStep, Verdict, View};

pub(in crate::policy) struct Instance {
    module: Arc<Module>,
    store: Store<Host>,
    started: Option<wasmtime::component::Instance>,
    /// What a call gets before its subjects are counted.
    fuel_per_call: u64,
    fuel_per_pass: u64,
    fuel_used: u64,
}

impl Instance {
    /// Creates the store. No guest code runs yet.
    pub fn new(module: &Arc<Module>, identity: Identity, log: LogBudget, view: &View) -> Self {
        let granted = identity.grants.fuel(&identity.name, &view.facts);
        let own = view.facts.nodes.len() + view.plans.len() + view.ledger.slots.len();
        let fuel_per_call = FUEL_PER_CALL + FUEL_PER_FACT * own as u64 + granted;
        let fuel_per_pass = CALLS_OF_FUEL_PER_PASS * (fuel_per_call + FUEL_PER_SUBJECT * own as u64);

        let runtime = module.runtime;
        let mut store = Store::new(&runtime.engine, Host::new(identity, log, runtime.nothing.clone()));
        store.limiter(|host| &mut host.limiter);
        store.set_hostcall_fuel(MAX_TRANSFER_BYTES);
        Self { module: module.clone(), store, started: None, fuel_per_call, fuel_per_pass, fuel_used: 0 }
    }

    pub fn fuel_used(&self) -> u64 {
        self.fuel_used
    }

    pub fn log_budget(&self) -> LogBudget {
        self.store.data().log
    }

    pub fn start(&mut self, view: &Arc<View>) -> Result<(), String> {
        let started = self.limited(view, "its start", 0, |this| this.module.linked.instantiate(&mut this.store))?;
        self.started = Some(started);
        Ok(())
    }

    pub fn describe(&mut self, view: &Arc<View>) -> Result<String, String> {
        self.limited(view, "describe", 0, |this| this.call("describe", ()))
    }

    /// Has the module validate its config. Returns the reads that it needs, as JSON.
    pub fn check(&mut self, view: &Arc<View>, config: &str) -> Result<String, String> {
        let reply: Result<String, String> = self.limited(view, "check", 0, |this| this.call("check", (config,)))?;
        reply.map_err(bad_config)
    }

    pub fn configure(&mut self, view: &Arc<View>, config: &str) -> Result<(), String> {
        let name = self.store.data().identity.name.clone();
        let reply: Result<(), String> =
            self.limited(view, "configure", 0, |this| this.call("configure", (name, config)))?;
        reply.map_err(bad_config)
    }

    pub fn ask(&mut self, view: &Arc<View>, question: Question<'_>) -> Result<Answer, String> {
        let plans = |plans: &[PlanId]| Vec::from_iter(plans.iter().map(|plan| plan.0));
        let nodes = |nodes: &[NodeId]| Vec::from_iter(nodes.iter().map(|node| node.0));
        let slots = |slots: &[SlotId]| Vec::from_iter(slots.iter().map(|slot| slot.0));
        let subjects = question.subjects();
        self.limited(view, question.hook().name(), subjects, |this| {
            let answer = match question {
                Question::Firings(ids) => this.firings(plans(ids)),
                Question::Fire(ids) => this.verdicts::<wire::Fire>("fire", (plans(ids),)),
                Question::Supersede(ids) => this.verdicts::<wire::Supersede>("supersede", (plans(ids),)),
                Question::RankPlans(ids) => this.keys("rank-plans", (plans(ids),)),
                Question::RankNodes(plan, ids) => this.keys("rank-nodes", (plan.0, nodes(ids))),
                Question::AdmitPlans(ids) => this.verdicts::<wire::Admit>("admit-plans", (plans(ids),)),
                Question::AdmitNodes(plan, ids) => this.verdicts::<wire::Admit>("admit-nodes", (plan.0, nodes(ids))),
                Question::Need(plan, ids) => this.verdicts::<wire::Need>("need", (plan.0, nodes(ids))),
                Question::Proceed(ids, step) => {
                    let step = if step == SlotStep::Evict { wire::Step::Evict } else { wire::Step::Upgrade };
                    this.verdicts::<wire::Proceed>("proceed", (slots(ids), step))
                }
                Question::Release(ids) => this.verdicts::<wire::Release>("release", (slots(ids),)),
                Question::Recover(ids) => this.verdicts::<wire::Recover>("recover", (slots(ids),)),
                Question::Review(ids) => this.verdicts::<wire::Review>("review", (plans(ids),)),
            }?;
            let given = answer.verdicts.len() + answer.keys.len() + answer.firings.len();
            let no_opinion = given == 0 && matches!(question, Question::RankPlans(_) | Question::RankNodes(..));
            if given != subjects && !no_opinion {
                return Err(stop("gave malformed output: not one answer for each subject of the question"));
            }
            Ok(answer)
        })
    }

    fn firings(&mut self, plans: Vec<u32>) -> wasmtime::Result<Answer> {
        let replies: Vec<wire::Times> = self.call("firings", (plans,))?;
        let times = |it: wire::Times| FiringTimes { last: it.last.map(wire::time), next: it.next.map(wire::time) };
        Ok(Answer { firings: replies.into_iter().map(times).collect(), ..self.store.data_mut().said.take().0 })
    }

    fn keys(&mut self, function: &str, arguments: impl ComponentNamedList + Lower) -> wasmtime::Result<Answer> {
        let keys = self.call(function, arguments)?;
        Ok(Answer { keys, ..self.store.data_mut().said.take().0 })
    }

    fn verdicts<R: Reply>(
        &mut self,
        function: &str,
        arguments: impl ComponentNamedList + Lower,
    ) -> wasmtime::Result<Answer> {
        let replies: Vec<R> = self.call(function, arguments)?;
        let (answer, reasons) = self.store.data_mut().said.take();
        let verdict = |reply: R| match reply.open() {
            None => Some(Verdict::Pass),
            Some((with_reason, id)) => reasons.get(id as usize).cloned().map(with_reason),
        };
        let verdicts = replies.into_iter().map(verdict).collect::<Option<_>>();
        let verdicts =
            verdicts.ok_or_else(|| stop("gave a verdict with a reason that it did not begin in this call"))?;
        Ok(Answer { verdicts, ..answer })
    }

    fn call<R: Lift + 'static>(
        &mut self,
        function: &str,
        arguments: impl ComponentNamedList + Lower,
    ) -> wasmtime::Result<R> {
        let found = self.started.zip(self.module.export(function));
        let (instance, export) =
            found.ok_or_else(|| stop(format!("was asked for {function}, which it does not export")))?;
        let (reply,) = instance.get_typed_func(&mut self.store, export)?.call(&mut self.store, arguments)?;
        Ok(reply)
    }

    /// Runs guest code under the fuel and time limits. Every call into a guest goes through here.
    fn limited<T>(
        &mut self,
        view: &Arc<View>,
        during: &str,
        subjects: usize,
        run: impl FnOnce(&mut Self) -> wasmtime::Result<T>,
    ) -> Result<T, String> {
        let left_in_pass = self.fuel_per_pass.saturating_sub(self.fuel_used);
        let for_call = self.fuel_per_call + FUEL_PER_SUBJECT * subjects as u64;
        let (fuel, budget) =
            if left_in_pass < for_call { (left_in_pass, Budget::Pass) } else { (for_call, Budget::Call) };
        let runtime = self.module.runtime;
        let _watch = runtime.watchdog.watch();
        self.store.set_epoch_deadline(TICKS_PER_CALL);
        self.store.data_mut().view = view.clone();
        self.store.data_mut().said.begin(subjects);
        let result = self.store.set_fuel(fuel).and_then(|()| run(self));
        self.fuel_used += fuel.saturating_sub(self.store.get_fuel().unwrap_or(0));
        let host = self.store.data_mut();
        host.view = runtime.nothing.clone();
        let panic = host.panic.take();
        result.map_err(|error| explain(&error, panic.as_deref(), during, budget))
    }
}

fn bad_config(message: String) -> String {
    if message.starts_with("config") { message } else { format!("config: {message}") }
}
