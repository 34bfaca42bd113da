//! The controller's life: a new [`Term`] each time that it becomes leader, until a signal ends it.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::LocalSet;
use tokio::time::timeout;

use super::own_image::OwnImageSource;
use super::term::Term;
use crate::cluster::api::version;
use crate::cluster::leader::election::{Election, Role};
use crate::cluster::leader::heartbeat::Heartbeat;
use crate::cluster::{Home, LeaseTimes};
use crate::fetch::channel::Schedule;
use crate::job::Settings;
use crate::policy::Loader;
use crate::report::Metrics;

/// For each of the two steps of a shutdown. Kubernetes allows 30 s in all.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Controller {
    pub home: Home,
    /// Each term has these, with the image that `own_image` has found.
    pub settings: Settings,
    pub own_image: OwnImageSource,
    pub loader: Arc<Loader>,
    pub schedule: Schedule,
    pub metrics: Metrics,
    /// The node that it runs on, for Events.
    pub host: String,
    /// Its name in the election, if it takes part in one.
    pub candidate: Option<String>,
    pub lease_times: LeaseTimes,
}

impl Controller {
    /// Runs until SIGTERM or SIGINT. The thread needs a stack of [`crate::policy::STACK_BYTES`].
    pub async fn run(&self) -> anyhow::Result<()> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let stop = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        tokio::pin!(stop);
        tokio::select! {
            () = &mut stop => return Ok(()),
            checked = version::check(&self.home.api) => checked?,
        }
        let mut election = Election::new(&self.home, self.candidate.as_deref(), self.lease_times);
        let mut heartbeat = Heartbeat::new(&self.home, &self.host, self.lease_times);
        let (role, roles) = watch::channel(Role::Standby);
        let work = async {
            tokio::select! {
                () = election.run(&role) => {}
                () = heartbeat.run(self.candidate.is_some(), role.subscribe()) => {}
                () = self.serve_terms(roles, stop) => {}
            }
        };
        LocalSet::new().run_until(work).await;
        let resign = async { election.resign().await.and(heartbeat.stop().await) };
        if let Ok(Err(error)) = timeout(SHUTDOWN_TIMEOUT, resign).await {
            tracing::warn!(%error, "cannot hand over the Lease, which will expire");
        }
        tracing::info!("stopped");
        Ok(())
    }

    async fn serve_terms(&self, mut roles: watch::Receiver<Role>, stop: impl Future<Output = ()>) {
        tokio::pin!(stop);
        let mut own = tokio::select! {
            () = &mut stop => return,
            found = self.own_image.find(&self.home, &self.settings) => found,
        };
        loop {
            let role = roles.borrow_and_update().clone();
            let settings = Arc::new(Settings { own_image: own.image.clone(), ..self.settings.clone() });
            self.metrics.set_leader(role == Role::Leader);
            let mut term = match role {
                Role::Standby => None,
                Role::Leader => Some(Term::new(self, settings, None)),
                Role::Blocked(why) => Some(Term::new(self, settings, Some(why))),
            };
            if self.candidate.is_some() {
                tracing::info!("{}", if *roles.borrow() == Role::Leader { "leading" } else { "standing by" });
            }
            let serve = async {
                match &mut term {
                    Some(term) => term.run().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                () = &mut stop => {}
                _ = roles.changed() => continue,
                found = self.own_image.find_later(&self.home, &self.settings), if own.is_provisional => {
                    own = found;
                    continue;
                }
                () = serve => {}
            }
            if let Some(term) = &mut term {
                let _ = timeout(SHUTDOWN_TIMEOUT, term.finish()).await;
            }
            return;
        }
    }
}
