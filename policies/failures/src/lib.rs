//! The `failures` policy: retry, then skip, then stop.

use std::cell::RefCell;

use usher_sdk::prelude::*;

use self::retries::Retries;

mod retries;
#[cfg(test)]
mod tests;

/// Retries a failed node with back-off, then goes on without it up to a limit, and then stops the rollout.
///
/// It leaves alone a node that another policy failed after its Job had succeeded.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase", default)]
struct Failures {
    /// How often a node is tried again. `unlimited` does as system-upgrade-controller does.
    retries: Retries,
    /// The pause before the first retry, which doubles each time. By default 1m; with unlimited retries, the Job's TTL
    /// each time.
    backoff: Option<Duration>,
    /// The longest pause.
    max_backoff: Duration,
    /// How many of a Plan's nodes, or what percentage, may be skipped when their retries are used up.
    skip: Amount,
    /// The slots that were skipped in this call, which the counts do not show yet.
    #[serde(skip)]
    skipping: Memo<Plan, RefCell<Vec<Slot>>>,
}

impl Default for Failures {
    fn default() -> Self {
        Self {
            retries: Retries::Count(2),
            backoff: None,
            max_backoff: Duration::from_hours(1),
            skip: Amount::count(0),
            skipping: Memo::new(),
        }
    }
}

policy!(
    impl Policy for Failures {
        fn check(&self) -> Result<(), ConfigError> {
            if self.retries == Retries::Unlimited && !self.skip.is_zero() {
                return Err(ConfigError::new("skip", "is never reached with unlimited retries; remove it, or limit `retries`"));
            }
            match self.backoff {
                Some(first) if first > self.max_backoff => {
                    Err(ConfigError::new("maxBackoff", format!("is shorter than `backoff`; make it {first} or more")))
                }
                _ => Ok(()),
            }
        }

        fn recover(&self, slot: Slot) -> Option<Recover> {
            slot.failure().filter(|failure| failure.stage != Stage::Release)?;
            let attempts = slot.attempt();
            let retry = |reason: String| Recover::Retry(Wait::new(reason).until(slot.since() + self.pause(slot)));
            let used_up = format!("it has failed {}", words::count(attempts, "time"));
            Some(match self.retries {
                Retries::Unlimited => retry(format!("retry {attempts} is to come")),
                Retries::Count(retries) if attempts <= retries => retry(format!("retry {attempts} of {retries} is to come")),
                _ if self.may_skip(slot) => Recover::Skip(Wait::new(used_up)),
                _ => Recover::Stop(Wait::new(format!("{used_up}, so no other node starts")).awaits_person(slot.remedy())),
            })
        }
    }
);

impl Failures {
    fn pause(&self, slot: Slot) -> Duration {
        let doubled =
            |first: Duration| (first * 2_u32.saturating_pow(slot.attempt().saturating_sub(1))).min(self.max_backoff);
        match (self.backoff, self.retries) {
            (Some(first), _) => doubled(first),
            (None, Retries::Count(_)) => doubled(Duration::from_minutes(1)),
            (None, Retries::Unlimited) => slot.plan().job_ttl().max(Duration::from_secs(1)),
        }
    }

    fn may_skip(&self, slot: Slot) -> bool {
        let plan = slot.plan();
        let allowed = self.skip.of_rounded_down(plan.count(Standing::SELECTED));
        let skipping = self.skipping.get(plan, RefCell::default);
        let mut skipping = skipping.borrow_mut();
        if !skipping.contains(&slot) && plan.count(&[Standing::Skipped]) + (skipping.len() as u32) < allowed {
            skipping.push(slot);
        }
        skipping.contains(&slot)
    }
}
