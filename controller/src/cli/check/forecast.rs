//! Warns of the budgets, pods and lack of room that `usher simulate --live` would find in the Plans' way.

use k8s_openapi::api::core::v1::{Node, Secret};

use super::Subject;
use super::report::Report;
use crate::cli::{Access, block_on, simulate};
use crate::input::Document;
use crate::plan::Plan;
use crate::simulate::Setup;

pub(super) const SUBJECT: &str = "budgets, pods and room";
/// Past so many, the rest are only in the JSON.
const WARNINGS: usize = 50;

/// Whether a document of the files is one that a controller would see.
pub(super) fn counts(document: &Document) -> bool {
    document.is::<Plan>() || document.is::<Node>() || document.is::<Secret>() || document.is_meant_as_policy()
}

pub(super) fn warn(
    access: &Access,
    subject: &Subject,
    mut files: Vec<Document>,
    report: &mut Report,
) -> anyhow::Result<()> {
    // What has been reported as unreadable, or as another namespace's, has no part in it.
    files.retain(|document| {
        let is_here = document.namespace().is_none_or(|own| Some(own) == subject.namespace.as_deref());
        is_here && Setup::default().read(std::slice::from_ref(document)).is_ok()
    });
    let loader = crate::cli::loader()?;
    let setup = block_on(async { Setup::live(&access.home().await?, &files, &loader).await })?;
    let blockers = match setup.meets_pods() {
        Err(why) => {
            report.notes.push(format!("{SUBJECT} are not checked: {why}"));
            return Ok(());
        }
        Ok(true) if !setup.nodes.is_empty() && !setup.plans.is_empty() => {
            report.notes.extend(setup.notes_on_pods());
            simulate::play(setup, &loader)?.blockers
        }
        Ok(_) => Vec::new(),
    };
    for blocker in blockers.iter().take(WARNINGS) {
        let plan = subject.plans.iter().rfind(|plan| *plan.name() == *blocker.plan);
        let message = format!("{} would be blocked on {}", blocker.plan, blocker.sentence());
        report.problems.extend(plan.map(|plan| plan.warning("spec.drain", message)));
    }
    report.blockers = Some(blockers);
    Ok(())
}
