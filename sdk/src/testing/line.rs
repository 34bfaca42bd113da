//! Makes any text one short line. The controller includes this file too, so the test kit agrees with it.

/// One line of at most `bytes`, with no control or direction characters, cut at its end.
pub fn clip(text: &str, bytes: usize) -> String {
    let mut line = one_line(text);
    if line.len() > bytes {
        line.truncate(line.floor_char_boundary(bytes.saturating_sub('…'.len_utf8())));
        line.push('…');
    }
    line
}

pub fn one_line(text: &str) -> String {
    let hidden = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(hidden, " ").trim().to_owned()
}
