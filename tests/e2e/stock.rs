//! The stock policies as they ship.

use std::process::Command;

#[test]
fn every_committed_module_was_built_from_todays_sources() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../policies/build.sh");
    let output = Command::new(script).arg("--stale").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let stale = String::from_utf8_lossy(&output.stdout);
    assert!(stale.is_empty(), "run `make policies` and commit controller/stock; these are stale:\n{stale}");
}
