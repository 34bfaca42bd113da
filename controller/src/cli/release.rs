//! `usher release`.

use serde::Serialize;

use super::confirm::{Seen, confirm};
use super::live_plan::{self, LivePlan, mark_of};
use super::node_request::{ask, is_down_since_done};
use super::{Access, Answer, Output, block_on};
use crate::cluster::Home;
use crate::facts::{Mark, Outcome, Progress, Text, clip};
use crate::plan::names;
use crate::policy::STANDARD;
use crate::report::{WaitProgress, text};

/// Stop waiting for one upgraded node, and the workloads that were on it, to be healthy.
#[derive(clap::Args)]
pub struct Args {
    plan: String,
    /// One that is settling, is done and not Ready, or whose slot ended early
    node: String,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Released {
    plan: Text,
    node: Text,
    /// The request was written on the node.
    asked: bool,
    released: bool,
    /// What still holds the node.
    waits: Vec<WaitProgress>,
    message: String,
}

/// What the Plan waits for on the node.
#[derive(Clone, Copy)]
enum Awaited<'a> {
    /// By its id.
    Slot(&'a Text),
    DoneNode,
    /// The workloads that were evicted before its slot was given back.
    GivenBack,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    let answer = block_on(async {
        let home = access.home().await?;
        let (plan, node) = (LivePlan::get(&home, &args.plan).await?, live_plan::node(&home, &args.node).await?);
        let (name, waits, message) = (plan.facts.name.clone(), Vec::new(), String::new());
        let mut answer =
            Released { plan: name, node: node.name.clone(), asked: false, released: false, waits, message };
        match mark_of(&node, &answer.plan).slot.filter(|open| *open.namespace == home.namespace) {
            Some(open) if matches!(open.progress, Progress::Succeeded(_)) => {
                answer.ask(&home, Awaited::Slot(&open.id)).await?
            }
            None if !mark_of(&node, &answer.plan).recovering.is_empty() => {
                answer.ask(&home, Awaited::GivenBack).await?
            }
            None if is_down_since_done(&plan, &node) => answer.ask(&home, Awaited::DoneNode).await?,
            open => {
                let Released { plan, node, .. } = &answer;
                let way_on = match open.map(|open| open.progress) {
                    Some(Progress::Failed(_)) => {
                        format!("it has failed: use `usher retry` or `usher skip {plan} {node}`")
                    }
                    _ => format!("see `usher why {plan} {node}`"),
                };
                answer.message =
                    format!("{node} is left alone, since {plan} is not waiting for it to recover; {way_on}.");
            }
        }
        Ok(answer)
    })?;
    args.output.print(&answer, || clip(&answer.message, 1500))?;
    Ok(Answer::good_if(answer.released))
}

impl Released {
    /// Writes the request, and finds out what comes of it.
    async fn ask(&mut self, home: &Home, awaited: Awaited<'_>) -> anyhow::Result<()> {
        ask(home, &self.plan, &self.node, names::RELEASE).await?;
        self.asked = true;
        let doubt = confirm(home, async || self.look(home, awaited).await).await;
        if self.message.is_empty() {
            let why = Vec::from_iter(doubt.iter().chain(self.waits.iter().map(|wait| &wait.message)).cloned());
            self.message = format!("{} is not released yet, and the request stands: {}", self.node, why.join("; "));
        }
        Ok(())
    }

    /// Sets the message once the request has been answered.
    async fn look(&mut self, home: &Home, awaited: Awaited<'_>) -> anyhow::Result<Seen> {
        let slot = if let Awaited::Slot(id) = awaited { Some(id) } else { None };
        let (plan, name) = (self.plan.clone(), self.node.clone());
        let node = live_plan::node(home, &name).await?;
        let Mark { last, slot: open, recovering, closed, .. } = mark_of(&node, &plan);
        self.message = match open.filter(|open| Some(&open.id) == slot).map(|open| open.progress) {
            Some(Progress::Failed(failure)) => format!("{name} has failed: {}", text::failure(&failure)),
            None if slot.is_some() || !node.annotations.lists(names::RELEASE, &plan) => {
                let was_heeded = |excused| excused || (slot.is_some() && closed.as_ref() == slot);
                self.released = match awaited {
                    Awaited::GivenBack => recovering.is_empty(),
                    _ => last.is_some_and(|last| last.outcome == Outcome::Done && was_heeded(last.excused)),
                };
                match self.released {
                    true => format!("{name} is released. `usher why {plan}` names any other hold, such as quorum."),
                    false => format!("{name} was not released, since it has changed. See `usher why {plan} {name}`."),
                }
            }
            _ => {
                self.waits = LivePlan::get(home, &plan).await?.progress().map(|it| it.waits).unwrap_or_default();
                self.waits.retain(|wait| !wait.shadow && wait.nodes.contains(&name));
                // A wait from `standard` may be left over from before the request.
                let is_others =
                    !self.waits.is_empty() && self.waits.iter().all(|it| it.policy.as_deref() != Some(STANDARD));
                return Ok(if is_others { Seen::Hold } else { Seen::Nothing });
            }
        };
        self.waits.clear();
        Ok(Seen::Effect)
    }
}
