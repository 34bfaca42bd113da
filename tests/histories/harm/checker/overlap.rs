//! No two Plans work on a node at once.

use usher::simulate::Sighting;
use usher::simulate::world::{Run, World};

use crate::checker::{Verdict, ensure};

const OVERLAP: &str = "overlap";

pub fn check_start(world: &World, run: &Run) -> Verdict {
    let rival = running_on(world, &run.node).find(|other| other.plan != run.plan);
    ensure!(rival.is_none(), OVERLAP, "{run:?} started beside {rival:?}");
    Ok(())
}

/// A Plan's own containers run before its drain and after it, so this one is another's.
pub fn check_eviction(world: &World, node: &str, seen: Sighting) -> Verdict {
    // An eviction that is already on its way arrives.
    let rival = running_on(world, node).find(|run| run.start < seen.at && run.container == "upgrade");
    ensure!(rival.is_none(), OVERLAP, "{node} was drained under {rival:?}");
    Ok(())
}

fn running_on<'a>(world: &'a World, node: &'a str) -> impl Iterator<Item = &'a Run> {
    world.runs.iter().filter(move |run| run.end.is_none() && *run.node == *node)
}
