//! The rules that `standard` shares with other stock policies.

pub mod down;
pub mod quorum;
pub mod recovery;
pub mod versions;
