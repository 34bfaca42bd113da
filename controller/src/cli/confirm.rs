//! Waits to see what comes of a request, so that no command reports more than has happened.

use std::time::{Duration, Instant};

use super::live_plan::LivePlan;
use crate::cluster::{Home, Liveness};
use crate::facts::clip;
use crate::report::STANDSTILL;

const TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(250);
/// A Plan's status lags the controller by up to a second, so a hold that it shows may be over already.
const HOLD_LASTS: Duration = Duration::from_secs(3);
const BETWEEN_CHECKS: Duration = Duration::from_secs(2);

/// What a command sees of its request.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Seen {
    Nothing,
    /// All that is left of it waits for something that the command can name.
    Hold,
    Effect,
}

/// Looks until the request has taken effect or is held. Otherwise it gives the reason that nothing was seen.
pub async fn confirm(home: &Home, mut look: impl AsyncFnMut() -> anyhow::Result<Seen>) -> Option<String> {
    let (began, mut checked, mut held_since) = (Instant::now(), Instant::now(), None);
    loop {
        // The request is written, and an upgrade may restart the API server. So an error only delays the answer.
        let seen = look().await;
        match seen {
            Ok(Seen::Effect) => return None,
            Ok(Seen::Hold) if held_since.get_or_insert_with(Instant::now).elapsed() >= HOLD_LASTS => {
                return why_nothing_acts(home).await;
            }
            Ok(Seen::Hold) => {}
            Ok(Seen::Nothing) | Err(_) => held_since = None,
        }
        if checked.elapsed() >= BETWEEN_CHECKS {
            if let Some(why) = why_nothing_acts(home).await {
                return Some(why);
            }
            checked = Instant::now();
        }
        if began.elapsed() >= TIMEOUT {
            return Some(match seen {
                Ok(_) => format!("the controller has not acted on it within {}s", TIMEOUT.as_secs()),
                Err(error) => clip(&format!("its effect cannot be read: {error:#}"), 600),
            });
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Waits until the controller has judged the Plan as it is now. `plan` is kept up to date.
pub async fn judged(home: &Home, plan: &mut LivePlan) -> Option<String> {
    confirm(home, async || {
        plan.refresh(home).await?;
        Ok(Seen::effect_if(plan.progress().is_some()))
    })
    .await
}

pub async fn why_nothing_acts(home: &Home) -> Option<String> {
    if let Liveness::Dead(sentence) = Liveness::of(home).await {
        return Some(sentence);
    }
    let plans = LivePlan::all(home).await.ok()?;
    let standstill = plans.iter().find_map(|plan| plan.status.condition(STANDSTILL))?;
    Some(format!("usher is at a standstill: {}", clip(&standstill.message, 600)))
}

impl Seen {
    pub fn effect_if(seen: bool) -> Self {
        if seen { Self::Effect } else { Self::Nothing }
    }
}
