//! The signature that a command writes with its request, so that the history can say who made it.

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::cluster::{Home, Kind};
use crate::facts::Timestamp;
use crate::history::Signature;

const SELF_REVIEWS: Kind = Kind::new("authentication.k8s.io/v1", "selfsubjectreviews");

static USER: OnceCell<Option<String>> = OnceCell::const_new();

/// None where the API server does not say who is asking, as before Kubernetes 1.28.
pub async fn signature(home: &Home, fields: &[(&str, Option<&str>)]) -> Option<String> {
    let ask = async || {
        let review: Value = home.api.create(&SELF_REVIEWS.everywhere(), &json!({})).await.ok()?;
        review["status"]["userInfo"]["username"].as_str().map(str::to_owned)
    };
    Some(Signature::write(fields, Timestamp::now(), USER.get_or_init(ask).await.as_ref()?))
}
