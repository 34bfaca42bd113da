//! The `calendar` policy: nodes are disrupted only inside a window, and never during a freeze.

use std::cell::OnceCell;

use usher_sdk::Zone;
use usher_sdk::prelude::*;

use crate::freeze::Freeze;
use crate::window::Hours;

mod freeze;
#[cfg(test)]
mod tests;
mod window;

/// So many windows and freezes are looked through for the next start.
const SEARCH: usize = 400;

/// Starts each node, and its `upgrade`, only inside a window and outside every freeze.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
struct Calendar {
    /// When nodes may be upgraded. Windows that touch or overlap count as one. With none, any time but a freeze.
    #[serde(default)]
    windows: Vec<Hours>,
    /// When no node may be upgraded, whatever the windows say.
    #[serde(default)]
    freezes: Vec<Freeze>,
    /// The IANA time zone of the windows and the dates. The default is UTC.
    #[serde(default)]
    time_zone: Zone,
    /// No node starts with less than this left before the window closes or a freeze begins.
    #[serde(default)]
    min_remaining: Duration,

    /// The time does not move within a pass.
    #[serde(skip)]
    may_start: OnceCell<Verdict>,
    #[serde(skip)]
    closes: OnceCell<Option<Time>>,
}

policy!(
    impl Policy for Calendar {
        fn check(&self) -> Result<(), ConfigError> {
            if self.windows.is_empty() && self.freezes.is_empty() {
                return Err(ConfigError::new("windows", "is missing; list some windows, some freezes or both"));
            }
            for (index, hours) in self.windows.iter().enumerate() {
                hours.check(&format!("windows[{index}]"))?;
            }
            for (index, freeze) in self.freezes.iter().enumerate() {
                freeze.check(&format!("freezes[{index}]"), &self.time_zone)?;
            }
            if self.next_start(&[]).is_none() {
                return Err(ConfigError::new("minRemaining", "is longer than every window; shorten it"));
            }
            Ok(())
        }

        fn admit_plan(&self, _: Plan) -> Verdict {
            self.may_start().clone()
        }

        /// A slow `prepare` or drain may have outlasted the window. The node goes back to work until the next one.
        fn proceed(&self, _: Slot, _: Step) -> Verdict<Proceed> {
            let Some(closes) = self.closes.get_or_init(|| self.open_until(Time::now(), &self.freezes)) else {
                return self.may_start().clone().map_err(Proceed::GiveBack);
            };
            closes.wake();
            Ok(())
        }
    }
);

impl Calendar {
    fn may_start(&self) -> &Verdict {
        self.may_start.get_or_init(|| match self.next_start(&self.freezes) {
            Some(start) if start.has_come() => Ok(()),
            Some(start) => Err(Wait::new(self.why_not_now()).until(start)),
            None => Err(Wait::new("the freezes leave no window open").awaits_person("mend the policy's freezes")),
        })
    }

    fn why_not_now(&self) -> String {
        let now = Time::now();
        let frozen_at = |time| self.freezes.iter().find(|freeze| freeze.span(&self.time_zone).contains(&time));
        if let Some(freeze) = frozen_at(now) {
            return format!("{freeze} is on");
        }
        match self.open_until(now, &self.freezes).map(frozen_at) {
            None => "no window is open".into(),
            Some(Some(freeze)) => format!("{freeze} begins in less than {}", self.min_remaining),
            Some(None) => format!("the window closes in less than {}", self.min_remaining),
        }
    }

    /// The first time, from now on, that is open and stays so for `minRemaining`.
    fn next_start(&self, freezes: &[Freeze]) -> Option<Time> {
        let mut time = Time::now();
        for _ in 0..SEARCH {
            let mut spans = freezes.iter().map(|freeze| freeze.span(&self.time_zone));
            time = match self.open_until(time, freezes) {
                Some(end) if end - time >= self.min_remaining => return Some(time),
                Some(end) => end,
                None => match spans.find(|span| span.contains(&time)) {
                    Some(freeze) => freeze.end,
                    None => self.windows.iter().filter_map(|hours| hours.next_start(time, &self.time_zone)).min()?,
                },
            };
        }
        None
    }

    /// When the calendar closes, if it is open at a time. It looks no further than a day past `minRemaining`.
    fn open_until(&self, time: Time, freezes: &[Freeze]) -> Option<Time> {
        let horizon = time + self.min_remaining + Duration::from_days(1);
        let mut end = if self.windows.is_empty() { horizon } else { time };
        for _ in 0..SEARCH {
            match self.windows.iter().filter_map(|hours| hours.open_until(end, &self.time_zone)).max() {
                Some(later) if end < horizon => end = later,
                _ => break,
            }
        }
        let ahead = freezes.iter().map(|freeze| freeze.span(&self.time_zone)).filter(|span| time < span.end);
        Some(ahead.fold(end, |end, span| end.min(span.start))).filter(|end| time < *end)
    }
}
