//! How to reach the API server, and where usher's objects are in it.

pub mod client;
pub mod crd;
pub mod home;
pub mod kind;
pub mod secrets;
pub mod version;
