use usher_api::ClientError;

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot find a cluster: {0}")]
    NoCluster(String),
    #[error("may not read {resource}: {cause}")]
    Forbidden { resource: &'static str, cause: String },
    #[error("the server is scheduling workloads of its own, and recording would stop that")]
    Scheduling,
    #[error("the server records another scheduler, and holds its workloads")]
    Observing,
    #[error("refusing to control namespace {namespace}: {evidence}")]
    KueueManages { namespace: String, evidence: String },
    #[error(transparent)]
    Usher(#[from] ClientError),
    #[error(transparent)]
    Tls(#[from] usher_api::Error),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: std::net::SocketAddr, cause: std::io::Error },
    #[error(transparent)]
    System(#[from] std::io::Error),
}

impl Error {
    /// What the user can do about it.
    pub fn hint(&self) -> Option<String> {
        let hint = match self {
            Error::NoCluster(_) => "name a kubeconfig with --kubeconfig, or run it in a pod with a service account",
            Error::Forbidden { .. } => "check the credentials, and bind them to the ClusterRole in deploy/",
            Error::Scheduling | Error::Observing => "give this bridge a server with a log of its own",
            Error::KueueManages { .. } => {
                "let its Workloads end, and then leave it out of Kueue's managedJobsNamespaceSelector and webhooks"
            }
            Error::Usher(error) if error.problem().is_some_and(|problem| matches!(problem.status, 401 | 403)) => {
                "give the bridge an admin's token, with --token or USHER_TOKEN"
            }
            Error::Usher(error) => error.hint()?,
            Error::Tls(error) => return Some(error.hint().to_string()),
            Error::Listen { .. } => "choose another address with --listen",
            Error::System(_) => return None,
        };
        Some(hint.to_owned())
    }
}
