//! The `reads` interface.

use serde_json::Value;
use wasmtime::Result;

use super::{Host, Imports, bad_id};
use crate::facts::{Reading, clip};
use crate::policy::limits::{MAX_MEMORY_BYTES, size};
use crate::policy::sandbox::stop::stop;
use crate::policy::sandbox::wire::{Availability, millis};
use crate::rollout::Unknown;

const FUEL_PER_JSON_BYTE: u64 = 5;

pub(super) fn define(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("granted", |host, (): ()| Ok(host.identity.grants.reads.clone()))?;
    imports.get("state", |host, (name,): (String,)| Ok(Availability::from(read(host, &name)?)))?;
    imports.get("as-of", |host, (name,): (String,)| {
        Ok(read(host, &name)?.ok().map(|reading| millis(reading.fetched.unwrap_or(host.view.now))))
    })?;
    imports.get("count", |host, (name,): (String,)| Ok(items(host, &name)?.len() as u32))?;
    imports.get("column", |host, (name, path): (String, Vec<String>)| {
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
        let Ok(reading) = read(host, &name)? else { return Ok(None) };
        let json = field(reading.items.get(item as usize).ok_or_else(|| bad_id("read's item"))?, &path);
        Ok(host.charged_as_json(json))
    })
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

fn read<'a>(host: &'a Host, name: &str) -> Result<Result<&'a Reading, Unknown>> {
    let granted = host.identity.grants.reads.iter().find(|granted| ***granted == *name);
    Ok(host.view.read(host.identity.position, granted.ok_or_else(|| not_granted(name))?))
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
