//! Guards against trusting a Prometheus that has just restarted.
//!
//! One that has lost its data looks healthy: it has no samples, and an alert that was firing fires again only after its
//! rule's `for` has passed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Error;
use super::prometheus::Prometheus;
use crate::plan::parse_duration;

/// Prometheus discovers its first targets in two steps of five seconds.
const DISCOVERY: Duration = Duration::from_secs(10);
const USUAL_INTERVAL: Duration = Duration::from_secs(60);
/// Longer intervals are ignored: their samples go stale in between, so no query can rely on them.
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Runtime {
    start_time: Timestamp,
}

#[derive(Deserialize)]
struct Config {
    yaml: String,
}

#[derive(Deserialize)]
struct Rules {
    groups: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    /// In seconds, as is a rule's duration.
    interval: f64,
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rule {
    name: String,
    r#type: String,
    /// Its `for`.
    duration: f64,
    health: String,
    labels: Option<BTreeMap<String, String>>,
    alerts: Option<Vec<Alert>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Alert {
    labels: BTreeMap<String, String>,
    state: String,
}

struct Age {
    /// The server's uptime when the query was sent.
    uptime: Duration,
    /// How long the server needs to scrape each target twice, as a rate needs, and then run its recording rules.
    warm_up: Duration,
}

impl Prometheus {
    /// Like [`Prometheus::query`], but fails while the server is still warming up.
    ///
    /// With `alerts`, the samples are followed by the alerts that the restart may be hiding. Each of those has a
    /// `doubt` that says why.
    pub async fn read(&mut self, promql: &str, alerts: bool) -> Result<Vec<Value>, Error> {
        let sent = Instant::now();
        let mut items = self.query(promql).await?;
        // Asked afterwards, so that a restart between the two requests errs on the safe side.
        let age = self.age(sent).await?;
        if let Some(Age { warm_up, .. }) = age.as_ref().filter(|age| age.uptime < age.warm_up) {
            let seconds = warm_up.as_secs();
            return Err(Error::new(format!(
                "Prometheus has just started, and is believed once it has run for {seconds}s"
            )));
        }
        if alerts {
            let gist = |item: &Value| {
                let mut labels = item["labels"].as_object().cloned().unwrap_or_default();
                labels.retain(|name, _| !matches!(&**name, "__name__" | "alertstate"));
                labels
            };
            let known = Vec::from_iter(items.iter().map(gist));
            items.extend(self.doubts(age).await?.into_iter().filter(|doubt| !known.contains(&gist(doubt))));
        }
        Ok(items)
    }

    /// The server's uptime and warm-up period. None if it does not report them.
    async fn age(&mut self, sent: Instant) -> Result<Option<Age>, Error> {
        let Some((Runtime { start_time }, now)) = self.describe("status/runtimeinfo", &[]).await? else {
            return Ok(None);
        };
        let uptime = Duration::try_from(now.duration_since(start_time)).unwrap_or_default();
        let warm_up = match self.warm_up.filter(|(of, _)| *of == start_time) {
            Some((_, known)) => known,
            None => warm_up(
                &self.describe("status/config", &[]).await?.map(|(Config { yaml }, _)| yaml).unwrap_or_default(),
            ),
        };
        // Cache it only after the warm-up: a new server may not have its full configuration yet.
        self.warm_up = (uptime > warm_up).then_some((start_time, warm_up));
        Ok(Some(Age { uptime: uptime.saturating_sub(sent.elapsed()), warm_up }))
    }

    async fn doubts(&self, age: Option<Age>) -> Result<Vec<Value>, Error> {
        if let Some(age) = age
            && let Some((rules, _)) = self.describe::<Rules>("rules", &[("type", "alert")]).await?
        {
            if rules.groups.iter().all(|group| group.rules.is_empty()) {
                return Err(Error::new("Prometheus has loaded no alerting rule, so no alert can fire"));
            }
            return Ok(doubts(rules, &age));
        }
        let mut pending = self.query("ALERTS{alertstate=\"pending\"}").await?;
        for alert in &mut pending {
            alert["doubt"] = "is pending, and the server does not tell whether it was firing before a restart".into();
        }
        Ok(pending)
    }
}

fn warm_up(config: &str) -> Duration {
    let longest = |key: &str| {
        let values = config.lines().filter_map(|line| line.trim().strip_prefix(key));
        let lengths = values.filter_map(|value| Duration::try_from(parse_duration(value.trim()).ok()?).ok());
        lengths.filter(|length| *length <= LONGEST_INTERVAL).max().unwrap_or(USUAL_INTERVAL)
    };
    DISCOVERY + 2 * (longest("scrape_interval:") + longest("evaluation_interval:"))
}

fn doubts(rules: Rules, age: &Age) -> Vec<Value> {
    let (warm_for, mut items) = (age.uptime.as_secs_f64() - age.warm_up.as_secs_f64(), Vec::new());
    for Group { interval, rules } in rules.groups {
        for rule in rules.into_iter().filter(|rule| rule.r#type == "alerting") {
            let mut doubt = |mut labels: BTreeMap<String, String>, doubt: String| {
                labels.insert("alertname".into(), rule.name.clone());
                items.push(json!({"labels": labels, "value": 1, "doubt": doubt}));
            };
            for Alert { labels, state } in rule.alerts.unwrap_or_default() {
                if warm_for < rule.duration + 2.0 * interval {
                    doubt(
                        labels,
                        format!("is {state}, and Prometheus has not run for the {}s of its `for`", rule.duration),
                    );
                } else if rule.health == "err" && state == "firing" {
                    doubt(labels, "was firing when its rule began to fail".into());
                }
            }
            if rule.health == "unknown" || warm_for < interval {
                let mut labels = rule.labels.unwrap_or_default();
                labels.retain(|_, value| !value.contains("{{"));
                doubt(labels, "has yet to be evaluated on whole data".into());
            }
        }
    }
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    fn doubted(uptime: u64, health: &str, state: Option<&str>) -> Vec<String> {
        let alerts = Vec::from_iter(state.map(|state| json!({"state": state})));
        let rule = json!({"name": "Down", "type": "alerting", "duration": 900, "health": health, "alerts": alerts});
        let rules = serde_json::from_value(json!({"groups": [{"interval": 30, "rules": [rule]}]})).unwrap();
        let age = Age { uptime: Duration::from_secs(uptime), warm_up: Duration::from_secs(130) };
        doubts(rules, &age).iter().map(|item| item["doubt"].as_str().unwrap().to_owned()).collect()
    }

    #[test]
    fn only_what_a_restart_or_a_failing_rule_may_hide_is_doubted() {
        assert!(doubted(140, "ok", None)[0].contains("yet to be evaluated"));
        assert!(doubted(9000, "unknown", None)[0].contains("yet to be evaluated"));
        assert!(doubted(1080, "ok", Some("pending"))[0].contains("900s"));
        assert!(doubted(9000, "err", Some("firing"))[0].contains("began to fail"));
        assert_eq!(doubted(170, "ok", None).len() + doubted(1100, "ok", Some("pending")).len(), 0);
    }

    #[test]
    fn the_warm_up_follows_the_slowest_scrape_that_a_query_can_rest_on() {
        let config = "scrape_interval: 15s\nevaluation_interval: 30s\n  scrape_interval: 2m\n  scrape_interval: 1h";
        assert_eq!([config, ""].map(|config| warm_up(config).as_secs()), [310, 250]);
    }
}
