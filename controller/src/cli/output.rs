//! How commands print.

use std::fmt::Display;
use std::io::Write;

use serde::Serialize;

/// The `-o` flag, for a command to flatten into its own.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Output {
    /// The format of the answer.
    #[arg(short = 'o', long = "output", value_enum, default_value_t, value_name = "FORMAT")]
    format: Format,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

impl Output {
    pub fn is_json(self) -> bool {
        self.format == Format::Json
    }

    /// Prints `value` as JSON, or else the text.
    pub fn print<T: Display>(self, value: &impl Serialize, text: impl FnOnce() -> T) -> anyhow::Result<()> {
        if self.is_json() { print(serde_json::to_string_pretty(value)?) } else { print(text()) }
    }
}

/// Prints whole lines, with styles only on a terminal. A reader that has had enough, such as `head`, is no error.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    let text = text.to_string();
    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    match write!(anstream::stdout().lock(), "{text}{end}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
