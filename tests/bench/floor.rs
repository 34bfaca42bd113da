//! What requests cost a client that does nothing else.

use http::Method;
use usher_tests::*;

use crate::usage;

/// The CPU time of so many small reads, on one thread and one connection, each after a pause as in a rollout.
pub fn cpu_seconds(cluster: &Cluster, requests: usize) -> f64 {
    let read = async {
        let api = Api::connect(&cluster.kubeconfig()).await.expect("a client");
        let before = usage::cpu_seconds_of_thread();
        for _ in 0..requests {
            api.text(Method::GET, "/api/v1/namespaces/default", &[], Vec::new()).await.expect("an answer");
            tokio::time::sleep(millis(10)).await;
        }
        usage::cpu_seconds_of_thread() - before
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime").block_on(read)
}
