use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;
use usher_sdk::testing::{World, json};

use super::Cel;

fn world(config: Value) -> World<Cel> {
    let mut world = World::new(config);
    world.node("db-1").label("pool", "db").label("example.com/weight", "10").taint("dedicated", "db", "NoSchedule");
    world.node("web-1").label("pool", "web").label("example.com/weight", "9").annotation("hold", "yes");
    world.node("web-2").label("pool", "web").ready(false).cordon(Cordon::ByOther).kubelet_version("v1.32.0");
    world.plan("os").label("team", "infra");
    world
}

#[test]
fn a_node_starts_only_if_its_rule_is_true() {
    for (rule, admitted) in [
        ("node.labels.pool == 'web'", &["web-1", "web-2"][..]),
        ("node.labels['pool'] in ['db']", &["db-1"]),
        ("!('example.com/weight' in node.labels)", &["web-2"]),
        ("int(node.labels[?'example.com/weight'].orValue('0')) < 10", &["web-1", "web-2"]),
        ("node.labels.pool == 'web' && node.labels.exists(key, key.endsWith('weight'))", &["web-1"]),
        ("!has(node.annotations.hold)", &["db-1", "web-2"]),
        ("node.taints.all(taint, taint.key != 'dedicated')", &["web-1", "web-2"]),
        ("node.ready && !node.cordoned && node.conditions.DiskPressure == 'False'", &["db-1", "web-1"]),
        ("node.name.matches('^w.*-[2-9]$') && node.kubeletVersion.startsWith('v1.32')", &["web-2"]),
        ("[1].all(node, node == 1) && node.name == 'db-1'", &["db-1"]),
    ] {
        assert_eq!(world(json!({"admit": rule})).admitted("os"), admitted, "{rule}");
    }
}

#[test]
fn a_rule_that_names_no_node_holds_the_whole_plan_and_sees_each_new_slot() {
    let rule = "plan.underWay < (plan.done == 0 ? 1 : plan.total)";
    let mut world = world(json!({"admit": [
        "plan.name == 'os' && plan.version == 'v1' && plan.labels.team == 'infra' && plan.spec.concurrency == 1",
        {"expression": rule, "message": "the first node goes alone"},
    ]}));
    assert_eq!(world.fill("os"), ["db-1"]);
    let hold = world.admit_plan("os");
    assert_eq!(hold, "hold: the first node goes alone");
    assert_eq!(hold.fact.unwrap(), rule);
    assert_eq!(world.finish("os", "db-1").fill("os").len(), 2);
}

#[test]
fn a_rule_that_cannot_be_evaluated_or_is_no_test_holds() {
    let hold = |rule| world(json!({"admit": rule})).admit_node("os", "db-1");
    assert_eq!(
        hold("node.labels.zone != 'a'"),
        "hold: `node.labels.zone != 'a'` cannot be evaluated: No such key: zone"
    );
    assert_eq!(hold("node.name"), "hold: `node.name` is neither true nor false");
    assert!(hold("node.name.matches('(')").reason.contains("cannot be evaluated"));
}

#[test]
fn a_rule_on_the_time_is_asked_again_when_that_changes() {
    let mut world = world(json!({"admit": "now.weekday == 'Monday' && now.hour >= 18", "timeZone": "Asia/Kolkata"}));
    assert_eq!(world.admit_plan("os").verdict, "hold");
    assert_eq!(world.wake(), Some(world.after("30m")));
    assert_eq!(world.advance("30m").admit_plan("os"), "pass");
}

#[test]
fn a_node_is_released_when_its_rule_is_true() {
    let mut world = world(json!({"release": "slot.rebooted || slot.seconds >= 60"}));
    world.start("os", "db-1").phase(Phase::Settling);
    world.start("os", "web-1").phase(Phase::Settling);
    assert_eq!(world.advance("57s").release("os", "db-1"), "wait: `slot.rebooted || slot.seconds >= 60` is false");
    assert_eq!(world.wake(), Some(world.after("3s")));
    world.node("web-1").reboot();
    assert_eq!(world.release("os", "web-1"), "pass");
    assert_eq!(world.advance("3s").release("os", "db-1"), "pass");
}

#[test]
fn a_rule_sees_the_reads_of_the_manifest_and_holds_without_them() {
    let mut world = world(json!({"admit": "!reads.batch.exists(pod, pod.spec.nodeName == node.name)"}));
    assert_eq!(world.admit_node("os", "db-1"), "hold: the read batch is not granted");
    assert_eq!(world.read("batch", [json!({"spec": {"nodeName": "web-1"}})]).admitted("os"), ["db-1", "web-2"]);
    assert_eq!(
        world.read_unavailable("batch", "forbidden").admit_node("os", "db-1"),
        "hold: cannot read batch: forbidden"
    );
}

#[test]
fn whole_numbers_and_fractions_compare_with_each_other() {
    let mut world = world(json!({"admit": "reads.load.all(sample, sample.value < 1 && sample.value >= 0.0)"}));
    assert_eq!(world.read("load", [json!({"value": 0.5}), json!({"value": 0})]).admit_plan("os"), "pass");
}

#[test]
fn lower_ranks_go_first_and_a_node_without_one_goes_last() {
    let order = |rank| world(json!({"rank": rank})).rank_nodes("os");
    assert_eq!(order("node.labels.pool == 'db'"), ["web-1", "web-2", "db-1"]);
    assert_eq!(order("[node.labels.pool == 'db', node.ready]"), ["web-2", "web-1", "db-1"]);

    let mut world = world(json!({"rank": "int(node.labels['example.com/weight'])"}));
    assert_eq!(world.rank_nodes("os"), ["web-1", "db-1", "web-2"]);
    assert!(world.remarks("os")[0].ends_with("gives no rank for web-2, which will go last"));
}

#[test]
fn mistakes_that_show_in_the_text_are_refused_at_load() {
    for (config, part) in [
        (json!({}), "has no rule"),
        (json!({"admit": "node.name =="}), "at column"),
        (json!({"admit": "node.label.pool == 'a'"}), "`node` has no `label`; it has name, labels"),
        (json!({"admit": "node.name == web"}), "there is no `web`"),
        (json!({"admit": "node.name.startswith('a')"}), "there is no function `startswith`"),
        (json!({"admit": "size(node.annotations) > 0"}), "name one key of node.annotations"),
        (json!({"rank": "slot.attempt"}), "`rank` uses `slot`"),
        (json!({"admit": {"expression": "true", "giveBack": true}}), "only a rule under proceed"),
        (json!({"admit": "slots.node == 'a'"}), "`slots` is a list"),
        (json!({"admit": "now.time > timestamp('2030-01-01')"}), "a time such as"),
        (json!({"admit": "now.time - node.created > duration('1 hour')"}), "1 hour"),
        (json!({"release": {"rule": "true"}}), "`rule` is not a setting"),
        (json!({"admit": format!("{}true{}", "[".repeat(200), "]".repeat(200))}), "`admit` is wrong"),
    ] {
        let error = World::<Cel>::check(config).unwrap_err();
        assert!(error.contains(part), "{error}");
    }
}

#[test]
fn a_rule_sees_the_other_slots_of_every_plan() {
    let rule = "slots.all(s, s.node != 'db-1' || (s.plan == 'k3s' && s.phase == 'settling'))";
    let mut world = world(json!({"admit": rule, "proceed": "size(slots) == 0 || slots[0].node == 'web-1'"}));
    world.start("k3s", "db-1");
    assert_eq!(world.proceed("k3s", "db-1", Step::Evict), "pass");
    assert_eq!(world.admit_plan("os").verdict, "hold");
    world.slot("k3s", "db-1").phase(Phase::Settling);
    assert_eq!(world.admit_plan("os"), "pass");
    world.start("k3s", "web-1");
    let verdicts = ["db-1", "web-1"].map(|node| world.proceed("k3s", node, Step::Evict).verdict);
    assert_eq!(verdicts, ["pass", "wait"]);
}

#[test]
fn a_step_waits_unless_a_false_rule_gives_the_slot_back() {
    let mut world = world(json!({"proceed": [
        {"expression": "slot.step != 'upgrade'", "message": "not yet"},
        {"expression": "node.ready", "message": "it is down", "giveBack": true},
    ]}));
    world.start("os", "db-1");
    world.start("os", "web-2");
    assert_eq!(world.proceed("os", "db-1", Step::Evict), "pass");
    assert_eq!(world.proceed("os", "db-1", Step::Upgrade), "wait: not yet");
    assert_eq!(world.proceed("os", "web-2", Step::Upgrade), "give back: it is down");
}

#[test]
fn only_a_rule_that_is_false_gives_a_slot_back() {
    let rules = ["reads.ticket[0].open", "node.ready"].map(|rule| json!({"expression": rule, "giveBack": true}));
    let mut world = world(json!({"proceed": rules}));
    world.reply("ticket", "os", Some("web-1"), json!({"open": true}));
    world.start("os", "db-1").phase(Phase::Draining);
    world.start("os", "web-2").phase(Phase::Draining);
    assert_eq!(world.proceed("os", "db-1", Step::Evict), "wait: waiting to read ticket");
    assert_eq!(world.proceed("os", "web-2", Step::Evict), "give back: `node.ready` is false");
    for (reply, verdict) in [(json!({}), "wait"), (json!({"open": false}), "give back")] {
        assert_eq!(
            world.reply("ticket", "os", Some("db-1"), reply).proceed("os", "db-1", Step::Evict).verdict,
            verdict
        );
    }
}

#[test]
fn a_rule_on_timestamps_is_asked_again_just_when_its_answer_changes() {
    for rule in [
        "now.time - node.created >= duration('90m')",
        "node.created + duration('1h30m') <= now.time",
        "timestamp(reads.backups[0].at) - now.time <= duration('0s')",
        "!(now.time < timestamp('2026-01-05T19:00:00+05:30'))",
    ] {
        let mut world = world(json!({"admit": rule}));
        world.read("backups", [json!({"at": "2026-01-05T13:30:00Z"})]);
        assert_eq!(
            (world.admit_node("os", "db-1").verdict, world.wake()),
            ("hold", Some(world.after("90m"))),
            "{rule}"
        );
        assert_eq!(world.advance("90m").admit_node("os", "db-1"), "pass", "{rule}");
        assert_eq!((world.advance("1s").admit_node("os", "db-1").verdict, world.wake()), ("pass", None), "{rule}");
    }
    for rule in ["now.time > duration('1h')", "now.time + now.time > now.time", "now.time > 5", "5 < now.time"] {
        assert!(world(json!({"admit": rule})).admit_plan("os").reason.contains("cannot be evaluated"), "{rule}");
    }
}

#[test]
fn the_node_that_was_upgraded_longest_ago_can_go_first() {
    let mut world = world(json!({"rank": "[has(node.upgradedAt), node.?upgradedAt.orValue(node.created)]"}));
    world.finish("k3s", "web-1").advance("1h").finish("k3s", "db-1");
    assert_eq!(world.rank_nodes("os"), ["web-2", "web-1", "db-1"]);
}

#[test]
fn a_reply_for_each_node_is_judged_for_each_node() {
    let mut world = world(json!({"admit": "reads.ticket[0].open"}));
    world.reply("ticket", "os", Some("db-1"), json!({"open": false}));
    world.reply("ticket", "os", Some("web-1"), json!({"open": true}));
    assert_eq!(world.admitted("os"), ["web-1"]);
}

/// `(reads.all + [])` is the same list, and gets no lookup.
#[test]
fn looking_items_up_gives_what_going_through_them_all_gives() {
    let values = [json!("db-1"), json!("web-1"), json!(["db-1", "db-1", 1]), json!({"db-1": 1}), json!(1), json!(null)];
    let items = values.iter().flat_map(|on| [json!({"on": on, "ok": true}), json!({"on": on, "ok": false})]);
    let items = Vec::from_iter(items.chain([json!({"ok": true}), json!("db-1")]));
    let tests = [
        "i.on == node.name",
        "i.ok && node.name == i['on']",
        "i.on != node.name || i.ok",
        "!(node.name in i.on) || i.ok",
        "node.name in i.on && i.ok",
        "i.on == node.name || i.ok",
        "i.on != node.name && i.ok",
        "!(i.on == 'db-1' && !i.ok)",
        "has(node.labels.zone) && i.on == node.labels.zone",
        "has(i.on) == node.ready",
        "i.on == i.on",
        "i == node.name",
        "LIST.exists(o, o.on == i.on && o != i)",
    ];
    let macros =
        ["LIST.all(i, TEST)", "LIST.exists(i, TEST)", "LIST.exists_one(i, TEST)", "size(LIST.filter(i, TEST)) == 1"];
    let (mut seen, mut lookups) = (std::collections::BTreeSet::new(), 0);
    for rule in macros.iter().flat_map(|each| tests.map(|test| each.replace("TEST", test))) {
        let mut tree = crate::syntax::parse(&rule.replace("LIST", "reads.all")).unwrap().0;
        let mut found = Vec::new();
        crate::lookup::rewrite(&mut tree, &mut found);
        lookups += found.len();
        for chosen in
            (0..items.len()).flat_map(|first| [1, 2, 5].map(|count| items.iter().cycle().skip(first).take(count)))
        {
            let [quick, plain] = ["reads.all", "(reads.all + [])"].map(|list| {
                let mut world = world(json!({"admit": rule.replace("LIST", list)}));
                let answer = world.read("all", chosen.clone().cloned()).admit_node("os", "db-1");
                (answer.passes(), answer.reason.contains("cannot be evaluated"))
            });
            assert_eq!(quick, plain, "{rule} on {:?}", Vec::from_iter(chosen));
            seen.insert(quick);
        }
    }
    assert_eq!((seen.len(), lookups), (3, 22));
}
