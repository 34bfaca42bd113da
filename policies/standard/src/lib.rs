//! The `standard` policy: it gives a Plan's own fields their meaning, and is always on.

use usher_sdk::prelude::*;

#[cfg(test)]
mod tests;

/// Gives a Plan's own fields their meaning, and honours its `paused` annotation.
///
/// Its parts, which another policy can take over with `replaces`, are concurrency, window, exclusive, delay, order,
/// prerequisite and failure.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde")]
struct Standard {
    #[serde(skip)]
    replaced: Memo<Plan, Vec<String>>,
    #[serde(skip)]
    exclusive: Memo<Plan, bool>,
    #[serde(skip)]
    delay: Memo<Plan, Result<Duration, Wait>>,
    #[serde(skip)]
    pause: Memo<Plan, Verdict>,
}

policy!(
    impl Policy for Standard {
        fn rank_nodes(&self, plan: Plan, nodes: &[Node]) -> Vec<Key> {
            if !self.governs(plan, "order") {
                return Vec::new();
            }
            // Moved into the range of signed numbers, in the same order, they need no sorting here.
            plan.digests(nodes).into_iter().map(|digest| i64::MIN.wrapping_add_unsigned(digest).into()).collect()
        }

        fn admit_plan(&self, plan: Plan) -> Verdict {
            let part = |name, rule: fn(Plan) -> Verdict| if self.governs(plan, name) { rule(plan) } else { Ok(()) };
            let awake = part("concurrency", some_concurrency).and_then(|()| part("window", open_window));
            not_paused(plan).map_err(|wait| if awake.is_ok() { wait } else { wait.dormant() })?;
            awake.map_err(Wait::dormant)?;
            part("prerequisite", prerequisite_met)?;
            part("concurrency", free_slot)
        }

        fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
            if !self.is_exclusive(plan) || !self.governs(plan, "exclusive") {
                return Ok(());
            }
            match node.slots().into_iter().map(Slot::plan).find(|other| *other != plan && self.is_exclusive(*other)) {
                Some(other) => Err(Wait::new(format!("{other} has the node, and both are exclusive")).awaits_node(node)),
                None => Ok(()),
            }
        }

        fn proceed(&self, slot: Slot, _: Step) -> Verdict<Proceed> {
            let plan = slot.plan();
            match &*self.pause.get(plan, || not_paused(plan)) {
                Err(wait) if !slot.upgrade_started() => Err(Proceed::GiveBack(wait.clone())),
                _ => Ok(()),
            }
        }

        fn release(&self, slot: Slot) -> Verdict<Release> {
            let plan = slot.plan();
            if !self.governs(plan, "delay") {
                return Ok(());
            }
            let delay = Result::clone(&self.delay.get(plan, || post_complete_delay(plan)))?;
            let end = slot.since() + delay;
            if delay.is_zero() || end.has_come() {
                return Ok(());
            }
            Err(Wait::new(format!("waiting out the postCompleteDelay of {delay}")).until(end).into())
        }

        fn recover(&self, slot: Slot) -> Option<Recover> {
            let (plan, failure) = (slot.plan(), slot.failure()?);
            if !self.governs(plan, "failure") {
                return None;
            }
            let retry = |why| Recover::Retry(Wait::new(why).until(slot.since() + plan.job_ttl().max(LEAST_PAUSE)));
            let stay = |why| Recover::Stay(Wait::new(why).awaits_person(slot.remedy()));
            let did_nothing = matches!(failure.stage, Stage::Prepare | Stage::Drain) || !slot.upgrade_started();
            Some(match failure.stage {
                Stage::Release => stay("it is not tried again until a person has looked"),
                _ if did_nothing => retry("upgrade never started, so it will be tried again"),
                _ if failure.rebooted => retry("the node rebooted during the Job, so it will be tried again"),
                _ => stay("upgrade ran and failed, so it is not tried again by itself"),
            })
        }
    }
);

/// Keeps a TTL of zero from making Jobs as fast as they can fail.
const LEAST_PAUSE: Duration = Duration::from_secs(1);

impl Standard {
    fn governs(&self, plan: Plan, part: &str) -> bool {
        !self.replaced.get(plan, || plan.replaced_parts()).iter().any(|replaced| replaced == part)
    }

    fn is_exclusive(&self, plan: Plan) -> bool {
        *self.exclusive.get(plan, || plan.spec("exclusive").unwrap_or(false))
    }
}

fn not_paused(plan: Plan) -> Verdict {
    let Some(why) = plan.paused() else { return Ok(()) };
    let reason = if why.trim().is_empty() { "paused".into() } else { format!("paused: {why}") };
    Err(Wait::new(reason).awaits_person(format!("run `usher resume {plan}`")))
}

fn some_concurrency(plan: Plan) -> Verdict {
    if plan.concurrency() > 0 {
        return Ok(());
    }
    let wait = Wait::new("spec.concurrency is missing or 0, so no node starts");
    Err(wait.awaits_person("set spec.concurrency to 1 or more"))
}

fn free_slot(plan: Plan) -> Verdict {
    let (slots, concurrency) = (plan.slots(), plan.concurrency());
    if slots.len() < concurrency as usize {
        return Ok(());
    }
    Err(Wait::new(format!("concurrency {concurrency} is in use")).awaits_nodes(slots.into_iter().map(Slot::node)))
}

fn open_window(plan: Plan) -> Verdict {
    if plan.is_under_way() {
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

fn prerequisite_met(plan: Plan) -> Verdict {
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

fn post_complete_delay(plan: Plan) -> Result<Duration, Wait> {
    match plan.spec::<String>("postCompleteDelay").filter(|delay| !delay.starts_with('-')) {
        Some(delay) => delay.parse().map_err(|error| {
            Wait::new(format!("spec.postCompleteDelay is wrong: {error}")).awaits_person("mend spec.postCompleteDelay")
        }),
        None => Ok(Duration::ZERO),
    }
}
