//! Answers the requests of a command from a capture, in its own process. It can get and list.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use http::{Method, StatusCode, Uri, header};
use jiff::fmt::rfc2822::DateTimePrinter;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::Capture;
use crate::plan::Selector;
use crate::policy::FieldSelector;

pub(super) fn client(capture: Arc<Capture>) -> kube::Client {
    let namespace = capture.namespace.clone();
    let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&capture.taken_at).unwrap_or_default();
    let handler = move |method: Method, uri: Uri| {
        let (code, body) = match answer(&capture, &method, &uri) {
            Ok(body) => (StatusCode::OK, body),
            Err((code, message)) => (code, json!({"kind": "Status", "code": code.as_u16(), "message": message})),
        };
        std::future::ready((code, [(header::DATE, date.clone())], body.to_string()))
    };
    kube::Client::new(Router::new().fallback(handler), namespace)
}

fn answer(capture: &Capture, method: &Method, uri: &Uri) -> Result<Value, (StatusCode, String)> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let query: HashMap<&str, String> = pairs.map(|(key, value)| (key, decode(value))).collect();
    if method != Method::GET || query.contains_key("watch") {
        return Err((StatusCode::METHOD_NOT_ALLOWED, "a capture does not change".to_owned()));
    }
    let lacks = |what: &str| (StatusCode::FORBIDDEN, format!("a capture holds no {what}"));
    let segments = Vec::from_iter(uri.path().split('/').skip(1));
    let (group, rest) = match &segments[..] {
        ["api", _, rest @ ..] => (String::new(), rest),
        ["apis", group, _, rest @ ..] => (format!(".{group}"), rest),
        _ => return Err(lacks(uri.path())),
    };
    let (namespace, rest) = match rest {
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(*namespace), rest),
        _ => (None, rest),
    };
    let (resource, name) = match rest {
        [plural] => (format!("{plural}{group}"), None),
        [plural, name] => (format!("{plural}{group}"), Some(decode(name))),
        _ => return Err(lacks(uri.path())),
    };
    if let Some(why) = capture.unreadable.get(&resource).filter(|_| namespace != Some(&capture.namespace)) {
        return Err((StatusCode::FORBIDDEN, format!("when the capture was taken, {why}")));
    }
    let all = capture.objects.get(&resource).ok_or_else(|| lacks(&resource))?;
    let is_here = |object: &Value| namespace.is_none_or(|namespace| object["metadata"]["namespace"] == namespace);
    if let Some(name) = name {
        let found = all.iter().find(|object| is_here(object) && object["metadata"]["name"] == name);
        return found.cloned().ok_or_else(|| (StatusCode::NOT_FOUND, format!("{resource} {name:?} not found")));
    }

    let parameter = |key| query.get(key).map_or("", String::as_str);
    let labels = Selector::parse(parameter("labelSelector")).map_err(|bad| (StatusCode::BAD_REQUEST, bad.message))?;
    let fields = FieldSelector::parse(parameter("fieldSelector")).map_err(|why| (StatusCode::BAD_REQUEST, why))?;
    let rest = all.iter().enumerate().skip(parameter("continue").parse().unwrap_or(0));
    let mut chosen = rest.filter(|(_, object)| {
        is_here(object) && labels.matches(|key| object["metadata"]["labels"][key].as_str()) && fields.matches(object)
    });
    let limit = parameter("limit").parse().ok().filter(|limit| *limit > 0).unwrap_or(usize::MAX);
    let items = Vec::from_iter(chosen.by_ref().take(limit).map(|(_, object)| object));
    let next = chosen.next().map(|(at, _)| at.to_string()).unwrap_or_default();
    Ok(json!({"metadata": {"continue": next}, "items": items}))
}
