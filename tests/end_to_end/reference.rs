//! Generates docs/reference from the binary's help and its OpenAPI document.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::manual::{in_repository, keep_current};
use crate::usher::Usher;

const NOTE: &str = "`UPDATE_DOCS=1 cargo test --test end_to_end reference` writes this page";

#[test]
fn the_reference_of_commands_follows_the_help() {
    let page = format!("# Commands\n\n{NOTE} from `usher help`. [The command line](../cli.md) has what they share.\n");
    keep_current(&in_repository("docs/reference/commands.md"), &(page + &help(&Usher::new(), "")));
}

#[test]
fn the_reference_of_routes_follows_the_openapi_document() {
    let mut usher = Usher::new();
    usher.start("serve");
    let document = usher.get("/openapi.json");
    let text = |value: &Value| value.as_str().unwrap_or_default().replace('\n', " ");
    // Routes that differ only in their kind of object are told once.
    let mut sections: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let mut section =
                format!("{} {}", text(&operation["summary"]), text(&operation["description"])).trim().to_owned() + "\n";
            let parameters = operation["parameters"].as_array().into_iter().flatten().filter(|it| it["in"] != "path");
            let items = String::from_iter(parameters.map(|it| {
                format!("- `{}` {}", text(&it["name"]), text(&it["description"])).trim_end().to_owned() + "\n"
            }));
            section += &if items.is_empty() { items } else { format!("\n{items}") };
            sections.entry(section).or_default().push(format!("{} {path}", method.to_uppercase()));
        }
    }
    let mut sections = Vec::from_iter(sections);
    sections.sort_by_key(|(_, routes)| {
        (routes.len() > 1, routes[0].split_once(' ').map(|(method, path)| (path.to_owned(), method.to_owned())))
    });
    let mut page = format!(
        "# Routes\n\n{NOTE} from `/openapi.json`, which also has the bodies.\n[The REST API](../api.md) has what the routes share.\n"
    );
    for (section, routes) in sections {
        let others =
            if routes.len() > 1 { format!("\nLikewise `{}`.\n", routes[1..].join("`, `")) } else { String::new() };
        page += &format!("\n## `{}`\n\n{section}{others}", routes[0]);
    }
    keep_current(&in_repository("docs/reference/routes.md"), &page);
}

/// Of a command, and of each one under it.
fn help(usher: &Usher, command: &str) -> String {
    let text = usher.ok(&format!("help{command}"));
    let listed = text.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    let lines = String::from_iter(text.lines().map(|line| format!("{}\n", line.trim_end())));
    format!("\n## usher{command}\n\n```text\n{lines}```\n")
        + &String::from_iter(names.map(|name| help(usher, &format!("{command} {name}"))))
}
