//! What the API server's audit log says of a controller: its requests, and how soon one Job follows another.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::Cluster;
use crate::api::{items, text};

/// The audit events of one stretch of time.
pub struct Audit(Vec<Value>);

impl Cluster {
    /// Needs [`crate::Options::audit`].
    pub fn audit_since(&self, start: Timestamp) -> Audit {
        Audit(self.audit_log().into_iter().filter(|event| time(event) >= start).collect())
    }
}

impl Audit {
    /// The controller's writes, refused ones and dry runs too, by `verb resource`. Its Lease is left out.
    pub fn writes(&self) -> BTreeMap<String, usize> {
        self.count(|verb| matches!(verb, "create" | "update" | "patch" | "delete" | "deletecollection"))
    }

    /// Its gets and lists, in the same way.
    pub fn reads(&self) -> BTreeMap<String, usize> {
        self.count(|verb| matches!(verb, "get" | "list"))
    }

    /// For each Job after the first `concurrency`, the time from the completion that made room for it until it
    /// could make a pod.
    pub fn hand_offs(&self, concurrency: usize) -> Vec<Duration> {
        let completions = self.first_for_each_job(|event| {
            let conditions = items(&event["requestObject"]["status"]["conditions"]);
            conditions.iter().any(|condition| condition["type"] == "Complete" && condition["status"] == "True")
        });
        let starts = self.first_for_each_job(|event| is_controllers(event) && makes_runnable(event));
        let pairs = completions.into_iter().zip(starts.into_iter().skip(concurrency));
        pairs.map(|(completed, started)| started.duration_since(completed).try_into().unwrap_or_default()).collect()
    }

    fn count(&self, wanted: impl Fn(&str) -> bool) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for event in self.0.iter().filter(|event| is_controllers(event) && wanted(text(&event["verb"]))) {
            let object = &event["objectRef"];
            let parts = [&event["verb"], &object["resource"], &object["subresource"]].map(text);
            if parts[1] != "leases" {
                *counts.entry(parts.join(" ").trim().to_owned()).or_default() += 1;
            }
        }
        counts
    }

    /// The time of the first matching audit event for each Job, sorted.
    fn first_for_each_job(&self, wanted: impl Fn(&Value) -> bool) -> Vec<Timestamp> {
        let mut firsts = BTreeMap::new();
        for event in &self.0 {
            let succeeded = event["responseStatus"]["code"].as_u64().is_some_and(|code| code < 300);
            if event["objectRef"]["resource"] == "jobs" && succeeded && wanted(event) {
                firsts.entry(text(&event["objectRef"]["name"])).or_insert_with(|| time(event));
            }
        }
        let mut times: Vec<Timestamp> = firsts.into_values().collect();
        times.sort();
        times
    }
}

/// usher resumes a suspended Job; system-upgrade-controller raises its parallelism from 0.
fn makes_runnable(event: &Value) -> bool {
    let request = &event["requestObject"];
    match request.as_array() {
        Some(operations) => operations.iter().any(|it| it["path"] == "/spec/suspend" && it["op"] != "test"),
        None if event["verb"] == "patch" => request["spec"]["suspend"] == false || request["spec"]["parallelism"] == 1,
        None => request["spec"]["suspend"] != true && request["spec"]["parallelism"] == 1,
    }
}

fn is_controllers(event: &Value) -> bool {
    !matches!(text(&event["user"]["username"]), "admin" | "system:apiserver")
}

fn time(event: &Value) -> Timestamp {
    text(&event["stageTimestamp"]).parse().expect("an audit event has a time")
}
