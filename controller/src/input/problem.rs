//! Something wrong with a user's input, and the line at which it is.

use std::fmt;

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use serde::Serialize;

use super::place::Span;
use super::source::Source;
use crate::facts::clip;

/// How much of a line is shown on each side of the fault.
const CONTEXT_BYTES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub severity: Severity,
    /// A file's name, or an object's when it comes from a cluster.
    pub source: String,
    /// From 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// In characters, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u32>,
    /// The cause, and then the remedy.
    pub message: String,
    #[serde(skip)]
    excerpt: Option<Box<Excerpt>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Excerpt {
    text: String,
    marked: std::ops::Range<usize>,
}

impl Problem {
    /// An error in a file or an object as a whole.
    pub fn about(source: &str, message: impl AsRef<str>) -> Self {
        let (source, message) = (clip(source, 1024), clip(message.as_ref(), 1024));
        Self { severity: Severity::Error, source, line: None, column: None, message, excerpt: None }
    }

    pub(super) fn error(source: &Source, span: Span, message: impl AsRef<str>) -> Self {
        let text = &source.text;
        let start = text.floor_char_boundary(span.range().start);
        let (line, line_start) = source.line_at(start);
        let from = text.ceil_char_boundary(start.saturating_sub(CONTEXT_BYTES).max(line_start));
        let rest = text[start..text.floor_char_boundary(start + CONTEXT_BYTES)].split('\n').next().unwrap_or_default();
        let end = start + rest.floor_char_boundary(span.range().len());
        Self {
            line: Some(line as u32),
            column: Some(text[line_start..start].chars().count() as u32 + 1),
            excerpt: Some(Box::new(Excerpt {
                text: blank_hidden(&text[from..start + rest.len()]),
                marked: start - from..end - from,
            })),
            ..Self::about(&source.name, message)
        }
    }

    #[must_use]
    pub fn into_warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    /// The same problem without the quoted line, so that a Secret's values are not printed.
    #[must_use]
    pub fn without_excerpt(self) -> Self {
        Self { excerpt: None, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// The message above its line, in colour: print it through `anstream`.
    pub fn render(&self) -> String {
        let level = if self.is_error() { Level::ERROR } else { Level::WARNING };
        let title = level.primary_title(&self.message);
        let group = match (&self.excerpt, self.line) {
            (Some(excerpt), Some(line)) => {
                let snippet = Snippet::source(&excerpt.text).path(&self.source).line_start(line as usize);
                title.element(snippet.annotation(AnnotationKind::Primary.span(excerpt.marked.clone())))
            }
            (None, Some(line)) => title.element(Origin::path(&self.source).line(line as usize)),
            (_, None) => title.element(Origin::path(&self.source)),
        };
        Renderer::styled().render(&[group])
    }
}

/// Replaces unprintable characters with spaces. The length in bytes stays the same, so offsets remain valid.
fn blank_hidden(text: &str) -> String {
    let hidden =
        |c: char| (c.is_control() && c != '\t') || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if hidden(c) { " ".repeat(c.len_utf8()) } else { c.to_string() }).collect()
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line.zip(self.column) {
            Some((line, column)) => write!(f, "{}:{line}:{column}: {}", self.source, self.message),
            None => write!(f, "{}: {}", self.source, self.message),
        }
    }
}

impl std::error::Error for Problem {}

/// The candidate that `word` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.trim().chars().take(100).collect::<String>().to_lowercase();
    let scored = candidates.into_iter().map(|each| (strsim::jaro_winkler(&word, &each.to_lowercase()), each));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, each)| each)
}
