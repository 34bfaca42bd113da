//! How a Plan's version becomes the tag of an image.

/// Whether a registry would take `text` as an image's tag.
pub fn is_tag(text: &str) -> bool {
    let word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.len() <= 128 && text.starts_with(word) && text.chars().all(|c| word(c) || c == '.' || c == '-')
}

/// Whether `text` still has a variable of Flux, Helm or a shell in it.
pub fn is_placeholder(text: &str) -> bool {
    text.contains("${") || text.contains("{{")
}

/// Whether an image has neither a tag nor a digest.
pub(super) fn is_untagged(image: &str) -> bool {
    !image.rsplit('/').next().unwrap_or(image).contains([':', '@'])
}

/// The image to run: an untagged one gets the version as its tag, and loses Docker Hub's prefix as in SUC.
pub fn with_tag(image: &str, version: &str) -> String {
    if !is_untagged(image) {
        return image.to_owned();
    }
    let name = ["docker.io/", "index.docker.io/"].iter().find_map(|hub| image.strip_prefix(hub)).unwrap_or(image);
    let name = name.strip_prefix("library/").filter(|rest| !rest.contains('/')).unwrap_or(name);
    format!("{name}:{version}")
}
