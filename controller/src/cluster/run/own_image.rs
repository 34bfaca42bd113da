//! Finds out which image the controller runs in.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;

use crate::cluster::{ApiError, Home, Kind};
use crate::job::{OWN_IMAGE_VARIABLE, OwnImage, Settings};

const RETRY_EVERY: Duration = Duration::from_secs(10);

pub struct OwnImageSource {
    /// What the variable names.
    image: Option<String>,
    /// The name of the controller's pod. None outside a cluster.
    pod: Option<String>,
}

pub(super) struct Found {
    pub image: Result<OwnImage, String>,
    /// The pod could not be read, so another try may give another answer.
    pub is_provisional: bool,
}

impl OwnImageSource {
    pub fn from_variables(lookup: impl Fn(&str) -> Option<String>, host_name: &str) -> Self {
        let set = |name| lookup(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        Self { image: set(OWN_IMAGE_VARIABLE), pod: set("KUBERNETES_SERVICE_HOST").map(|_| host_name.to_owned()) }
    }

    pub(super) async fn find(&self, home: &Home, settings: &Settings) -> Found {
        let of_pod = self.read_pod(home).await;
        let is_provisional = of_pod.is_err();
        let of_pod = of_pod.unwrap_or_else(|error| Err(format!("the controller cannot read its pod ({error})")));
        let image = match self.image.clone() {
            // A mirror of the image most likely needs the same credentials.
            Some(image) => Ok(OwnImage {
                image,
                pull_policy: settings.image_pull_policy.clone(),
                pull_secrets: of_pod.map(|own| own.pull_secrets).unwrap_or_default(),
            }),
            None => of_pod,
        };
        Found { image, is_provisional }
    }

    /// Tries until the pod's absence or content is known.
    pub(super) async fn find_later(&self, home: &Home, settings: &Settings) -> Found {
        loop {
            tokio::time::sleep(RETRY_EVERY).await;
            let found = self.find(home, settings).await;
            if !found.is_provisional {
                return found;
            }
        }
    }

    async fn read_pod(&self, home: &Home) -> Result<Result<OwnImage, String>, ApiError> {
        let Some(name) = &self.pod else { return Ok(Err("the controller runs outside a cluster".to_owned())) };
        let pod: Option<Pod> = home.api.get(&home.own(Kind::PODS), name).await?;
        Ok(match pod {
            Some(pod) => OwnImage::of_pod(&pod).ok_or_else(|| format!("no container of its pod {name} is named usher")),
            None => Err(format!("the controller finds no pod in {} by its host name, {name}", home.namespace)),
        })
    }
}
