//! The modules that are built into usher. `make policies` builds them, and the build script compiles them.

/// Both are in gzip.
struct Stock {
    name: &'static str,
    module: &'static [u8],
    machine_code: &'static [u8],
}

macro_rules! modules {
    ($($name:literal),* $(,)?) => {
        &[$(Stock {
            name: $name,
            module: include_bytes!(concat!("../../stock/", $name, ".wasm.gz")),
            machine_code: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm.gz")),
        }),*]
    };
}

#[rustfmt::skip]
static MODULES: &[Stock] = modules![
    "standard",
    "one-at-a-time",
    "sequence",
    "finish-first",
    "settle",
    "lanes",
    "failures",
    "budget",
    "canary",
    "calendar",
    "approval",
    "gate",
    "skew",
    "cel",
];

/// Those that a manifest can name: all but `standard`.
pub fn names() -> impl Iterator<Item = &'static str> {
    MODULES.iter().map(|stock| stock.name).filter(|name| *name != super::STANDARD)
}

/// In gzip.
pub fn module(name: &str) -> Option<&'static [u8]> {
    MODULES.iter().find(|stock| stock.name == name).map(|stock| stock.module)
}

/// In gzip. None for any other module than those of [`module`].
pub(super) fn machine_code(module: &[u8]) -> Option<&'static [u8]> {
    MODULES.iter().find(|stock| stock.module == module).map(|stock| stock.machine_code)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_built_module_is_embedded() {
        for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/stock")).unwrap() {
            if let Some(name) = entry.unwrap().file_name().to_str().unwrap().strip_suffix(".wasm.gz") {
                assert!(super::module(name).is_some(), "add {name} to MODULES");
            }
        }
    }
}
