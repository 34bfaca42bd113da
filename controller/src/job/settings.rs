//! What the controller's environment says about all of its Jobs.

use std::str::FromStr;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::OwnImage;
use crate::facts::Step;
use crate::plan::PlanSpec;
use crate::plan::variables::{self, Variable};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub controller: String,
    pub namespace: String,
    /// For Plans that set none. 0 is no deadline.
    pub active_deadline_seconds: i64,
    /// 0 is no maximum.
    pub active_deadline_seconds_max: i64,
    pub backoff_limit: i32,
    pub privileged: bool,
    pub image_pull_policy: String,
    pub ttl_seconds_after_finish: i32,
    pub pod_replacement_policy: String,
    pub allow_user_defined_security_context: bool,
    /// An error is why the controller does not know it.
    pub own_image: Result<OwnImage, String>,
}

/// Those that bear on how a rollout goes, which the controller publishes for commands. It is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PublishedSettings {
    active_deadline_seconds: i64,
    active_deadline_seconds_max: i64,
    backoff_limit: i32,
    ttl_seconds_after_finish: i32,
    pod_replacement_policy: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    own_image_error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} is {value:?}; set it to {wanted}, or unset it")]
pub struct BadVariable {
    pub name: &'static str,
    pub value: String,
    pub wanted: String,
}

impl Settings {
    /// SUC's defaults.
    pub fn new(controller: impl Into<String>, namespace: impl Into<String>) -> Self {
        let blank = Self {
            controller: controller.into(),
            namespace: namespace.into(),
            active_deadline_seconds: 0,
            active_deadline_seconds_max: 0,
            backoff_limit: 0,
            privileged: false,
            image_pull_policy: String::new(),
            ttl_seconds_after_finish: 0,
            pod_replacement_policy: String::new(),
            allow_user_defined_security_context: false,
            own_image: Ok(OwnImage::assumed()),
        };
        blank.with_variables(Variable::default_of).expect("each default is a valid value")
    }

    /// Applies SUC's variables; an empty one counts as unset. Those that name a kubectl image have no use here.
    pub fn with_variables(mut self, lookup: impl Fn(&str) -> Option<String>) -> Result<Self, BadVariable> {
        let given = Variables(&lookup);
        given.count(variables::DEADLINE.name, &mut self.active_deadline_seconds)?;
        given.count(variables::MAX_DEADLINE.name, &mut self.active_deadline_seconds_max)?;
        given.count(variables::BACKOFF_LIMIT.name, &mut self.backoff_limit)?;
        given.count(variables::TTL.name, &mut self.ttl_seconds_after_finish)?;
        given.flag(variables::PRIVILEGED.name, &mut self.privileged)?;
        given.flag(variables::OWN_SECURITY_CONTEXT.name, &mut self.allow_user_defined_security_context)?;
        let pull = ["Always", "IfNotPresent", "Never"];
        given.one_of(variables::PULL_POLICY.name, &pull, &mut self.image_pull_policy)?;
        let replace = ["TerminatingOrFailed", "Failed"];
        given.one_of(variables::POD_REPLACEMENT.name, &replace, &mut self.pod_replacement_policy)?;
        Ok(self)
    }

    pub fn published(&self) -> PublishedSettings {
        PublishedSettings {
            active_deadline_seconds: self.active_deadline_seconds,
            active_deadline_seconds_max: self.active_deadline_seconds_max,
            backoff_limit: self.backoff_limit,
            ttl_seconds_after_finish: self.ttl_seconds_after_finish,
            pod_replacement_policy: self.pod_replacement_policy.clone(),
            own_image_error: self.own_image.as_ref().err().cloned(),
        }
    }

    pub fn with_published(self, published: PublishedSettings) -> Self {
        Self {
            active_deadline_seconds: published.active_deadline_seconds,
            active_deadline_seconds_max: published.active_deadline_seconds_max,
            backoff_limit: published.backoff_limit,
            ttl_seconds_after_finish: published.ttl_seconds_after_finish,
            pod_replacement_policy: published.pod_replacement_policy,
            own_image: published.own_image_error.map_or(self.own_image, Err),
            ..self
        }
    }

    /// How long a Job of this Plan may run. `None` is without end.
    pub fn deadline(&self, spec: &PlanSpec) -> Option<SignedDuration> {
        let asked = spec.job_active_deadline_secs.filter(|seconds| *seconds >= 0);
        let limits = [asked.unwrap_or(self.active_deadline_seconds), self.active_deadline_seconds_max];
        // Kubernetes converts a deadline to 64-bit nanoseconds. Capping it at 68 years avoids an overflow.
        let seconds = limits.into_iter().filter(|seconds| *seconds > 0).min()?.min(i32::MAX.into());
        Some(SignedDuration::from_secs(seconds))
    }

    /// Nothing else would end an `after` that hangs, and its slot cannot end without it.
    pub fn deadline_of(&self, spec: &PlanSpec, step: Step) -> Option<SignedDuration> {
        self.deadline(spec).or((step == Step::After).then_some(SignedDuration::from_hours(1)))
    }

    /// A probe's exit code is its answer, and a reboot is asked for only once.
    pub fn backoff_limit_of(&self, step: Step) -> i32 {
        if matches!(step, Step::Probe | Step::Reboot) { 0 } else { self.backoff_limit }
    }

    /// How long a finished Job is kept.
    pub fn ttl(&self) -> SignedDuration {
        SignedDuration::from_secs(self.ttl_seconds_after_finish.into())
    }
}

struct Variables<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    fn read<T>(
        &self,
        name: &'static str,
        wanted: &str,
        parse: impl Fn(&str) -> Option<T>,
        into: &mut T,
    ) -> Result<(), BadVariable> {
        if let Some(value) = self.0(name).filter(|value| !value.trim().is_empty()) {
            *into = parse(value.trim()).ok_or_else(|| BadVariable { name, value, wanted: wanted.to_owned() })?;
        }
        Ok(())
    }

    fn count<T: FromStr + Default + PartialOrd>(&self, name: &'static str, into: &mut T) -> Result<(), BadVariable> {
        self.read(
            name,
            "a whole number, 0 or more",
            |text| text.parse().ok().filter(|count| *count >= T::default()),
            into,
        )
    }

    fn flag(&self, name: &'static str, into: &mut bool) -> Result<(), BadVariable> {
        let parse = |text: &str| match text.to_ascii_lowercase().as_str() {
            "1" | "t" | "true" => Some(true),
            "0" | "f" | "false" => Some(false),
            _ => None,
        };
        self.read(name, "true or false", parse, into)
    }

    fn one_of(&self, name: &'static str, choices: &[&str], into: &mut String) -> Result<(), BadVariable> {
        self.read(name, &choices.join(" or "), |text| choices.contains(&text).then(|| text.to_owned()), into)
    }
}
