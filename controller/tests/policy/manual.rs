//! The manual's pages that restate what the code defines.

use std::path::PathBuf;
use std::time::Duration;

use usher::policy::Source;
use usher::policy::limits::*;
use usher::{cluster, fetch, input, rollout, simulate};

use crate::fleet::LOADER;

pub fn path(in_package: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(in_package)
}

fn number(count: impl ToString) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    Vec::from_iter(groups).join(",")
}

fn time(length: Duration) -> String {
    usher::plan::format_duration(length.try_into().unwrap())
}

/// A constant that its module keeps to itself.
fn private(file: &str, name: &str) -> String {
    let source = std::fs::read_to_string(path("src").join(file)).unwrap();
    let line = source.lines().find(|line| line.contains(&format!("const {name}:")));
    let value = line.and_then(|line| line.split_once(" = ")).unwrap_or_else(|| panic!("{file} has no {name}")).1;
    number(value.replace(['_', ';'], "").parse::<u64>().unwrap())
}

#[test]
fn the_table_of_limits_has_the_values_of_the_constants() {
    let bytes = |count: usize| format!("{} bytes", number(count));
    let fuel = [FUEL_PER_CALL, FUEL_PER_FACT, FUEL_PER_ITEM, FUEL_PER_SUBJECT].map(number);
    let expected = [
        ("Slots, over all", number(rollout::MAX_SLOTS)),
        ("Size", bytes(rollout::MAX_LEDGER_BYTES)),
        ("Specs", bytes(rollout::MAX_PLANS_BYTES)),
        ("Past starts", format!("{}, in {}", rollout::MAX_STARTS, bytes(rollout::MAX_STARTS_BYTES))),
        ("Workloads", private("facts/mark.rs", "MAX_BASELINES")),
        ("Pages of history, 64 KiB each", number(usher::history::PAGES)),
        ("Entries", size(usher::history::MAX_BACKLOG_BYTES)),
        ("Number", number(usher::notify::MAX_NOTIFIERS)),
        ("Versions", number(usher::history::MAX_RELEASES)),
        ("Failed nodes", number(usher::history::MAX_FAILED_NODES)),
        ("Slots listed", private("report/progress.rs", "MAX_SLOTS")),
        ("Waits", private("report/progress.rs", "MAX_WAITS")),
        ("Lanes", private("report/progress.rs", "MAX_PARTS")),
        ("Remarks", private("rollout/pass/panel/asides.rs", "MAX_REMARKS")),
        ("Number", number(MAX_POLICIES)),
        ("Name", bytes(MAX_NAME_BYTES)),
        ("Size", size(MAX_MANIFEST_BYTES)),
        ("Nesting", number(MAX_MANIFEST_DEPTH)),
        ("Values", number(MAX_MANIFEST_VALUES)),
        ("Named reads", number(MAX_READS)),
        ("Shortest", time(MIN_QUERY_INTERVAL)),
        ("Size of a module", size(MAX_MODULE_BYTES)),
        ("Size compiled", size(MAX_COMPILED_BYTES)),
        ("A module's size in gzip", size(MAX_PACKED_BYTES)),
        ("An artifact's", size(MAX_PROOF_BYTES)),
        ("A token", size(MAX_REPLY_BYTES)),
        ("Signatures", number(MAX_SIGNATURES)),
        ("Time for a pull", time(PULL_TIMEOUT)),
        ("Memory", format!("{} + {COMPILE_MEMORY_PER_BYTE} × the module's size", size(COMPILE_MEMORY_BYTES))),
        ("CPU", time(COMPILE_CPU)),
        ("Time", time(COMPILE_TIMEOUT)),
        ("Memory", size(MAX_MEMORY_BYTES)),
        ("Stack", size(MAX_GUEST_STACK_BYTES)),
        ("Elements", number(MAX_TABLE_ELEMENTS)),
        ("Fuel", format!("{} + {} × facts + {} × items + {} × subjects", fuel[0], fuel[1], fuel[2], fuel[3])),
        ("Fuel of one", format!("{CALLS_OF_FUEL_PER_PASS} × that of a call about every node, Plan and slot")),
        ("Time", time(CALL_TIMEOUT)),
        ("One reply", size(MAX_TRANSFER_BYTES)),
        ("Reasons", format!("{} + {} × subjects", size(SAID_BYTES), size(SAID_BYTES_PER_SUBJECT))),
        ("One reason", bytes(rollout::Reason::MAX_BYTES)),
        ("Plans, nodes", number(MAX_AWAITED)),
        ("One note", bytes(rollout::MAX_NOTE_BYTES)),
        ("A label selector", size(MAX_SELECTOR_BYTES)),
        ("Log lines", number(LOG_LINES_PER_MINUTE)),
        ("Rest", format!("{}, doubling to {}", time(FIRST_BACK_OFF), time(LONGEST_BACK_OFF))),
        ("Objects", number(cluster::MAX_READ_OBJECTS)),
        ("Size of its objects", size(cluster::MAX_READ_BYTES)),
        ("Requests", private("cluster/watch/reads/url.rs", "MAX_REQUESTS_PER_SECOND")),
        ("Size of an answer", size(fetch::prometheus::MAX_ANSWER_BYTES)),
        ("Redirects", private("fetch/channel.rs", "MOST_MOVES")),
        ("Size", size(input::MAX_FILE_BYTES)),
        ("Nesting", number(input::MAX_DEPTH)),
        ("Memory for its", size(input::MAX_VALUE_BYTES)),
        ("Memory for copies", size(input::MAX_ALIAS_BYTES)),
        ("Nodes", number(simulate::MAX_NODES)),
        ("Replicas", private("simulate/scenario/fleet.rs", "MAX_REPLICAS")),
        ("Any duration", format!("{} days", number(simulate::Span::LONGEST.0 / (24 * 60 * simulate::MINUTE)))),
        ("Seeds", private("cli/simulate.rs", "MAX_SEEDS")),
    ];
    let page = std::fs::read_to_string(path("../docs/limits.md")).unwrap();
    let rows = Vec::from_iter(page.lines().filter(|line| line.starts_with("| ") && *line != "| What | Limit |"));
    for (row, (what, limit)) in rows.iter().zip(&expected) {
        let cells = Vec::from_iter(row.trim_matches(['|', ' ']).split(" | "));
        assert!(cells[0].starts_with(what) && cells[1] == limit, "{row}\nshould give {what}: {limit}");
    }
    assert_eq!(rows.len(), expected.len());
}

#[test]
fn the_example_of_reads_loads() {
    let page = std::fs::read_to_string(path("../docs/policies.md")).unwrap();
    let section = page.split_once("\n## Reads\n").unwrap().1;
    let example = section.split("```yaml\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let loaded = LOADER.load(&Source::stock("example", format!("stock: skew\n{example}")));
    assert_eq!((loaded.fault(), Vec::from_iter(loaded.facts()), loaded.reads().len()), (None, vec!["pods"], 2));
}
