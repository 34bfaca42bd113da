//! Leave out the nodes that already run the Plan's version, such as those that have just joined from a new image.

use usher_sdk::prelude::*;

#[cfg(test)]
mod tests;

/// Calls a node done, with no Job, if its OS image or its kernel has the Plan's version.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde")]
struct Current {
    /// What the Plan's version is the version of.
    compare: Part,
}

#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
enum Part {
    OsImage,
    Kernel,
}

policy!(
    impl Policy for Current {
        fn need(&self, plan: Plan, node: Node) -> Verdict<Need> {
            let runs = match self.compare {
                Part::OsImage => node.os_image(),
                Part::Kernel => node.kernel_version(),
            };
            // A whole word, so that 24.04 is not found in `Ubuntu 24.04.3 LTS`. A Plan's version has `-` for `+`.
            let version = plan.target().version();
            if runs.replace('+', "-").split([' ', '(', ')']).any(|word| Some(word) == version.as_deref()) {
                return Err(Need::NotNeeded(Wait::new(format!("it runs {runs}"))));
            }
            Ok(())
        }
    }
);
