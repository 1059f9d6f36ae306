//! Input that some other tool has to make manifests of first.

use crate::Result;
use crate::tree::Field;

const BUILD: &str = "render it first, as with kustomize build DIR | usher apply -f -";
const KUSTOMIZATION_FIELDS: &str = "resources bases components patches patchesStrategicMerge patchesJson6902 \
    namePrefix nameSuffix commonLabels commonAnnotations configMapGenerator secretGenerator helmCharts replacements";

/// Refuses a document that is an overlay, a patch or a chart. `is_implied` if it needs no type of its own.
pub(super) fn refuse(root: Field<'_>, api_version: &str, kind: &str, is_implied: bool) -> Result<()> {
    let is_untyped = kind.is_empty() && !is_implied;
    let has = |key| root.get(key).is_present();
    let has_overlay_field = || {
        KUSTOMIZATION_FIELDS
            .split_ascii_whitespace()
            .any(|key| root.get(key).is_list() || (has(key) && key != "resources"))
    };
    let is_overlay = (api_version.is_empty() || api_version.starts_with("kustomize.config.k8s.io/"))
        && (matches!(kind, "Kustomization" | "Component") || (is_untyped && has_overlay_field()));
    if is_overlay {
        Err(root.error("this is a kustomization, not a manifest").with_hint(BUILD))
    } else if (is_untyped && has("op") && has("path")) || has("$patch") {
        Err(root.error("this is a patch, not a whole object").with_hint(BUILD))
    } else if is_untyped && matches!(api_version, "v1" | "v2") && has("name") && has("version") {
        let hint = "render it first, as with helm template DIR | usher apply -f -";
        Err(root.error("this describes a Helm chart, and is not a manifest").with_hint(hint))
    } else {
        Ok(())
    }
}
