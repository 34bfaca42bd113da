//! The manual as a whole: its links lead somewhere, the README leads to every page, and the README's examples work.

use std::fs;
use std::path::{Path, PathBuf};

use usher_tests::*;

fn pages() -> Vec<PathBuf> {
    let entries = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

/// The files, and headings, that a page links to.
fn links(page: &Path) -> Vec<(PathBuf, Option<String>)> {
    let text = fs::read_to_string(page).unwrap();
    let targets = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
    let link = |target: &str| {
        let (file, heading) =
            target.split_once('#').map_or((target, None), |(file, heading)| (file, Some(heading.into())));
        (if file.is_empty() { page.to_owned() } else { page.with_file_name(file) }, heading)
    };
    targets.filter(|target| !target.contains("://")).map(link).collect()
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let as_anchor = |heading: &str| {
        heading.trim().to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -".contains(c), "").replace(' ', "-")
    };
    fs::read_to_string(page)
        .unwrap()
        .lines()
        .any(|line| line.starts_with('#') && as_anchor(line.trim_start_matches('#')) == anchor)
}

#[test]
fn every_link_leads_somewhere_and_the_readme_leads_to_every_page() {
    let readme = repository().join("README.md");
    let mut broken = Vec::new();
    for page in pages().into_iter().chain([readme.clone(), repository().join("ARCHITECTURE.md")]) {
        let leads_nowhere = |(file, heading): &(PathBuf, Option<String>)| {
            !file.exists() || heading.as_ref().is_some_and(|heading| !has_heading(file, heading))
        };
        broken.extend(links(&page).into_iter().filter(leads_nowhere).map(|link| (page.clone(), link)));
    }
    assert_eq!(broken, []);
    let linked: Vec<PathBuf> = links(&readme).into_iter().map(|(file, _)| file).collect();
    assert_eq!(pages().into_iter().filter(|page| !linked.contains(page)).collect::<Vec<_>>(), [] as [PathBuf; 0]);
}

#[test]
fn the_readmes_plan_drains_patches_and_reboots_one_node_at_a_time() {
    let cluster = Cluster::with_nodes(2);
    cluster.workload("web", &["n1"]);
    cluster.usher();
    manual("../README", "A first Plan").follow(&cluster);
    cluster.wait_complete("os", "v1");
    let upgrades = cluster.upgrades();
    assert_eq!(upgrades.sorted_nodes(), ["n1", "n2"]);
    assert!(upgrades.iter().all(|run| run.cordoned) && upgrades.most_at_once() == 1);
    assert!(cluster.stops().iter().any(|stop| stop.node == "n1"));
    assert_eq!(cluster.runs().container("reboot").sorted_nodes(), ["n1", "n2"]);
}

#[test]
fn the_readmes_policy_holds_the_first_node_for_five_minutes() {
    let cluster = Cluster::with_nodes(2);
    manual("../README", "A policy").follow(&cluster);
    cluster.usher();
    cluster.apply(plan("os"));
    cluster.wait_message("os", &["0/2", "calm", "5m"]);
    cluster.assert_stays_at("os", 1);
}
