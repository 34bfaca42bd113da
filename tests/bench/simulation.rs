//! `usher simulate` on a large fleet, with and without the policies that look at every node.

use std::time::Instant;

use usher_tests::*;

use crate::table::{Figures, Unit};

const POLICIES: [(&str, &str); 3] = [
    ("zones", "{stock: lanes, config: {laneLabel: pool, groupLabel: zone}}"),
    ("steps", "{stock: canary, config: {steps: [1, 10%, 100%], soak: 10m}}"),
    ("calm", "{stock: settle, config: {for: 1m}}"),
];

const CASES: [(&str, usize, bool); 6] = [
    ("Concurrency 100, no policy", 100, false),
    ("Concurrency 10, no policy", 10, false),
    ("Concurrency 1, no policy", 1, false),
    ("Concurrency 100, `lanes`, `canary` and `settle`", 100, true),
    ("Concurrency 10, the same", 10, true),
    ("Concurrency 1, the same", 1, true),
];

pub fn measure(nodes: usize) -> Figures {
    let pool = |name| json!({"name": name, "count": nodes / 2, "labels": {"pool": name, "zone": ["a", "b", "c"]}});
    let scenario = json!({"nodes": [pool("app"), pool("db")], "expect": {"runs": nodes / 2 * 2}}).to_string();
    let time = |(measure, concurrency, has_policies)| {
        let policies = POLICIES.iter().filter(|_| has_policies).map(|(name, manifest)| policy(name, manifest).into());
        let objects = policies.chain([plan("os").cordon().concurrency(concurrency).into()]);
        let start = Instant::now();
        simulate(objects, &scenario);
        (measure, Unit::Seconds, start.elapsed().as_secs_f64())
    };
    CASES.map(time).into()
}
