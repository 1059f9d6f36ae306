//! Where a database is and how to connect to it. Each of libpq's parameters is honoured, or refused by name.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, LoadBalanceHosts, SslMode, SslNegotiation, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::parameters::{Environment, Parameter, Parameters};
use super::password_file;
use super::tls::Tls;
use crate::{Error, Result};

/// So that a host that is down costs little before the next is tried.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const DEFAULT_PORT: u16 = 5432;

/// Parameters of features that usher lacks, with the values that do not ask for them.
const WITHOUT_EFFECT: &[(&str, &[(&str, ())])] = &[
    ("client_encoding", &[("UTF8", ()), ("utf8", ()), ("UTF-8", ()), ("utf-8", ()), ("auto", ())]),
    ("gssdelegation", &[("0", ())]),
    ("gssencmode", &[("disable", ()), ("prefer", ())]),
    ("max_protocol_version", &[("3.0", ()), ("3.2", ()), ("latest", ())]),
    ("min_protocol_version", &[("3.0", ())]),
    ("sslcompression", &[("0", ())]),
];

/// Variables that libpq sends as settings of the session.
const SESSION_DEFAULTS: [(&str, &str); 3] = [("PGDATESTYLE", "datestyle"), ("PGGEQO", "geqo"), ("PGTZ", "timezone")];

pub(super) struct Address {
    /// In the order in which to try them.
    pub hosts: Vec<Config>,
    pub tls: MakeRustlsConnect,
    /// The hosts and the database.
    pub name: String,
}

impl Address {
    pub(super) fn parse(url: &str, environment: Environment) -> Result<Address> {
        let mut given = Parameters::read(url, environment)?;
        let tls = Tls::take(&mut given)?;
        let mut shared = session(&mut given, environment)?;
        shared.ssl_mode(tls.mode()).ssl_negotiation(tls.negotiation());
        take_timeouts(&mut given, &mut shared)?;
        let (places, passwords) = (places(&mut given)?, given.take("passfile"));
        let home_passwords = given.file_in_home(".pgpass");
        given.refuse_the_rest()?;

        let user = shared.get_user().map(str::to_owned).or_else(|| environment("USER")).unwrap_or_default();
        let database = shared.get_dbname().unwrap_or(&user);
        let (mut hosts, mut names) = (Vec::new(), Vec::new());
        for Place { host, address, port } in places {
            let mut config = shared.clone();
            config.host(&host).port(port);
            if let Some(address) = address {
                config.hostaddr(address);
            } else if host.starts_with('/') {
                config.ssl_mode(SslMode::Disable).ssl_negotiation(SslNegotiation::Postgres);
            }
            let wanted = [&host, &port.to_string(), database, &user];
            let password = match (config.get_password(), &passwords, &home_passwords) {
                (None, Some(file), _) => password_file::look_up(file, wanted)?,
                // Nobody asked for this one, so it stops nothing.
                (None, None, Some(file)) => password_file::look_up(file, wanted).ok().flatten(),
                _ => None,
            };
            password.into_iter().for_each(|password| _ = config.password(password));
            names.push(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") });
            hosts.push(config);
        }
        if shared.get_load_balance_hosts() == LoadBalanceHosts::Random {
            // Once, because connections to different standbys would see different heads.
            hosts.sort_by_cached_key(|_| RandomState::new().hash_one(()));
        }
        let name = format!("postgres://{}/{}", names.join(","), shared.get_dbname().unwrap_or_default());
        Ok(Address { name, tls: tls.connector()?, hosts })
    }

    /// A standby may lag, and a server would take that for lost records.
    pub(super) fn of_primary(mut self) -> Result<Address> {
        if self.hosts[0].get_target_session_attrs() == TargetSessionAttrs::ReadOnly {
            return Err(Error::connection_string("target_session_attrs or PGTARGETSESSIONATTRS is read-only"));
        }
        self.hosts.iter_mut().for_each(|host| _ = host.target_session_attrs(TargetSessionAttrs::ReadWrite));
        Ok(self)
    }

    /// A backup from a standby would silently lack the latest records, so reading one has to be asked for.
    pub(super) fn for_reading(self) -> Result<Address> {
        let is_open = self.hosts[0].get_target_session_attrs() == TargetSessionAttrs::Any;
        if is_open && self.hosts.len() > 1 { self.of_primary() } else { Ok(self) }
    }
}

struct Place {
    host: String,
    address: Option<std::net::IpAddr>,
    port: u16,
}

fn places(given: &mut Parameters) -> Result<Vec<Place>> {
    let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|name| given.take(name));
    let length = |list: &Option<Parameter>| list.as_ref().map_or(0, |list| list.value.split(',').count());
    let count = length(&hosts).max(length(&addresses)).max(1);
    let ports = ports.map(|ports| match ports.value.contains(',') {
        true => ports,
        false => Parameter { value: vec![ports.value; count].join(","), ..ports },
    });
    let item = |list: &Option<Parameter>, index: usize| match list {
        Some(given) if length(list) != count => {
            Err(given.refuse(format!("it needs an entry for each of {count} hosts")))
        }
        Some(given) => {
            let value = given.value.split(',').nth(index).filter(|value| !value.is_empty());
            Ok(value.map(|value| Parameter { value: value.to_owned(), source: given.source.clone() }))
        }
        None => Ok(None),
    };
    let place = |index| {
        let address = item(&addresses, index)?;
        let host = item(&hosts, index)?.or(address.clone()).ok_or_else(|| Error::connection_string("it names no host"));
        let port = parsed(item(&ports, index)?)?.unwrap_or(DEFAULT_PORT);
        Ok(Place { host: host?.value, address: parsed(address)?, port })
    };
    (0..count).map(place).collect()
}

fn session(given: &mut Parameters, environment: Environment) -> Result<Config> {
    let mut config = Config::new();
    let mut text = |name| given.take(name).map(|given| given.value);
    text("user").map(|user| config.user(user));
    text("password").map(|password| config.password(password));
    text("dbname").map(|database| config.dbname(database));
    config.application_name(text("application_name").or(text("fallback_application_name")).unwrap_or("usher".into()));
    let setting = |(variable, name)| {
        let value =
            environment(variable).filter(|value| !value.is_empty() && !value.eq_ignore_ascii_case("default"))?;
        Some(format!("-c {name}={}", value.replace('\\', "\\\\").replace(' ', "\\ ")))
    };
    let options: Vec<String> =
        text("options").into_iter().chain(SESSION_DEFAULTS.into_iter().filter_map(setting)).collect();
    if !options.is_empty() {
        config.options(options.join(" "));
    }

    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    config.channel_binding(given.choose("channel_binding", &bindings)?.unwrap_or(ChannelBinding::Prefer));
    let targets = [
        ("any", TargetSessionAttrs::Any),
        ("read-write", TargetSessionAttrs::ReadWrite),
        ("primary", TargetSessionAttrs::ReadWrite),
        ("read-only", TargetSessionAttrs::ReadOnly),
    ];
    config.target_session_attrs(given.choose("target_session_attrs", &targets)?.unwrap_or(TargetSessionAttrs::Any));
    let orders = [("disable", LoadBalanceHosts::Disable), ("random", LoadBalanceHosts::Random)];
    config.load_balance_hosts(given.choose("load_balance_hosts", &orders)?.unwrap_or(LoadBalanceHosts::Disable));
    WITHOUT_EFFECT.iter().try_for_each(|(name, values)| given.choose(name, values).map(drop))?;
    Ok(config)
}

/// Zero or less asks for the system's default, or for no limit.
fn take_timeouts(given: &mut Parameters, config: &mut Config) -> Result<()> {
    let mut number = |name| parsed::<i32>(given.take(name));
    let positive = |number: Option<i32>| number.filter(|&number| number > 0).map(i32::unsigned_abs);
    let seconds = |number| positive(number).map(|seconds| Duration::from_secs(seconds.into()));
    let connect = number("connect_timeout")?.map_or(Some(CONNECT_TIMEOUT), |given| seconds(Some(given)));
    connect.map(|limit| config.connect_timeout(limit));
    positive(number("tcp_user_timeout")?).map(|limit| config.tcp_user_timeout(Duration::from_millis(limit.into())));
    config.keepalives(number("keepalives")? != Some(0));
    seconds(number("keepalives_idle")?).map(|idle| config.keepalives_idle(idle));
    seconds(number("keepalives_interval")?).map(|interval| config.keepalives_interval(interval));
    positive(number("keepalives_count")?).map(|count| config.keepalives_retries(count));
    Ok(())
}

fn parsed<T: std::str::FromStr>(given: Option<Parameter>) -> Result<Option<T>> {
    given.map(|given| given.value.trim().parse().map_err(|_| given.refuse("its value is malformed"))).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Address> {
        let variable =
            |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into());
        Address::parse(url, &variable)
    }

    #[test]
    fn the_environment_fills_in_what_the_url_leaves_out() {
        let variables = [
            ("PGHOST", "a,b"),
            ("PGPORT", "1"),
            ("PGDATABASE", "db"),
            ("PGUSER", "me"),
            ("PGPASSWORD", "secret"),
            ("PGSSLMODE", "verify-full"),
            ("PGCHANNELBINDING", "require"),
            ("PGOPTIONS", "-c search_path=x"),
            ("PGDATESTYLE", "ISO, MDY"),
            ("PGCONNECT_TIMEOUT", "0"),
            ("PGAPPNAME", ""),
            ("PGGSSENCMODE", "disable"),
        ];
        let address = parse("postgres://", &variables).unwrap();
        let host = &address.hosts[1];
        assert_eq!((&*address.name, host.get_user()), ("postgres://a:1,b:1/db", Some("me")));
        assert_eq!((host.get_ssl_mode(), host.get_channel_binding()), (SslMode::Require, ChannelBinding::Require));
        assert_eq!(host.get_options(), Some("-c search_path=x -c datestyle=ISO,\\ MDY"));
        assert_eq!((host.get_connect_timeout(), host.get_application_name()), (None, Some("usher")));

        let address = parse("postgres://you:other@c:2/?sslmode=disable&port=3", &variables).unwrap();
        let host = &address.hosts[0];
        assert_eq!((&*address.name, host.get_password()), ("postgres://c:3/db", Some(&b"other"[..])));
        assert_eq!(host.get_ssl_mode(), SslMode::Disable);
        for (url, variables) in [("postgres://a?ssl=true", &[][..]), ("postgres://a", &[("PGREQUIRESSL", "1")])] {
            assert_eq!(parse(url, variables).unwrap().hosts[0].get_ssl_mode(), SslMode::Require);
        }
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_its_name() {
        for (variable, name, value) in [
            ("PGCHANNELBINDING", "channel_binding", "yes"),
            ("PGCLIENTENCODING", "client_encoding", "LATIN1"),
            ("PGGSSENCMODE", "gssencmode", "require"),
            ("PGHOSTADDR", "hostaddr", "127.0.0.1,127.0.0.x"),
            ("PGMINPROTOCOLVERSION", "min_protocol_version", "3.2"),
            ("PGPASSFILE", "passfile", "/absent"),
            ("PGPORT", "port", "1,2,3"),
            ("PGREQUIREAUTH", "require_auth", "scram-sha-256"),
            ("PGREQUIREPEER", "requirepeer", "postgres"),
            ("PGSERVICE", "service", "usher"),
            ("PGSSLCERTMODE", "sslcertmode", "require"),
            ("PGSSLCRL", "sslcrl", "/revoked.pem"),
            ("PGSSLMAXPROTOCOLVERSION", "ssl_max_protocol_version", "TLSv1.1"),
            ("PGSSLMODE", "sslmode", "allow"),
            ("PGSSLROOTCERT", "sslrootcert", "/absent.pem"),
            ("PGTARGETSESSIONATTRS", "target_session_attrs", "read-only"),
        ] {
            let host = if name == "hostaddr" { "" } else { "a" };
            let refusal = |url: &str, variables| parse(url, variables).and_then(Address::of_primary).err().expect(name);
            let variables = [(variable, value)];
            assert!(refusal(&format!("postgres://{host}"), &variables).to_string().contains(variable), "{variable}");
            assert!(refusal(&format!("postgres://{host}?{name}={value}"), &[]).to_string().contains(name), "{name}");
        }
    }

    #[cfg(unix)]
    #[test]
    fn each_host_has_its_own_line_of_the_password_file() {
        use std::os::unix::fs::PermissionsExt;
        let home = tempfile::TempDir::new().unwrap();
        let file = home.path().join(".pgpass");
        std::fs::write(&file, "#a:*:*:*:no\na:1:db:you:no\na:*:db:me:one\\:two\n\\:\\:1:5432:*:*:three\n").unwrap();
        let passwords = |mode| {
            std::fs::set_permissions(&file, std::fs::Permissions::from_mode(mode)).unwrap();
            let address = parse("postgres://me@a:1,[::1],c/db", &[("HOME", home.path().to_str().unwrap())]).unwrap();
            address.hosts.iter().map(|host| host.get_password().map(<[u8]>::to_vec)).collect::<Vec<_>>()
        };
        assert_eq!(passwords(0o600), [Some(b"one:two".to_vec()), Some(b"three".to_vec()), None]);
        assert_eq!(passwords(0o644), [None, None, None]);
    }

    #[test]
    fn a_name_has_the_hosts_and_the_database_only() {
        let url = " postgresql://me:s%40cret@a:1,[::1]/db?sslmode=verify-full&options=-c%20search_path%3Dx\n";
        let address = parse(url, &[]).unwrap();
        assert_eq!(address.name, "postgres://a:1,[::1]:5432/db");
        assert_eq!(address.hosts[1].get_password(), Some(&b"s@cret"[..]));
        assert_eq!(address.hosts[1].get_options(), Some("-c search_path=x"));
    }

    #[test]
    fn a_refusal_gives_the_cause_and_no_part_of_the_password() {
        for (url, cause) in [
            ("host=a password=xyzzy", "postgres://"),
            ("postgres://me:xyzzy@xyzzy@a/db", "%40"),
            ("postgres://me:xyzzy/xyzzy@a/db", "%2F"),
            ("postgres://a?password=xyzzy@xyzzy", "%40"),
            ("postgres://a/db?password=xyzzy&xyzzy=1", "malformed"),
            ("postgres://a/db&password=xyzzy", "after one ?"),
            ("postgres://a/db?user=me?password=xyzzy", "after one ?"),
            ("postgres://me:xyzzy/db", "port"),
            ("postgres://me:xyzzy@/db", "no host"),
            ("postgres://me:xyzzy@a/db?ssl_mode=require", "ssl_mode"),
            ("postgres://me:xyzzy@a/db?sslmode=on", "verify-full"),
            ("postgres://me:xyzzy@a/db?sslmode=verify-ca", "sslrootcert"),
            ("postgres://me:xyzzy@a/db?sslrootcert=/absent.pem", "/absent.pem"),
        ] {
            let message = parse(url, &[]).err().expect(url).to_string();
            assert!(message.contains(cause) && !message.contains("xyzzy"), "{url}: {message}");
        }
    }
}
