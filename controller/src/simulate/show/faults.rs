//! The worst that faults did, for people and for programs.

use std::fmt;

use serde_json::{Value, json};

use super::text::{say, table};
use crate::report::text::{counted, few_names};
use crate::simulate::{FaultReport, FaultRun, Harm};

impl FaultReport {
    pub fn text(&self) -> String {
        let mut text = format!("{}, under {}\n", self.calm.heading(), counted(self.seeds, "seed"));
        self.calm.notes.iter().for_each(|note| say(&mut text, format_args!("Note: {note}")));
        let row =
            |run: &FaultRun| [run.seed.to_string(), run.fault.clone(), run.outcome.to_string(), run.harm.to_string()];
        let calm = ["-".to_owned(), "none".to_owned(), self.calm.ending.to_string(), self.calm.harm.to_string()];
        let head = ["SEED", "WORST FAULT OF ITS KIND", "OUTCOME", "HARM"].map(str::to_owned);
        table(&mut text, &Vec::from_iter([head].into_iter().chain(self.worst.iter().map(row)).chain([calm])));
        text.push('\n');
        if let Some(worst) = self.worst.first() {
            say(&mut text, format_args!("Worst: {}.", worst.harm));
            say(
                &mut text,
                format_args!(
                    "To replay it, give the same input with --seed {} --start {}",
                    worst.seed, self.calm.start
                ),
            );
        }
        self.unmet().iter().for_each(|unmet| say(&mut text, format_args!("Not as expected: {unmet}")));
        text
    }

    /// Its keys are promised: add, and never rename.
    pub fn json(&self) -> Value {
        json!({
            "startTime": self.calm.start,
            "seeds": self.seeds,
            "worst": self.worst,
            "withoutFaults": {"outcome": self.calm.ending, "harm": self.calm.harm},
            "notes": self.calm.notes,
            "unmet": self.unmet(),
        })
    }
}

impl fmt::Display for Harm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outages = few_names(&Vec::from_iter(&self.outages), self.outages.len());
        let parts = [
            self.quorum_lost.then(|| "quorum lost".to_owned()),
            (!self.harmed.is_empty()).then(|| format!("{} harmed", counted(self.harmed.len() as u64, "node"))),
            (!self.outages.is_empty()).then(|| format!("no pod ready in {outages}")),
            Some(format!("{} out at once", counted(self.most_out as u64, "node"))),
        ];
        f.write_str(&Vec::from_iter(parts.into_iter().flatten()).join(", "))
    }
}
