//! Whether this controller may act: leader election, and the detection of system-upgrade-controller (SUC).

pub mod election;
pub mod suc_detector;
