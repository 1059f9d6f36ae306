//! TLS, passwords and the schema.

use std::net::TcpListener;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use usher_migrations::POSTGRES_SCHEMA;
use usher_store::{Error, Postgres};

use super::database::{Database, PASSWORD, free_port, url};
use crate::binary::{Site, assert_says, eventually};

#[test]
#[ignore = "needs PostgreSQL"]
fn each_sslmode_checks_what_libpq_does() {
    let database = Database::start();
    let connect = |host: &str, query: &str| {
        let url = format!("{}?{query}", database.url().replace("127.0.0.1", host));
        Postgres::to_write(&url).map(drop).map_err(|error| error.to_string())
    };
    assert_says(&connect("127.0.0.1", "sslmode=require").unwrap_err(), &["TLS"]);

    let [(authority, root), (_, other_root)] = ["root", "other"].map(|name| authority(&database, name));
    let (certificate, key) = issue(&database, &authority, "127.0.0.1");
    for (name, value) in
        [("ssl_cert_file", &*certificate), ("ssl_key_file", &key), ("ssl_ca_file", &root), ("ssl", "on")]
    {
        database.set(name, value);
    }
    let reload_rules = |rule: &str, refused: &str| {
        database.write("data/pg_hba.conf", &format!("hostssl all all 127.0.0.1/32 {rule}\n"));
        database.reload();
        eventually("the new rules hold", || connect("127.0.0.1", refused).err());
    };
    reload_rules("scram-sha-256", "sslmode=disable");
    for (host, query, refusal) in [
        ("127.0.0.1", "sslmode=prefer".to_owned(), None),
        ("localhost", "sslmode=require".to_owned(), None),
        ("127.0.0.1", "channel_binding=require&ssl_max_protocol_version=TLSv1.2".to_owned(), None),
        ("127.0.0.1", format!("sslmode=require&sslrootcert={other_root}"), Some("certificate")),
        ("localhost", format!("sslmode=verify-ca&sslrootcert={root}"), None),
        ("127.0.0.1", format!("sslmode=verify-full&sslrootcert={root}"), None),
        ("localhost", format!("sslmode=verify-full&sslrootcert={root}"), Some("not valid for name")),
        ("127.0.0.1", "sslmode=verify-full".to_owned(), Some("certificate")),
    ] {
        match refusal {
            Some(cause) => assert_says(&connect(host, &query).expect_err(&query), &[cause]),
            None => connect(host, &query).expect(&query),
        }
    }

    reload_rules("cert", "sslmode=require");
    let (certificate, key) = issue(&database, &authority, "usher");
    connect("127.0.0.1", &format!("sslmode=require&sslcert={certificate}&sslkey={key}")).unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_variables_of_libpq_are_honoured() {
    let (database, site) = (Database::start(), Site::with_history());
    let restore = |variable: &str, value: &str| {
        let output = site.command(&format!("restore data --store {}", database.url())).env(variable, value).output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    };
    assert_says(&restore("PGSSLMODE", "verify-full"), &["does not support TLS"]);
    assert_says(&restore("PGCHANNELBINDING", "require"), &["channel binding"]);
    assert_says(&restore("PGREQUIREAUTH", "scram-sha-256"), &["PGREQUIREAUTH"]);
    database.sql("CREATE SCHEMA other");
    assert_eq!(restore("PGOPTIONS", "-c search_path=other"), "");
    assert_eq!(database.sql("SELECT schemaname FROM pg_tables WHERE tablename = 'usher_log'"), "other");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_host_that_is_frozen_or_a_standby_is_passed_over() {
    let (primary, site) = (Database::start(), Site::with_history());
    let standby = primary.standby();
    standby.sql("SELECT pg_wal_replay_pause()");
    standby.await_answer("SELECT pg_get_wal_replay_pause_state()", "paused");
    let frozen = TcpListener::bind("127.0.0.1:0").unwrap();
    let store = url(&[&standby, &primary]).replace('@', &format!("@{},", frozen.local_addr().unwrap()));
    site.ok(&format!("restore data --store {store}"));
    assert_says(&site.ok(&format!("backup copy --store {store}")), &[&site.verified_head("data")]);
    assert_says(&site.refusal(&format!("verify --store {}", standby.url())), &["no log"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_output_shows_the_password() {
    let (database, site) = (Database::start(), Site::new());
    let url = database.url();
    for (store, cause) in [
        (url.clone(), "no log"),
        (url.replace(PASSWORD, &format!("{PASSWORD}x")), "password authentication failed"),
        (url.replace(&database.port.to_string(), &free_port().to_string()), "refused"),
        (format!("{url}x"), "does not exist"),
        (format!("{url}?colour=red"), "colour"),
    ] {
        let refusal = site.refusal(&format!("verify --store {store}"));
        assert!(refusal.contains(cause) && !refusal.contains(PASSWORD), "{refusal}");
    }
    let server = site.serve(&format!("--store {url}"));
    drop(database);
    let unready =
        eventually("the server is not ready", || Some(server.get("/readyz")).filter(|answer| answer.0 == 503));
    assert!(!unready.1.contains(PASSWORD) && !site.traces().contains(PASSWORD));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn migrations_run_once_when_many_start_together_and_a_newer_schema_is_refused() {
    let database = Database::start();
    let url = database.url();
    std::thread::scope(|scope| (0..12).for_each(|_| drop(scope.spawn(|| Postgres::to_write(&url).unwrap()))));
    assert_eq!(database.sql("SELECT version FROM usher_schema"), POSTGRES_SCHEMA.len().to_string());

    database.sql("UPDATE usher_schema SET version = version + 1");
    assert!(matches!(Postgres::to_write(&url), Err(Error::NewerSchema { .. })));
    assert!(matches!(Postgres::to_read(&url).unwrap().history(), Err(Error::NewerSchema { .. })));
}

/// Also gives the path of its certificate.
fn authority(database: &Database, name: &str) -> (Issuer<'static, KeyPair>, String) {
    let (mut parameters, key) = (named(name), KeyPair::generate().unwrap());
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let path = database.write(&format!("{name}.crt"), &parameters.self_signed(&key).unwrap().pem());
    (Issuer::new(parameters, key), path)
}

/// The paths of a certificate and its key.
fn issue(database: &Database, authority: &Issuer<KeyPair>, name: &str) -> (String, String) {
    let key = KeyPair::generate().unwrap();
    let certificate = named(name).signed_by(&key, authority).unwrap().pem();
    (database.write(&format!("{name}.crt"), &certificate), database.write(&format!("{name}.key"), &key.serialize_pem()))
}

fn named(name: &str) -> CertificateParams {
    let mut parameters = CertificateParams::new([name.to_owned()]).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters
}
