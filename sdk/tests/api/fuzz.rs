//! Seeded damage to the text of settings. No parser panics, and what one accepts it writes so that it reads the same.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use usher_sdk::{Amount, Date, Duration, Glob, Time, TimeOfDay, Version, Weekday};

const PIECES: [&str; 20] = [
    "",
    "0",
    "9",
    "60",
    "4294967296",
    "9223372036854775807",
    "-",
    "+",
    ".",
    ":",
    "%",
    " ",
    "é",
    "٣",
    "*",
    "T",
    "Z",
    "d",
    "ms",
    "pm",
];

fn fuzz<T: FromStr + Display + PartialEq + Debug>(samples: &[&str]) {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    let mut accepted = 0;
    for _ in 0..5_000 {
        let mut text = Vec::from_iter(samples[below(samples.len())].chars());
        for _ in 0..below(3) {
            let start = below(text.len() + 1);
            let end = text.len().min(start + below(3));
            text.splice(start..end, PIECES[below(PIECES.len())].chars());
        }
        let text = String::from_iter(text);
        let Ok(value) = text.parse::<T>() else { continue };
        assert_eq!(value.to_string().parse().ok(), Some(value), "{text:?}");
        accepted += 1;
    }
    assert!(accepted > 1_000, "{accepted}");
}

#[test]
fn damaged_settings_are_refused_or_read_whole() {
    fuzz::<Amount>(&["3", "12.5%", "100%"]);
    fuzz::<Date>(&["2028-02-29", "1970-01-01", "9999-12-31"]);
    fuzz::<Duration>(&["90s", "1h30m", "2d", "1.5h", "250ms"]);
    fuzz::<Glob>(&["k3s-*", "db-?"]);
    fuzz::<Time>(&["2030-01-07T09:00:00Z", "2030-12-31T23:59:59+05:30"]);
    fuzz::<TimeOfDay>(&["22:00", "10pm", "12:30:15am", "24:00"]);
    fuzz::<Version>(&["v1.33.4+k3s1", "1.34.0-rc.1-rke2r10"]);
    fuzz::<Weekday>(&["mon", "Saturday"]);
}
