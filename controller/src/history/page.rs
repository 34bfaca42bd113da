//! One ConfigMap of the history. It is a stored format.
//!
//! The pages form a ring, and only the newest is written to. A full page never changes, so two controllers that open the next
//! one start it from the same cursor, and only one of them can store it.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};

use super::statuses::Told;
use super::{Cursor, Journal};
use crate::facts::{Text, Timestamp};
use crate::plan::names;
use crate::rollout::{Entry, Event};

pub const PAGES: u64 = 64;
/// Compressed.
pub const PAGE_BYTES: usize = 64 << 10;
/// Fewer lines than this would compress poorly.
const RECENT_BYTES: usize = 16 << 10;
/// Far more than real entries unpack to.
const MAX_UNPACKED_BYTES: u64 = 16 << 20;

const HEAD_KEY: &str = "head.json";
const PACKED_KEY: &str = "entries.jsonl.gz";
const RECENT_KEY: &str = "recent.jsonl";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Page {
    /// Counts all the pages that there have been.
    pub number: u64,
    pub head: Head,
    /// One gzip member for each batch, so that no entry is compressed twice.
    packed: Vec<u8>,
    recent: String,
    is_damaged: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    /// The position of its first entry. Positions only grow, even if the history is deleted.
    pub first: u64,
    /// The position that the next entry gets.
    pub next: u64,
    pub cursor: Cursor,
    /// When the last controller began that has said so.
    pub started: Option<Timestamp>,
    /// By Plan, and under the empty name for a standstill.
    pub(super) told: BTreeMap<Text, Told>,
}

impl Page {
    /// The page to write to after `newest`, which is that one unless it is full.
    pub fn after(newest: Option<&Self>, now: Timestamp) -> Self {
        if let Some(open) = newest.filter(|page| page.packed.len() < PAGE_BYTES && !page.is_damaged) {
            return open.clone();
        }
        let head = newest.map(|page| page.head.clone()).unwrap_or_default();
        let first = head.next.max(now.as_microsecond().try_into().unwrap_or_default());
        Self {
            number: newest.map_or(0, |page| page.number + 1),
            head: Head { first, next: first, ..head },
            ..Self::default()
        }
    }

    /// Takes what is new in the journal, and gives that.
    pub fn take_from(&mut self, journal: &Journal) -> Vec<Entry> {
        let Some(news) = journal.since(&self.head.cursor) else { return Vec::new() };
        let from = self.head.next;
        news.gap().iter().for_each(|gap| self.add(gap));
        news.lines.iter().for_each(|line| self.add_line(line.get()));
        self.head.cursor = news.cursor;
        self.entries_from(from).into_iter().map(|(_, entry)| entry).collect()
    }

    pub fn add(&mut self, entry: &Entry) {
        self.add_line(&serde_json::json!(entry).to_string());
    }

    /// Compresses the recent entries once there are enough of them.
    pub fn pack(&mut self) {
        if self.recent.len() >= RECENT_BYTES {
            let mut member = GzEncoder::new(&mut self.packed, Compression::new(3));
            let written =
                member.write_all(std::mem::take(&mut self.recent).as_bytes()).and_then(|()| member.try_finish());
            written.expect("writing to memory cannot fail");
        }
    }

    /// With their positions. What cannot be read becomes a gap.
    pub fn entries_from(&self, position: u64) -> Vec<(u64, Entry)> {
        let recent_from = self.head.next.saturating_sub(self.recent.lines().count() as u64).max(self.head.first);
        let mut unpacked = Vec::new();
        if position < recent_from && !self.packed.is_empty() {
            // What came before an error is kept, and the count below shows the loss.
            let _ = MultiGzDecoder::new(&*self.packed).take(MAX_UNPACKED_BYTES).read_to_end(&mut unpacked);
        }
        let unpacked = String::from_utf8_lossy(&unpacked);
        let is_short = position < recent_from && (unpacked.lines().count() as u64) < recent_from - self.head.first;
        let older = (self.head.first..).zip(unpacked.lines().chain((is_short || self.is_damaged).then_some("")));
        let mut entries: Vec<(u64, Entry)> = Vec::new();
        for (at, line) in older.chain((recent_from..).zip(self.recent.lines())).filter(|(at, _)| *at >= position) {
            let entry = serde_json::from_str(line).unwrap_or_else(|_| {
                let time = entries.last().map_or(self.opened(), |(_, entry)| entry.at);
                Entry::new(time, Event::Gap, format!("page {} of the history is damaged", self.number))
            });
            entries.push((at, entry));
        }
        entries.dedup_by(|(_, later), (_, earlier)| later.event == Event::Gap && later == earlier);
        entries
    }

    /// About when its first entry was added.
    pub fn opened(&self) -> Timestamp {
        self.head.first.try_into().ok().and_then(|micros| Timestamp::from_microsecond(micros).ok()).unwrap_or_default()
    }

    pub fn name(controller: &str, number: u64) -> String {
        format!("{controller}-history-{}", number % PAGES)
    }

    /// None if the ConfigMap is no page.
    pub fn read(map: &ConfigMap) -> Option<Self> {
        let number = map.metadata.annotations.as_ref()?.get(names::HISTORY_PAGE)?.parse::<u32>().ok()?.into();
        let text = |key| map.data.as_ref().and_then(|data| data.get(key));
        let head: Option<Head> = text(HEAD_KEY).and_then(|json| serde_json::from_str(json).ok());
        let packed = map.binary_data.as_ref().and_then(|data| data.get(PACKED_KEY));
        Some(Self {
            number,
            is_damaged: head.is_none(),
            head: head.unwrap_or_default(),
            packed: packed.map(|bytes| bytes.0.clone()).unwrap_or_default(),
            recent: text(RECENT_KEY).cloned().unwrap_or_default(),
        })
    }

    /// It lacks the controller's usual label, since every command lists what has that.
    pub fn to_config_map(&self, controller: &str) -> ConfigMap {
        let data = [(HEAD_KEY, serde_json::json!(self.head).to_string()), (RECENT_KEY, self.recent.clone())];
        let mut map = ConfigMap {
            data: Some(data.map(|(key, value)| (key.to_owned(), value)).into()),
            binary_data: Some([(PACKED_KEY.to_owned(), ByteString(self.packed.clone()))].into()),
            ..ConfigMap::default()
        };
        map.metadata.name = Some(Self::name(controller, self.number));
        map.metadata.labels = Some([(names::HISTORY_LABEL.to_owned(), controller.to_owned())].into());
        map.metadata.annotations = Some([(names::HISTORY_PAGE.to_owned(), self.number.to_string())].into());
        map
    }

    fn add_line(&mut self, line: &str) {
        self.recent.extend([&line.replace('\n', " "), "\n"]);
        self.head.next += 1;
    }
}
