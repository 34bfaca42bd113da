//! docs/history.md: what each service is sent, and what a notifier does when that fails.

use usher_tests::*;

const HOSTILE: &str = "@everyone <!channel> <@1> *bold* [x](http://x.example) <at>a</at> {{DATE(1)}}";

#[test]
fn each_format_tells_of_a_rollout_and_a_failure_in_plain_text_and_not_of_each_node() {
    let (cluster, receiver) = (Cluster::with_nodes(4), Receiver::default());
    receiver.listen(&cluster);
    manual("history", "Notifications")
        .replace("https://chat.example/hooks/secret", &receiver.url("slack"))
        .follow(&cluster);
    assert_eq!(receiver.at("slack")[0].json()["text"], "staging: This is a test of the notifier team-chat.");
    let others = [
        ("discord", "format: discord"),
        ("teams", "format: teams"),
        ("ntfy", "format: ntfy, level: error"),
        ("all", "format: cloudevents, level: all, cluster: a/b"),
        ("other", "format: slack, plans: [k3s-*]"),
    ];
    others
        .iter()
        .flat_map(|(name, settings)| receiver.notifier(name, settings))
        .for_each(|object| cluster.apply(object));
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    cluster.script(Script::any().node("n2").fails(1, HOSTILE));
    cluster.apply(plan("os"));
    eventually("the failure is told, and what to do", || {
        receiver.at("ntfy").iter().any(|it| it.body.contains("usher skip os n2"))
    });
    cluster.cli(&["skip", "os", "n2"]).succeeded();
    let has_ended = |name: &&str| receiver.at(name).iter().any(|request| request.body.contains("finished rolling out"));
    eventually("the end is told", || ["slack", "discord", "teams", "all"].iter().all(has_ended));
    assert_eq!(["slack", "discord", "teams", "ntfy", "other"].map(|name| receiver.at(name).len()), [5, 4, 4, 2, 0]);

    let slack = Vec::from_iter(receiver.at("slack").iter().skip(1).map(|request| request.json()));
    assert_eq!(slack[0]["text"], "staging: Plan os has begun to roll out v1; 0/4 nodes are done.");
    assert_eq!(slack[3]["text"], "staging: Plan os has finished rolling out v1; 3/4 nodes are done, and 1 skipped.");
    let text = slack[1]["text"].as_str().unwrap();
    assert!(
        text.contains("failed with v1 on n2") && text.contains("&lt;!channel&gt;") && slack[1]["mrkdwn"] == false,
        "{text}"
    );
    assert!(!text.contains(['<', '>']) && !text.contains("@everyone"), "{text}");

    let discord = receiver.at("discord");
    let (body, content) = (discord[1].json(), discord[1].json()["content"].as_str().unwrap().to_owned());
    assert_eq!((&*discord[1].path, &body["allowed_mentions"]), ("/discord?wait=true", &json!({"parse": []})));
    assert!(
        content.contains(r"\*bold\* \[x\]\(http\:") && !content.contains("@everyone") && !content.contains("<@1>"),
        "{content}"
    );
    assert!(discord[2].at - discord[1].at >= secs(2));

    let attachment = receiver.at("teams")[1].json()["attachments"][0].take();
    let run = &attachment["content"]["body"][0]["inlines"][0];
    assert_eq!([&attachment["contentType"], &run["type"]], ["application/vnd.microsoft.card.adaptive", "TextRun"]);
    assert!(
        run["text"].as_str().is_some_and(|it| it.contains("*bold*") && !it.contains("<at>") && !it.contains("{{")),
        "{run}"
    );

    let ntfy = &receiver.at("ntfy")[0];
    assert_eq!(
        ["x-title", "x-priority", "x-markdown"].map(|name| ntfy.headers[name].to_str().unwrap()),
        ["usher: os", "high", "no"]
    );
    assert!(ntfy.body.contains(HOSTILE));

    let all = Vec::from_iter(receiver.at("all").iter().map(Received::json));
    let count = |event: &str| all.iter().filter(|it| it["type"] == format!("io.cattle.upgrade.usher.{event}")).count();
    assert_eq!(["began", "done", "failed", "skip-requested", "skipped", "ended"].map(count), [1, 3, 1, 1, 1, 1]);
    assert_eq!(
        [&all[0]["specversion"], &all[0]["source"], &all[0]["subject"]],
        ["1.0", "/usher/a%2Fb/system-upgrade", "os"]
    );
    assert!(all.is_sorted_by(|one, next| one["id"].as_str() < next["id"].as_str()));
    assert_eq!(receiver.at("all")[0].headers["content-type"], "application/cloudevents+json");
}

#[test]
fn a_notifier_that_cannot_send_says_why_holds_no_rollout_and_loses_nothing() {
    let (cluster, receiver) = (Cluster::with_nodes(1), Receiver::default());
    receiver.listen(&cluster);
    let [mut secret, notifier] = receiver.notifier("chat", "format: slak");
    secret["metadata"]["labels"] = json!({});
    secret["stringData"]["address"] = format!("{}\n", receiver.url("chat/swordfish")).into();
    [secret, notifier].into_iter().for_each(|object| cluster.apply(object));
    let controller = cluster.usher();
    cluster.apply(plan("os"));
    cluster.wait_complete("os", "v1");
    let says = |words: &str| {
        eventually(&format!("it says {words}"), || cluster.cli(&["notify", "list"]).stdout.contains(words))
    };
    says("did you mean slack?");
    assert!(cluster.cli(&["notify", "test", "chat"]).failed().contains("did you mean slack?"));
    assert!(cluster.cli(&["notify", "test", "chad"]).failed().contains("there is chat"));

    let [secret, notifier] = receiver.notifier("chat", "format: slack");
    cluster.delete("ConfigMap", "chat");
    cluster.apply(notifier);
    says("give it the label usher.upgrade.cattle.io/offered=true");
    assert!(cluster.cli(&["notify", "test", "chat"]).stdout.contains("is not offered"));
    assert!(receiver.at("").is_empty());

    receiver.refuse_next(404, "0");
    receiver.refuse_next(429, "20");
    cluster.patch("Secret", "chat", json!({"metadata": secret["metadata"]}));
    says("429 Too Many Requests");
    controller.kill();
    cluster.usher();
    eventually("both messages have come", || receiver.at("chat/swordfish").len() == 4);
    let requests = receiver.at("chat");
    let told = Vec::from_iter(requests.iter().map(|request| (request.status, request.body.contains("has begun"))));
    assert_eq!(told, [(404, true), (429, true), (200, true), (200, false)]);
    assert!(requests[2].at - requests[1].at >= secs(20));
    says("ready");
    assert!(controller.log().contains("404") && !controller.log().contains("swordfish"));

    cluster.script(Script::plan("short").held());
    cluster.apply(plan("short"));
    cluster.wait_upgrades("short", 1);
    cluster.delete("Plan", "short");
    cluster.release_all();
    eventually("its end is told", || {
        receiver.at("chat").iter().any(|it| it.body.contains("of v1 unfinished: the Plan is deleted"))
    });

    // What a notifier has passed over stays untold when its level is raised.
    let parse = |json: &Value| serde_json::from_str::<Value>(json.as_str().unwrap()).unwrap();
    let notifiers = || cluster.get("ConfigMap", &format!("{CONTROLLER_NAME}-notifiers"))["data"].take();
    let head = || cluster.get("ConfigMap", &format!("{CONTROLLER_NAME}-history-0"))["data"].take();
    cluster.cli(&["pause", "os"]).succeeded();
    eventually("the pause is behind it", || {
        let (page, position) = (head(), parse(&notifiers()["notifiers.json"])["chat"]["position"].as_u64().unwrap());
        page["recent.jsonl"].as_str().unwrap().contains("paused")
            && position >= parse(&page["head.json"])["next"].as_u64().unwrap()
    });
    cluster.apply(receiver.notifier("chat", "format: slack, level: all")[1].clone());
    cluster.cli(&["resume", "os"]).succeeded();
    eventually("the resume is told", || receiver.at("chat").iter().any(|it| it.body.contains("resumed by admin")));
    assert!(!receiver.at("chat").iter().any(|it| it.body.contains("paused by")));
}
