//! The flags that say which cluster is meant, and where in it usher runs.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::cluster::{Api, Capture, Home};
use crate::plan::names;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Access {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, global = true, env = "SYSTEM_UPGRADE_CONTROLLER_KUBE_CONFIG", hide_env = true, value_name = "FILE")]
    pub kubeconfig: Option<String>,
    /// The kubeconfig's context
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The API server's address, in place of the kubeconfig's
    #[arg(long, global = true, env = "SYSTEM_UPGRADE_CONTROLLER_MASTER_URL", hide_env = true, value_name = "URL")]
    pub master: Option<String>,
    /// The namespace of the Plans, their Secrets and Jobs, and the policies. The controller requires it [default for commands: where the controller runs]
    #[arg(short, long, global = true, env = "SYSTEM_UPGRADE_CONTROLLER_NAMESPACE", hide_env = true)]
    pub namespace: Option<String>,
}

/// Runs a command's requests to their end.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

impl Access {
    /// Connects, and finds the controller's namespace and name.
    pub async fn home(&self) -> anyhow::Result<Home> {
        Home::find(self.api().await?, self.checked_namespace()?).await
    }

    /// As [`Access::home`], unless a capture is given to read in place of the cluster.
    pub async fn home_or(&self, capture: Option<&Path>) -> anyhow::Result<Home> {
        match capture {
            Some(path) => Ok(Capture::read(path)?.into_home()),
            None => self.home().await,
        }
    }

    pub fn checked_namespace(&self) -> anyhow::Result<Option<&str>> {
        match given(&self.namespace) {
            Some(name) if !names::is_dns_label(name) => {
                bail!("{name:?} is not a namespace's name: use lower-case letters, digits and '-'")
            }
            namespace => Ok(namespace),
        }
    }

    pub async fn api(&self) -> anyhow::Result<Api> {
        let mut config = self.config().await?;
        if let Some(master) = given(&self.master) {
            config.cluster_url = url(master)?;
        }
        // kubectl sends nothing that is meant for this machine to the proxy of the environment.
        let from_environment = ["HTTPS_PROXY", "https_proxy"].iter().any(|name| std::env::var_os(name).is_some());
        if from_environment && config.cluster_url.host().is_some_and(is_loopback) {
            config.proxy_url = None;
        }
        Api::new(config).context("cannot set up a connection from the kubeconfig")
    }

    async fn config(&self) -> anyhow::Result<kube::Config> {
        let options = KubeConfigOptions { context: given(&self.context).map(str::to_owned), ..Default::default() };
        if let Some(path) = given(&self.kubeconfig).map(PathBuf::from) {
            let unusable = || format!("cannot use the kubeconfig {}", path.display());
            let file = Kubeconfig::read_from(&path).with_context(unusable)?;
            return kube::Config::from_custom_kubeconfig(file, &options).await.with_context(unusable);
        }
        if let Some(context) = &options.context {
            let config = kube::Config::from_kubeconfig(&options).await;
            return config.with_context(|| format!("cannot use the context {context:?}"));
        }
        match (kube::Config::infer().await, given(&self.master)) {
            (Ok(config), _) => Ok(config),
            (Err(_), Some(master)) => Ok(kube::Config::new(url(master)?)),
            (Err(error), None) => match Kubeconfig::read() {
                Err(cause) => bail!("found no cluster: {cause}; name a kubeconfig with --kubeconfig or KUBECONFIG"),
                Ok(_) => bail!("the kubeconfig cannot be used: {error}"),
            },
        }
    }
}

/// A variable that is set and empty counts as unset.
pub(super) fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn url(master: &str) -> anyhow::Result<http::Uri> {
    let whole = if master.contains("://") { master.to_owned() } else { format!("https://{master}") };
    whole.parse().with_context(|| format!("--master {master:?} is not a URL"))
}
