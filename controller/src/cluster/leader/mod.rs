//! Which controller acts: leader election, signs of life, and the detection of system-upgrade-controller (SUC).

pub mod election;
pub mod heartbeat;
pub mod liveness;
pub mod suc_detector;
