//! Who is calling, and what they may do.

mod manifests;
pub mod tokens;

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
pub(crate) use manifests::{leaves_outside_usage, screen};
use serde::{Deserialize, Serialize};
use tokens::Keyring;
use usher_replay::Scope;

use crate::Problem;

/// Every role may read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Viewer,
    /// Submits, edits and ends workloads.
    Submitter,
    /// Reports what pods and admission checks do.
    Runner,
    Admin,
}

/// The holder of a token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Principal {
    /// The sender of its records.
    pub name: String,
    pub role: Role,
    /// Empty for all of them.
    pub namespaces: Vec<String>,
}

impl Role {
    pub const ALL: [Role; 4] = [Role::Viewer, Role::Submitter, Role::Runner, Role::Admin];
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Role::Viewer => "viewer",
            Role::Submitter => "submitter",
            Role::Runner => "runner",
            Role::Admin => "admin",
        })
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Role, &'static str> {
        let found = Role::ALL.into_iter().find(|role| role.to_string().eq_ignore_ascii_case(text));
        found.ok_or("expected viewer, submitter, runner or admin")
    }
}

impl Principal {
    /// Whoever reaches a server that has no tokens.
    pub(crate) fn local() -> Principal {
        Principal { name: String::new(), role: Role::Admin, namespaces: Vec::new() }
    }

    /// An admin passes every such check.
    pub(crate) fn require(&self, roles: &[Role]) -> Result<(), Problem> {
        if self.role == Role::Admin || roles.contains(&self.role) {
            return Ok(());
        }
        let allowed: Vec<String> = roles.iter().chain([&Role::Admin]).map(Role::to_string).collect();
        Err(Problem::forbidden(format!("{} has the role {}, which may not do this", self.name, self.role))
            .with_hint(format!("use a token with the role {}", allowed.join(" or "))))
    }

    pub(crate) fn require_namespace(&self, namespace: &str) -> Result<(), Problem> {
        if self.namespaces.is_empty() || self.namespaces.iter().any(|own| own == namespace) {
            return Ok(());
        }
        Err(Problem::forbidden(format!("{} has no access to the namespace {namespace}", self.name))
            .with_hint(format!("this token is for {}", self.namespaces.join(", "))))
    }

    pub(crate) fn scope(&self) -> Scope {
        if self.namespaces.is_empty() { Scope::default() } else { Scope::of(&self.namespaces) }
    }
}

pub(crate) enum Access {
    /// The server is on loopback, so its callers are on this machine.
    Local(Arc<Principal>),
    Tokens(Keyring),
}

impl Access {
    pub(crate) fn local() -> Access {
        Access::Local(Arc::new(Principal::local()))
    }

    pub(crate) fn identify(&self, headers: &HeaderMap) -> Result<Arc<Principal>, Problem> {
        let keyring = match self {
            Access::Local(anyone) => return Ok(anyone.clone()),
            Access::Tokens(keyring) => keyring,
        };
        let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let (detail, hint) = match credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            None => ("this server needs a token", "send the header `Authorization: Bearer TOKEN`"),
            Some((_, secret)) => match keyring.principal(secret.trim()) {
                Some(principal) => return Ok(principal),
                None => ("the token is unknown or revoked", "ask an admin for one from `usher token create`"),
            },
        };
        Err(Problem::new(StatusCode::UNAUTHORIZED, detail).with_hint(hint))
    }

    /// With no token to ask for, this is all that keeps a web page in a local browser away from the server.
    pub(crate) fn refuse_foreign(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let Access::Local(_) = self else { return Ok(()) };
        let refuse = |header: &str| {
            Problem::forbidden(format!("the {header} header names another site"))
                .with_hint("a server without tokens answers only to localhost and loopback addresses")
        };
        let host = headers.get(HOST).map(|host| host.to_str().unwrap_or_default());
        if host.is_some_and(|host| !is_loopback(host)) {
            return Err(refuse("Host"));
        }
        let origin = headers.get(ORIGIN).map(|origin| origin.to_str().unwrap_or_default());
        let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, site)| Some(site) == host);
        if origin.is_none_or(is_own) { Ok(()) } else { Err(refuse("Origin")) }
    }
}

pub(crate) fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
    })
}
