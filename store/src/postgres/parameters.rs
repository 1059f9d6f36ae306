//! libpq's parameters, from a URL and the environment. No message here quotes a value, because it may be a password.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use crate::{Error, Result};

/// Looks a variable up.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Each variable of libpq 18, with the parameter that it stands in for. Those that only say where service files and
/// translations lie are left out, since usher reads neither.
const VARIABLES: &[(&str, &str)] = &[
    ("PGAPPNAME", "application_name"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGCLIENTENCODING", "client_encoding"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGDATABASE", "dbname"),
    ("PGGSSDELEGATION", "gssdelegation"),
    ("PGGSSENCMODE", "gssencmode"),
    ("PGGSSLIB", "gsslib"),
    ("PGHOST", "host"),
    ("PGHOSTADDR", "hostaddr"),
    ("PGKRBSRVNAME", "krbsrvname"),
    ("PGLOADBALANCEHOSTS", "load_balance_hosts"),
    ("PGMAXPROTOCOLVERSION", "max_protocol_version"),
    ("PGMINPROTOCOLVERSION", "min_protocol_version"),
    ("PGOPTIONS", "options"),
    ("PGPASSFILE", "passfile"),
    ("PGPASSWORD", "password"),
    ("PGPORT", "port"),
    ("PGREQUIREAUTH", "require_auth"),
    ("PGREQUIREPEER", "requirepeer"),
    ("PGREQUIRESSL", "requiressl"),
    ("PGSERVICE", "service"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLCERTMODE", "sslcertmode"),
    ("PGSSLCOMPRESSION", "sslcompression"),
    ("PGSSLCRL", "sslcrl"),
    ("PGSSLCRLDIR", "sslcrldir"),
    ("PGSSLKEY", "sslkey"),
    ("PGSSLMAXPROTOCOLVERSION", "ssl_max_protocol_version"),
    ("PGSSLMINPROTOCOLVERSION", "ssl_min_protocol_version"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLNEGOTIATION", "sslnegotiation"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLSNI", "sslsni"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
    ("PGUSER", "user"),
];

/// Each is taken by the code that honours it, and any that is left is refused.
pub(super) struct Parameters {
    given: BTreeMap<String, Parameter>,
    home: Option<PathBuf>,
    /// An `&` in a password after the `?` makes the rest of it look like a parameter's name.
    may_show_names: bool,
}

#[derive(Clone)]
pub(super) struct Parameter {
    pub value: String,
    /// Its name, or its variable's.
    pub source: String,
}

impl Parameters {
    /// The query overrides the rest of the URL, and that the environment. An empty value counts as none.
    pub(super) fn read(url: &str, environment: Environment) -> Result<Parameters> {
        let in_url = split_url(url.trim())?;
        let home = environment("HOME").map(PathBuf::from);
        let mut parameters = Parameters { given: BTreeMap::new(), home, may_show_names: !url.contains("password=") };
        for (variable, name) in VARIABLES {
            parameters.set(name, environment(variable).unwrap_or_default(), variable);
        }
        for (name, value) in in_url {
            let name = decode(name)?;
            parameters.set(&name, decode(&value)?, &name);
        }
        Ok(parameters)
    }

    pub(super) fn take(&mut self, name: &str) -> Option<Parameter> {
        self.given.remove(name)
    }

    /// What the value stands for among `choices`.
    pub(super) fn choose<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(given) = self.take(name) else { return Ok(None) };
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        let chosen = choices.iter().find(|(name, _)| *name == given.value).map(|(_, chosen)| Some(*chosen));
        chosen.ok_or_else(|| given.refuse(format!("usher supports only {}", names.join(", "))))
    }

    /// A file that libpq reads from the home directory, if it is there.
    pub(super) fn file_in_home(&self, name: impl AsRef<Path>) -> Option<Parameter> {
        let path = Some(self.home.as_ref()?.join(name)).filter(|path| path.exists())?;
        Some(Parameter { value: path.display().to_string(), source: "a file in the home directory".to_owned() })
    }

    pub(super) fn refuse_the_rest(self) -> Result<()> {
        match self.given.iter().next() {
            None => Ok(()),
            Some((name, left)) if self.may_show_names || VARIABLES.iter().any(|(_, known)| known == name) => {
                Err(left.refuse("usher does not support it"))
            }
            Some(_) => Err(Error::connection_string("a parameter is unknown or malformed")),
        }
    }

    fn set(&mut self, name: &str, value: String, source: &str) {
        let (name, value) = match (name, value.as_str()) {
            (_, "") | ("requiressl", "0") => return,
            // Older ways to say it.
            ("requiressl", "1") | ("ssl", "true") => ("sslmode", "require".to_owned()),
            ("keepalives_retries", _) => ("keepalives_count", value),
            _ => (name, value),
        };
        self.given.insert(name.to_owned(), Parameter { value, source: source.to_owned() });
    }
}

impl Parameter {
    pub(super) fn refuse(&self, problem: impl std::fmt::Display) -> Error {
        Error::connection_string(format!("{}: {problem}", self.source))
    }
}

/// Names and values, still encoded. Several hosts or ports are joined by commas.
fn split_url(url: &str) -> Result<Vec<(&str, String)>> {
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
    let (place, query) = halves(place, '?');
    let pairs: Vec<_> = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=')).collect();
    if place.contains("password=") || pairs.iter().flatten().any(|(_, value)| value.contains("password=")) {
        return Err(Error::connection_string("its parameters go after one ?, with & between them"));
    }
    let pairs = pairs.into_iter().collect::<Option<Vec<_>>>();
    let pairs = pairs.ok_or_else(|| Error::connection_string("a parameter is malformed: it has no ="))?;
    let ((user, password), (hosts, database)) = (halves(credentials, ':'), halves(place, '/'));
    let (hosts, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(host_and_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let parts = [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    let owned = |(name, value): (_, &str)| (name, value.to_owned());
    Ok(parts.map(|(name, value)| (name, value.to_owned())).into_iter().chain(pairs.into_iter().map(owned)).collect())
}

fn host_and_port(text: &str) -> (&str, &str) {
    match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, port)) => (host, port.strip_prefix(':').unwrap_or(port)),
        None => halves(text, ':'),
    }
}

fn halves(text: &str, separator: char) -> (&str, &str) {
    text.split_once(separator).unwrap_or((text, ""))
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.map_err(|_| Error::connection_string("a % escape in it is not UTF-8"))?.into())
}
