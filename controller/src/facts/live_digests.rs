//! The digests that a capture cannot work out, since it withholds values that they cover.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{PlanFacts, Spec, Text};

/// By each digest of a Plan with stand-ins, that of the real Plan. It is empty for a real cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LiveDigests(BTreeMap<Text, Text>);

impl LiveDigests {
    pub fn note(&mut self, stand_in: &str, live: &str) {
        self.0.extend((stand_in != live).then(|| (stand_in.into(), live.into())));
    }

    pub fn note_spec(&mut self, stand_in: &Spec, live: &Spec) {
        self.note(&stand_in.content, &live.content);
        self.note(&stand_in.job_digest, &live.job_digest);
    }

    pub fn restore(&self, digest: Text) -> Text {
        self.0.get(&digest).cloned().unwrap_or(digest)
    }

    pub fn restore_spec(&self, mut spec: Arc<Spec>) -> Arc<Spec> {
        if self.0.contains_key(&spec.content) {
            let Spec { content, job_digest, .. } = Arc::make_mut(&mut spec);
            (*content, *job_digest) = (self.restore(content.clone()), self.restore(job_digest.clone()));
        }
        spec
    }

    pub fn restore_plan(&self, plan: PlanFacts) -> PlanFacts {
        PlanFacts { spec: self.restore_spec(plan.spec), pinned: self.restore_spec(plan.pinned), ..plan }
    }
}
