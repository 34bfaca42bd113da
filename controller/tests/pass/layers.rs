//! Data flows one way: each module of the crate imports only those before it in `lib.rs`.

use std::fs;
use std::path::{Path, PathBuf};

/// What has no I/O, no clock and no sandbox.
const PURE: [&str; 6] = ["plan", "facts", "job", "drain", "rollout", "driver"];
const IMPURE: [&str; 8] =
    ["kube::", "tokio", "wasmtime", "reqwest", "std::fs", "std::net", "Timestamp::now", "Instant::now"];

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then(|| path.to_owned())),
    }
}

/// Each file's code, without its comments and its tests.
fn code_of(module: &str) -> Vec<(PathBuf, String)> {
    let code = |path: PathBuf| {
        let text = fs::read_to_string(&path).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        (path, lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"))
    };
    let all: Vec<_> =
        files(&source().join(module)).into_iter().filter(|path| !path.ends_with("tests.rs")).map(code).collect();
    assert!(!all.is_empty(), "{module} is a folder of source");
    all
}

/// The first segment of each path after `crate::`, those in braces too.
fn imported(code: &str) -> Vec<String> {
    let word = |text: &str| text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let mut modules = Vec::new();
    for rest in code.split("crate::").skip(1) {
        modules.push(word(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => modules.push(word(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    modules
}

#[test]
fn each_module_imports_only_those_before_it() {
    assert_eq!(imported("use crate::{a::{b, c}, d}; crate::e::f()"), ["", "a", "d", "e"]);
    let lib = fs::read_to_string(source().join("lib.rs")).unwrap();
    let order: Vec<&str> = lib.lines().filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';')).collect();
    assert_eq!(order[..PURE.len()], PURE);
    for (at, module) in order.iter().enumerate() {
        for (path, code) in code_of(module) {
            let later: Vec<_> =
                imported(&code).into_iter().filter(|it| order[at + 1..].contains(&it.as_str())).collect();
            assert!(later.is_empty(), "{} imports {later:?}", path.display());
        }
    }
}

#[test]
fn the_driver_the_pass_and_what_they_rest_on_have_no_io_no_clock_and_no_sandbox() {
    for (path, code) in PURE.into_iter().flat_map(code_of) {
        let found: Vec<_> = IMPURE.iter().filter(|name| code.contains(**name)).collect();
        assert!(found.is_empty(), "{} uses {found:?}", path.display());
    }
}
