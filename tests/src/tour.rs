//! The story that `make demo` shows and a test judges: all five rules on a dozen nodes.

use std::thread::sleep;

use crate::{Cluster, Health, Script, secs, zoned_nodes};

/// Plays the story on a cluster that has a controller and no nodes yet, telling `say` what happens.
pub fn tour(cluster: &Cluster, say: impl Fn(&str)) {
    say("Twelve nodes: the pools db and app, in the zones a, b and c. A database runs on three of them.");
    cluster.add_nodes(zoned_nodes(2));
    cluster.workload("db", &["db-a-1", "db-b-1", "db-c-1"]);
    cluster.script(Script::any().takes(secs(1)));
    cluster.set_health("db", Health::Recovering);

    say("Four policies and two Plans are applied, from tests/demo.");
    for file in ["deploy/admission.yaml", "tests/demo/policies.yaml", "tests/demo/plans.yaml"] {
        cluster.apply_file(file);
    }
    cluster.wait_upgrades("os", 4);
    say("1. lanes: the pools go side by side, each zone by zone.");
    cluster.wait_message("ssh-keys", &["take-turns"]);
    say("2. one-at-a-time: ssh-keys waits until os has ended.");

    cluster.wait_locked("os");
    let refusal = cluster.kubectl(&["patch", "plan", "os", "--type=merge", "-p", r#"{"spec":{"version":"v1.0.2"}}"#]);
    say(&format!("3. finish-first: someone tries to move os to v1.0.2.\n   {}", refusal.failed().trim_end()));

    cluster.wait_message("os", &["calm", "default/db"]);
    say("4. settle: the database is slow to recover from the drain, so its lane waits.");
    sleep(secs(6));
    cluster.set_health("db", Health::Healthy);
    say("   The database has recovered.");
    cluster.wait_complete("os", "v1.0.1");
    cluster.wait_complete("ssh-keys", "v1");

    say("5. run: one annotation runs ssh-keys again, at the same version and through the same lanes.");
    cluster.kubectl(&["annotate", "plan", "ssh-keys", "usher.upgrade.cattle.io/run=again"]).succeeded();
    cluster.wait_upgrades("ssh-keys", 24);
    cluster.wait_complete("ssh-keys", "v1");
}
