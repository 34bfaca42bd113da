//! The request that each service takes. The whole text is escaped, so no name or reason can be a mention or markup.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Notice, Notifier};
use crate::facts::Timestamp;
use crate::fetch::webhook::Post;

const JSON: &str = "application/json";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
/// Discord's message flag that turns off the previews of links.
const SUPPRESS_EMBEDS: u32 = 1 << 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Slack,
    Discord,
    Teams,
    Ntfy,
    CloudEvents,
}

impl Format {
    /// What a notifier's address is, for the manual.
    pub fn address(self) -> &'static str {
        match self {
            Self::Slack => "an incoming webhook",
            Self::Discord => "a channel's webhook",
            Self::Teams => "a Workflows webhook, which gets an Adaptive Card",
            Self::Ntfy => "a topic's URL",
            Self::CloudEvents => "any HTTP receiver of CloudEvents 1.0 in JSON",
        }
    }
}

impl Notifier {
    /// `namespace` is the controller's.
    pub fn post(&self, notice: &Notice, namespace: &str, now: Timestamp) -> Post {
        let text = notice.text(self.cluster.as_deref(), now);
        let of_json = |content_type, body: Value| Post { content_type, body: body.to_string(), ..Post::default() };
        match self.format {
            Format::Slack => {
                let text = defuse(&text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                of_json(JSON, json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false}))
            }
            Format::Discord => {
                let is_markup = |c: char| "\\*_~`|<>[]()#-:".contains(c);
                let escaped: String =
                    text.chars().flat_map(|c| is_markup(c).then_some('\\').into_iter().chain([c])).collect();
                let body =
                    json!({"content": defuse(&escaped), "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS});
                // Without `wait`, Discord reports no error for a message that it has not saved.
                Post { query: Some(("wait", "true")), ..of_json(JSON, body) }
            }
            Format::Teams => {
                // A TextRun, unlike a TextBlock, has no Markdown.
                let color = if notice.is_problem() { "attention" } else { "default" };
                let line = json!({"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": defuse(&text), "color": color}]});
                let card = json!({"type": "AdaptiveCard", "version": "1.2", "body": [line]});
                let attachment = json!({"contentType": "application/vnd.microsoft.card.adaptive", "content": card});
                let post = of_json(JSON, json!({"type": "message", "attachments": [attachment]}));
                // A connector answers 200 whatever happens, and puts the error in its reply.
                Post { error_in_reply: Some("HTTP error"), ..post }
            }
            Format::Ntfy => {
                let title = notice.entry.plan.as_ref().map_or("usher".to_owned(), |plan| format!("usher: {plan}"));
                let priority = if notice.is_problem() { "high" } else { "default" };
                let headers =
                    vec![("X-Title", title), ("X-Priority", priority.to_owned()), ("X-Markdown", "no".to_owned())];
                Post { content_type: "text/plain; charset=utf-8", body: text, headers, ..Post::default() }
            }
            Format::CloudEvents => of_json("application/cloudevents+json", self.cloud_event(notice, namespace)),
        }
    }

    /// One that is sent twice is the same both times, so that its receiver can drop the second.
    fn cloud_event(&self, notice: &Notice, namespace: &str) -> Value {
        let (entry, cluster) = (&notice.entry, self.cluster.as_deref());
        let mut data = json!(entry);
        data["message"] = notice.text(cluster, entry.at).into();
        let cluster = cluster.map(|name| format!("/{}", utf8_percent_encode(name, ESCAPED)));
        let mut event = json!({
            "specversion": "1.0",
            "id": notice.position.to_string(),
            "source": format!("/usher{}/{namespace}", cluster.unwrap_or_default()),
            "type": format!("io.cattle.upgrade.usher.{}", entry.event.name()),
            "time": entry.at,
            "datacontenttype": JSON,
            "data": data,
        });
        if let Some(plan) = &entry.plan {
            event["subject"] = json!(plan);
        }
        event
    }
}

/// Puts an invisible character into what a service could still act on: a bare `@channel` where Slack's format is only
/// imitated, a `<at>` tag, and an Adaptive Card's `{{DATE()}}`.
fn defuse(text: &str) -> String {
    text.replace('@', "@\u{200b}").replace("<at", "<\u{200b}at").replace('{', "{\u{200b}")
}
