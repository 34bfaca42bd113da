//! Kubernetes' rules for labels. The controller includes this file too, so the test kit agrees with it.

/// The longest label value, and the longest name of a Job or a volume.
pub const MAX_LABEL: usize = 63;

pub fn is_label_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

fn has_alphanumeric_ends(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(alphanumeric) && text.ends_with(alphanumeric)
}

pub fn is_dns_part(text: &str) -> bool {
    has_alphanumeric_ends(text) && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= MAX_LABEL && has_alphanumeric_ends(text) && text.chars().all(is_label_char))
}

pub fn is_label_key(text: &str) -> bool {
    let name = match text.split_once('/') {
        Some((prefix, name)) if is_dns_subdomain(prefix) => name,
        Some(_) => return false,
        None => text,
    };
    !name.is_empty() && is_label_value(name)
}

/// The rule for the names of nodes, Plans, Secrets and most other objects.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_part)
}

pub fn check_label_key(key: &str) -> Result<(), String> {
    if is_label_key(key) {
        return Ok(());
    }
    Err(format!(
        "{key:?} is not a label's key; use up to 63 letters, digits, '-', '_' and '.', \
         after an optional prefix such as example.org/"
    ))
}

pub fn check_label_value(value: &str) -> Result<(), String> {
    if is_label_value(value) {
        return Ok(());
    }
    Err(format!(
        "{value:?} is not a label's value; use up to 63 letters, digits, '-', '_' and '.', \
         with a letter or digit at each end"
    ))
}
