//! A file's bytes as text, whichever way an editor or a shell saved them.

use std::sync::{Arc, OnceLock};

use super::Problem;
use super::place::Span;

#[derive(Debug)]
pub(super) struct Source {
    pub name: String,
    /// With `\n` for every line's end, and no byte-order mark.
    pub text: String,
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    pub fn decode(name: &str, bytes: &[u8]) -> Result<Arc<Self>, Problem> {
        // A byte-order mark overrides the encoding, so this reads UTF-16 too.
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        let text = tidy(text.into_owned());
        let fault = text.find(|c| c == '\0' || malformed && c == char::REPLACEMENT_CHARACTER);
        let source = Arc::new(Self { name: name.to_owned(), text, line_starts: OnceLock::new() });
        match fault {
            Some(at) => Err(Problem::error(
                &source,
                Span::new(at, at),
                "this is not UTF-8 text, or UTF-16 with a byte-order mark; save the file as UTF-8",
            )),
            None => Ok(source),
        }
    }

    /// For an object that was never a file.
    pub fn without_text(name: String) -> Arc<Self> {
        Arc::new(Self { name, text: String::new(), line_starts: OnceLock::new() })
    }

    /// The number of the line that holds a byte, from 1, and where that line starts.
    pub fn line_at(&self, offset: usize) -> (usize, usize) {
        let starts = self
            .line_starts
            .get_or_init(|| [0].into_iter().chain(self.text.match_indices('\n').map(|(at, _)| at + 1)).collect());
        let line = starts.partition_point(|start| *start <= offset);
        (line, starts[line - 1])
    }
}

/// Files joined with `cat` have a byte-order mark at the start of a later line too.
fn tidy(mut text: String) -> String {
    for (found, plain) in [("\r\n", "\n"), ("\r", "\n"), ("\n\u{feff}", "\n")] {
        if text.contains(found) {
            text = text.replace(found, plain);
        }
    }
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    text
}
