//! Draws the answer for a terminal. Whatever comes from the cluster is clipped to one clean line first.

use anstyle::{AnsiColor, Style};

use super::answer::{Said, Why};
use crate::facts::clip;
use crate::report::table::{self, Align};

const LINE_BYTES: usize = 1500;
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
    let waits: Vec<String> = why.waits.iter().map(|wait| wait.message.clone()).collect();
    for (title, items) in [("Also in the way:", &waits), ("To unblock it:", &why.unblock)] {
        if !items.is_empty() {
            lines.extend([String::new(), format!("{BOLD}{title}{BOLD:#}")]);
            lines.extend(items.iter().map(|item| format!("  - {}", line(item))));
        }
    }
    for (node, log) in &why.logs {
        lines.extend([String::new(), format!("{BOLD}The end of the log on {}:{BOLD:#}", line(node))]);
        lines.extend(log.iter().map(|text| format!("  | {text}")));
    }
    lines.join("\n")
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
