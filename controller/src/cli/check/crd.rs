//! Finds a Plan CRD in Git that is not usher's. The two would overwrite each other at each sync.

use serde_json::Value;

use crate::cluster::{Home, Kind};
use crate::input::Problem;

const NAME: &str = "plans.upgrade.cattle.io";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The field managers of the tools that apply their copy again and again.
const TOOLS: [(&str, &str); 4] = [
    ("kustomize-controller", "Flux"),
    ("helm-controller", "Flux"),
    ("argocd-controller", "Argo CD"),
    ("fleetagent", "Fleet"),
];

/// None also if the user may not read the CRD.
pub(super) async fn rival(home: &Home) -> Option<Problem> {
    let crd: Value = home.api.get(&Kind::CRDS.everywhere(), NAME).await.ok()??;
    let applied =
        crd["metadata"]["annotations"][LAST_APPLIED].as_str().and_then(|json| serde_json::from_str(json).ok());
    let has_another_copy = |entry: &&Value| match (&applied, entry["fieldsV1"].get("f:spec")) {
        (Some(applied), _) if entry["operation"] == "Update" => !is_ushers(applied),
        // Once usher has put its own schema back, the tool manages only the rest of the spec.
        (_, Some(spec)) => spec.get("f:versions").is_none() || !is_ushers(&crd),
        (_, None) => false,
    };
    let mut entries = crd["metadata"]["managedFields"].as_array()?.iter().filter(has_another_copy);
    let (_, tool) = entries.find_map(|entry| TOOLS.iter().find(|(manager, _)| entry["manager"] == *manager))?;
    let message = format!(
        "{tool} applies another CRD {NAME} than usher's, and the two overwrite each other at each sync: put \
         deploy/crd.yaml in its place in Git. Do not just remove it, since pruning a CRD deletes every Plan"
    );
    Some(Problem::about("cluster", message).into_warning())
}

fn is_ushers(crd: &Value) -> bool {
    crd.pointer("/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/usher").is_some()
}
