//! Checks a core module against the interface, and wraps it as a component that exports the hooks that it has.
//!
//! The types are the host's own. What a module says about them in its custom sections is never read.

use std::collections::BTreeSet;

use wasmparser::{BinaryReaderError, Parser, Payload, Validator, WasmFeatures};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use crate::policy::interface::{HOOKS, IMPORTS, PACKAGE, SETUP, VERSION, WIT, interface};

const REBUILD: &str = "build it with `usher policy build`";

/// What matters of a module.
#[derive(Default)]
struct Outline<'a> {
    /// The module without its custom sections.
    bare: Vec<u8>,
    imports: Vec<(&'a str, &'a str)>,
    /// The interfaces of which it exports a function.
    exports: BTreeSet<&'a str>,
}

pub(crate) fn as_component(module: &[u8]) -> Result<Vec<u8>, String> {
    if Parser::is_component(module) {
        return Err(format!("its module is a component, and usher takes a core module; {REBUILD}"));
    }
    if !Parser::is_core_wasm(module) {
        return Err(format!("its module is not WebAssembly; {REBUILD}"));
    }
    // The encoder panics on a module that is not valid.
    let features = WasmFeatures::WASM2 | WasmFeatures::TAIL_CALL | WasmFeatures::EXTENDED_CONST;
    let outline = Validator::new_with_features(features).validate_all(module).and_then(|_| outline(module));
    let mut outline = outline.map_err(|error| format!("its module is damaged or not valid: {error}; {REBUILD}"))?;

    let hooks = HOOKS.into_iter().filter(|hook| outline.exports.contains(&*interface(hook)));
    let hooks: Vec<&str> = hooks.collect();
    let imports = IMPORTS.iter().map(|name| format!("import {name};"));
    let exports = [SETUP].iter().chain(&hooks).map(|name| format!("export {name};"));
    let wit = format!("{WIT}\nworld wrapped {{ {} }}", imports.chain(exports).collect::<String>());

    let unfit = |error: anyhow::Error| format!("its module does not fit the policy interface: {error:#}; {REBUILD}");
    let mut resolve = Resolve::default();
    let package = resolve.push_str("policy.wit", &wit).map_err(unfit)?;
    let world = resolve.select_world(&[package], Some("wrapped")).map_err(unfit)?;

    for (from, name) in &outline.imports {
        let known = IMPORTS.iter().find(|known| interface(known) == *from);
        let known = known.map(|known| &resolve.interfaces[resolve.packages[package].interfaces[*known]]);
        if !known.is_some_and(|known| known.functions.contains_key(*name)) {
            return Err(unknown_import(from, name));
        }
    }
    if !outline.exports.contains(&*interface(SETUP)) {
        return Err(match outline.exports.iter().find(|name| name.starts_with(&format!("{PACKAGE}/{SETUP}@"))) {
            Some(other) => newer(other),
            None => "its module is not a policy: it does not export `setup`; call the SDK's macro in it".into(),
        });
    }
    if hooks.is_empty() {
        return Err("its module has no hook that this usher knows; give it one, or upgrade usher".into());
    }

    embed_component_metadata(&mut outline.bare, &resolve, world, StringEncoding::UTF8).map_err(unfit)?;
    ComponentEncoder::default().module(&outline.bare).and_then(|mut encoder| encoder.encode()).map_err(unfit)
}

fn outline(module: &[u8]) -> Result<Outline<'_>, BinaryReaderError> {
    const HEADER_BYTES: usize = 8;
    let mut outline = Outline { bare: module[..HEADER_BYTES].to_vec(), ..Outline::default() };
    let mut section_start = HEADER_BYTES;
    for payload in Parser::new(0).parse_all(module) {
        let payload = payload?;
        if let Some((_, range)) = payload.as_section() {
            if !matches!(payload, Payload::CustomSection(_)) {
                outline.bare.extend_from_slice(&module[section_start..range.end]);
            }
            section_start = range.end;
        }
        match payload {
            Payload::ImportSection(section) => {
                for import in section.into_imports() {
                    outline.imports.push(import.map(|import| (import.module, import.name))?);
                }
            }
            Payload::ExportSection(section) => {
                for export in section {
                    outline.exports.extend(export?.name.split_once('#').map(|(interface, _)| interface));
                }
            }
            _ => {}
        }
    }
    Ok(outline)
}

fn unknown_import(from: &str, name: &str) -> String {
    if from.starts_with(&format!("{PACKAGE}/")) {
        newer(&format!("{name} of {from}"))
    } else if from.starts_with("wasi") {
        format!(
            "its module asks for WASI ({name} of {from}), and a policy gets no files, network, clock or randomness; \
             build it for wasm32-unknown-unknown"
        )
    } else {
        format!("its module imports {name} of {from}, which a policy cannot have; drop the dependency that needs it")
    }
}

fn newer(what: &str) -> String {
    format!(
        "its module needs a newer interface: it uses {what}, and this usher has {PACKAGE}@{VERSION} without it; \
         upgrade usher, or build the module with this release's SDK"
    )
}
