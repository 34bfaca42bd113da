//! Prepares what the binary embeds.

mod sdk_files;
mod stock;

/// The controller's own files, so that stock modules are compiled exactly as custom ones are.
#[allow(dead_code)]
#[path = "../src/policy"]
mod policy {
    pub mod compile {
        pub mod wrap;
    }
    pub mod engine;
    pub mod interface;
    pub mod limits;
}

fn main() -> wasmtime::Result<()> {
    sdk_files::list()?;
    stock::compile_all()
}
