//! What a user sees of a Plan, and the usual waits on it.

use http::Method;
use serde_json::{Value, json};

use crate::api::{items, path, strings, text};
use crate::{Cluster, NAMESPACE, Runs, eventually, has_words, never, secs, until};

/// A Plan's `status` at one moment.
#[derive(Debug)]
pub struct PlanStatus(pub Value);

impl PlanStatus {
    pub fn version(&self) -> &str {
        text(&self.0["latestVersion"])
    }

    pub fn hash(&self) -> &str {
        text(&self.0["latestHash"])
    }

    pub fn applying(&self) -> Vec<String> {
        strings(&self.0["applying"])
    }

    /// The condition of this type, or `Null`.
    pub fn condition(&self, name: &str) -> &Value {
        let conditions = items(&self.0["conditions"]);
        conditions.iter().find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
    }

    pub fn is(&self, condition: &str) -> bool {
        self.condition(condition)["status"] == "True"
    }
}

impl Cluster {
    #[track_caller]
    pub fn status(&self, plan: &str) -> PlanStatus {
        PlanStatus(self.get("Plan", plan)["status"].take())
    }

    /// The Message column of `kubectl get plans`, from the table that the server makes for it.
    #[track_caller]
    pub fn message(&self, plan: &str) -> String {
        let accept = [("accept", "application/json;as=Table;v=v1;g=meta.k8s.io")];
        let table = self.block_on(self.api.text(Method::GET, &path("Plan", plan), &accept, vec![]));
        let table: Value = serde_json::from_str(&table.expect("the Plan exists")).expect("a table");
        let column = items(&table["columnDefinitions"]).iter().position(|it| it["name"] == "Message");
        text(&table["rows"][0]["cells"][column.expect("a Message column")]).to_owned()
    }

    /// Waits until the Plan's message has all of `parts`, and gives it.
    #[track_caller]
    pub fn wait_message(&self, plan: &str, parts: &[&str]) -> String {
        until(&format!("the message of {plan} has {parts:?}"), || {
            Some(self.message(plan)).filter(|message| parts.iter().all(|part| has_words(message, part)))
        })
    }

    /// Waits until the node's mark shows a failure. The commands go by that, and the status may be ahead of it.
    #[track_caller]
    pub fn wait_marked_failed(&self, plan: &str, node: &str) {
        eventually(&format!("{node} is marked as failed in {plan}"), || {
            self.get("Node", node)["metadata"]["annotations"]
                .as_object()
                .into_iter()
                .flatten()
                .any(|(key, mark)| key.ends_with(&format!("/{plan}")) && text(mark).contains("\"failed\""))
        });
    }

    /// Waits until the Plan is complete at `version`, spelt as in its status.
    #[track_caller]
    pub fn wait_complete(&self, plan: &str, version: &str) {
        eventually(&format!("{plan} is complete at {version}"), || {
            let status = self.status(plan);
            status.version() == version && status.is("Complete")
        });
    }

    /// Waits until at least `count` `upgrade` containers of the Plan have started, and gives them.
    #[track_caller]
    pub fn wait_upgrades(&self, plan: &str, count: usize) -> Runs {
        until(&format!("{plan} has started {count} upgrades"), || {
            Some(self.upgrades().plan(plan)).filter(|runs| runs.len() >= count)
        })
    }

    /// Fails unless the Plan's count of upgrades is `count`, and stays so for a few seconds.
    #[track_caller]
    pub fn assert_stays_at(&self, plan: &str, count: usize) {
        never(&format!("{plan} has started other than {count} upgrades"), secs(3), || {
            self.upgrades().plan(plan).len() != count
        });
    }

    /// Waits until the API server would refuse a new version. It takes a while to load an admission policy.
    #[track_caller]
    pub fn wait_locked(&self, plan: &str) {
        let (path, edit) = (path("Plan", plan) + "?dryRun=All", json!({"spec": {"version": "another"}}));
        eventually(&format!("{plan} is locked"), || self.block_on(self.api.patch(&path, &edit)).is_err());
    }

    #[track_caller]
    pub fn set_version(&self, plan: &str, version: &str) {
        self.patch("Plan", plan, json!({"spec": {"version": version}}));
    }

    /// The Plan's Jobs.
    #[track_caller]
    pub fn jobs(&self, plan: &str) -> Vec<Value> {
        let mut jobs = self.list("Job", NAMESPACE);
        jobs.retain(|job| job["spec"]["template"]["metadata"]["labels"]["upgrade.cattle.io/plan"] == plan);
        jobs
    }

    /// The Events about the Plan, each as `Reason: message`.
    #[track_caller]
    pub fn events(&self, plan: &str) -> Vec<String> {
        let events = self.list("Event", NAMESPACE);
        let about =
            |event: &&Value| event["involvedObject"]["kind"] == "Plan" && event["involvedObject"]["name"] == plan;
        let line = |event: &Value| format!("{}: {}", text(&event["reason"]), text(&event["message"]));
        events.iter().filter(about).map(line).collect()
    }

    /// Waits for a pod of the Plan that is held short of `upgrade`, and gives its name.
    #[track_caller]
    pub fn wait_held_pod(&self, plan: &str) -> String {
        let is_held = |pod: &Value| {
            let mut statuses = items(&pod["status"]["initContainerStatuses"]).iter();
            pod["metadata"]["labels"]["upgrade.cattle.io/plan"] == plan
                && pod["metadata"]["deletionTimestamp"].is_null()
                && statuses.any(|status| status["name"] == "wait" && status["state"].get("running").is_some())
        };
        let pod = until("a pod is held", || self.list("Pod", NAMESPACE).into_iter().find(is_held));
        text(&pod["metadata"]["name"]).to_owned()
    }
}
