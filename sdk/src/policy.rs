//! The trait that an author implements, and the macro that turns it into a module.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::host::{self, export::Source};
use crate::{
    ConfigError, Firings, Grant, Key, Need, Node, Plan, Proceed, Recover, Release, Review, Slot, Step, Supersede,
    Verdict,
};

/// A policy: its settings, and its answers to the controller's questions.
///
/// The type is read from the manifest's `config`, and an unknown key is an error. (Serde cannot tell unknown keys
/// beside a `#[serde(flatten)]` field, so nest settings instead.) Doc comments on the type and its fields become the
/// descriptions that `usher policy inspect` shows.
///
/// Every method has a default that raises no objection. Write the implementation inside [`policy!`](crate::policy).
#[allow(unused_variables)]
pub trait Policy: DeserializeOwned + JsonSchema + 'static {
    #[doc(hidden)]
    const __SOURCE: Source = Source::UNKNOWN;

    /// Judges the settings once, when the policy is loaded. No Plan, node or slot can be seen yet.
    fn check(&self) -> Result<(), ConfigError> {
        Ok(())
    }

    /// The facts that it needs beyond Plans, nodes and slots. A stock policy is granted these; a site's own module
    /// loads only if its manifest lists them under `reads`.
    fn reads(&self) -> Vec<Grant> {
        Vec::new()
    }

    /// When does this Plan run again? It is asked in every pass, and the firings of all policies count.
    ///
    /// A firing makes each node pending that has not run since. To keep the Plan from running in between too, hold it in
    /// [`admit_plan`](Self::admit_plan) unless it is [in a scheduled run](Plan::is_in_scheduled_run).
    fn schedule(&self, plan: Plan) -> Firings {
        Firings::default()
    }

    /// A firing is due, by this policy's schedule or another's: may it take effect? One that is deferred stays due.
    fn schedule_firing(&self, plan: Plan) -> Verdict {
        Ok(())
    }

    /// May the Plan's latest target, or its edited spec, replace the rollout under way?
    ///
    /// It is also asked when there is no such candidate ([`Plan::has_candidate`]). A refusal then makes the API server
    /// turn down a change of version.
    fn supersede(&self, plan: Plan) -> Verdict<Supersede> {
        Ok(())
    }

    /// The question of [`supersede`](Self::supersede), for a Plan with no rollout under way. It matters to a policy
    /// that ties one Plan's version to another's rollout.
    fn supersede_idle(&self, plan: Plan) -> Verdict<Supersede> {
        Ok(())
    }

    /// Where does this Plan come in the order in which Plans are offered slots? Lower keys go first.
    fn rank_plan(&self, plan: Plan) -> Key {
        Key::none()
    }

    /// Where does this node come in the order in which the Plan's nodes are offered slots? Lower keys go first, and
    /// the next policy breaks ties.
    fn rank_node(&self, plan: Plan, node: Node) -> Key {
        Key::none()
    }

    /// [`rank_node`](Self::rank_node) for all the nodes at once, where a key depends on the other nodes. It gives one
    /// key for each node, or none at all for no opinion.
    fn rank_nodes(&self, plan: Plan, nodes: &[Node]) -> Vec<Key> {
        nodes.iter().map(|node| self.rank_node(plan, *node)).collect()
    }

    /// May this Plan start another node? It is asked again after each slot that is granted.
    fn admit_plan(&self, plan: Plan) -> Verdict {
        Ok(())
    }

    /// May this Plan start this node? It may be asked about thousands of nodes, again after each slot that is granted:
    /// take counts from [`fleet::count`](crate::fleet::count), and keep other work in a [`Memo`](crate::Memo).
    fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
        Ok(())
    }

    /// Does this pending node need the Plan at all? It is asked whenever the Plan may start a node.
    ///
    /// [`Need::NotNeeded`] makes the node done with no Job. That loosens a rule, so a policy with this method loads only
    /// if its manifest has `allow: [not-needed]`.
    fn need(&self, plan: Plan, node: Node) -> Verdict<Need> {
        Ok(())
    }

    /// May this slot take its next step?
    ///
    /// Both steps are also asked about before the node is cordoned. There a wait lets the cordon come, and giving the
    /// slot back prevents it.
    fn proceed(&self, slot: Slot, step: Step) -> Verdict<Proceed> {
        Ok(())
    }

    /// The Job has succeeded: is this node done?
    fn release(&self, slot: Slot) -> Verdict<Release> {
        Ok(())
    }

    /// This node has failed: what now? It is asked in every pass while the slot is failed. The first policy with an
    /// opinion decides.
    fn recover(&self, slot: Slot) -> Option<Recover> {
        None
    }

    /// How is this rollout as a whole? It is asked in every pass about each rollout under way.
    fn review(&self, plan: Plan) -> Verdict<Review> {
        Ok(())
    }
}

/// Makes an implementation of [`Policy`] the crate's WASM module.
///
/// The macro sees which methods are written, so the controller asks those hooks and no others. The module takes its
/// name and version from `Cargo.toml`. A crate has one policy.
///
/// ```
/// use usher_sdk::prelude::*;
///
/// /// Starts no node that is not Ready.
/// #[derive(Deserialize, JsonSchema)]
/// #[serde(crate = "usher_sdk::serde")]
/// struct OnlyReady {}
///
/// policy!(
///     impl Policy for OnlyReady {
///         fn admit_node(&self, _plan: Plan, node: Node) -> Verdict {
///             if node.is_ready() { Ok(()) } else { Err(Wait::new("it is not Ready").awaits_node(node)) }
///         }
///     }
/// );
///
/// assert_eq!(usher_sdk::testing::World::<OnlyReady>::describe()["hooks"], usher_sdk::testing::json!(["admit"]));
/// ```
#[macro_export]
macro_rules! policy {
    (impl Policy for $policy:ty {
        $($(#[$attribute:meta])* fn $method:ident($($parameters:tt)*) $(-> $answer:ty)? $body:block)*
    }) => {
        impl $crate::Policy for $policy {
            const __SOURCE: $crate::__private::Source = $crate::__private::Source::new(
                ::core::env!("CARGO_PKG_NAME"),
                ::core::env!("CARGO_PKG_VERSION"),
                &[$(::core::stringify!($method)),*],
            );

            $($(#[$attribute])* fn $method($($parameters)*) $(-> $answer)? $body)*
        }

        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::__private::Module<$policy>;
            $crate::__private::bindings::__export_policy!(Exported with_types_in $crate::__private::bindings);
        };

        // Outside WASM nothing calls the policy but its tests, and it would all be reported as dead code.
        #[cfg(not(target_arch = "wasm32"))]
        const _: fn() -> $crate::testing::World<$policy> =
            || $crate::testing::World::new($crate::serde_json::Value::Null);
    };
}

/// The name of the ConfigMap that loaded this policy.
pub fn policy_name() -> String {
    host::export::name()
}

/// Writes a line to the controller's log. `usher policy test` and `usher why` show it too.
pub fn log(message: impl AsRef<str>) {
    host::say::log(message.as_ref());
}
