//! The sign of life of a controller that works without holding the election's Lease: election is off, or it is blocked.
//!
//! It renews a Lease of its own, which excludes no one. Only the commands read it.

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::sync::watch;
use tokio::time::sleep;

use super::election::{LeaseTimes, Role, STANDBY_POLL, USHER};
use crate::cluster::{ApiError, Home, Kind};
use crate::facts::Timestamp;

pub(crate) struct Heartbeat {
    home: Home,
    identity: String,
    times: LeaseTimes,
    /// The Lease as last written.
    written: Option<Lease>,
}

impl Heartbeat {
    pub fn new(home: &Home, host: &str, times: LeaseTimes) -> Self {
        Self { home: home.clone(), identity: format!("{USHER}{host}_{}", std::process::id()), times, written: None }
    }

    /// Runs until it is dropped.
    pub async fn run(&mut self, is_candidate: bool, role: watch::Receiver<Role>) {
        let mut last_error = None;
        loop {
            let is_needed = !is_candidate || matches!(*role.borrow(), Role::Blocked(_));
            let error = if is_needed { self.write(self.identity.clone()).await.err() } else { self.stop().await.err() };
            if let Some(error) =
                error.as_ref().filter(|error| !error.is_conflict() && last_error.as_ref() != Some(*error))
            {
                tracing::warn!(%error, "cannot renew the heartbeat, so the commands cannot tell that usher is running");
            }
            let is_soon = !is_needed || matches!(error, Some(ApiError::Unknown(_)));
            last_error = error;
            sleep(if is_soon { STANDBY_POLL.min(self.times.retry_period) } else { self.times.retry_period }).await;
        }
    }

    /// Frees the Lease, so that the commands need not wait for it to expire.
    pub async fn stop(&mut self) -> Result<(), ApiError> {
        // It is read afresh, since a renewal that was dropped on its way may have arrived.
        if self.written.take().is_some() {
            self.write(String::new()).await?;
            self.written = None;
        }
        Ok(())
    }

    async fn write(&mut self, holder: String) -> Result<(), ApiError> {
        let (api, leases, name) = (&self.home.api, self.home.own(Kind::LEASES), self.home.heartbeat_name());
        let mut lease = match self.written.clone() {
            Some(lease) => lease,
            None => api.get(&leases, &name).await?.unwrap_or_default(),
        };
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(holder),
            renew_time: Some(MicroTime(Timestamp::now())),
            lease_duration_seconds: Some(self.times.duration.as_secs_f64().ceil() as i32),
            ..LeaseSpec::default()
        });
        let written = match lease.metadata.name.replace(name.clone()) {
            Some(_) => api.replace(&leases, &name, &lease).await,
            None => api.create(&leases, &lease).await,
        };
        self.written = written.as_ref().ok().cloned();
        written.map(drop)
    }
}
