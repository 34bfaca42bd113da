//! The policy interface's types, generated from the WIT, and their conversions to and from usher's own.

use wasmtime::component::Lift;

use self::generated::usher::policy as wit;
pub use self::wit::schedule::Times;
pub use self::wit::types::{Availability, Cordon, FailureStage, Phase, Standing, Step, WhichTarget};
use crate::facts::Timestamp;
pub use crate::plan::zones::time;
use crate::rollout::{Unknown, Verdict};

/// Only the types are used. `host` links the functions itself, to charge fuel for each, and `instance` looks the hooks
/// up itself, since a module may export any of them. So the hooks are listed as imports, which generates no callers.
#[allow(dead_code, unused_qualifications)]
mod generated {
    wasmtime::component::bindgen!({
        path: "sdk/wit",
        interfaces: "
            import usher:policy/types@1.0.0;
            import usher:policy/schedule@1.0.0;
            import usher:policy/supersede@1.0.0;
            import usher:policy/admit@1.0.0;
            import usher:policy/need@1.0.0;
            import usher:policy/proceed@1.0.0;
            import usher:policy/release@1.0.0;
            import usher:policy/recover@1.0.0;
            import usher:policy/review@1.0.0;
        ",
    });
}

pub fn millis(time: Timestamp) -> i64 {
    time.as_millisecond()
}

impl<T> From<Result<T, Unknown>> for Availability {
    fn from(fact: Result<T, Unknown>) -> Self {
        match fact {
            Ok(_) => Self::Known,
            Err(Unknown::Pending(what)) => Self::Pending(what.to_string()),
            Err(Unknown::Unavailable(why)) => Self::Unavailable(why.to_string()),
        }
    }
}

type WithReason = fn(std::sync::Arc<crate::rollout::Reason>) -> Verdict;

/// One hook's verdict.
pub trait Reply: Lift + 'static {
    /// The matching [`Verdict`] and the id of its reason. None if the policy has no objection.
    fn open(self) -> Option<(WithReason, u32)>;
}

macro_rules! replies {
    ($($name:ident = $hook:ident { $pass:ident, $($case:ident => $verdict:ident),+ })+) => {$(
        pub type $name = wit::$hook::Verdict;

        impl Reply for $name {
            fn open(self) -> Option<(WithReason, u32)> {
                match self {
                    Self::$pass => None,
                    $(Self::$case(reason) => Some((Verdict::$verdict, reason)),)+
                }
            }
        }
    )+};
}

replies! {
    Fire = schedule { Pass, Defer => Wait }
    Supersede = supersede { Pass, Defer => Wait, Refuse => Refuse }
    Admit = admit { Pass, Hold => Wait }
    Need = need { Pass, Wait => Wait, NotNeeded => Skip }
    Proceed = proceed { Pass, Wait => Wait, GiveBack => GiveBack }
    Release = release { Pass, Wait => Wait, Fail => Fail }
    Recover = recover { NoOpinion, Retry => Retry, Skip => Skip, Stay => Wait, Stop => Stop }
    Review = review { Pass, NotComplete => Wait, Stop => Stop }
}
