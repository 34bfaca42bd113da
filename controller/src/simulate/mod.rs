//! The other driver of the pure pass: a pretend cluster on virtual time.
//!
//! A [`Setup`] is read from users' files and played into a [`Rehearsal`]. Under it, a [`Simulation`] runs pretend
//! controllers on a [`world::World`]; the fault tests drive that directly, through [`Surroundings`] of their own.

mod agenda;
mod dice;
mod driver;
mod invent;
mod object;
mod rehearsal;
mod scenario;
mod setup;
mod show;
pub mod world;

use std::path::PathBuf;

pub use agenda::{MINUTE, Millis, SECOND};
pub use dice::Dice;
pub use driver::{Breach, Calm, Decision, Fate, Leg, Sighting, Simulation, Surroundings};
pub use invent::MAX_NODES;
pub use rehearsal::{Ending, Line, Rehearsal, Stretch, Waited};
pub use scenario::{Scenario, Span};
pub use setup::Setup;

use crate::input::{self, Problem};
use crate::policy::Loader;

/// Plays the Plans, policies, nodes and Scenario in these files, from [`Setup::USUAL_START`] unless they say otherwise.
///
/// Policies run on the caller's thread: see [`crate::policy::STACK_BYTES`].
pub fn play_files(paths: &[PathBuf], loader: &Loader) -> Result<Rehearsal, Problem> {
    let mut setup = Setup::default();
    setup.read(&input::read(paths)?)?;
    setup.play(loader, |_, _| {})
}

/// As [`play_files`], on the text of one file.
pub fn play_text(yaml: &str, loader: &Loader) -> Result<Rehearsal, Problem> {
    let mut setup = Setup::default();
    setup.read(&input::parse("scenario", yaml.as_bytes())?)?;
    setup.play(loader, |_, _| {})
}
