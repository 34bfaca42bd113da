//! At most so many nodes in any hour, over all Plans and versions. The stock `budget` has this as `rate`.

use usher_sdk::prelude::*;

#[cfg(test)]
mod tests;

/// Limits how many nodes start in any stretch of time.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde")]
struct Rate {
    /// How many nodes may start.
    nodes: std::num::NonZeroUsize,
    /// In any stretch of this length.
    per: Duration,
}

policy!(
    impl Policy for Rate {
        fn admit_plan(&self, _plan: Plan) -> Verdict {
            // This is a wait while the past is in doubt, as after a lost ledger.
            let starts = fleet::starts(self.per)?;
            match starts.iter().nth_back(self.nodes.get() - 1) {
                Some(start) => {
                    let reason = format!("{} nodes have started in the last {}", starts.len(), self.per);
                    Err(Wait::new(reason).until(start.at + self.per))
                }
                None => Ok(()),
            }
        }
    }
);
