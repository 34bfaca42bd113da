//! The `clock` interface.

use jiff::tz::TimeZone;
use wasmtime::Result;

use super::{Host, Imports};
use crate::plan::{Timetable, zones};
use crate::policy::sandbox::wire::{millis, time};

pub(super) fn define(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("now", |host, (): ()| Ok(millis(host.view.now)))?;
    imports.get("revision", |host, (): ()| Ok(host.view.revision))?;
    imports.get("watched-since", |host, (): ()| Ok(millis(host.view.facts.nodes.watched_since())))?;
    imports.get("zone-offset", |host, (name, at): (String, i64)| {
        Ok(zone(host, &name).map(|zone| zone.to_offset(time(at)).seconds()))
    })?;
    imports.get("zone-next-change", |host, (name, after): (String, i64)| {
        Ok(zone(host, &name).and_then(|zone| zones::next_change(&zone, time(after))).map(millis))
    })?;
    imports.get("cron-firings", |host, (line, zone, at): (String, String, i64)| {
        let timetable = Timetable::new(&line, &zone);
        // A line that never fires is found out only by a search through thousands of years.
        host.owed += if timetable.is_ok() { 20_000 } else { 5_000_000 };
        Ok(timetable.map(|it| (it.last_by(time(at)).map(millis), it.next_after(time(at)).map(millis))))
    })?;
    imports.tell("wake-at", |host, (at,): (i64,)| {
        // Ignore a wake-up time in the past, which would otherwise replace one in the future.
        if time(at) > host.view.now {
            host.said.wake_at(time(at));
        }
        Ok(())
    })
}

fn zone(host: &mut Host, name: &str) -> Option<TimeZone> {
    host.owed += 2_000;
    zones::find(name)
}
