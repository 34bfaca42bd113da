//! How a test tells the kubelets what a container does.

use std::time::Duration;

use crate::{Cluster, millis};

/// Which containers it is about, and what they do. Unless told otherwise it is about `upgrade`
/// containers, which succeed after 0.2 s. Of the scripts that fit a container, the newest counts.
#[derive(Clone)]
#[must_use]
pub struct Script {
    serial: usize,
    plan: Option<String>,
    node: Option<String>,
    version: Option<String>,
    container: String,
    times: usize,
    pub(super) takes: Duration,
    pub(super) lingers: Duration,
    pub(super) held: bool,
    pub(super) image_is_missing: bool,
    pub(super) lacks_shell: bool,
    pub(super) ending: Ending,
    pub(super) log: String,
}

#[derive(Clone)]
pub(super) enum Ending {
    Exit(i32, String),
    Reboot(Duration),
}

impl Script {
    /// About every Plan.
    pub fn any() -> Self {
        Self {
            serial: 0,
            plan: None,
            node: None,
            version: None,
            container: "upgrade".into(),
            times: usize::MAX,
            takes: millis(200),
            lingers: Duration::ZERO,
            held: false,
            image_is_missing: false,
            lacks_shell: false,
            ending: Ending::Exit(0, String::new()),
            log: String::new(),
        }
    }

    pub fn plan(plan: &str) -> Self {
        Self { plan: Some(plan.into()), ..Self::any() }
    }

    pub fn node(self, node: &str) -> Self {
        Self { node: Some(node.into()), ..self }
    }

    pub fn version(self, version: &str) -> Self {
        Self { version: Some(version.into()), ..self }
    }

    pub fn container(self, container: &str) -> Self {
        Self { container: container.into(), ..self }
    }

    /// About the next `times` such containers only.
    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    pub fn takes(self, takes: Duration) -> Self {
        Self { takes, ..self }
    }

    /// It runs until [`Cluster::finish`] or [`Cluster::release_all`].
    pub fn held(self) -> Self {
        Self { held: true, ..self }
    }

    /// It goes on this long after its pod is deleted.
    pub fn lingers(self, lingers: Duration) -> Self {
        Self { lingers, ..self }
    }

    /// What it prints.
    pub fn logs(self, log: &str) -> Self {
        Self { log: log.into(), ..self }
    }

    /// It writes `last_words` to its termination file.
    pub fn fails(self, exit_code: i32, last_words: &str) -> Self {
        Self { ending: Ending::Exit(exit_code, last_words.into()), ..self }
    }

    /// It stays in `ImagePullBackOff` until [`Cluster::release_all`].
    pub fn image_is_missing(self) -> Self {
        Self { image_is_missing: true, ..self }
    }

    pub fn image_lacks_shell(self) -> Self {
        Self { lacks_shell: true, ..self }
    }

    /// It reboots the node, which is silent for `downtime` and then reports exit 255, reason
    /// `Unknown`. Add `.times(1)`, or the Job's next pod reboots it again.
    pub fn reboots(self, downtime: Duration) -> Self {
        Self { ending: Ending::Reboot(downtime), ..self }
    }

    fn fits(&self, subject: &Subject) -> bool {
        let allows = |wanted: &Option<String>, actual| wanted.as_deref().is_none_or(|it| it == actual);
        self.times > 0
            && self.container == subject.container
            && allows(&self.plan, subject.plan)
            && allows(&self.node, subject.node)
            && allows(&self.version, subject.version)
    }
}

/// A container that is about to start.
pub(super) struct Subject<'a> {
    pub plan: &'a str,
    pub node: &'a str,
    pub container: &'a str,
    pub version: &'a str,
}

#[derive(Default)]
pub(super) struct Scripts {
    scripts: Vec<Script>,
    /// How many scripts, from the oldest, no longer hold their containers.
    released: usize,
    /// Indexes of runs that may end though their script holds them.
    finished: Vec<usize>,
}

impl Scripts {
    /// `uses` is false for a container that only shares the subject's image.
    pub fn take(&mut self, subject: &Subject, uses: bool) -> Script {
        let Some(script) = self.scripts.iter_mut().rfind(|script| script.fits(subject)) else {
            return Script::any();
        };
        script.times -= usize::from(uses || script.image_is_missing);
        let image_is_missing = script.image_is_missing && script.serial >= self.released;
        Script { image_is_missing, ..script.clone() }
    }

    pub fn has_released(&self, script: &Script) -> bool {
        script.serial < self.released
    }

    pub fn has_finished(&self, run: usize) -> bool {
        self.finished.contains(&run)
    }
}

impl Cluster {
    /// Decides what containers do that start from now on.
    pub fn script(&self, script: Script) {
        let add = |all: &mut Scripts| all.scripts.push(Script { serial: all.scripts.len(), ..script });
        self.kubelets.scripts.send_modify(add);
    }

    /// Lets the held containers that are running on `node` end. Later ones are held again.
    #[track_caller]
    pub fn finish(&self, node: &str) {
        let runs = self.runs();
        let running = |&index: &usize| runs[index].node == node && runs[index].is_running();
        let indexes: Vec<_> = (0..runs.len()).filter(running).collect();
        assert!(!indexes.is_empty(), "nothing is running on {node}");
        self.kubelets.scripts.send_modify(|all| all.finished.extend(indexes));
    }

    /// The scripts given so far hold no container any more, and their missing images appear.
    pub fn release_all(&self) {
        self.kubelets.scripts.send_modify(|all| all.released = all.scripts.len());
    }
}
