//! Draws the answer for a terminal. Whatever comes from the cluster is clipped to one clean line first.

use anstyle::{AnsiColor, Style};

use super::answer::{Said, Why};
use super::order::{Place, Queue};
use crate::facts::clip;
use crate::policy::STANDARD;
use crate::report::table::{self, Align};
use crate::report::text;
use crate::rollout::Hook;

const LINE_BYTES: usize = 1500;
const LOG_LINES: usize = 20;
const BOLD: Style = Style::new().bold();

pub(super) fn draw(why: &Why) -> String {
    let line = |text: &str| clip(text, LINE_BYTES);
    let mut lines = vec![format!("{BOLD}{}{BOLD:#} is {}: {}", why.plan, why.state.name(), line(&why.message))];
    if let Some(sentence) = why.liveness.problem() {
        lines.insert(0, format!("{BOLD}Warning:{BOLD:#} {sentence}. This is what one would find."));
    } else if !why.current {
        lines.push("No controller has judged the Plan as last edited. This is what one would find.".to_owned());
    }
    lines.extend(why.liveness.caveat().map(str::to_owned));
    lines.extend(why.node.iter().map(|node| format!("{BOLD}{}{BOLD:#}: {}", node.name, line(&node.reason))));
    if !why.verdicts.is_empty() {
        lines.push(String::new());
        lines.extend(table(&why.verdicts));
    }
    // That Plans go by name is no news.
    let has_a_say = |it: &&Queue| !it.shadow.is_empty() || it.places.iter().any(|place| place.decided_by.is_some());
    if let Some(plans) = why.plan_order.as_ref().filter(has_a_say) {
        lines.extend(queue("Plans with pending nodes", plans, Some(&why.plan), ""));
    }
    if let Some(nodes) = &why.node_order {
        let standard = ", by the oldest last run, disruption budgets and then a fixed shuffle";
        lines.extend(queue("pending nodes", nodes, why.node.as_ref().map(|node| &*node.name), standard));
    }
    let waits: Vec<String> = why.waits.iter().map(|wait| wait.message.clone()).collect();
    for (title, items) in [("Also in the way:", &waits), ("To unblock it:", &why.unblock)] {
        if !items.is_empty() {
            lines.extend([String::new(), format!("{BOLD}{title}{BOLD:#}")]);
            lines.extend(items.iter().map(|item| format!("  - {}", line(item))));
        }
    }
    for (policy, log) in &why.policy_logs {
        lines.extend([String::new(), format!("{BOLD}What {} logged:{BOLD:#}", line(policy))]);
        let shown = log.iter().take(LOG_LINES);
        lines.extend(shown.map(|it| format!("  | {}: {}", it.hook.map_or("-", Hook::name), line(&it.text))));
        lines.extend((log.len() > LOG_LINES).then(|| format!("  and {} more, in -o json", log.len() - LOG_LINES)));
    }
    for (node, log) in &why.logs {
        lines.extend([String::new(), format!("{BOLD}The end of the log on {}:{BOLD:#}", line(node))]);
        lines.extend(log.iter().map(|text| format!("  | {text}")));
    }
    lines.join("\n")
}

/// `standard` says how the built-in policy decides.
fn queue(what: &str, queue: &Queue, asked_about: Option<&str>, mut standard: &str) -> Vec<String> {
    let mut row = |Place { place, name, after, decided_by }: &Place| {
        let cause = match (after, decided_by.as_deref()) {
            (None, _) => String::new(),
            (Some(after), Some(STANDARD)) => {
                format!("{STANDARD} puts it after {after}{}", std::mem::take(&mut standard))
            }
            (Some(after), Some(policy)) => format!("{policy} puts it after {after}"),
            (Some(after), None) => format!("only its name puts it after {after}"),
        };
        [format!("{place}."), name.to_string(), cause]
    };
    let rows = table::lines(&Vec::from_iter(queue.places.iter().map(&mut row)), Align::Right);
    let shadows = queue.shadow.iter().map(|shadow| {
        let place = asked_about.zip(shadow.place).map(|(name, place)| format!(", with {name} in place {place}"));
        let first = text::names(&shadow.first, queue.total);
        format!("{} (shadow) would make it {first}{}", shadow.policy, place.unwrap_or_default())
    });
    let title = format!("{BOLD}The order of the {} {what}:{BOLD:#}", queue.total);
    [String::new(), title].into_iter().chain(rows.into_iter().chain(shadows).map(|line| format!("  {line}"))).collect()
}

fn table(verdicts: &[Said]) -> Vec<String> {
    let row = |said: &Said| {
        let cells = [
            format!("{}{}", said.policy, if said.shadow { " (shadow)" } else { "" }),
            said.hook.map_or("-", |hook| hook.name()).to_owned(),
            said.node.as_deref().unwrap_or("the Plan").to_owned(),
            said.verdict.to_owned(),
            said.reason.as_ref().map(|reason| reason.text.to_string()).unwrap_or_default(),
        ];
        let holds = said.reason.is_some() && !said.shadow;
        (if holds { AnsiColor::Yellow.on_default() } else { Style::new() }, cells.map(|cell| clip(&cell, LINE_BYTES)))
    };
    let header = (BOLD, ["POLICY", "HOOK", "ABOUT", "VERDICT", "REASON"].map(str::to_owned));
    let (styles, rows): (Vec<_>, Vec<_>) = [header].into_iter().chain(verdicts.iter().map(row)).unzip();
    let lines = table::lines(&rows, Align::Left);
    styles.iter().zip(lines).map(|(style, line)| format!("{style}{line}{style:#}")).collect()
}
