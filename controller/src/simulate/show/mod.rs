//! A rehearsal as text, as JSON and as a picture.

mod axis;
mod faults;
mod json;
mod svg;
mod text;

pub use svg::Chart;
