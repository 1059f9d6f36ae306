//! Who is calling, and what they may do.

mod manifests;
mod principal;
mod shared_file;
pub mod tokens;

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, REFERER};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
pub(crate) use manifests::authorize;
pub use principal::{Principal, Role};
use tokens::Keyring;

use crate::Problem;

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

    /// Fails while the file of tokens cannot be read, since nobody is let in then.
    pub(crate) fn check_tokens(&self) -> Result<(), Problem> {
        match self {
            Access::Tokens(keyring) if !keyring.is_readable() => Err(Problem::unavailable("the tokens cannot be read")),
            _ => Ok(()),
        }
    }

    /// With no token to ask for, this is all that keeps a web page in a local browser away from the server.
    pub(crate) fn refuse_foreign(&self, path: &str, headers: &HeaderMap) -> Result<(), Problem> {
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
        if !origin.is_none_or(is_own) {
            return Err(refuse("Origin"));
        }
        // Another site may link to the console, whose own files hold no data.
        if !path.starts_with("/v1/") && path != "/metrics" {
            return Ok(());
        }
        // An image, a script or a link sends no Origin.
        match (headers.get("sec-fetch-site"), headers.get(REFERER)) {
            (Some(site), _) if site != "same-origin" && site != "none" => Err(refuse("Sec-Fetch-Site")),
            (None, Some(page)) if page.to_str().unwrap_or_default().split('/').nth(2) != host => Err(refuse("Referer")),
            _ => Ok(()),
        }
    }
}

pub(crate) fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
    })
}
