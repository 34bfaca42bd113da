//! Loads each policy in the real sandbox, and looks at how policies and Plans fit together.

use std::collections::BTreeSet;

use anyhow::anyhow;
use k8s_openapi::api::core::v1::ConfigMap;

use super::report::{CheckedPolicy, Report, few};
use super::{Subject, limits};
use crate::facts::PlanFacts;
use crate::input::{Document, Problem, nearest};
use crate::plan::names;
use crate::policy::limits::MAX_POLICIES;
use crate::policy::{Loaded, Loader, MANIFEST_KEY, Registry, STACK_BYTES, STANDARD, Source};
use crate::rollout::PolicyState;

/// Gives the policies that are switched on, broken ones too.
pub(super) fn check<'a>(subject: &'a Subject, report: &mut Report) -> anyhow::Result<Vec<(&'a Document, Loaded)>> {
    let mut loaded = Vec::new();
    let plans: Vec<_> =
        subject.plans.iter().filter_map(|document| Some((document, PlanFacts::new(&document.plan().ok()?)))).collect();
    if !subject.policies.is_empty() {
        let loader = crate::cli::loader()?;
        let check_all = || {
            for document in &subject.policies {
                loaded.extend(check_one(&loader, document, subject, &plans, report).map(|policy| (document, policy)));
            }
            check_number(&loader, &loaded, report);
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, check_all)?;
            thread.join().map_err(|_| anyhow!("the sandbox failed"))
        })?;
    }
    let known: BTreeSet<&str> = report.policies.iter().map(|policy| policy.name.as_str()).chain([STANDARD]).collect();
    for (document, plan) in &plans {
        for missing in plan.annotations.list(names::REQUIRES).filter(|name| !known.contains(name)) {
            let meant = nearest(missing, known.iter().copied()).map(|meant| format!("; did you mean {meant}?"));
            // A policy that the files lack may well be in the cluster.
            if subject.namespace.is_some() || meant.is_some() {
                let meant = meant.unwrap_or_default();
                let message = format!("it requires the policy {missing}, and waits until that is installed{meant}");
                report.problems.push(document.warning(&format!("metadata.annotations.{}", names::REQUIRES), message));
            }
        }
    }
    Ok(loaded)
}

/// The registry decides which policies are too many, as it does in the controller.
fn check_number(loader: &Loader, loaded: &[(&Document, Loaded)], report: &mut Report) {
    let usual = loaded.iter().find_map(|(document, _)| document.namespace());
    let namespaces: BTreeSet<_> = loaded.iter().map(|(document, _)| document.namespace().or(usual)).collect();
    for namespace in namespaces {
        let beside = Vec::from_iter(loaded.iter().filter(|(document, _)| document.namespace().or(usual) == namespace));
        if beside.len() <= MAX_POLICIES {
            continue;
        }
        let mut registry = Registry::new(loader.standard());
        beside.iter().for_each(|(_, policy)| registry.put(policy.clone()));
        let mut surplus = Vec::new();
        for listed in registry.list() {
            let sound = beside.iter().rfind(|(_, policy)| *policy.name() == listed.name && policy.fault().is_none());
            if let (PolicyState::Broken(fault), Some((document, _))) = (listed.state, sound) {
                surplus.push((document, fault.cause));
            }
        }
        let names = Vec::from_iter(surplus.iter().map(|(document, _)| document.name().to_owned()));
        report.policies.iter_mut().filter(|it| names.contains(&it.name)).for_each(|it| it.valid = false);
        if let Some((document, cause)) = surplus.first() {
            report.problems.push(document.error("metadata.name", format!("{} would not load: {cause}", few(&names))));
        }
    }
}

fn check_one(
    loader: &Loader,
    document: &Document,
    subject: &Subject,
    plans: &[(&Document, PlanFacts)],
    report: &mut Report,
) -> Option<Loaded> {
    report.problems.extend(document.repeated_keys());
    let source = match source(document, subject) {
        Ok(source) => source?,
        Err(problem) => {
            report.problems.push(problem);
            report.policies.push(CheckedPolicy::of(document));
            return None;
        }
    };
    let loaded = loader.load(&source);
    let selects = |plan: &&PlanFacts| loaded.manifest().selection.selects(&plan.name, Some(&plan.labels));
    let selected: Vec<_> =
        plans.iter().map(|(_, plan)| plan).filter(selects).map(|plan| plan.name.to_string()).collect();
    let homes: BTreeSet<&str> = match &subject.namespace {
        Some(home) => [home.as_str()].into(),
        None => plans.iter().filter_map(|(plan, _)| plan.namespace()).collect(),
    };
    if let Some(fault) = loaded.fault() {
        report.problems.push(locate(document, &source, fault));
    } else if let Some(home) = homes.first().filter(|_| document.namespace().is_some_and(|own| !homes.contains(own))) {
        let message = format!("the controller reads policies only beside its Plans; move this one to {home}");
        report.problems.push(document.warning("metadata.namespace", message));
    } else if selected.is_empty() && !plans.is_empty() {
        let message =
            format!("policy {} selects none of the Plans; check plans, exceptPlans and planSelector", source.name);
        report.problems.push(document.warning(&format!("data.{MANIFEST_KEY}"), message));
    }
    report.policies.push(CheckedPolicy {
        valid: loaded.fault().is_none(),
        plans: selected,
        ..CheckedPolicy::of(document)
    });
    Some(loaded)
}

/// None for a policy that its label turns off.
fn source(document: &Document, subject: &Subject) -> Result<Option<Source>, Problem> {
    let config_map: ConfigMap = document.parse()?;
    if !names::is_dns_subdomain(document.name()) {
        return Err(document.error("metadata.name", "a policy needs a name of lower-case letters, digits, '-' and '.'"));
    }
    if subject.reserved.iter().any(|own| own == document.name()) {
        return Err(document.error("metadata.name", "the controller keeps this name for itself; choose another"));
    }
    let refusals = limits::of_config_map(document, &config_map).into_iter().chain(limits::of_object(document));
    document.unlabelled_policy().into_iter().chain(refusals).next().map_or(Ok(()), Err)?;
    Ok(Source::from_config_map(&config_map))
}

/// Finds a line for a fault. A fault is free text, so this looks for the manifest's line that the text mentions.
fn locate(document: &Document, source: &Source, fault: &str) -> Problem {
    let message = format!("policy {}: {fault}", source.name);
    let cause = fault.split("; ").next().unwrap_or(fault).trim_start_matches(MANIFEST_KEY);
    if cause.contains(names::POLICY_LABEL) {
        return document.error(&format!("metadata.labels.{}", names::POLICY_LABEL), message);
    }
    let manifest = source.data.get(MANIFEST_KEY).map_or("", String::as_str);
    let line_with = |text: &str| {
        let is_part = |c: char| c.is_alphanumeric();
        let has = |line: &str| {
            let code = line.split(" #").next().filter(|code| !code.starts_with('#')).unwrap_or_default();
            code.match_indices(text)
                .any(|(at, _)| !code[..at].ends_with(is_part) && !code[at + text.len()..].starts_with(is_part))
        };
        manifest.lines().position(has).filter(|_| !text.is_empty()).map(|index| index + 1)
    };
    let numbered = cause
        .split_once("not YAML")
        .and_then(|(_, rest)| rest.split_once("line "))
        .and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
    let quoted = || cause.split(['"', '`']).nth(1).and_then(line_with);
    let keyed = || {
        cause
            .split(|c: char| !c.is_alphanumeric())
            .filter_map(|word| line_with(&format!("{word}:")).filter(|_| word.len() > 1))
            .max()
    };
    match numbered.or_else(quoted).or_else(keyed) {
        Some(line) => document.error_in_text(&format!("data.{MANIFEST_KEY}"), line, message),
        None => document.error(&format!("data.{MANIFEST_KEY}"), message),
    }
}
