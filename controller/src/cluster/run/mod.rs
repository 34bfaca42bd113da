//! The running controller: its life, its loop and its HTTP endpoints.

pub mod clock;
pub mod controller;
pub mod http;
pub mod modules;
pub mod own_image;
pub mod policies;
mod published;
pub mod term;
