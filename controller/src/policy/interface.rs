//! The interface between usher and a policy, and the names in it. The build script includes this file too.

pub const WIT: &str = include_str!("../../sdk/wit/policy.wit");

pub const PACKAGE: &str = "usher:policy";
pub const VERSION: &str = "1.0.0";
pub const SETUP: &str = "setup";
pub const IMPORTS: [&str; 11] =
    ["clock", "plans", "nodes", "slots", "reads", "urls", "starts", "machines", "pods", "budgets", "say"];
pub const HOOKS: [&str; 9] =
    ["schedule", "supersede", "rank", "admit", "need", "proceed", "release", "recover", "review"];

/// An interface's name as modules spell it.
pub fn interface(name: &str) -> String {
    format!("{PACKAGE}/{name}@{VERSION}")
}
