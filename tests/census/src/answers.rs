//! Asks every getter of the interface about everything.
//!
//! Ids become names, and times the step that they fall in. Of a value that each host makes up, such as a UID, only
//! what a policy can rely on is kept.

use std::collections::BTreeSet;
use std::fmt::Debug;

use usher_sdk::__private::imports::types::{Standing, WhichTarget};
use usher_sdk::__private::imports::{budgets, clock, machines, nodes, plans, pods, reads, slots, starts, urls};

use crate::{Answers, DEFER, Question};

const LABELS: [&str; 3] = ["pool", "zone", "plan.upgrade.cattle.io/absent"];
const RESOURCES: [&str; 3] = ["cpu", "memory", "example.org/absent"];
const SPEC_PATHS: [&str; 12] = [
    "concurrency",
    "version",
    "cordon",
    "exclusive",
    "drain",
    "drain.force",
    "upgrade",
    "upgrade.args.0",
    "nodeSelector",
    "tolerations",
    "upgrade..image",
    "absent",
];
const ITEM_PATHS: [&[&str]; 7] = [
    &["kind"],
    &["apiVersion"],
    &["metadata", "name"],
    &["metadata", "resourceVersion"],
    &["metadata", "finalizers", "0"],
    &["data"],
    &["absent"],
];
const STANDINGS: [Standing; 7] = [
    Standing::Unselected,
    Standing::Disabled,
    Standing::Pending,
    Standing::UnderWay,
    Standing::Failed,
    Standing::Done,
    Standing::Skipped,
];

struct Sheet<'a> {
    question: &'a Question,
    answers: Answers,
    /// What is being asked about.
    about: String,
}

/// Calls a getter, and writes its answer down under its own name, as it is or as a function makes it.
macro_rules! ask {
    ($sheet:ident, $interface:ident::$getter:ident($($argument:expr),*)) => {
        ask!($sheet, $interface::$getter($($argument),*), |answer| answer)
    };
    ($sheet:ident, $interface:ident::$getter:ident($($argument:expr),*), |$answer:pat_param| $shown:expr) => {{
        let $answer = $interface::$getter($($argument),*);
        let shown = $shown;
        $sheet.write(concat!(stringify!($interface), ".", stringify!($getter)), shown);
    }};
}

pub fn all(question: &Question) -> Answers {
    let mut sheet = Sheet { question, answers: Answers::new(), about: String::new() };
    about_the_clock(&mut sheet);
    about_the_fleet(&mut sheet);
    nodes::all().into_iter().for_each(|node| about_a_node(&mut sheet, node));
    for plan in plans::all() {
        about_a_plan(&mut sheet, plan);
        about_a_plans_nodes(&mut sheet, plan);
    }
    slots::all().into_iter().chain(slots::readmitted()).for_each(|slot| about_a_slot(&mut sheet, slot));
    about_reads(&mut sheet);
    about_replies(&mut sheet);
    about_pods(&mut sheet);
    sheet.answers
}

impl Sheet<'_> {
    fn write(&mut self, getter: &str, answer: impl Debug) {
        let key = format!("{} {}", getter.replace('_', "-"), self.about);
        assert_eq!(self.answers.insert(key, format!("{answer:?}")), None, "{getter} is asked twice");
    }

    fn step(&self, time: i64) -> usize {
        self.question.steps.partition_point(|began| *began <= time)
    }

    fn steps(&self, time: Option<i64>) -> Option<usize> {
        time.map(|time| self.step(time))
    }
}

fn node_names(nodes: Vec<u32>) -> Vec<String> {
    nodes.into_iter().map(nodes::name).collect()
}

fn slot_name(slot: u32) -> String {
    format!("{} on {}", plans::name(slots::plan(slot)), nodes::name(slots::node(slot)))
}

/// The interface promises no order for these.
fn slot_names(slots: Vec<u32>) -> BTreeSet<String> {
    slots.into_iter().map(slot_name).collect()
}

fn by_name<T: Copy>(column: Vec<T>) -> Vec<T> {
    nodes::all().into_iter().map(|node| column[node as usize]).collect()
}

/// A Plan's label on a node holds a hash, or a word.
fn label_value(key: &str, value: String) -> String {
    let plan = key.strip_prefix("plan.upgrade.cattle.io/");
    match plan.filter(|_| value != "disabled" && !value.starts_with("rerun-")).map(plans::find) {
        Some(Some(plan)) if plans::hash(plan, WhichTarget::Current).as_ref() == Some(&value) => "its hash".into(),
        Some(_) => "another hash".into(),
        None => value,
    }
}

fn about_the_clock(sheet: &mut Sheet<'_>) {
    // 1968-06-01, when London's next transition changed no offset, and 2026-03-01.
    const TIMES: [i64; 3] = [-50_025_600_000, 1_772_323_200_000, i64::MAX];
    ask!(sheet, clock::now(), |now| sheet.step(now));
    ask!(sheet, clock::watched_since(), |since| sheet.step(since));
    ask!(sheet, clock::revision(), |revision| revision == clock::revision());
    for (zone, at) in
        ["Europe/London", "utc", "Etc/Unknown", "Mars/Olympus"].into_iter().flat_map(|zone| TIMES.map(|at| (zone, at)))
    {
        sheet.about = format!("{zone} {at}");
        ask!(sheet, clock::zone_offset(zone, at));
        ask!(sheet, clock::zone_next_change(zone, at));
    }
    for line in ["30 1 * * 0", "@daily"] {
        sheet.about = line.into();
        ask!(sheet, clock::cron_firings(line, "Europe/London", TIMES[1]));
    }
}

fn about_the_fleet(sheet: &mut Sheet<'_>) {
    sheet.about.clear();
    ask!(sheet, plans::all(), |all| Vec::from_iter(all.into_iter().map(plans::name)));
    ask!(sheet, nodes::all(), |all| node_names(all));
    ask!(sheet, slots::all(), |all| slot_names(all));
    ask!(sheet, slots::readmitted(), |slot| slot.map(slot_name));
    ask!(sheet, nodes::job_pods(), |pods| BTreeSet::from_iter(
        pods.into_iter().map(|(node, plan)| (nodes::name(node), plan))
    ));
    ask!(sheet, nodes::kubelet_versions());
    ask!(sheet, nodes::kubelet_version_column(), |column| by_name(column));
    ask!(sheet, nodes::state_column(), |column| by_name(column));
    ask!(sheet, starts::after(0), |all| Vec::from_iter(all.into_iter().map(|(at, plan, node)| (
        sheet.step(at),
        plan,
        node
    ))));
    ask!(sheet, starts::missing_until(), |until| until.is_some_and(|until| sheet.step(until) > 0));
    for resource in RESOURCES {
        sheet.about = resource.into();
        ask!(sheet, machines::allocatable_column(resource), |column| by_name(column));
        ask!(sheet, pods::requested_column(resource), |column| by_name(column));
    }
    for name in ["os", "k3s", "n1", "absent"] {
        sheet.about = name.into();
        ask!(sheet, plans::find(name), |plan| plan.map(plans::name));
        ask!(sheet, nodes::find(name), |node| node.map(nodes::name));
    }
    for (key, states) in LABELS.into_iter().zip([0, 2 | 8, 16]) {
        sheet.about = key.into();
        ask!(sheet, nodes::label_values(key));
        ask!(sheet, nodes::label_column(key), |column| by_name(column));
        ask!(sheet, nodes::count(None, 0, states, Some(key)));
    }
    for (at, selector) in sheet.question.selectors.iter().enumerate() {
        sheet.about = format!("{at}: {selector:.40}");
        ask!(sheet, nodes::matching(selector), |matched| matched.map(node_names));
    }
}

fn about_a_node(sheet: &mut Sheet<'_>, node: u32) {
    let name = nodes::name(node);
    let is_its_own =
        |getter: fn(u32) -> String, own: String| nodes::all().into_iter().filter(|it| getter(*it) == own).count();
    sheet.about = name.clone();
    ask!(sheet, nodes::name(node));
    ask!(sheet, nodes::uid(node), |uid| is_its_own(nodes::uid, uid));
    ask!(sheet, nodes::created(node), |at| sheet.step(at));
    ask!(sheet, nodes::label(node, "pool"));
    ask!(sheet, nodes::labels(node), |all| Vec::from_iter(
        all.into_iter().map(|(key, it)| (label_value(&key, it), key))
    ));
    ask!(sheet, nodes::annotation(node, "example.org/owner"));
    ask!(sheet, nodes::cordoned(node));
    ask!(sheet, nodes::kubelet_version(node));
    ask!(sheet, machines::os_image(node));
    ask!(sheet, machines::kernel_version(node));
    ask!(sheet, nodes::boot_id(node), |id| id.is_empty());
    ask!(sheet, nodes::boot_id_since(node), |since| sheet.step(since));
    ask!(sheet, nodes::slots(node), |slots| slot_names(slots));
    ask!(sheet, nodes::upgraded_at(node), |at| sheet.steps(at));
    // Each renewal of a Lease that is asked for causes a pass.
    if name == "n1" {
        ask!(sheet, nodes::lease(node));
        ask!(sheet, nodes::has_lease(node));
        ask!(sheet, nodes::lease_renewed(node), |at| at.is_some());
    }
    for (whose, is_added) in [("own", false), ("from the node controller", true)] {
        sheet.about = format!("{name} {whose}");
        let is_meant = |taint: &(String, String, String)| taint.0.starts_with("node.kubernetes.io/") == is_added;
        ask!(sheet, nodes::taints(node), |taints| Vec::from_iter(taints.into_iter().filter(is_meant)));
    }
    for kind in ["Ready", "DiskPressure", "Absent"] {
        sheet.about = format!("{name} {kind}");
        ask!(sheet, nodes::condition(node, kind), |it| it.map(|(status, since)| (status, sheet.step(since))));
        // Kubernetes keeps whole seconds, which a step may not take.
        ask!(sheet, nodes::condition_changed(node, kind), |at| at.is_some());
    }
}

fn about_a_plan(sheet: &mut Sheet<'_>, plan: u32) {
    let name = plans::name(plan);
    sheet.about = name.clone();
    ask!(sheet, plans::name(plan));
    ask!(sheet, plans::uid(plan), |uid| plans::all().into_iter().filter(|it| plans::uid(*it) == uid).count());
    ask!(sheet, plans::selected(plan));
    ask!(sheet, plans::replaced_parts(plan));
    ask!(sheet, plans::deleted(plan));
    ask!(sheet, plans::label(plan, "tier"));
    ask!(sheet, plans::annotation(plan, DEFER));
    ask!(sheet, plans::problem(plan), |problem| problem.is_some());
    ask!(sheet, plans::has_candidate(plan));
    ask!(sheet, plans::is_return(plan));
    ask!(sheet, plans::content(plan), |content| content.is_empty());
    ask!(sheet, plans::approved_content(plan), |content| content.map(|content| content == plans::content(plan)));
    ask!(sheet, plans::began(plan), |at| sheet.steps(at));
    ask!(sheet, plans::first_began(plan), |at| sheet.steps(at));
    ask!(sheet, plans::ended(plan), |at| sheet.steps(at));
    ask!(sheet, plans::last_release(plan), |at| sheet.steps(at));
    ask!(sheet, plans::upgrade_started(plan));
    ask!(sheet, plans::job_ttl(plan));
    ask!(sheet, plans::job_deadline(plan));
    ask!(sheet, plans::last_firing(plan), |at| sheet.steps(at));
    ask!(sheet, plans::in_scheduled_run(plan));
    ask!(sheet, plans::slots(plan), |slots| slot_names(slots));
    if name != crate::WATCH {
        ask!(sheet, plans::note(plan));
    }
    for which in [WhichTarget::Current, WhichTarget::Latest] {
        sheet.about = format!("{name} {which:?}");
        ask!(sheet, plans::version(plan, which));
        ask!(sheet, plans::hash(plan, which), |hash| (hash.is_some(), hash == plans::hash(plan, WhichTarget::Current)));
        ask!(sheet, plans::run_token(plan, which));
        ask!(sheet, plans::appeared(plan, which), |at| sheet.steps(at));
        ask!(sheet, plans::complete(plan, which));
    }
    for path in SPEC_PATHS {
        sheet.about = format!("{name} {path}");
        ask!(sheet, plans::spec(plan, path), |json| json.map(canonical));
    }
}

fn about_a_plans_nodes(sheet: &mut Sheet<'_>, plan: u32) {
    let (name, all) = (plans::name(plan), nodes::all());
    sheet.about = name.clone();
    ask!(sheet, plans::requested_reruns(plan), |nodes| node_names(nodes));
    ask!(sheet, plans::blocked_nodes(plan), |nodes| node_names(nodes));
    ask!(sheet, plans::blocked_by_budgets(plan), |nodes| node_names(nodes));
    ask!(sheet, plans::standing_column(plan), |column| by_name(column));
    ask!(sheet, plans::done_before_edit(plan));
    ask!(sheet, plans::last_runs(plan, &all), |times| Vec::from_iter(times.into_iter().map(|at| sheet.step(at))));
    ask!(sheet, plans::last_targets(plan, &all));
    ask!(sheet, plans::digests(plan, &all), |digests| BTreeSet::from_iter(digests).len());
    ask!(sheet, nodes::count(Some(plan), 1 << Standing::Pending as u8 | 1 << Standing::Done as u8, 0, None));
    for standing in STANDINGS {
        sheet.about = format!("{name} {standing:?}");
        ask!(sheet, plans::count(plan, standing));
    }
    for node in all {
        sheet.about = format!("{name} {}", nodes::name(node));
        ask!(sheet, plans::standing_of(plan, node));
        ask!(sheet, nodes::marked_at(node, plan), |at| sheet.steps(at));
        ask!(sheet, nodes::marked_version(node, plan));
        ask!(sheet, nodes::marked_attempts(node, plan));
        ask!(sheet, nodes::marked_excused(node, plan));
        ask!(sheet, nodes::marked_not_needed(node, plan));
    }
}

fn about_a_slot(sheet: &mut Sheet<'_>, slot: u32) {
    let plan = slots::plan(slot);
    sheet.about = slot_name(slot);
    ask!(sheet, slots::plan(slot), |plan| plans::name(plan));
    ask!(sheet, slots::node(slot), |node| nodes::name(node));
    ask!(sheet, slots::version(slot));
    ask!(sheet, slots::hash(slot), |hash| Some(hash) == plans::hash(plan, WhichTarget::Current));
    ask!(sheet, slots::content(slot), |content| content == plans::content(plan));
    ask!(sheet, slots::is_current(slot));
    ask!(sheet, slots::phase_of(slot));
    ask!(sheet, slots::running_step(slot));
    ask!(sheet, slots::since(slot), |at| sheet.step(at));
    ask!(sheet, slots::admitted(slot), |at| sheet.step(at));
    ask!(sheet, slots::attempt(slot));
    ask!(sheet, slots::upgrade_started(slot));
    ask!(sheet, slots::boot_id_changed(slot));
    ask!(sheet, slots::note(slot));
    ask!(sheet, slots::held_by(slot));
    ask!(sheet, slots::failed_stage(slot));
    ask!(sheet, slots::failure_message(slot), |message| message.is_some());
    ask!(sheet, slots::failure_exit_code(slot));
    ask!(sheet, slots::failed_by(slot));
    ask!(sheet, slots::failed_with_reboot(slot));
    ask!(sheet, slots::workloads(slot));
    ask!(sheet, slots::workload_names(slot));
    for workload in 0..slots::workload_names(slot).len() as u32 {
        sheet.about = format!("{} {workload}", slot_name(slot));
        ask!(sheet, slots::workload_ready_before(slot, workload));
        ask!(sheet, slots::workload_ready(slot, workload));
        ask!(sheet, slots::workload_desired(slot, workload));
        // The controller goes on watching a workload for a while after its last slot.
        ask!(sheet, slots::workload_ready_since(slot, workload, 1), |since| since.is_some());
    }
}

fn about_reads(sheet: &mut Sheet<'_>) {
    const READ: &str = "items";
    sheet.about.clear();
    ask!(sheet, reads::granted());
    ask!(sheet, reads::state(READ));
    ask!(sheet, reads::as_of(READ), |at| at == Some(clock::now()));
    ask!(sheet, reads::count(READ));
    for path in ITEM_PATHS {
        sheet.about = path.join(".");
        let path = Vec::from_iter(path.iter().map(|key| key.to_string()));
        ask!(sheet, reads::column(READ, &path));
        if reads::count(READ) > 0 {
            ask!(sheet, reads::field(READ, 0, &path));
        }
    }
}

fn about_replies(sheet: &mut Sheet<'_>) {
    let (Some(plan), Some(node)) = (plans::find(crate::WATCH), nodes::find("n1")) else { return };
    for read in ["items", "ticket"] {
        sheet.about = read.into();
        ask!(sheet, urls::names_node(read));
        ask!(sheet, urls::about(read, plan, Some(node)), |reply| (
            reads::state(&reply),
            reads::column(&reply, &["about".into()])
        ));
    }
}

fn about_pods(sheet: &mut Sheet<'_>) {
    // A workload's pods are numbered as its controller likes. The kit has no pods for usher's own Jobs.
    let stem = |name: String| name.split('-').next().unwrap_or_default().to_owned();
    let of_workloads = |all: Vec<u64>| Vec::from_iter(all.into_iter().filter(|pod| pods::namespace(*pod) == "default"));
    sheet.about.clear();
    ask!(sheet, pods::state());
    ask!(sheet, budgets::state());
    ask!(sheet, budgets::all(), |all| Vec::from_iter(all.into_iter().map(budgets::name)));
    for node in nodes::all().into_iter().map(Some).chain([None]) {
        sheet.about = format!("{:?}", node.map(nodes::name));
        ask!(sheet, pods::on(node), |all| of_workloads(all).len());
        for pod in of_workloads(pods::on(node)) {
            sheet.about = stem(pods::name(pod));
            ask!(sheet, pods::name(pod), |name| stem(name));
            ask!(sheet, pods::namespace(pod));
            ask!(sheet, pods::label(pod, "app"));
            ask!(sheet, pods::ready(pod));
            ask!(sheet, pods::stays(pod));
            ask!(sheet, pods::request(pod, "cpu"), |cpu| (cpu, pods::request(pod, "pods")));
            ask!(sheet, budgets::of_pod(pod), |all| Vec::from_iter(all.into_iter().map(budgets::name)));
        }
    }
    for budget in budgets::all() {
        sheet.about = budgets::name(budget);
        ask!(sheet, budgets::name(budget));
        ask!(sheet, budgets::namespace(budget));
        ask!(sheet, budgets::disruptions_allowed(budget));
        ask!(sheet, budgets::current_healthy(budget));
        ask!(sheet, budgets::desired_healthy(budget));
    }
}

/// Without regard to the order of keys.
fn canonical(json: String) -> String {
    let mut value: usher_sdk::serde_json::Value = json.parse().unwrap();
    value.sort_all_objects();
    value.to_string()
}
