//! The `starts` interface.

use wasmtime::Result;

use super::Imports;

pub(super) fn define(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("after", |host, (time,): (i64,)| {
        Ok(host.view.starts().map(|starts| starts.after(time).to_vec()).unwrap_or_default())
    })?;
    imports.get("missing-until", |host, (): ()| Ok(host.view.starts().and_then(|starts| starts.missing_until())))
}
