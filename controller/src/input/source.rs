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
    pub fn decode(name: &str, bytes: Vec<u8>) -> Result<Arc<Self>, Problem> {
        let (text, whole) = match bytes[..] {
            [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
                return Err(Problem::about(name, "it is in UTF-32; save it as UTF-8"));
            }
            [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(&bytes, u16::from_le_bytes),
            [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(&bytes, u16::from_be_bytes),
            _ => match String::from_utf8(bytes) {
                Ok(text) => (text, true),
                Err(error) => {
                    let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                    (String::from_utf8_lossy(good).into_owned(), false)
                }
            },
        };
        let source = Arc::new(Self { name: name.to_owned(), text: tidy(text), line_starts: OnceLock::new() });
        let end = source.text.len();
        match source.text.find('\0').or((!whole).then_some(end)) {
            Some(at) => Err(Problem::error(
                &source,
                Span::new(at, at),
                "this is not UTF-8 or UTF-16 text; save the file as UTF-8",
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

/// The text up to the first fault, and whether there was none.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> (String, bool) {
    let (pairs, rest) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        let Ok(character) = character else { return (text, false) };
        text.push(character);
    }
    (text, rest.is_empty())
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
