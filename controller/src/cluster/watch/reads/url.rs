//! A read with a `url`: fetches the replies that the last pass asked for, and again for as long as passes ask.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::query::{AFTER_ERROR, timed};
use super::{MAX_READ_BYTES, Reader};
use crate::facts::{Availability, Reading, Request, Timestamp};
use crate::fetch::json::JsonServer;
use crate::policy::{KeptFields, SecretKey, UrlTemplate};

/// A URL that names the node may be asked about thousands. That must not flood its server.
const MAX_REQUESTS_PER_SECOND: u32 = 10;
const MAX_IN_FLIGHT: usize = 4;
/// Nor must it flood the API server. Requests within this time, or within a shorter interval, share one look at the Secrets.
const SECRETS_KEPT: Duration = Duration::from_secs(5);

pub(super) struct Source {
    pub url: UrlTemplate,
    pub fields: Option<KeptFields>,
    pub interval: Duration,
    pub timeout: Duration,
    /// The token and the certificate of the authority.
    pub secrets: [Option<SecretKey>; 2],
}

/// The requests of one read that the last pass asked for.
#[derive(Default)]
pub(super) struct Wanted {
    all: RefCell<HashMap<Request, Turn>>,
    changed: Notify,
}

#[derive(Clone, Copy)]
struct Turn {
    /// Lower is more urgent.
    place: usize,
    /// None until it has been sent.
    due: Option<Instant>,
    in_flight: bool,
    /// The size of its reply, as JSON.
    bytes: usize,
    /// A policy has asked for its reply's time.
    is_timed: bool,
}

#[derive(Clone)]
struct Connected {
    server: JsonServer,
    /// The values of the Secrets that it was made from, and when they were last read.
    secrets: [Option<Vec<u8>>; 2],
    checked: Instant,
}

type Connection = RefCell<Option<Connected>>;

impl Wanted {
    pub fn set<'a>(&self, requests: impl Iterator<Item = &'a Request>, timed: &BTreeSet<Request>) {
        let known = self.all.take();
        let turn = |(place, request): (usize, &Request)| {
            let is_timed = timed.contains(request);
            let new = Turn { place, due: None, in_flight: false, bytes: 0, is_timed };
            (request.clone(), known.get(request).map_or(new, |turn| Turn { place, is_timed, ..*turn }))
        };
        self.all.replace(requests.enumerate().map(turn).collect());
        self.changed.notify_one();
    }

    pub fn has(&self, request: &Request) -> bool {
        self.all.borrow().contains_key(request)
    }

    /// When the next one is due.
    fn next_time(&self) -> Option<Instant> {
        let now = Instant::now();
        self.all.borrow().values().filter(|turn| !turn.in_flight).map(|turn| turn.due.unwrap_or(now)).min()
    }

    /// The most urgent one that is due, or else the one that has been due the longest.
    fn take(&self, most_urgent: bool, now: Instant) -> Option<Request> {
        let mut all = self.all.borrow_mut();
        let due = all.iter_mut().filter(|(_, turn)| !turn.in_flight && turn.due <= Some(now));
        let (request, turn) = due.min_by_key(|(_, turn)| (turn.due.filter(|_| !most_urgent), turn.place))?;
        turn.in_flight = true;
        Some(request.clone())
    }
}

impl Reader {
    pub(super) async fn fetch_wanted(&self, source: &Source, wanted: &Wanted) {
        let connection = Connection::default();
        let (mut in_flight, mut not_before, mut most_urgent) = (FuturesUnordered::new(), Instant::now(), true);
        loop {
            let next = wanted.next_time().filter(|_| in_flight.len() < MAX_IN_FLIGHT);
            tokio::select! {
                () = wanted.changed.notified() => {}
                Some((request, reply)) = in_flight.next() => self.keep_reply(source, wanted, request, reply),
                () = sleep_until(next.map_or(not_before, |next| next.max(not_before))), if next.is_some() => {
                    let Some(request) = wanted.take(most_urgent, Instant::now()) else { continue };
                    // With more than it can keep fresh, a slot's reply stays fresh and every other still gets its turn.
                    most_urgent = !most_urgent;
                    not_before = Instant::now() + Duration::from_secs(1) / MAX_REQUESTS_PER_SECOND;
                    let connection = &connection;
                    in_flight.push(async move {
                        let reply = self.fetch(source, connection, &request).await;
                        (request, reply)
                    });
                }
            }
        }
    }

    async fn fetch(&self, source: &Source, connection: &Connection, request: &Request) -> Result<Reading, String> {
        let address = source.url.fill(request).ok_or("the Plan's version cannot be put into a URL")?;
        let server = self.server(source, connection, &address).await?;
        let sent = Timestamp::now();
        let mut items = server.get(&address).await.map_err(|error| error.to_string())?;
        if let Some(fields) = &source.fields {
            items.iter_mut().for_each(|item| fields.apply(item));
        }
        Ok(timed(items, sent, source.interval, source.timeout))
    }

    async fn server(&self, source: &Source, connection: &Connection, address: &str) -> Result<JsonServer, String> {
        let (known, checked) = (connection.borrow().clone(), Instant::now());
        if let Some(known) = known.as_ref().filter(|known| checked < known.checked + SECRETS_KEPT.min(source.interval))
        {
            return Ok(known.server.clone());
        }
        let secrets = self.secrets(&source.secrets).await?;
        let server = match known.filter(|known| known.secrets == secrets) {
            Some(known) => known.server,
            None => {
                let [token, ca] = &secrets;
                let token = token.as_deref().map(String::from_utf8_lossy);
                JsonServer::new(address, ca.as_deref(), token.as_deref(), source.timeout)
                    .map_err(|it| it.to_string())?
            }
        };
        connection.replace(Some(Connected { server: server.clone(), secrets, checked }));
        Ok(server)
    }

    fn keep_reply(&self, source: &Source, wanted: &Wanted, request: Request, reply: Result<Reading, String>) {
        let mut all = wanted.all.borrow_mut();
        let held: usize = all.values().map(|turn| turn.bytes).sum();
        let Some(turn) = all.get_mut(&request) else { return };
        let bytes = reply.iter().flat_map(|reading| &reading.items).map(|item| item.to_string().len()).sum();
        let too_much =
            || format!("its replies are more than {} MiB in all: keep less with fields", MAX_READ_BYTES >> 20);
        let reply = if held - turn.bytes + bytes > MAX_READ_BYTES { Err(too_much()) } else { reply };
        let (pause, bytes) =
            if reply.is_ok() { (source.interval, bytes) } else { (source.interval.min(AFTER_ERROR), 0) };
        *turn = Turn { due: Some(Instant::now() + pause), in_flight: false, bytes, ..*turn };
        let reply = reply.map_or_else(|why| Availability::Unavailable(why.into()), Availability::Known);
        self.shared.update(|cache| {
            let replies = &mut cache.facts_mut().replies;
            let is_news = is_news(replies.get(&request), &reply, turn.is_timed, Timestamp::now());
            replies.insert(request, reply);
            is_news
        });
    }
}

/// Whether a policy could answer differently for the new reply.
fn is_news(old: Option<&Availability<Reading>>, new: &Availability<Reading>, is_timed: bool, now: Timestamp) -> bool {
    match (old, new) {
        (Some(Availability::Known(old)), Availability::Known(new)) => {
            is_timed || old.items != new.items || old.stale_at.is_some_and(|stale_at| stale_at <= now)
        }
        _ => old != Some(new),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::ReadKey;

    #[test]
    fn the_same_reply_again_is_news_only_if_the_last_was_stale_or_its_time_was_asked_for() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let ten = Duration::from_secs(10);
        let reply = |item: &str, sent| Availability::Known(timed(vec![item.into()], at(sent), ten, ten));
        let (old, refused) = (reply("open", 0), Availability::Unavailable("refused".into()));
        for (old, new, is_timed, now, expected) in [
            (Some(&old), reply("open", 10), false, 11, false),
            (Some(&old), reply("open", 10), true, 11, true),
            (Some(&old), reply("open", 39), false, 40, true),
            (Some(&old), reply("closed", 10), false, 11, true),
            (Some(&old), refused.clone(), false, 11, true),
            (Some(&refused), refused.clone(), false, 11, false),
            (Some(&refused), reply("open", 10), false, 11, true),
            (None, reply("open", 10), false, 11, true),
        ] {
            assert_eq!(is_news(old, &new, is_timed, at(now)), expected, "{old:?}, then {new:?}");
        }
    }

    #[test]
    fn with_more_than_can_be_kept_fresh_the_first_stays_fresh_and_the_last_gets_its_turn() {
        let read = ReadKey { policy: "p".into(), name: "r".into() };
        let request = |node: usize| Request {
            read: read.clone(),
            plan: None,
            version: None,
            node: Some(node.to_string().into()),
        };
        let (requests, wanted, start) = (Vec::from_iter((0..50).map(request)), Wanted::default(), Instant::now());
        let mut sent = Vec::new();
        for second in 0..100 {
            wanted.set(requests.iter(), &BTreeSet::new());
            let now = start + Duration::from_secs(second);
            let next = wanted.take(second % 2 == 0, now).unwrap();
            let rest = |turn: &mut Turn| (turn.due, turn.in_flight) = (Some(now + Duration::from_secs(10)), false);
            wanted.all.borrow_mut().entry(next.clone()).and_modify(rest);
            sent.push(next);
        }
        assert_eq!(sent[..5], requests[..5]);
        assert_eq!(sent.iter().filter(|it| **it == requests[0]).count(), 10);
        assert!(sent.contains(&requests[49]));
    }
}
