//! What the generated pages of the manual share.

use crate::manual::path;

/// Fails unless all of a page after its marker line is `body`. With `UPDATE` set, it writes that first.
pub fn check_page(page: &str, body: &str) {
    let file = path(&format!("../docs/{page}.md"));
    let text = std::fs::read_to_string(&file).unwrap();
    let marker = text.lines().find(|line| line.starts_with("<!-- `make reference`")).expect("the page has a marker");
    let wanted = format!("{}{marker}\n{body}", text.split_once(marker).unwrap().0);
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&file, &wanted).unwrap();
    }
    assert!(std::fs::read_to_string(file).unwrap() == wanted, "docs/{page}.md is stale: run `make reference`");
}

/// One line of a list. `facts` are such as the type and the default.
pub fn item(depth: usize, name: &str, facts: impl IntoIterator<Item = String>, meaning: &str) -> String {
    assert!(!meaning.is_empty(), "{name} has no description");
    let facts = Vec::from_iter(facts).join(", ");
    let facts = if facts.is_empty() { facts } else { format!(" ({facts})") };
    format!("{}- `{name}`{facts}: {meaning}\n", "  ".repeat(depth))
}
