//! Generates docs/settings.md from the flags, the variables, the chart's values, the Plan's schema and the keys of
//! policies and notifiers.

use serde_json::Value;
use strum::VariantNames;
use usher::notify::{self, Format};
use usher::plan::schema::{Field, PLAN, Rule, Shape};
use usher::plan::{OWN_FIELDS, format_duration, variables};
use usher::policy::{MANIFEST_KEY, Manifest};

use crate::generated::{check_page, item};
use crate::manual::path;

const PREFIX: &str = "SYSTEM_UPGRADE_CONTROLLER_";

fn chart_file(name: &str) -> String {
    std::fs::read_to_string(path("../deploy/chart").join(name)).unwrap()
}

fn controller(values: &Value) -> String {
    let in_chart = |variable: &str, default: &str| {
        let value = values["env"][variable].as_str().filter(|value| *value != default)?;
        Some(format!("installed as `{value}`"))
    };
    let mut text = format!(
        "\n## Controller\n\nWith no command, `usher` is the controller. A flag wins over its variable, whose name begins \
         with `{PREFIX}`. \"Installed as\" is the value that the chart and the manifests set.\n\n"
    );
    for flag in usher::cli::definition().get_arguments() {
        let variable = flag.get_env().map(|name| name.to_str().unwrap());
        let choices = Vec::from_iter(flag.get_possible_values().iter().map(|it| format!("`{}`", it.get_name())));
        let facts = [
            flag.get_short().map(|letter| format!("`-{letter}`")),
            variable.map(|name| format!("`{}`", name.strip_prefix(PREFIX).unwrap())),
            (!choices.is_empty()).then(|| choices.join(" or ")),
            flag.get_default_values().first().map(|value| format!("default `{}`", value.display())),
            variable.and_then(|name| in_chart(name, "false")),
        ];
        let help = flag.get_help().expect("each flag has a doc comment").to_string();
        let help = match help.strip_suffix(']').and_then(|help| help.split_once(" [default")) {
            Some((meaning, default)) => format!("{meaning}. Default{default}."),
            None => format!("{help}."),
        };
        text += &item(0, &format!("--{}", flag.get_long().unwrap()), facts.into_iter().flatten(), &help);
    }
    text += "\nThese variables have no flag. An invalid value stops the controller at its start, with the variable's name.\n\n";
    for variable in variables::ALL {
        let default = (!variable.default.is_empty()).then(|| format!("default `{}`", variable.default));
        text += &item(
            0,
            variable.name,
            default.into_iter().chain(in_chart(variable.name, variable.default)),
            variable.help,
        );
    }
    text
}

/// The first paragraph of the comment above a key of values.yaml.
fn comment(yaml: &str, keys: &[&str]) -> String {
    let (lines, mut at) = (Vec::from_iter(yaml.lines()), 0);
    for (depth, key) in keys.iter().enumerate() {
        let start = format!("{}{key}:", "  ".repeat(depth));
        at += lines[at..].iter().position(|line| line.starts_with(&start)).unwrap();
    }
    let above = lines[..at].iter().rev().map_while(|line| line.trim_start().strip_prefix('#'));
    let paragraph = Vec::from_iter(above).into_iter().rev().map(str::trim).take_while(|line| !line.is_empty());
    Vec::from_iter(paragraph).join(" ")
}

fn chart(yaml: &str, values: &Value) -> String {
    let schema: Value = serde_json::from_str(&chart_file("values.schema.json")).unwrap();
    let mut all = Vec::new();
    for (key, value) in values.as_object().unwrap() {
        match schema["properties"][key]["properties"].as_object() {
            Some(inner) => all.extend(inner.keys().map(|name| (vec![&**key, name], &value[name]))),
            None => all.push((vec![key], value)),
        }
    }
    all.sort_by(|a, b| a.0.cmp(&b.0));
    let (mut text, mut usual) = ("\n## Chart\n\n".to_owned(), Vec::new());
    for (keys, value) in all {
        let default = match value {
            Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
            Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
            _ => None,
        };
        let (name, default) = (keys.join("."), default.map(|value| format!("default `{value}`")));
        match comment(yaml, &keys) {
            meaning if !meaning.is_empty() => text += &item(0, &name, default, &meaning),
            _ => usual.push(format!("`{name}`{}", default.map(|it| format!(" ({it})")).unwrap_or_default())),
        }
    }
    let usual = usual.join(", ");
    format!(
        "{text}\nThe others go into the Deployment as they are: {usual}. `deploy/chart/values.yaml` has all defaults.\n"
    )
}

fn fields(shape: Shape) -> &'static [Field] {
    match shape {
        Shape::Object(fields) => fields,
        Shape::List(item) => fields(*item),
        _ => &[],
    }
}

/// A field with no text of its own is as in Kubernetes, and is left out with all that it holds.
fn plan_fields(depth: usize, prefix: &str, all: &[Field], left_out: &[&str]) -> String {
    let described = all.iter().filter(|field| !field.help.is_empty() && !left_out.contains(&field.name));
    let lines = described.map(|field| {
        let path = format!("{prefix}{}", field.name);
        let facts = [(field.rule == Rule::Required, "required"), (OWN_FIELDS.contains(&&*path), "usher only")];
        let facts = facts.into_iter().filter(|fact| fact.0).map(|fact| fact.1.to_owned());
        // Markdown would take a cron line's stars for emphasis.
        item(depth, field.name, facts, &field.help.replace('*', "\\*"))
            + &plan_fields(depth + 1, &format!("{path}."), fields(field.shape), left_out)
    });
    lines.collect()
}

fn plan() -> String {
    let inside = |all: &[Field], name| fields(all.iter().find(|field| field.name == name).unwrap().shape);
    let spec = inside(fields(PLAN), "spec");
    let container = inside(spec, "upgrade");
    format!(
        "\n## Plan\n\nThe fields of a Plan's `spec`. Durations are written like `90s` or `1h30m`, with no unit for days.\n\n\
         {}\nEvery container takes these:\n\n{}",
        plan_fields(0, "", spec, &Vec::from_iter(container.iter().map(|field| field.name))),
        plan_fields(0, "upgrade.", container, &[]),
    )
}

fn policy() -> String {
    let keys = String::from_iter(Manifest::FIELDS.map(|(key, meaning)| item(0, key, [], meaning)));
    format!("\n## Policy\n\nThe `{MANIFEST_KEY}` of a [policy](policy-reference.md) has these keys.\n\n{keys}")
}

fn notifier() -> String {
    let mut text = format!(
        "\n## Notifier\n\nA [notifier](history.md) is a ConfigMap with the label `{}: \"true\"`. Its `{}` has these keys.\n\n",
        usher::plan::names::NOTIFY_LABEL,
        notify::KEY,
    );
    text.extend(notify::FIELDS.map(|(key, meaning)| item(0, key, [], meaning)));
    text += "\nThe formats, and the address that each takes:\n\n";
    for name in Format::VARIANTS {
        let format: Format = name.parse().unwrap();
        let (_, each, burst) = notify::limits(format);
        let burst = if burst > 0 { format!(", after a burst of {burst}") } else { String::new() };
        text += &item(
            0,
            name,
            [],
            &format!("{}. At most one message in {}{burst}.", format.address(), format_duration(each)),
        );
    }
    text
}

#[test]
fn the_page_of_settings_is_what_the_definitions_give() {
    let yaml = chart_file("values.yaml");
    let values: Value = serde_saphyr::from_str(&yaml).unwrap();
    check_page("settings", &[controller(&values), chart(&yaml, &values), plan(), policy(), notifier()].concat());
}
