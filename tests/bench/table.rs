//! A Markdown table of medians, with the least and the most of the rounds.

use std::fmt;

use crate::Contender;

pub type Figures = Vec<(&'static str, Unit, f64)>;

#[derive(Clone, Copy)]
pub enum Unit {
    Mebibytes,
    Seconds,
    Count,
}

#[derive(Default)]
pub struct Table(Vec<Row>);

struct Row {
    measure: &'static str,
    unit: Unit,
    /// By contender, sorted.
    rounds: [Vec<f64>; 2],
}

impl Table {
    pub fn add(&mut self, contender: Contender, figures: Figures) {
        for (measure, unit, value) in figures {
            let at = self.0.iter().position(|row| row.measure == measure).unwrap_or_else(|| {
                self.0.push(Row { measure, unit, rounds: Default::default() });
                self.0.len() - 1
            });
            let rounds = &mut self.0[at].rounds[contender as usize];
            rounds.push(value);
            rounds.sort_by(f64::total_cmp);
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Measure | usher | SUC | usher / SUC |\n|---|---|---|---|")?;
        for Row { measure, unit, rounds: [usher, suc] } in &self.0 {
            let ratio = match median(usher).zip(median(suc)).map(|(usher, suc)| usher / suc) {
                Some(ratio) if ratio > 0.0 && ratio < 0.5 => format!("1/{}", digits(1.0 / ratio)),
                Some(ratio) if ratio.is_finite() => digits(ratio),
                _ => String::new(),
            };
            writeln!(f, "| {measure} | {} | {} | {ratio} |", cell(usher, *unit), cell(suc, *unit))?;
        }
        Ok(())
    }
}

fn median(sorted: &[f64]) -> Option<f64> {
    Some(f64::midpoint(*sorted.get(sorted.len() / 2)?, sorted[(sorted.len() - 1) / 2]))
}

fn cell(sorted: &[f64], unit: Unit) -> String {
    let Some(median) = median(sorted) else { return String::new() };
    let (scale, unit) = match unit {
        Unit::Mebibytes => (1.0, " MiB"),
        Unit::Seconds if median < 1.0 => (1000.0, " ms"),
        Unit::Seconds => (1.0, " s"),
        Unit::Count => (1.0, ""),
    };
    let [median, least, most] = [median, sorted[0], sorted[sorted.len() - 1]].map(|value| digits(value * scale));
    format!("{median}{unit} ({least}–{most})")
}

fn digits(value: f64) -> String {
    format!("{value:.*}", if value < 1.0 { 2 } else { usize::from(value < 100.0) })
}
