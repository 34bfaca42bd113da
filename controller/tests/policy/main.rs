//! Policies as real WASM in the real sandbox, asked by the real pass.

mod bad_calls;
mod bad_modules;
mod fleet;
mod fuzz;
mod generated;
mod governing;
mod guest;
mod imports;
mod manifests;
mod manual;
mod more_facts;
mod need;
mod reference;
mod releases;
mod settings;
