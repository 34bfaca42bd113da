use std::time::Duration;

use serde_json::json;

use super::*;
use crate::facts::Timestamp;
use crate::rollout::{Entry, Event};

fn read(yaml: &str) -> Result<Notifier, String> {
    let map = json!({"metadata": {"labels": {"usher.upgrade.cattle.io/notify": "true"}}, "data": {KEY: yaml}});
    Notifier::read(&serde_json::from_value(map).unwrap()).unwrap()
}

#[test]
fn a_fault_in_the_file_names_its_cause_and_never_an_address() {
    for (yaml, words) in [
        ("", "format is missing; use one of slack, discord, teams, ntfy, cloudevents"),
        ("slack", "write keys and values"),
        ("format: slack", "addressSecret is missing"),
        ("{format: slack, address: 'https://chat.example/swordfish'}", "put it in a Secret"),
        ("{format: slack, addressSecret: 'https://chat.example/swordfish'}", "the name of a Secret"),
        ("{format: slack, addressSecret: a, level: warn}", "level is \"warn\"; use one of error, info, all"),
        ("{format: slack, addressSecret: a, plan: os}", "did you mean plans?"),
        ("{format: slack, addressSecret: a, plans: []}", "plans is empty"),
    ] {
        let fault = read(yaml).unwrap_err();
        assert!(fault.contains(words) && !fault.contains("swordfish"), "{yaml}: {fault}");
    }
    assert_eq!(
        read("\u{feff}format: ntfy\r\naddressSecret: a\r\nplans: os\r\n"),
        read("{format: ntfy, addressSecret: a, plans: [os]}")
    );
}

#[test]
fn five_hundred_failures_are_one_message_that_discord_takes() {
    let entry = |number: u64, event| {
        let (node, version) = (Some(format!("node-{number}").into()), Some("v2".into()));
        (
            number,
            Entry { node, version, ..Entry::new(Timestamp::default(), event, "*".repeat(2000)).of_plan(&"os".into()) },
        )
    };
    let entries =
        Vec::from_iter((0..1000).map(|number| entry(number, [Event::Failed, Event::Done][number as usize % 2])));
    let notifier = read("{format: discord, addressSecret: a}").unwrap();
    let notice = notifier.first_notice(&entries).unwrap();
    assert_eq!((notice.nodes.len(), notice.next), (500, 999));
    let body: serde_json::Value =
        serde_json::from_str(&notifier.post(&notice, "ops", Timestamp::default()).body).unwrap();
    let content = body["content"].as_str().unwrap();
    assert!(content.contains("and 490 more") && content.chars().count() <= 2000, "{content}");
}

#[test]
fn a_backlog_is_sent_within_each_services_limits() {
    let limits = [
        (Format::Slack, &[(1, 1)][..]),
        (Format::Discord, &[(60, 30)]),
        (Format::Teams, &[(1, 4), (30, 60), (3600, 100), (7200, 150), (86_400, 1800)]),
        (Format::Ntfy, &[(60, 60 + 12), (3600, 60 + 720)]),
    ];
    for (format, windows) in limits {
        let (mut pace, start) = (Pace::default(), Timestamp::from_second(1_900_000_000).unwrap());
        let send = |now: &mut Timestamp, _| {
            *now += pace.wait(*now);
            pace.count(format, Duration::ZERO, *now);
            Some(now.as_second() - start.as_second())
        };
        let times = Vec::from_iter((0..2000).scan(start, send));
        for (seconds, most) in windows {
            let count = times.iter().filter(|time| *time < seconds).count();
            assert!((1..=*most).contains(&count), "{format:?} sends {count} in {seconds} s");
        }
    }
}
