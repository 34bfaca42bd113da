//! Durations as Go reads and writes them, such as `1h30m`.

use jiff::SignedDuration;

const MICROSECOND: u64 = 1_000;
const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadDuration {
    #[error("{0:?} is not a duration; write numbers with the units h, m, s or ms, such as 90s or 1h30m (a day is 24h)")]
    Malformed(String),
    #[error("{0:?} is too long; a duration is at most 2562047h")]
    TooLong(String),
}

pub fn parse_duration(text: &str) -> Result<SignedDuration, BadDuration> {
    let malformed = || BadDuration::Malformed(text.to_owned());
    let too_long = || BadDuration::TooLong(text.to_owned());
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Ok(SignedDuration::ZERO);
    }
    if rest.is_empty() {
        return Err(malformed());
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_i128;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c)).ok_or_else(malformed)?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        rest = tail;
        let unit = nanoseconds_in(unit).ok_or_else(malformed)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
            return Err(malformed());
        }
        let whole: u64 = match whole {
            "" => 0,
            digits => digits.parse().map_err(|_| too_long())?,
        };
        total += i128::from(whole) * i128::from(unit) + i128::from(part_of(unit, fraction));
        if total > 1 << 63 {
            return Err(too_long());
        }
    }
    let signed = if text.starts_with('-') { -total } else { total };
    i64::try_from(signed).map(SignedDuration::from_nanos).map_err(|_| too_long())
}

fn nanoseconds_in(unit: &str) -> Option<u64> {
    Some(match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => MICROSECOND,
        "ms" => MILLISECOND,
        "s" => SECOND,
        "m" => 60 * SECOND,
        "h" => 3600 * SECOND,
        _ => return None,
    })
}

/// `0.<digits>` of a unit. In floating point, as in Go, since the result can enter a hash.
fn part_of(unit: u64, digits: &str) -> u64 {
    let (numerator, scale) = digits
        .bytes()
        .take(18)
        .fold((0_u64, 1.0), |(sum, scale), digit| (sum * 10 + u64::from(digit - b'0'), scale * 10.0));
    (numerator as f64 * (unit as f64 / scale)) as u64
}

/// The form in which Go prints a duration: `1m30s`, `2h0m0s`, `1.5ms`.
pub fn format_duration(duration: SignedDuration) -> String {
    let sign = if duration.is_negative() { "-" } else { "" };
    let length = duration.unsigned_abs();
    let (seconds, nanoseconds) = (length.as_secs(), u64::from(length.subsec_nanos()));
    let within_minute = decimal(seconds % 60 * SECOND + nanoseconds, SECOND);
    match (seconds, nanoseconds) {
        (0, 0) => "0s".to_owned(),
        (0, ..MICROSECOND) => format!("{sign}{nanoseconds}ns"),
        (0, ..MILLISECOND) => format!("{sign}{}\u{b5}s", decimal(nanoseconds, MICROSECOND)),
        (0, _) => format!("{sign}{}ms", decimal(nanoseconds, MILLISECOND)),
        (..60, _) => format!("{sign}{within_minute}s"),
        (..3600, _) => format!("{sign}{}m{within_minute}s", seconds / 60),
        _ => format!("{sign}{}h{}m{within_minute}s", seconds / 3600, seconds / 60 % 60),
    }
}

fn decimal(nanoseconds: u64, unit: u64) -> String {
    let places = unit.ilog10() as usize;
    let text = format!("{}.{:0places$}", nanoseconds / unit, nanoseconds % unit);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}
