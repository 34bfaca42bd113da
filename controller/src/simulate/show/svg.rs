//! The picture: nodes down, time across, and above them what each Plan waited for.

use std::collections::HashMap;
use std::fmt::Write;

use super::axis::Axis;
use crate::facts::{Text, clip};
use crate::report::text::counted;
use crate::rollout::Phase;
use crate::simulate::{Millis, Rehearsal, Span, Stretch, Waited};

const WIDTH: f64 = 960.0;
const MARGIN: f64 = 16.0;
const LINE: f64 = 20.0;
/// All rows together, unless they fit in less.
const CHART_HEIGHT: f64 = 640.0;
/// A generous guess at a character's width.
const CHARACTER: f64 = 6.8;
const WAITS_SHOWN: usize = 6;
/// Above this many bars, tooltips would be most of the file.
const MOST_TOOLTIPS: usize = 2_000;

/// Told apart with the common kinds of colour blindness. Red is kept for failure.
const COLOURS: [&str; 6] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#6f4fa3"];
const WAIT_OPACITY: f64 = 0.14;
const FAILED: &str = "#d1242f";
const INK: &str = "#1f2328";
const FAINT: &str = "#59636e";

/// How a phase is drawn: its name, its opacity, and the share of the row's height.
fn look(phase: Phase) -> (&'static str, f64, f64) {
    match phase {
        Phase::Upgrading | Phase::Rebooting => ("upgrade", 1.0, 1.0),
        Phase::Failed => ("failed", 1.0, 1.0),
        Phase::Settling | Phase::Released => ("settle", 0.55, 0.3),
        _ => ("prepare and drain", 0.35, 1.0),
    }
}

/// What is drawn, of a rehearsal or of a real rollout. Times count from its start.
pub struct Chart<'a> {
    pub title: String,
    pub subtitle: String,
    /// What has gone wrong.
    pub causes: &'a [String],
    /// Any that have no stretch, and belong in the legend all the same.
    pub plans: Vec<&'a Text>,
    pub stretches: &'a [Stretch],
    /// The longest first.
    pub waits: &'a [Waited],
    /// The periods that the axis must not fold.
    pub busy: Vec<(Millis, Millis)>,
    pub took: Millis,
}

struct Picture<'a> {
    chart: &'a Chart<'a>,
    plans: Vec<&'a Text>,
    body: String,
    /// Where the next part begins.
    y: f64,
}

impl Rehearsal {
    pub fn svg(&self) -> String {
        let chart = Chart {
            title: self.conclusion(),
            subtitle: self.heading(),
            causes: &self.causes,
            plans: self.reports.iter().map(|report| &report.name).collect(),
            stretches: &self.stretches,
            waits: &self.waits,
            busy: self.runs.iter().map(|run| (run.start, run.end.map_or(self.took, |end| end.0))).collect(),
            took: self.took,
        };
        chart.svg()
    }
}

impl Chart<'_> {
    pub fn svg(&self) -> String {
        let mut stretches = Vec::from_iter(self.stretches);
        stretches.sort_by_key(|stretch| (stretch.start, &stretch.node));
        let plans = in_order(stretches.iter().map(|stretch| &stretch.plan).chain(self.plans.iter().copied()));
        let nodes = in_order(stretches.iter().map(|stretch| &stretch.node));
        let longest = nodes.iter().chain(&plans).map(|name| name.len()).max().unwrap_or_default().clamp(6, 32);
        let left = MARGIN + longest as f64 * CHARACTER + 8.0;
        let axis = Axis::new(left, WIDTH - left - 2.0 * MARGIN, self.took, self.busy.clone());

        let mut picture = Picture { chart: self, plans, body: String::new(), y: MARGIN };
        picture.heading();
        picture.legend(&stretches);
        let mut waits =
            Vec::from_iter(self.waits.iter().filter(|wait| wait.total() > 0 && !wait.shadow).take(WAITS_SHOWN));
        waits.sort_by_key(|wait| wait.periods.first().copied());
        let row = (CHART_HEIGHT / nodes.len().max(1) as f64).min(LINE);
        picture.grid(&axis, waits.len() as f64 * LINE + 8.0 + row * nodes.len() as f64);
        waits.iter().for_each(|wait| picture.wait(wait, &axis));
        picture.y += 8.0;
        picture.rows(&nodes, &stretches, row, &axis);

        let (height, title) = ((picture.y + MARGIN).ceil(), escape(&self.title));
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" role=\"img\" width=\"{WIDTH}\" height=\"{height}\" \
             viewBox=\"0 0 {WIDTH} {height}\" font-family=\"Helvetica, Arial, sans-serif\" font-size=\"12\">\n\
             <title>{title}</title>\n<rect width=\"{WIDTH}\" height=\"{height}\" fill=\"#fff\"/>\n{}</svg>\n",
            picture.body
        )
    }
}

impl Picture<'_> {
    fn heading(&mut self) {
        let chart = self.chart;
        let width = WIDTH - 2.0 * MARGIN;
        self.text(MARGIN, self.y, INK, " font-size=\"15\" font-weight=\"bold\"", &chart.title);
        self.y += LINE;
        let causes = chart.causes.iter().take(4).map(|cause| (FAILED, cause.clone()));
        for (colour, line) in [(FAINT, chart.subtitle.clone())].into_iter().chain(causes) {
            self.text(MARGIN, self.y, colour, "", &fit(&line, width * 1.15));
            self.y += LINE;
        }
    }

    fn legend(&mut self, stretches: &[&Stretch]) {
        let plans = self.plans.iter().map(|plan| (fit(plan, 220.0), self.colour(plan), 1.0, 1.0));
        let phases = [Phase::Draining, Phase::Upgrading, Phase::Settling, Phase::Failed].into_iter();
        let phases =
            phases.filter(|&phase| stretches.iter().any(|stretch| look(stretch.phase) == look(phase))).map(|phase| {
                let (name, opacity, share) = look(phase);
                (name.to_owned(), if phase == Phase::Failed { FAILED } else { FAINT }, opacity, share)
            });
        let waits = self.chart.waits.iter().any(|wait| wait.total() > 0);
        let phases = phases.chain(waits.then(|| ("wait".to_owned(), FAINT, WAIT_OPACITY, 1.0)));
        let mut x = MARGIN;
        for (name, colour, opacity, share) in Vec::from_iter(plans.chain(phases)) {
            let width = 36.0 + name.chars().count() as f64 * CHARACTER;
            if x + width > WIDTH {
                (x, self.y) = (MARGIN, self.y + LINE);
            }
            self.bar([x, self.y + 10.0 - 6.0 * share, 18.0, 12.0 * share], colour, opacity, "");
            self.text(x + 23.0, self.y, INK, "", &name);
            x += width;
        }
        self.y += LINE + 6.0;
    }

    fn grid(&mut self, axis: &Axis, height: f64) {
        for &(start, end) in &axis.folds {
            let (from, to) = (axis.x(start), axis.x(end));
            self.bar([from, self.y + LINE, to - from, height], "#f0f2f4", 1.0, "");
            let label = format!("‹{}›", coarse(end - start));
            self.text((from + to) / 2.0, self.y + LINE + height, FAINT, " text-anchor=\"middle\"", &label);
        }
        for tick in axis.ticks() {
            self.text(axis.x(tick), self.y, FAINT, " text-anchor=\"middle\" font-size=\"11\"", &Span(tick).to_string());
            self.bar([axis.x(tick) - 0.5, self.y + LINE, 1.0, height], "#d8dee4", 1.0, "");
        }
        self.y += LINE;
    }

    fn wait(&mut self, wait: &Waited, axis: &Axis) {
        let party = wait.policy.as_ref().map(|policy| format!("{policy}: ")).unwrap_or_default();
        let words = format!("{party}{}", wait.reasons.first().map_or("", String::as_str));
        let mut drawn = f64::MIN;
        for &(start, end) in &wait.periods {
            // Periods closer than a pixel would only repeat each other.
            if axis.x(end) - drawn >= 1.0 {
                let from = axis.x(start).max(drawn);
                drawn = axis.x(end).max(from + 1.0);
                self.bar([from, self.y + 2.0, drawn - from, LINE - 4.0], self.colour(&wait.plan), WAIT_OPACITY, "");
            }
        }
        let words = fit(&words, WIDTH - MARGIN - axis.x(0));
        let first = axis.x(wait.periods.first().map_or(0, |period| period.0)) + 4.0;
        let x = first.min(WIDTH - MARGIN - words.chars().count() as f64 * CHARACTER * 0.85).max(axis.x(0));
        self.text(x, self.y, INK, " font-size=\"11\"", &words);
        self.label(axis, self.y, self.colour(&wait.plan), &wait.plan);
        self.y += LINE;
    }

    fn rows(&mut self, nodes: &[&Text], stretches: &[&Stretch], row: f64, axis: &Axis) {
        let position: HashMap<&Text, usize> = nodes.iter().enumerate().map(|(at, node)| (*node, at)).collect();
        let label_every = if row >= 12.0 { 1 } else { (40.0 / row).ceil() as usize };
        for (at, node) in nodes.iter().enumerate().step_by(label_every) {
            self.label(
                axis,
                self.y + (at as f64 + 0.5) * row - LINE / 2.0 + if row < 12.0 { 4.0 } else { 0.0 },
                INK,
                node,
            );
        }
        let mut on_node: HashMap<&Text, Vec<&Stretch>> = HashMap::new();
        stretches.iter().for_each(|stretch| on_node.entry(&stretch.node).or_default().push(stretch));
        for stretch in stretches {
            // Plans that hold a node at the same time share its row.
            let overlap = |other: &&&Stretch| {
                other.plan == stretch.plan || (other.start < stretch.end && stretch.start < other.end)
            };
            let mut sharing = in_order(on_node[&stretch.node].iter().filter(overlap).map(|other| &other.plan));
            sharing.sort();
            let part = (if row >= 6.0 { row * 0.75 } else { row }) / sharing.len() as f64;
            let above = sharing.iter().position(|plan| **plan == stretch.plan).unwrap_or_default() as f64;
            let (name, opacity, share) = look(stretch.phase);
            let (opacity, share) = if row < 6.0 && share < 1.0 { (0.2, 1.0) } else { (opacity, share) };
            let top = self.y
                + (position[&stretch.node] as f64 + 0.5) * row
                + part * (above + (1.0 - share - sharing.len() as f64) / 2.0);
            let (failed, x) = (stretch.phase == Phase::Failed, axis.x(stretch.start));
            let least = if failed { 4.0 } else { 1.0 };
            let Stretch { plan, node, start, end, .. } = stretch;
            let tip = (stretches.len() <= MOST_TOOLTIPS)
                .then(|| format!("{plan} on {node}: {name}, {} to {}", Span(*start), Span(*end)));
            let area = [x, top, (axis.x(*end) - x).max(least), (part * share).max(least)];
            self.bar(area, if failed { FAILED } else { self.colour(plan) }, opacity, &tip.unwrap_or_default());
        }
        self.y += row * nodes.len() as f64;
        if label_every > 1 {
            self.label(axis, self.y + 4.0, FAINT, &counted(nodes.len() as u64, "node"));
        }
        self.y += if label_every > 1 || !axis.folds.is_empty() { LINE } else { 0.0 };
    }

    fn colour(&self, plan: &Text) -> &'static str {
        COLOURS[self.plans.iter().position(|known| *known == plan).unwrap_or_default() % COLOURS.len()]
    }

    fn label(&mut self, axis: &Axis, top: f64, colour: &str, words: &str) {
        self.text(axis.x(0) - 8.0, top, colour, " text-anchor=\"end\"", &fit(words, axis.x(0) - 8.0));
    }

    fn text(&mut self, x: f64, top: f64, colour: &str, attributes: &str, words: &str) {
        let (y, words) = (top + 14.0, escape(words));
        let _ = writeln!(self.body, "<text x=\"{x:.1}\" y=\"{y:.1}\" fill=\"{colour}\"{attributes}>{words}</text>");
    }

    fn bar(&mut self, [x, y, width, height]: [f64; 4], colour: &str, opacity: f64, tip: &str) {
        let opacity = if opacity < 1.0 { format!(" fill-opacity=\"{opacity}\"") } else { String::new() };
        let end = if tip.is_empty() { "/>".to_owned() } else { format!("><title>{}</title></rect>", escape(tip)) };
        let place = format!("x=\"{x:.1}\" y=\"{y:.2}\" width=\"{width:.1}\" height=\"{height:.2}\"");
        let _ = writeln!(self.body, "<rect {place} fill=\"{colour}\"{opacity}{end}");
    }
}

/// Each once, as it first comes.
fn in_order<'a>(names: impl Iterator<Item = &'a Text>) -> Vec<&'a Text> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}

/// To the hour once it is longer than a day, and else to the minute.
fn coarse(length: i64) -> Span {
    let unit = if length >= crate::simulate::scenario::DAY { 3_600_000 } else { 60_000 };
    Span((length + unit / 2) / unit * unit)
}

fn fit(words: &str, width: f64) -> String {
    clip(words, (width / CHARACTER) as usize + 2)
}

/// XML has no way to write control characters, nor U+FFFE and U+FFFF.
fn escape(words: &str) -> String {
    let legal = clip(words, 1_000).replace(['\u{fffe}', '\u{ffff}'], " ");
    legal.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
