//! Amounts, globs and versions.

use usher_sdk::{Amount, Glob, Version};

#[test]
fn an_amount_is_a_count_or_a_percentage_up_to_all() {
    for (text, down, up) in [("3", 3, 3), ("0%", 0, 0), ("0.05%", 0, 1), ("12.5%", 125, 126), ("100%", 1001, 1001)] {
        let amount: Amount = text.parse().unwrap();
        assert_eq!((amount.of_rounded_down(1001), amount.of_rounded_up(1001)), (down, up), "{text}");
        assert_eq!(amount.to_string(), text);
    }
    for text in ["", "%", "-1", "1.5", "100.01%", "1.%", "0.001%", "5 %", "99999999999%"] {
        assert!(text.parse::<Amount>().is_err(), "{text}");
    }
}

#[test]
fn a_glob_matches_whole_names() {
    for (pattern, name) in [("*", ""), ("a*b*c", "abbbc"), ("*-db", "x-db-db"), ("?", "é"), ("a**", "a")] {
        assert!(Glob::new(pattern).matches(name), "{pattern} {name}");
    }
    for (pattern, name) in [("", "a"), ("a", "ab"), ("a*b", "abc"), ("?", ""), ("*a*a*a*a*a*b", &"a".repeat(200))] {
        assert!(!Glob::new(pattern).matches(name), "{pattern} {name}");
    }
}

#[test]
fn versions_sort_as_releases_follow_each_other() {
    let releases = ["v1.9.11", "1.10", "v1.33.0-alpha.2", "v1.33.0-beta.1", "v1.33.0-rc1-k3s1", "v1.33.0-rc2+k3s1"];
    let more = ["v1.33.0+k3s1", "v1.33.0-k3s2", "v1.33.0+k3s10", "v1.33.1-gke.100"];
    let versions: Vec<Version> = releases.iter().chain(&more).map(|text| text.parse().unwrap()).collect();
    assert!(versions.is_sorted_by(|a, b| a < b));
    for text in ["", "latest", "v1", "v1.x", "1.2.3.4"] {
        assert!(text.parse::<Version>().is_err(), "{text}");
    }
}
