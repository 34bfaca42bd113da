//! Times, durations, and the calendar of a time zone.

mod cron;
mod date;
mod duration;
mod instant;
mod time_of_day;
mod window;
mod zone;

pub use cron::Firings;
pub use date::{Date, Weekday};
pub use duration::Duration;
pub use instant::Time;
pub use time_of_day::TimeOfDay;
pub use window::{Opening, Window};
pub use zone::Zone;

const SECOND: i64 = 1000;
const DAY: i64 = 86_400 * SECOND;
