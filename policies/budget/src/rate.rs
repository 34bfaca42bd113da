//! A limit on how many nodes start in any stretch of time.

use usher_sdk::prelude::*;

/// The ledger keeps no more starts than this.
const MOST_NODES: usize = 500;

#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde")]
pub struct Rate {
    /// How many nodes may start. A node counts again for each Plan, version and retry.
    nodes: usize,
    /// In any stretch of this length, such as `1h`.
    per: Duration,
}

impl Rate {
    pub fn check(&self) -> Result<(), ConfigError> {
        if !(1..=MOST_NODES).contains(&self.nodes) {
            let remedy = if self.nodes == 0 { "to start nothing, pause the Plans" } else { "use a shorter `per`" };
            return Err(ConfigError::new("rate.nodes", format!("is not from 1 to {MOST_NODES}; {remedy}")));
        }
        if self.per.is_zero() {
            return Err(ConfigError::new("rate.per", "is zero; give a length such as 1h"));
        }
        Ok(())
    }

    pub fn admit(&self) -> Verdict {
        let starts = fleet::starts(self.per)?;
        let Some(first_too_many) = starts.iter().nth_back(self.nodes - 1) else { return Ok(()) };
        let count = if starts.len() == 1 { "1 node has".into() } else { format!("{} nodes have", starts.len()) };
        let reason = format!("{count} started in the last {}, and the rate allows {}", self.per, self.nodes);
        Err(Wait::new(reason).until(first_too_many.at + self.per))
    }
}
