//! Makes up each step from what the test kit shows, plays it there as a policy's author would, and keeps the answers.

use std::collections::BTreeMap;

use census::{Act, Answers, Census, DEFER, Order, Question, RECORDED, Task, WATCH};
use usher::policy::STANDARD_PARTS;
use usher::simulate::SeededRandom;
use usher_sdk::testing::World;
use usher_sdk::{Cordon, Phase, Stage, Standing, Status, fleet};
use usher_tests::{Value, json};

use super::world::*;
use super::{Played, question_object};

pub struct Kit<'a> {
    world: World<Census>,
    setting: &'a Setting,
    question: Question,
    items: BTreeMap<String, Value>,
    /// By Plan and node, the slots that keep their node cordoned.
    cordons: Vec<(String, String)>,
    /// By Plan, the version that is deferred.
    deferred: BTreeMap<&'static str, &'static str>,
    /// The Plans that are deleted, or cannot run.
    ended: Vec<&'static str>,
    /// The kinds of step so far.
    taken: Vec<String>,
}

/// What decides which steps are possible for a Plan and a node.
struct Situation {
    standing: Standing,
    phase: Option<Phase>,
    failed_stage: Option<Stage>,
    can_start: bool,
    cordons: bool,
    is_ready: bool,
    cordon: Cordon,
    node_phases: Vec<Phase>,
    /// Every slot of the Plan runs an `upgrade` that never ends, so an edit to the Plan leaves it as it is.
    is_steady: bool,
    has_slots: bool,
    version: String,
}

impl<'a> Kit<'a> {
    pub fn new(setting: &'a Setting) -> Self {
        let mut world = World::<Census>::new(json!({}));
        for NodeSetting { name, labels, kubelet, os_image, kernel, cpu } in &setting.nodes {
            let node =
                world.node(name).kubelet_version(kubelet).renew_lease().blocked_by_budget(*name == DATABASE_NODE);
            node.os_image(os_image).kernel_version(kernel).allocatable("cpu", cpu.1).allocatable("memory", 32 << 30);
            labels.iter().for_each(|(key, value)| _ = node.label(key, value));
        }
        world.node(TAINTED_NODE).taint("gpu", "yes", "NoSchedule");
        for object in &setting.plans {
            let pairs = |field: &str| {
                object["metadata"][field]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(key, value)| (key, value.as_str().unwrap()))
            };
            let name = object["metadata"]["name"].as_str().unwrap();
            let plan =
                world.plan(name).spec(object["spec"].clone()).version(object["spec"]["version"].as_str().unwrap());
            pairs("labels").for_each(|(key, value)| _ = plan.label(key, value));
            pairs("annotations").for_each(|(key, value)| _ = plan.annotation(key, value));
            pairs("annotations")
                .filter(|(key, _)| key.ends_with("/run"))
                .for_each(|(_, token)| _ = plan.run_token(token));
            STANDARD_PARTS.into_iter().filter(|_| name != FOREIGN_PLAN).for_each(|part| _ = plan.replace(part));
        }
        world.plan(FOREIGN_PLAN).unselected();
        world.read("items", []);
        world.reply("ticket", WATCH, Some(DATABASE_NODE), json!({"about": "/watch/n1"}));
        world.pod("db-0", Some(DATABASE_NODE)).label("app", "db").request("cpu", 250);
        world.budget("db", "app=db").healthy(1, 1);
        let (question, items, cordons, deferred, ended, taken) = Default::default();
        Self { world, setting, question, items, cordons, deferred, ended, taken }
    }

    /// Plays a step that is possible now, or with none only asks.
    pub fn play(&mut self, step: Option<Step>, selectors: Vec<String>) -> Played {
        if let Some(step) = &step {
            self.world.advance("2m");
            self.question.steps.push(self.world.now().unix_millis());
            self.question.order = step.order();
            self.taken.push(kind_of(step));
            match step.clone() {
                Step::Order(order) => self.obey(order),
                Step::Plan(plan, edit) => self.edit_plan(plan, edit),
                Step::Node(node, edit) => self.edit_node(node, edit),
                Step::Item(item) => {
                    self.items.insert(item["metadata"]["name"].to_string(), item);
                    self.world.read("items", self.items.values().rev().cloned());
                }
            }
        }
        self.question.selectors = selectors.clone();
        // The first call leaves the notes that were ordered.
        self.ask(Task::Obey, None);
        let expected = self.ask(Task::Record, step.as_ref().filter(|step| step.holds_retry()).and_then(Step::order));
        Played { step, selectors, expected }
    }

    fn ask(&mut self, task: Task, retry: Option<Order>) -> Answers {
        self.world.read("question", [question_object(&Question { task, ..self.question.clone() })]);
        match retry {
            Some(Order { plan, node, .. }) => self.world.admit_retry(&plan, &node),
            None => self.world.admit_plan(WATCH),
        };
        RECORDED.take()
    }

    /// Each kind of step is as likely as its weight says, however many Plans and nodes it is possible for, and
    /// likelier until it has been taken.
    pub fn choose(&mut self, random: &mut SeededRandom) -> Step {
        let mut by_kind: BTreeMap<String, Vec<Step>> = BTreeMap::new();
        for (plan, node) in PLANS.into_iter().flat_map(|plan| NODES.map(|node| (plan, node))) {
            for (weight, step) in self.possible(plan, node, random) {
                let weight = if self.taken.contains(&kind_of(&step)) { weight } else { 12 * weight.max(3) };
                (0..weight).for_each(|copy| {
                    by_kind.entry(format!("{} {copy}", kind_of(&step))).or_default().push(step.clone())
                });
            }
        }
        let steps = pick(random, &Vec::from_iter(by_kind.values()));
        pick(random, steps)
    }

    fn possible(&mut self, plan: &'static str, node: &'static str, random: &mut SeededRandom) -> Vec<(u32, Step)> {
        let Some(it) = self.situation(plan, node) else { return Vec::new() };
        let (fate, is_late) = (self.setting.fate(plan, node), self.question.step() > 15 && self.ended.len() < 2);
        let is_held = matches!(it.phase, Some(Phase::Admitted | Phase::Draining));
        let can_run = (it.can_start || is_held) && it.is_ready && (plan, node) != ("os", DATABASE_NODE);
        let is_settling = it.phase == Some(Phase::Settling) && it.is_ready;
        let (is_idle, may_ail) = (it.node_phases.is_empty(), node != DATABASE_NODE);
        let deferred = self.deferred.get(plan).copied();
        let versions =
            Vec::from_iter(["v1", "v2", "v3+k3s1"].into_iter().filter(|other| other.replace('+', "-") != it.version));
        let version = deferred.unwrap_or(pick(random, &versions));
        let can_retry = it.failed_stage == Some(Stage::Upgrade) && it.is_ready;
        let word = format!("step-{}", self.question.step());
        let order = |act| Step::Order(Order { plan: plan.into(), node: node.into(), act });
        let (of_plan, of_node) = (|edit| Step::Plan(plan, edit), |edit| Step::Node(node, edit));
        let all = [
            (3, it.can_start && plan != "scan", order(Act::Admit)),
            (8, can_run && plan != "scan", order(Act::Run)),
            (10, is_settling || can_run && fate == Fate::Succeeds, order(Act::Finish)),
            (1, is_held, order(Act::GiveBack)),
            (3, is_settling, order(Act::FailRelease)),
            (5, it.phase == Some(Phase::Failed), order(Act::Skip)),
            (3, can_retry, order(Act::Retry)),
            (3, can_retry, order(Act::HoldRetry)),
            (3, it.phase.is_some() || !it.has_slots, order(Act::Note)),
            (1, !it.has_slots && deferred.is_none(), order(Act::Fire)),
            (3, it.is_steady, of_plan(PlanEdit::Version(version))),
            (2, deferred.is_none(), of_plan(PlanEdit::Defer(version))),
            (1, it.is_steady && deferred.is_none(), of_plan(PlanEdit::Args(word.clone()))),
            (1, deferred.is_none(), of_plan(PlanEdit::Approve)),
            (1, is_late && it.is_steady && deferred.is_none(), of_plan(PlanEdit::NameMissingSecret)),
            (1, is_late && it.is_steady, of_plan(PlanEdit::Delete)),
            (1, is_idle, of_node(NodeEdit::Pool(pick(random, &["db", "app"])))),
            (1, true, of_node(NodeEdit::Owner(word.clone()))),
            (1, is_idle && may_ail, of_node(NodeEdit::Cordon(it.cordon == Cordon::Open))),
            (1, is_idle && may_ail, of_node(NodeEdit::Ready(!it.is_ready))),
            (1, true, of_node(NodeEdit::DiskPressure(!self.has_disk_pressure(node)))),
            (
                2,
                may_ail && it.is_ready && it.node_phases.iter().all(|it| *it == Phase::Settling),
                of_node(NodeEdit::Reboot),
            ),
            (1, it.standing == Standing::Pending && node != DATABASE_NODE, of_node(NodeEdit::Disable(plan))),
            (2, it.standing == Standing::Done, of_node(NodeEdit::Rerun(plan))),
            (2, true, Step::Item(item(pick(random, &["c", "a", "b"]), &word))),
        ];
        all.into_iter().filter(|(_, is_possible, _)| *is_possible).map(|(weight, _, step)| (weight, step)).collect()
    }

    fn has_disk_pressure(&mut self, node: &str) -> bool {
        self.world.inspect(|| fleet::node(node).unwrap().condition("DiskPressure").unwrap().status == Status::True)
    }

    fn situation(&mut self, plan: &str, node: &str) -> Option<Situation> {
        if self.ended.contains(&plan) {
            return None;
        }
        self.world.inspect(|| {
            let (plan, node) = (fleet::plan(plan)?, fleet::node(node)?);
            let slot = node.slots().into_iter().find(|slot| slot.plan() == plan);
            let is_free = !plan.blocked_nodes().contains(&node) && node.cordon() != Cordon::ByOther;
            Some(Situation {
                standing: plan.standing(node),
                phase: slot.map(|slot| slot.phase()),
                failed_stage: slot.and_then(|slot| slot.failure()).map(|failure| failure.stage),
                can_start: plan.standing(node) == Standing::Pending && is_free,
                cordons: plan.spec::<Value>("drain").is_some() || plan.spec("cordon") == Some(true),
                is_ready: node.is_ready(),
                cordon: node.cordon(),
                node_phases: node.slots().into_iter().map(|slot| slot.phase()).collect(),
                is_steady: plan.slots().iter().all(|slot| slot.phase() == Phase::Upgrading),
                has_slots: !plan.slots().is_empty(),
                version: plan.target().version()?,
            })
        })
    }

    fn obey(&mut self, Order { plan, node, act }: Order) {
        let (it, fate) = (self.situation(&plan, &node).unwrap(), self.setting.fate(&plan, &node));
        let world = &mut self.world;
        if matches!(act, Act::Admit | Act::Run | Act::Finish) && it.phase.is_none() || act == Act::Retry {
            let attempt = world.inspect(|| {
                fleet::node(&node)
                    .unwrap()
                    .slots()
                    .into_iter()
                    .find(|slot| slot.plan().name() == plan)
                    .map_or(1, |slot| slot.attempt() + 1)
            });
            let slot = world.start(&plan, &node).attempt(attempt);
            if node == DATABASE_NODE {
                slot.workload("StatefulSet default/db", 1, 1);
            }
        }
        match (act, fate) {
            (Act::Admit, _) if it.cordons => _ = world.slot(&plan, &node).phase(Phase::Draining),
            (Act::Run, Fate::Succeeds) => _ = world.slot(&plan, &node).phase(Phase::Settling).held_by("bystander"),
            (Act::Run, Fate::Hangs) => _ = world.slot(&plan, &node).phase(Phase::Upgrading),
            (Act::Run | Act::Retry, _) => _ = world.slot(&plan, &node).fail(Stage::Upgrade),
            (Act::Finish, _) if plan == "scan" => _ = world.not_needed(&plan, &node),
            (Act::Finish, _) => _ = world.finish(&plan, &node),
            (Act::GiveBack, _) => _ = world.give_back(&plan, &node),
            (Act::FailRelease, _) => _ = world.slot(&plan, &node).fail_by("census"),
            (Act::Skip, _) => _ = world.skip(&plan, &node),
            (Act::Fire, _) => _ = world.plan(&plan).fire(),
            (Act::Admit | Act::HoldRetry | Act::Note, _) => return,
        }
        // The kit leaves cordons to the test.
        if act != Act::Fire {
            let keeps_it = act == Act::Admit || matches!(act, Act::Run | Act::Retry) && fate != Fate::Succeeds;
            self.cordons.retain(|held| *held != (plan.clone(), node.clone()));
            self.cordons.extend((it.cordons && keeps_it).then(|| (plan, node.clone())));
            let is_cordoned = self.cordons.iter().any(|(_, held)| *held == node);
            world.node(&node).cordon(if is_cordoned { Cordon::ByUsher } else { Cordon::Open });
        }
    }

    fn edit_plan(&mut self, name: &'static str, edit: PlanEdit) {
        let plan = self.world.plan(name);
        match edit {
            PlanEdit::Version(version) => {
                self.deferred.remove(name);
                plan.version(version).remove_annotation(DEFER).annotation("usher.upgrade.cattle.io/approve", "")
            }
            PlanEdit::Defer(version) => {
                self.deferred.insert(name, version);
                plan.candidate(version).annotation(DEFER, "true")
            }
            PlanEdit::Args(arg) => plan.spec(json!({"upgrade": {"image": "example/upgrade", "args": [arg]}})),
            PlanEdit::Approve => plan.annotation("usher.upgrade.cattle.io/approve", "its hash"),
            PlanEdit::NameMissingSecret => {
                self.ended.push(name);
                plan.problem("a Secret is missing")
            }
            PlanEdit::Delete => {
                self.ended.push(name);
                plan.delete()
            }
        };
    }

    fn edit_node(&mut self, name: &str, edit: NodeEdit) {
        let node = self.world.node(name);
        match edit {
            NodeEdit::Pool(pool) => _ = node.label("pool", pool),
            NodeEdit::Owner(owner) => _ = node.annotation("example.org/owner", &owner),
            NodeEdit::Cordon(is) => _ = node.cordon(if is { Cordon::ByOther } else { Cordon::Open }),
            NodeEdit::Ready(is) => _ = node.ready(is),
            NodeEdit::DiskPressure(is) => {
                _ = node.condition("DiskPressure", if is { Status::True } else { Status::False })
            }
            NodeEdit::Reboot => _ = node.reboot(),
            NodeEdit::Disable(plan) => _ = self.world.plan(plan).disable(name),
            NodeEdit::Rerun(plan) => _ = self.world.plan(plan).rerun(name),
        }
    }
}

/// Such as `Finish` or `Cordon`.
pub fn kind_of(step: &Step) -> String {
    let named = match step {
        Step::Order(order) => format!("{:?}", order.act),
        Step::Plan(_, edit) => format!("{edit:?}"),
        Step::Node(_, edit) => format!("{edit:?}"),
        Step::Item(_) => "Item".into(),
    };
    named.chars().take_while(char::is_ascii_alphabetic).collect()
}
