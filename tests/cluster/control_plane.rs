//! A Kubernetes control plane with no kubelets, and with deploy/ applied to it.

use std::fs;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::api::{Api, path, plural, text};
use super::objects::{definition, node, object};
use super::process::{Process, command, free_port, until};

/// A control plane takes most of two cores and of a gigabyte.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// Fields are dropped in order, so clients stop before their servers.
pub(super) struct ControlPlane {
    _controllers: [Process; 2],
    pub(super) api_server: Process,
    _etcd: Process,
    pub(super) api: Api,
    dir: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl ControlPlane {
    /// `nodes` are names such as `r1-n2`, with their GPUs.
    pub(super) fn start(nodes: &[(&str, u32)]) -> ControlPlane {
        let plane = ControlPlane::empty(nodes);
        plane.deploy();
        plane.define(&[
            "Topology",
            "ResourceFlavor",
            "ClusterQueue",
            "LocalQueue",
            "WorkloadPriorityClass",
            "Workload",
        ]);
        plane
    }

    /// With nothing but its nodes.
    pub(super) fn empty(nodes: &[(&str, u32)]) -> ControlPlane {
        let turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let (dir, [client_port, peer_port, port]) = (TempDir::new().unwrap(), [(); 3].map(|()| free_port()));
        let api = make_credentials(dir.path(), port);
        let start = |program, arguments: &str| Process::start(dir.path(), program, program, arguments);
        let (clients, peers) = (format!("http://127.0.0.1:{client_port}"), format!("http://127.0.0.1:{peer_port}"));
        let etcd = format!(
            "--data-dir etcd --unsafe-no-fsync --listen-client-urls {clients} --advertise-client-urls {clients}
             --listen-peer-urls {peers} --initial-advertise-peer-urls {peers} --initial-cluster default={peers}"
        );
        // Nothing would lift the taint that this plugin puts on a new Node.
        let api_server = format!(
            "--disable-admission-plugins TaintNodesByCondition --etcd-servers {clients} --secure-port {port}
             --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none
             --tls-cert-file tls.crt --tls-private-key-file tls.key --token-auth-file tokens.csv
             --authorization-mode RBAC --service-account-issuer {} --service-cluster-ip-range 10.96.0.0/24
             --service-account-key-file accounts.pub --service-account-signing-key-file accounts.key",
            api.url
        );
        let (etcd, api_server) = (start("etcd", &etcd), start("kube-apiserver", &api_server));
        wait_until_ready(&api);
        // Made first, so that the scheduler has them all before it sees a pod.
        nodes.iter().for_each(|&(name, gpus)| drop(api.create(&node(name, gpus))));
        let common = "--kubeconfig admin --bind-address 127.0.0.1 --secure-port 0 --leader-elect=false";
        let wanted = "--kube-api-qps 2000 --kube-api-burst 4000 --controllers garbage-collector-controller,\
            job-controller,deployment-controller,replicaset-controller,statefulset-controller";
        let controllers =
            [start("kube-scheduler", common), start("kube-controller-manager", &format!("{common} {wanted}"))];
        ControlPlane { _controllers: controllers, api_server, _etcd: etcd, api, dir, _turn: turn }
    }

    pub(super) fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// `USHER_KUEUE_CRDS` may name a directory of Kueue's own CRDs, to be used in place of ones that take any fields.
    pub(super) fn define(&self, kinds: &[&str]) {
        for kind in kinds {
            let file = format!("kueue.x-k8s.io_{}.yaml", plural(kind));
            match std::env::var_os("USHER_KUEUE_CRDS").map(|dir| Path::new(&dir).join(file)).filter(|it| it.exists()) {
                Some(real) => drop(self.kubectl(&format!("create -f {}", real.display()))),
                None => drop(self.api.create(&definition(kind))),
            }
        }
        kinds.iter().for_each(|kind| drop(until("a CRD", || self.api.list(kind, "").ok())));
    }

    pub(super) fn add_namespace(&self, name: &str) {
        self.api.create(&object(&format!("Namespace/{name}"), json!({})));
        self.api.create(&object(&format!("ServiceAccount/{name}/default"), json!({})));
    }

    /// Writes a kubeconfig that is named after a service account of deploy/.
    pub(super) fn sign_in(&self, account: &str) {
        let route = format!("{}/token", path(&format!("ServiceAccount/usher-system/{account}")));
        let granted = self.api.call("POST", &route, &json!({"spec": {}})).unwrap();
        write_kubeconfig(self.dir(), account, &self.api.url, text(&granted["status"]["token"]));
    }

    pub(super) fn start_api_server_again(&mut self) {
        self.api_server.start_again();
        wait_until_ready(&self.api);
    }

    #[track_caller]
    pub(super) fn kubectl(&self, arguments: &str) -> String {
        let output = command(self.dir(), "kubectl", &format!("--kubeconfig admin {arguments}")).output().unwrap();
        assert!(output.status.success(), "kubectl {arguments}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// The API server checks the pod templates too, although nothing runs them.
    fn deploy(&self) {
        let mut arguments = "create --warnings-as-errors".to_owned();
        for file in ["namespace.yaml", "record.yaml", "control.yaml", "webhook.yaml"] {
            fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy").join(file), self.dir().join(file)).unwrap();
            arguments += &format!(" -f {file}");
        }
        self.kubectl(&arguments);
    }
}

fn wait_until_ready(api: &Api) {
    until("the API server", || api.call("GET", "/readyz", &Value::Null).ok());
}

/// The API server and the webhook serve with the same certificate.
fn make_credentials(dir: &Path, port: u16) -> Api {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let [key, accounts] = [(); 2].map(|()| KeyPair::generate().unwrap());
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    let token: String = std::iter::repeat_with(fastrand::alphanumeric).take(32).collect();
    let files = [
        ("ca.crt", authority.pem()),
        ("tls.crt", certificate.pem()),
        ("tls.key", key.serialize_pem()),
        ("accounts.key", accounts.serialize_pem()),
        ("accounts.pub", accounts.public_key_pem()),
        ("tokens.csv", format!("{token},admin,1,system:masters\n")),
    ];
    files.into_iter().for_each(|(name, text)| fs::write(dir.join(name), text).unwrap());
    let api = Api::new(port, authority.der(), &token);
    write_kubeconfig(dir, "admin", &api.url, &token);
    api
}

fn write_kubeconfig(dir: &Path, name: &str, url: &str, token: &str) {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": dir.join("ca.crt")}}],
        "users": [{"name": name, "user": {"token": token}}],
    });
    fs::write(dir.join(name), config.to_string()).unwrap();
}
