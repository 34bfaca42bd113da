//! The interface's types as they cross into and out of a guest.

// Cases that only a guest constructs look unused.
#![allow(dead_code)]

use wasmtime::component::{ComponentType, Lift, Lower};

use crate::facts::{Text, Timestamp};
use crate::rollout::{Unknown, Verdict};

pub fn millis(time: Timestamp) -> i64 {
    time.as_millisecond()
}

/// Whatever a guest gives, the result leaves room to add a duration.
pub fn time(millis: i64) -> Timestamp {
    const YEAR_9000: i64 = 221_845_392_000_000;
    Timestamp::from_millisecond(millis.clamp(0, YEAR_9000)).unwrap_or_default()
}

#[derive(Clone, Copy, ComponentType, Lift, Lower)]
#[component(enum)]
#[repr(u8)]
pub enum Standing {
    #[component(name = "unselected")]
    Unselected,
    #[component(name = "disabled")]
    Disabled,
    #[component(name = "pending")]
    Pending,
    #[component(name = "under-way")]
    UnderWay,
    #[component(name = "failed")]
    Failed,
    #[component(name = "done")]
    Done,
    #[component(name = "skipped")]
    Skipped,
}

#[derive(Clone, Copy, ComponentType, Lower)]
#[component(enum)]
#[repr(u8)]
pub enum Phase {
    #[component(name = "admitted")]
    Admitted,
    #[component(name = "preparing")]
    Preparing,
    #[component(name = "draining")]
    Draining,
    #[component(name = "upgrading")]
    Upgrading,
    #[component(name = "settling")]
    Settling,
    #[component(name = "failed")]
    Failed,
    #[component(name = "withdrawing")]
    Withdrawing,
}

#[derive(Clone, Copy, ComponentType, Lower)]
#[component(enum)]
#[repr(u8)]
pub enum Step {
    #[component(name = "evict")]
    Evict,
    #[component(name = "upgrade")]
    Upgrade,
}

#[derive(Clone, Copy, ComponentType, Lower)]
#[component(enum)]
#[repr(u8)]
pub enum Cordon {
    #[component(name = "open")]
    Open,
    #[component(name = "by-usher")]
    ByUsher,
    #[component(name = "by-other")]
    ByOther,
}

#[derive(Clone, Copy, ComponentType, Lower)]
#[component(enum)]
#[repr(u8)]
pub enum FailureStage {
    #[component(name = "prepare")]
    Prepare,
    #[component(name = "drain")]
    Drain,
    #[component(name = "upgrade")]
    Upgrade,
    #[component(name = "release")]
    Release,
}

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
pub enum WhichTarget {
    #[component(name = "current")]
    Current,
    #[component(name = "latest")]
    Latest,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
pub enum Availability {
    #[component(name = "known")]
    Known,
    #[component(name = "pending")]
    Pending(Text),
    #[component(name = "unavailable")]
    Unavailable(Text),
}

impl<T> From<Result<T, Unknown>> for Availability {
    fn from(fact: Result<T, Unknown>) -> Self {
        match fact {
            Ok(_) => Self::Known,
            Err(Unknown::Pending(what)) => Self::Pending(what),
            Err(Unknown::Unavailable(why)) => Self::Unavailable(why),
        }
    }
}

type WithReason = fn(std::sync::Arc<crate::rollout::Reason>) -> Verdict;

/// One hook's verdict.
pub trait Reply: Lift + 'static {
    /// Unless it is a pass: the verdict that it stands for, and the id of its reason.
    fn open(self) -> Option<(WithReason, u32)>;
}

macro_rules! replies {
    ($($hook:ident { $pass:tt, $($name:tt => $case:ident),+ })+) => {$(
        #[derive(ComponentType, Lift)]
        #[component(variant)]
        pub enum $hook {
            #[component(name = $pass)]
            Pass,
            $(#[component(name = $name)] $case(u32),)+
        }

        impl Reply for $hook {
            fn open(self) -> Option<(WithReason, u32)> {
                match self {
                    Self::Pass => None,
                    $(Self::$case(reason) => Some((Verdict::$case, reason)),)+
                }
            }
        }
    )+};
}

replies! {
    Supersede { "pass", "defer" => Wait, "refuse" => Refuse }
    Admit { "pass", "hold" => Wait }
    Proceed { "pass", "wait" => Wait, "give-back" => GiveBack }
    Release { "pass", "wait" => Wait, "fail" => Fail }
    Recover { "no-opinion", "retry" => Retry, "skip" => Skip, "stay" => Wait, "stop" => Stop }
    Review { "pass", "not-complete" => Wait, "stop" => Stop }
}
