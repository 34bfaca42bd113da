//! Generates docs/policy-reference.md from the stock policies' schemas.

use usher::input;
use usher::policy::{Loaded, Setting, Source, stock};

use crate::fleet::LOADER;
use crate::generated::{check_page, item};
use crate::manual::path;

fn section(name: &str, policy: &Loaded) -> String {
    let description = policy.description().unwrap_or_else(|| panic!("{policy:?}"));
    let hooks = Vec::from_iter(description.hooks.iter().map(|hook| hook.name())).join(", ");
    let settings = description.settings();
    let list = String::from_iter((0..settings.len()).map(|at| line(&settings[at], &settings[..at])));
    format!("\n### {name}\n\n{}\n\nHooks: {hooks}.\n\n{list}", description.description)
}

/// It is indented under its parent. One that repeats an earlier setting only points to that.
fn line(setting: &Setting, earlier: &[Setting]) -> String {
    let Setting { key, kind, required, default, description } = setting;
    let (depth, name) = (key.matches('.').count(), key.rsplit('.').next().unwrap());
    let is_same = |other: &&Setting| {
        other.key.ends_with(&format!(".{name}")) && Setting { key: key.clone(), ..(*other).clone() } == *setting
    };
    if let Some(first) = earlier.iter().find(is_same) {
        return item(depth, name, [], &format!("Like `{}`.", first.key));
    }
    let kind = kind.replace("list of mapping", "list").replace("` or `", "`/`");
    let facts = [
        Some(kind).filter(|kind| kind != "text"),
        required.then(|| "required".to_owned()),
        default.as_ref().filter(|_| !description.contains("The default is")).map(|value| format!("default `{value}`")),
    ];
    item(depth, name, facts.into_iter().flatten(), description)
}

#[test]
fn the_policy_reference_is_what_the_definitions_give() {
    let mut names = Vec::from_iter(stock::names());
    names.sort_unstable();
    let load = |name: &str| LOADER.load(&Source::stock(name, format!("stock: {name}")));
    let mut body = section("standard", &LOADER.standard());
    body.extend(names.into_iter().map(|name| section(name, &load(name))));
    check_page("policy-reference", &body);
}

#[test]
fn the_references_example_loads_and_it_names_every_part_of_standard() {
    let page = std::fs::read_to_string(path("../docs/policy-reference.md")).unwrap();
    let example = page.split("```yaml\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let config_map = input::parse("example", example.as_bytes()).unwrap()[0].parse().unwrap();
    assert_eq!(LOADER.load(&Source::from_config_map(&config_map).unwrap()).fault(), None);
    let parts = page.split("\n## ").find(|section| section.starts_with("Parts of")).unwrap();
    for part in usher::policy::STANDARD_PARTS {
        assert!(parts.contains(&format!("- `{part}`:")), "{part}");
    }
}
