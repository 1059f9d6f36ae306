//! What every request to the API server shares: a time limit, and errors that are safe to log.

use std::time::Duration;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) fn status_of(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
}

/// Safe to log. A message about an invalid object may quote all of it, environment included, so only fields are named.
pub(crate) fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) if matches!(status.code, 401 | 403 | 404 | 410 | 429 | 503) => status.message.clone(),
        kube::Error::Api(status) => {
            let causes = status.details.iter().flat_map(|details| &details.causes);
            causes.fold(format!("{} {}", status.code, status.reason), |told, cause| format!("{told}, {}", cause.field))
        }
        kube::Error::SerdeError(_) => "the answer is not what Kubernetes would give".to_owned(),
        // It may quote what a credential plugin printed.
        kube::Error::Auth(_) => "cannot get credentials as the kubeconfig says; try it with kubectl".to_owned(),
        other => {
            let chain = std::iter::successors(Some(other as &dyn std::error::Error), |error| error.source());
            match chain.clone().any(|error| error.is::<kube::client::AuthError>()) {
                true => "cannot renew the credentials".to_owned(),
                false => chain.last().map(ToString::to_string).unwrap_or_default(),
            }
        }
    }
}
