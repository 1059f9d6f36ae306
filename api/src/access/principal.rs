//! Callers, and what their roles and namespaces allow.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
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

    /// A runner may write the Node that has its token's name.
    pub(crate) fn require_node(&self, node: &str) -> Result<(), Problem> {
        match self.role {
            Role::Runner if self.name == node => Ok(()),
            Role::Runner => Err(Problem::forbidden(format!("this token may register only the Node {}", self.name))
                .with_hint("use a runner's token that is named after this node, or give --node")),
            _ => self.require(&[]),
        }
    }

    pub(crate) fn scope(&self) -> Scope {
        if self.namespaces.is_empty() { Scope::default() } else { Scope::of(&self.namespaces) }
    }
}
