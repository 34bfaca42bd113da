//! A login to a registry, from a Docker config: that of a pull Secret, or the user's own.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::HeaderValue;
use serde::Deserialize;

use crate::policy::Reference;

/// The name under which Docker keeps its Hub's login.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

/// It has no `Debug`, so that no log can get it. These are also the fields of a credential helper's reply.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Login {
    username: String,
    secret: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DockerConfig {
    auths: BTreeMap<String, Entry>,
    cred_helpers: BTreeMap<String, String>,
    creds_store: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    username: String,
    password: String,
}

impl Login {
    /// `config` is the value of the Secret `name`.
    pub fn from_secret(name: &str, config: &[u8], reference: &Reference) -> Result<Self, String> {
        DockerConfig::parse(config).and_then(|config| config.login(reference)).ok_or_else(|| {
            let registry = &reference.registry;
            format!("Secret {name} has no login for {registry}: make it with `kubectl create secret docker-registry`")
        })
    }

    /// What `docker login`, `oras login` or `cosign login` has saved on this machine.
    pub fn of_user(reference: &Reference) -> Result<Option<Self>, String> {
        let folder = std::env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let path =
            folder.or_else(|| Some(std::env::home_dir()?.join(".docker"))).unwrap_or_default().join("config.json");
        let config = match std::fs::read(&path) {
            Ok(json) => DockerConfig::parse(&json)
                .ok_or(format!("{} is not the JSON of a Docker config: mend or remove it", path.display()))?,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(format!("cannot read {}: {error}", path.display())),
        };
        let server = if reference.registry == "docker.io" { DOCKER_HUB } else { &reference.registry };
        match config.cred_helpers.get(server).unwrap_or(&config.creds_store).as_str() {
            "" => Ok(config.login(reference)),
            helper => Self::from_helper(&format!("docker-credential-{helper}"), server),
        }
    }

    /// A helper that has no login for the server prints no JSON.
    fn from_helper(program: &str, server: &str) -> Result<Option<Self>, String> {
        let ask = || {
            let mut child = Command::new(program).arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
            child.stdin.take().map(|mut input| input.write_all(server.as_bytes())).transpose()?;
            child.wait_with_output()
        };
        let output = ask().map_err(|error| format!("cannot run {program}, which your Docker config names: {error}"))?;
        Ok(serde_json::from_slice(&output.stdout).ok())
    }

    pub(super) fn header(&self) -> HeaderValue {
        let pair = BASE64_STANDARD.encode(format!("{}:{}", self.username, self.secret));
        let mut value = HeaderValue::try_from(format!("Basic {pair}")).expect("base64 is fit for a header");
        value.set_sensitive(true);
        value
    }
}

impl DockerConfig {
    /// The parser's error is dropped, since it can quote a password.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let text = crate::policy::decode(bytes).ok()?;
        if text.trim().is_empty() { Some(Self::default()) } else { serde_json::from_str(&text).ok() }
    }

    /// An entry names a registry, or a path in one. The longest that covers the repository wins, as for a kubelet.
    fn login(&self, reference: &Reference) -> Option<Login> {
        let wanted = format!("{}/{}/", reference.registry, reference.repository);
        let entries = self.auths.iter().map(|(server, entry)| (scope(server), entry));
        let (_, entry) = entries.filter(|(scope, _)| wanted.starts_with(scope)).max_by_key(|(scope, _)| scope.len())?;
        let pair = String::from_utf8(BASE64_STANDARD.decode(entry.auth.trim()).ok()?).ok()?;
        let (username, secret) = pair.split_once(':').unwrap_or((&entry.username, &entry.password));
        (!secret.is_empty()).then(|| Login { username: username.into(), secret: secret.into() })
    }
}

/// `host/` or `host/path/`.
fn scope(server: &str) -> String {
    let server = server.split_once("://").map_or(server, |(_, rest)| rest).to_ascii_lowercase();
    let server = server.trim_end_matches('/').trim_end_matches("/v1").trim_end_matches("/v2");
    format!("{}/", if server == "index.docker.io" { "docker.io" } else { server })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_login_goes_only_to_the_registry_and_the_path_that_it_is_for() {
        let config = json!({"auths": {
            DOCKER_HUB: {"auth": BASE64_STANDARD.encode("hub:a:b")},
            "example.com": {"username": "host", "password": "p"},
            "https://example.com/team/": {"username": "team", "password": "p"},
            "empty.example.com": {},
        }});
        let login = |name: &str| {
            let reference = format!("oci://{name}:v1").parse().unwrap();
            let login = Login::from_secret("pull", config.to_string().as_bytes(), &reference);
            login.ok().map(|login| format!("{} {}", login.username, login.secret))
        };
        assert_eq!(login("docker.io/me/a").as_deref(), Some("hub a:b"));
        assert_eq!(login("example.com/team/a").as_deref(), Some("team p"));
        assert_eq!(login("example.com/teams/a").as_deref(), Some("host p"));
        for other in ["example.com.invalid/a", "example.com:5000/a", "my.example.com/a", "empty.example.com/a"] {
            assert_eq!(login(other), None, "{other}");
        }
    }
}
