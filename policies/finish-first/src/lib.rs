//! The `finish-first` policy: a rollout that has begun ends before the next begins.

use usher_sdk::prelude::*;

use self::links::Links;

mod links;
#[cfg(test)]
mod tests;

const OVERRIDE: &str = "usher.upgrade.cattle.io/override";
const UNSPENT: &str = "no override is spent";

/// Lets a rollout that has begun end, with the spec that it began with, before the next begins.
///
/// A rollout gives way when a node of it has failed other than in its drain, when no `upgrade` container of it has
/// started, to a return to the target before it, or to the Plan's `override` annotation.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", default)]
struct FinishFirst {
    /// With `defer`, an edit is taken and runs afterwards. With `refuse`, the API server also turns down a new version.
    edits: Edits,
    /// Plans to lock as one, by name or pattern. Plans that are linked by `prepare` always are.
    together: Vec<Glob>,
    #[serde(skip)]
    links: Memo<(), Links>,
}

#[derive(Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
enum Edits {
    #[default]
    Defer,
    Refuse,
}

policy!(
    impl Policy for FinishFirst {
        fn check(&self) -> Result<(), ConfigError> {
            match &self.together[..] {
                [only] if only.is_literal() => Err(ConfigError::new("together", "has one Plan; list two or more")),
                _ => Ok(()),
            }
        }

        fn supersede(&self, plan: Plan) -> Verdict<Supersede> {
            self.judge(plan)
        }

        fn supersede_idle(&self, plan: Plan) -> Verdict<Supersede> {
            self.judge(plan)
        }
    }
);

impl FinishFirst {
    fn judge(&self, plan: Plan) -> Verdict<Supersede> {
        let next = if plan.has_candidate() { plan.latest().version() } else { None };
        let overridden = unspent_override(plan);
        if next.is_none() && self.edits == Edits::Defer {
            return Ok(());
        }
        // An edit may be what a failed drain needs.
        let may_mend = next == Some(version(plan)) && plan.count(&[Standing::Failed]) > 0;
        if (next.is_some() && (next == overridden || plan.is_return())) || may_mend || is_broken(plan) {
            return Ok(());
        }
        let linked = || self.links.get((), || Links::new(&self.together)).unfinished_round(plan, next.as_ref());
        let Some(rolling) = plan.upgrade_started().then_some(plan).or_else(linked) else { return Ok(()) };

        let version = version(rolling);
        let (done, total) = (rolling.count(&[Standing::Done, Standing::Skipped]), rolling.count(Standing::SELECTED));
        let progress = format!("{done} of {} done", words::count(total, "node"));
        let wait = |reason: String| Wait::new(reason).awaits_plan(rolling.name());
        // One of a pair must be free to get the version that the other was given a moment ago.
        let may_follow = self::version(plan) != version && links::is_paired(plan, rolling);
        if self.edits == Edits::Refuse && !may_follow {
            let who = if rolling == plan { plan.name() } else { format!("{plan} moves with {rolling}, which") };
            return Err(Supersede::Refuse(wait(format!(
                "{who} is still rolling out {version} ({progress}): wait for it to finish, \
                 or set the annotation {OVERRIDE} to the new version"
            ))));
        }
        let Some(next) = next else { return Ok(()) };
        let way_out = format!("to start it now, annotate {plan} with {OVERRIDE}={next}");
        let edit = if next == self::version(plan) { "the edit".into() } else { next };
        Err(Supersede::Defer(wait(match rolling == plan {
            true => format!("{edit} waits for {version} to finish ({way_out})"),
            false => format!("{edit} waits for {rolling} to finish {version} ({progress}; {way_out})"),
        })))
    }
}

/// Nothing removes the annotation, so the one that let a version in must not let in every later edit of that version.
/// It counts for the version under way only once the rollout has been seen without it: a lost note then holds.
fn unspent_override(plan: Plan) -> Option<String> {
    if !plan.is_under_way() && !plan.has_candidate() {
        return None;
    }
    let named = plan.annotation(OVERRIDE).map(|version| version.trim().replace('+', "-"));
    let is_unspent = plan.note().is_some_and(|note| note == UNSPENT);
    if named == Some(version(plan)) {
        return named.filter(|_| is_unspent);
    }
    if !is_unspent && plan.is_under_way() {
        plan.set_note(UNSPENT);
    }
    named
}

/// A node that has joined a finished Plan does not count until it starts.
fn is_still_to_finish(plan: Plan) -> bool {
    plan.is_under_way() || (plan.count(&[Standing::Done]) == 0 && plan.count(&[Standing::Pending]) > 0)
}

/// Whether its version has failed somewhere, or can never finish because its servers have left it behind.
fn is_broken(plan: Plan) -> bool {
    let left_behind = || {
        let servers = plan.prerequisite().and_then(|name| fleet::plan(&name));
        servers.is_some_and(|servers| version(servers) != version(plan))
    };
    // A drain that timed out says nothing against the version.
    let blames_version = |slot: Slot| slot.failure().is_some_and(|failure| failure.stage != Stage::Drain);
    plan.slots().into_iter().any(blames_version) || (is_still_to_finish(plan) && left_behind())
}

fn version(plan: Plan) -> String {
    plan.target().version().unwrap_or_default()
}
