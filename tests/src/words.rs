//! Finding expected words in what usher says.

/// Whether `text` has `part`, with a number at either end of it whole: "n2 failed" does not have "2 failed".
pub fn has_words(text: &str, part: &str) -> bool {
    let is_digit = |it: char| it.is_ascii_digit();
    text.match_indices(part).any(|(at, _)| {
        let starts_inside = part.starts_with(is_digit) && text[..at].ends_with(char::is_alphanumeric);
        let ends_inside = part.ends_with(is_digit) && text[at + part.len()..].starts_with(is_digit);
        !starts_inside && !ends_inside
    })
}
