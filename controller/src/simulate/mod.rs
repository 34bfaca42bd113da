//! The other host of [`crate::driver`]: a pretend cluster on virtual time.
//!
//! A [`Setup`] is read from users' files and played into a [`Rehearsal`]. Under it, a [`Simulation`] runs pretend
//! controllers on a [`world::World`]; the fault tests drive that directly, through [`Surroundings`] of their own.

mod agenda;
mod driver;
mod faults;
mod invent;
mod object;
mod random;
mod rehearsal;
mod scenario;
mod setup;
mod show;
pub mod world;

pub use agenda::{MINUTE, Millis, SECOND};
pub use driver::{Calm, Decision, Leg, PlantedBug, RequestFault, Sighting, Simulation, Surroundings, Unreliable};
pub use faults::{FaultKind, FaultReport, FaultRun};
pub use invent::MAX_NODES;
pub use random::SeededRandom;
pub use rehearsal::{Blocker, Ending, Harm, Line, Rehearsal, Stretch, Waited};
pub use scenario::{Scenario, Span};
pub use setup::Setup;
pub use show::Chart;
