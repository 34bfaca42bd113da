//! What a Plan's own fields mean.

use usher_sdk::prelude::*;

/// Keeps a TTL of zero from making Jobs as fast as they can fail.
const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// An image that was missing, or a pod that was refused, may be fine by then. The node was not disturbed.
const PAUSE_AFTER_NO_START: Duration = Duration::from_minutes(1);
/// A node that keeps booting into its old system is not rebooted for ever.
const ATTEMPTS_WITH_REBOOTS: u32 = 3;
/// Long enough for a `prepare` to have stopped, and for a Plan that it may have waited for to take the node.
const PAUSE_AFTER_PREPARE: Duration = Duration::from_minutes(2);
/// usher gives every Plan this annotation while `usher pause --all` holds.
const PAUSED_ALL: &str = "usher.upgrade.cattle.io/paused-all";

pub fn not_paused(plan: Plan) -> Verdict {
    let (what, why, resumed) = match (plan.annotation(PAUSED_ALL), plan.paused()) {
        (Some(why), _) => ("all Plans are paused", why, "--all".into()),
        (None, Some(why)) => ("paused", why, plan.name()),
        (None, None) => return Ok(()),
    };
    let reason = if why.trim().is_empty() { what.into() } else { format!("{what}: {why}") };
    Err(Wait::new(reason).awaits_person(format!("run `usher resume {resumed}`")))
}

pub fn some_concurrency(plan: Plan) -> Verdict {
    if plan.concurrency() > 0 {
        return Ok(());
    }
    let wait = Wait::new("spec.concurrency is missing or 0, so no node starts");
    Err(wait.awaits_person("set spec.concurrency to 1 or more"))
}

pub fn free_slot(plan: Plan) -> Verdict {
    let (slots, concurrency) = (plan.slots(), plan.concurrency());
    if slots.len() < concurrency as usize {
        return Ok(());
    }
    Err(Wait::new(format!("concurrency {concurrency} is in use")).awaits_nodes(slots.into_iter().map(Slot::node)))
}

pub fn open_window(plan: Plan) -> Verdict {
    // A changed Secret gives a rollout under way a new target, which has not begun.
    // Nor has one whose only slots were given back.
    let has_done_anything = || {
        plan.upgrade_started()
            || plan.retrying().is_some()
            || !plan.slots().is_empty()
            || plan.count(&[Standing::Done, Standing::Skipped]) > 0
    };
    if plan.is_under_way() && plan.first_began().is_some() && has_done_anything() {
        return Ok(());
    }
    let mend = |reason: String| Wait::new(reason).awaits_person("mend spec.window");
    let Some(window) = plan.window() else { return Ok(()) };
    let window = window.map_err(|error| mend(format!("spec.window is wrong: {error}")))?;
    match window.opening(Time::now()) {
        Some(opening) if opening.start().has_come() => Ok(()),
        Some(opening) => Err(Wait::new(format!("the window ({window}) is closed")).until(opening.start())),
        None => Err(mend("spec.window lists no days, so it never opens".into())),
    }
}

pub fn prerequisite_met(plan: Plan) -> Verdict {
    let Some(name) = plan.prerequisite() else { return Ok(()) };
    let wait = |reason: String| Wait::new(reason).awaits_plan(&name);
    let Some(first) = fleet::plan(&name) else {
        let wait = wait(format!("its prepare step waits for Plan {name}, which does not exist"));
        return Err(wait.awaits_person(format!("create Plan {name}, or mend spec.prepare.args")));
    };
    let wanted = plan.target().version().unwrap_or_default();
    match first.target().version() {
        Some(version) if version == wanted && first.target().is_complete() => Ok(()),
        Some(version) if version != wanted && first.latest().version().as_ref() != Some(&wanted) => {
            let wait = wait(format!("{name} must run {wanted} first, but its version is {version}"));
            Err(wait.awaits_person(format!("give {name} and {plan} the same version")))
        }
        _ => Err(wait(format!("{name} must finish {wanted} first"))),
    }
}

pub fn post_complete_delay(plan: Plan) -> Result<Duration, Wait> {
    match plan.spec::<String>("postCompleteDelay").filter(|delay| !delay.starts_with('-')) {
        Some(delay) => delay.parse().map_err(|error| {
            Wait::new(format!("spec.postCompleteDelay is wrong: {error}")).awaits_person("mend spec.postCompleteDelay")
        }),
        None => Ok(Duration::ZERO),
    }
}

pub fn after_failure(slot: Slot) -> Option<Recover> {
    let (plan, failure) = (slot.plan(), slot.failure()?);
    let is_wanted_by_another =
        || fleet::plans().into_iter().any(|other| other != plan && other.standing(slot.node()) == Standing::Pending);
    let ttl = plan.job_ttl().max(LEAST_PAUSE);
    let retry = |why: &str, pause: Duration| Recover::Retry(Wait::new(why).until(slot.since() + pause));
    let stay = |why: &str| Recover::Stay(Wait::new(why).awaits_person(slot.remedy()));
    let work = if plan.spec::<usher_sdk::serde_json::Value>("upgrade").is_some() { "upgrade" } else { "the reboot" };
    let never_started = &format!("{work} never started, so it will be tried again");
    Some(match failure.stage {
        Stage::Release => stay("it is not tried again until a person has looked"),
        Stage::Prepare if is_wanted_by_another() => retry(never_started, ttl.max(PAUSE_AFTER_PREPARE)),
        Stage::Prepare | Stage::Drain => retry(never_started, ttl),
        _ if !slot.upgrade_started() => retry(never_started, ttl.min(PAUSE_AFTER_NO_START)),
        _ if !failure.rebooted => stay(&format!("{work} ran and failed, so it is not tried again by itself")),
        _ if slot.attempt() < ATTEMPTS_WITH_REBOOTS => {
            retry("the node rebooted during the Job, so it will be tried again", LEAST_PAUSE)
        }
        _ => stay(&format!("the node rebooted and failed in attempt {}, so it is not tried again", slot.attempt())),
    })
}
