//! The modules that are built into usher. `make policies` builds them, and each is compiled only when it is used.

macro_rules! modules {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_bytes!(concat!("../../stock/", $name, ".wasm.gz")))),*]
    };
}

#[rustfmt::skip]
static MODULES: &[(&str, &[u8])] = modules![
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
    MODULES.iter().map(|(name, _)| *name).filter(|name| *name != super::STANDARD)
}

/// In gzip.
pub fn module(name: &str) -> Option<&'static [u8]> {
    MODULES.iter().find(|(known, _)| *known == name).map(|(_, module)| *module)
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
