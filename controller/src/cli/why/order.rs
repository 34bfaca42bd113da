//! The order of Plans and of nodes, and which policy decides each place in it.

use serde::Serialize;

use crate::facts::Text;
use crate::rollout::Ranking;

const FIRST: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Queue {
    pub total: usize,
    /// The first few, and the one asked about.
    pub places: Vec<Place>,
    pub shadow: Vec<ShadowQueue>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Place {
    /// From 1.
    pub place: usize,
    pub name: Text,
    /// The one before it.
    pub after: Option<Text>,
    /// The policy that puts it after that one. None if only their names do.
    pub decided_by: Option<Text>,
}

/// What the order would be if a policy in shadow mode were enforced.
#[derive(Serialize)]
pub struct ShadowQueue {
    pub policy: Text,
    pub first: Vec<Text>,
    /// Of the one asked about.
    pub place: Option<usize>,
}

impl Queue {
    /// None if there is nothing to put in order.
    pub fn new(Ranking { names, decided_by, in_shadow }: &Ranking, asked_about: Option<&str>) -> Option<Self> {
        let is_asked_about = |name: &Text| Some(&**name) == asked_about;
        let place = |at: usize| Place {
            place: at + 1,
            name: names[at].clone(),
            after: at.checked_sub(1).map(|before| names[before].clone()),
            decided_by: at.checked_sub(1).and_then(|before| decided_by[before].clone()),
        };
        let shadow = |(policy, names): &(Text, Vec<Text>)| ShadowQueue {
            policy: policy.clone(),
            first: names.iter().take(FIRST).cloned().collect(),
            place: names.iter().position(is_asked_about).map(|at| at + 1),
        };
        (names.len() > 1).then(|| Self {
            total: names.len(),
            places: (0..names.len()).filter(|&at| at < FIRST || is_asked_about(&names[at])).map(place).collect(),
            shadow: in_shadow.iter().map(shadow).collect(),
        })
    }
}
