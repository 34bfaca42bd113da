//! The `reads` and `urls` interfaces.

use std::collections::BTreeSet;

use serde_json::Value;
use wasmtime::Result;

use super::{Host, Imports, bad_id};
use crate::facts::{Reading, clip};
use crate::policy::Read;
use crate::policy::limits::{MAX_MEMORY_BYTES, size};
use crate::policy::sandbox::stop::stop;
use crate::policy::sandbox::wire::{Availability, millis};
use crate::rollout::Unknown;

const FUEL_PER_JSON_BYTE: u64 = 5;

pub(super) fn define(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("granted", |host, (): ()| {
        Ok(Vec::from_iter(BTreeSet::from_iter(host.identity.grants.reads.iter().map(|read| read.name().clone()))))
    })?;
    imports.get("state", |host, (name,): (String,)| Ok(Availability::from(read(host, &name)?)))?;
    imports.get("as-of", |host, (name,): (String,)| {
        Ok(look_up(host, &name, true)?.ok().map(|reading| millis(reading.fetched.unwrap_or(host.view.now))))
    })?;
    imports.get("count", |host, (name,): (String,)| Ok(items(host, &name)?.len() as u32))?;
    imports.get("column", |host, (name, path): (String, Vec<String>)| {
        check_kept(host, &name, &path)?;
        let (mut column, mut bytes) = (Vec::new(), 0);
        for item in items(host, &name)? {
            let cell = field(item, &path);
            bytes += cell.as_ref().map_or(0, String::len);
            if bytes > MAX_MEMORY_BYTES {
                return Err(stop(format!("asked for over {} of {name} at once", size(MAX_MEMORY_BYTES))));
            }
            column.push(cell);
        }
        host.owed += FUEL_PER_JSON_BYTE * bytes as u64 + 100 * column.len() as u64;
        Ok(column)
    })?;
    imports.get("field", |host, (name, item, path): (String, u32, Vec<String>)| {
        check_kept(host, &name, &path)?;
        let Ok(reading) = read(host, &name)? else { return Ok(None) };
        let json = field(reading.items.get(item as usize).ok_or_else(|| bad_id("read's item"))?, &path);
        Ok(host.charged_as_json(json))
    })
}

/// A reply's name is `read/plan` or `read/plan/node`. No name of a read, a Plan or a node has a slash.
pub(super) fn define_urls(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("about", |host, (name, plan, node): (String, u32, Option<u32>)| {
        let (read, plan) = (granted(host, &name)?, &host.view.plan(host.plan_id(plan)?).name);
        let (name, named) = (read.name(), read.placeholders());
        Ok(match node.map(|node| host.node(node)).transpose()?.filter(|_| named.node) {
            Some(node) => format!("{name}/{plan}/{}", node.name),
            None if named.plan || named.version => format!("{name}/{plan}"),
            None => name.to_string(),
        })
    })?;
    imports.get("names-node", |host, (name,): (String,)| Ok(granted(host, &name)?.placeholders().node))
}

impl Host {
    pub(super) fn charged_as_json(&mut self, json: Option<String>) -> Option<String> {
        self.owed += FUEL_PER_JSON_BYTE * json.as_ref().map_or(0, String::len) as u64;
        json
    }
}

pub(super) fn not_granted(name: &str) -> wasmtime::Error {
    stop(format!("asked for {:?}, which is not granted; list it under reads in its manifest", clip(name, 64)))
}

fn granted<'a>(host: &'a Host, name: &str) -> Result<&'a Read> {
    let own = name.split_once('/').map_or(name, |(own, _)| own);
    host.identity.grants.reads.iter().find(|read| **read.name() == *own).ok_or_else(|| not_granted(name))
}

fn read<'a>(host: &'a Host, name: &str) -> Result<Result<&'a Reading, Unknown>> {
    look_up(host, name, false)
}

fn look_up<'a>(host: &'a Host, name: &str, for_its_time: bool) -> Result<Result<&'a Reading, Unknown>> {
    let (read, view) = (granted(host, name)?, &host.view);
    let Read::Url { url, .. } = read else { return Ok(view.read(host.identity.position, read.name())) };
    let mut about = name.split('/').skip(1);
    let plan = about.next().and_then(|plan| view.find_plan(plan));
    let node = about.next().and_then(|node| view.facts.nodes.id(node));
    Ok(view.reply(host.identity.position, read.name(), url.placeholders(), (plan, node), for_its_time))
}

/// A field that was left out would look unset, and a rule might pass for that.
fn check_kept(host: &Host, name: &str, path: &[String]) -> Result<()> {
    let read = granted(host, name)?;
    if read.fields().is_none_or(|fields| fields.reach(path)) {
        return Ok(());
    }
    let (path, name) = (clip(&path.join("."), 128), read.name());
    Err(stop(format!("asked for {path} of {name}, which is left out; add it to that read's fields in its manifest")))
}

/// The items of a read. Empty while it is pending or unavailable; the view records that the policy lacked it.
fn items<'a>(host: &'a Host, name: &str) -> Result<&'a [Value]> {
    Ok(read(host, name)?.map_or(&[], |reading| &reading.items))
}

/// A segment is a key, or a position in a list.
fn field(item: &Value, path: &[String]) -> Option<String> {
    let value = path.iter().try_fold(item, |value, segment| match value {
        Value::Array(list) => list.get(segment.parse::<usize>().ok()?),
        _ => value.get(segment),
    });
    value.map(Value::to_string)
}
