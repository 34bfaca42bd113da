//! The SDK as an author uses it.

mod config;
mod facts;
mod fuzz;
mod hooks;
mod time;
mod values;
