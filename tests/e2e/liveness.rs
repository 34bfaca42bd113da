//! `status` and `why` say so when no controller is alive, and only then.

use jiff::{SignedDuration, Timestamp};
use usher_tests::*;

use crate::commands::{ask, says};

const DEAD: &str = "no usher controller is running in system-upgrade";
const LEASE_SECONDS: u64 = 4;

fn with_short_lease<'a>(cluster: &'a Cluster, elect: &str) -> Launch<'a> {
    cluster
        .controller()
        .arg(elect)
        .env("CATTLE_ELECTION_LEASE_DURATION", &format!("{LEASE_SECONDS}s"))
        .env("CATTLE_ELECTION_RENEW_DEADLINE", "3s")
        .env("CATTLE_ELECTION_RETRY_PERIOD", "1s")
}

#[test]
fn a_dead_controller_is_bad_news_and_an_idle_one_is_not_with_or_without_election() {
    for elect in ["--leader-elect=true", "--leader-elect=false"] {
        let cluster = Cluster::with_nodes(1);
        let controller = with_short_lease(&cluster, elect).start();
        cluster.script(Script::any().held());
        cluster.apply(plan("os"));
        cluster.wait_message("os", &["n1 is upgrading"]);
        never("an idle controller is not called alive", secs(LEASE_SECONDS + 3), || {
            let (code, status) = ask(&cluster, "status");
            code != 0 || status["controllerAlive"] != true
        });

        controller.kill();
        let status = until("the Lease has expired", || Some(ask(&cluster, "status")).filter(|(code, _)| *code == 1)).1;
        assert_eq!((&status["controllerAlive"], &status["plans"][0]["current"]), (&json!(false), &json!(false)));
        says(&cluster, "why os", 1, &[DEAD, "get the controller running"]);
        with_short_lease(&cluster, elect).start();
        eventually("the next controller is seen", || ask(&cluster, "status").0 == 0);
    }
}

#[test]
fn a_controller_that_has_shut_down_is_missed_before_its_lease_would_expire() {
    let cluster = Cluster::with_nodes(1);
    let controller = cluster.controller().env("CATTLE_ELECTION_LEASE_DURATION", "1h").start();
    cluster.apply(plan("os").concurrency(0));
    cluster.wait_message("os", &["concurrency"]);
    // As after a renewal whose reply the shutdown cut off, the Lease is newer than the controller knows.
    cluster.kubectl(&["annotate", "lease", "--all", "touched=yes"]).succeeded();
    controller.terminate();
    says(&cluster, "status", 1, &[DEAD, "the last sign of one was at"]);
    says(&cluster, "wait os --timeout 1s", 1, &[DEAD]);
}

#[test]
fn only_the_api_servers_clock_counts() {
    let cluster = Cluster::start();
    cluster.usher().terminate();
    let renew = |hours_off: i64, lasts: u32| {
        let at = Timestamp::now() + SignedDuration::from_hours(hours_off);
        let spec =
            json!({"holderIdentity": "usher_a_1", "leaseDurationSeconds": lasts, "renewTime": format!("{at:.6}")});
        cluster.apply(json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": CONTROLLER_NAME}, "spec": spec,
        }));
    };
    renew(-5, 600);
    assert_eq!(ask(&cluster, "status").1["controllerAlive"], true);
    renew(5, 1);
    eventually("a renewal from the future has expired", || ask(&cluster, "status").1["controllerAlive"] == false);
}
