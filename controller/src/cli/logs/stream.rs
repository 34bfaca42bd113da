//! A container's log, line by line, as text that is safe to show on a terminal.

use std::time::Duration;

use http::Request;
use http_body_util::BodyExt;
use kube::client::Body;

use crate::cli::job_pods::Run;
use crate::cluster::{ApiError, Home, Kind};

/// The API server waits far longer for a kubelet that is down.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A longer line is given in pieces, so that one without an end cannot fill the memory.
const LINE_BYTES: usize = 64 << 10;

pub struct Log {
    body: Option<Body>,
    unread: Vec<u8>,
    follows: bool,
}

impl Log {
    pub async fn open(home: &Home, run: &Run, tail: Option<u32>, follows: bool) -> Result<Self, ApiError> {
        let (pods, name) = (home.own(Kind::PODS), format!("{}/log", run.pod));
        let tail = tail.map(|lines| format!("&tailLines={lines}")).unwrap_or_default();
        let uri = format!("{}?container={}&follow={follows}{tail}", pods.path(Some(&name)), run.container);
        let opened = home.api.open(Request::get(uri), Vec::new(), || pods.right("get", Some(&name)));
        let response = tokio::time::timeout(TIMEOUT, opened).await.map_err(|_| ApiError::timed_out(TIMEOUT))??;
        Ok(Self { body: Some(response.into_body()), unread: Vec::new(), follows })
    }

    /// The next line as the container wrote it, without its end.
    pub async fn next_line(&mut self) -> Result<Option<String>, ApiError> {
        loop {
            let end = self.unread.iter().position(|byte| *byte == b'\n').map(|at| at + 1);
            let is_cut = self.unread.len() >= LINE_BYTES || (self.body.is_none() && !self.unread.is_empty());
            if let Some(end) = end.or(is_cut.then_some(self.unread.len())) {
                let line = String::from_utf8_lossy(&self.unread[..end]).trim_end_matches(['\r', '\n']).to_owned();
                self.unread.drain(..end);
                return Ok(Some(line));
            }
            let Some(body) = &mut self.body else { return Ok(None) };
            let frame = match self.follows {
                true => body.frame().await,
                false => tokio::time::timeout(TIMEOUT, body.frame()).await.map_err(|_| ApiError::timed_out(TIMEOUT))?,
            };
            match frame.transpose().map_err(|error| ApiError::unreachable(&error))? {
                Some(frame) => self.unread.extend(frame.into_data().unwrap_or_default()),
                None => self.body = None,
            }
        }
    }
}

/// Spells out the characters that would steer a terminal or turn the text around. Tabs stay.
pub fn printable(line: &str) -> String {
    let mut text = String::with_capacity(line.len());
    for c in line.chars() {
        if (c.is_control() && c != '\t') || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            text.extend(c.escape_default());
        } else {
            text.push(c);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_become_text_and_indentation_stays() {
        assert_eq!(printable("  é\t\x1b[2J\r\u{9b}\u{202e}"), "  é\t\\u{1b}[2J\\r\\u{9b}\\u{202e}");
    }
}
