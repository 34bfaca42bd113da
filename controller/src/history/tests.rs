use std::collections::BTreeMap;

use jiff::SignedDuration;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::facts::{Facts, Target, Text, Timestamp};
use crate::rollout::{Cause, Counts, Entry, Event, Held, Outcome, PlanReport, Reason, Standing, Wait, WaitSource};

const ROOM: usize = 1 << 20;

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_900_000_000 + seconds).unwrap()
}

fn entry(seconds: i64, event: Event, node: &str, version: &str) -> Entry {
    let (node, version) = (Some(node.into()), Some(version.into()));
    Entry { node, version, ..Entry::new(at(seconds), event, "").of_plan(&"os".into()) }
}

/// The journal after a pass with these entries, as it is read back.
fn with(journal: &Journal, entries: Vec<Entry>, room: usize) -> Journal {
    let draft = journal.draft(
        &mut Outcome { entries, ..Outcome::default() },
        &Facts::default(),
        &BTreeMap::new(),
        &BTreeMap::new(),
        at(0),
    );
    Journal::decode(draft.unwrap().finish().0.encode(room).as_deref())
}

/// Stores the page unless another has been stored since `known` was read.
fn store(pages: &mut Vec<Page>, known: Option<&Page>, mut page: Page) -> bool {
    let is_current = pages.last() == known;
    if is_current {
        page.pack();
        pages.retain(|old| old.number % PAGES != page.number % PAGES);
        pages.push(Page::read(&page.to_config_map("usher")).unwrap());
    }
    is_current
}

fn archive(pages: &mut Vec<Page>, journal: &mut Journal) {
    let known = pages.last().cloned();
    let mut page = Page::after(known.as_ref(), at(0));
    page.take_from(journal);
    journal.drop_through(&page.head.cursor);
    assert!(store(pages, known.as_ref(), page));
}

fn nodes_of(history: &History) -> Vec<String> {
    history.entries.iter().map(|entry| entry.node.as_deref().unwrap_or("gap").to_owned()).collect()
}

#[test]
fn two_controllers_with_old_copies_and_lost_replies_store_each_entry_once() {
    for seed in 0..8 {
        let mut random = StdRng::seed_from_u64(seed);
        let (mut journal, mut pages, mut count) = (Journal::default(), Vec::<Page>::new(), 0);
        let mut copies: [(Journal, Option<Page>); 2] = Default::default();
        for _ in 0..300 {
            let (own, known) = &mut copies[random.random_range(0..2)];
            match random.random_range(0..5) {
                0 | 1 => {
                    // Noise, so that pages fill.
                    let noise = String::from_iter((0..1500).map(|_| random.random_range('0'..='z')));
                    count += 1;
                    journal = with(
                        &journal,
                        vec![Entry { reason: noise.into(), ..entry(count, Event::Done, &count.to_string(), "v1") }],
                        ROOM,
                    );
                    known.iter().for_each(|page| journal.drop_through(&page.head.cursor));
                    *own = journal.clone();
                }
                2 => *known = pages.last().cloned(),
                _ => {
                    let mut page = Page::after(known.as_ref(), at(count));
                    let is_new = !page.take_from(own).is_empty();
                    if is_new && store(&mut pages, known.as_ref(), page) && random.random() {
                        *known = pages.last().cloned();
                    }
                }
            }
        }
        assert!(pages.len() > 1, "seed {seed} fills a page");
        assert_eq!(
            nodes_of(&History::new(pages, &journal)),
            Vec::from_iter((1..=count).map(|it| it.to_string())),
            "seed {seed}"
        );
    }
}

#[test]
fn entries_that_had_no_room_are_a_gap_and_an_old_ledger_doubles_none() {
    let done =
        |range: std::ops::Range<i64>| Vec::from_iter(range.map(|it| entry(it, Event::Done, &it.to_string(), "v1")));
    let (mut pages, old) = (Vec::new(), with(&Journal::default(), done(1..3), ROOM));
    let mut journal = with(&old, done(3..4), ROOM);
    archive(&mut pages, &mut journal);
    let mut restored = with(&old, done(4..5), ROOM);
    archive(&mut pages, &mut restored);
    let crowded = with(&restored, done(5..50), 340);
    assert_eq!(nodes_of(&History::new(pages, &crowded)), ["1", "2", "3", "gap", "4", "gap", "48", "49"]);
}

#[test]
fn a_damaged_page_is_a_gap_and_the_next_is_written_after_it() {
    let (mut pages, mut journal) =
        (Vec::new(), with(&Journal::default(), vec![entry(1, Event::Done, "a", "v1")], ROOM));
    archive(&mut pages, &mut journal);
    let mut map = pages[0].to_config_map("usher");
    map.data.as_mut().unwrap().insert("head.json".into(), "{".into());
    pages = vec![Page::read(&map).unwrap()];
    archive(&mut pages, &mut with(&journal, vec![entry(2, Event::Done, "b", "v1")], ROOM));
    assert_eq!(nodes_of(&History::new(pages, &Journal::default())), ["gap", "a", "gap", "b"]);
}

#[test]
fn the_ring_holds_a_rollout_of_5000_nodes_with_every_step_and_a_wait_at_each() {
    use Event::*;
    let steps = [
        Admitted, Preparing, Admitted, Preparing, Admitted, Preparing, Admitted, Draining, Upgrading, Rebooting,
        Settling, Done,
    ];
    let (mut random, mut pages, mut now) = (StdRng::seed_from_u64(1), Vec::<Page>::new(), at(0));
    // A tenth of them, since the compressor is slow in a test build. Each member is compressed on its own.
    for _ in 0..500 {
        let node = format!(
            "ip-10-{}-{}.{:016x}.eu-central-1.compute.internal",
            random.random::<u8>(),
            random.random::<u8>(),
            random.random::<u64>()
        );
        let known = pages.last().cloned();
        let mut page = Page::after(known.as_ref(), now);
        for event in steps {
            now += SignedDuration::from_millis(random.random_range(0..60_000));
            let reason = "its pod is ready, and the node is cordoned".into();
            page.add(&Entry { at: now, reason, attempt: Some(1), ..entry(0, event, &node, "v1.31.2-k3s1") });
            let message =
                format!("{node} is held: pod app/web-{:010x} has yet to be ready, until {now}", random.random::<u32>());
            let waits = vec![Held {
                policy: Some("standard".into()),
                nodes: vec![node.as_str().into()],
                message: message.into(),
            }];
            page.add(&Entry { at: now, waits, node: None, ..entry(0, Status, "", "v1.31.2-k3s1") });
        }
        assert!(store(&mut pages, known.as_ref(), page));
    }
    let bytes: usize =
        pages.iter().map(|page| page.to_config_map("usher").binary_data.unwrap()["entries.jsonl.gz"].0.len()).sum();
    println!("5,000 nodes take {} pages", 10 * bytes / PAGE_BYTES);
    assert!(10 * bytes < (PAGES as usize - 1) * PAGE_BYTES, "{bytes}");
    assert_eq!(History::new(pages, &Journal::default()).visits().len(), 500);
}

#[test]
fn a_wait_for_a_person_is_recorded_once_and_a_flapping_wait_ever_less_often() {
    let report = |reason: Reason| {
        let wait = Wait {
            source: WaitSource::Core(Cause::Drain),
            nodes: Vec::new(),
            count: 0,
            reason: reason.into(),
            stops: false,
        };
        [PlanReport { name: "os".into(), waits: vec![wait], ..PlanReport::default() }]
    };
    let (mut page, mut statuses) = (Page::default(), Statuses::default());
    for second in 0..3600 {
        if second == 1800 {
            statuses = Statuses::default();
        }
        statuses.see(&report(Reason::new(format!("{second} pods are left")).awaiting_person("do this")), at(second));
        statuses.add_to(&mut page, &[], at(second));
    }
    let count = |event| page.entries_from(0).iter().filter(|(_, entry)| entry.event == event).count();
    assert_eq!(count(Event::NeedsPerson), 1);
    assert!((40..70).contains(&count(Event::Status)), "{}", count(Event::Status));

    // The same words about another target, and about a Plan that is created again, are news.
    let [old] = report(Reason::new("3599 pods are left").awaiting_person("do this"));
    let current = Some(Target { version: "v2".into(), hash: "2".into(), ..Target::default() });
    for (second, uid) in [(3600, ""), (3700, "again")] {
        let next = page.head.next;
        statuses.see(&[PlanReport { current: current.clone(), uid: uid.into(), ..old.clone() }], at(second));
        statuses.add_to(&mut page, &[entry(second, Event::Target, "", "v2")], at(second + 5));
        let added = page.entries_from(next).into_iter().map(|(_, entry)| (entry.event, entry.version, entry.at));
        let expected = [Event::Status, Event::NeedsPerson].map(|event| (event, Some("v2".into()), at(second)));
        assert_eq!(Vec::from_iter(added), expected);
    }
}

#[test]
fn a_wait_of_two_seconds_is_recorded_once_though_it_ended_between_two_writes_or_is_a_gap() {
    let (mut page, mut statuses) = (Page::default(), Statuses::default());
    let see = |statuses: &mut Statuses, second: i64| {
        let reason = Reason::new(format!("at {second}")).into();
        let wait = Wait { source: WaitSource::Core(Cause::Drain), nodes: Vec::new(), count: 0, reason, stops: false };
        statuses.see(&[PlanReport { name: "os".into(), waits: vec![wait], ..PlanReport::default() }], at(second));
    };
    let words = |page: &Page| {
        let entries = page.entries_from(0).into_iter();
        Vec::from_iter(
            entries.map(|(_, entry)| entry.waits.first().map_or("gap".into(), |held| held.message.to_string())),
        )
    };
    [0, 2, 4].into_iter().for_each(|second| see(&mut statuses, second));
    // A write that fails, and two that do not.
    statuses.add_to(&mut page.clone(), &[], at(10));
    (0..2).for_each(|_| _ = statuses.add_to(&mut page, &[], at(10)));
    assert_eq!(words(&page), ["at 0", "at 2", "at 4"]);

    (1..=17).for_each(|minute| see(&mut statuses, minute * 100));
    statuses.see(&[], at(1800));
    (0..2).for_each(|_| _ = statuses.add_to(&mut page, &[], at(1800)));
    assert_eq!((&words(&page)[3..5], words(&page).len()), (&["gap".to_owned(), "at 200".to_owned()][..], 20));
}

/// One step an hour: `v1` makes that the target, `+n` and `-n` are a node's success and failure, `!` is a complete Plan, and
/// `skips` one with a skipped node. Gives the answer an hour after the last, for a soak of an hour and a half.
fn served(steps: &str, theirs: Option<&str>) -> Option<Text> {
    let (mut releases, mut report) = (Releases::default(), PlanReport { name: "os".into(), ..PlanReport::default() });
    let mut now = 0;
    for step in steps.split(' ') {
        let (version, mut entries) = (report.current.clone().unwrap_or_default().version, Vec::new());
        report.complete = matches!(step, "!" | "skips");
        report.counts = Counts::from_iter([(Standing::Done, 1), (Standing::Skipped, (step == "skips").into())]);
        match step.split_at(1) {
            ("+", node) => entries.push(entry(now, Event::Done, node, &version)),
            ("-", node) => entries.push(entry(now, Event::Failed, node, &version)),
            _ if report.complete || step == "." => {}
            _ => report.current = Some(Target { version: step.into(), ..Target::default() }),
        }
        releases.follow(&report, &entries, true, at(now));
        now += 3600;
    }
    releases.soaked(SignedDuration::from_mins(90), at(now), theirs).ok().cloned()
}

#[test]
fn only_a_version_that_has_soaked_and_stands_is_served() {
    for (steps, theirs, answer) in [
        ("v1 !", None, None),
        ("v1 ! .", None, Some("v1")),
        ("v1 ! v2 !", None, Some("v1")),
        ("v1 ! v2 ! .", Some("v1"), Some("v2")),
        ("v1 skips .", None, Some("v1")),
        ("v1 ! v2 -a skips . .", None, Some("v1")),
        ("v1 ! v2 -a +b ! . .", None, Some("v1")),
        ("v1 ! v2 -a +a ! .", None, Some("v2")),
        ("v1 ! . -a", None, None),
        ("v1 ! . -a +a !", None, None),
        ("v1 ! v2 ! . -a", None, Some("v1")),
        ("v1 ! v2 ! . -a", Some("v2"), None),
        ("v1 ! v2 ! . v1", None, Some("v1")),
        ("v1 ! v2 ! . v1", Some("v2"), None),
        ("v1 ! v2 ! . v1 v2", Some("v1"), Some("v2")),
        ("v1 ! v2 ! . v1 +a", Some("v2"), Some("v1")),
        ("v1 ! v2 ! . v1 +a ! v2 !", None, Some("v1")),
        ("v1 ! v2 ! . v1 +a ! v3 ! .", Some("v2"), Some("v3")),
        ("v1 ! v3 ! . v2 +a !", Some("v3"), None),
        ("v1 ! v3 ! . v2 +a ! .", Some("v3"), Some("v2")),
        ("v1 -a -b -c -d -e -f -g -h -i -j +a +b +c +d +e +f +g +h +i +j ! .", None, Some("v1")),
        ("v1.10.0 ! . v1.9.0", None, None),
        ("v1.9.0-k3s2 ! . v1.9.0-k3s1", None, None),
        ("v1.9.0-rc4 ! . v1.9.0", None, Some("v1.9.0-rc4")),
        ("beta ! alpha ! .", None, Some("alpha")),
        ("beta ! alpha ! . beta", None, Some("beta")),
        ("v1 ! .", Some("v5"), None),
    ] {
        assert_eq!(served(steps, theirs).as_deref(), answer, "{steps}, asked with {theirs:?}");
    }
}

#[test]
fn an_entry_of_a_later_release_is_kept_and_read() {
    let line = r#"{"at":"2030-01-07T09:00:00Z","event":"new-kind","plan":"os","extra":1}"#;
    let (mut page, journal) =
        (Page::default(), Journal::decode(Some(&format!(r#"{{"entries":[{line}],"more":true}}"#))));
    assert_eq!(page.take_from(&journal)[0].event, Event::Unknown);
    assert_eq!(page.to_config_map("usher").data.unwrap()["recent.jsonl"].trim(), line);
}

/// These are as they were first stored, and must never be regenerated.
#[test]
fn a_stored_journal_goes_on_from_a_stored_page() {
    let journal = Journal::decode(Some(include_str!("../../tests/fixtures/history-1/journal.json")));
    let page =
        Page::read(&serde_json::from_str(include_str!("../../tests/fixtures/history-1/page.json")).unwrap()).unwrap();
    assert!(journal.follows(&page.head.cursor));
    let history = History::new(vec![page], &journal);
    assert!(history.entries.iter().all(|entry| !matches!(entry.event, Event::Gap | Event::Unknown)));
    let outcomes = Vec::from_iter(history.visits().into_iter().map(|visit| visit.outcome));
    assert_eq!(outcomes.iter().filter(|outcome| **outcome == Some(Event::Done)).count(), 12);
    assert_eq!(journal.releases["os"].soaked(SignedDuration::ZERO, at(0), None).map(|version| &**version), Ok("v3"));
}
