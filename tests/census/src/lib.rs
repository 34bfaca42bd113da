//! A policy that moves slots as a test tells it to, and compares every getter's answer with the test kit's.

mod answers;
mod question;

pub use question::{Act, Answers, Order, Question, Task};
use usher_sdk::prelude::*;

/// The Plan that is always held. The policy answers when it is asked about that one, and notes the result on it.
pub const WATCH: &str = "watch";
/// While a Plan has this annotation, an edit to it is deferred.
pub const DEFER: &str = "example.org/defer";
pub const AGREES: &str = "agrees";

thread_local! {
    /// In the test kit, the policy runs on the test's own thread.
    pub static RECORDED: std::cell::RefCell<Answers> = const { std::cell::RefCell::new(Answers::new()) };
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", default)]
pub struct Census {
    /// Only hold releases, as another policy would.
    bystander: bool,
    #[serde(skip)]
    question: std::cell::OnceCell<Question>,
}

impl Census {
    fn question(&self) -> &Question {
        self.question.get_or_init(|| {
            let column = Read::named("question").and_then(|read| read.column::<String>(&["data", "json"]));
            let json = column.ok().and_then(|mut column| column.pop()?);
            json.map(|json| usher_sdk::serde_json::from_str(&json).unwrap()).unwrap_or_default()
        })
    }

    fn act(&self, slot: Slot) -> Option<Act> {
        self.question().act(slot.plan(), Some(slot.node()))
    }

    fn leave_notes(&self) {
        let Some(order) = self.question().order.as_ref().filter(|order| order.act == Act::Note) else { return };
        let Some(plan) = fleet::plan(&order.plan) else { return };
        // A note is data, which must come back as it was.
        let note = format!(" step\t{}\n", self.question().step());
        let before = plan.note();
        plan.set_note(&note);
        assert_eq!(plan.note(), before, "a note has taken effect before the call returned");
        plan.slots().into_iter().filter(|slot| self.act(*slot).is_some()).for_each(|slot| slot.set_note(&note));
    }

    fn answer(&self) {
        let question = self.question();
        match &question.task {
            Task::Obey => {}
            Task::Record => RECORDED.set(answers::all(question)),
            Task::Compare(expected, ignored) => {
                let mut lines = differences(expected, &answers::all(question), ignored);
                lines.extend(lines.is_empty().then(|| AGREES.to_owned()));
                let lines = Vec::from_iter(lines.iter().take(8).map(|line| format!("step {} {line}", question.step())));
                lines.iter().for_each(usher_sdk::log);
                let note = &lines[0][..lines[0].floor_char_boundary(256)];
                fleet::plan(WATCH).into_iter().for_each(|watch| watch.set_note(note));
            }
        }
    }
}

fn differences(expected: &Answers, found: &Answers, ignored: &[String]) -> Vec<String> {
    let keys = expected.keys().chain(found.keys().filter(|key| !expected.contains_key(*key)));
    let differing =
        keys.filter(|key| expected.get(*key) != found.get(*key) && !ignored.iter().any(|it| key.contains(it)));
    let said = |answers: &Answers, key: &str| answers.get(key).cloned().unwrap_or("nothing".into());
    differing
        .map(|key| format!("{key}: the kit has {}, and this host {}", said(expected, key), said(found, key)))
        .collect()
}

/// The answers are compared once a step has come to rest. This must hold on the way there too.
fn assert_no_node_is_lost() {
    for plan in fleet::plans() {
        for node in plan.nodes(&[Standing::Done, Standing::Skipped]) {
            let has_slot = plan.slots().iter().any(|slot| slot.node() == node);
            let is_marked = node.mark(plan).is_some_and(|mark| Some(mark.version) == plan.target().version());
            assert!(
                has_slot != is_marked,
                "{node} is finished for {plan}: has a slot {has_slot}, is marked {is_marked}"
            );
        }
    }
}

fn unless(passes: bool) -> Verdict {
    if passes { Ok(()) } else { Err(Wait::new("it has no order")) }
}

policy!(
    impl Policy for Census {
        fn reads(&self) -> Vec<Grant> {
            let objects = ["items", "question"].map(|name| Grant::objects(name, "v1", "ConfigMap"));
            [Grant::workloads(), Grant::pods(), Grant::budgets()].into_iter().chain(objects).collect()
        }

        fn schedule(&self, plan: Plan) -> Firings {
            let has_fired = plan.last_firing() >= Some(self.question().step_began());
            if self.bystander || self.question().act(plan, None) != Some(Act::Fire) || has_fired {
                return Firings::default();
            }
            let second = Time::now().unix_millis() / 1000 * 1000;
            Firings { last: Some(Time::from_unix_millis(second)), next: Some(Time::from_unix_millis(second + 1000)) }
        }

        fn supersede(&self, plan: Plan) -> Verdict<Supersede> {
            unless(plan.annotation(DEFER).is_none()).map_err(Supersede::Defer)
        }

        fn supersede_idle(&self, plan: Plan) -> Verdict<Supersede> {
            self.supersede(plan)
        }

        fn admit_plan(&self, plan: Plan) -> Verdict {
            if self.bystander {
                return Ok(());
            }
            assert_no_node_is_lost();
            let holds_retry = self.question().order.as_ref().is_some_and(|order| order.act == Act::HoldRetry);
            if plan.name() == WATCH {
                self.leave_notes();
            }
            let is_asked = if holds_retry { plan.retrying().is_some() } else { plan.name() == WATCH };
            if is_asked {
                self.answer();
            }
            unless(matches!(self.question().act(plan, None), Some(Act::Admit | Act::Run | Act::Finish | Act::Retry)))
        }

        fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
            // The next step may make the node pending again before its question has arrived.
            let has_obeyed = node.mark(plan).is_some_and(|mark| mark.at >= self.question().step_began());
            unless(self.bystander || self.question().act(plan, Some(node)).is_some() && !has_obeyed)
        }

        fn proceed(&self, slot: Slot, _step: Step) -> Verdict<Proceed> {
            match self.act(slot) {
                Some(Act::GiveBack) => Err(Proceed::GiveBack(Wait::new("as ordered"))),
                act => Ok(unless(matches!(act, Some(Act::Run | Act::Finish | Act::Retry)))?),
            }
        }

        fn release(&self, slot: Slot) -> Verdict<Release> {
            match self.act(slot) {
                Some(Act::FailRelease) if !self.bystander => Err(Release::Fail(Wait::new("as ordered"))),
                act => Ok(unless(act == Some(Act::Finish))?),
            }
        }

        fn recover(&self, slot: Slot) -> Option<Recover> {
            let reason = Wait::new("as ordered");
            Some(match self.act(slot) {
                Some(Act::Skip) => Recover::Skip(reason),
                Some(Act::Retry | Act::HoldRetry) if slot.admitted() < self.question().step_began() => Recover::Retry(reason),
                _ => Recover::Stay(reason),
            })
        }
    }
);
