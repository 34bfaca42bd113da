//! Nodes chosen by their labels.

use std::fmt;
use std::rc::Rc;
use std::str::FromStr;

use crate::config::text::text_setting;
use crate::host::{self, nodes};
use crate::{Memo, Node, ParseError};

/// A label selector for nodes, written as for kubectl: `pool=db,zone in (a,b),!spot`.
///
/// The controller matches it once a pass, so asking about every node is cheap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector(String);

thread_local! {
    /// Whether each node matches, by id.
    static MATCHES: Memo<String, Vec<bool>> = const { Memo::new() };
}

impl Selector {
    const EXPECTED: &str = "a label selector such as pool=db,zone in (a,b)";

    /// Whether it matches a node.
    pub fn matches(&self, node: Node) -> bool {
        self.column().get(node.index()) == Some(&true)
    }

    /// The nodes that it matches.
    pub fn nodes(&self) -> Vec<Node> {
        (0..).zip(self.column().iter()).filter(|(_, matches)| **matches).map(|(id, _)| Node(id)).collect()
    }

    fn column(&self) -> Rc<Vec<bool>> {
        MATCHES.with(|memo| {
            memo.find(host::pass(), |text| *text == self.0).unwrap_or_else(|| {
                let ids = nodes::matching(&self.0).unwrap_or_default();
                let mut column = vec![false; ids.iter().max().map_or(0, |last| *last as usize + 1)];
                ids.into_iter().for_each(|id| column[id as usize] = true);
                memo.keep(self.0.clone(), column)
            })
        })
    }
}

impl FromStr for Selector {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match nodes::matching(text) {
            Ok(_) => Ok(Self(text.into())),
            Err(cause) => Err(ParseError::new(text, &format!("{} ({cause})", Self::EXPECTED))),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

text_setting!(Selector, "string", "label-selector");
