//! Generates docs/policy-reference.md from the stock policies' schemas.

use std::fmt::Write;

use usher::input;
use usher::policy::{Loaded, Setting, Source, stock};

use crate::fleet::LOADER;
use crate::manual::path;

/// All of the page after this line is generated.
const GENERATED: &str = "<!-- `make reference` writes the rest of this page from the policies' schemas. -->\n";

fn section(name: &str, policy: &Loaded) -> String {
    let description = policy.description().unwrap_or_else(|| panic!("{policy:?}"));
    let hooks = Vec::from_iter(description.hooks.iter().map(|hook| hook.name())).join(", ");
    let mut text = format!("\n### {name}\n\n{}\n\nHooks: {hooks}.\n", description.description);
    for (at, Setting { key, kind, required, default, description }) in description.settings().into_iter().enumerate() {
        assert!(!description.is_empty(), "the setting {key} of {name} has no doc comment");
        let default =
            if required { "required".into() } else { default.map(|it| format!("`{it}`")).unwrap_or_default() };
        let head = if at == 0 { "\n| Setting | Type | Default | Meaning |\n|---|---|---|---|\n" } else { "" };
        let cells = [format!("`{key}`"), kind, default, description].map(|cell| cell.replace('|', "\\|"));
        writeln!(text, "{head}| {} |", cells.join(" | ")).unwrap();
    }
    text
}

#[test]
fn the_policy_reference_is_what_the_schemas_give() {
    let file = path("../docs/policy-reference.md");
    let page = std::fs::read_to_string(&file).unwrap();
    let mut names = Vec::from_iter(stock::names());
    names.sort_unstable();
    let load = |name: &str| LOADER.load(&Source::stock(name, format!("stock: {name}")));
    let mut wanted = format!("{}{GENERATED}", page.split_once(GENERATED).unwrap().0);
    wanted += &section("standard", &LOADER.standard());
    wanted.extend(names.into_iter().map(|name| section(name, &load(name))));
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&file, &wanted).unwrap();
    }
    assert!(
        std::fs::read_to_string(file).unwrap() == wanted,
        "docs/policy-reference.md is stale: run `make reference`"
    );
}

#[test]
fn the_references_example_loads_and_its_tables_name_every_part_of_standard() {
    let page = std::fs::read_to_string(path("../docs/policy-reference.md")).unwrap();
    let example = page.split("```yaml\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let config_map = input::parse("example", example.as_bytes()).unwrap()[0].parse().unwrap();
    assert_eq!(LOADER.load(&Source::from_config_map(&config_map).unwrap()).fault(), None);
    for part in usher::policy::STANDARD_PARTS {
        assert!(page.contains(&format!("| `{part}` |")), "{part}");
    }
}
