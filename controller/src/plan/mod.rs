//! The `upgrade.cattle.io/v1` Plan API: its types, CRD, validation and hash.

pub mod approval;
mod crd;
#[path = "../../sdk/src/testing/cron.rs"]
mod cron;
mod duration;
mod go_view;
mod hash;
mod image;
mod invalid;
#[path = "../../sdk/src/testing/label_syntax.rs"]
mod label_syntax;
pub mod names;
mod own_fields;
#[path = "../../sdk/src/testing/requirement.rs"]
mod requirement;
mod schedule;
pub mod schema;
mod selector;
mod spec;
mod steps;
#[cfg(test)]
mod tests;
mod types;
#[path = "../../sdk/src/upgrade_image.rs"]
mod upgrade_image;
mod validate;
pub mod variables;
mod window;
#[path = "../../sdk/src/testing/zones.rs"]
pub mod zones;

pub use crd::crd;
pub use cron::Timetable;
pub use duration::{BadDuration, format_duration, parse_duration};
pub use hash::{hash, hash_input, munge_version, secret_hash};
pub use image::{is_placeholder, is_tag, with_tag};
pub use invalid::Invalid;
pub use own_fields::{OWN_FIELDS, own_fields};
pub use schedule::Schedule;
pub use selector::Selector;
pub use spec::{ContainerSpec, DrainSpec, DrainTimeout, PlanSpec, SecretSpec, VolumeSpec};
pub use steps::{ProbeSpec, RebootSpec, RunsOn};
pub use types::{Condition, Plan, PlanStatus};
pub use validate::{faults, validate};
pub use window::{Window, parse_time_of_day};
