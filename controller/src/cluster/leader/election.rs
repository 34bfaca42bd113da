//! Who acts: leader election on the Lease that system-upgrade-controller uses. It only saves work, since the ledger
//! keeps two controllers safe.
//!
//! kube has no leader election. And this one needs more than leader and follower: it tells a system-upgrade-controller that
//! holds the Lease from another usher, and it reads the Lease without ever taking it when election is off.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use crate::cluster::{ApiError, Home, Kind};
use crate::facts::Timestamp;
use crate::plan::parse_duration;
use crate::plan::variables::{LEASE_DURATION, RENEW_DEADLINE, RETRY_PERIOD, Variable};

/// Any other holder is system-upgrade-controller, whose identity is a host name and so has no underscore.
pub(super) const USHER: &str = "usher_";
/// system-upgrade-controller renews every 2 s, and asks for 45.
const SUC_SILENCE: Duration = Duration::from_secs(10);
pub(super) const STANDBY_POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Standby,
    Leader,
    /// Nothing may be done for this reason, and the Plans are to say so.
    Blocked(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaseTimes {
    pub(super) duration: Duration,
    renew_deadline: Duration,
    pub(super) retry_period: Duration,
}

pub(crate) struct Election {
    home: Home,
    /// With none, usher takes no part in the election, and only looks for system-upgrade-controller on the Lease.
    identity: Option<String>,
    times: LeaseTimes,
    /// The Lease as last read or written, and since when it has been so.
    seen: Option<(Lease, Instant)>,
}

impl LeaseTimes {
    /// From the variables that set system-upgrade-controller's.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let read = |variable: &Variable| {
            let value = variable.text(&lookup);
            let duration = parse_duration(&value).ok().and_then(|it| Duration::try_from(it).ok());
            let fault = || format!("{} is {value:?}; set it to a duration such as 30s", variable.name);
            duration.filter(|it| !it.is_zero()).ok_or_else(fault)
        };
        let times = Self {
            duration: read(&LEASE_DURATION)?,
            renew_deadline: read(&RENEW_DEADLINE)?,
            retry_period: read(&RETRY_PERIOD)?,
        };
        if times.duration <= times.renew_deadline || times.renew_deadline <= times.retry_period {
            let names = [LEASE_DURATION.name, RENEW_DEADLINE.name, RETRY_PERIOD.name];
            return Err(format!("each of these must be longer than the next: {}", names.join(", ")));
        }
        Ok(times)
    }
}

impl Election {
    /// A container that restarts has the same identity, and so need not wait for its own Lease to expire.
    pub fn new(home: &Home, candidate: Option<&str>, times: LeaseTimes) -> Self {
        let identity = candidate.map(|host| format!("{USHER}{host}_{}", std::process::id()));
        Self { home: home.clone(), identity, times, seen: None }
    }

    /// Keeps `role` up to date until it is dropped.
    pub async fn run(&mut self, role: &watch::Sender<Role>) {
        let (mut renewed, mut last_error) = (Instant::now(), None);
        loop {
            let began = Instant::now();
            let leads = self.identity.is_some() && *role.borrow() == Role::Leader;
            let deadline = if leads { renewed } else { began } + self.times.renew_deadline;
            // A leader that thaws past its deadline must stop before it asks.
            let found = if deadline > began { timeout_at(deadline, self.round(leads)).await.ok() } else { None };
            let found = found.unwrap_or_else(|| Err(ApiError::Unknown("the Lease was not renewed in time".to_owned())));
            if let Some(error) = found.as_ref().err().filter(|error| last_error.as_ref() != Some(*error)) {
                tracing::warn!(%error, "cannot use the Lease");
            }
            last_error = found.as_ref().err().cloned();
            let next = match found {
                Ok(next) => {
                    renewed = began;
                    next
                }
                Err(error) => {
                    // The holder may have renewed while the Lease could not be read, so its silence is timed anew.
                    self.seen = None;
                    match error {
                        ApiError::MissingRight(_) if self.identity.is_some() => Role::Blocked(error.to_string()),
                        _ if self.identity.is_none() && *role.borrow() == Role::Standby => Role::Leader,
                        _ if leads && Instant::now() >= deadline => Role::Standby,
                        _ => role.borrow().clone(),
                    }
                }
            };
            let at_rest = next == Role::Leader && (last_error.is_none() || self.identity.is_none());
            role.send_if_modified(|role| std::mem::replace(role, next) != *role);
            sleep(if at_rest { self.times.retry_period } else { STANDBY_POLL.min(self.times.retry_period) }).await;
        }
    }

    /// Lets the next controller lead at once.
    pub async fn resign(&mut self) -> Result<(), ApiError> {
        if self.identity.is_none() {
            return Ok(());
        }
        let leases = self.home.own(Kind::LEASES);
        let Some(mut lease) = self.home.api.get::<Lease>(&leases, &self.home.name).await? else { return Ok(()) };
        if let Some(spec) = lease.spec.as_mut().filter(|spec| spec.holder_identity == self.identity) {
            (spec.holder_identity, spec.lease_duration_seconds) = (Some(String::new()), Some(1));
            self.home.api.replace::<Lease>(&leases, &self.home.name, &lease).await?;
        }
        Ok(())
    }

    async fn round(&mut self, leads: bool) -> Result<Role, ApiError> {
        if let Some((lease, _)) = self.seen.take_if(|_| leads)
            && self.claim(lease).await?
        {
            return Ok(Role::Leader);
        }
        let lease: Option<Lease> = self.home.api.get(&self.home.own(Kind::LEASES), &self.home.name).await?;
        let lease = lease.unwrap_or_default();
        let since =
            self.seen.take().filter(|(seen, _)| seen.spec == lease.spec).map_or_else(Instant::now, |(_, since)| since);
        self.seen = Some((lease.clone(), since));
        let holder = live_holder(&lease.spec.clone().unwrap_or_default(), since.elapsed(), Timestamp::now());
        Ok(match holder.filter(|holder| Some(holder) != self.identity.as_ref()) {
            Some(holder) if !holder.starts_with(USHER) => {
                Role::Blocked(super::suc_detector::message(&format!("{holder} holds its Lease")))
            }
            _ if self.identity.is_none() => Role::Leader,
            None if self.claim(lease).await? => Role::Leader,
            _ => Role::Standby,
        })
    }

    /// Gives false if another has written the Lease since.
    async fn claim(&mut self, mut lease: Lease) -> Result<bool, ApiError> {
        let now = Some(MicroTime(Timestamp::now()));
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity != self.identity {
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
            (spec.holder_identity, spec.acquire_time) = (self.identity.clone(), now.clone());
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(self.times.duration.as_secs_f64().ceil() as i32);
        let (api, leases) = (&self.home.api, self.home.own(Kind::LEASES));
        let written = match lease.metadata.name.replace(self.home.name.clone()) {
            Some(name) => api.replace(&leases, &name, &lease).await,
            None => api.create(&leases, &lease).await,
        };
        match written {
            Ok(lease) => self.seen = Some((lease, Instant::now())),
            Err(error) if error.is_conflict() => return Ok(false),
            Err(error) => return Err(error),
        }
        Ok(true)
    }
}

/// Clocks differ, so the holder's own time of renewal only shortens the wait for one that has long been dead.
fn live_holder(spec: &LeaseSpec, silent_for: Duration, now: Timestamp) -> Option<String> {
    let holder = spec.holder_identity.clone().filter(|holder| !holder.is_empty())?;
    let duration = Duration::from_secs(spec.lease_duration_seconds.unwrap_or_default().max(1) as u64);
    let overdue =
        spec.renew_time.as_ref().is_none_or(|at| now.duration_since(at.0).as_secs_f64() > duration.as_secs_f64());
    let timeout = match (holder.starts_with(USHER), overdue) {
        (true, false) => duration,
        (true, true) => duration / 3,
        (false, false) => duration.min(SUC_SILENCE),
        // If it is alive after all, the SUC detector finds it.
        (false, true) => Duration::ZERO,
    };
    (silent_for < timeout).then_some(holder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_lives_until_it_has_been_seen_silent_for_long_enough() {
        let lives = |holder: &str, renewed_ago: i64, silent_for: u64| {
            let spec = LeaseSpec {
                holder_identity: Some(holder.to_owned()),
                lease_duration_seconds: Some(30),
                renew_time: Some(MicroTime(Timestamp::from_second(1000 - renewed_ago).unwrap())),
                ..LeaseSpec::default()
            };
            live_holder(&spec, Duration::from_secs(silent_for), Timestamp::from_second(1000).unwrap()).is_some()
        };
        assert!(lives("usher_a_1", 29, 29) && !lives("usher_a_1", -500, 30));
        assert!(lives("usher_a_1", 500, 9) && !lives("usher_a_1", 500, 10));
        assert!(lives("suc", 9, 9) && !lives("suc", 10, 10) && !lives("suc", 500, 0));
        assert!(!lives("", 0, 0));
    }

    #[test]
    fn times_that_contradict_each_other_are_refused() {
        let refusal = LeaseTimes::from_variables(|name| name.ends_with("DURATION").then(|| "5s".to_owned()));
        assert!(refusal.unwrap_err().contains("longer than the next"));
    }
}
