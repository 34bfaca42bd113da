//! The manual's examples, read from its pages so that they cannot go stale.

use crate::{Cluster, repository};

/// The text under one heading of `docs/<page>.md`, up to the next heading.
#[track_caller]
pub fn manual(page: &str, heading: &str) -> Section {
    let text = std::fs::read_to_string(repository().join(format!("docs/{page}.md"))).expect("the page exists");
    let (mut blocks, mut inside, mut open) = (Vec::new(), false, None::<Block>);
    for line in text.lines() {
        match (&mut open, line.strip_prefix("```")) {
            (Some(_), Some("")) => blocks.extend(open.take().filter(|_| inside)),
            (Some(block), _) => block.text.extend([line, "\n"]),
            (None, Some(language)) => open = Some(Block { language: language.into(), text: String::new() }),
            (None, None) if line.starts_with('#') => inside = line.trim_start_matches(['#', ' ']) == heading,
            (None, None) => {}
        }
    }
    assert!(!blocks.is_empty(), "docs/{page}.md has no example under {heading:?}");
    Section(blocks)
}

/// The fenced examples of a section.
#[must_use]
pub struct Section(Vec<Block>);

struct Block {
    language: String,
    text: String,
}

impl Section {
    /// Changes the examples, to make five minutes into seconds, say.
    #[track_caller]
    pub fn replace(mut self, old: &str, new: &str) -> Self {
        assert!(self.0.iter().any(|block| block.text.contains(old)), "the examples do not say {old:?}");
        for block in &mut self.0 {
            block.text = block.text.replace(old, new);
        }
        self
    }

    /// The examples fenced as `language`.
    pub fn blocks(&self, language: &str) -> Vec<&str> {
        self.0.iter().filter(|block| block.language == language).map(|block| block.text.as_str()).collect()
    }

    /// The output that the section quotes, fenced as `text`, as one line.
    #[track_caller]
    pub fn quote(&self) -> String {
        let [quote] = self.blocks("text")[..] else { panic!("the section does not have exactly one quote") };
        quote.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Does what a reader would, in order: applies each `yaml` example, and runs each `sh` one.
    #[track_caller]
    pub fn follow(&self, cluster: &Cluster) {
        for block in &self.0 {
            match block.language.as_str() {
                "yaml" => drop(cluster.kubectl_apply(&block.text).succeeded()),
                "sh" => drop(cluster.shell(&block.text).succeeded()),
                _ => {}
            }
        }
    }
}
