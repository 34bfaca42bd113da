//! Every scenario in `tests/scenarios` meets its expectations, and gives the timeline that is kept beside it.
//!
//! `UPDATE=1` writes the timelines anew: read them before you commit them.

use std::fs;
use std::process::Command;

use usher_tests::{Output, repository, usher_binary};

#[test]
fn each_scenario_gives_its_timeline() {
    let files = fs::read_dir(repository().join("tests/scenarios")).unwrap().map(|entry| entry.unwrap().path());
    let scenarios = Vec::from_iter(files.filter(|path| path.extension().is_some_and(|it| it == "yaml")));
    assert!(!scenarios.is_empty());
    let mut faults = Vec::new();
    for scenario in scenarios {
        let output = Output::of(Command::new(usher_binary()).arg("simulate").arg(&scenario), "");
        let kept = scenario.with_extension("txt");
        if std::env::var_os("UPDATE").is_some() {
            fs::write(&kept, &output.stdout).unwrap();
        }
        let expected = fs::read_to_string(&kept).unwrap_or_default();
        if output.code != Some(0) || !output.stderr.is_empty() || output.stdout != expected {
            let Output { code, stdout, stderr } = output;
            faults
                .push(format!("{} exits with {code:?}:\n{stderr}{stdout}\nexpected:\n{expected}", scenario.display()));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
