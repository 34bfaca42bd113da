//! What a pod requests, by the scheduler's arithmetic.

use serde::Deserialize;

use super::or_default;
use crate::facts::Resources;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    #[serde(deserialize_with = "or_default")]
    resources: Requirements,
    restart_policy: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Requirements {
    requests: Resources,
}

pub fn pod_requests(
    containers: &[Container],
    init: &[Container],
    whole: &Requirements,
    overhead: &Resources,
) -> Resources {
    // Init containers run one at a time, beside the sidecars that were started before them.
    let (mut running, mut peak) = (Resources::default(), Resources::default());
    for container in init {
        let mut together = running.clone();
        together.add(&container.resources.requests);
        peak.raise_to(&together);
        if container.restart_policy.as_deref() == Some("Always") {
            running = together;
        }
    }
    containers.iter().for_each(|container| running.add(&container.resources.requests));
    running.raise_to(&peak);
    whole.requests.iter().for_each(|(name, amount)| running.set(name, amount));
    running.add(overhead);
    running.pods = 1;
    running
}
