//! Connection strings, as libpq reads them. No message here quotes one, because it may hold a password.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::Tls;
use crate::{Error, Result};

/// So that a host that is down costs little before the next is tried.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const DEFAULT_PORT: u16 = 5432;

pub(super) struct Address {
    /// In the order in which to try them.
    pub hosts: Vec<Config>,
    pub tls: MakeRustlsConnect,
    /// The hosts and the database.
    pub name: String,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Address> {
        let url = url.trim();
        let Some(("postgres" | "postgresql", rest)) = url.split_once("://") else {
            return Err(Error::connection_string("it does not start with postgres://"));
        };
        let (credentials, place) = rest.split_once('@').unwrap_or(("", rest));
        // Otherwise a piece of the password would be taken for a host, and shown.
        if place.contains('@') || credentials.contains(['/', '?']) {
            return Err(Error::connection_string(
                "an @, / or ? in its user, password or parameters must be written %40, %2F or %3F",
            ));
        }
        let (place, query) = place.split_once('?').unwrap_or((place, ""));
        let (mut tls, mut kept) = (Tls::default(), Vec::new());
        let pairs =
            query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        if place.contains("password=") || pairs.clone().any(|(_, value)| value.contains("password=")) {
            return Err(Error::connection_string("its parameters go after one ?, with & between them"));
        }
        for (name, value) in pairs {
            if !tls.take(name, &percent_decode_str(value).decode_utf8_lossy())? {
                kept.push(format!("{name}={value}"));
            }
        }
        let (hosts, database) = place.split_once('/').unwrap_or((place, ""));
        let user = if credentials.is_empty() { String::new() } else { format!("{credentials}@") };
        let of_host = |host| config(&format!("postgres://{user}{host}/{database}?{}", kept.join("&")), &tls);
        let hosts = hosts.split(',').map(of_host).collect::<Result<Vec<_>>>()?;
        let names: Vec<String> = hosts.iter().flat_map(host_names).collect();
        let name = format!("postgres://{}/{}", names.join(","), hosts[0].get_dbname().unwrap_or_default());
        Ok(Address { name, tls: tls.connector()?, hosts })
    }

    /// A standby may lag, and a server would take that for lost records.
    pub(super) fn of_primary(mut self) -> Address {
        self.hosts.iter_mut().for_each(|host| _ = host.target_session_attrs(TargetSessionAttrs::ReadWrite));
        self
    }

    /// A backup from a standby would silently lack the latest records, so reading one has to be asked for.
    pub(super) fn for_reading(self) -> Address {
        let is_open = self.hosts[0].get_target_session_attrs() == TargetSessionAttrs::Any;
        if is_open && self.hosts.iter().flat_map(host_names).count() > 1 { self.of_primary() } else { self }
    }
}

fn config(url: &str, tls: &Tls) -> Result<Config> {
    let mut config = url.parse::<Config>().map_err(|error| match std::error::Error::source(&error) {
        Some(cause) if !url.contains("password=") => Error::connection_string(cause),
        _ => Error::connection_string("a parameter is unknown or malformed"),
    })?;
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        return Err(Error::connection_string("it names no host"));
    }
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    if config.get_application_name().is_none() {
        config.application_name("usher");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    config.ssl_mode(tls.mode());
    Ok(config)
}

fn host_names(config: &Config) -> Vec<String> {
    let ports = config.get_ports();
    let host = |(index, host): (usize, &Host)| {
        let port = ports.get(index).or(ports.first()).unwrap_or(&DEFAULT_PORT);
        match host {
            Host::Tcp(name) if name.contains(':') => format!("[{name}]:{port}"),
            Host::Tcp(name) => format!("{name}:{port}"),
            #[cfg(unix)]
            Host::Unix(path) => format!("{}:{port}", path.display()),
        }
    };
    config.get_hosts().iter().enumerate().map(host).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_the_hosts_and_the_database_only() {
        let url = " postgresql://me:s%40cret@a:1,[::1]/db?sslmode=verify-full&options=-c%20search_path%3Dx\n";
        let address = Address::parse(url).unwrap();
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
            let message = Address::parse(url).err().expect(url).to_string();
            assert!(message.contains(cause) && !message.contains("xyzzy"), "{url}: {message}");
        }
    }
}
