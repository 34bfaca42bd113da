//! Gets a policy's module from its copy in the cluster or from its registry, and follows its tag.

use std::time::Duration;

use tokio::time::sleep;

use crate::cluster::write::module_copies;
use crate::cluster::{Home, backoff, read_offered};
use crate::facts::Text;
use crate::fetch::channel::Schedule;
use crate::fetch::registry::{self, Failure, Login};
use crate::policy::{Pulled, RegistryModule, SecretKey};

/// The longest pause while the policy holds its Plans for want of a module.
const WHILE_HOLDING: Duration = Duration::from_secs(60);

pub(super) struct Follower {
    pub home: Home,
    pub policy: Text,
    pub wanted: RegistryModule,
    pub schedule: Schedule,
}

impl Follower {
    /// Calls `load` at the start, and each time that the module or its fault has changed.
    pub async fn run(self, load: impl Fn(&Pulled)) {
        let (mut copy, unsound) = self.read_copy().await;
        let gist = |pulled: &Pulled| (pulled.digest(), pulled.fault.clone());
        let mut loaded = copy.as_ref().filter(|copy| copy.fault.is_none()).inspect(|copy| load(copy)).map(gist);
        let mut failures = 0;
        loop {
            let latest = match self.refresh(copy.as_ref()).await {
                Ok(latest) => copy.insert(latest).clone(),
                Err(fault) => Pulled::failed(&self.wanted.reference, fault + &unsound),
            };
            if loaded.replace(gist(&latest)) != Some(gist(&latest)) {
                load(&latest);
            }
            if let Some(warning) = latest.warning.as_ref().filter(|_| failures == 0) {
                tracing::warn!(policy = &*self.policy, warning, "a policy goes on with the module that it has");
            }
            failures = if latest.fault.is_some() || latest.warning.is_some() { failures + 1 } else { 0 };
            let pause = self.schedule.delay(failures);
            sleep(if latest.fault.is_some() { pause.min(WHILE_HOLDING) } else { pause }).await;
        }
    }

    /// The copy if it passes. If it was pulled for this reference and does not, the end of a sentence that says why.
    async fn read_copy(&self) -> (Option<Pulled>, String) {
        let mut backoff = backoff();
        let stored = loop {
            match module_copies::read(&self.home, &self.policy).await {
                Ok(stored) => break stored,
                Err(error) => tracing::warn!(policy = &*self.policy, %error, "cannot read the copy of a module"),
            }
            sleep(backoff.next_pause()).await;
        };
        match stored.map(|copy| (copy.verify(&self.wanted), copy)) {
            Some((Ok(_), copy)) => (Some(copy), String::new()),
            Some((Err(why), copy)) if copy.reference == self.wanted.reference.to_string() => {
                (None, format!("; the cluster's copy is refused: {why}"))
            }
            _ => (None, String::new()),
        }
    }

    /// The copy as it should be now. A new module counts only once the cluster has it.
    async fn refresh(&self, copy: Option<&Pulled>) -> Result<Pulled, String> {
        let reference = &self.wanted.reference;
        let mut latest = match copy {
            Some(copy) if reference.digest.is_some() => copy.clone().for_reference(reference),
            None => self.pull(None).await.map_err(|failure| failure.about(reference, "pull"))?,
            Some(copy) => self.pull(Some(copy)).await.unwrap_or_else(|failure| {
                let (mut copy, why) = (copy.clone(), Some(failure.about(reference, "pull")));
                match failure {
                    Failure::Refused(_) => (copy.fault, copy.warning) = (why, None),
                    Failure::NotFound | Failure::Unavailable(_) => copy.warning = why,
                }
                copy
            }),
        };
        if let Err(error) = module_copies::keep(&self.home, &self.policy, &latest).await {
            let why = format!("cannot keep a copy of {reference}: {error}");
            latest = copy.filter(|copy| copy.manifest != latest.manifest).cloned().unwrap_or(latest);
            latest.warning = Some(why.clone());
            copy.ok_or(why)?;
        }
        Ok(latest)
    }

    async fn pull(&self, known: Option<&Pulled>) -> Result<Pulled, Failure> {
        // Read for each pull, so that none is made with a Secret that is no longer offered.
        let login = match &self.wanted.pull_secret {
            Some(secret) => Some(self.login(secret).await.map_err(Failure::Unavailable)?),
            None => None,
        };
        registry::pull(&self.wanted, login.as_ref(), known).await
    }

    async fn login(&self, secret: &SecretKey) -> Result<Login, String> {
        Login::from_secret(&secret.name, &read_offered(&self.home, secret).await?, &self.wanted.reference)
    }
}
