//! `usher logs`. The controller stores no log, so each is read from its kubelet with the user's own rights.

mod failures;
mod stream;

use std::io::Write;
use std::time::Duration;

use anyhow::bail;
use k8s_openapi::api::batch::v1::Job;

pub use self::failures::{Logs, hint};
use self::stream::{Log, printable};
use super::job_pods::{self, JobPods, Run};
use super::live_plan::{self, LivePlan};
use super::{Access, Answer, Output, block_on};
use crate::cluster::{ApiError, Home};
use crate::facts::clip;
use crate::plan::names;
use crate::report::table::{self, Align};

const POLL: Duration = Duration::from_secs(1);

/// Show what a Plan's Job wrote on a node: by default, its latest container that has run.
#[derive(clap::Args)]
pub struct Args {
    plan: String,
    node: String,
    /// Go back so many containers: 1 is the one before the latest
    #[arg(short, long, value_name = "N", num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    previous: Option<usize>,
    /// Only containers of this name, such as prepare
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Keep showing it, and the pods that follow, until the Job ends
    #[arg(short, long)]
    follow: bool,
    /// Begin with the last so many lines
    #[arg(long, value_name = "LINES")]
    tail: Option<u32>,
    /// List the containers that have run, and show no log. Only this takes `-o json`
    #[arg(long, conflicts_with_all = ["previous", "follow", "tail"])]
    list: bool,
    #[command(flatten)]
    output: Output,
}

struct Reader<'a> {
    home: &'a Home,
    args: &'a Args,
    node: String,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    if args.output.is_json() && !args.list {
        bail!("a log is text: -o json goes only with --list");
    }
    block_on(async {
        let home = access.home().await?;
        // The pods may outlast their node, and the user may have no right to read nodes.
        let node =
            live_plan::node(&home, &args.node).await.map_or_else(|_| args.node.clone(), |it| it.name.to_string());
        let reader = Reader { home: &home, args: &args, node };
        if args.list { reader.list().await } else { reader.show().await }
    })
}

impl Reader<'_> {
    async fn list(&self) -> anyhow::Result<Answer> {
        let (pods, runs) = self.runs().await?;
        if runs.is_empty() {
            note(&self.why_none_ran(&pods).await?);
        }
        self.args.output.print(
            &serde_json::json!({"plan": self.args.plan, "node": self.node, "runs": runs}),
            || {
                let header = ["PREVIOUS", "POD", "CONTAINER", "VERSION", "STARTED", "STATE"].map(str::to_owned);
                let rows = runs.iter().zip((0..runs.len()).rev()).map(|(run, back)| {
                    let Run { pod, container, version, started, .. } = run.clone();
                    [back.to_string(), pod, container, version, started.to_string(), run.state()]
                });
                let rows = Vec::from_iter([header].into_iter().chain(rows));
                if runs.is_empty() { String::new() } else { table::lines(&rows, Align::Left).join("\n") }
            },
        )?;
        Ok(Answer::good_if(!runs.is_empty()))
    }

    async fn show(&self) -> anyhow::Result<Answer> {
        let (mut pods, mut runs) = self.runs().await?;
        let back = self.args.previous.unwrap_or(0);
        if back > 0 && back >= runs.len() && !runs.is_empty() {
            note(&format!("--previous={back} goes too far back: the pods that still exist allow {}", runs.len() - 1));
            return Ok(Answer::BadNews);
        }
        let mut passed = Vec::from_iter(runs.iter().take(runs.len().saturating_sub(back + 1)).cloned());
        let (mut answer, mut is_last_look) = (None, !self.args.follow);
        loop {
            if let Some(run) = runs.iter().find(|run| !passed.iter().any(|other| other.is_same(run))) {
                let tail = self.args.tail.filter(|_| answer.is_none());
                match self.copy(run, tail).await {
                    Ok(shown) if !self.args.follow => return Ok(shown),
                    Ok(shown) => answer = Some(shown),
                    Err(error) if is_broken_pipe(&error) => return Ok(Answer::Good),
                    Err(error) => return Err(error),
                }
                passed.push(run.clone());
                continue;
            }
            if is_last_look {
                break;
            }
            // The pods are read after the Jobs, so that the last pod of a Job that has just ended is not missed.
            is_last_look = !self.jobs().await?.iter().any(is_unfinished);
            if !is_last_look {
                tokio::time::sleep(POLL).await;
            }
            (pods, runs) = self.runs().await?;
        }
        if answer.is_none() {
            note(&self.why_none_ran(&pods).await?);
        }
        Ok(answer.unwrap_or(Answer::BadNews))
    }

    /// Prints one container's log, or says why it cannot be had.
    async fn copy(&self, run: &Run, tail: Option<u32>) -> anyhow::Result<Answer> {
        let Run { pod, container, version, .. } = run;
        note(&format!("{container} of pod {pod} ({version}, {})", run.state()));
        let mut log = Log::open(self.home, run, tail, self.args.follow).await;
        let error = loop {
            let line = match &mut log {
                Ok(log) => log.next_line().await,
                Err(error) => Err(error.clone()),
            };
            match line {
                Ok(Some(line)) => writeln!(std::io::stdout(), "{}", printable(&line))?,
                Ok(None) => return Ok(Answer::Good),
                Err(error @ ApiError::MissingRight(_)) => return Err(error.into()),
                Err(error) => break error,
            }
        };
        let node = &self.node;
        note(&match live_plan::node(self.home, node).await {
            Ok(known) if !known.is_ready() => format!("{node} is not Ready, and only its kubelet has the log: {error}"),
            _ => format!("the kubelet of {node} does not give the log: {error}"),
        });
        run.message.iter().for_each(|message| note(&format!("its termination message: {message}")));
        Ok(Answer::BadNews)
    }

    async fn runs(&self) -> Result<(JobPods, Vec<Run>), ApiError> {
        let pods = JobPods::read(self.home, &self.args.plan, Some(&self.node)).await?;
        let runs = pods.runs(self.args.container.as_deref());
        Ok((pods, runs))
    }

    async fn jobs(&self) -> Result<Vec<Job>, ApiError> {
        job_pods::jobs(self.home, &self.args.plan, &self.node).await
    }

    /// Fails if the Plan or the node does not exist.
    async fn why_none_ran(&self, pods: &JobPods) -> anyhow::Result<String> {
        let (plan, node) = (&self.args.plan, &self.node);
        if let Some(name) = self.args.container.as_ref().filter(|_| !pods.runs(None).is_empty()) {
            return Ok(format!("no container {name:?} of {plan} has run on {node}; --list shows those that have"));
        }
        if let Some(why) = pods.why_none_ran() {
            return Ok(format!("{plan} has no log on {node}: {why}"));
        }
        LivePlan::get(self.home, plan).await?;
        let mark = live_plan::node(self.home, node).await?.mark(&names::mark_annotation(plan)).cloned();
        let jobs = self.jobs().await?;
        let job = jobs.iter().max_by_key(|job| &job.metadata.creation_timestamp);
        Ok(match job.map(|job| (job.metadata.name.as_deref().unwrap_or_default(), is_unfinished(job))) {
            Some((job, true)) => format!("the Job {job} has no pod yet; see `usher why {plan} {node}`"),
            Some((job, false)) => format!("the pods of the Job {job} have been deleted, and their logs with them"),
            None if mark.is_some_and(|mark| mark.last.is_some() || mark.closed.is_some()) => {
                format!("{plan} has no Job on {node} any more, and a log goes with its Job")
            }
            None => format!("{plan} has no Job on {node}; see `usher why {plan} {node}`"),
        })
    }
}

fn is_unfinished(job: &Job) -> bool {
    let mut conditions = job.status.iter().flat_map(|status| &status.conditions).flatten();
    !conditions.any(|it| matches!(&*it.type_, "Complete" | "Failed") && it.status == "True")
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

/// Standard output has nothing but the log.
fn note(text: &str) {
    anstream::eprintln!("{}", clip(text, 1500));
}
