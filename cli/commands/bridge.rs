use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use tracing_subscriber::filter::{EnvFilter, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use usher_api::Tls;
use usher_bridge::{CertificateOptions, ControlOptions, ManagedCertificate, Options, WebhookOptions};
use usher_engine::model::Key;
use usher_manifests::{JobKind, Names, Reader, parse_key};

use super::serve::LogFormat;
use crate::error::{Error, Result};
use crate::input::manifest_files;
use crate::source::Connection;

#[derive(Args)]
pub(crate) struct Bridge {
    #[command(subcommand)]
    mode: Mode,
    /// Of the lines on standard error, which RUST_LOG filters
    #[arg(long, value_enum, default_value_t, global = true)]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Mode {
    /// Copy a cluster that Kueue runs into the log. It only reads the cluster
    Record(Sides),
    /// Start and stop the cluster's jobs and Pods as usher decides
    Control {
        /// Control these namespaces, instead of those labelled usher/control=true
        #[arg(short, long = "namespace", value_name = "NAME", value_delimiter = ',', value_parser = namespace)]
        namespaces: Vec<String>,
        /// The ConfigMap with the actions of Volcano's scheduler
        #[arg(long, value_name = "NS/NAME", value_parser = parse_key)]
        #[arg(default_value = "volcano-system/volcano-scheduler-configmap")]
        volcano_config: Key,
        #[command(flatten)]
        kinds: Kinds,
        #[command(flatten)]
        sides: Sides,
    },
    /// Serve the mutating webhook that makes jobs start suspended and Pods gated
    Webhook {
        /// Port 0 takes a free one
        #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9443")]
        listen: SocketAddr,
        #[command(flatten)]
        kinds: Kinds,
        #[command(flatten)]
        certificate: Certificate,
    },
}

#[derive(Args)]
struct Kinds {
    /// A file or a directory of JobKinds, which declare more kinds of job
    #[arg(long, value_name = "PATH")]
    job_kinds: Vec<PathBuf>,
}

#[derive(Args)]
struct Certificate {
    /// The PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key", required_unless_present = "tls_secret")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Issue and renew a certificate instead, and keep it in this Secret
    #[arg(long, value_name = "NS/NAME", value_parser = parse_key, conflicts_with_all = ["tls_cert", "tls_key"])]
    tls_secret: Option<Key>,
    /// The MutatingWebhookConfiguration whose caBundle gets that certificate
    #[arg(long, value_name = "NAME", default_value = "usher", conflicts_with = "tls_cert")]
    configuration: String,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(Args)]
struct Cluster {
    /// [default: KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// A context of the kubeconfig, instead of its current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

#[derive(Args)]
struct Sides {
    #[command(flatten)]
    cluster: Cluster,
    /// The ConfigMap with Kueue's Configuration
    #[arg(long, value_name = "NS/NAME", value_parser = parse_key, default_value = "kueue-system/kueue-manager-config")]
    kueue_config: Key,
    #[command(flatten)]
    connection: Connection,
}

impl Bridge {
    pub(crate) fn run(self) -> Result {
        trace(self.log_format);
        let ended = match self.mode {
            Mode::Record(sides) => usher_bridge::record(sides.connection.client()?, &sides.options()),
            Mode::Control { namespaces, volcano_config, kinds, sides } => {
                let control = ControlOptions { namespaces, volcano_config, job_kinds: kinds.read()? };
                usher_bridge::control(sides.connection.client()?, &sides.options(), &control)
            }
            Mode::Webhook { listen, kinds, certificate } => {
                let (kubeconfig, context) =
                    (certificate.cluster.kubeconfig.clone(), certificate.cluster.context.clone());
                let options = WebhookOptions { address: listen, job_kinds: kinds.read()?, kubeconfig, context };
                certificate.with(|tls| usher_bridge::webhook(options, tls))
            }
        };
        ended.map_err(|error| Error::Failed { message: error.to_string(), hint: error.hint() })
    }
}

impl Kinds {
    fn read(&self) -> Result<&'static [JobKind]> {
        let mut names = Names::new(0);
        let mut reader = Reader::new(&mut names);
        manifest_files(&self.job_kinds)?.iter().try_for_each(|file| reader.read(&file.name, &*file.bytes))?;
        Ok(reader.finish_kinds()?.leak())
    }
}

impl Certificate {
    fn with(self, serve: impl FnOnce(&Tls) -> Result<(), usher_bridge::Error>) -> Result<(), usher_bridge::Error> {
        let Certificate { tls_cert, tls_key, tls_secret, configuration, cluster: Cluster { kubeconfig, context } } =
            self;
        let Some(secret) = tls_secret else {
            let (certificate, key) = tls_cert.zip(tls_key).expect("clap requires both");
            return serve(&Tls { certificate, key });
        };
        let managed = ManagedCertificate::obtain(&CertificateOptions { kubeconfig, context, secret, configuration })?;
        managed.map_or(Ok(()), |managed| serve(&managed.tls))
    }
}

impl Sides {
    fn options(&self) -> Options {
        Options {
            kubeconfig: self.cluster.kubeconfig.clone(),
            context: self.cluster.context.clone(),
            kueue_config: self.kueue_config.clone(),
        }
    }
}

/// Only usher's own lines, whatever RUST_LOG says: the HTTP and Kubernetes libraries trace whole objects and headers.
fn trace(format: LogFormat) {
    let levels = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    let own = tracing_subscriber::registry().with(levels).with(filter_fn(|line| line.target().starts_with("usher")));
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    match format {
        LogFormat::Text => own.with(lines.with_ansi(std::io::stderr().is_terminal())).init(),
        LogFormat::Json => own.with(lines.json()).init(),
    }
}

fn namespace(text: &str) -> Result<String, String> {
    let parsed = parse_key(&format!("{text}/name")).ok().filter(|key| key.namespace == text);
    parsed.map(|_| text.to_owned()).ok_or_else(|| "expected the name of a namespace, such as team-a".to_owned())
}
