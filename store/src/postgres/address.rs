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
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// The hosts and the database.
    pub name: String,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Address> {
        let url = url.trim();
        let Some(("postgres" | "postgresql", rest)) = url.split_once("://") else {
            return Err(invalid("it does not start with postgres://"));
        };
        let (credentials, place) = rest.split_once('@').unwrap_or(("", rest));
        // Otherwise a piece of the password would be taken for a host, and shown.
        if place.contains('@') || credentials.contains(['/', '?']) {
            return Err(invalid("an @, / or ? in its user, password or parameters must be written %40, %2F or %3F"));
        }
        let query = place.split_once('?').map_or("", |(_, query)| query);
        let (mut tls, mut kept) = (Tls::default(), Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            if !tls.take(name, &percent_decode_str(value).decode_utf8_lossy())? {
                kept.push(pair);
            }
        }
        let parsed = format!("{}{}", &url[..url.len() - query.len()], kept.join("&")).parse::<Config>();
        let mut config = parsed.map_err(|error| match std::error::Error::source(&error) {
            Some(cause) if !query.contains("password=") => invalid(cause),
            _ => invalid("a parameter is unknown or malformed"),
        })?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(invalid("it names no host"));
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
        Ok(Address { name: name(&config), tls: tls.connector()?, config })
    }

    /// A standby may lag, and a server would take that for lost records.
    pub(super) fn of_primary(mut self) -> Address {
        self.config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        self
    }
}

pub(super) fn invalid(problem: impl ToString) -> Error {
    Error::ConnectionString(problem.to_string())
}

fn name(config: &Config) -> String {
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
    let hosts: Vec<String> = config.get_hosts().iter().enumerate().map(host).collect();
    format!("postgres://{}/{}", hosts.join(","), config.get_dbname().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_the_hosts_and_the_database_only() {
        let url = " postgresql://me:s%40cret@a:1,[::1]/db?sslmode=verify-full&options=-c%20search_path%3Dx\n";
        let address = Address::parse(url).unwrap();
        assert_eq!(address.name, "postgres://a:1,[::1]:5432/db");
        assert_eq!(address.config.get_password(), Some(&b"s@cret"[..]));
        assert_eq!(address.config.get_options(), Some("-c search_path=x"));
    }

    #[test]
    fn a_refusal_gives_the_cause_and_no_part_of_the_password() {
        for (url, cause) in [
            ("host=a password=xyzzy", "postgres://"),
            ("postgres://me:xyzzy@xyzzy@a/db", "%40"),
            ("postgres://me:xyzzy/xyzzy@a/db", "%2F"),
            ("postgres://a?password=xyzzy@xyzzy", "%40"),
            ("postgres://a/db?password=xyzzy&xyzzy=1", "malformed"),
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
