//! Nothing starts when a Plan's window or a calendar forbids it. Every window of a history is daily, and in UTC.

use serde_json::Value;
use usher::facts::Text;
use usher::simulate::{MINUTE, Millis};

use super::record::Target;
use super::{Act, DAY};
use crate::checker::{Verdict, ensure};

/// The time of day at which a history begins. Its freezes are on that day.
const START: Millis = 9 * 60 * MINUTE;

/// By Plan, the targets whose rollout has begun.
#[derive(Default)]
pub struct Windows(Vec<(Text, Target)>);

impl Windows {
    /// A rollout begins with its first Job, and one under way goes on.
    pub fn check(&mut self, act: &Act<'_>, target: Target) -> Verdict {
        let Act { record, seen, plan, .. } = act;
        let Some(window) = &record.plans[*plan].spec.window else { return Ok(()) };
        if self.0.iter().any(|(of, begun)| **of == **plan && begun.covers(&target)) {
            return Ok(());
        }
        self.0.push(((*plan).into(), target));
        // The controller may have died between its decision and the Job.
        let mut moments = (seen.rested..seen.at).step_by(MINUTE as usize).chain([seen.at]);
        let was_open = moments.any(|at| is_open(&window.start_time, &window.end_time, at));
        ensure!(was_open, "window", "{plan} began on {} outside its window", act.node);
        Ok(())
    }
}

pub fn check_calendar(act: &Act<'_>) -> Verdict {
    let Some(config) = act.record.policy("calendar", act.seen.heard_until) else { return Ok(()) };
    let at = act.seen.at;
    let spans = |list: &str, from: &'static str, to: &'static str| {
        let spans = config.get(list).and_then(Value::as_array).into_iter().flatten();
        spans.filter_map(move |span| span[from].as_str().zip(span[to].as_str()))
    };
    let is_frozen = spans("freezes", "from", "to").any(|(from, to)| (clock(from)..clock(to)).contains(&(START + at)));
    let is_allowed = !is_frozen && spans("windows", "startTime", "endTime").any(|(from, to)| is_open(from, to, at));
    ensure!(is_allowed, "calendar", "{} disrupted {} while the calendar was closed", act.plan, act.node);
    Ok(())
}

fn is_open(opens: &str, closes: &str, at: Millis) -> bool {
    (START + at - clock(opens)).rem_euclid(DAY) < (clock(closes) - clock(opens)).rem_euclid(DAY)
}

/// The time of day with which the text ends.
fn clock(text: &str) -> Millis {
    let number = |digits: &str| digits.parse::<Millis>().expect("a time such as 09:30");
    let time = &text[text.len() - 5..];
    (number(&time[..2]) * 60 + number(&time[3..])) * MINUTE
}
