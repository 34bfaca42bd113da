//! How to recognise the upgrade images of k3s and RKE2. The controller compiles this file too, so it imports nothing.

/// The image's tag, which is empty if it has none, if it is `k3s-upgrade` or `rke2-upgrade` from any registry.
pub fn kubernetes_tag(image: &str) -> Option<&str> {
    let last_segment = image.split('@').next()?.rsplit('/').next()?;
    let (repository, tag) = last_segment.split_once(':').unwrap_or((last_segment, ""));
    matches!(repository, "k3s-upgrade" | "rke2-upgrade").then_some(tag)
}

/// The Plan that a `prepare` container waits for, if it runs such an image's own script as `prepare <plan>`.
pub fn awaited_plan<'a>(image: &str, command: &'a [String], args: &'a [String]) -> Option<&'a str> {
    kubernetes_tag(image)?;
    let mut words = command.iter().chain(args).map(String::as_str);
    if !command.is_empty() {
        words.next().filter(|program| program.rsplit('/').next() == Some("upgrade.sh"))?;
    }
    words.next().filter(|verb| *verb == "prepare")?;
    words.next().filter(|name| !name.is_empty() && !name.starts_with('-'))
}
