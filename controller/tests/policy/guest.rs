//! Modules written in WebAssembly's text format, which can do what the SDK would never let a policy do.

use std::collections::BTreeMap;

use usher::policy::Source;

/// The arguments of `admit-plans` and `admit-nodes` end in `$ids` and `$n`.
pub const PASS: &str = "(call $verdicts (i32.const 0) (i32.const 0) (local.get $n))";
pub const LOOP: &str = "(loop $again (br $again)) (unreachable)";
/// Zeros, up to 3 MiB from here.
pub const BLANK: u32 = 0x10_0000;
/// Where an import's result can go.
pub const RESULT: u32 = 64;

const TEXTS: usize = 1024;
const HELPERS: &str = r#"
    (memory (export "memory") 80)
    (global $heap (mut i32) (i32.const 0x400000))
    (func (export "cabi_realloc") (param i32 i32 i32) (param $size i32) (result i32)
        (if (i32.gt_u (global.get $heap) (i32.const 0x480000)) (then (global.set $heap (i32.const 0x400000))))
        (global.get $heap)
        (global.set $heap (i32.and (i32.add (i32.add (global.get $heap) (local.get $size)) (i32.const 7)) (i32.const -8))))
    (func $list (param $at i32) (param $n i32) (result i32)
        (i32.store (i32.const 16) (local.get $at)) (i32.store (i32.const 20) (local.get $n)) (i32.const 16))
    (func $result (param $case i32) (param $at i32) (param $n i32) (result i32)
        (i32.store (i32.const 12) (local.get $case)) (drop (call $list (local.get $at) (local.get $n))) (i32.const 12))
    (func $verdicts (param $case i32) (param $reason i32) (param $n i32) (result i32) (local $at i32)
        (loop $each
            (i32.store offset=0x20000 (local.get $at) (local.get $case))
            (i32.store offset=0x20004 (local.get $at) (local.get $reason))
            (local.set $at (i32.add (local.get $at) (i32.const 8)))
            (br_if $each (i32.lt_u (local.get $at) (i32.mul (local.get $n) (i32.const 8)))))
        (call $list (i32.const 0x20000) (local.get $n)))
"#;

/// A policy with the admit hook that passes everything, until some of its functions are replaced.
#[derive(Clone)]
pub struct Guest {
    imports: Vec<String>,
    /// By interface and name: its parameters and its body.
    exports: BTreeMap<(&'static str, &'static str), (&'static str, String)>,
    items: Vec<String>,
    texts: Vec<u8>,
}

impl Guest {
    pub fn new() -> Self {
        Self { imports: Vec::new(), exports: BTreeMap::new(), items: Vec::new(), texts: Vec::new() }
            .describing(r#"{"name": "guest", "version": "1.2.3", "hooks": ["admit"]}"#)
            .needing("[]")
            .with("configure", "(call $result (i32.const 0) (i32.const 0) (i32.const 0))")
            .with("admit-plans", PASS)
            .with("admit-nodes", PASS)
            .import("say", "reason", "(param i32 i32) (result i32)")
    }

    /// Holds every Plan for this reason.
    pub fn holding(reason: &str) -> Self {
        Self::new().with("admit-plans", &hold(&format!("(call $reason \"{reason}\")")))
    }

    pub fn describing(mut self, json: &str) -> Self {
        let body = format!("(call $list {})", self.text(json.as_bytes()));
        self.with("describe", &body)
    }

    pub fn needing(mut self, json: &str) -> Self {
        let body = format!("(call $result (i32.const 0) {})", self.text(json.as_bytes()));
        self.with("check", &body)
    }

    /// In `body`, a text in double quotes stands for its address and its length.
    pub fn with(mut self, function: &'static str, body: &str) -> Self {
        const IDS: &str = "(param $ids i32) (param $n i32)";
        const NODES: &str = "(param $plan i32) (param $ids i32) (param $n i32)";
        let (interface, parameters) = match function {
            "describe" => ("setup", ""),
            "check" => ("setup", "(param $config i32) (param $n i32)"),
            "configure" => ("setup", "(param i32 i32) (param $config i32) (param $n i32)"),
            "admit-plans" => ("admit", IDS),
            "admit-nodes" => ("admit", NODES),
            "need" => ("need", NODES),
            "rank-plans" => ("rank", IDS),
            "rank-nodes" => ("rank", NODES),
            hook => (hook, IDS),
        };
        let parts = body.split('"').enumerate();
        let body =
            parts.map(|(at, part)| if at % 2 == 0 { part.to_owned() } else { self.text(part.as_bytes()) }).collect();
        self.exports.insert((interface, function), (parameters, body));
        self
    }

    /// Runs `code` before it passes every Plan.
    pub fn doing(self, code: &str) -> Self {
        self.with("admit-plans", &format!("{code} {PASS}"))
    }

    pub fn without(mut self, interface: &str) -> Self {
        self.exports.retain(|(known, _), _| *known != interface);
        self
    }

    /// The function is called by its name, after a `$`.
    pub fn import(self, interface: &str, name: &str, signature: &str) -> Self {
        self.import_as(&format!("usher:policy/{interface}@1.0.0"), name, name, signature)
    }

    pub fn import_as(mut self, from: &str, name: &str, called: &str, signature: &str) -> Self {
        self.imports.push(format!("(import {from:?} {name:?} (func ${called} {signature}))"));
        self
    }

    pub fn item(mut self, item: &str) -> Self {
        self.items.push(item.to_owned());
        self
    }

    pub fn wat(&self) -> String {
        let exports = self.exports.iter().map(|((interface, name), (parameters, body))| {
            format!("(func (export \"usher:policy/{interface}@1.0.0#{name}\") {parameters} (result i32) {body})\n")
        });
        let data: String = self.texts.iter().map(|byte| format!("\\{byte:02x}")).collect();
        let (imports, items, exports) = (self.imports.join("\n"), self.items.join("\n"), exports.collect::<String>());
        format!("(module {imports} {HELPERS} {items} {exports} (data (i32.const {TEXTS}) \"{data}\"))")
    }

    pub fn module(&self) -> Vec<u8> {
        wat::parse_str(self.wat()).unwrap()
    }

    pub fn source(&self, name: &str, manifest: &str) -> Source {
        Source::with_module(name, manifest, self.module())
    }

    /// As the policy `bad`, on the Plan `os`.
    pub fn bad(&self) -> Source {
        bad(self.module())
    }

    fn text(&mut self, bytes: &[u8]) -> String {
        let at = TEXTS + self.texts.len();
        self.texts.extend(bytes);
        format!("(i32.const {at}) (i32.const {})", bytes.len())
    }
}

pub fn bad(module: Vec<u8>) -> Source {
    Source::with_module("bad", "plans: [os]", module)
}

/// Holds every subject, for the reason whose id `reason` gives.
pub fn hold(reason: &str) -> String {
    format!("(call $verdicts (i32.const 1) {reason} (local.get $n))")
}

pub fn forever(code: &str) -> String {
    format!("(loop $again {code} (br $again))")
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut packer, bytes).unwrap();
    packer.finish().unwrap()
}
