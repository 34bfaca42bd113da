//! The annotation with which usher's commands say who ran them: `<digests> <time> <user>`.
//!
//! Kubernetes keeps no author with an object. But an admission policy can refuse a signature that names anyone but the user
//! who writes it, and the digests tie it to the values that were written with it.

use crate::facts::{Text, Timestamp, short_digest};

pub struct Signature<'a> {
    digests: &'a str,
    pub user: &'a str,
}

impl<'a> Signature<'a> {
    /// A value is none if its field is removed. The time makes each signature a new one.
    pub fn write(fields: &[(&str, Option<&str>)], now: Timestamp, user: &str) -> String {
        let digests = Vec::from_iter(fields.iter().map(|(field, value)| digest(field, *value)));
        format!("{} {now:.3} {user}", digests.join(","))
    }

    /// It splits the text as the admission policy does.
    pub fn read(text: &'a str) -> Option<Self> {
        let mut parts = text.splitn(3, ' ');
        Some(Self { digests: parts.next()?, user: parts.nth(1)? })
    }

    pub fn covers(&self, field: &str, value: Option<&str>) -> bool {
        let wanted = digest(field, value);
        self.digests.split(',').any(|digest| *digest == *wanted)
    }
}

fn digest(field: &str, value: Option<&str>) -> Text {
    short_digest([field].into_iter().chain(value))
}
