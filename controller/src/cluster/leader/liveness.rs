//! Whether a controller is alive, as a command can tell from the Leases.
//!
//! The clock of the user's machine is never read. A Lease's age is measured by the API server's clock at both ends.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;

use super::election::USHER;
use crate::cluster::api::home::MetadataOnly;
use crate::cluster::{ApiError, Home, Kind};
use crate::facts::Timestamp;

/// Longer than a controller takes by default to renew its Lease, or to take a free one.
const SECOND_CHANCE: Duration = Duration::from_secs(6);
const POLL: Duration = Duration::from_millis(500);
/// The API server gives its times in whole seconds.
const ROUNDING_SECS: i64 = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Liveness {
    Alive,
    /// With a sentence for the user.
    Dead(String),
    /// The user, or the controller, may not use Leases.
    Unknown,
}

/// The Leases that exist, and the API server's time at which each was read.
type Sighting = Vec<(Lease, Option<Timestamp>)>;

impl Liveness {
    /// Before it calls the controller dead, it gives a standby time to take over, and a leader time to find an API
    /// server that has just come back.
    pub async fn of(home: &Home) -> Self {
        Self::within(home, SECOND_CHANCE).await.unwrap_or(Self::Unknown)
    }

    /// For a command that asks again and again: one that was dead gets no second chance.
    pub async fn again(self, home: &Home) -> Self {
        let patience = if self.problem().is_some() { Duration::ZERO } else { SECOND_CHANCE };
        Self::within(home, patience).await.unwrap_or(Self::Unknown)
    }

    pub fn is_alive(&self) -> Option<bool> {
        (*self != Self::Unknown).then_some(*self == Self::Alive)
    }

    pub fn problem(&self) -> Option<&str> {
        if let Self::Dead(sentence) = self { Some(sentence) } else { None }
    }

    /// For a screen, whose silence would otherwise pass for good news.
    pub fn caveat(&self) -> Option<&'static str> {
        (*self == Self::Unknown).then_some("Whether a controller is alive is unknown: its Lease cannot be read.")
    }

    async fn within(home: &Home, patience: Duration) -> Result<Self, ApiError> {
        let (began, first) = (Instant::now(), read(home).await?);
        let mut latest = first.clone();
        loop {
            let is_renewed = |lease: &Lease| first.iter().all(|(earlier, _)| earlier.spec != lease.spec);
            if latest.iter().any(|(lease, now)| is_ushers(lease) && (is_fresh(lease, *now) || is_renewed(lease))) {
                return Ok(Self::Alive);
            }
            if latest.is_empty() && has_ledger(home).await? {
                return Ok(Self::Unknown);
            }
            if began.elapsed() >= patience {
                let last = latest.iter().filter(|(lease, _)| is_ushers(lease) || holder(lease).is_empty());
                let last = last.filter_map(|(lease, _)| written_at(lease)).max();
                let since = last.map(|at| format!(" (the last sign of one was at {at:.0})")).unwrap_or_default();
                return Ok(Self::Dead(format!("no usher controller is running in {}{since}", home.namespace)));
            }
            tokio::time::sleep(POLL).await;
            latest = read(home).await?;
        }
    }
}

async fn read(home: &Home) -> Result<Sighting, ApiError> {
    let mut found = Vec::new();
    for name in [&home.name, &home.heartbeat_name()] {
        found.extend(home.api.get_dated(&home.own(Kind::LEASES), name).await?);
    }
    Ok(found)
}

/// A ledger without any Lease is the work of a controller that may not write Leases.
async fn has_ledger(home: &Home) -> Result<bool, ApiError> {
    Ok(home.api.get_metadata::<MetadataOnly>(&home.own(Kind::CONFIG_MAPS), &home.ledger_name()).await?.is_some())
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

fn is_ushers(lease: &Lease) -> bool {
    holder(lease).starts_with(USHER)
}

fn is_fresh(lease: &Lease, now: Option<Timestamp>) -> bool {
    let duration = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or_default();
    let age = now.zip(written_at(lease)).map(|(now, at)| now.duration_since(at).as_secs());
    age.is_some_and(|age| age <= i64::from(duration) + ROUNDING_SECS)
}

/// `renewTime` is on the holder's clock. The API server dates each field manager's last write on its own.
fn written_at(lease: &Lease) -> Option<Timestamp> {
    let renewals =
        lease.metadata.managed_fields.iter().flatten().filter(|entry| {
            entry.fields_v1.as_ref().is_some_and(|fields| fields.0["f:spec"].get("f:renewTime").is_some())
        });
    let by_server = renewals.filter_map(|entry| Some(entry.time.as_ref()?.0)).max();
    by_server.or_else(|| Some(lease.spec.as_ref()?.renew_time.as_ref()?.0))
}
