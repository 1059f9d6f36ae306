use std::path::PathBuf;

use clap::{Args, Subcommand};
use usher_api::{Principal, Role, tokens};

use crate::error::Result;
use crate::output::{Output, Screen, note};

#[derive(Args)]
pub(crate) struct Token {
    /// The file of hashed tokens that `usher serve --tokens` reads
    #[arg(long = "tokens", value_name = "FILE", env = "USHER_TOKENS", default_value = "usher-tokens", global = true)]
    file: PathBuf,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Print a new token. Only its hash is kept
    Create {
        /// Who holds it. The log names this as the sender
        name: String,
        /// viewer, submitter, runner or admin
        #[arg(long)]
        role: Role,
        /// Limit it to these namespaces
        #[arg(short, long = "namespace", value_name = "NAMESPACE", value_delimiter = ',')]
        namespaces: Vec<String>,
    },
    /// List the holders of tokens
    List(Output),
    /// Remove a token. A running server refuses it at once
    Revoke { name: String },
}

impl Token {
    pub(crate) fn run(self) -> Result {
        match self.action {
            Action::Create { name, role, namespaces } => {
                let secret = tokens::create(&self.file, &Principal { name, role, namespaces })?;
                note("note", format!("it cannot be shown again; serve with --tokens {}", self.file.display()));
                Screen::new().line(secret)
            }
            Action::List(output) => output.print(&tokens::list(&self.file)?, |screen, principals| {
                let namespaces =
                    |of: &Principal| if of.namespaces.is_empty() { "all".to_owned() } else { of.namespaces.join(",") };
                let row =
                    |principal: &Principal| [principal.name.clone(), principal.role.to_string(), namespaces(principal)];
                screen.table(["NAME", "ROLE", "NAMESPACES"], principals.iter().map(row))
            }),
            Action::Revoke { name } => Ok(tokens::revoke(&self.file, &name)?),
        }
    }
}
