//! `usher check` names the limits that the controller and the API server would enforce.

use usher_tests::*;

use crate::check::{check, report};

fn list(objects: impl IntoIterator<Item = Value>) -> String {
    json!({"kind": "List", "items": Vec::from_iter(objects)}).to_string()
}

/// The one error, and how many Plans and policies are not valid.
#[track_caller]
fn refusal(input: &str) -> (String, usize) {
    let output = check(&["-o", "json"], input);
    let report = report(&output);
    let items = |key: &str| report[key].as_array().unwrap().clone();
    let errors = Vec::from_iter(items("problems").into_iter().filter(|problem| problem["severity"] == "error"));
    assert_eq!((output.code, errors.len()), (Some(1), 1), "{errors:?}");
    let invalid = [items("plans"), items("policies")].concat().iter().filter(|it| it["valid"] == false).count();
    (errors[0]["message"].as_str().unwrap().to_owned(), invalid)
}

#[test]
fn policies_past_the_limit_are_named() {
    let policies = |count| list((0..count).map(|number| policy(&format!("p{number:02}"), "stock: one-at-a-time")));
    check(&[], &policies(64)).succeeded();
    let (message, invalid) = refusal(&policies(66));
    assert!(message.contains("p64, p65 would not load: there are more than 64 policies") && invalid == 2, "{message}");
}

#[test]
fn plans_that_the_ledger_has_no_room_for_are_named() {
    let plans = |count| list((0..count).map(|number| plan(&format!("plan-{number}")).0));
    check(&[], &plans(300)).succeeded();
    assert!(refusal(&plans(600)).0.contains("the ledger holds 500000 bytes"));
    let long = plan("long").spec(json!({"upgrade": {"args": ["x".repeat(600_000)]}}));
    let (message, invalid) = refusal(&list([plan("os").0, long.0]));
    assert!(message.contains("500000 bytes of Plans, and has no room for long;") && invalid == 1, "{message}");
}

#[test]
fn what_the_api_server_refuses_for_its_size_or_its_keys_is_an_error() {
    let cluster = Cluster::start();
    cluster.usher();
    let mut large = policy("large", "stock: one-at-a-time");
    large["data"]["notes"] = "x".repeat(1 << 20).into();
    for (object, expected) in [
        (plan("os").annotate("paused", &"x".repeat(300_000)).0, "256 KiB"),
        (plan("os").annotate("run again", "1").0, "cannot be an annotation"),
        (large, "1 MiB of a ConfigMap"),
    ] {
        assert!(refusal(&object.to_string()).0.contains(expected));
        assert!(cluster.try_apply(object).is_err());
    }
}
