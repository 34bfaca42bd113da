//! A rehearsal for programs. Its keys are promised: add, and never rename.

use serde_json::{Value, json};

use crate::report;
use crate::rollout::Standing;
use crate::simulate::agenda::{Millis, SECOND};
use crate::simulate::world::Run;
use crate::simulate::{Line, Rehearsal, Waited};

impl Rehearsal {
    /// Times are in seconds from the start.
    pub fn json(&self) -> Value {
        let run = |run: &Run| {
            let end = seconds(run.end.map_or(self.took, |(at, _)| at));
            let result = run.end.map_or(json!("running"), |(_, result)| json!(result));
            let Run { plan, node, version, image, start, .. } = run;
            json!({"plan": plan, "node": node, "version": version, "image": image, "start": seconds(*start), "end": end, "result": result})
        };
        let plans = self.reports.iter().map(|plan| {
            json!({
                "name": plan.name,
                "version": plan.latest.as_ref().map(|target| &target.version),
                "complete": plan.complete,
                "nodes": plan.counts.total(),
                "done": plan.counts[Standing::Done],
                "failed": plan.counts[Standing::Failed],
                "skipped": plan.counts[Standing::Skipped],
                "message": report::message(plan, &self.reports),
            })
        });
        let wait = |wait: &Waited| {
            let Waited { plan, policy, shadow, reasons, .. } = wait;
            json!({"plan": plan, "policy": policy, "shadow": shadow, "reason": reasons.first(), "seconds": seconds(wait.total())})
        };
        let event =
            |line: &Line| json!({"at": seconds(line.at), "plan": line.plan, "nodes": line.nodes, "text": line.text});
        json!({
            "outcome": self.ending,
            "startTime": self.start,
            "seconds": seconds(self.took),
            "causes": self.causes,
            "endTime": self.end(),
            "blockers": self.blockers,
            "harm": self.harm,
            "plans": Vec::from_iter(plans),
            "runs": Vec::from_iter(self.runs.iter().map(run)),
            "waits": Vec::from_iter(self.waits.iter().map(wait)),
            "events": Vec::from_iter(self.lines.iter().map(event)),
            "notes": self.notes,
            "unmet": self.unmet.as_deref().unwrap_or_default(),
        })
    }
}

fn seconds(time: Millis) -> Value {
    if time % SECOND == 0 { json!(time / SECOND) } else { json!(time as f64 / SECOND as f64) }
}
